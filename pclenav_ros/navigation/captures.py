"""The captured landmarks and strokes, rebuilt from a sequence of storable events. Lengths are millimeters."""

from array import array
from collections.abc import Iterable, Mapping
from typing import Any, Self

import numpy as np

from pclenav_ros.geometry.transforms import Array
from pclenav_ros.registration.capture import Capture

type Event = dict[str, Any]  # JSON values; the key "event" holds the event type

TRACE_SPACING_MM = 2.0


class Captures:
    def __init__(self) -> None:
        self._clear_points()

    def _clear_points(self) -> None:
        self.landmarks: dict[str, Array] = {}
        self.strokes: list[array[float]] = []  # each holds x, y, z, x, y, z, ...
        self.skipped_landmarks: set[str] = set()  # those that were missing when the last stroke began
        self._undo_stack: list[str | None] = []  # a landmark's name, or None for a stroke

    @classmethod
    def from_events(cls, events: Iterable[Event]) -> Self:
        captures = cls()
        for event in events:
            captures.apply_event(event)
        return captures

    def apply_event(self, event: Mapping[str, Any]) -> None:
        """Update the captures. Event types that describe no capture are ignored."""
        match event["event"]:
            case "landmark":
                self._remove_landmark(event["name"])
                self.landmarks[event["name"]] = np.array(event["place_mm"], float).reshape(3)
                self._undo_stack.append(event["name"])
            case "undo_landmark":
                self._remove_landmark(event["name"])
            case "stroke":
                self.strokes.append(array("d", np.ravel(event["points_mm"])))
                self.skipped_landmarks = set(event["skipped"])
                self._undo_stack.append(None)
            case "point":
                self.strokes[-1].extend(event["place_mm"])
            case "undo_stroke":
                stack_indices = [index for index, name in enumerate(self._undo_stack) if name is None]
                del self.strokes[event["number"] - 1]
                del self._undo_stack[stack_indices[event["number"] - 1]]
            case "clear_trace":
                self.strokes = []
                self.skipped_landmarks = set()
                self._undo_stack = [name for name in self._undo_stack if name]
            case "reset" | "tip":  # in version 0.1.0, a tip calibration cleared the captures
                self._clear_points()

    @property
    def latest_name(self) -> str | None:
        """The name under which the newest capture can be undone."""
        return (self._undo_stack[-1] or f"stroke_{len(self.strokes)}") if self._undo_stack else None

    @property
    def point_count(self) -> int:
        return sum(map(len, self.strokes)) // 3

    def to_capture(self) -> Capture:
        coordinates = np.concatenate([np.empty(0), *(np.array(stroke) for stroke in self.strokes)])
        return Capture(dict(self.landmarks), coordinates.reshape(-1, 3))

    def _remove_landmark(self, name: str) -> None:
        self.landmarks.pop(name, None)
        self.skipped_landmarks.discard(name)
        self._undo_stack = [other_name for other_name in self._undo_stack if other_name != name]
