"""How tracking drivers report a lost tool. These rules apply to topics, tf edges and recordings alike."""

import numpy as np

from pclenav_ros.geometry.transforms import Array

MAX_DUPLICATE_OFFSET_NS = 4_000_000  # a polling driver recomputes the stamp each time that it repeats a measurement

_IDENTITY = np.eye(4)


def is_repeated_pose(pose: Array, previous_pose: Array) -> bool:
    """Return whether the poses are exactly equal, which two measurements with noise never are."""
    return bool((pose == previous_pose).all())


def is_identity(pose: Array) -> bool:
    return is_repeated_pose(pose, _IDENTITY)


def is_sentinel_pose(pose: Array) -> bool:
    """Return whether `pose` is a placeholder for a lost tool: not finite, or exactly the identity."""
    return not np.isfinite(pose).all() or is_identity(pose)


def is_duplicate_stamp(stamp_ns: int, first_stamp_ns: int) -> bool:
    """Return whether a repeated pose is one measurement that was sent twice. Otherwise the pose is frozen."""
    return abs(stamp_ns - first_stamp_ns) <= MAX_DUPLICATE_OFFSET_NS
