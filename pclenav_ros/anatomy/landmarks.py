"""Named points in millimeters, and the conditions that a set of landmarks must meet."""

from collections.abc import Mapping

import numpy as np

from pclenav_ros.errors import ErrorCode, PclenavError
from pclenav_ros.geometry.transforms import Array

type PointsByName = Mapping[str, Array]

MIN_LANDMARKS = 3
MAX_LANDMARKS = 32
MAX_SKIN_DISTANCE_MM = 5.0  # from a planned landmark to the skin
MAX_COORDINATE_MM = 1e8
MIN_AXIS_DISTANCE_MM = 3.0  # RMS distance of the landmarks from their principal axis


def stack_points(points: PointsByName) -> Array:
    """Return the positions as an (N, 3) array, in the mapping's order."""
    return np.array(list(points.values()), float).reshape(-1, 3)


def check_landmark_count(landmarks: PointsByName, set_name: str) -> None:
    if len(landmarks) < MIN_LANDMARKS:
        raise PclenavError(
            ErrorCode.TOO_FEW_LANDMARKS,
            f"There are {len(landmarks)} {set_name} landmarks (minimum {MIN_LANDMARKS}); add more.",
        )
    if len(landmarks) > MAX_LANDMARKS:
        raise PclenavError(
            ErrorCode.TOO_LARGE, f"There are {len(landmarks)} {set_name} landmarks (maximum {MAX_LANDMARKS})."
        )


def check_landmarks_not_collinear(landmarks_mm: Array, set_name: str) -> None:
    """Raise COLLINEAR_LANDMARKS if the (N, 3) points do not constrain the rotation about their principal axis."""
    singular_values = np.linalg.svd(landmarks_mm - landmarks_mm.mean(0), compute_uv=False)
    rms_distance_mm = np.linalg.norm(singular_values[1:]) / np.sqrt(len(landmarks_mm))
    if not rms_distance_mm >= MIN_AXIS_DISTANCE_MM:
        raise PclenavError(
            ErrorCode.COLLINEAR_LANDMARKS,
            f"The {set_name} landmarks are nearly collinear: their RMS distance from the principal axis is "
            f"{rms_distance_mm:.1f} mm (minimum {MIN_AXIS_DISTANCE_MM:g} mm). Add an off-axis landmark, such as the "
            "nose tip.",
        )
