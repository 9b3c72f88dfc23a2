"""The setpoint of one arming, with the frames that were exposed while the stage was at rest on it."""

import math

from pclenav_ros.geometry.transforms import Array
from pclenav_ros.robot.setpoint_interpolator import SetpointInterpolator
from pclenav_ros.tilt.estimate import TiltEstimate

SETTLED_FRAME_COUNT = 2


class StageMotion:
    def __init__(self, interpolator: SetpointInterpolator) -> None:
        self._interpolator = interpolator
        self.last_step_s = -math.inf
        self.settled_frames: list[TiltEstimate] = []  # the newest SETTLED_FRAME_COUNT

    @property
    def setpoint(self) -> Array:
        return self._interpolator.setpoint

    @property
    def is_settled(self) -> bool:
        return len(self.settled_frames) == SETTLED_FRAME_COUNT

    def on_pose(self, base_from_platform: Array, stamp_s: float) -> None:
        self._interpolator.on_pose(base_from_platform, stamp_s)

    def on_frame(self, estimate: TiltEstimate, stamp_s: float) -> None:
        if stamp_s >= self._interpolator.settled_s:
            self.settled_frames = [*self.settled_frames, estimate][-SETTLED_FRAME_COUNT:]

    def is_ready(self, now_s: float) -> bool:
        """Return whether the next step may start."""
        return self._interpolator.is_ready(now_s)

    def step_toward(self, goal: Array, now_s: float, is_following: bool = False) -> bool:
        """Advance the setpoint by one step. Returns False once the stage is at `goal`."""
        has_moved = self._interpolator.step_toward(goal, now_s, is_following)
        if has_moved:
            self.last_step_s = now_s
            self.settled_frames = []
        return has_moved
