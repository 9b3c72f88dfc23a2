"""max_depth_um (100 here) limits the net approach over all armings."""

import numpy as np
import pytest
from fault_injection import FaultTrial
from helpers import assert_raises_code

from pclenav_ros.errors import ErrorCode
from pclenav_ros.robot.driver import OperatingState
from pclenav_ros.robot.smarpod.interface import Pose

pytestmark = pytest.mark.hazard
APPROACH_STEP = np.array([0, 0, 0, 40])


@pytest.fixture
def trial(rng):
    """An enabled driver whose stage has approached by 80 um."""
    fault_trial = FaultTrial(rng)
    fault_trial.run_cycles(2, APPROACH_STEP)
    fault_trial.poll_driver()
    return fault_trial


def assert_remaining_depth_um(trial, expected_um):
    """Enable the driver again, approach until it latches, and compare the distance moved."""
    trial.rearm_driver()
    assert trial.driver.status.used_depth_um == pytest.approx(100 - expected_um)
    start_z_m = trial.stage.true_pose.z_m
    trial.run_cycles(12, APPROACH_STEP / 4)
    assert trial.driver.status.fault.code is ErrorCode.DEPTH_LIMIT
    assert (trial.stage.true_pose.z_m - start_z_m) * 1e6 == pytest.approx(expected_um, abs=1e-6)


def test_enable_again_does_not_renew_max_depth(trial):
    for _ in range(3):
        trial.rearm_driver()
    assert_remaining_depth_um(trial, 20)


def test_used_depth_survives_pause(trial):
    trial.driver.pause()
    trial.driver.resume(trial.now_s, trial.steady_s)
    trial.driver.pause()
    assert_remaining_depth_um(trial, 20)


@pytest.mark.parametrize("code", [ErrorCode.DEVICE_ERROR, ErrorCode.LINK_LOST])
def test_used_depth_survives_fault(trial, code):
    trial.stage.pending_errors["read_pose"] = code
    trial.poll_driver(2)  # the second poll reconnects
    assert trial.driver.status.fault.code is code
    assert_remaining_depth_um(trial, 20)


def test_used_depth_ignores_retraction_canceled_by_disable(trial):
    trial.send_command(-APPROACH_STEP)
    assert_remaining_depth_um(trial, 20)


def test_used_depth_ignores_retraction_rejected_by_device(trial):
    trial.stage.pending_errors["move_to"] = ErrorCode.MOVE_FAILED
    trial.send_command(-APPROACH_STEP)
    assert_remaining_depth_um(trial, 20)


@pytest.mark.parametrize(("step_count", "expected_um"), [(1, 60), (4, 100)])
def test_completed_retraction_restores_depth_up_to_max(trial, step_count, expected_um):
    trial.run_cycles(step_count, -APPROACH_STEP)
    trial.poll_driver()
    assert_remaining_depth_um(trial, expected_um)


@pytest.mark.parametrize(("depth_um", "expected_um"), [(90, 10), (500, 0)])
def test_used_depth_includes_approach_while_disabled(trial, depth_um, expected_um):
    trial.driver.disable()
    trial.stage.goal = Pose(z_m=depth_um * 1e-6)
    trial.poll_driver()
    assert trial.driver.status.used_depth_um == pytest.approx(100 - expected_um)
    assert_remaining_depth_um(trial, expected_um)


def test_status_while_disabled_is_constant_under_sensor_noise(trial, rng):
    trial.driver.disable()
    statuses = set()
    for noise_m in rng.normal(0, 20e-9, 20):
        trial.stage.goal = Pose(z_m=80e-6 + noise_m)
        trial.poll_driver()
        statuses.add(trial.driver.status)
    assert len(statuses) == 1


@pytest.mark.parametrize("expected_state", [OperatingState.DISABLED, OperatingState.FAULT])
def test_reset_depth_while_disarmed_renews_max_depth_and_keeps_state(trial, expected_state):
    if expected_state is OperatingState.FAULT:
        trial.send_command(APPROACH_STEP)
    trial.driver.disable()
    trial.driver.reset_depth()
    trial.stage.arming_state = np.array([0, 0, 0, 80])  # the oracle's reset
    assert trial.driver.status.state is expected_state
    assert trial.driver.status.used_depth_um == 0
    assert_remaining_depth_um(trial, 100)


@pytest.mark.parametrize("is_paused", [False, True])
def test_reset_depth_while_armed_is_rejected(trial, is_paused):
    if is_paused:
        trial.driver.pause()
    with assert_raises_code(ErrorCode.DEVICE_BUSY):
        trial.driver.reset_depth()
    assert_remaining_depth_um(trial, 20)
