"""The points that a tracked pointer measured on the patient."""

from dataclasses import dataclass, field

import numpy as np

from pclenav_ros.anatomy.landmarks import PointsByName
from pclenav_ros.geometry.transforms import Array

TRACE_NAME = "trace"  # the name of each trace point in a point file
CHECK_NAME = "check"  # and of each point of the verification stroke
MAX_TRACE_POINTS = 200_000


@dataclass(frozen=True)
class Capture:
    """Measured points in the patient frame, in millimeters."""

    landmarks: PointsByName
    trace: Array  # (N, 3), in acquisition order
    check: Array = field(default_factory=lambda: np.empty((0, 3)))  # the verification stroke, after the trace
    target_touches: tuple[tuple[str, Array], ...] = ()  # names and positions, which are measured and never fitted
