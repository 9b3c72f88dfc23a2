"""The preoperative data of one patient, in image coordinates (LPS millimeters), and the checks on its points."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from pclenav_ros.anatomy.face import FaceModel
from pclenav_ros.anatomy.landmarks import (
    MAX_SKIN_DISTANCE_MM,
    PointsByName,
    check_landmark_count,
    check_landmarks_not_collinear,
    stack_points,
)
from pclenav_ros.anatomy.structures import StructuresByName, TrajectoriesByName
from pclenav_ros.anatomy.surface import SkinSurface
from pclenav_ros.errors import ErrorCode, PclenavError
from pclenav_ros.registration.capture import TRACE_NAME
from pclenav_ros.registration.plan_checks import check_names, check_structures, check_trajectories
from pclenav_ros.registration.refinement.general_refiner import GeneralRefiner
from pclenav_ros.registration.refinement.refiner import Refiner
from pclenav_ros.registration.skin_uncertainty import ScanProperties

MAX_TARGETS = 1000
MAX_TARGET_DISTANCE_MM = 200.0  # from the skin
DEFAULT_TARGET_DEPTH_MM = 70.0

# Common errors in a point file's coordinate convention: the code, the factors that correct it, and the remedy.
_CONVENTION_ERRORS = (
    (ErrorCode.RAS_FOR_LPS, (-1, -1, 1), "they fit as RAS, so pass --points-axes RAS"),
    (ErrorCode.WRONG_UNITS, (10, 10, 10), "they fit as centimeters, so use millimeters or pass --points-unit cm"),
    (ErrorCode.WRONG_UNITS, (1000, 1000, 1000), "they fit as meters, so use millimeters or pass --points-unit m"),
)


@dataclass(frozen=True)
class Case:
    face: FaceModel
    targets: PointsByName
    refiner: Refiner | None = None  # trained for this patient
    scan_properties: ScanProperties | None = None  # None if the skin came from a mesh
    structures: StructuresByName = field(default_factory=dict)
    trajectories: TrajectoriesByName = field(default_factory=dict)
    name: str = ""  # for display; it goes into no log, since a user may put an identifier there

    @property
    def skin(self) -> SkinSurface:
        return self.face.skin

    @property
    def landmarks(self) -> PointsByName:
        return self.face.landmarks

    @cached_property
    def general_refiner(self) -> GeneralRefiner:
        return GeneralRefiner.from_landmarks(self.skin, stack_points(self.landmarks))

    def select_refiner(self, names: Sequence[str]) -> Refiner | GeneralRefiner:
        """Return the network for the landmarks `names`, in this case's order. A patient's own needs all of them."""
        if len(names) == len(self.landmarks):
            return self.refiner or self.general_refiner
        return self.general_refiner.select_landmarks([list(self.landmarks).index(name) for name in names])

    def has_same_anatomy(self, other: "Case") -> bool:
        """Return whether the skin and the landmarks are equal, so that one registration is valid for both cases."""
        return (
            list(self.landmarks) == list(other.landmarks)
            and self.scan_properties == other.scan_properties
            and np.array_equal(stack_points(self.landmarks), stack_points(other.landmarks))
            and np.array_equal(self.skin.mesh.vertices, other.skin.mesh.vertices)
            and np.array_equal(self.skin.mesh.triangles, other.skin.mesh.triangles)
        )


def check_plan(case: Case) -> None:
    """Raise PclenavError for an invalid name, target, structure or trajectory."""
    check_names([case.name] if case.name else [], "case")
    check_targets(case.face, case.targets)
    check_structures(case.skin, case.structures)
    check_trajectories(case.skin, case.trajectories)


def check_planned_landmarks(face: FaceModel) -> None:
    """Raise PclenavError if the skin cannot be registered with `face.landmarks`."""
    check_landmark_count(face.landmarks, "planned")
    if TRACE_NAME in face.landmarks:
        raise PclenavError(
            ErrorCode.DUPLICATE_NAME, f"The name '{TRACE_NAME}' is reserved for trace points; rename that landmark."
        )
    _check_landmarks_on_skin(face)
    check_landmarks_not_collinear(stack_points(face.landmarks), "planned")
    if face.has_standard_landmarks:
        _check_canthus_sides(face)


def _check_landmarks_on_skin(face: FaceModel) -> None:
    positions = stack_points(face.landmarks)
    distances_mm = np.abs(face.skin.find_closest_points(positions).signed_distances)
    if distances_mm.max() > MAX_SKIN_DISTANCE_MM:
        code = ErrorCode.OFF_SKIN
        remedy = "move it onto the skin, in LPS millimeters"
        for convention_code, factors, convention_remedy in _CONVENTION_ERRORS:
            if (
                np.abs(face.skin.find_closest_points(positions * factors).signed_distances).max()
                <= MAX_SKIN_DISTANCE_MM
            ):
                code = convention_code
                remedy = convention_remedy
        name = list(face.landmarks)[int(np.argmax(distances_mm))]
        raise PclenavError(
            code,
            f"Landmark {name!r} is {distances_mm.max():.1f} mm from the skin (limit {MAX_SKIN_DISTANCE_MM:g} mm); "
            f"{remedy}.",
        )


def _check_canthus_sides(face: FaceModel) -> None:
    """Raise MIRRORED for swapped canthi, which invert the face's up axis."""
    # The nose tip gives the inferior direction in any scan; the LPS z axis does so in an upright one.
    inferior = face.landmarks["nose_tip"] - face.origin if "nose_tip" in face.landmarks else np.array([0, 0, -1])
    if inferior @ face.axes[1] > 0:
        raise PclenavError(
            ErrorCode.MIRRORED,
            "With these canthi the face is upside down. left_canthus is on the patient's left: swap the canthi, "
            "or check that the scan is not mirrored.",
        )


def check_targets(face: FaceModel, targets: PointsByName) -> None:
    """Raise PclenavError if there are too many targets, or if their positions are implausible for this head."""
    if len(targets) > MAX_TARGETS:
        raise PclenavError(ErrorCode.TOO_LARGE, f"There are {len(targets)} targets (maximum {MAX_TARGETS}).")
    positions = stack_points(targets)
    signed_distances_mm = face.skin.find_closest_points(positions).signed_distances
    distances_mm = np.abs(signed_distances_mm)
    if distances_mm.max() > MAX_TARGET_DISTANCE_MM:
        raise PclenavError(
            ErrorCode.OFF_SKIN,
            f"Target {list(targets)[int(np.argmax(distances_mm))]!r} is {distances_mm.max():.0f} mm from the skin "
            f"(limit {MAX_TARGET_DISTANCE_MM:g} mm); specify it in millimeters, and in LPS rather than RAS.",
        )
    # A target may lie beyond the end of the scan. All are rejected only if another convention puts all inside.
    if signed_distances_mm.min() > MAX_SKIN_DISTANCE_MM:
        for code, factors, remedy in _CONVENTION_ERRORS:
            corrected_mm = face.skin.find_closest_points(positions * factors).signed_distances
            if -MAX_TARGET_DISTANCE_MM < corrected_mm.min() <= corrected_mm.max() < 0:
                raise PclenavError(
                    code, f"Every target is at least {signed_distances_mm.min():.0f} mm outside the skin; {remedy}."
                )


def make_default_targets(face: FaceModel) -> PointsByName:
    """Return one target behind each landmark, at about the depth of the skull base."""
    offset = DEFAULT_TARGET_DEPTH_MM * face.axes[2]
    return {f"behind_{name}": position - offset for name, position in face.landmarks.items()}
