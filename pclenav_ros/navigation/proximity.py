"""A tool's distances from a case's structures and trajectories. Lengths are millimeters in the image frame."""

import math
from typing import NamedTuple

import numpy as np

from pclenav_ros.anatomy.signed_distance import SignedDistanceQuery
from pclenav_ros.anatomy.structures import StructuresByName, TrajectoriesByName
from pclenav_ros.anatomy.surface import to_open3d_tensor
from pclenav_ros.geometry.transforms import Array


class StructureDistance(NamedTuple):
    name: str
    distance_mm: float  # negative inside
    margin_mm: float
    is_warning: bool
    closest_point_mm: list[float]


class TrajectoryDeviation(NamedTuple):
    name: str
    lateral_distance_mm: float  # from the line through the entry and the target
    angle_rad: float  # between the shaft and that line; NaN if the shaft's direction is unknown
    remaining_depth_mm: float  # along the line; negative beyond the target


class ProximityMonitor:
    """Runs for every sample of every tool, so it uses plain floats, which are faster than arrays of three."""

    def __init__(self, structures: StructuresByName, trajectories: TrajectoriesByName) -> None:
        self._structures = [
            (name, structure.margin_mm, SignedDistanceQuery(structure.mesh)) for name, structure in structures.items()
        ]
        self._trajectories = [
            (name, line.target_mm.tolist(), line.direction.tolist()) for name, line in trajectories.items()
        ]

    def measure_structures(self, tool: str, position_mm: Array, bound_mm: float) -> list[StructureDistance]:
        """Return each structure's distance, with a warning unless that less `bound_mm` is at least its margin."""
        if not self._structures:
            return []
        point_mm = position_mm.tolist()
        tensor = to_open3d_tensor(position_mm[np.newaxis])
        results = []
        for name, margin_mm, query in self._structures:
            distance_mm, closest_mm = query.find_closest_point(point_mm, tensor, tool)
            is_warning = not distance_mm - bound_mm >= margin_mm
            results.append(StructureDistance(name, distance_mm, margin_mm, is_warning, closest_mm))
        return results

    def measure_trajectories(self, position_mm: Array, direction: Array | None) -> list[TrajectoryDeviation]:
        point_mm = position_mm.tolist()
        results = []
        for name, target_mm, line_direction in self._trajectories:
            depth_mm = math.sumprod(target_mm, line_direction) - math.sumprod(point_mm, line_direction)
            lateral_mm = math.sqrt(max(0.0, math.dist(point_mm, target_mm) ** 2 - depth_mm**2))
            angle_rad = math.nan
            if direction is not None:
                angle_rad = 2 * math.asin(min(1.0, math.dist(direction.tolist(), line_direction) / 2))
            results.append(TrajectoryDeviation(name, lateral_mm, angle_rad, depth_mm))
        return results
