"""The checks on a case's names, structures and trajectories. Lengths are LPS millimeters."""

import math
import reprlib
from collections.abc import Iterable

import numpy as np

from pclenav_ros.anatomy.structures import Structure, StructuresByName, TrajectoriesByName
from pclenav_ros.anatomy.surface import SkinSurface
from pclenav_ros.errors import ErrorCode, PclenavError
from pclenav_ros.geometry.transforms import Array
from pclenav_ros.names import normalize_name

MAX_NAME_LENGTH = 120
MAX_STRUCTURES = 64
MAX_STRUCTURE_TRIANGLES = 5_000_000  # of all structures together
MAX_MARGIN_MM = 50.0
MAX_TRAJECTORIES = 100
MIN_TRAJECTORY_LENGTH_MM = 1.0

_MIN_STRUCTURE_EXTENT_MM = 0.3
_MAX_BOX_DISTANCE_MM = 200.0  # from the skin's bounding box, since a mesh of the skin may hold the face alone


def check_names(names: Iterable[str], item_type: str) -> None:
    """Raise PclenavError for an empty, long or unprintable name, or for two that differ only in case or separators."""
    names_by_key: dict[str, str] = {}
    for name in names:
        if not (name.strip() and len(name) <= MAX_NAME_LENGTH and normalize_name(name).isprintable()):
            raise PclenavError(
                ErrorCode.BAD_PARAMETER,
                f"The {item_type} name {reprlib.repr(name)} is invalid; use 1 to {MAX_NAME_LENGTH} printable "
                "characters.",
            )
        key = normalize_name(name)
        if key in names_by_key:
            raise PclenavError(
                ErrorCode.DUPLICATE_NAME,
                f"The {item_type} names {names_by_key[key]!r} and {name!r} are the same; rename one.",
            )
        names_by_key[key] = name


def check_structures(skin: SkinSurface, structures: StructuresByName) -> None:
    """Raise PclenavError if there are too many structures, or if one cannot belong to this head."""
    check_names(structures, "structure")
    triangle_count = sum(len(structure.mesh.triangles) for structure in structures.values())
    if len(structures) > MAX_STRUCTURES or triangle_count > MAX_STRUCTURE_TRIANGLES:
        raise PclenavError(
            ErrorCode.TOO_LARGE,
            f"There are {len(structures)} structures (maximum {MAX_STRUCTURES}) with {triangle_count:,} triangles "
            f"(maximum {MAX_STRUCTURE_TRIANGLES:,}); omit or decimate some.",
        )
    for name, structure in structures.items():
        _check_structure(skin, name, structure)


def _check_structure(skin: SkinSurface, name: str, structure: Structure) -> None:
    if not 0 <= structure.margin_mm <= MAX_MARGIN_MM:
        raise PclenavError(
            ErrorCode.BAD_PARAMETER,
            f"The margin of {name!r} is {structure.margin_mm:g} mm; use 0 to {MAX_MARGIN_MM:g} mm.",
        )
    vertices_mm = structure.mesh.vertices
    extent_mm = float(np.ptp(vertices_mm, axis=0).max())
    if not (extent_mm >= _MIN_STRUCTURE_EXTENT_MM and structure.mesh.compute_area_normals().any()):
        raise PclenavError(
            ErrorCode.WRONG_UNITS,
            f"The structure {name!r} is {extent_mm:.3g} mm across (minimum {_MIN_STRUCTURE_EXTENT_MM:g} mm), or has "
            "no area; use millimeters, or pass --structures-unit.",
        )
    _check_near_head(skin, vertices_mm, f"The structure {name!r}", "--structures-axes")


def check_trajectories(skin: SkinSurface, trajectories: TrajectoriesByName) -> None:
    """Raise PclenavError if there are too many trajectories, or if one has no direction or ends far from the head."""
    check_names(trajectories, "trajectory")
    if len(trajectories) > MAX_TRAJECTORIES:
        raise PclenavError(
            ErrorCode.TOO_LARGE, f"There are {len(trajectories)} trajectories (maximum {MAX_TRAJECTORIES})."
        )
    for name, trajectory in trajectories.items():
        length_mm = math.dist(trajectory.entry_mm, trajectory.target_mm)
        if not MIN_TRAJECTORY_LENGTH_MM <= length_mm < math.inf:
            raise PclenavError(
                ErrorCode.BAD_PARAMETER,
                f"The trajectory {name!r} is {length_mm:.3g} mm long (minimum {MIN_TRAJECTORY_LENGTH_MM:g} mm); "
                "move its entry away from its target, and use millimeters.",
            )
        _check_near_head(skin, trajectory.target_mm[None], f"The target of the trajectory {name!r}", "--points-axes")


def _check_near_head(skin: SkinSurface, points_mm: Array, subject: str, axes_option: str) -> None:
    """Raise PclenavError if the (N, 3) points are all far from the skin, or outside it and inside it as RAS."""
    lower_mm = skin.mesh.vertices.min(0)
    upper_mm = skin.mesh.vertices.max(0)

    def compute_box_distance_mm(positions_mm: Array) -> float:
        return float(np.linalg.norm(positions_mm - positions_mm.clip(lower_mm, upper_mm), axis=1).min())

    samples_mm = points_mm[:: max(1, len(points_mm) // 200)]
    flipped_mm = samples_mm * [-1, -1, 1]
    is_outside = skin.find_closest_points(samples_mm).signed_distances.min() > 5
    is_flipped_inside = skin.find_closest_points(flipped_mm).signed_distances.max() < 0
    if is_outside and is_flipped_inside and compute_box_distance_mm(flipped_mm) == 0:
        raise PclenavError(
            ErrorCode.RAS_FOR_LPS,
            f"{subject} lies outside the skin, and inside it if x and y are negated; correct the file's axes, "
            f"or pass {axes_option} RAS.",
        )
    if not (distance_mm := compute_box_distance_mm(samples_mm)) <= _MAX_BOX_DISTANCE_MM:
        raise PclenavError(
            ErrorCode.OFF_SKIN,
            f"{subject} is {distance_mm:.0f} mm from the head (limit {_MAX_BOX_DISTANCE_MM:g} mm); "
            "use the coordinates of this scan, in millimeters.",
        )
