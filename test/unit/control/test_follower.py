"""Following moving tissue, with the safety monitor and the simulated stage behind the controller."""

import numpy as np
import pytest
from control_loop import ControlLoop, make_breathing_loop
from helpers import assert_raises_code

from pclenav_ros.bench.breathing import make_breathing_limits
from pclenav_ros.control.states import ControllerState
from pclenav_ros.errors import ErrorCode
from pclenav_ros.sim.probe.closed_loop import MOUNT
from pclenav_ros.tilt.metrics import WORKING_RANGE_DEG

hazard = pytest.mark.hazard


def record_gaps_um(loop, duration_s):
    gaps_um = []
    for _ in range(round(duration_s / 0.05)):
        loop.run_for(0.05)
        gaps_um.append(loop.truth.gap_um)
    return np.array(gaps_um)


@hazard
@pytest.mark.slow
@pytest.mark.parametrize("lateral_fraction", [0.2, 0])
def test_follower_on_breathing_tissue_holds_gap_and_tilt(lateral_fraction):
    loop = make_breathing_loop(lateral_fraction=lateral_fraction, bias=(1.2, -1.2, 25))
    output = loop.run_for(21)
    assert output.state is ControllerState.UNVERIFIED
    assert output.warning.code is ErrorCode.TILT_UNCERTAIN
    gaps_um = record_gaps_um(loop, 5)
    assert loop.truth.tilt_deg < WORKING_RANGE_DEG
    assert gaps_um.std() < 6
    assert gaps_um.min() > 0
    assert 15 < gaps_um.mean() < 40  # thin tissue is as sharp at 15 um as in contact, so the gap ends that much wider
    assert loop.runner.controller.motion_amplitude_um == pytest.approx(110, rel=0.25)


@hazard
def test_follower_with_too_large_motion_retracts_and_disarms():
    loop = make_breathing_loop(500, pulse_fraction=0.5, limits=make_breathing_limits(50))
    states = set()
    with assert_raises_code(ErrorCode.TISSUE_MOVED):
        while loop.now_s < 20:
            states.add(loop.run_for(0.01).state)
    assert ControllerState.RETRACTING in states
    assert loop.driver.status.fault is None
    assert loop.compute_tip_path_um()[-1, 2] < -50


@hazard
def test_follower_without_frames_retracts_before_disarming():
    loop = make_breathing_loop()
    loop.run_for(6)
    assert loop.runner.controller.is_following
    loop.estimate_at = lambda _: None
    with assert_raises_code(ErrorCode.STALE_INPUT):
        loop.run_for(3)
    assert min(loop.rig.compute_truth(loop.pose, time_s).gap_um for time_s in np.arange(0, 4, 0.05)) > 20


@hazard
def test_follower_with_a_rotated_camera_stops_after_a_short_slide():
    configured_mount = MOUNT.model_copy(update={"image_right": (-1, 0, 0)})
    loop = make_breathing_loop(configured_mount=configured_mount, start_tilt_deg=(0, 0))
    with assert_raises_code(ErrorCode.TISSUE_MOVED):
        loop.run_for(8)
    assert np.linalg.norm(loop.compute_tip_path_um()[:, :2], axis=1).max() < 300


@hazard
def test_controller_on_moving_tissue_ends_and_rejects_goals():
    loop = make_breathing_loop()
    loop.run_for(3)
    with assert_raises_code(ErrorCode.TISSUE_MOVED):
        loop.runner.set_goal(MOUNT.tip_m, loop.now_s)
    loop.rearm_controller()
    loop.runner.set_goal(MOUNT.tip_m + np.array([0.0003, 0, 0]), loop.now_s)
    loop.run_for(3)
    assert not loop.runner.controller.has_goal
    assert loop.runner.controller.goal_error.code is ErrorCode.TISSUE_MOVED


def test_controller_on_still_tissue_does_not_follow():
    loop = ControlLoop(has_images=True)
    while loop.now_s < 7:
        loop.run_for(0.1)
        assert not loop.runner.controller.is_following


@hazard
@pytest.mark.slow
def test_follower_armed_in_contact_reaches_a_clear_gap():
    loop = make_breathing_loop(start_gap_um=-30, start_tilt_deg=(1, 1))
    loop.run_for(19)
    assert record_gaps_um(loop, 4).min() > 0
