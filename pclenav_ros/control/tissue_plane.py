"""The tissue surface as a plane in the robot's base frame.

An observation of it is (tilt_x_deg, tilt_y_deg, gap_um), as seen from one pose of the platform.
"""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np

from pclenav_ros.geometry.transforms import Array, transform_points
from pclenav_ros.robot.probe_geometry import ProbeMount


@dataclass(frozen=True, eq=False)
class TissuePlane:
    mount: ProbeMount
    point_m: Array
    normal: Array  # points into the tissue

    @classmethod
    def from_observation(cls, mount: ProbeMount, base_from_platform: Array, observation: Array) -> Self:
        point_m = transform_points(base_from_platform, mount.tip_m + mount.forward * observation[2] * 1e-6)
        return cls(mount, point_m, base_from_platform[:3, :3] @ mount.compute_tissue_normal(observation[:2]))

    def predict_observation(self, base_from_platform: Array) -> Array:
        right, down, forward = self.mount.axes @ base_from_platform[:3, :3].T @ self.normal
        gap_m = (self.point_m - transform_points(base_from_platform, self.mount.tip_m)) @ self.normal / forward
        tilt_x_rad = -math.atan2(right, forward)
        tilt_y_rad = -math.atan2(down, forward)
        return np.array([math.degrees(tilt_x_rad), math.degrees(tilt_y_rad), gap_m * 1e6])

    def compute_pose(self, nearby_pose: Array, observation: Array) -> Array:
        """Return the pose that gives `observation`, reached from `nearby_pose` without a lateral move of the tip."""
        current = self.predict_observation(nearby_pose)
        advance_m = self.mount.forward * (current[2] - observation[2]) * 1e-6
        aligned = self.mount.offset_pose(nearby_pose, self.mount.compute_alignment_rotation(current[:2]), advance_m)
        return self.mount.offset_pose(aligned, -self.mount.compute_alignment_rotation(observation[:2]))
