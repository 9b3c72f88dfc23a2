"""Runs a controller: evaluates its checks in the background, and journals its inputs for a replay."""

from collections.abc import Callable, Mapping
from concurrent.futures import Executor, Future
from typing import Any

import numpy as np

from pclenav_ros.control.check import CheckOutcome
from pclenav_ros.control.config import ControllerConfig
from pclenav_ros.control.controller import PivotController
from pclenav_ros.control.rig_response import RigResponse
from pclenav_ros.control.scanning.request import ScanRequest
from pclenav_ros.control.states import ControlOutput
from pclenav_ros.geometry.transforms import Array
from pclenav_ros.robot.probe_geometry import ProbeMount, ProbeTip
from pclenav_ros.robot.safety_monitor import SafetyConfig, WorkspaceLimits
from pclenav_ros.tilt.estimate import TiltEstimate

type RecordEntry = Callable[[list[Any]], None]  # takes the entry's type, a time in seconds, and JSON values


class ControllerRunner:
    """The journal identifies poses and frames by their stamps, since a bag holds the messages."""

    def __init__(self, controller: PivotController, executor: Executor, record_entry: RecordEntry = lambda _: None):
        self.controller = controller
        self._executor = executor
        self._record_entry = record_entry
        self._evaluation: Future[CheckOutcome] | None = None

    def on_pose(self, base_from_platform: Array, stamp_s: float) -> None:
        self._record_entry(["pose", stamp_s])
        self.controller.on_pose(base_from_platform, stamp_s)

    def on_frame(self, estimate: TiltEstimate, stamp_s: float, now_s: float) -> None:
        self._record_entry(["frame", stamp_s, now_s, estimate.fov_image is not None])
        self.controller.on_frame(estimate, stamp_s, now_s)

    def set_goal(self, tip_in_base_m: Array, now_s: float) -> None:
        self.controller.set_goal(tip_in_base_m)
        self._record_entry(["goal", now_s, tip_in_base_m.tolist()])

    def start_scan(self, request: ScanRequest, now_s: float) -> None:
        self.controller.start_scan(request, now_s)
        self._record_entry(["scan", now_s, request.model_dump(mode="json")])

    def cancel_motion(self, now_s: float) -> None:
        self.controller.cancel_motion(now_s)
        self._record_entry(["cancel", now_s])

    def compute_output(self, now_s: float) -> ControlOutput:
        if self._evaluation and self._evaluation.done():
            outcome = self._evaluation.result()
            self._evaluation = None
            self._record_entry(["check", now_s])
            self.controller.on_check_outcome(outcome)
        self._record_entry(["decide", now_s])
        output = self.controller.compute_output(now_s)
        if self.controller.pending_check and not self._evaluation:
            self._evaluation = self._executor.submit(self.controller.pending_check)
        return output


def start_controller(
    mount: ProbeMount,
    response: RigResponse,
    config: ControllerConfig,
    workspace: WorkspaceLimits,
    now_s: float,
    executor: Executor,
    record_entry: RecordEntry = lambda _: None,
) -> ControllerRunner:
    """Start a controller at the pose of arming, and journal what `restore_controller` needs."""
    arming = {
        "mount": mount.model_dump(mode="json"),
        "response": response.model_dump(mode="json"),
        "limits": workspace.limits.model_dump(mode="json", include=set(SafetyConfig.model_fields)),
        "pose": workspace.arming_pose.tolist(),
        "driver_probe": workspace.probe.model_dump(mode="json", include=set(ProbeTip.model_fields)),
        "used_depth_um": workspace.used_depth_um,
    }
    record_entry(["arm", now_s, arming])
    controller = PivotController(mount, response, config, workspace, workspace.arming_pose, now_s)
    return ControllerRunner(controller, executor, record_entry)


def restore_controller(now_s: float, arming: Mapping[str, Any], config: ControllerConfig) -> PivotController:
    """Return the controller that the values of an 'arm' entry describe."""
    mount = ProbeMount.parse(arming["mount"])
    probe = ProbeTip.parse(arming["driver_probe"]) if "driver_probe" in arming else mount
    pose = np.array(arming["pose"])
    workspace = WorkspaceLimits(probe, SafetyConfig.parse(arming["limits"]), pose, arming.get("used_depth_um", 0.0))
    return PivotController(mount, RigResponse.parse(arming["response"]), config, workspace, pose, now_s)
