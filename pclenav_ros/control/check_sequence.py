"""The motion of one check: at each requested gap, one frame at the initial orientation and one after a dither."""

import math

import numpy as np

from pclenav_ros.control.check import FRAMES_PER_LEVEL, CheckRequest
from pclenav_ros.control.check_frame import CheckFrame
from pclenav_ros.control.rig_response import RigResponse
from pclenav_ros.control.stage_motion import StageMotion
from pclenav_ros.control.tissue_plane import TissuePlane
from pclenav_ros.geometry.transforms import Array
from pclenav_ros.robot.probe_geometry import ProbeMount
from pclenav_ros.robot.safety_monitor import WorkspaceLimits
from pclenav_ros.tilt.estimate import TiltEstimate

DITHER_DEG = 0.95  # four steps of the default max_step_deg


class CheckPlan:
    """The poses and the acquired frames of one check, which starts at `start_pose`."""

    def __init__(
        self,
        mount: ProbeMount,
        response: RigResponse,
        workspace: WorkspaceLimits,
        start_pose: Array,
        clear_depth_um: float = 0.0,
        can_approach: bool = True,
    ) -> None:
        self._mount = mount
        self._response = response
        self._dither_deg = choose_dither_deg(mount, start_pose, workspace.arming_pose)
        self._clear_depth_um = clear_depth_um
        self.start_pose = start_pose
        self.frames: list[CheckFrame] = []
        remaining_depth_um = min(map(workspace.compute_remaining_depth_um, self.compute_level_poses(0.0)))
        self._min_gap_offset_um = -remaining_depth_um if can_approach else 0.0

    def compute_level_poses(self, gap_offset_um: float) -> list[Array]:
        """Return the next level's two poses. Their order alternates, which saves one rotation for each level."""
        pose = self._mount.retract_pose(self.start_pose, gap_offset_um)
        poses = [pose, self._mount.offset_pose(pose, -self._mount.compute_alignment_rotation(self._dither_deg))]
        return poses[::-1] if len(self.frames) // FRAMES_PER_LEVEL % 2 else poses

    def add_frame(self, estimate: TiltEstimate, pose: Array) -> None:
        offset = TissuePlane.from_observation(self._mount, self.start_pose, np.zeros(3)).predict_observation(pose)
        self.frames.append(CheckFrame(estimate, offset, self.frames[-1] if self.frames else None))

    def make_request(self) -> CheckRequest:
        return CheckRequest(tuple(self.frames), self._min_gap_offset_um, self._clear_depth_um, self._response)


class CheckSequence:
    """Moves through the levels of `plan` without blocking."""

    def __init__(self, plan: CheckPlan, motion: StageMotion) -> None:
        self.plan = plan
        self._motion = motion
        self.start_level(0.0)

    def start_level(self, gap_offset_um: float) -> None:
        self._waypoints = self.plan.compute_level_poses(gap_offset_um)

    def advance_level(self, now_s: float) -> CheckRequest | None:
        """Make one step or take one frame. Returns the request once the level is complete."""
        while self._waypoints:
            if self._motion.step_toward(self._waypoints[0], now_s) or not self._motion.settled_frames:
                return None
            self.plan.add_frame(self._motion.settled_frames[-1], self._motion.setpoint)
            del self._waypoints[0]
        return self.plan.make_request()


def choose_dither_deg(mount: ProbeMount, pose: Array, arming_pose: Array) -> Array:
    """Return a change of tilt that rotates the probe toward `arming_pose`, away from the workspace limit."""
    direction = mount.axes[:2] @ pose[:3, :3].T @ arming_pose[:3, :3] @ mount.forward
    size = math.hypot(*direction)
    return DITHER_DEG * (direction / size if size > math.radians(DITHER_DEG) else np.array([1.0, 0.0]))
