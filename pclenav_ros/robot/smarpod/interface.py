"""The interface of every SmarPod back end, in the vendor's pose convention."""

import math
from typing import NamedTuple, Protocol

import numpy as np

from pclenav_ros.geometry.transforms import Array

SIMULATED_RIG = "simulation"  # the rig name of the simulated stage
MAX_FREQUENCY_HZ = 18_500  # the controllers' upper limit
HOMING_FREQUENCY_HZ = 8_000  # as in the vendor's examples; unset, homing would run at the maximum frequency


class DeviceSettings(NamedTuple):
    """The settings that outlive a connection and affect motion. The defaults are those that the driver requires."""

    speed_m_s: float  # 0 if speed control is off
    max_frequency_hz: float
    acceleration_m_s2: float = 0.0  # 0 if acceleration control is off; with it on, a stop can take seconds
    coordinate_system: tuple[float, ...] = (0.0,) * 6  # a pose, in meters and degrees
    axes_orientation_deg: tuple[float, ...] = (0.0,) * 3


class Pose(NamedTuple):
    """The platform in the base frame, with the device's own pivot at zero.

    The rotations are about the fixed X, Y and Z axes in that order, so R = Rz Ry Rx.
    """

    x_m: float = 0.0
    y_m: float = 0.0
    z_m: float = 0.0
    rx_deg: float = 0.0
    ry_deg: float = 0.0
    rz_deg: float = 0.0

    @classmethod
    def from_transform(cls, base_from_platform: Array) -> "Pose":
        (xx, _, _, x_m), (yx, _, _, y_m), (zx, zy, zz, z_m), _ = base_from_platform.tolist()
        angles_rad = math.atan2(zy, zz), math.atan2(-zx, math.hypot(xx, yx)), math.atan2(yx, xx)
        return cls(x_m, y_m, z_m, *map(math.degrees, angles_rad))

    def to_transform(self) -> Array:
        angles_rad = np.radians(self[3:])
        cos_x, cos_y, cos_z = np.cos(angles_rad).tolist()
        sin_x, sin_y, sin_z = np.sin(angles_rad).tolist()
        return np.array(
            [
                [cos_z * cos_y, cos_z * sin_y * sin_x - sin_z * cos_x, cos_z * sin_y * cos_x + sin_z * sin_x, self.x_m],
                [sin_z * cos_y, sin_z * sin_y * sin_x + cos_z * cos_x, sin_z * sin_y * cos_x - cos_z * sin_x, self.y_m],
                [-sin_y, cos_y * sin_x, cos_y * cos_x, self.z_m],
                [0.0, 0.0, 0.0, 1.0],
            ]
        )


class SmarPod(Protocol):
    """An open device. Every method but `close` raises PclenavError when the device or the link fails."""

    expected_settings: DeviceSettings

    def read_settings(self) -> DeviceSettings: ...

    def zero_coordinate_system(self) -> None: ...

    def zero_pivot(self) -> None: ...

    def read_pivot(self) -> tuple[float, ...]: ...

    def is_homed(self) -> bool: ...

    def home(self) -> None:
        """Find the reference marks, and block until that is complete. Another thread may call `stop`."""

    def read_pose(self) -> Pose: ...

    def is_reachable(self, pose: Pose) -> bool: ...

    def move_to(self, pose: Pose) -> None:
        """Start a move to `pose` without blocking. Only `read_pose` confirms the arrival."""

    def stop(self) -> None:
        """Stop the stage and hold its pose."""

    def close(self) -> None: ...
