"""Capture, trace and undo, with each change stored first. Positions are millimeters in the patient's frame."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable

import numpy as np

from pclenav_ros.anatomy.landmarks import PointsByName, check_landmark_count
from pclenav_ros.errors import ErrorCode, PclenavError
from pclenav_ros.geometry.transforms import Array
from pclenav_ros.names import format_display_name, match_name
from pclenav_ros.navigation.captures import TRACE_SPACING_MM, Captures, Event
from pclenav_ros.registration.capture import MAX_TRACE_POINTS
from pclenav_ros.registration.point_based import MAX_LANDMARK_RESIDUAL_MM, make_unknown_landmark_error

_MIN_STROKE_POINTS = 3  # a shorter stroke is a pedal tap, and changes nothing
_MAX_LANDMARK_DISTANCE_ERROR_MM = 1.5 * MAX_LANDMARK_RESIDUAL_MM


class CaptureEditor(ABC):
    """`landmarks` are the planned ones. `save_event` stores each event before it takes effect."""

    def __init__(self, landmarks: PointsByName, save_event: Callable[[Event], None]) -> None:
        self._landmarks = landmarks
        self.save_event = save_event
        self.captures = Captures()
        self.revision = 0  # counts the changes of `captures`
        self.edited_revision = 0  # of the last change other than a traced point
        self.last_error: PclenavError | None = None  # of a verification, or of a capture that has no response
        self.is_tracing = False
        self._pending_points: list[Array] | None = None  # of a stroke that has fewer than _MIN_STROKE_POINTS

    @property
    def missing_landmarks(self) -> list[str]:
        handled_names = {*self.captures.landmarks, *self.captures.skipped_landmarks}
        return [name for name in self._landmarks if name not in handled_names]

    def capture_landmark(self, name: str, position_mm: Array) -> str:
        """Store the landmark `name`, or the next one if `name` is empty, and return its name."""
        if not name and not self.missing_landmarks:
            raise PclenavError(ErrorCode.WRONG_STEP, "Every landmark is captured; name the one to capture again.")
        name = match_name(name, self._landmarks) or self.missing_landmarks[0]
        if name not in self._landmarks:
            raise make_unknown_landmark_error(name, self._landmarks)
        self.apply_edit({"event": "landmark", "name": name, "place_mm": position_mm.tolist()})
        return name

    def on_dwell(self, position_mm: Array) -> None:
        """Capture the next landmark, if its distances to the captured landmarks agree with the planned distances."""
        name = self.missing_landmarks[0]
        for other_name, other_position_mm in self.captures.landmarks.items():
            measured_mm = math.dist(position_mm, other_position_mm)
            planned_mm = math.dist(self._landmarks[name], self._landmarks[other_name])
            if abs(measured_mm - planned_mm) > _MAX_LANDMARK_DISTANCE_ERROR_MM:
                other_label = format_display_name(other_name)
                self.last_error = PclenavError(
                    ErrorCode.BAD_LANDMARK,
                    f"The tip is {measured_mm:.0f} mm from the {other_label}, but the {format_display_name(name)} is "
                    f"{planned_mm:.0f} mm from it (tolerance {_MAX_LANDMARK_DISTANCE_ERROR_MM:g} mm); "
                    f"move the tip there, or capture the {other_label} again.",
                )
                return
        self.capture_landmark(name, position_mm)

    def start_trace(self) -> None:
        check_landmark_count(self.captures.landmarks, "touched")
        if not self.is_tracing:
            self.is_tracing = True
            self._pending_points = []

    def add_trace_point(self, position_mm: Array) -> None:
        """During a stroke, append the position if it is at least TRACE_SPACING_MM from the previous point."""
        if not self.is_tracing:
            return
        previous_points = [self.captures.strokes[-1][-3:]] if self._pending_points is None else self._pending_points
        if previous_points and math.dist(position_mm, previous_points[-1]) < TRACE_SPACING_MM:
            return
        if self.captures.point_count + _MIN_STROKE_POINTS > MAX_TRACE_POINTS:
            self.is_tracing = False
            raise PclenavError(
                ErrorCode.TOO_LARGE, f"The trace has reached its limit of {MAX_TRACE_POINTS:,} points; clear it."
            )
        if self._pending_points is None:
            self._apply_change({"event": "point", "place_mm": position_mm.tolist()})
        elif len(points := [*self._pending_points, position_mm]) < _MIN_STROKE_POINTS:
            self._pending_points = points
        else:
            skipped_names = [name for name in self._landmarks if name not in self.captures.landmarks]
            self._apply_change({"event": "stroke", "points_mm": np.array(points).tolist(), "skipped": skipped_names})
            self._pending_points = None

    def stop_trace(self) -> None:
        has_stroke = self.is_tracing and self._pending_points is None
        self.is_tracing = False
        if has_stroke:
            self.save_event({"event": "stroke_end"})  # also flushes the stroke's points to disk

    def undo_capture(self, name: str) -> str:
        """Remove a landmark, a stroke such as 'stroke 2', or the newest capture if `name` is empty. Return its name."""
        stroke_numbers = {f"stroke_{number}": number for number in range(1, len(self.captures.strokes) + 1)}
        capture_names = [*self.captures.landmarks, *stroke_numbers]
        name = match_name(name, capture_names) or self.captures.latest_name or ""
        if name in self.captures.landmarks:
            self.apply_edit({"event": "undo_landmark", "name": name})
        elif name in stroke_numbers:
            self.apply_edit({"event": "undo_stroke", "number": stroke_numbers[name]})
        else:
            raise PclenavError(
                ErrorCode.WRONG_STEP,
                f"There is no {name or 'capture'} to undo; the captures are: {', '.join(capture_names) or 'none'}.",
            )
        return name

    def apply_edit(self, event: Event) -> None:
        """Apply a change other than a traced point. It ends the stroke and invalidates the solution."""
        self.is_tracing = False
        self._apply_change(event)
        self.edited_revision = self.revision

    def restore_captures(self, events: Iterable[Event]) -> None:
        """Load an earlier run's captures, but not its verifications or its acceptance."""
        self.captures = Captures.from_events(events)
        self.apply_edit({"event": "resume"})

    @abstractmethod
    def _on_captures_changing(self) -> None:
        """Withdraw whatever depends on the current captures."""

    def _apply_change(self, event: Event) -> None:
        self._on_captures_changing()  # first, so that a failure to save cannot leave the registration on /tf
        self.last_error = None
        self.save_event(event)
        self.captures.apply_event(event)
        self.revision += 1
