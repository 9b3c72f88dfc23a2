"""One arming of the controller's node, and the messages that describe it."""

from dataclasses import dataclass

import numpy as np
from geometry_msgs.msg import PointStamped
from pclenav.msg import TiltError

from pclenav_ros.control.runner import ControllerRunner
from pclenav_ros.control.states import ControllerState, ControlOutput
from pclenav_ros.errors import ErrorCode, PclenavError
from pclenav_ros.geometry.transforms import Array
from pclenav_ros.messages.decode import decode_vector
from pclenav_ros.robot.config import RobotState
from pclenav_ros.robot.frames import OPTICAL_FRAME, resolve_robot_frame
from pclenav_ros.robot.safety_monitor import WorkspaceLimits
from pclenav_ros.ros.convert import message_factory
from pclenav_ros.ros.node import PclenavNode
from pclenav_ros.ros.robot_tf import get_base_frame
from pclenav_ros.tilt.estimate import TiltEstimate


@dataclass
class Arming:
    node: PclenavNode
    runner: ControllerRunner
    robot: RobotState
    workspace: WorkspaceLimits
    measured_pose: Array
    output: ControlOutput | None = None  # of the last cycle; None from a change of goal until the next cycle
    disarm_cause: PclenavError | None = None

    @property
    def state(self) -> ControllerState:
        return self.output.state if self.output else ControllerState.MEASURING

    def check_armed(self) -> None:
        if self.disarm_cause:
            raise self.disarm_cause

    def set_goal(self, target: PointStamped) -> None:
        """Start a translation. Raises PclenavError, and changes nothing, for another frame or beyond the limits."""
        base_frame = self.robot.settings.base_frame
        tf_frame = get_base_frame(self.robot.settings, self.robot.rig, self.node.get_namespace())
        if target.header.frame_id not in (base_frame, tf_frame):
            raise PclenavError(
                ErrorCode.WRONG_FRAME, f"The goal's frame_id is {target.header.frame_id!r}; use {base_frame!r}."
            )
        self.runner.set_goal(decode_vector(target.point), self.node.get_time_s())
        self.output = None

    def cancel_goal(self) -> None:
        if not self.disarm_cause:
            self.runner.cancel_motion(self.node.get_time_s())
            self.output = None

    def compute_lateral_distance_m(self, point_m: Array) -> float:
        """Return the distance from the measured tip to `point_m`, perpendicular to the probe's axis at arming."""
        offset_m = point_m - self.workspace.locate_tip(self.measured_pose)
        return float(np.linalg.norm(np.cross(offset_m, self.workspace.forward)))

    def make_tip_message(self) -> PointStamped:
        point = message_factory.make_point(self.workspace.locate_tip(self.measured_pose))
        return PointStamped(header=self.node.make_header(self.robot.settings.base_frame), point=point)

    def get_estimate(self) -> TiltEstimate:
        """Return the filtered tilt and gap, or the cause of disarming."""
        if self.disarm_cause:
            return TiltEstimate(error=self.disarm_cause)
        return TiltEstimate(*self.runner.controller.get_estimate())


def make_estimate_message(node: PclenavNode, estimate: TiltEstimate) -> TiltError:
    header = node.make_header(resolve_robot_frame(OPTICAL_FRAME, node.get_namespace()))
    return message_factory.make_tilt_error(estimate, header)
