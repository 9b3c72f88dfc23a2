"""A simulated surgeon who follows the registration procedure with a pointer, in image coordinates (mm)."""

import math
from collections.abc import Iterator
from typing import Any, Literal

import numpy as np
from pydantic import Field

from pclenav_ros.anatomy.face import FaceModel
from pclenav_ros.anatomy.landmarks import PointsByName, stack_points
from pclenav_ros.config import Config, Vector
from pclenav_ros.geometry.polylines import resample_polyline
from pclenav_ros.geometry.transforms import Array
from pclenav_ros.navigation.skin_monitor import list_natural_openings
from pclenav_ros.registration.verification import suggest_verification_stroke
from pclenav_ros.sim.patient.pointer_errors import POINTER_ERROR_PRESETS, PointerErrorModel
from pclenav_ros.sim.patient.tracker import SimulatedTracker

SAMPLE_RATE_HZ = 60

# The distance between consecutive samples
_TRACE_STEP_MM = 2
_TRANSIT_STEP_MM = 6
_NAVIGATION_STEP_MM = 0.5

_TRANSIT_HEIGHT_MM = 18.0
_DWELL_SAMPLE_COUNT = 30
_PAUSE_SAMPLE_COUNT = 3 * SAMPLE_RATE_HZ
_MAX_DWELL_COUNT = 8  # at one point, while waiting for the procedure to advance
_MAX_VERIFICATION_COUNT = 4


class SurgeonConfig(Config):
    pointer_tip_mm: Vector = Field(description="The pointer's tip in its marker's frame.")
    probe_tip_mm: Vector | None = Field(None, description="The probe's tip in its marker's frame. Unset: no marker.")
    seed: int = Field(0, ge=0, description="Random seed of the head's pose and of every pointer error.")
    skin: Literal["phantom", "patient"] = Field("patient", description="The preset of skin softness and deformation.")
    operate: bool = Field(True, description="False: only move the pointer, and leave every command to the user.")


class SimulatedSurgeon:
    """Moves the pointer as `registration_message`, the latest Registration message, instructs.

    After each `simulate_sample`, the caller executes and removes `commands`. Once a registration is accepted, the
    surgeon issues no more commands.
    """

    def __init__(self, face: FaceModel, targets: PointsByName, config: SurgeonConfig) -> None:
        errors = POINTER_ERROR_PRESETS[config.skin]
        rng = np.random.default_rng(config.seed)
        self._face = face
        self._targets = stack_points(targets)
        self._pointer = PointerErrorModel(face, errors, rng)
        self._landmarks = self._pointer.measure_landmarks()
        self._strokes = self._pointer.trace_pattern("entire_face")
        self.tracker = SimulatedTracker(face, np.array(config.pointer_tip_mm), errors.jitter_mm, rng)
        self.registration_message: Any = None
        self.is_verifying = False  # whether the navigator is recording a verification
        self._verification_stroke = suggest_verification_stroke(face)
        self._verification_count = 0
        self.commands: list[str] = []
        self.status = "waiting for the nodes"
        self._issues_commands = config.operate
        self._tip = face.origin + 120 * face.axes[2]
        self._sample_count = 0
        self._tip_positions = self._generate_tip_positions()

    @property
    def time_s(self) -> float:
        return self._sample_count / SAMPLE_RATE_HZ

    def simulate_sample(self) -> tuple[Array, Array]:
        """Advance by one sample, and return the poses of the pointer's marker and of the reference marker."""
        self._sample_count += 1
        self._tip = next(self._tip_positions)
        return self.tracker.sample_poses(self._tip, self.time_s)

    def _generate_tip_positions(self) -> Iterator[Array]:
        while self.registration_message is None:
            yield self._tip
        yield from self._hold_position()
        while True:
            message = self.registration_message
            if message.resumable:
                yield from self._issue_command("reset")
            elif message.tracing:
                yield from self._trace_face()
            elif message.state == "landmarks":
                yield from self._capture_landmark(message.next_point)
            elif message.state == "navigate" and not self.is_verifying:
                yield from self._visit_targets()
            elif not (message.strokes or self.is_verifying):
                yield from self._issue_command("start_trace")
            else:
                yield from self._verify_accuracy()

    def _capture_landmark(self, name: str) -> Iterator[Array]:
        self.status = "touching the landmarks"
        if name not in self._landmarks:
            self._abort_procedure(f"the simulated head has no landmark {name!r}")
        yield from self._move_pointer(self._landmarks.get(name, self._tip))
        for _ in range(_MAX_DWELL_COUNT * _DWELL_SAMPLE_COUNT):
            if (self.registration_message.state, self.registration_message.next_point) != ("landmarks", name):
                return
            yield self._tip
        yield from self._issue_command("capture_landmark")  # hands-free capture is disabled

    def _trace_face(self) -> Iterator[Array]:
        """Trace all strokes in one recording, with the tip lifted between them."""
        self.status = "tracing the face"
        for stroke in self._strokes:
            yield from self._move_pointer(stroke[0])
            for position in stroke[::_TRACE_STEP_MM]:
                if not self.registration_message.tracing:
                    return
                yield position
        while self.registration_message.tracing:
            yield from self._issue_command("stop_trace")

    def _verify_accuracy(self) -> Iterator[Array]:
        """Draw the verification stroke and accept. A failed stroke is repeated, up to _MAX_VERIFICATION_COUNT times."""
        self.status = "checking"
        if self.registration_message.state == "accept" and not self.is_verifying:
            yield from self._issue_command("accept")
            return
        if self._verification_count >= _MAX_VERIFICATION_COUNT and self._issues_commands:
            self._abort_procedure(self.registration_message.reason)
        stroke = self._pointer.trace_path(self._verification_stroke)
        if math.dist(self._tip, stroke[0]) > _TRANSIT_STEP_MM:
            yield from self._move_pointer(stroke[0])
        if self.registration_message.state == "check" and not self.is_verifying:
            yield from self._issue_command("start_check")
        elif not self.is_verifying:  # the fit is still being solved, or it is rejected
            self._verification_count += bool(self.registration_message.reason)
            yield from self._hold_position()
        if self.is_verifying:
            self._verification_count += 1
            yield from stroke  # 60 mm/s
            yield from self._issue_command("stop_check")
            while self.is_verifying:
                yield from self._issue_command("stop_check")

    def _visit_targets(self) -> Iterator[Array]:
        """Move the head, point at the first two targets through the nose, and then at the skin."""
        self.status = "finished"
        self._issues_commands = False
        self.tracker.move_head(self.time_s)
        skin_point = self._face.landmarks.get(self.registration_message.next_point, self._face.origin)
        nostril = [*list_natural_openings(self._face), skin_point][0]
        outside = nostril + _TRANSIT_HEIGHT_MM * self._face.axes[2]
        inside = nostril - _TRANSIT_HEIGHT_MM * self._face.axes[2]
        waypoints = [(outside, False), (inside, False), *((target, True) for target in self._targets[:2])]
        for goal, is_visited in (*waypoints, (inside, False), (outside, False), (skin_point, True)):
            is_above_skin = self._face.skin.find_closest_points(np.array([self._tip, goal])).signed_distances > -3
            line = resample_polyline(np.array([self._tip, goal]), _NAVIGATION_STEP_MM)
            path = self._move_pointer(goal) if is_above_skin.all() else line
            for position in (*path, *[goal] * (_PAUSE_SAMPLE_COUNT if is_visited else 1)):
                if self.registration_message.state != "navigate" or self.is_verifying:
                    return
                yield position

    def _move_pointer(self, goal: Array) -> Iterator[Array]:
        """Move the tip to `goal` on a path above the skin."""
        skin = self._face.skin
        endpoints = np.array([self._tip, goal])
        raised_start, raised_goal = endpoints + _TRANSIT_HEIGHT_MM * skin.find_closest_points(endpoints).normals
        midpoint = (raised_start + raised_goal) / 2
        closest = skin.find_closest_points(midpoint[None])
        midpoint = midpoint + max(0.0, _TRANSIT_HEIGHT_MM - closest.signed_distances[0]) * closest.normals[0]
        yield from resample_polyline(np.array([self._tip, raised_start, midpoint, raised_goal, goal]), _TRANSIT_STEP_MM)
        yield goal

    def _issue_command(self, command: str) -> Iterator[Array]:
        if self._issues_commands:
            self.commands.append(command)
        yield from self._hold_position()

    def _hold_position(self, sample_count: int = _DWELL_SAMPLE_COUNT) -> Iterator[Array]:
        yield from [self._tip] * sample_count

    def _abort_procedure(self, reason: str) -> None:
        self.status = f"gave up: {reason}"
        self._issues_commands = False
