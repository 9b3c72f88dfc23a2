"""Live touches of named targets, which are measured and never fitted. Lengths are millimeters in the image frame."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from pclenav_ros.errors import ErrorCode, PclenavError
from pclenav_ros.geometry.transforms import Array
from pclenav_ros.geometry.uncertainty import PoseUncertainty
from pclenav_ros.names import find_name
from pclenav_ros.navigation.captures import Event
from pclenav_ros.navigation.procedure import Procedure
from pclenav_ros.registration.result import TargetMeasurement


class TargetTouch(NamedTuple):
    tool: str
    measurement: TargetMeasurement


class TargetStudy:
    """The touches under the procedure's current captures. The log keeps those of earlier registrations too."""

    def __init__(self, procedure: Procedure) -> None:
        self._procedure = procedure
        self._events: list[Event] = []
        self._revision = procedure.revision

    @property
    def touches(self) -> list[TargetTouch]:
        return list_target_touches(self._get_events())

    @property
    def event_count(self) -> int:
        return len(self._get_events())

    def add_touch(
        self, name: str, tool: str, measured_mm: Array, tip_bound_mm: float, uncertainty: PoseUncertainty
    ) -> TargetMeasurement:
        """Store a touch of the target `name`, or of the one after the last touched target if `name` is empty.

        `uncertainty` is the registration's, and `tip_bound_mm` also includes the tool's and the tracker's errors.
        """
        targets = self._procedure.case.targets
        names = list(targets)
        if name:
            target = find_name(name, names)
        else:
            last_name = self.touches[-1].measurement.name if self.touches else None
            target = names[(names.index(last_name) + 1) % len(names) if last_name in names else 0]
        if not target:
            raise PclenavError(
                ErrorCode.UNKNOWN_LANDMARK, f"There is no target {name!r}; the targets are {', '.join(names):.500}."
            )
        positions_mm = {"planned_mm": targets[target].tolist(), "measured_mm": measured_mm.tolist()}
        bounds_mm = {"bound_mm": float(uncertainty.bound_mm(targets[target][None])[0]), "touch_bound_mm": tip_bound_mm}
        self._apply_event({"event": "target", "name": target, "tool": tool, **positions_mm, **bounds_mm})
        return self.touches[-1].measurement

    def undo_touch(self) -> str:
        """Remove the last touch, and return its target's name."""
        if not (touches := self.touches):
            raise PclenavError(ErrorCode.WRONG_STEP, "No target was touched under this registration.")
        self._apply_event({"event": "undo_target"})
        return touches[-1].measurement.name

    def _get_events(self) -> list[Event]:
        if self._revision != self._procedure.revision:
            self._revision = self._procedure.revision
            self._events = []
        return self._events

    def _apply_event(self, event: Event) -> None:
        self._procedure.save_event(event)
        self._get_events().append(event)


def list_target_touches(events: Iterable[Event]) -> list[TargetTouch]:
    """Return the touches among a log's `events`, in order and without those that were undone."""
    touches = []
    for event in events:
        if event["event"] == "target":
            positions_mm = np.array(event["planned_mm"], float), np.array(event["measured_mm"], float)
            touches.append(
                TargetTouch(
                    event["tool"],
                    TargetMeasurement(event["name"], *positions_mm, event["bound_mm"], event["touch_bound_mm"]),
                )
            )
        elif event["event"] == "undo_target":
            touches.pop()
    return touches
