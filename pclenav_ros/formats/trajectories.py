"""Planned trajectories from 3D Slicer lines or from pairs of named points, in LPS millimeters."""

import re
from collections.abc import Iterable
from pathlib import Path

from pclenav_ros.anatomy.structures import PlannedTrajectory
from pclenav_ros.documents import parse_json
from pclenav_ros.errors import ErrorCode, PclenavError
from pclenav_ros.files import read_text
from pclenav_ros.formats.coordinate_systems import UNSPECIFIED_CONVENTION, CoordinateConvention, NamedPoints
from pclenav_ros.formats.markups import parse_markup_points
from pclenav_ros.formats.points import read_points
from pclenav_ros.formats.tables import MAX_TABLE_MB
from pclenav_ros.registration.plan_checks import check_names

# A trajectory's name, and which end of it the point is: "left entry", or Slicer's "left-1".
_POINT_LABEL = re.compile(r"(?:(.*?)[\s_-]+)?(entry|target|\d+)", re.IGNORECASE | re.DOTALL)


def read_trajectories(
    paths: Iterable[Path], convention: CoordinateConvention = UNSPECIFIED_CONVENTION
) -> dict[str, PlannedTrajectory]:
    """Return the trajectories of all `paths` by name. The first point is the entry, unless the labels say otherwise."""
    named_trajectories = [
        _make_trajectory(path, name, points) for path in paths for name, points in _read_point_groups(path, convention)
    ]
    check_names([name for name, _ in named_trajectories], "trajectory")
    return dict(named_trajectories)


def _read_point_groups(path: Path, convention: CoordinateConvention) -> list[tuple[str, NamedPoints]]:
    """Return each line's name and points: one group for each Slicer line, and for each name in a list of points."""
    points = read_points(path, convention)  # validates the file
    if path.suffix.lower() != ".json":
        return _group_by_name(points)
    groups = []
    for markup in parse_json(read_text(path, MAX_TABLE_MB))["markups"]:
        points = parse_markup_points(markup, convention)
        if markup.get("type") == "Line":
            point_groups = _group_by_name(points)
            groups.append((str(markup.get("name") or (point_groups[0][0] if point_groups else "")), points))
        else:
            groups += _group_by_name(points)
    return groups


def _group_by_name(points: NamedPoints) -> list[tuple[str, NamedPoints]]:
    groups: dict[str, NamedPoints] = {}
    for label, position_mm in points:
        groups.setdefault(_split_label(label)[0], []).append((label, position_mm))
    return [("", points)] if len(points) == len(groups) == 2 else list(groups.items())


def _split_label(label: str) -> tuple[str, str]:
    match = _POINT_LABEL.fullmatch(label.strip())
    return (match[1] or "", match[2].lower()) if match else (label.strip(), "")


def _make_trajectory(path: Path, name: str, points: NamedPoints) -> tuple[str, PlannedTrajectory]:
    name = name or path.stem.removesuffix(".mrk")
    if len(points) != 2:
        raise PclenavError(
            ErrorCode.BAD_TABLE,
            f"{path}: the trajectory {name!r} has {len(points)} defined points; give a Slicer line, or two points "
            "named 'NAME entry' and 'NAME target'.",
        )
    (first_label, first_mm), (second_label, second_mm) = points
    is_reversed = _split_label(first_label)[1] == "target" or _split_label(second_label)[1] == "entry"
    return name, PlannedTrajectory(second_mm, first_mm) if is_reversed else PlannedTrajectory(first_mm, second_mm)
