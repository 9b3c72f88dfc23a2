"""The viewer, and the edits of the plan."""

import dataclasses
import re
import threading
from pathlib import Path

import numpy as np
import open3d as o3d
import pytest
from browser import drag_fingers, find_button, get_page_point, tap_button, tap_view, wait_until, wait_until_live
from playwright.sync_api import expect
from scripted_console import BIOPSY_POSITIONS_MM, MOSAIC_POSITION_MM, TARGETS_MM
from shapes import make_sphere

from pclenav_ros.console import planning
from pclenav_ros.console.plan import Plan
from pclenav_ros.formats.anatomy_input import read_anatomy_input
from pclenav_ros.visualization.skin import OrthographicCamera

pytestmark = pytest.mark.realtime

GET_CENTER_GRAY = (
    "(canvas) => canvas.getContext('2d').getImageData(canvas.width / 2 - 9, canvas.height / 2 + 25, 1, 1).data[0]"
)


@pytest.fixture
def editor(console, page):
    """Open the Prepare tab, and undo the test's edits afterwards."""
    tap_button(page, "Prepare")
    wait_until_live(page, "#prepare-axial")
    original_plan = console.editor.plan
    yield console.editor
    while console.editor.plan is not original_plan:
        console.editor.undo_edit()


def expect_axial_slice(page, z_mm):
    expect(page.locator("#navigate-axial canvas")).to_have_attribute("data-offset-mm", f"{-z_mm + 0.0:.2f}")


def test_slices_follow_tip_until_scrolled_and_return_with_one_tap(page, nodes):
    back_button = page.get_by_role("button", name="Back to the tip")
    nodes.tip_mm = [0.0, -40.0, 10.0]
    expect_axial_slice(page, 10)
    expect(back_button).to_be_hidden()
    page.mouse.move(*get_page_point(page, "#navigate-axial"))
    page.mouse.wheel(0, -100)
    expect_axial_slice(page, 11)
    nodes.tip_mm = [0.0, -40.0, -20.0]
    page.locator("#navigate-axial canvas").press("PageUp")
    expect_axial_slice(page, 21)
    tap_button(page, "Scroll")
    drag_fingers(page, "#navigate-axial", [(0, 0), (0, 80 / page.locator("#navigate-axial").bounding_box()["height"])])
    expect_axial_slice(page, 31)
    tap_button(page, "sella")
    expect_axial_slice(page, TARGETS_MM["sella"][2])
    back_button.tap()
    expect_axial_slice(page, -20)


def test_ruler_measures_millimeters_at_each_zoom(page, console):
    extent_mm = 1.08 * np.ptp(console.editor.get_scene().anatomy.mesh.vertices, axis=0).max()
    readout = page.locator("#navigate output")
    tap_button(page, "Ruler")
    for zoom in (1, 3):
        tap_view(page, "#navigate-axial", (-0.5, 0.3))
        expect(readout).not_to_contain_text("ruler")
        tap_view(page, "#navigate-axial", (0.5, 0.3))
        expect(readout).to_contain_text("ruler")
        length_mm = float(re.search(r"ruler ([\d.]+)", readout.text_content())[1])
        assert length_mm == pytest.approx(extent_mm / 2 / zoom, rel=0.02)
        drag_fingers(page, "#navigate-axial", [(-0.2, 0), (-0.6, 0)], [(0.2, 0), (0.6, 0)])
    expect(page.locator("#navigate-axial canvas")).to_have_attribute("data-scale-bar", "5 mm")
    page.locator("#navigate-axial canvas").press("0")
    expect(page.locator("#navigate-axial canvas")).to_have_attribute("data-scale-bar", "50 mm")


def test_window_presets_apply_to_hounsfield_units(page):
    canvas = page.locator("#navigate-axial canvas")
    for preset, expected_gray in (("Bone", 57), ("Soft tissue", 102)):  # of the phantom's 0 HU
        page.locator("#navigate [data-control=preset]").select_option(preset)
        wait_until(page, lambda gray=expected_gray: abs(canvas.evaluate(GET_CENTER_GRAY) - gray) < 4)
    tap_button(page, "Window")
    drag_fingers(page, "#navigate-axial", [(0, 0), (0, 0.8)])
    expect(page.locator("#navigate [data-control=preset]")).to_have_value("Custom")
    wait_until(page, lambda: canvas.evaluate(GET_CENTER_GRAY) > 150)


def test_adjacent_pins_open_their_own_records(page, console):
    camera = OrthographicCamera.from_face(console.editor.get_scene().anatomy.face)
    wait_until_live(page, "#navigate-skin")
    positions_mm = [*BIOPSY_POSITIONS_MM, MOSAIC_POSITION_MM]
    for title, position_mm in zip(("Biopsy 1", "Biopsy 2", "Mosaic 1"), positions_mm, strict=True):
        page.keyboard.press("Escape")
        expect(page.locator("#record")).to_be_hidden()
        page.mouse.click(*get_page_point(page, "#navigate-skin", camera.project_points(position_mm)[0]))
        expect(page.locator("#record[open] h1")).to_contain_text(title)
    expect(page.locator("#record canvas")).to_have_attribute("data-scale-bar", "500 µm")
    page.locator("#record-zoom-in").tap()
    expect(page.locator("#record canvas")).to_have_attribute("data-scale-bar", "200 µm")


def test_labels_of_coincident_pins_do_not_overlap(page):
    centers_px = page.evaluate("""async () => {
      const { drawLabels } = await import("/static/labels.js");
      const { CanvasView } = await import("/static/canvas.js");
      const view = Object.assign(new CanvasView(document.createElement("div")), { widthPx: 330, heightPx: 270 });
      const markers = [..."123456789"].map((label) => ({ point: [label / 2, 0], label, color: "red" }));
      return drawLabels(view, markers).map(({ box }) => box.center);
    }""")
    separations_px = np.abs(np.array(centers_px)[:, None] - centers_px).max(2)
    assert separations_px[np.triu_indices(9, 1)].min() >= 22


@pytest.mark.hazard
def test_tool_near_structure_warns_by_color_and_sound(page, nodes):
    page.evaluate(
        "() => { OscillatorNode.prototype.start = OscillatorNode.prototype.stop = () => (window.hasBeeped = true); }"
    )
    page.locator("#planes").select_option("approach")
    tap_button(page, "Fit")  # a browser plays sound only after a tap
    expect(page.locator("#distances")).to_contain_text("carotid12.0 mmapproach1.2 mm off, 4°")
    direction = np.array([0, 75, 27]) / np.hypot(75, 27)
    offset_mm = np.round(-4 * direction @ nodes.tip_mm) / 4
    expect(page.locator("#navigate-coronal canvas")).to_have_attribute("data-offset-mm", f"{offset_mm:.2f}")
    assert not page.evaluate("window.hasBeeped")
    nodes.structure_distance_mm = 2.5
    expect(page.locator("#alert.danger")).to_have_text("The pointer is 2.5 mm from carotid")
    expect(page.locator("#navigate.near-structure")).to_be_visible()
    wait_until(page, lambda: page.evaluate("window.hasBeeped"))
    page.locator("#navigate .tool-selector select").select_option("drill")
    wait_until(page, lambda: nodes.requests == [("navigation/select_tool", {"name": "drill"})])
    nodes.publish_tools("drill")
    expect(page.locator("#distances")).to_contain_text("carotid–")  # noqa: RUF001


def test_looking_never_edits_and_edit_can_be_undone(page, editor):
    original_plan = editor.plan
    tap_button(page, "sella")
    expect(page.locator("#prepare output")).to_have_text("LPS 0.0, -10.0, -5.0 mm")
    tap_view(page, "#prepare-axial", (0.4, 0))
    expect(page.locator("#prepare output")).not_to_contain_text("LPS 0.0")
    tap_button(page, "Move sella")
    tap_button(page, "Cancel")
    tap_view(page, "#prepare-axial", (-0.4, 0))
    expect(page.locator("#prepare output")).to_contain_text("LPS -")
    assert editor.plan is original_plan
    tap_button(page, "Move sella")
    tap_view(page, "#prepare-axial", (0.4, 0))
    expect(page.locator("#plan-step")).to_have_text("There are unsaved edits.")
    assert editor.plan.targets["sella"][0] > 30  # the patient's left is at image right
    tap_button(page, "Undo")
    wait_until(page, lambda: editor.plan is original_plan)


def test_target_with_equivalent_name_is_rejected(page, editor):
    page.fill("#new-name", "planum_60")
    tap_button(page, "Add target")
    tap_view(page, "#prepare-axial", (0, 0))
    expect(page.locator("#response")).to_contain_text("'Planum 60' and 'planum_60' are the same")
    assert list(editor.plan.targets) == list(TARGETS_MM)


def test_saved_case_equals_displayed_plan(page, editor, nodes, monkeypatch, tmp_path):
    may_finish = threading.Event()

    async def run_in_thread(job):
        """Replace the worker process, so that the test decides when the job ends."""
        return await planning.asyncio.to_thread(lambda: may_finish.wait(60) and job())

    monkeypatch.setattr(planning, "run_in_worker", run_in_thread)
    may_finish.set()
    o3d.io.write_triangle_mesh(str(tmp_path / "tumor.ply"), make_sphere([-15, -30, 0], 6, 8).to_open3d())
    page.set_input_files("[data-import=structures]", tmp_path / "tumor.ply")
    page.get_by_label("Margin of tumor in mm").fill("4.5")
    page.fill("#case-name", "Фантом 5")
    page.fill("#new-name", "drain")
    tap_button(page, "Add trajectory")
    tap_view(page, "#prepare-axial", (0, 0.6))
    tap_view(page, "#prepare-axial", (0, 0))
    expect(page.locator("#plan-trajectories li")).to_have_count(2)
    for name in TARGETS_MM:
        tap_button(page, f"Remove {name}")
        expect(find_button(page, name)).to_be_hidden()

    may_finish.clear()
    tap_button(page, "Move nasion")
    tap_button(page, "Save case")
    expect(find_button(page, "Move nasion")).to_be_disabled()
    displayed_plan = editor.plan
    tap_view(page, "#prepare-axial", (0.4, 0))
    response = page.evaluate("""async () => (await import("/static/api.js")).postJson("plan",
      { action: "set", collection: "targets", name: "sella", positions_mm: [[33, 0, 0]] })""")
    assert "Saving the case is in progress" in response["message"]
    may_finish.set()
    expect(page.locator("#response")).to_have_text("The case is saved, and navigation uses it.")
    assert editor.plan is displayed_plan

    ((service, fields),) = nodes.requests
    assert service == "navigation/update_case"
    tap_button(page, "Fit")
    expect(page.locator("#saved-path")).to_have_text(f"Saved as {fields['name']}")
    saved_plan = Plan.from_anatomy(read_anatomy_input(Path(fields["name"])))
    assert saved_plan.name == "Фантом 5"
    assert saved_plan.targets == {}
    assert saved_plan.structures["tumor"].margin_mm == 4.5
    assert dataclasses.replace(saved_plan, structures={}).to_dict() == {**displayed_plan.to_dict(), "structures": []}
