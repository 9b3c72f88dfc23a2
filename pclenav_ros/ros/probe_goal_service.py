"""The service logbook/probe_goal, which sends the probe over a point of the scan."""

import math
import time
from collections.abc import Callable
from functools import lru_cache

import numpy as np
from geometry_msgs.msg import PointStamped
from pclenav.msg import ControllerState, Verification
from pclenav.srv import ProbeGoal

from pclenav_ros.anatomy.landmarks import MAX_COORDINATE_MM, PointsByName
from pclenav_ros.errors import ErrorCode, PclenavError
from pclenav_ros.formats.case import read_face
from pclenav_ros.geometry.transforms import Array, transform_points
from pclenav_ros.geometry.units import M_PER_MM, M_PER_UM, MM_PER_M
from pclenav_ros.messages.decode import decode_vector
from pclenav_ros.messages.topics import CONTROLLER_STATE_TOPIC, PROBE_GOAL_SERVICE, TIP_GOAL_TOPIC, VERIFICATION_TOPIC
from pclenav_ros.names import find_name
from pclenav_ros.navigation.biopsy_sampler import BiopsySampler
from pclenav_ros.navigation.captures import Event
from pclenav_ros.navigation.probe_goal import ProbeReach, plan_probe_goal
from pclenav_ros.records.store import find_case
from pclenav_ros.robot.config import RobotState
from pclenav_ros.robot.driver import OperatingState
from pclenav_ros.ros.convert import message_factory
from pclenav_ros.ros.node import PclenavNode
from pclenav_ros.ros.qos import LATCHED_QOS


class ProbeGoalService:
    """Its node passes on the robot's poses. The controller and the safety monitor check each goal again."""

    def __init__(self, node: PclenavNode, sampler: BiopsySampler, log_event: Callable[[Event], None]) -> None:
        self._node = node
        self._sampler = sampler
        self._log_event = log_event
        self._robot: RobotState | None = None
        self._pose = np.eye(4)  # base_from_platform, in meters
        self._arming_pose = np.eye(4)
        self._is_armed = False
        self._verification = Verification()
        self._goal_publisher = node.create_publisher(PointStamped, TIP_GOAL_TOPIC, 1)
        node.create_subscription(ControllerState, CONTROLLER_STATE_TOPIC, self._on_controller_state, LATCHED_QOS)
        node.create_subscription(Verification, VERIFICATION_TOPIC, self._on_verification, LATCHED_QOS)
        node.create_service(ProbeGoal, PROBE_GOAL_SERVICE, self._on_request)

    def on_robot_pose(self, robot: RobotState, pose: Array) -> None:
        is_same_session = self._robot is not None and self._robot.session_id == robot.session_id
        if not is_same_session or robot.status.state not in (OperatingState.ENABLED, OperatingState.PAUSED):
            self._arming_pose = pose
        self._robot = robot
        self._pose = pose

    def _on_controller_state(self, message: ControllerState) -> None:
        self._is_armed = message.state != ControllerState.STATE_DISARMED

    def _on_verification(self, message: Verification) -> None:
        self._verification = message

    def _on_request(self, request: ProbeGoal.Request, response: ProbeGoal.Response) -> ProbeGoal.Response:
        unknown = [math.nan] * 3
        response.goal = message_factory.make_point(unknown)
        response.depth = math.nan
        response.error_bound = math.nan
        response.base_translation = message_factory.make_vector(unknown)
        response.base_translation_in_image = message_factory.make_vector(unknown)
        try:
            response.message = self._execute_request(request, response)
            response.success = True
        except PclenavError as error:
            response.message = str(error)
        self._node.get_logger().info(f"probe_goal: {response.message}")
        return response

    def _execute_request(self, request: ProbeGoal.Request, response: ProbeGoal.Response) -> str:
        """Fill in the numbers of `response`, send the goal if requested, and return the response's message."""
        point_in_image_mm = self._resolve_point_mm(request)
        point = self._sampler.locate_image_point(point_in_image_mm, self._node.get_time_s(), time.monotonic())
        assert self._robot  # the sampler has found a current pose of the robot
        settings = self._robot.settings
        reach = ProbeReach(
            MM_PER_M * transform_points(self._pose, settings.tip_m),
            MM_PER_M * transform_points(self._arming_pose, settings.tip_m),
            self._arming_pose[:3, :3] @ settings.forward,
            settings.max_excursion_um * M_PER_UM * MM_PER_M,
        )
        goal = plan_probe_goal(point, reach)
        response.goal = message_factory.make_point(goal.goal_mm * M_PER_MM)
        response.depth = goal.depth_mm * M_PER_MM
        response.error_bound = point.bound_mm * M_PER_MM
        response.base_translation = message_factory.make_vector(goal.base_translation_mm * M_PER_MM)
        response.base_translation_in_image = message_factory.make_vector(goal.base_translation_in_image_mm * M_PER_MM)
        if goal.error:
            raise goal.error
        if request.move:
            self._check_ready_to_move()
            self._log_event({"event": "probe_goal", "place_mm": point_in_image_mm.tolist(), "bound_mm": point.bound_mm})
            header = self._node.make_header(settings.base_frame)
            self._goal_publisher.publish(PointStamped(header=header, point=response.goal))
        return (
            f"{'sent' if request.move else 'in reach'}, {math.dist(goal.goal_mm, reach.tip_mm):.2f} mm from the tip; "
            f"the point is within {point.bound_mm:.1f} mm of the goal's line"
        )

    def _resolve_point_mm(self, request: ProbeGoal.Request) -> Array:
        if not request.target:
            position_mm = MM_PER_M * decode_vector(request.position)
            if not (np.abs(position_mm) < MAX_COORDINATE_MM).all():
                raise PclenavError(ErrorCode.NOT_FINITE, f"'position' is {position_mm} mm; give a point of the scan.")
            return position_mm
        case_sha256 = self._sampler.registration.case_sha256
        targets = _read_targets(case_sha256) if case_sha256 else {}
        if not (name := find_name(request.target, targets)):
            raise PclenavError(
                ErrorCode.UNKNOWN_LANDMARK,
                f"There is no target {request.target!r}; the targets are: {', '.join(targets) or 'none':.500}.",
            )
        return targets[name]

    def _check_ready_to_move(self) -> None:
        if self._verification.requested:
            raise PclenavError(ErrorCode.CHECK_NEEDED, "A verification is requested; verify before moving the probe.")
        if not (self._is_armed and self._goal_publisher.get_subscription_count()):
            raise PclenavError(ErrorCode.DISARMED, "Arm the controller first.")


@lru_cache(maxsize=1)
def _read_targets(case_sha256: str) -> PointsByName:
    return read_face(find_case(case_sha256))[1]
