"""Alignment, rest and scanning, with the safety monitor and the simulated stage behind the controller."""

import math
from concurrent.futures import Future
from dataclasses import replace

import numpy as np
import pytest
from control_loop import FRAME_STDDEV, ControlLoop
from helpers import assert_raises_code
from scipy.spatial.transform import Rotation

from pclenav_ros.control.check_sequence import DITHER_DEG
from pclenav_ros.control.config import ControllerConfig
from pclenav_ros.control.rig_response import RigResponse
from pclenav_ros.control.states import ControllerState
from pclenav_ros.errors import ErrorCode, PclenavError
from pclenav_ros.robot.probe_geometry import ProbeMount
from pclenav_ros.robot.smarpod.interface import Pose
from pclenav_ros.sim.probe.closed_loop import MOUNT
from pclenav_ros.tilt.estimate import TiltEstimate

hazard = pytest.mark.hazard
FIXED_TIP = ControllerConfig(hold_gap=False)


@pytest.mark.parametrize(
    "geometry",
    [
        {},
        {"image_right": (0.6, -0.8, 0)},
        {"image_mirrored": True},
        {"tip_mm": (3, -20, 8), "probe_axis": (0, -1, 0), "image_right": (0, 0, 1)},
    ],
)
def test_controller_from_a_nonzero_pose_aligns_without_moving_the_tip(geometry):
    mount = ProbeMount.parse({**MOUNT.model_dump(), **geometry})
    loop = ControlLoop(mount, start_pose=Pose(0.001, -0.0015, 0.0005, 1, -1.5, 2), config=FIXED_TIP)
    assert loop.truth.tilt_deg > 3
    assert loop.run_for(5).state is ControllerState.ALIGNED
    assert loop.truth.tilt_deg < 0.3
    assert np.linalg.norm(loop.compute_tip_path_um(), axis=1).max() < 1


@pytest.mark.parametrize("seed", range(3))
def test_check_with_biased_frames_removes_the_bias_and_finds_the_working_gap(seed):
    loop = ControlLoop(bias=(1.8, -1.3, 25), has_images=True, seed=seed)
    assert loop.run_until_resting().state is ControllerState.ALIGNED
    assert loop.truth.tilt_deg < 0.5
    assert loop.truth.gap_um == pytest.approx(20, abs=6)
    assert loop.min_gap_um > -8


def test_check_without_hold_gap_only_retracts_and_returns():
    loop = ControlLoop(has_images=True, config=FIXED_TIP, start_gap_um=5)
    assert loop.run_until_resting().state is ControllerState.ALIGNED
    depths_um = loop.compute_tip_path_um()[:, 2]
    assert depths_um.max() < 0.5
    assert depths_um.min() < -20
    assert abs(depths_um[-1]) < 0.1


@hazard
def test_controller_with_imprecise_single_frames_rests_as_unverified():
    loop = ControlLoop()
    loop.estimate_at = lambda pose: replace(loop.estimate_from_truth(pose), stddev=3 * FRAME_STDDEV)
    output = loop.run_until_resting()
    assert output.state is ControllerState.UNVERIFIED
    assert output.warning.code is ErrorCode.TILT_UNCERTAIN


@hazard
def test_controller_with_sliding_tissue_rests_as_unverified():
    loop = ControlLoop(has_images=True, start_tilt_deg=(2, 2), config=ControllerConfig(follow_motion=False))
    loop.rig.render_image = lambda pose, time_s, render=loop.rig.render_image: render(
        MOUNT.offset_pose(pose, translation_m=(30e-6 * time_s, 0, 0)), time_s
    )
    output = loop.run_until_resting()
    assert output.state is ControllerState.UNVERIFIED
    assert output.warning.code is ErrorCode.TISSUE_MOVED


def test_controller_at_rest_stays_still_until_the_tissue_tilts():
    loop = ControlLoop(has_images=True)
    loop.run_until_resting()
    resting_setpoint = loop.run_for(0.1).setpoint
    assert np.array_equal(loop.run_for(8).setpoint, resting_setpoint)
    loop.rig.tissue_axes = Rotation.from_euler("x", 2, degrees=True).apply(loop.rig.tissue_axes)
    assert loop.run_for(8).state is ControllerState.ALIGNED
    assert loop.truth.tilt_deg < 0.75  # three standard deviations of the check


def test_controller_with_late_estimates_does_not_overshoot():
    loop = ControlLoop()
    loop.estimator_latency_s = 0.2
    start_tilt_deg = loop.truth.tilt_deg
    assert loop.run_for(8).state is ControllerState.ALIGNED
    assert loop.truth.tilt_deg < 0.3
    assert loop.compute_max_rotation_deg() < start_tilt_deg + 0.3


def test_check_with_a_commissioned_video_delay_aligns_with_the_default_settle_time():
    loop = ControlLoop(has_images=True, bias=(1, 1, 0), video_delay_s=0.25, response=RigResponse(video_delay_s=0.25))
    assert loop.run_until_resting().state is ControllerState.ALIGNED
    assert loop.truth.tilt_deg < 0.5


@hazard
def test_controller_during_a_slow_evaluation_keeps_sending_setpoints():
    loop = ControlLoop(has_images=True, start_tilt_deg=(0, 0))
    loop.executor.submit = lambda *_: Future()
    assert loop.run_for(3).state is ControllerState.CHECKING
    assert loop.driver.status.fault is None


def test_filter_weights_a_frame_by_its_standard_deviation():
    loop = ControlLoop(config=FIXED_TIP)
    loop.run_for(6)
    resting_pose = loop.pose
    for stddev, is_motion_expected in ((3.9, False), (0.2, True)):
        loop.estimate_at = lambda pose, stddev=stddev: TiltEstimate(
            loop.estimate_from_truth(pose).prediction + np.array([3, 0, 0]), np.full(3, stddev)
        )
        loop.run_for(0.25)
        assert np.array_equal(loop.pose, resting_pose) is not is_motion_expected


def test_controller_with_an_estimator_of_tilt_alone_aligns_and_leaves_the_gap():
    loop = ControlLoop()
    loop.estimate_at = lambda pose: TiltEstimate(loop.estimate_from_truth(pose).prediction * [1, 1, math.nan])
    assert loop.run_for(6).state is ControllerState.ALIGNED
    assert loop.truth.tilt_deg < 0.3
    assert np.abs(loop.compute_tip_path_um()).max() < 1


def test_controller_on_tissue_without_detail_aligns_by_checks_alone():
    loop = ControlLoop(has_images=True, start_tilt_deg=(4, 4))
    no_focus = PclenavError(ErrorCode.NO_FOCUS, "")
    loop.estimate_at = lambda pose: TiltEstimate(fov_image=loop.estimate_from_truth(pose).fov_image, error=no_focus)
    loop.run_until_resting()
    assert loop.run_for(2).state is ControllerState.ALIGNED
    assert loop.truth.tilt_deg < 0.5


@hazard
def test_set_goal_beyond_the_excursion_or_not_finite_is_rejected():
    loop = ControlLoop()
    with assert_raises_code(ErrorCode.EXCURSION_LIMIT):
        loop.runner.set_goal(np.array([0.001, 0, 0]), loop.now_s)
    with assert_raises_code(ErrorCode.BAD_POSE):
        loop.runner.set_goal(np.full(3, np.nan), loop.now_s)


def test_scan_ignores_the_depth_of_the_goal_and_holds_the_gap():
    loop = ControlLoop()
    loop.runner.set_goal(np.array([0.0002, 0, 1.0]), loop.now_s)
    assert loop.run_for(8).state is ControllerState.ALIGNED
    assert loop.compute_tip_path_um()[-1, 0] == pytest.approx(200, abs=2)
    assert loop.truth.gap_um == pytest.approx(20 + FRAME_STDDEV[2], abs=ControllerConfig().gap_deadband_um + 2)


def test_scan_over_flat_tissue_with_drifting_frame_bias_keeps_the_alignment():
    loop = ControlLoop(has_images=True, start_tilt_deg=(2, 2), response=RigResponse(tilt_spread=2))
    loop.run_until_resting()
    loop.runner.set_goal(np.array([0.0004, 0, 0]), loop.now_s)
    max_tilt_deg = 0.0
    while not loop.run_for(0.05).is_resting:
        loop.bias[0] = 1.2 * loop.truth.shift_um[0] / 400
        max_tilt_deg = max(max_tilt_deg, loop.truth.tilt_deg)
    assert max_tilt_deg < DITHER_DEG + 0.3
    assert loop.truth.tilt_deg < 0.3
