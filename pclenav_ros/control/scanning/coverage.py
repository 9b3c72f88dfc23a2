"""Which part of a rectangle lies inside a usable frame, and where to go back to."""

import numpy as np

from pclenav_ros.geometry.transforms import Array

_CELLS_PER_RADIUS = 8
_MIN_HOLE_CELL_COUNT = 4
_REVISIT_RADIUS = 0.7  # radii of the field; a revisit counts on covering no more


class CoverageMap:
    """Positions are in micrometers from the rectangle's center."""

    def __init__(self, size_um: Array, radius_um: float, cells_per_radius: int = _CELLS_PER_RADIUS) -> None:
        self._radius_um = radius_um
        counts = np.ceil(size_um / radius_um * cells_per_radius).astype(int)
        self._xs_um, self._ys_um = (
            ((np.arange(count) + 0.5) / count - 0.5) * size for count, size in zip(counts, size_um, strict=True)
        )
        self._is_covered = np.zeros(counts[::-1], bool)

    @property
    def covered_fraction(self) -> float:
        return float(np.count_nonzero(self._is_covered) / self._is_covered.size)

    def add_frame(self, center_um: Array) -> None:
        self._mark_circle(self._is_covered, center_um, self._radius_um)

    def clear(self) -> None:
        self._is_covered[:] = False

    def plan_revisits(self, start_um: Array) -> Array:
        """Return (N, 2) positions whose frames cover all but the smallest holes, each the nearest to the one before."""
        is_covered = self._is_covered.copy()
        positions_um = [start_um]
        while not is_covered.all():
            rows, columns = np.nonzero(~is_covered)
            holes_um = np.c_[self._xs_um[columns], self._ys_um[rows]]
            nearest_um = holes_um[np.argmin(np.linalg.norm(holes_um - positions_um[-1], axis=1))]
            is_near = np.linalg.norm(holes_um - nearest_um, axis=1) < _REVISIT_RADIUS * self._radius_um
            if np.count_nonzero(is_near) >= _MIN_HOLE_CELL_COUNT:
                positions_um.append(holes_um[is_near].mean(0))
                self._mark_circle(is_covered, positions_um[-1], _REVISIT_RADIUS * self._radius_um)
            else:
                is_covered[rows[is_near], columns[is_near]] = True
        return np.reshape(positions_um[1:], (-1, 2))

    def _mark_circle(self, is_covered: Array, center_um: Array, radius_um: float) -> None:
        columns = slice(*np.searchsorted(self._xs_um, center_um[0] + np.array([-radius_um, radius_um])))
        rows = slice(*np.searchsorted(self._ys_um, center_um[1] + np.array([-radius_um, radius_um])))
        distances_um = np.hypot(self._xs_um[columns] - center_um[0], self._ys_um[rows, None] - center_um[1])
        is_covered[rows, columns] |= distances_um <= radius_um
