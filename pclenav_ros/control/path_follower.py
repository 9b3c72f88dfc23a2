"""Translates the tip along the tissue toward a lateral goal."""

import numpy as np

from pclenav_ros.errors import ErrorCode, PclenavError
from pclenav_ros.geometry.transforms import Array
from pclenav_ros.robot.safety_monitor import WorkspaceLimits
from pclenav_ros.robot.setpoint_interpolator import MAX_STEP_PERIOD_S

_GOAL_TOLERANCE_M = 1e-6


class PathFollower:
    """Lateral means perpendicular to the probe's axis at arming."""

    def __init__(self, workspace: WorkspaceLimits, speed_mm_s: float) -> None:
        self._workspace = workspace
        self._speed_m_s = speed_mm_s / 1000
        self._goal_m: Array | None = None

    @property
    def is_active(self) -> bool:
        return self._goal_m is not None

    def set_goal(self, tip_in_base_m: Array) -> None:
        if not np.isfinite(tip_in_base_m).all():
            raise PclenavError(ErrorCode.BAD_POSE, f"The tip goal {tip_in_base_m} is not finite.")
        workspace = self._workspace
        workspace.check_excursion(
            workspace.arming_tip_m + self._project_laterally(tip_in_base_m - workspace.arming_tip_m)
        )
        self._goal_m = tip_in_base_m

    def cancel_goal(self) -> None:
        self._goal_m = None

    def compute_lateral_distance_um(self, pose_a: Array, pose_b: Array) -> float:
        displacement_m = self._workspace.locate_tip(pose_a) - self._workspace.locate_tip(pose_b)
        return float(np.linalg.norm(self._project_laterally(displacement_m))) * 1e6

    def compute_step(self, tip_m: Array, tissue_normal: Array) -> Array | None:
        """Return the next translation of `tip_m` within the tissue plane, or None once the goal is reached."""
        if self._goal_m is None:
            return None
        remaining_m = self._project_laterally(self._goal_m - tip_m)
        distance_m = float(np.linalg.norm(remaining_m))
        if distance_m < _GOAL_TOLERANCE_M:
            self._goal_m = None
            return None
        step_m = remaining_m * min(1.0, self._speed_m_s * MAX_STEP_PERIOD_S / distance_m)
        forward = self._workspace.forward
        return step_m - forward * (step_m @ tissue_normal) / (forward @ tissue_normal)

    def _project_laterally(self, vector: Array) -> Array:
        return vector - (vector @ self._workspace.forward) * self._workspace.forward
