"""A simulated SmarPod 110.45."""

from collections.abc import Callable

import numpy as np

from pclenav_ros.geometry.transforms import fit_rigid_transform, transform_points
from pclenav_ros.robot.smarpod.errors import make_device_error
from pclenav_ros.robot.smarpod.interface import MAX_FREQUENCY_HZ, DeviceSettings, Pose

_TRAVEL_LIMITS = Pose(x_m=0.010, y_m=0.010, z_m=0.005, rx_deg=10, ry_deg=10, rz_deg=17)
_POSE_AFTER_HOMING = Pose(0.0012, -0.0015, 0.0003, 1.1, -1.4, 0.6)  # from the log of a real stage
_PIVOT_AT_OPENING = (0.0, 0.0, -0.02)
_JOINT_ANGLES_RAD = np.radians([90, 210, 330])
_JOINTS_M = 0.03 * np.c_[np.cos(_JOINT_ANGLES_RAD), np.sin(_JOINT_ANGLES_RAD), np.zeros(3)]


class SimulatedHexapod:
    """Three joints under the platform move in straight lines and arrive together, the fastest at `speed_m_s`.

    As on the real stage, a point far from the platform therefore deviates from a straight path between two poses.
    """

    def __init__(self, clock: Callable[[], float], speed_m_s: float, is_homed: bool = True) -> None:
        self._clock = clock
        self.speed_m_s = speed_m_s
        self._is_homed = is_homed
        self.expected_settings = DeviceSettings(speed_m_s, MAX_FREQUENCY_HZ)
        self._goal = Pose()
        self._pivot = _PIVOT_AT_OPENING
        self._start_joints_m = _JOINTS_M
        self._joint_displacements_m = np.zeros_like(_JOINTS_M)
        self._start_s = 0.0
        self._duration_s = 0.0

    @property
    def arrival_s(self) -> float:
        """The time at which the last move ended or will end."""
        return self._start_s + self._duration_s

    def read_settings(self) -> DeviceSettings:
        return DeviceSettings(self.speed_m_s, MAX_FREQUENCY_HZ)

    def zero_coordinate_system(self) -> None:
        """Do nothing: the simulated coordinate system is always zero."""

    def zero_pivot(self) -> None:
        self._pivot = (0.0, 0.0, 0.0)

    def read_pivot(self) -> tuple[float, ...]:
        return self._pivot

    def is_homed(self) -> bool:
        return self._is_homed

    def home(self) -> None:
        self._is_homed = True
        self._goal = _POSE_AFTER_HOMING
        self._duration_s = 0.0

    def read_pose(self) -> Pose:
        if not self._is_homed:
            raise make_device_error("pose", 550)
        elapsed_s = self._clock() - self._start_s
        if elapsed_s >= self._duration_s:
            return self._goal
        joints_m = self._start_joints_m + self._joint_displacements_m * elapsed_s / self._duration_s
        return Pose.from_transform(fit_rigid_transform(_JOINTS_M, joints_m))

    def is_reachable(self, pose: Pose) -> bool:
        return bool(np.all(np.abs(pose) <= _TRAVEL_LIMITS))

    def move_to(self, pose: Pose) -> None:
        if not self.is_reachable(pose):
            raise make_device_error("move", 551)
        self._start_joints_m = transform_points(self.read_pose().to_transform(), _JOINTS_M)
        self._goal = pose
        self._start_s = self._clock()
        self._joint_displacements_m = transform_points(pose.to_transform(), _JOINTS_M) - self._start_joints_m
        self._duration_s = float(np.linalg.norm(self._joint_displacements_m, axis=1).max()) / self.speed_m_s

    def stop(self) -> None:
        self._goal = self.read_pose()
        self._duration_s = min(self._duration_s, self._clock() - self._start_s)

    def close(self) -> None:
        self._pivot = _PIVOT_AT_OPENING
