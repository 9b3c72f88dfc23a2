"""Stop robot, confirmations, stale data, and the robot's operations."""

import re

import cv2
import pytest
from browser import drag_fingers, find_button, tap_button, wait_until, wait_until_live
from pclenav import action, msg
from playwright.sync_api import expect
from sensor_msgs.msg import CompressedImage

from pclenav_ros.messages import topics

pytestmark = pytest.mark.realtime

# Returns whether the button is inside the window, and is the topmost element over its whole area.
IS_UNCOVERED = """(button) => {
  const { left, right, top, bottom } = button.getBoundingClientRect();
  const points = [left + 3, (left + right) / 2, right - 3].flatMap((x) => [[x, top + 3], [x, bottom - 3]]);
  const isInside = left >= 0 && top >= 0 && right <= innerWidth && bottom <= innerHeight && bottom - top >= 44;
  return isInside && points.every((point) => document.elementFromPoint(...point) === button);
}"""
LIST_UNCOVERED_ON_EACH_TAB = f"""async () => {{
  const results = [];
  for (const tabButton of document.querySelectorAll("nav button")) {{
    tabButton.click();
    await new Promise(requestAnimationFrame);
    results.push(({IS_UNCOVERED})(document.querySelector("#stop")));
  }}
  return results;
}}"""
WINDOW_SIZES = [{"width": width, "height": 768} for width in (390, 800, 1920, 1366, 1024)]


def assert_uncovered_at_all_widths(page, *selectors):
    for size in WINDOW_SIZES:
        page.set_viewport_size(size)
        for selector in selectors:
            assert page.eval_on_selector(selector, IS_UNCOVERED), (selector, size)


@pytest.mark.hazard
def test_stop_button_on_every_tab_and_dialog_is_uncovered(page, nodes):
    for size in WINDOW_SIZES:
        page.set_viewport_size(size)
        assert page.evaluate(LIST_UNCOVERED_ON_EACH_TAB) == 5 * [True], size
    tap_button(page, "Register")
    tap_button(page, "Reset")
    assert_uncovered_at_all_widths(page, "#stop", "#confirmation .close")
    tap_button(page, "Navigate")
    page.locator("#navigate .records button", has_text="WWW").tap()
    expect(page.locator("#record h1")).to_contain_text("<b>WWW")
    assert_uncovered_at_all_widths(page, "#stop", "#record .close")
    tap_button(page, "Stop robot")
    wait_until(page, lambda: "smarpod/disable" in nodes.list_services())


def test_stop_after_arming_names_operator(page, nodes):
    nodes.responses = {topics.ARM_SERVICE: (True, "armed"), "smarpod/disable": (True, "DISABLED 1799999999999999999")}
    tap_button(page, "Probe")
    tap_button(page, "Arm")
    wait_until(page, lambda: nodes.requests == [(topics.ARM_SERVICE, {"data": True})])
    nodes.publish_robot_state("ENABLED")
    expect(page.locator("#robot")).to_have_text("Armed: aligned")
    tap_button(page, "Stop robot")
    expect(page.locator("#response")).to_have_text("Stopped by the operator.")
    assert nodes.requests[1:] == [("smarpod/disable", {}), (topics.ARM_SERVICE, {"data": False})]
    nodes.publish_robot_state("DISABLED", code="disarmed", message="The driver was disabled.")
    expect(page.locator("#fault")).to_have_text("Stopped by the operator.")
    expect(page.locator("#robot")).to_have_text("Stopped")
    nodes.publish_robot_state("ENABLED")
    nodes.publish_robot_state("DISABLED", code="tissue_moved", message="The tissue moved.")
    expect(page.locator("#fault")).to_have_text("The tissue moved.")


@pytest.mark.hazard
def test_stop_without_confirmation_directs_to_emergency_stop(page, console, nodes):
    console.is_running.clear()
    tap_button(page, "Stop robot")
    expect(page.get_by_text("Use the emergency stop now")).to_be_visible()
    assert page.locator("#stop").evaluate(IS_UNCOVERED)
    expect(page.locator("#alert")).to_contain_text("No connection")
    expect(page.locator("#navigate-axial")).to_have_attribute("data-stale", "Not live")
    console.is_running.set()
    expect(page.locator("#stop-alert")).to_be_hidden()
    nodes.responses["smarpod/disable"] = (False, "The link is down.")
    tap_button(page, "Stop robot")
    expect(page.locator("#response")).to_have_text("The link is down.")
    expect(page.locator("#stop-alert")).to_be_visible()


def test_commands_that_withdraw_registration_need_confirmation(page, nodes):
    tap_button(page, "Verify")
    tap_button(page, "Cancel")
    tap_button(page, "Register")
    for name in ("Undo last", "Reset", "Start tracing", "Redo nasion"):
        find_button(page, name).dblclick()
        expect(page.locator("#confirmation")).to_be_visible()
        page.keyboard.press("Escape")
    expect(find_button(page, "Check this point")).to_be_hidden()
    tap_button(page, "Reset")
    tap_button(page, "Discard")
    expect(page.locator("#response")).to_have_text("done")
    assert nodes.list_services() == ["navigation/reset"]


def test_verification_stroke_leads_to_acceptance(page, nodes):
    tap_button(page, "Register")
    expect(page.locator("#register .verification")).to_have_text(re.compile(r"Verified [23] min ago"))
    nodes.publish_registration("check")
    nodes.publish_verification()
    expect(page.locator("#register .verification")).to_have_text("Not verified")
    tap_button(page, "Start verification")
    wait_until(page, lambda: nodes.requests)
    nodes.publish_verification(recording=True)
    tap_button(page, "End verification")
    wait_until(page, lambda: len(nodes.requests) == 2)
    nodes.publish_verification(passed=True)
    nodes.publish_registration("accept")
    tap_button(page, "Accept")
    wait_until(page, lambda: len(nodes.requests) == 3)
    assert nodes.list_services() == ["navigation/start_check", "navigation/stop_check", "navigation/accept"]


def test_biopsy_by_double_click_or_enter_is_taken_once(page, nodes):
    find_button(page, "Take biopsy").dblclick()
    page.wait_for_timeout(1100)  # the minimum period between biopsies
    page.locator("#navigate .biopsy input").fill("left margin")
    page.keyboard.press("Enter")
    expect(page.locator("#navigate .biopsy input")).to_have_value("")
    assert [fields["name"] for _, fields in nodes.requests] == ["", "left margin"]


def test_silent_node_is_named_in_place_of_older_cause(page, nodes):
    nodes.publish_robot_state("DISABLED", code="tissue_moved", message="The tissue moved.")
    nodes.warnings["tilt_estimator"] = "The image is blank."
    tap_button(page, "Status")
    estimator_row = page.locator("#nodes li", has_text="Tilt estimator")
    expect(estimator_row).to_contain_text("/input: 12 HzNow: The image is blank.")
    nodes.warnings.clear()
    expect(estimator_row).to_contain_text("ago: The image is blank.")

    nodes.silent_nodes = {"sim_microscope"}
    tap_button(page, "Probe")
    expect(page.locator("#fault")).to_have_text("Not responding: Microscope.")
    expect(page.locator("#probe-image")).to_have_attribute("data-stale", "Not live")
    nodes.silent_nodes = {"navigation"}
    expect(page.locator("#alert")).to_have_text("Not responding: Navigation")
    expect(page.locator("#chips")).not_to_contain_text("LOST")
    tap_button(page, "Status")
    expect(page.locator("#nodes li", has_text="Navigation")).to_contain_text("not responding")


def test_blocked_page_receives_no_backlog(page):
    """The page's only queued state is the one that it requested before it was blocked."""
    stale_count = page.evaluate("""async () => {
      const { state, getAgeS } = await import("/static/api.js");
      const sentTimesS = [];
      let sentS = state.sent_s;
      Object.defineProperty(state, "sent_s", { get: () => sentS, set: (value) => sentTimesS.push((sentS = value)) });
      const endMs = performance.now() + 1500;
      while (performance.now() < endMs);
      const isOlder = (timeS) => getAgeS(timeS) > (performance.now() - endMs) / 1000 + 0.3;
      const countOlderStates = () => sentTimesS.filter(isOlder).length;
      while (countOlderStates() === sentTimesS.length) await new Promise((resolve) => setTimeout(resolve, 20));
      return countOlderStates();
    }""")
    assert stale_count <= 1


def test_reload_keeps_tab(page):
    for tab in ("Status", "Navigate"):
        tap_button(page, tab)
        page.reload()
        expect(page.locator("#chips")).to_contain_text("pointer")
        expect(page.locator("nav [aria-current]")).to_have_text(tab)


def test_homing_shows_progress_and_result(page, nodes):
    tap_button(page, "Probe")
    tap_button(page, "Home")
    tap_button(page, "Home the stage")
    wait_until(page, lambda: nodes.goals)
    (goal,) = nodes.goals
    goal.feedback = action.Home.Feedback(elapsed=7.0)
    expect(page.locator("#operation")).to_contain_text("Homing: 7 s")
    tap_button(page, "Stop robot")
    wait_until(page, lambda: goal.is_canceled)
    goal.result = action.Home.Result(code="canceled", message="The stage is not homed.")
    expect(page.locator("#operation")).to_contain_text("Homing did not succeed. The stage is not homed.")


def test_drawn_area_is_scanned_with_growing_mosaic(page, nodes):
    nodes.publish_robot_state("ENABLED")
    tap_button(page, "Probe")
    wait_until_live(page, "#scan-area")
    drag_fingers(page, "#scan-area", [(0, 0), (0.5, 0.25)])
    find_button(page, "Scan").click()
    tap_button(page, "Start the scan")
    wait_until(page, lambda: nodes.goals)
    (goal,) = nodes.goals
    assert goal.fields == pytest.approx({"width": 0.002, "height": 0.001})
    goal.feedback = action.ScanArea.Feedback(progress=0.4, covered_fraction=0.35)
    nodes.publish_message(topics.MOSAIC_TOPIC, msg.Mosaic(state="building", scan_count=1))
    expect(page.locator("#operation")).to_contain_text("Covered35 %")
    expect(page.locator("#scan-area")).to_have_attribute("data-stale", "Waiting for frames")
    jpeg = cv2.imencode(".jpg", nodes.image)[1].tobytes()
    nodes.publish_message(topics.MOSAIC_PREVIEW_TOPIC, CompressedImage(data=jpeg))
    expect(page.locator("#scan-area:not([data-stale])")).to_be_visible()
    goal.result = action.ScanArea.Result(success=True, covered_fraction=0.99, in_range_fraction=0.97, duration=12.0)
    expect(page.locator("#operation")).to_contain_text("Frames in range97 %")
    expect(page.locator("#probe-image:not([data-stale])")).to_be_visible()
    assert int(page.locator("#tilt-history canvas").get_attribute("data-sample-count")) > 0
