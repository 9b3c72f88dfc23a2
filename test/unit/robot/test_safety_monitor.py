import numpy as np
import pytest
from fault_injection import FAULT_INJECTORS, POLL_PERIOD_S, FaultTrial, SafetyViolation, run_fault_trials
from helpers import assert_raises_code

from pclenav_ros.errors import ErrorCode
from pclenav_ros.robot.driver import Driver, OperatingState
from pclenav_ros.robot.safety_monitor import FIRST_COMMAND_TIMEOUT_S, SafetyConfig, SafetyMonitor, WorkspaceLimits

pytestmark = pytest.mark.hazard
CHECKS = [
    *(
        (owner, name)
        for owner in (SafetyMonitor, WorkspaceLimits)
        for name in vars(owner)
        if name.lstrip("_").startswith("check_")
    ),
    (SafetyMonitor, "predates_arming"),
    (Driver, "_check_reachable"),
]
APPROACH_STEP = np.array([0, 0, 0, 40])


def test_driver_ten_thousand_faults_cause_no_unsafe_motion():
    code_counts = run_fault_trials(10_000, seed=5)
    assert code_counts.total() == 10_000
    assert len(code_counts) >= 15


def test_fault_injection_disables_fifteen_checks():
    """A check that is renamed without the prefix `check_` would otherwise drop out of the next test unnoticed."""
    assert len(CHECKS) == 15


@pytest.mark.parametrize(("owner", "name"), CHECKS, ids=[name for _, name in CHECKS])
def test_fault_injection_without_each_check_fails(monkeypatch, owner, name):
    monkeypatch.setattr(owner, name, lambda *_: None)
    numeric_errors = (np.linalg.LinAlgError, ValueError) if name == "_check_pose_finite" else ()
    with pytest.raises((SafetyViolation, *numeric_errors)):
        run_fault_trials(20 * len(FAULT_INJECTORS), seed=5)


def test_fault_injection_without_latch_fails(monkeypatch):
    monkeypatch.setattr(Driver, "_is_enabled", lambda _: True)
    with pytest.raises(SafetyViolation):
        run_fault_trials(len(FAULT_INJECTORS), seed=5)


def test_fault_injection_without_depth_carry_over_fails(monkeypatch):
    monkeypatch.setattr(Driver, "_measure_used_depth_um", lambda _: 0.0)
    with pytest.raises(SafetyViolation, match="depth"):
        run_fault_trials(len(FAULT_INJECTORS), seed=5)


def test_safety_config_has_tight_defaults_and_rejects_unbounded_limits():
    limits = SafetyConfig()
    assert (limits.silence_s, limits.max_step_deg, limits.max_step_um, limits.max_depth_um) == (0.25, 0.25, 50, 100)
    for name in SafetyConfig.model_fields:
        for value in (0, -1, 1e9, np.inf, np.nan):
            with assert_raises_code(ErrorCode.BAD_PARAMETER):
                SafetyConfig.parse({name: value})


def test_driver_fault_is_cleared_by_enable_only(rng):
    trial = FaultTrial(rng)
    trial.run_scenario(FaultTrial.inject_wrong_frame_id)
    with assert_raises_code(ErrorCode.DISARMED):
        trial.driver.resume(trial.now_s, trial.steady_s)
    trial.driver.enable(trial.now_s, trial.steady_s)
    trial.forbidden_reason = ""
    move_count = len(trial.stage.moves)
    trial.run_cycles(1, np.array([0.1, 0, 0, 0]))
    assert trial.driver.status.fault is None
    assert len(trial.stage.moves) == move_count + 1


def test_driver_pause_stops_stage_and_keeps_limits(rng):
    trial = FaultTrial(rng)
    trial.run_cycles(2, APPROACH_STEP)
    trial.poll_driver()
    with assert_raises_code(ErrorCode.DEVICE_BUSY):
        trial.driver.enable(trial.now_s, trial.steady_s)
    with assert_raises_code(ErrorCode.DEVICE_BUSY):
        trial.driver.home()
    trial.driver.pause()
    trial.run_cycles(10, np.zeros(4))
    assert trial.driver.status.state is OperatingState.PAUSED
    assert trial.stage.stop_count == 1
    trial.driver.resume(trial.now_s, trial.steady_s)
    trial.run_cycles(1, APPROACH_STEP)
    assert trial.driver.status.fault.code is ErrorCode.DEPTH_LIMIT


def test_driver_other_publisher_after_resume_latches_fault(rng):
    trial = FaultTrial(rng)
    trial.run_cycles(1)
    trial.driver.pause()
    trial.driver.resume(trial.now_s, trial.steady_s)
    trial.send_command(publisher_ids=frozenset([b"other"]), forbidden_reason="second publisher")
    assert trial.driver.status.fault.code is ErrorCode.SECOND_COMMANDER


def test_driver_enabled_without_command_times_out(rng):
    trial = FaultTrial(rng)
    trial.poll_driver(round(FIRST_COMMAND_TIMEOUT_S / POLL_PERIOD_S) + 1)
    assert trial.driver.status.fault.code is ErrorCode.COMMAND_SILENT
