"""The points, the outcome and the age of the accuracy verification. Positions are millimeters."""

import math
from dataclasses import dataclass, field

import numpy as np

from pclenav_ros.anatomy.landmarks import MAX_SKIN_DISTANCE_MM, PointsByName, stack_points
from pclenav_ros.errors import ErrorCode, PclenavError
from pclenav_ros.geometry.transforms import Array
from pclenav_ros.names import format_display_name, match_name, normalize_name
from pclenav_ros.navigation.captures import TRACE_SPACING_MM, Event
from pclenav_ros.navigation.config import ProcedureConfig
from pclenav_ros.registration.case import Case
from pclenav_ros.registration.point_based import make_unknown_landmark_error
from pclenav_ros.registration.result import RegistrationResult

MAX_POINT_HEIGHT_MM = 3.0  # a surgeon's localization error lies along the skin, not along its normal
MAX_RECORDING_S = 60.0

_MAX_STROKE_POINTS = 5000


@dataclass
class VerificationRecording:
    """The tip's path and the separate touches since `start_s`, in the patient's frame."""

    start_s: float
    stroke_mm: list[Array] = field(default_factory=list)
    touches_mm: list[Array] = field(default_factory=list)

    @property
    def points_mm(self) -> Array:
        """The (N, 3) touches, or the stroke if there are none."""
        return np.reshape(self.touches_mm or self.stroke_mm, (-1, 3))

    def add_tip(self, position_mm: Array) -> None:
        is_spaced = not self.stroke_mm or math.dist(position_mm, self.stroke_mm[-1]) >= TRACE_SPACING_MM
        if is_spaced and len(self.stroke_mm) < _MAX_STROKE_POINTS:
            self.stroke_mm.append(position_mm)


@dataclass(frozen=True, eq=False)
class VerificationOutcome:
    time_s: float
    error: PclenavError | None  # None if it passed
    error_mm: float  # the largest displacement at a target that the points show, or the distance from a named point
    residual_mm: float  # RMS distance from the skin
    points_mm: Array  # (N, 3), in the patient's frame

    def to_event(self, name: str, registration: RegistrationResult) -> Event:
        """Return the log's event. `registration` has the bounds that apply if the verification passed."""
        return {
            "event": "check",
            "name": name,
            "miss_mm": self.error_mm,
            "height_mm": self.residual_mm,
            "passed": self.error is None,
            "reason": str(self.error or ""),
            "points_mm": self.points_mm.tolist(),
            "error_bound_mm": registration.error_bound_mm,
        }


class CheckPoints:
    """The landmarks and targets on the skin, at which one touch can reveal a gross error."""

    def __init__(self, case: Case, config: ProcedureConfig) -> None:
        self._skin = case.skin
        self._max_error_mm = config.max_check_mm
        self._positions_mm = _project_skin_points(case)
        default_name = "left_canthus" if "left_canthus" in case.landmarks else next(iter(case.landmarks))
        self.default_name = self.resolve_name(config.check_point or default_name)

    def resolve_name(self, name: str) -> str:
        name = match_name(name, self._positions_mm)
        if name not in self._positions_mm:
            raise make_unknown_landmark_error(name, self._positions_mm)
        return name

    def compare_tip(self, name: str, tip_in_image_mm: Array) -> tuple[PclenavError | None, float, float]:
        """Return CHECK_FAILED or None, the tip's distance from the point `name`, and its distance from the skin."""
        error_mm = math.dist(tip_in_image_mm, self._positions_mm[name])
        height_mm = abs(float(self._skin.find_closest_points(tip_in_image_mm[None]).signed_distances[0]))
        if error_mm <= self._max_error_mm and height_mm <= MAX_POINT_HEIGHT_MM:
            return None, error_mm, height_mm
        error = PclenavError(
            ErrorCode.CHECK_FAILED,
            f"The tip is {error_mm:.1f} mm from the {format_display_name(name)} (max_check_mm is "
            f"{self._max_error_mm:g}) and {height_mm:.1f} mm from the skin (maximum {MAX_POINT_HEIGHT_MM:g} mm). "
            "Verify again. If that fails too, the marker has moved or the registration is wrong, so reset.",
        )
        return error, error_mm, height_mm


def _project_skin_points(case: Case) -> PointsByName:
    """Return the landmarks and targets that lie on the skin, each projected onto it."""
    points = {**{normalize_name(name): position for name, position in case.targets.items()}, **case.landmarks}
    closest = case.skin.find_closest_points(stack_points(points))
    return {
        name: position
        for name, position, distance_mm in zip(points, closest.positions, closest.signed_distances, strict=True)
        if abs(distance_mm) <= MAX_SKIN_DISTANCE_MM
    }
