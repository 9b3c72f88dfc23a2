"""The recorded poses of a tool, and their pairing with a robot's poses. Lengths are millimeters."""

import math
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from pclenav_ros.errors import ErrorCode, PclenavError
from pclenav_ros.geometry.pose_buffer import PoseBuffer
from pclenav_ros.geometry.transforms import UNKNOWN_POSE, Array, transform_points_batch
from pclenav_ros.tracking.lost_poses import is_repeated_pose, is_sentinel_pose
from pclenav_ros.tracking.synchronizer import PAIRING_TOLERANCE_S

# The platform is stationary if these points on it move less than the maximum within the margin before and after.
_MOTION_TEST_POINTS_MM = 100 * np.eye(3)
_MAX_STATIONARY_MOTION_MM = 0.3
_STATIONARY_MARGIN_S = 0.2


@dataclass(frozen=True)
class Trajectory:
    stamps_s: Array  # (N,); NaN if the recording has none
    poses: Array  # (N, 4, 4); NaN where the recording marks the tool as lost

    def select_valid_poses(self) -> "Trajectory":
        """Return the trajectory without sentinel poses and repeats of the previous pose."""
        pairs = pairwise([UNKNOWN_POSE, *self.poses])
        is_lost = np.array([is_sentinel_pose(pose) or is_repeated_pose(pose, last) for last, pose in pairs], bool)
        return Trajectory(self.stamps_s[~is_lost], self.poses[~is_lost])

    def find_nearest_poses(self, stamps_s: Array, tolerance_s: float) -> Array:
        """Return the (M, 4, 4) poses that are nearest to the M `stamps_s`, with NaN where none is in `tolerance_s`."""
        buffer = PoseBuffer(len(self.poses))
        for index in np.argsort(self.stamps_s):
            buffer.add_pose(float(self.stamps_s[index]), self.poses[index])
        poses = (buffer.find_nearest_pose(stamp_s, tolerance_s) for stamp_s in stamps_s.tolist())
        return np.reshape([UNKNOWN_POSE if pose is None else pose for pose in poses], (-1, 4, 4))


def pair_hand_eye_poses(platform: Trajectory, tool: Trajectory, base_marker: Trajectory | None) -> tuple[Array, Array]:
    """Return corresponding (N, 4, 4) `base_from_platform` and `marker_from_tool` poses.

    `tool` is the marker on the platform. Without a `base_marker`, its poses must be in the base marker's frame.
    """
    markers = [tool, base_marker] if base_marker else [tool]
    has_stamps = not any(np.isnan(trajectory.stamps_s).any() for trajectory in (platform, *markers))
    poses = _pair_by_stamp(platform, markers) if has_stamps else _pair_by_index([platform, *markers])
    poses = poses[:, np.isfinite(poses).all((0, 2, 3))]
    return poses[0], np.linalg.inv(poses[2]) @ poses[1] if base_marker else poses[1]


def _pair_by_index(trajectories: list[Trajectory]) -> Array:
    pose_counts = {len(trajectory.poses) for trajectory in trajectories}
    if len(pose_counts) > 1:
        raise PclenavError(
            ErrorCode.BAD_TABLE,
            f"Poses without stamps are paired by row, but the row counts are {sorted(pose_counts)}; make them equal.",
        )
    return np.array([trajectory.poses for trajectory in trajectories])


def _pair_by_stamp(platform: Trajectory, markers: list[Trajectory]) -> Array:
    """Return (1 + markers, N, 4, 4) poses from times when the platform is stationary, so latency has no effect."""
    tool, *others = (marker.select_valid_poses() for marker in markers)
    earlier_mm, later_mm = (
        transform_points_batch(platform.find_nearest_poses(tool.stamps_s + offset_s, math.inf), _MOTION_TEST_POINTS_MM)
        for offset_s in (-_STATIONARY_MARGIN_S, _STATIONARY_MARGIN_S)
    )
    is_stationary = np.abs(later_mm - earlier_mm).max((1, 2)) < _MAX_STATIONARY_MOTION_MM
    stamps_s = tool.stamps_s[is_stationary]
    platform_poses, *other_poses = (
        trajectory.find_nearest_poses(stamps_s, PAIRING_TOLERANCE_S) for trajectory in (platform, *others)
    )
    return np.array([platform_poses, tool.poses[is_stationary], *other_poses])
