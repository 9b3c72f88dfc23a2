"""The console in headless Chromium, with the simulation's nodes. PCLENAV_SCREENSHOTS names a directory for images."""

import json
import os
import re
import signal
import urllib.error
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import pytest
import SimpleITK as sitk
from browser import find_button, open_browser_page, start_console, tap_button, tap_view, wait_until_live
from geometry_msgs.msg import PointStamped
from helpers import make_phantom_image
from pclenav.msg import Biopsy, Verification
from playwright.sync_api import expect
from std_srvs.srv import SetBool

from pclenav_ros.anatomy.face import FaceModel
from pclenav_ros.bringup.node_specs import make_companion_specs, make_simulation_specs
from pclenav_ros.commissioning.record import CommissioningRecord
from pclenav_ros.formats.json_record import read_record
from pclenav_ros.messages.decode import decode_points_mm, stamp_to_seconds
from pclenav_ros.ros.qos import LATCHED_QOS
from pclenav_ros.visualization.skin import OrthographicCamera

MARKUP_LABEL = '<img src=x onerror="document.title=1"> margin'
# A browser without a GPU can stall a small computer. test_failures.py tests the default timeouts.
LONG_TIMEOUTS = {"sim_smarpod": {"silence_s": 0.5}, "pivot_controller": {"input_timeout_s": 2.0}}
SCREENSHOT_DIRECTORY = os.environ.get("PCLENAV_SCREENSHOTS")
COMMISSIONING_NODES = ("sim_smarpod", "sim_microscope", "tilt_estimator")


@pytest.fixture
def launch_console(launch_nodes):
    """Return a function that starts the console in the nodes' DDS domain."""
    with ExitStack() as stack:
        yield lambda *options: stack.enter_context(start_console(*options))


@pytest.fixture
def page():
    with open_browser_page() as page:
        yield page


def save_screenshot(page, name):
    if SCREENSHOT_DIRECTORY:
        page.wait_for_timeout(600)
        page.screenshot(path=Path(SCREENSHOT_DIRECTORY, f"{name}.png"))


def plan_case(page, case):
    wait_until_live(page, "#prepare-skin")
    camera = OrthographicCamera.from_face(FaceModel(case.skin, {}))
    tap_button(page, "Place nasion")
    for name, position_mm in case.landmarks.items():
        expect(page.locator("#plan-step")).to_contain_text(name.replace("_", " "))
        tap_view(page, "#prepare-skin", camera.project_points(position_mm)[0])
    expect(page.locator("#plan-step")).to_contain_text("unsaved")
    page.fill("#new-name", "Sella <b>")
    tap_button(page, "Add target")
    wait_until_live(page, "#prepare-axial")
    tap_view(page, "#prepare-axial", (0, 0.2))
    expect(page.locator("#plan-targets li")).to_contain_text("Sella <b>Move")
    save_screenshot(page, "prepare")
    tap_button(page, "Save case")
    expect(page.locator("#response")).to_contain_text("navigation uses it", timeout=120_000)


def align_probe(page, client):
    tap_button(page, "Probe")
    controller_status = client.collect_diagnostics("pivot_controller")
    logbook_status = client.collect_diagnostics("logbook")
    client.wait_until(lambda: logbook_status and float(controller_status.get("/pcle/tilt rate_hz", 0)) > 5)
    tap_button(page, "Arm")
    expect(page.locator("main#probe")).to_contain_text("Armed: aligned")
    save_screenshot(page, "probe")
    tap_button(page, "Take biopsy")
    expect(page.locator("#response")).to_contain_text("no position")
    tap_button(page, "Stop robot")
    expect(page.locator("#fault")).to_have_text("Stopped by the operator.")


def has_reached_stroke_end(verification):
    if len(verification.points) < 20:
        return False
    tip_mm, end_mm = decode_points_mm([verification.points[-1], verification.suggested_points[-1]])
    return np.linalg.norm(tip_mm - end_mm) < 25


def register_patient(page, client):
    tap_button(page, "Register")
    expect(page.locator("#captures li")).to_have_count(4)
    tap_button(page, "Start tracing")
    expect(page.locator("#bound")).to_have_text(re.compile(r"^1\.[0-5] mm"))
    save_screenshot(page, "register")
    tap_button(page, "Stop tracing")
    tap_button(page, "Start verification")
    verifications = client.collect_messages(Verification, "navigation/verification", LATCHED_QOS)
    client.wait_until(lambda: verifications and has_reached_stroke_end(verifications[-1]))
    tap_button(page, "End verification")
    tap_button(page, "Accept")


def take_biopsy(page, client):
    """Take a biopsy while navigating, assert that its error is within its bound, and return its position."""
    tap_button(page, "Navigate")
    wait_until_live(page, "#navigate-axial")
    page.wait_for_timeout(2500)  # the simulated head moves meanwhile
    biopsies = client.collect_messages(Biopsy, "logbook/biopsy", LATCHED_QOS)
    true_points = client.collect_messages(PointStamped, "sim/probe_place", 1000)
    client.wait_until(lambda: true_points)
    page.locator("#navigate .biopsy input").fill(MARKUP_LABEL)
    tap_button(page, "Take biopsy")
    client.wait_until(lambda: biopsies and biopsies[-1].number == 2)
    biopsy = biopsies[-1]
    biopsy_s = stamp_to_seconds(biopsy.tilt.header.stamp)
    client.wait_until(lambda: stamp_to_seconds(true_points[-1].header.stamp) > biopsy_s)
    true_point = min(true_points, key=lambda message: abs(stamp_to_seconds(message.header.stamp) - biopsy_s))
    position_mm, true_position_mm = decode_points_mm([biopsy.position, true_point.point])
    assert np.linalg.norm(position_mm - true_position_mm) < 1000 * biopsy.error_bound < 4
    expect(page.locator("#navigate .records li")).to_have_count(2)
    save_screenshot(page, "navigate")
    return position_mm


def open_biopsy_marker(page, case, position_mm):
    tap_view(page, "#navigate-skin", OrthographicCamera.from_face(case.face).project_points(position_mm)[0])
    expect(page.locator("#record h1")).to_have_text(f"Biopsy 2 {MARKUP_LABEL}")
    expect(page.locator("#record-image:not([data-stale])")).to_be_visible()
    save_screenshot(page, "biopsy")
    tap_button(page, "Close")


def download_report(page):
    with page.expect_download() as download:
        tap_button(page, "Report")
    report = Path(download.value.path()).read_text()
    if SCREENSHOT_DIRECTORY:
        Path(SCREENSHOT_DIRECTORY, "report.html").write_text(report)
    return report


def assert_stale_while_suspended(page, process, view_id):
    expect(page.locator(f"#{view_id}:not([data-stale])")).to_be_visible()
    process.send_signal(signal.SIGSTOP)
    try:
        expect(page.locator(f"#{view_id}[data-stale]")).to_be_visible(timeout=1000)
        save_screenshot(page, f"stale-{view_id}")
    finally:
        process.send_signal(signal.SIGCONT)


@pytest.mark.hazard
@pytest.mark.slow
def test_console_in_full_procedure_reports_results_and_marks_stale_views(
    launch_nodes, client, launch_console, page, case, tmp_path
):
    simulation_specs = make_simulation_specs(seed=1, operate=False)
    logbook_specs = make_companion_specs(simulation_specs[0], "logbook")
    specs = {spec.executable: spec for spec in (*simulation_specs, *logbook_specs)}
    processes = {}

    def start_executables(*names):
        """Start nodes only when a step needs them, to save CPU time."""
        for name in names:
            specs[name].overrides.update(LONG_TIMEOUTS.get(name, {}))
            processes[name] = launch_nodes([specs[name]])[0].process

    sitk.WriteImage(make_phantom_image(), tmp_path / "head.nrrd")
    start_executables("navigation")
    server, url = launch_console("--scan", tmp_path / "head.nrrd")
    page.goto(url)
    plan_case(page, case)

    start_executables("sim_smarpod", "sim_microscope", "tilt_estimator", "pivot_controller", "logbook")
    align_probe(page, client)
    processes["pivot_controller"].terminate()
    expect(page.locator("#alert")).to_contain_text("Probe controller")

    start_executables("sim_surgeon")
    register_patient(page, client)
    open_biopsy_marker(page, case, take_biopsy(page, client))

    report = download_report(page)
    for expected in ("Sella &lt;b&gt;", "passed", "&lt;img src=x", "was simulated"):
        assert expected in report
    assert page.title() == "pclenav console"

    assert_stale_while_suspended(page, processes["sim_microscope"], "navigate-image")
    assert_stale_while_suspended(page, processes["sim_surgeon"], "navigate-axial")
    assert_stale_while_suspended(page, processes["navigation"], "navigate-skin")
    assert_stale_while_suspended(page, server, "navigate-image")


@pytest.mark.slow
def test_console_commissioning_shows_progress_and_result(launch_nodes, launch_console, page):
    specs = [spec for spec in make_simulation_specs(seed=1, operate=False) if spec.executable in COMMISSIONING_NODES]
    for spec in specs:
        spec.overrides.update(LONG_TIMEOUTS.get(spec.executable, {}))
        if spec.executable == "sim_microscope":
            spec.overrides["start_tilt_deg"] = [2.0, 2.0]  # commissioning needs room for its own rotations
    launch_nodes(specs)
    page.goto(launch_console()[1])
    tap_button(page, "Probe")
    find_button(page, "Commission").tap(timeout=90_000)
    tap_button(page, "Start commissioning")
    expect(page.locator("#operation")).to_contain_text("Commissioning: focus", timeout=180_000)
    expect(page.locator("#operation")).to_contain_text("succe", timeout=240_000)
    expect(page.locator("#operation")).to_contain_text("Depth of focus", timeout=1000)
    path = page.locator("#operation .hint").text_content().partition("commissioning:=")[2]
    assert read_record(Path(path), CommissioningRecord).fault is None


def fetch_status_code(url, body, headers):
    request = urllib.request.Request(url, body and json.dumps(body).encode(), headers)
    try:
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request) as response:
            return response.status
    except urllib.error.HTTPError as error:
        return error.code


@pytest.mark.hazard
def test_console_command_without_token_or_own_origin_is_rejected(launch_console, client):
    arm_requests = []
    client.create_service(
        SetBool, "pivot_controller/arm", lambda request, response: arm_requests.append(request) or response
    )
    origin, token = launch_console()[1].split("/#")
    authorization = f"Bearer {token}"
    arm = {"command": "arm"}
    client.spin_for(1.5)

    def send_request(path, body=None, **headers):
        """Return the status code from the console under test, while the client serves the arm service."""
        with ThreadPoolExecutor(1) as pool:
            future = pool.submit(fetch_status_code, f"{origin}/api/{path}", body, headers)
            client.wait_until(future.done)
        return future.result()

    assert send_request("command", arm) == 401
    assert send_request("command", arm, Authorization="Bearer wrong") == 401
    assert send_request("live") == 401
    assert send_request("report") == 401
    assert send_request(f"command?token={token}", arm) == 401
    assert send_request("command", arm, Authorization=authorization, Origin="http://127.0.0.1:1") == 403
    assert send_request("command", arm, Authorization=authorization, Host="other.invalid") == 403
    assert send_request("command", {"command": "load_case"}, Authorization=authorization) == 400
    assert arm_requests == []
    # The status is 409 until the console has discovered the service.
    client.wait_until(lambda: send_request("command", arm, Authorization=authorization, Origin=origin) == 200)
    assert arm_requests
