"""Area scans, with the safety monitor and the simulated stage behind the controller."""

from dataclasses import replace

import numpy as np
import pytest
from control_loop import ControlLoop
from helpers import assert_raises_code
from hypothesis import given
from hypothesis import strategies as st

from pclenav_ros.bench.areas import SCAN_LIMITS, run_area_scan
from pclenav_ros.control.config import ControllerConfig
from pclenav_ros.control.rig_response import RigResponse
from pclenav_ros.control.scanning.coverage import CoverageMap
from pclenav_ros.control.scanning.pattern import Path, ScanPattern, plan_waypoints
from pclenav_ros.control.scanning.request import ScanRequest
from pclenav_ros.control.scanning.surface_model import SurfaceModel
from pclenav_ros.control.states import ControllerState
from pclenav_ros.errors import ErrorCode, PclenavError
from pclenav_ros.sim.probe.closed_loop import MOUNT
from pclenav_ros.tilt.estimate import TiltEstimate

hazard = pytest.mark.hazard
REQUEST = ScanRequest(width_mm=1.8, height_mm=1.4)


def make_scan_loop(**scene):
    return ControlLoop(has_images=True, limits=SCAN_LIMITS, start_tilt_deg=(1, 1), **scene)


def scan_area(loop, request=REQUEST):
    return run_area_scan(loop, MOUNT, RigResponse(), ControllerConfig(), request)


@given(st.floats(100, 5000), st.floats(100, 5000), st.floats(120, 300), st.sampled_from(ScanPattern))
def test_plan_waypoints_covers_any_rectangle(width_um, height_um, radius_um, pattern):
    size_um = np.array([width_um, height_um])
    waypoints_um = plan_waypoints(size_um, radius_um, 0.2, pattern)
    assert np.all(np.abs(waypoints_um) <= size_um / 2)
    path = Path(np.zeros(2), waypoints_um)
    coverage = CoverageMap(size_um, radius_um)
    coverage.add_frame(path.position_um)
    while path.fraction < 1:
        path.advance_position(radius_um / 4)
        coverage.add_frame(path.position_um)
    assert coverage.covered_fraction > 0.98


@pytest.mark.slow
@pytest.mark.parametrize(
    ("pattern", "scene"), [("spiral", {"dome_radius_mm": 15}), ("raster", {}), ("spiral", {"drag_um": 150})]
)
def test_area_scan_covers_the_area_with_frames_in_range(pattern, scene):
    result = scan_area(make_scan_loop(**scene), ScanRequest.parse(REQUEST.model_dump() | {"pattern": pattern}))
    assert result.error_code == ""
    assert result.covered_fraction > 0.99
    assert result.reported_fraction == pytest.approx(result.covered_fraction, abs=0.01)
    assert result.indentation_um < 15


@hazard
@pytest.mark.slow
def test_area_scan_into_rising_tissue_does_not_press():
    loop = make_scan_loop()
    loop.rig.scene = loop.rig.scene.model_copy(update={"dome_radius_mm": 12})
    compute_truth = loop.rig.compute_truth

    def compute_bowl_truth(pose, time_s=0.0):
        """Mirror the dome in its tangent plane. The surface rises by 35 um toward the corners."""
        dome = compute_truth(pose, time_s)
        loop.rig.scene, scene = loop.rig.scene.model_copy(update={"dome_radius_mm": None}), loop.rig.scene
        flat = compute_truth(pose, time_s)
        loop.rig.scene = scene
        return replace(flat, slope=2 * flat.slope - dome.slope, gap_um=2 * flat.gap_um - dome.gap_um)

    loop.rig.compute_truth = compute_bowl_truth
    result = scan_area(loop, ScanRequest(width_mm=2.4, height_mm=2.4))
    assert result.covered_fraction > 0.95
    assert result.indentation_um < 15


@pytest.mark.slow
def test_area_scan_goes_back_over_unusable_frames():
    loop = make_scan_loop()
    estimate_at = loop.estimate_at
    spoiled_times_s = []

    def estimate_with_outage(pose):
        estimate = estimate_at(pose)
        if loop.truth.shift_um[1] ** 2 > 400**2 and len(spoiled_times_s) < 10:
            spoiled_times_s.append(loop.now_s)
            return replace(estimate, prediction=np.full(3, np.nan), error=PclenavError(ErrorCode.NO_FOCUS, ""))
        return estimate

    loop.estimate_at = estimate_with_outage
    assert scan_area(loop).covered_fraction > 0.99
    assert len(spoiled_times_s) == 10


@hazard
def test_area_scan_with_blank_frames_stops_after_a_second():
    loop = make_scan_loop()
    loop.run_until_resting()
    loop.runner.start_scan(ScanRequest(width_mm=3, height_mm=3), loop.now_s)
    loop.run_for(0.3)
    rng = np.random.default_rng(0)
    blank = PclenavError(ErrorCode.FRAME_BLANK, "")
    loop.estimate_at = lambda _: TiltEstimate(fov_image=rng.integers(0, 255, (192, 192), np.uint8), error=blank)
    loop.run_for(1.2)
    shift_um = loop.truth.shift_um
    with assert_raises_code(ErrorCode.INVALID_TILT):
        loop.run_for(15)
    assert loop.truth.shift_um == pytest.approx(shift_um, abs=5)
    assert loop.min_gap_um > -15


def test_cancel_motion_ends_the_scan_and_keeps_its_progress():
    loop = make_scan_loop()
    loop.run_until_resting()
    loop.runner.start_scan(REQUEST, loop.now_s)
    assert loop.run_for(0.6).state is ControllerState.SCANNING
    with assert_raises_code(ErrorCode.DEVICE_BUSY):
        loop.runner.set_goal(MOUNT.tip_m, loop.now_s)
    loop.runner.cancel_motion(loop.now_s)
    shift_um = loop.truth.shift_um
    progress = loop.runner.controller.scan_progress
    assert not progress.is_active
    assert progress.error.code is ErrorCode.CANCELED
    assert 0.1 < progress.covered_fraction < 0.6
    assert loop.run_until_resting().state is ControllerState.ALIGNED
    assert loop.truth.shift_um == pytest.approx(shift_um, abs=SCAN_LIMITS.max_step_um)


@hazard
def test_start_scan_beyond_the_workspace_is_rejected_without_motion():
    loop = ControlLoop(start_tilt_deg=(8, 8), limits=SCAN_LIMITS.model_copy(update={"max_depth_um": 100}))
    loop.run_until_resting()
    with assert_raises_code(ErrorCode.EXCURSION_LIMIT):
        loop.runner.start_scan(ScanRequest(width_mm=6, height_mm=1), loop.now_s)
    with assert_raises_code(ErrorCode.DEPTH_LIMIT):
        loop.runner.start_scan(ScanRequest(width_mm=3, height_mm=3), loop.now_s)
    assert loop.runner.controller.scan_progress is None
    assert loop.run_for(0.5).is_resting


def test_area_scan_without_images_ends_before_moving():
    loop = ControlLoop(limits=SCAN_LIMITS, start_tilt_deg=(1, 1))
    loop.runner.start_scan(REQUEST, loop.now_s)
    loop.run_until_resting()
    assert loop.runner.controller.scan_progress.error.code is ErrorCode.NO_DEFOCUS
    assert np.hypot(*loop.truth.shift_um) < 1


def test_predict_heights_equals_the_heights_of_predict_surface(rng):
    model = SurfaceModel(np.array([3000.0, 2000.0]))
    for position_um in rng.uniform(-1000, 1000, (20, 2)):
        model.add_measurement(position_um, rng.normal(0, [0.02, 0.02, 30]), np.array([0.01, 0.01, 3]))
    model.update_estimate(None, np.inf)
    positions_um = rng.uniform(-1500, 1500, (5, 2))
    assert model.predict_heights(positions_um) == pytest.approx(model.predict_surface(positions_um)[:, 2])
