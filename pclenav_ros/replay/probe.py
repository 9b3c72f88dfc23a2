"""Replay the controller on its recorded inputs, and compare tilts and setpoints with the recorded ones."""

import math
from collections import deque
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from pclenav_ros.control.config import ControllerConfig
from pclenav_ros.control.controller import PivotController
from pclenav_ros.control.runner import restore_controller
from pclenav_ros.control.scanning.request import ScanRequest
from pclenav_ros.errors import PclenavError
from pclenav_ros.geometry.transforms import Array, compute_rotation_angle
from pclenav_ros.messages.decode import decode_pose, decode_tilt_error, stamp_to_seconds
from pclenav_ros.replay.comparison import MessageCache, OutputComparison
from pclenav_ros.tilt.estimate import TiltEstimate

_MAX_COMMAND_DELAY_S = 0.25  # after its control cycle; a later command is from another client of the driver
_DISARM_WINDOW_S = 0.05  # a command this soon after a replayed error shows that the recorded controller continued
_STAMP_TOLERANCE_S = 1e-6
_NAN_SENTINEL = 1e6  # makes NaN equal to NaN, and far from every valid value


class _CycleResult(NamedTuple):
    time_s: float
    outcome: Array | PclenavError  # the setpoint, or the error that ended the arming


def compare_tilts(comparison: OutputComparison, stamp_s: float, replayed: TiltEstimate, recorded: TiltEstimate) -> None:
    """Record different error codes as a difference, or else the errors of the predictions and standard deviations."""
    codes = [tilt.error.code.value if tilt.error else "valid" for tilt in (replayed, recorded)]
    if codes[0] != codes[1]:
        comparison.record_difference(stamp_s, f"the frame is {codes[0]}, and was recorded as {codes[1]}")
        return
    values = [np.nan_to_num([tilt.prediction, tilt.stddev], nan=_NAN_SENTINEL) for tilt in (replayed, recorded)]
    errors = np.abs(values[0] - values[1]).max(0)
    comparison.record_errors(stamp_s, tilt_deg=float(errors[:2].max()), gap_um=float(errors[2]))


class ControllerReplay:
    """Replays the controller's journal in open loop.

    The recorded poses follow the recorded commands, so an arming is comparable only up to its first difference.
    `calibration_overrides` has, under "mount" and "response", values that replace the recorded ones.
    """

    def __init__(
        self,
        comparison: OutputComparison,
        config: ControllerConfig,
        calibration_overrides: dict[str, Any],
        get_fov_image: Callable[[float], Array | None],
    ) -> None:
        self.poses: MessageCache[Any] = MessageCache()
        self.tilts: MessageCache[Any] = MessageCache()
        self.commands: deque[Any] = deque(maxlen=10_000)
        self._comparison = comparison
        self._config = config
        self._calibration_overrides = calibration_overrides
        self._get_fov_image = get_fov_image
        self._controller: PivotController | None = None
        self._last_cycle: _CycleResult | None = None
        self._entry_types: set[str] = set()

    @property
    def was_never_armed(self) -> bool:
        """Whether the journal has only 'start' entries. It is false for a bag without a journal."""
        return self._entry_types == {"start"}

    def on_entry(self, entry_type: str, time_s: float, *values: Any) -> None:
        """Apply one journal entry, as `ControllerRunner` records them."""
        self._entry_types.add(entry_type)
        if entry_type == "arm":
            self._start_arming(time_s, values[0])
        elif (controller := self._controller) is None:
            return
        elif entry_type == "pose" and (pose := self._find_input(self.poses, time_s, "pose")):
            controller.on_pose(decode_pose(pose.pose), time_s)
        elif entry_type == "frame" and (tilt := self._find_input(self.tilts, time_s, "tilt")):
            received_s, has_fov_image = values[:2]
            fov_image = self._get_fov_image(time_s) if has_fov_image else None
            controller.on_frame(decode_tilt_error(tilt, fov_image), time_s, received_s)
        elif entry_type in ("goal", "scan", "cancel", "check", "decide"):
            self._apply_entry(controller, entry_type, time_s, values)

    def _start_arming(self, time_s: float, arming: dict[str, Any]) -> None:
        self._compare_commands_before(time_s)
        calibration = {key: arming[key] | overrides for key, overrides in self._calibration_overrides.items()}
        self._controller = restore_controller(time_s, arming | calibration, self._config)
        self._last_cycle = None

    def _apply_entry(self, controller: PivotController, entry_type: str, time_s: float, values: Any) -> None:
        """Apply a 'goal', 'scan', 'cancel', 'decide' or 'check' entry. An error ends the arming."""
        try:
            if entry_type == "goal":
                controller.set_goal(np.array(values[0]))
            elif entry_type == "scan":
                controller.start_scan(ScanRequest.parse(values[0]), time_s)
            elif entry_type == "cancel":
                controller.cancel_motion(time_s)
            elif entry_type == "decide":
                self._compare_commands_before(time_s)
                self._last_cycle = _CycleResult(time_s, controller.compute_output(time_s).setpoint)
            elif controller.pending_check:
                controller.on_check_outcome(controller.pending_check())
        except PclenavError as error:
            self._controller = None
            self._last_cycle = _CycleResult(time_s, error)
            self._compare_commands_before(time_s + _DISARM_WINDOW_S)

    def _find_input(self, messages: MessageCache[Any], stamp_s: float, input_name: str) -> Any:
        """Return the message with `stamp_s`, or end the arming's replay and return None.

        A missing message is a difference only between recorded ones, since a bag may begin or end during an arming.
        """
        if (message := messages.get(stamp_s)) is None:
            self._controller = None
            self._last_cycle = None
            if messages.first_s < stamp_s < messages.last_s:
                self._comparison.record_difference(stamp_s, f"the bag lacks a {input_name} that the controller used")
        return message

    def _compare_commands_before(self, time_s: float) -> None:
        """Consume the recorded commands before `time_s`, and compare those that belong to the last control cycle."""
        end_s = time_s - _STAMP_TOLERANCE_S
        cycle = self._last_cycle
        while self.commands and (stamp_s := stamp_to_seconds(self.commands[0].header.stamp)) < end_s:
            recorded = decode_pose(self.commands.popleft().pose)
            if cycle and -_STAMP_TOLERANCE_S <= stamp_s - cycle.time_s <= _MAX_COMMAND_DELAY_S:
                self._compare_command(stamp_s, cycle.outcome, recorded)

    def _compare_command(self, stamp_s: float, replayed: Array | PclenavError, recorded: Array) -> None:
        if isinstance(replayed, PclenavError):
            description = f"the controller disarms ({replayed}), and was recorded as still armed"
            self._comparison.record_difference(stamp_s, description)
            return
        translation_um = 1e6 * math.dist(replayed[:3, 3], recorded[:3, 3])
        rotation_deg = math.degrees(compute_rotation_angle(replayed, recorded))
        self._comparison.record_errors(stamp_s, platform_um=translation_um, turn_deg=rotation_deg)
