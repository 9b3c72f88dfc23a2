"""The axes and the length unit of a file's coordinates, and their conversion to LPS millimeters."""

from dataclasses import dataclass

import numpy as np

from pclenav_ros.geometry.transforms import Array

type NamedPoints = list[tuple[str, Array]]  # points with their names, in file order

MM_PER_UNIT = {"um": 0.001, "mm": 1.0, "cm": 10.0, "m": 1000.0}


@dataclass(frozen=True)
class CoordinateConvention:
    """The axes and unit that the user specifies for a file. The file's own tags take precedence."""

    axes: str | None = None  # LPS or RAS
    unit: str | None = None

    def to_lps_mm(self, points: Array, axes: str | None = None, unit: str | None = None) -> Array:
        """Convert (..., 3) `points`. `axes` and `unit` are the file's tags; the defaults are LPS and mm."""
        signs = np.array([-1, -1, 1] if (axes or self.axes or "LPS") == "RAS" else [1, 1, 1])
        with np.errstate(over="ignore"):  # the readers reject infinity
            return points * signs * MM_PER_UNIT[unit or self.unit or "mm"] + 0.0


UNSPECIFIED_CONVENTION = CoordinateConvention()
