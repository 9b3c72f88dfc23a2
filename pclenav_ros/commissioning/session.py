"""Blocking robot operations for one arming, on a live rig or a simulated one."""

from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import Executor
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from pclenav_ros.control.check import CheckRequest, CheckResult, NextLevel, evaluate_check
from pclenav_ros.control.check_sequence import CheckPlan
from pclenav_ros.control.config import ControllerConfig
from pclenav_ros.control.controller import PivotController
from pclenav_ros.control.rig_response import RigResponse
from pclenav_ros.control.runner import ControllerRunner
from pclenav_ros.control.stage_motion import SETTLED_FRAME_COUNT, StageMotion
from pclenav_ros.control.states import ControllerState, ControlOutput
from pclenav_ros.errors import ErrorCode, PclenavError
from pclenav_ros.geometry.transforms import Array
from pclenav_ros.microscopy.duplicate_frames import is_same_image, make_frozen_video_error
from pclenav_ros.robot.probe_geometry import ProbeMount, ProbeTip
from pclenav_ros.robot.safety_monitor import WorkspaceLimits
from pclenav_ros.robot.setpoint_interpolator import SetpointInterpolator
from pclenav_ros.tilt.estimate import TiltEstimate

_FRAME_TIMEOUT_S = 1.0
_SATURATION_TIMEOUT_S = 3.0  # a viewer's automatic contrast recovers within this time
_POSE_HISTORY_LENGTH = 5000
_FRAME_HISTORY_LENGTH = 200


class RobotTask(Protocol):
    def on_pose(self, base_from_platform: Array, stamp_s: float) -> None: ...

    def on_frame(self, estimate: TiltEstimate, stamp_s: float, now_s: float) -> None: ...

    def compute_output(self, now_s: float) -> ControlOutput: ...


class RobotLink(Protocol):
    """An enabled driver and a source of frames."""

    @property
    def workspace(self) -> WorkspaceLimits: ...

    @property
    def executor(self) -> Executor: ...

    @property
    def now_s(self) -> float: ...

    def run_cycle(self, task: RobotTask) -> ControlOutput:
        """Wait briefly, pass new poses and frames to `task`, and send its setpoint. Raises the driver's faults."""


@dataclass(frozen=True)
class MotionRecording:
    poses: list[tuple[float, Array]]  # stamp and measured base_from_platform
    images: list[tuple[float, Array]]  # stamp and pcle/field image


class _WaypointTask:
    """Moves to `waypoint` and holds it."""

    def __init__(self, interpolator: SetpointInterpolator, now_s: float) -> None:
        self.motion = StageMotion(interpolator)
        self.waypoint = interpolator.setpoint
        self.has_arrived = False
        self.poses: deque[tuple[float, Array]] = deque(maxlen=_POSE_HISTORY_LENGTH)
        self.images: deque[tuple[float, Array]] = deque(maxlen=_FRAME_HISTORY_LENGTH)
        self._frame = TiltEstimate()
        self._frame_stamp_s = now_s
        self._unsaturated_stamp_s = now_s
        self._last_error: PclenavError | None = None

    def on_pose(self, base_from_platform: Array, stamp_s: float) -> None:
        self.poses.append((stamp_s, base_from_platform))
        self.motion.on_pose(base_from_platform, stamp_s)

    def on_frame(self, estimate: TiltEstimate, stamp_s: float, now_s: float) -> None:
        if estimate.fov_image is None:
            self._last_error = estimate.error or PclenavError(
                ErrorCode.STALE_INPUT, "The tilts arrive without pcle/field."
            )
        elif is_same_image(estimate.fov_image, self._frame.fov_image):
            self._last_error = make_frozen_video_error()
        elif stamp_s > self._frame_stamp_s:
            self._last_error = None
            self._frame = estimate
            self._frame_stamp_s = stamp_s
            self.images.append((stamp_s, estimate.fov_image))
            if not estimate.is_saturated:
                self._unsaturated_stamp_s = stamp_s
                self.motion.on_frame(estimate, stamp_s)

    def compute_output(self, now_s: float) -> ControlOutput:
        if abs(now_s - self._frame_stamp_s) > _FRAME_TIMEOUT_S:
            raise self._last_error or PclenavError(
                ErrorCode.STALE_INPUT,
                f"No usable frame arrived for {_FRAME_TIMEOUT_S:g} s. Check that the video is live and stamped with "
                "the current time.",
            )
        if self._frame.error and now_s - self._unsaturated_stamp_s > _SATURATION_TIMEOUT_S:
            raise self._frame.error
        if self.motion.is_ready(now_s):
            self.has_arrived = not self.motion.step_toward(self.waypoint, now_s)
        return ControlOutput(ControllerState.MEASURING, self.motion.setpoint)


class RobotSession:
    """Every method keeps sending setpoints while it blocks. Pass any slow computation to `compute_in_background`."""

    def __init__(self, link: RobotLink, config: ControllerConfig) -> None:
        self._link = link
        self._probe: ProbeTip = link.workspace.probe
        self.workspace = link.workspace
        self.config = config
        self._task = self._create_task(self.workspace.arming_pose, config)

    @property
    def setpoint(self) -> Array:
        return self._task.motion.setpoint

    @property
    def now_s(self) -> float:
        return self._link.now_s

    def apply_calibration(self, mount: ProbeMount, response: RigResponse) -> None:
        """Rotate about the tip of `mount` from now on, and wait out the video delay of `response`."""
        self._probe = mount
        self.config = self.config.extend_settle_time(response)
        self._task = self._create_task(self.setpoint, self.config)

    def move_to(self, pose: Array) -> None:
        """Move to `pose`, or as near to it as max_depth_um allows."""
        self._task.waypoint = pose
        self._task.has_arrived = False
        self._run_until(lambda: self._task.has_arrived)

    def acquire_frames(self, pose: Array, frame_count: int = SETTLED_FRAME_COUNT) -> list[TiltEstimate]:
        """Move to `pose`, and return up to SETTLED_FRAME_COUNT frames that have an image and were exposed there."""
        self.move_to(pose)
        self._run_until(lambda: len(self._task.motion.settled_frames) >= frame_count)
        return self._task.motion.settled_frames[-frame_count:]

    def acquire_image(self, pose: Array) -> Array:
        """Return the mean of the pcle/field images of `acquire_frames`."""
        return np.array([frame.fov_image for frame in self.acquire_frames(pose)], np.float32).mean(0)

    def acquire_level(self, plan: CheckPlan, gap_offset_um: float) -> CheckRequest:
        for pose in plan.compute_level_poses(gap_offset_um):
            plan.add_frame(self.acquire_frames(pose, frame_count=1)[0], self.setpoint)
        return plan.make_request()

    def run_check(self, plan: CheckPlan) -> CheckResult | PclenavError:
        """Acquire levels until the check ends. After a failure the probe is back at the start."""
        outcome = self.compute_in_background(evaluate_check, self.acquire_level(plan, 0.0))
        while isinstance(outcome, NextLevel):
            outcome = self.compute_in_background(evaluate_check, self.acquire_level(plan, outcome.gap_offset_um))
        if isinstance(outcome, PclenavError):
            self.move_to(plan.start_pose)
        return outcome

    def record_path(self, waypoints: Sequence[Array], speed_mm_s: float) -> MotionRecording:
        """Return every pose and image of a continuous lateral move through `waypoints`."""
        self._task = self._create_task(self.setpoint, self.config.model_copy(update={"slide_mm_s": speed_mm_s}))
        for waypoint in waypoints:
            self.move_to(waypoint)
        recording = MotionRecording(list(self._task.poses), list(self._task.images))
        self._task = self._create_task(self.setpoint, self.config)
        return recording

    def compute_in_background[**P, T](self, function: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
        future = self._link.executor.submit(function, *args, **kwargs)
        self._run_until(future.done)
        return future.result()

    def run_controller(self, mount: ProbeMount, response: RigResponse, timeout_s: float) -> ControlOutput:
        """Run the alignment controller from the current pose until it rests or `timeout_s` has passed."""
        config = self.config.model_copy(update={"follow_motion": False})
        controller = PivotController(mount, response, config, self.workspace, self.setpoint, self.now_s)
        runner = ControllerRunner(controller, self._link.executor)
        deadline_s = self.now_s + timeout_s
        output = ControlOutput(ControllerState.MEASURING, self.setpoint)
        try:
            while not output.is_resting and self.now_s < deadline_s:
                output = self._link.run_cycle(runner)
        finally:
            self._task = self._create_task(output.setpoint, self.config)
        return output

    def _create_task(self, setpoint: Array, config: ControllerConfig) -> _WaypointTask:
        return _WaypointTask(SetpointInterpolator(self._probe, self.workspace, config, setpoint), self.now_s)

    def _run_until(self, is_done: Callable[[], bool]) -> None:
        while not is_done():
            self._link.run_cycle(self._task)


type OpenSession = Callable[[], AbstractContextManager[RobotSession]]  # each call begins a new arming
