"""The driver's topics and services, under CRTK's names. The hardware and simulator nodes derive from it."""

import time
from collections.abc import Callable
from functools import partial

from diagnostic_msgs.msg import DiagnosticStatus
from geometry_msgs.msg import PoseStamped
from pclenav.action import Home
from pclenav.msg import DriverState
from pclenav.srv import Enable
from std_msgs.msg import String
from std_srvs.srv import Trigger

from pclenav_ros.errors import ErrorCode, PclenavError
from pclenav_ros.messages.decode import decode_pose, stamp_to_nanoseconds, stamp_to_seconds
from pclenav_ros.messages.encode import get_error_fields
from pclenav_ros.messages.pose_cdr import serialize_pose
from pclenav_ros.messages.topics import (
    DRIVER_STATE_TOPIC,
    ENABLE_SESSION_SERVICE,
    HOME_ACTION,
    MEASURED_POSE_TOPIC,
    OPERATING_STATE_TOPIC,
    SERVO_TOPIC,
    SETPOINT_TOPIC,
    STATE_COMMAND_TOPIC,
    get_driver_service,
)
from pclenav_ros.robot.config import RobotConfig, RobotState
from pclenav_ros.robot.driver import Driver, DriverStatus, OperatingState
from pclenav_ros.robot.safety_monitor import PoseCommand
from pclenav_ros.robot.smarpod.interface import SmarPod
from pclenav_ros.ros.crtk import CrtkInterface, is_crtk_installed
from pclenav_ros.ros.goal_server import GoalServer
from pclenav_ros.ros.home_action import HomeTask
from pclenav_ros.ros.node import PclenavNode
from pclenav_ros.ros.qos import LATCHED_QOS, make_sensor_qos
from pclenav_ros.ros.robot_state import encode_driver_state, encode_operating_state
from pclenav_ros.ros.robot_tf import RobotTfPublisher
from pclenav_ros.timestamps import check_timestamp_age

_POLL_PERIOD_S = 0.01
_STOP_COMMANDS = ("disable", "pause")
_CRTK_START_COMMANDS = ("enable", "resume", "home")


class DriverNode(PclenavNode):
    def __init__(self) -> None:
        super().__init__("smarpod_driver")

    def start_driver(self, open_device: Callable[[], SmarPod], config: RobotConfig, rig: str) -> None:
        self._config = config
        self._rig = rig
        self._session_id = time.time_ns()
        self._published_key: tuple[DriverStatus, int] | None = None
        self._measured_publisher = self.create_publisher(PoseStamped, MEASURED_POSE_TOPIC, 10)
        self._setpoint_publisher = self.create_publisher(PoseStamped, SETPOINT_TOPIC, 10)
        self._state_publisher = self.create_publisher(DriverState, DRIVER_STATE_TOPIC, LATCHED_QOS)
        self._operating_state_publisher = self.create_publisher(DiagnosticStatus, OPERATING_STATE_TOPIC, LATCHED_QOS)
        servo_subscription = self.create_monitored_subscription(
            PoseStamped, SERVO_TOPIC, self._on_command, make_sensor_qos(), expected=False
        )
        self._servo_topic = servo_subscription.topic_name
        self.create_subscription(String, STATE_COMMAND_TOPIC, self._on_state_command, make_sensor_qos(10))
        self._request_handlers: dict[str, Callable[[], None]] = {
            "enable": self._enable_driver,
            "disable": lambda: self._driver.disable(),
            "pause": lambda: self._driver.pause(),
            "resume": lambda: self._driver.resume(self.get_time_s(), time.monotonic()),
            "home": lambda: self._driver.home(),
            "reset_depth": lambda: self._driver.reset_depth(),
        }
        for name in self._request_handlers:
            self.create_service(Trigger, get_driver_service(name), partial(self._on_request, name))
        self.create_service(Enable, ENABLE_SESSION_SERVICE, self._on_enable_request)
        GoalServer(self).add_action(Home, HOME_ACTION, lambda _: HomeTask(self._driver))
        self._tf_publisher = RobotTfPublisher(self, config, rig)
        self._crtk = CrtkInterface(self, self._on_crtk_command) if is_crtk_installed() else None
        self.create_steady_timer(_POLL_PERIOD_S, self._poll_driver)
        self._driver = Driver(open_device, config, config, config.base_frame)  # last, so that it gets closed

    def destroy_node(self) -> None:
        self._driver.close()
        if self._crtk:
            self._crtk.close()
        super().destroy_node()

    def _poll_driver(self) -> None:
        if self._crtk:
            self._crtk.poll_commands()
        stamp_ns = self.get_time_ns()
        if (pose := self._driver.poll_device(time.monotonic())) is not None:
            self._measured_publisher.publish(serialize_pose(pose, self._config.base_frame, stamp_ns))
            self._tf_publisher.publish_pose(pose, stamp_ns)
        self._publish_state()

    def _on_command(self, message: PoseStamped) -> bool:
        publishers = self.get_publishers_info_by_topic(self._servo_topic)
        publisher_ids = frozenset(bytes(publisher.endpoint_gid) for publisher in publishers)
        command = PoseCommand(
            decode_pose(message.pose), message.header.frame_id, stamp_to_seconds(message.header.stamp), publisher_ids
        )
        is_accepted = self._driver.submit_command(command, self.get_time_s(), time.monotonic)
        if is_accepted and self._setpoint_publisher.get_subscription_count():
            stamp_ns = stamp_to_nanoseconds(message.header.stamp)
            self._setpoint_publisher.publish(serialize_pose(command.pose, command.frame_id, stamp_ns))
        self._publish_state()
        return is_accepted

    def _on_state_command(self, message: String) -> None:
        """Accept only commands that stop the robot, since a bag can replay a topic."""
        if message.data in _STOP_COMMANDS:
            self._execute_request(message.data)
        else:
            self.get_logger().warning(
                f"state_command accepts only {' and '.join(_STOP_COMMANDS)}; use the services for other requests",
                throttle_duration_sec=1.0,
            )

    def _on_crtk_command(self, command: str, stamp_s: float) -> None:
        """A command that can start motion needs a current stamp, which a replayed bag lacks."""
        status = self._driver.status
        is_redundant = (command == "home" and status.is_homed) or (
            command == "enable" and status.state is OperatingState.ENABLED
        )
        try:
            if command in _CRTK_START_COMMANDS:
                check_timestamp_age("state_command", stamp_s, self.get_time_s(), self._config.silence_s)
            elif command not in _STOP_COMMANDS:
                commands = ", ".join((*_STOP_COMMANDS, *_CRTK_START_COMMANDS))
                raise PclenavError(ErrorCode.BAD_MESSAGE, f"The command is {command[:40]!r}; use one of {commands}.")
            if not is_redundant and (error := self._execute_request(command)):
                raise error
        except PclenavError as error:
            self.get_logger().warning(f"state_command ignored: {error}", throttle_duration_sec=1.0)
        self._publish_crtk_state()  # a client waits for a state after each command

    def _on_request(self, name: str, _: Trigger.Request, response: Trigger.Response) -> Trigger.Response:
        error = self._execute_request(name)
        response.success = error is None
        response.message = str(error or f"{self._driver.status.state.value} {self._session_id}")
        return response

    def _on_enable_request(self, _: Enable.Request, __: Enable.Response) -> Enable.Response:
        error = self._execute_request("enable")
        state = encode_driver_state(self._get_state(), self.make_header(self._config.base_frame))
        return Enable.Response(success=error is None, state=state, **get_error_fields(error))

    def _execute_request(self, name: str) -> PclenavError | None:
        try:
            self._request_handlers[name]()
        except PclenavError as error:
            return error
        finally:
            self._publish_state()
        return None

    def _enable_driver(self) -> None:
        self._driver.enable(self.get_time_s(), time.monotonic())
        self._session_id = max(self._session_id + 1, time.time_ns())

    def _get_state(self) -> RobotState:
        return RobotState(self._driver.status, self._rig, self._config, self._session_id)

    def _publish_state(self) -> None:
        if (key := (self._driver.status, self._session_id)) == self._published_key:
            return
        self._published_key = key
        state = self._get_state()
        self._state_publisher.publish(encode_driver_state(state, self.make_header(self._config.base_frame)))
        self._operating_state_publisher.publish(encode_operating_state(state))
        self._publish_crtk_state()
        status = state.status
        homing_text = ", referencing" if status.is_busy else "" if status.is_homed else ", not referenced"
        self.set_diagnostic_status(status.state.value + homing_text, status.fault, is_error=status.fault is not None)

    def _publish_crtk_state(self) -> None:
        if self._crtk:
            self._crtk.publish_status(self._driver.status, self.make_header(""))
