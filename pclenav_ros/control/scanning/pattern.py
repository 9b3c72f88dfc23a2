"""The path of an area scan. Positions are in micrometers from the area's center."""

import math
from enum import StrEnum

import numpy as np

from pclenav_ros.geometry.transforms import Array

_EDGE_INSET = 0.76  # radii of the field, from the area's edge to the outermost line


class ScanPattern(StrEnum):
    RASTER = "raster"
    SPIRAL = "spiral"


def plan_waypoints(size_um: Array, radius_um: float, overlap: float, pattern: ScanPattern) -> Array:
    """Return the (N, 2) corners of a path on which a field of `radius_um` covers a rectangle of `size_um`.

    Adjacent lines overlap by at least the fraction `overlap` of the field's diameter.
    """
    half_spans_um = np.maximum(size_um / 2 - _EDGE_INSET * radius_um, 0)
    max_spacing_um = 2 * radius_um * (1 - overlap)
    xs, ys = (np.linspace(-half, half, math.ceil(2 * half / max_spacing_um) + 1) for half in half_spans_um)
    grid = np.stack(np.meshgrid(xs, ys), -1)
    if pattern is ScanPattern.RASTER:
        return np.vstack([row[[-1, 0] if index % 2 else [0, -1]] for index, row in enumerate(grid)])
    corners = [grid[0, 0]]
    while grid.size:  # remove the top row, and rotate the remainder so that the next side is on top
        corners.append(grid[0, -1])
        grid = np.rot90(grid[1:])
    return np.array(corners[::-1])


class Path:
    """A position that advances along a polyline."""

    def __init__(self, start_um: Array, waypoints_um: Array) -> None:
        self._points_um = np.vstack([start_um, waypoints_um])
        self._distances_um = np.r_[0, np.cumsum(np.linalg.norm(np.diff(self._points_um, axis=0), axis=1))]
        self._distance_um = 0.0

    @property
    def fraction(self) -> float:
        return self._distance_um / self._distances_um[-1] if self._distances_um[-1] else 1.0

    @property
    def position_um(self) -> Array:
        return np.array([np.interp(self._distance_um, self._distances_um, values) for values in self._points_um.T])

    def advance_position(self, distance_um: float) -> None:
        self._distance_um = min(self._distance_um + distance_um, float(self._distances_um[-1]))
