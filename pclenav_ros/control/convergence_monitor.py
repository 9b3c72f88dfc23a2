"""Detects a rotation that does not reduce the tilt, as with a rotated camera or another probe's video."""

import math

import numpy as np

from pclenav_ros.errors import ErrorCode, PclenavError
from pclenav_ros.geometry.transforms import Array, compute_rotation_angle, transform_points

CONVERGENCE_WINDOW_DEG = 3.0
_MIN_TILT_REDUCTION_PER_DEG = 0.1
_SITE_RADIUS_M = 200e-6  # beyond it, curvature may have changed the tilt


class ConvergenceMonitor:
    """Requires the tilt to fall within every few degrees of rotation."""

    def __init__(self, tip_m: Array) -> None:
        self._tip_m = tip_m
        self._reference_tilt_deg = math.inf
        self._reference_pose = np.eye(4)

    def reset_reference(self) -> None:
        self._reference_tilt_deg = math.inf

    def check_convergence(self, tilt_deg: Array, pose: Array) -> None:
        """Raise NO_PROGRESS if the (2,) `tilt_deg` at `pose` has not fallen within the window."""
        magnitude_deg = math.hypot(*tilt_deg)
        rotation_deg = math.degrees(compute_rotation_angle(pose, self._reference_pose))
        translation_m = math.dist(
            transform_points(pose, self._tip_m), transform_points(self._reference_pose, self._tip_m)
        )
        has_converged = magnitude_deg <= self._reference_tilt_deg - _MIN_TILT_REDUCTION_PER_DEG * rotation_deg
        if has_converged or translation_m > _SITE_RADIUS_M:
            self._reference_tilt_deg = magnitude_deg
            self._reference_pose = pose
        elif rotation_deg >= CONVERGENCE_WINDOW_DEG:
            raise PclenavError(
                ErrorCode.NO_PROGRESS,
                f"A rotation of {rotation_deg:.1f} deg changed the tilt from {self._reference_tilt_deg:.1f} to "
                f"{magnitude_deg:.1f} deg. Check that the video is this probe's, and commission again if the camera "
                "was rotated.",
            )
