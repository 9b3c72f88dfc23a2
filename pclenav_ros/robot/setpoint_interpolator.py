"""Turns a goal into a continuous stream of setpoints that the safety monitor accepts."""

import math

from pydantic import Field

from pclenav_ros.config import Config
from pclenav_ros.geometry.transforms import (
    Array,
    compute_rotation_angle,
    compute_rotation_vector,
    make_rotation_matrix,
    make_transform,
    transform_points,
)
from pclenav_ros.robot.probe_geometry import ProbeTip, make_pose_about_tip
from pclenav_ros.robot.safety_monitor import WorkspaceLimits, is_at_setpoint

MAX_STEP_PERIOD_S = 0.04  # after a longer pause, the stream does not catch up
_MIN_STEP_PERIOD_S = 0.015  # every second pose of the driver's 100 Hz
# Fractions of the safety monitor's limits. The remainder covers the noise of the stage's sensors.
_ROTATION_LEAD_FRACTION = 0.96
_TRANSLATION_LEAD_FRACTION = 0.8
SPEED_FRACTION = 0.85
_MIN_ROTATION_DEG = 1e-5
_MIN_TRANSLATION_UM = 1e-3


class MotionConfig(Config):
    approach_um_s: float = Field(250.0, ge=10, le=500, description="Speed of the tip toward still tissue.")
    slide_mm_s: float = Field(0.3, ge=0.01, le=2, description="Speed of the tip along the tissue, toward a tip goal.")
    settle_s: float = Field(0.1, ge=0, le=5, description="Minimum time from the end of a move to a usable image.")


class SetpointInterpolator:
    """The setpoint moves at a limited speed without waiting for the stage, and leads it by less than one step limit.

    The stream therefore stops when the poses do, and a stage that cannot keep up slows it down.
    """

    def __init__(self, probe: ProbeTip, workspace: WorkspaceLimits, config: MotionConfig, setpoint: Array) -> None:
        self._tip_m = probe.tip_m
        self._forward = probe.forward
        self._workspace = workspace
        self._config = config
        self._last_step_s = -math.inf
        self._allowed_rotation_deg = 0.0  # until the next pose
        self._allowed_translation_um = 0.0
        self.setpoint = setpoint
        self.settled_s = math.inf  # an image with a later stamp shows the setpoint

    def on_pose(self, base_from_platform: Array, stamp_s: float) -> None:
        limits = self._workspace.limits
        lead_deg = math.degrees(compute_rotation_angle(base_from_platform, self.setpoint))
        lead_um = math.dist(*map(self._workspace.locate_tip, (base_from_platform, self.setpoint))) * 1e6
        self._allowed_rotation_deg = max(0.0, _ROTATION_LEAD_FRACTION * limits.max_step_deg - lead_deg)
        self._allowed_translation_um = max(0.0, _TRANSLATION_LEAD_FRACTION * limits.max_step_um - lead_um)
        if self.settled_s == math.inf and is_at_setpoint(base_from_platform, self.setpoint):
            self.settled_s = stamp_s + self._config.settle_s

    def is_ready(self, now_s: float) -> bool:
        return now_s - self._last_step_s >= _MIN_STEP_PERIOD_S

    def step_toward(self, goal: Array, now_s: float, is_following: bool = False) -> bool:
        """Advance the setpoint. Returns False once the stage is at `goal`, or as near as max_depth_um allows.

        With `is_following`, the goal itself moves with the tissue or along a scan, and only the safety monitor's speed
        limits apply.
        """
        goal = self._clamp_depth(goal)
        orientation = self.setpoint[:3, :3]
        tip_position_m = transform_points(self.setpoint, self._tip_m)
        rotation_vector = compute_rotation_vector(orientation.T @ goal[:3, :3])
        translation_m = transform_points(goal, self._tip_m) - tip_position_m
        rotation_deg = math.degrees(math.hypot(*rotation_vector))
        translation_um = math.hypot(*translation_m) * 1e6
        if rotation_deg < _MIN_ROTATION_DEG and translation_um < _MIN_TRANSLATION_UM:
            return self.settled_s == math.inf

        limits = self._workspace.limits
        period_s = min(now_s - self._last_step_s, MAX_STEP_PERIOD_S)
        speed_um_s = SPEED_FRACTION * limits.max_tip_mm_s * 1000
        if not is_following:
            speed_um_s = min(speed_um_s, self._compute_configured_speed_um_s(orientation.T @ translation_m))
        step_um = min(translation_um, speed_um_s * period_s, self._allowed_translation_um)
        step_deg = min(rotation_deg, SPEED_FRACTION * limits.max_turn_deg_s * period_s, self._allowed_rotation_deg)
        next_orientation = orientation @ make_rotation_matrix(rotation_vector * (step_deg and step_deg / rotation_deg))
        next_tip_m = tip_position_m + translation_m * (step_um and step_um / translation_um)
        self.setpoint = self._clamp_depth(make_pose_about_tip(next_orientation, self._tip_m, next_tip_m))
        self._allowed_translation_um -= step_um
        self._allowed_rotation_deg -= step_deg
        self._last_step_s = now_s
        self.settled_s = math.inf
        return True

    def _compute_configured_speed_um_s(self, direction: Array) -> float:
        """Return the speed along `direction`, in the platform frame, that approach_um_s and slide_mm_s allow."""
        approach_fraction = float(direction @ self._forward) / max(math.hypot(*direction), 1e-15)
        slide_fraction = math.sqrt(max(0.0, 1 - approach_fraction**2))
        slowness = max(approach_fraction / self._config.approach_um_s, slide_fraction / self._config.slide_mm_s / 1000)
        return 1 / slowness if slowness > 0 else math.inf

    def _clamp_depth(self, pose: Array) -> Array:
        excess_um = -self._workspace.compute_remaining_depth_um(pose)
        if excess_um <= 0:
            return pose
        return make_transform(translation=-self._workspace.forward * excess_um * 1e-6) @ pose
