"""The navigated tools: their calibrations, the selected one, and a pivot calibration in progress."""

from collections.abc import Mapping

import numpy as np

from pclenav_ros.errors import ErrorCode, PclenavError
from pclenav_ros.geometry.transforms import Array, make_transform_along
from pclenav_ros.names import find_name
from pclenav_ros.navigation.captures import Event
from pclenav_ros.navigation.config import NavigationConfig
from pclenav_ros.tracking.config import POINTER
from pclenav_ros.tracking.pivot_calibration import MAX_POSES, TipCalibration, calibrate_tip

TOOL_EVENTS = ("tip", "tool_calibration", "select_tool")  # version 0.1.0 stored the pointer's calibration as "tip"


class ToolSet:
    """The pointer and the configured tools. A live calibration overrides a configured one."""

    def __init__(self, config: NavigationConfig) -> None:
        self.calibrations = config.list_tool_calibrations()  # None for a tool without one
        self.live_calibrations: dict[str, TipCalibration] = {}
        self.selected = POINTER
        self._pivot_poses: list[Array] | None = None  # None except while the selected tool is being calibrated

    @property
    def is_calibrating(self) -> bool:
        return self._pivot_poses is not None

    def resolve_name(self, name: str) -> str:
        if tool := find_name(name, self.calibrations):
            return tool
        raise PclenavError(
            ErrorCode.BAD_PARAMETER, f"There is no tool {name!r}; the tools are {', '.join(self.calibrations)}."
        )

    def apply_event(self, event: Mapping[str, object]) -> None:
        """Apply one of TOOL_EVENTS. Other events, and those of a tool that is not configured, are ignored."""
        tool = str(event.get("tool", POINTER))
        if event["event"] not in TOOL_EVENTS or tool not in self.calibrations:
            return
        if isinstance(values := event.get("calibration"), Mapping):
            self.calibrations[tool] = self.live_calibrations[tool] = TipCalibration.parse(values)
        else:
            self.selected = tool

    def start_calibration(self) -> None:
        self._pivot_poses = []

    def add_pivot_pose(self, tracker_from_marker: Array) -> None:
        if self._pivot_poses is not None and len(self._pivot_poses) < MAX_POSES:
            self._pivot_poses.append(tracker_from_marker)

    def cancel_calibration(self) -> None:
        self._pivot_poses = None

    def finish_calibration(self) -> TipCalibration:
        """End the calibration and return its result, which takes effect through `apply_event`."""
        poses = self._pivot_poses
        self._pivot_poses = None
        if poses is None:
            raise PclenavError(ErrorCode.WRONG_STEP, "No calibration is in progress; call start_tip_calibration.")
        return calibrate_tip(np.reshape(poses, (-1, 4, 4)))


def make_calibration_event(tool: str, calibration: TipCalibration) -> Event:
    return {"event": "tool_calibration", "tool": tool, "calibration": calibration.model_dump(mode="json")}


def compute_marker_from_tip(calibration: TipCalibration | None) -> Array:
    """Return the tip's frame in its marker's. Its z axis is the shaft's direction, if that is known."""
    if calibration is None:
        return np.eye(4)
    return make_transform_along(calibration.direction or (0.0, 0.0, 1.0), calibration.tip_mm)
