"""A SmarPod behind the safety monitor, with CRTK's operating states. The caller supplies the clocks."""

import math
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from enum import StrEnum

import numpy as np

from pclenav_ros.errors import ErrorCode, PclenavError
from pclenav_ros.geometry.transforms import Array
from pclenav_ros.robot.probe_geometry import ProbeTip
from pclenav_ros.robot.safety_monitor import PoseCommand, SafetyConfig, SafetyMonitor, WorkspaceLimits
from pclenav_ros.robot.smarpod.interface import Pose, SmarPod

_RECONNECT_PERIOD_S = 1.0
_DEPTH_DEADBAND_UM = 1.0  # keeps sensor noise from changing the status of a disabled driver


class OperatingState(StrEnum):
    DISABLED = "DISABLED"
    ENABLED = "ENABLED"
    PAUSED = "PAUSED"
    FAULT = "FAULT"


@dataclass(frozen=True)
class DriverStatus:
    state: OperatingState
    is_homed: bool
    is_busy: bool  # homing is in progress
    fault: PclenavError | None  # the first error since the last `enable`
    used_depth_um: float  # of max_depth_um: at the arming pose while enabled or paused, else at the measured pose


class Driver:
    """Passes commands to the device only after `enable` or `resume`. Only `enable` clears a fault.

    A request that cannot be met raises PclenavError. Opening the device never moves the stage.
    """

    def __init__(
        self, open_device: Callable[[], SmarPod], probe: ProbeTip, limits: SafetyConfig, frame_id: str
    ) -> None:
        self._open_device = open_device
        self._probe = probe
        self._limits = limits
        self._frame_id = frame_id
        self._state = OperatingState.DISABLED
        self._fault: PclenavError | None = None
        self._monitor: SafetyMonitor | None = None  # of the latest arming
        self._used_depth_um = 0.0
        self._is_homed = False
        self._homing: Future[None] | None = None
        self._is_homing_canceled = False
        self._measured_pose = np.eye(4)
        self._next_reconnect_s = -math.inf
        self._device: SmarPod | None = None
        self._connect_device()

    @property
    def status(self) -> DriverStatus:
        return DriverStatus(self._state, self._is_homed, self._homing is not None, self._fault, self._used_depth_um)

    def poll_device(self, steady_s: float) -> Array | None:
        """Enforce the timeouts, and return the measured pose if there is one. Call it periodically."""
        with suppress(PclenavError), self._latch_errors():
            if self._device is None:
                self._reconnect_device(steady_s)
            elif self._homing:
                self._poll_homing(self._homing, self._device)
            elif self._is_homed:
                self._measure_pose(self._device)
                if self._monitor and self._is_enabled():
                    self._monitor.validate_feedback(self._measured_pose, steady_s)
                elif not self._is_armed():
                    self._update_used_depth(_DEPTH_DEADBAND_UM)
                return self._measured_pose
        return None

    def submit_command(self, command: PoseCommand, now_s: float, steady_clock: Callable[[], float]) -> bool:
        """Validate and execute `command`, and return whether it was accepted."""
        monitor = self._monitor
        device = self._device
        if not (self._is_enabled() and monitor and device) or monitor.predates_arming(command):
            return False
        with suppress(PclenavError), self._latch_errors():
            if monitor.validate_command(command, self._measured_pose, now_s, steady_clock()):
                pose = Pose.from_transform(command.pose)
                self._check_reachable(device, pose)
                monitor.check_watchdog(steady_clock())  # again, since the device query may have blocked
                device.move_to(pose)
            return True
        return False

    def enable(self, now_s: float, steady_s: float) -> None:
        """Arm the stage. The limits count from its current pose, and the depth includes earlier armings."""
        device = self._get_idle_device()
        with self._latch_errors():
            self._is_homed = device.is_homed()
        if not self._is_homed:
            raise PclenavError(
                ErrorCode.NOT_HOMED, "The stage is not homed; clear the space around it and call smarpod/home."
            )
        with self._latch_errors():
            _check_settings(device)
            _check_pivot(device)
            self._measure_pose(device)
        self._update_used_depth(deadband_um=0.0)
        workspace = WorkspaceLimits(self._probe, self._limits, self._measured_pose, self._used_depth_um)
        self._monitor = SafetyMonitor(workspace, self._frame_id, now_s, steady_s)
        self._state = OperatingState.ENABLED
        self._fault = None

    def disable(self) -> None:
        """Stop the stage and hold its pose. A fault stays latched."""
        self._stop_motion(OperatingState.FAULT if self._fault else OperatingState.DISABLED)

    def pause(self) -> None:
        self._stop_motion(OperatingState.PAUSED if self._is_enabled() else self._state)

    def resume(self, now_s: float, steady_s: float) -> None:
        """Accept commands again, from the same publisher and with the limits still counted from arming."""
        if not (self._monitor and self._state is OperatingState.PAUSED):
            raise PclenavError(ErrorCode.DISARMED, f"The driver is {self._state.value}, not PAUSED; enable it.")
        self._monitor.reset_watchdog(self._measured_pose, now_s, steady_s)
        self._state = OperatingState.ENABLED

    def reset_depth(self) -> None:
        """Restore the whole of max_depth_um for the next arming. Raises DEVICE_BUSY while enabled or paused."""
        self._get_idle_device()
        self._monitor = None
        self._used_depth_um = 0.0

    def home(self) -> None:
        """Start homing, which moves the stage through its whole range. `disable` cancels it."""
        device = self._get_idle_device()
        executor = ThreadPoolExecutor(1)
        self._is_homed = False
        self._is_homing_canceled = False
        self._homing = executor.submit(device.home)
        executor.shutdown(wait=False)

    def close(self) -> None:
        with suppress(PclenavError):
            self.disable()
        self._disconnect_device()

    def _update_used_depth(self, deadband_um: float) -> None:
        depth_um = self._measure_used_depth_um()
        if abs(depth_um - self._used_depth_um) > deadband_um:
            self._used_depth_um = depth_um

    def _measure_used_depth_um(self) -> float:
        """Return the net approach at the measured pose. The last setpoint may be a retraction that never ran."""
        if self._monitor is None:
            return 0.0
        workspace = self._monitor.workspace
        depth_um = workspace.compute_depth_um(workspace.locate_tip(self._measured_pose))
        return min(max(0.0, depth_um), self._limits.max_depth_um)

    def _is_enabled(self) -> bool:
        return self._state is OperatingState.ENABLED

    def _is_armed(self) -> bool:
        return self._state in (OperatingState.ENABLED, OperatingState.PAUSED)

    def _stop_motion(self, next_state: OperatingState) -> None:
        may_be_moving = self._is_enabled() or self._homing
        self._state = next_state
        self._is_homing_canceled = True
        if may_be_moving and self._device:
            with self._latch_errors():
                self._device.stop()

    @contextmanager
    def _latch_errors(self) -> Iterator[None]:
        """Stop the stage and latch a fault if the block raises PclenavError. The first error is kept."""
        try:
            yield
        except PclenavError as error:
            self._state = OperatingState.FAULT
            self._fault = self._fault or error
            if error.code is ErrorCode.NOT_HOMED:
                self._is_homed = False
            if not self._try_stop_device() or error.code is ErrorCode.LINK_LOST:
                self._disconnect_device()
            raise

    def _try_stop_device(self) -> bool:
        """Return False if the stage may still be moving. Reconnecting then stops it."""
        try:
            if self._device:
                self._device.stop()
        except PclenavError as error:
            return error.code is ErrorCode.NOT_HOMED
        return True

    def _connect_device(self) -> None:
        device = self._open_device()
        try:
            if is_homed := device.is_homed():
                device.stop()  # an earlier driver may have crashed during a move
            device.zero_coordinate_system()
            device.zero_pivot()
            _check_settings(device)
            _check_pivot(device)
        except PclenavError:
            device.close()
            raise
        self._device = device
        self._is_homed = is_homed

    def _reconnect_device(self, steady_s: float) -> None:
        if steady_s >= self._next_reconnect_s:
            self._next_reconnect_s = steady_s + _RECONNECT_PERIOD_S
            self._connect_device()

    def _disconnect_device(self) -> None:
        device = self._device
        self._device = None
        self._is_homed = False
        self._homing = None
        if device:
            device.close()

    def _get_idle_device(self) -> SmarPod:
        if self._is_armed():
            raise PclenavError(ErrorCode.DEVICE_BUSY, f"The driver is {self._state.value}; disable it first.")
        if self._device is None:
            raise PclenavError(ErrorCode.LINK_LOST, "The stage is not connected; check its power and cable, and retry.")
        if self._homing:
            raise PclenavError(ErrorCode.DEVICE_BUSY, "The stage is homing; wait until is_busy is false.")
        return self._device

    def _poll_homing(self, homing: Future[None], device: SmarPod) -> None:
        if not homing.done():
            if self._is_homing_canceled:  # stop again, since the first stop may have preceded the motion
                self._try_stop_device()
            return
        self._homing = None
        try:
            homing.result()
        except PclenavError as error:
            if not (self._is_homing_canceled and error.code is ErrorCode.MOVE_FAILED):
                raise
        self._is_homed = device.is_homed()

    def _measure_pose(self, device: SmarPod) -> None:
        pose = device.read_pose()
        if not np.isfinite(pose).all():
            raise PclenavError(ErrorCode.DEVICE_ERROR, f"The stage reports {pose}; check its sensors.")
        self._measured_pose = pose.to_transform()

    def _check_reachable(self, device: SmarPod, pose: Pose) -> None:
        if not device.is_reachable(pose):
            pose_text = ", ".join(f"{name} {value:.4g}" for name, value in pose._asdict().items())
            raise PclenavError(
                ErrorCode.UNREACHABLE, f"The stage cannot reach {pose_text}; mount the probe closer to perpendicular."
            )


def _check_settings(device: SmarPod) -> None:
    """Raise DEVICE_ERROR unless each setting reads back as it was set, within the device's rounding."""
    expected = device.expected_settings._asdict()
    for name, value in device.read_settings()._asdict().items():
        if not np.allclose(value, expected[name], rtol=0.01, atol=1e-9):
            raise PclenavError(
                ErrorCode.DEVICE_ERROR,
                f"The device's {name} reads {value}, expected {expected[name]}; "
                "close other programs that use it, and restart the driver.",
            )


def _check_pivot(device: SmarPod) -> None:
    """Raise DEVICE_ERROR unless the device's pivot is zero: the controller already compensates for the tip offset."""
    pivot_m = device.read_pivot()
    if not np.all(np.abs(pivot_m) < 1e-9):
        raise PclenavError(
            ErrorCode.DEVICE_ERROR,
            f"The device's pivot reads {pivot_m} m, expected 0; close other programs that use it.",
        )
