"""The driver on each back end, on the real clock."""

import time

import numpy as np
import pytest
from doubles import SimulatorDouble
from helpers import assert_raises_code

from pclenav_ros.errors import ErrorCode
from pclenav_ros.robot.driver import Driver, DriverStatus, OperatingState
from pclenav_ros.robot.safety_monitor import PoseCommand, SafetyConfig
from pclenav_ros.robot.smarpod.ecm import EcmSmarPod
from pclenav_ros.robot.smarpod.interface import DeviceSettings
from pclenav_ros.robot.smarpod.library import LibrarySmarPod
from pclenav_ros.sim.probe.closed_loop import MOUNT

pytestmark = pytest.mark.realtime
on_hardware_back_ends = pytest.mark.parametrize("double", ["library", "ecm"], indirect=True)


class DriverHarness:
    """A driver, and a client that repeats its setpoint."""

    def __init__(self, double, is_homed=True):
        self.driver = Driver(double.open_device, MOUNT, SafetyConfig(move_timeout_s=0.3), "base")
        self.setpoint = None
        if is_homed:
            self.driver.home()
            self.poll_until(lambda: self.driver.status.is_homed)

    def poll_until(self, condition, timeout_s=5):
        deadline_s = time.monotonic() + timeout_s
        while not condition():
            now_s = time.monotonic()
            assert now_s < deadline_s, self.driver.status
            self.pose = self.driver.poll_device(now_s)
            if self.setpoint is not None:
                command = PoseCommand(self.setpoint, "base", now_s, frozenset())
                self.driver.submit_command(command, now_s, time.monotonic)
            time.sleep(0.005)

    def poll_for(self, duration_s):
        end_s = time.monotonic() + duration_s
        self.poll_until(lambda: time.monotonic() > end_s)

    def start_move(self):
        self.poll_for(0.02)
        self.driver.enable(time.monotonic(), time.monotonic())
        self.setpoint = MOUNT.offset_pose(self.pose, [0.004, 0, 0])

    def wait_for_fault(self):
        self.poll_until(lambda: self.driver.status.fault)
        return self.driver.status.fault


@pytest.mark.hazard
def test_driver_open_zeroes_pivot_and_does_not_move(double):
    for _ in range(2):
        device = double.open_device()
        assert any(device.read_pivot())
        device.close()
        harness = DriverHarness(double, is_homed=False)
        harness.poll_for(0.1)
        assert harness.pose is None
        assert not harness.driver.status.is_homed
        assert double.count_moves() == 0
        with assert_raises_code(ErrorCode.NOT_HOMED):
            harness.start_move()
        harness.driver.close()
        assert double.count_open_handles() == 0
    harness = DriverHarness(double)
    harness.start_move()
    harness.poll_for(0.2)
    assert np.allclose(double.get_true_pose().to_transform(), harness.setpoint, atol=1e-8)
    assert double.count_moves() == 1


@on_hardware_back_ends
def test_driver_open_resets_settings_left_by_another_program(double):
    DriverHarness(double, is_homed=False).driver.close()
    assert double.open_device().read_settings() == DeviceSettings(speed_m_s=0.003, max_frequency_hz=18_500)
    assert double.get_homing_frequency_hz() == 8000


@pytest.mark.parametrize("double", ["library"], indirect=True)
def test_driver_open_resets_rotated_axes(double):
    double.rotate_axes()
    DriverHarness(double, is_homed=False).driver.close()
    assert double.open_device().read_settings().axes_orientation_deg == (0, 0, 0)


@on_hardware_back_ends
def test_driver_enable_with_acceleration_set_since_open_is_rejected(double):
    harness = DriverHarness(double)
    double.enable_acceleration()
    with assert_raises_code(ErrorCode.DEVICE_ERROR, "acceleration_m_s2"):
        harness.start_move()


@on_hardware_back_ends
def test_driver_open_with_coordinate_system_not_reset_is_rejected(double, monkeypatch):
    for back_end in (LibrarySmarPod, EcmSmarPod):
        monkeypatch.setattr(back_end, "zero_coordinate_system", lambda self: None)
    with assert_raises_code(ErrorCode.DEVICE_ERROR, "coordinate_system"):
        DriverHarness(double, is_homed=False)


@pytest.mark.hazard
def test_driver_open_with_nonzero_pivot_is_rejected(monkeypatch):
    double = SimulatorDouble()
    monkeypatch.setattr(double, "zero_pivot", lambda: None)
    with assert_raises_code(ErrorCode.DEVICE_ERROR, "pivot"):
        DriverHarness(double)
    assert double.count_open_handles() == 0


@pytest.mark.hazard
def test_driver_blocked_move_latches_fault(double):
    harness = DriverHarness(double)
    double.set_blocked(True)
    harness.start_move()
    assert harness.wait_for_fault().code is ErrorCode.MOVE_FAILED
    double.set_blocked(False)
    harness.poll_for(0.1)
    assert double.count_moves() == 1
    assert harness.driver.status.state is OperatingState.FAULT


@pytest.mark.hazard
def test_driver_after_link_loss_reconnects_and_stays_disarmed(double):
    harness = DriverHarness(double)
    harness.start_move()
    harness.poll_for(0.02)
    double.set_disconnected(True)
    assert harness.wait_for_fault().code is ErrorCode.LINK_LOST
    double.set_disconnected(False)
    harness.poll_until(lambda: harness.pose is not None)
    harness.setpoint = MOUNT.offset_pose(harness.pose, [0.004, 0, 0])
    harness.poll_for(0.1)
    assert double.count_moves() == 1
    assert double.count_open_handles() == 1
    assert harness.driver.status.fault.code is ErrorCode.LINK_LOST
    assert np.allclose(harness.pose, double.get_true_pose().to_transform())  # the pivot is zero again
    harness.start_move()
    harness.poll_for(0.1)
    assert double.count_moves() == 2
    assert harness.driver.status.state is OperatingState.ENABLED


@pytest.mark.hazard
@on_hardware_back_ends
@pytest.mark.parametrize("delay_s", [0, 0.1])
def test_driver_disable_cancels_homing(double, delay_s):
    harness = DriverHarness(double, is_homed=False)
    harness.driver.home()
    time.sleep(delay_s)
    with assert_raises_code(ErrorCode.DEVICE_BUSY):
        harness.driver.enable(0, 0)
    harness.driver.disable()
    harness.poll_until(lambda: not harness.driver.status.is_busy)
    expected = DriverStatus(OperatingState.DISABLED, is_homed=False, is_busy=False, fault=None, used_depth_um=0)
    assert harness.driver.status == expected
    harness.driver.home()
    harness.poll_until(lambda: harness.pose is not None)


@pytest.mark.parametrize("double", ["ecm"], indirect=True)
def test_driver_with_split_replies_and_old_firmware_moves_and_stops(double):
    double.splits_replies = True
    double.has_old_firmware = True
    harness = DriverHarness(double)
    harness.start_move()
    harness.poll_until(lambda: np.allclose(harness.pose, harness.setpoint, atol=1e-8))
    harness.driver.disable()
    assert double.requests[-1][1] == "stop"
