"""Find a tool's shaft in its marker's frame, from the part of a pivot motion that rolls about it.

Swinging about the tip looks the same for every line through the tip, so only a roll identifies the shaft.
"""

import math

import numpy as np

from pclenav_ros.geometry.transforms import Array, normalize_vectors

MIN_ROLL_DEG = 70.0  # the range of a uniform roll

_MIN_WINDOW_POSES = 10
_MAX_WINDOWS_PER_LENGTH = 200
_MAX_WOBBLE_RATIO = 0.08  # the axis's RMS deviation over the RMS roll
_MAX_MARKER_ANGLE_DEG = 45.0  # between the shaft and the line from the marker to the tip; a swing's axis has about 90
_MIN_TIP_DISTANCE_MM = 10.0  # from the marker; a nearer tip does not show which way the shaft points
_MAX_DISAGREEMENT_DEG = 8.0


def estimate_shaft_direction(poses: Array, tip_mm: Array) -> Array | None:
    """Return the shaft's unit vector toward the tip from (N, 4, 4) poses in recording order.

    Returns None if no run of poses rolls by MIN_ROLL_DEG about one axis, or if two runs disagree.
    """
    if np.linalg.norm(tip_mm) < _MIN_TIP_DISTANCE_MM:
        return None
    # The mean of rotations about one axis keeps that axis's length, and shortens the other two.
    _, singular_values, right_vectors = np.linalg.svd(_compute_window_means(poses[:, :3, :3]))
    wobbles_rad, rolls_rad = np.sqrt(2 * (1 - singular_values[:, :2]).clip(0)).T
    cosines = right_vectors[:, 0] @ normalize_vectors(tip_mm)
    axes = right_vectors[:, 0] * np.sign(cosines)[:, None]
    is_roll = (
        (rolls_rad >= math.radians(MIN_ROLL_DEG) / math.sqrt(12))
        & (wobbles_rad <= _MAX_WOBBLE_RATIO * rolls_rad)
        & (np.abs(cosines) >= math.cos(math.radians(_MAX_MARKER_ANGLE_DEG)))
    )
    if not is_roll.any():
        return None
    direction = axes[is_roll][np.argmin(wobbles_rad[is_roll] / rolls_rad[is_roll])]
    return direction if (axes[is_roll] @ direction).min() >= math.cos(math.radians(_MAX_DISAGREEMENT_DEG)) else None


def _compute_window_means(rotations: Array) -> Array:
    """Return the (M, 3, 3) means of overlapping windows of all lengths from the whole sequence downward."""
    sums = np.concatenate([np.zeros((1, 3, 3)), np.cumsum(rotations, axis=0)])
    means = []
    length = len(rotations)
    while length >= _MIN_WINDOW_POSES:
        step = max(1, length // 8, len(rotations) // _MAX_WINDOWS_PER_LENGTH)
        means.append((sums[length::step] - sums[:-length:step]) / length)
        length = 2 * length // 3
    return np.concatenate(means)
