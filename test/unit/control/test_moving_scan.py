"""Area scans of breathing tissue, with the safety monitor and the simulated stage behind the controller."""

import math
from dataclasses import replace

import numpy as np
import pytest
from control_loop import VIDEO_DELAY_S, make_breathing_loop
from helpers import assert_raises_code

from pclenav_ros.bench.areas import SCAN_LIMITS, run_area_scan
from pclenav_ros.control.config import ControllerConfig
from pclenav_ros.control.rig_response import RigResponse
from pclenav_ros.control.scanning.request import ScanRequest
from pclenav_ros.control.states import ControllerState
from pclenav_ros.errors import ErrorCode, PclenavError
from pclenav_ros.sim.probe.closed_loop import MOUNT
from pclenav_ros.tilt.estimate import TiltEstimate

pytestmark = pytest.mark.slow
REQUEST = ScanRequest(width_mm=2.2, height_mm=1.8)


def make_scan_loop(**scene):
    return make_breathing_loop(limits=SCAN_LIMITS, start_tilt_deg=(2, 2), **scene)


@pytest.fixture
def scanning_loop():
    """Return a loop that is one second into a scan, which was requested before the motion was detected."""
    loop = make_scan_loop()
    loop.runner.start_scan(REQUEST, loop.now_s)
    while loop.run_for(0.05).state is not ControllerState.SCANNING or math.hypot(*loop.truth.shift_um) < 50:
        assert loop.now_s < 25
    loop.min_gap_um = math.inf
    loop.run_for(1)
    return loop


@pytest.mark.hazard
def test_area_scan_on_a_breathing_dome_covers_it_without_pressing():
    response = RigResponse(video_delay_s=VIDEO_DELAY_S)
    result = run_area_scan(make_scan_loop(dome_radius_mm=15), MOUNT, response, ControllerConfig(), REQUEST)
    assert result.error_code == ""
    assert result.covered_fraction > 0.99
    assert result.indentation_um < 15


def test_cancel_motion_on_breathing_tissue_follows_the_new_site(scanning_loop):
    loop = scanning_loop
    loop.runner.cancel_motion(loop.now_s)
    shift_um = loop.truth.shift_um
    assert loop.runner.controller.scan_progress.error.code is ErrorCode.CANCELED
    assert loop.run_for(4).state is ControllerState.CHECKING
    assert loop.runner.controller.is_following
    assert loop.truth.shift_um == pytest.approx(shift_um, abs=SCAN_LIMITS.max_step_um)
    assert loop.min_gap_um > -30


@pytest.mark.hazard
def test_area_scan_on_breathing_tissue_without_frames_retracts(scanning_loop):
    loop = scanning_loop
    loop.estimate_at = lambda _: None
    with assert_raises_code(ErrorCode.STALE_INPUT):
        loop.run_for(3)
    assert min(loop.rig.compute_truth(loop.pose, time_s).gap_um for time_s in np.arange(0, 4, 0.05)) > 20


@pytest.mark.hazard
def test_area_scan_with_images_that_ignore_the_gap_stops_for_a_check(scanning_loop):
    loop = scanning_loop
    render_image = loop.rig.render_image

    def render_distant_image(pose, time_s):
        """Render 60 um from the tissue, as if contact passed for a wide gap."""
        return render_image(MOUNT.retract_pose(pose, 60 - loop.rig.compute_truth(pose, time_s).gap_um), time_s)

    loop.rig.render_image = render_distant_image
    deadline_s = loop.now_s + 2
    while loop.run_for(0.05).state is ControllerState.SCANNING:
        assert loop.now_s < deadline_s
    assert loop.min_gap_um > -50


def test_area_scan_on_breathing_tissue_resumes_after_blank_frames(scanning_loop, rng):
    loop = scanning_loop
    estimate_at = loop.estimate_at
    error = PclenavError(ErrorCode.FRAME_BLANK, "")
    loop.estimate_at = lambda _: TiltEstimate(fov_image=rng.integers(0, 4, (192, 192), np.uint8), error=error)
    loop.run_for(0.9)
    loop.estimate_at = estimate_at
    while loop.runner.controller.scan_progress.is_active:
        loop.run_for(0.1)
        assert loop.now_s < 60
    assert loop.runner.controller.scan_progress.covered_fraction > 0.99
    assert loop.min_gap_um > -35


def test_area_scan_without_valid_frames_ends_after_three_checks(scanning_loop):
    loop = scanning_loop
    estimate_at = loop.estimate_at
    error = PclenavError(ErrorCode.NO_FOCUS, "")
    loop.estimate_at = lambda pose: replace(estimate_at(pose), prediction=np.full(3, np.nan), error=error)
    while loop.runner.controller.scan_progress.is_active:
        loop.run_for(0.1)
        assert loop.now_s < 100
    assert loop.runner.controller.scan_progress.error.code is ErrorCode.NO_PROGRESS


def test_area_scan_on_breathing_tissue_may_end_near_the_excursion_limit():
    loop = make_scan_loop()
    loop.runner.start_scan(ScanRequest(width_mm=5.15, height_mm=0.4), loop.now_s)
    while loop.runner.controller.scan_progress.is_active:
        loop.run_for(0.1)
        assert loop.now_s < 60
    assert math.hypot(*loop.truth.shift_um) > 0.9 * SCAN_LIMITS.max_excursion_um
    assert loop.run_for(2).state is ControllerState.CHECKING


def test_get_estimate_during_a_scan_of_breathing_tissue_gives_the_measured_gap(scanning_loop):
    loop = scanning_loop
    estimates_um = []
    for _ in range(60):
        assert loop.run_for(0.05).state is ControllerState.SCANNING
        estimates_um.append(loop.runner.controller.get_estimate()[0][2])
    assert min(estimates_um) > 0
    assert np.std(estimates_um) < 20  # the gap to the mean surface varies by 35 um
