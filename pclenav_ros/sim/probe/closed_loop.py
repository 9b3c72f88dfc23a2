"""The probe's closed loop in one process on a simulated clock: the library code of the nodes, without ROS."""

from collections import deque
from collections.abc import Callable
from concurrent.futures import Executor, Future
from pathlib import Path
from typing import Any

import numpy as np

from pclenav_ros.commissioning.procedure import commission_rig
from pclenav_ros.commissioning.record import CommissioningRecord
from pclenav_ros.commissioning.session import RobotSession, RobotTask
from pclenav_ros.control.config import ControllerConfig
from pclenav_ros.control.rig_response import RigResponse
from pclenav_ros.control.runner import ControllerRunner, RecordEntry, start_controller
from pclenav_ros.control.states import ControlOutput
from pclenav_ros.geometry.transforms import Array
from pclenav_ros.progress import ProgressCallback, ignore_progress
from pclenav_ros.robot.driver import Driver
from pclenav_ros.robot.probe_geometry import ProbeMount, ProbeTip
from pclenav_ros.robot.safety_monitor import PoseCommand, SafetyConfig, WorkspaceLimits
from pclenav_ros.robot.smarpod.interface import SIMULATED_RIG
from pclenav_ros.sim.probe.hexapod import SimulatedHexapod
from pclenav_ros.sim.probe.scene import ProbeTruth, Rig, Scene
from pclenav_ros.tilt.estimate import EstimateFunction, TiltEstimate

MOUNT = ProbeMount(tip_mm=(0, 0, 37.4), probe_axis=(0, 0, 1), image_right=(1, 0, 0), image_mirrored=False)
CYCLE_PERIOD_S = 0.01
_FRAME_PERIOD_S = 1 / 12
_COMPUTATION_LATENCY_S = 0.03  # of a check's evaluation
_BASE_FRAME = "base"
_PUBLISHERS = frozenset([b"workbench"])


class _SimulatedExecutor(Executor):
    """Computes at once, and completes the future after a latency on the simulated clock."""

    def __init__(self, get_time_s: Callable[[], float]) -> None:
        self._get_time_s = get_time_s
        self._pending: deque[tuple[float, Future[Any], Any]] = deque()

    def submit[**P, T](self, function: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs) -> Future[T]:
        future: Future[T] = Future()
        self._pending.append((self._get_time_s() + _COMPUTATION_LATENCY_S, future, function(*args, **kwargs)))
        return future

    def complete_due_futures(self) -> None:
        while self._pending and self._pending[0][0] <= self._get_time_s():
            _, future, result = self._pending.popleft()
            future.set_result(result)


class ClosedLoopSimulator:
    """A RobotLink. `probe` is the driver's configuration, and `rig` holds the ground truth."""

    def __init__(
        self,
        rig: Rig,
        estimate: EstimateFunction,
        probe: ProbeTip = MOUNT,
        limits: SafetyConfig | None = None,
        stage_speed_mm_s: float = 3.0,
    ) -> None:
        self.rig = rig
        self.now_s = 0.0
        self.pose = np.eye(4)
        self.estimate_at: Callable[[Array], TiltEstimate | None] = lambda pose: estimate(
            rig.render_image(pose, self.now_s)
        )
        self.estimator_latency_s = 0.02  # from an image's stamp to its estimate
        self.stage = SimulatedHexapod(lambda: self.now_s, stage_speed_mm_s / 1000)
        self.workspace = WorkspaceLimits(probe, limits or SafetyConfig(), self.pose)
        self.driver = Driver(lambda: self.stage, probe, self.workspace.limits, _BASE_FRAME)
        self.executor = _SimulatedExecutor(lambda: self.now_s)
        self.min_gap_um = self.truth.gap_um  # at any exposure so far
        self._next_exposure_s = 0.0
        self._frames_in_transit: deque[tuple[TiltEstimate, float]] = deque()

    @property
    def truth(self) -> ProbeTruth:
        return self.rig.compute_truth(self.pose, self.now_s)

    def enable_driver(self) -> None:
        """Begin a new arming at the current pose."""
        self.driver.disable()
        self.driver.enable(self.now_s, self.now_s)
        self.pose = self.stage.read_pose().to_transform()
        self.workspace = WorkspaceLimits(
            self.workspace.probe, self.workspace.limits, self.pose, self.driver.status.used_depth_um
        )

    def arm_controller(
        self,
        mount: ProbeMount,
        response: RigResponse,
        config: ControllerConfig,
        record_entry: RecordEntry = lambda _: None,
    ) -> ControllerRunner:
        self.enable_driver()
        return start_controller(mount, response, config, self.workspace, self.now_s, self.executor, record_entry)

    def open_session(self) -> RobotSession:
        self.enable_driver()
        return RobotSession(self, ControllerConfig())

    def commission_rig(self, on_progress: ProgressCallback = ignore_progress) -> CommissioningRecord:
        return commission_rig(self.open_session(), SIMULATED_RIG, "", on_progress)

    def run_cycle(self, task: RobotTask) -> ControlOutput:
        """Advance the clock by one period. Raises the task's errors and the driver's faults."""
        self.now_s += CYCLE_PERIOD_S
        if (pose := self.driver.poll_device(self.now_s)) is not None:
            self.pose = pose
        self._expose_image()
        self.executor.complete_due_futures()
        while self._frames_in_transit and self._frames_in_transit[0][1] + self.estimator_latency_s <= self.now_s + 1e-9:
            task.on_frame(*self._frames_in_transit.popleft(), self.now_s)
        task.on_pose(self.pose, self.now_s)
        output = task.compute_output(self.now_s)
        self.driver.submit_command(
            PoseCommand(output.setpoint, _BASE_FRAME, self.now_s, _PUBLISHERS), self.now_s, lambda: self.now_s
        )
        if fault := self.driver.status.fault:
            raise fault
        return output

    def _expose_image(self) -> None:
        if self.now_s < self._next_exposure_s:
            return
        self._next_exposure_s = max(self._next_exposure_s + _FRAME_PERIOD_S, self.now_s)
        self.min_gap_um = min(self.min_gap_um, self.truth.gap_um)
        if estimate := self.estimate_at(self.pose):
            self._frames_in_transit.append((estimate, self.now_s + self.rig.scene.video_delay_s))


def commission_microscope(
    microscope: Path, probe_seed: int, texture: Array | None, estimate: EstimateFunction, on_progress: ProgressCallback
) -> CommissioningRecord:
    """Commission one probe of a microscope file, on another site than the one with its own seed."""
    scene = Scene(seed=probe_seed + 1, probe_seed=probe_seed, microscope=microscope, start_tilt_deg=(0, 3))
    return ClosedLoopSimulator(Rig(MOUNT, scene, texture), estimate).commission_rig(on_progress)
