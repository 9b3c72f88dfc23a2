"""The poses of one site of a tilt data set: the FF-ViT paper's sweep on both axes, and a sweep of the gap."""

from dataclasses import dataclass

import numpy as np

from pclenav_ros.geometry.transforms import Array
from pclenav_ros.robot.probe_geometry import ProbeMount

_TILT_STEP_DEG = 0.5
_RETRACTIONS_UM = range(5, 85, 5)  # the return stays within the default max_depth_um if a run resumes at the farthest


@dataclass(frozen=True, eq=False)
class Waypoint:
    name: str
    pose: Array
    tilt_deg: tuple[float, float]
    retraction_um: float

    @property
    def segment(self) -> str:
        """The axis and the sign of the sweep that the waypoint belongs to."""
        return self.name[:2]


def plan_sweep(mount: ProbeMount, aligned_pose: Array, max_tilt_deg: float) -> list[Waypoint]:
    """Return the waypoints. Each segment of tilts leads away from `aligned_pose`, where the probe is perpendicular."""
    waypoints = [
        Waypoint(f"d{retraction_um:03}", mount.retract_pose(aligned_pose, retraction_um), (0.0, 0.0), retraction_um)
        for retraction_um in reversed(_RETRACTIONS_UM)
    ]
    for axis, axis_name in enumerate("xy"):
        for sign in (1, -1):
            for angle_deg in sign * np.arange(sign < 0, int(max_tilt_deg / _TILT_STEP_DEG) + 1) * _TILT_STEP_DEG:
                tilt_deg = angle_deg * np.eye(2)[axis]
                pose = mount.offset_pose(aligned_pose, -mount.compute_alignment_rotation(tilt_deg))
                waypoints.append(Waypoint(f"{axis_name}{angle_deg:+05.1f}", pose, (tilt_deg[0], tilt_deg[1]), 0.0))
    return waypoints
