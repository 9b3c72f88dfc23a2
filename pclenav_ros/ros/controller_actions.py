"""The tasks behind the controller's actions."""

import math
import time
from typing import Any, Protocol

from pclenav.action import Align, MoveTip, ScanArea

from pclenav_ros.control.scanning.request import ScanProgress, ScanRequest
from pclenav_ros.control.states import ControllerState
from pclenav_ros.errors import ErrorCode, PclenavError
from pclenav_ros.geometry.units import M_PER_MM, MM_PER_M
from pclenav_ros.messages.decode import decode_vector
from pclenav_ros.ros.controller_arming import Arming, make_estimate_message
from pclenav_ros.ros.goal_server import GoalTask
from pclenav_ros.ros.node import PclenavNode
from pclenav_ros.tilt.estimate import TiltEstimate

_INPUT_WAIT_S = 10.0  # for inputs that are still starting, as after a launch or homing


class ArmingControl(Protocol):
    arming: Arming | None

    async def arm_controller(self) -> Arming: ...

    def disarm_controller(self, cause: PclenavError) -> None: ...


class AlignTask(GoalTask):
    def __init__(self, node: PclenavNode, control: ArmingControl, request: Align.Goal) -> None:
        if not 0 <= request.timeout < math.inf:
            raise PclenavError(
                ErrorCode.BAD_PARAMETER, f"'timeout' is {request.timeout}; give a time in seconds, or 0 for none."
            )
        self._node = node
        self._control = control
        self._timeout_s = request.timeout or math.inf
        self._start_s = time.monotonic()
        self._arming = control.arming
        self._arming_error: PclenavError | None = None
        self._is_stopped = False
        if self._arming:
            self._arming.cancel_goal()
        else:
            node.executor.create_task(self._arm_controller)

    def check_finished(self) -> bool:
        elapsed_s = time.monotonic() - self._start_s
        if error := self._arming_error:
            if error.code is not ErrorCode.STALE_INPUT or elapsed_s > min(_INPUT_WAIT_S, self._timeout_s):
                raise error
            self._arming_error = None
            self._node.executor.create_task(self._arm_controller)
        if arming := self._arming:
            arming.check_armed()
            if arming.state is ControllerState.ALIGNED:
                return True
            if arming.output and arming.output.warning and arming.state is ControllerState.UNVERIFIED:
                raise arming.output.warning
        if elapsed_s > self._timeout_s:
            error = PclenavError(ErrorCode.TIMED_OUT, f"The probe was not aligned within {self._timeout_s:g} s.")
            self._disarm_controller(error)
            raise error
        return False

    def stop_motion(self) -> None:
        self._disarm_controller(PclenavError(ErrorCode.DISARMED, "The alignment was canceled."))

    def get_feedback_fields(self) -> dict[str, Any]:
        state = self._arming.state if self._arming else ControllerState.DISARMED
        return {"state": state.value, **self.get_result_fields()}

    def get_result_fields(self) -> dict[str, Any]:
        error = self._arming_error or PclenavError(ErrorCode.DISARMED, "The controller is not armed yet.")
        estimate = self._arming.get_estimate() if self._arming else TiltEstimate(error=error)
        return {"estimate": make_estimate_message(self._node, estimate)}

    async def _arm_controller(self) -> None:
        try:
            if not self._is_stopped:
                self._arming = await self._control.arm_controller()
        except PclenavError as error:
            self._arming_error = error

    def _disarm_controller(self, cause: PclenavError) -> None:
        self._is_stopped = True
        if self._arming is None or self._arming is self._control.arming:
            self._control.disarm_controller(cause)


class MoveTipTask(GoalTask):
    def __init__(self, arming: Arming, request: MoveTip.Goal) -> None:
        self._arming = arming
        self._target_m = decode_vector(request.target.point)
        arming.set_goal(request.target)

    def check_finished(self) -> bool:
        self._arming.check_armed()
        if (output := self._arming.output) is None:
            return False
        if error := self._arming.runner.controller.goal_error:
            raise error
        if not self._arming.runner.controller.has_goal:
            return output.is_resting
        if output.warning and output.warning.code is ErrorCode.DEPTH_LIMIT:  # the translation waits for the gap
            self.stop_motion()
            raise output.warning
        return False

    def stop_motion(self) -> None:
        self._arming.cancel_goal()

    def get_feedback_fields(self) -> dict[str, Any]:
        distance_m = self._arming.compute_lateral_distance_m(self._target_m)
        return {"state": self._arming.state.value, "remaining_distance": distance_m, **self.get_result_fields()}

    def get_result_fields(self) -> dict[str, Any]:
        return {"tip": self._arming.make_tip_message()}


class ScanAreaTask(GoalTask):
    def __init__(self, arming: Arming, goal: ScanArea.Goal) -> None:
        size_mm = {"width_mm": goal.width * MM_PER_M, "height_mm": goal.height * MM_PER_M}
        request = ScanRequest.parse(size_mm | ({"pattern": goal.pattern} if goal.pattern else {}))
        self._arming = arming
        arming.runner.start_scan(request, arming.node.get_time_s())

    def check_finished(self) -> bool:
        progress = self._get_progress()
        if progress.is_active:
            self._arming.check_armed()
        elif progress.error:
            raise progress.error
        return not progress.is_active

    def stop_motion(self) -> None:
        self._arming.cancel_goal()

    def get_feedback_fields(self) -> dict[str, Any]:
        progress = self._get_progress()
        return {"progress": float(progress.path_fraction), "covered_fraction": float(progress.covered_fraction)}

    def get_result_fields(self) -> dict[str, Any]:
        progress = self._get_progress()
        return {
            "area": float(progress.area_mm2 * M_PER_MM**2),
            "duration": float(progress.seconds),
            "covered_fraction": float(progress.covered_fraction),
            "in_range_fraction": float(progress.in_range_fraction),
        }

    def _get_progress(self) -> ScanProgress:
        progress = self._arming.runner.controller.scan_progress
        assert progress is not None
        return progress
