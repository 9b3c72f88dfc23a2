"""Synthetic poses for pivot and hand-eye calibration. Lengths are millimeters."""

import numpy as np
from scipy.spatial.transform import Rotation

from pclenav_ros.geometry.transforms import make_transform

PIVOT_TIP_MM = np.array([150.0, 4.0, -9.0])
PIVOT_POINT_MM = np.array([100.0, -50.0, 1400.0])
MARKER_FROM_BASE = make_transform(Rotation.from_rotvec([2, 0.3, -1]), [60, -40, 25])


def generate_pivot_poses(rng, pose_count=200, ranges_rad=(0.05, 0.4, 0.4), noise_mm=0.2):
    rotations = Rotation.from_rotvec([1, 2, 0]) * Rotation.from_rotvec(rng.uniform(-1, 1, (pose_count, 3)) * ranges_rad)
    return np.array(
        [
            make_transform(rotation, PIVOT_POINT_MM - rotation.apply(PIVOT_TIP_MM) + rng.normal(0, noise_mm, 3))
            for rotation in rotations
        ]
    )


def generate_hand_eye_poses(rng, pose_count, ranges_deg=(8, 8, 8)):
    """Return `base_from_platform`, and the `marker_from_tool` that a tracker measures with noise."""
    base_from_platform = np.array(
        [
            make_transform(
                Rotation.from_rotvec(rng.uniform(-1, 1, 3) * ranges_deg, degrees=True), rng.uniform(-5, 5, 3)
            )
            for _ in range(pose_count)
        ]
    )
    noise = [
        make_transform(Rotation.from_rotvec(rng.normal(0, 1e-3, 3)), rng.normal(0, 0.15, 3)) for _ in range(pose_count)
    ]
    platform_from_tool = make_transform(Rotation.from_rotvec([0, 1, 1]), [10, 30, 20])
    return base_from_platform, MARKER_FROM_BASE @ base_from_platform @ platform_from_tool @ np.array(noise)
