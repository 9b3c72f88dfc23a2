"""A client of the driver: enables it, sends setpoints, and detects when it has stopped."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from geometry_msgs.msg import PoseStamped
from pclenav.msg import DriverState
from pclenav.srv import Enable
from std_srvs.srv import Trigger

from pclenav_ros.errors import ErrorCode, PclenavError
from pclenav_ros.geometry.transforms import Array
from pclenav_ros.messages.decode import decode_error, decode_pose, stamp_to_seconds
from pclenav_ros.messages.pose_cdr import serialize_pose
from pclenav_ros.messages.topics import (
    DRIVER_STATE_TOPIC,
    ENABLE_SESSION_SERVICE,
    MEASURED_POSE_TOPIC,
    SERVO_TOPIC,
    get_driver_service,
)
from pclenav_ros.robot.config import RobotState
from pclenav_ros.robot.driver import OperatingState
from pclenav_ros.robot.safety_monitor import WorkspaceLimits
from pclenav_ros.ros.node import PclenavNode
from pclenav_ros.ros.qos import LATCHED_QOS, make_sensor_qos
from pclenav_ros.ros.robot_state import decode_driver_state
from pclenav_ros.timestamps import check_timestamp_age

_RESPONSE_TIMEOUT_S = 1.0
_POSE_TIMEOUT_S = 0.5
_REPEATS_PER_TIMEOUT = 6  # of an unchanged setpoint, within the driver's silence_s


class DriverClient:
    """Publishes on servo_cp only between `acquire_control` and `release_control`: the driver allows one publisher."""

    def __init__(self, node: PclenavNode, on_pose: Callable[[Array, float], None]) -> None:
        self._node = node
        self._on_pose = on_pose
        self._state: RobotState | None = None
        self._pose = np.eye(4)
        self._pose_stamp_s = -math.inf
        self._setpoint_publisher: Any = None
        self._session_id = math.inf  # of the arming that this client controls
        self._last_setpoint = np.eye(4)
        self._last_sent_s = -math.inf
        self._enable_client = node.create_client(Enable, ENABLE_SESSION_SERVICE)
        self._disable_client = node.create_client(Trigger, get_driver_service("disable"))
        state_subscription = node.create_subscription(DriverState, DRIVER_STATE_TOPIC, self._on_state, LATCHED_QOS)
        self._state_topic = state_subscription.topic_name
        node.create_monitored_subscription(PoseStamped, MEASURED_POSE_TOPIC, self._on_measured_pose, make_sensor_qos())

    def get_robot_state(self) -> RobotState:
        """Return the driver's latest state. Raises PclenavError unless exactly one driver is running."""
        if self._state is None or not self._enable_client.service_is_ready():
            raise PclenavError(
                ErrorCode.STALE_INPUT, f"No driver is on {self._state_topic}; start it, in this namespace."
            )
        if (publisher_count := self._node.count_publishers(self._state_topic)) > 1:
            raise PclenavError(
                ErrorCode.SECOND_COMMANDER, f"{self._state_topic} has {publisher_count} publishers; run one driver."
            )
        return self._state

    async def acquire_control(self) -> WorkspaceLimits:
        """Enable the driver, and return the limits of this arming."""
        self.get_robot_state()
        response = await self._request_enable()
        if error := decode_error(response):
            raise error
        self._session_id = response.state.session_id
        self._setpoint_publisher = self._node.create_publisher(PoseStamped, SERVO_TOPIC, 1)
        try:
            if (state := decode_driver_state(response.state)) is None:
                raise PclenavError(ErrorCode.BAD_MESSAGE, "The driver's state is invalid; run one version of pclenav.")
            check_timestamp_age("pose", self._pose_stamp_s, self._node.get_time_s(), _POSE_TIMEOUT_S)
        except PclenavError:
            self.release_control()
            raise
        return WorkspaceLimits(state.settings, state.settings, self._pose, state.status.used_depth_um)

    def check_enabled(self) -> None:
        """Raise the driver's fault, or DISARMED, if it has stopped since `acquire_control`."""
        if (state := self._state) is None or state.session_id < self._session_id:
            return
        if state.session_id > self._session_id or state.status.state is not OperatingState.ENABLED:
            raise state.status.fault or PclenavError(
                ErrorCode.DISARMED, "The driver was disabled, paused or restarted."
            )

    def send_setpoint(self, setpoint: Array, force: bool = False) -> None:
        """Publish `setpoint`. Without `force`, an unchanged one is repeated only as often as the watchdog needs."""
        if self._state is None:
            return
        config = self._state.settings
        now_s = self._node.get_time_s()
        is_due = abs(now_s - self._last_sent_s) > config.silence_s / _REPEATS_PER_TIMEOUT
        if force or is_due or setpoint is not self._last_setpoint:
            self._last_setpoint = setpoint
            self._last_sent_s = now_s
            self._setpoint_publisher.publish(serialize_pose(setpoint, config.base_frame, self._node.get_time_ns()))

    def release_control(self) -> Any:
        """Destroy the servo_cp publisher, and return the future of a call to smarpod/disable.

        Returns None without the call if control was not acquired, or another client has enabled the driver since.
        """
        if self._setpoint_publisher is None:
            return None
        self._node.destroy_publisher(self._setpoint_publisher)
        owns_session = self._state is None or self._state.session_id <= self._session_id
        self._setpoint_publisher = None
        self._session_id = math.inf
        return self._disable_client.call_async(Trigger.Request()) if owns_session else None

    async def _request_enable(self) -> Enable.Response:
        """Call smarpod/enable_session. Raises STALE_INPUT after the response timeout."""
        future = self._enable_client.call_async(Enable.Request())

        def on_timeout() -> None:
            if not future.done():
                future.set_result(None)
                self._node.executor.wake()  # resumes this coroutine

        timer = self._node.create_steady_timer(_RESPONSE_TIMEOUT_S, on_timeout)
        response = await future
        self._node.destroy_timer(timer)
        if response is None:
            self._enable_client.remove_pending_request(future)
            raise PclenavError(
                ErrorCode.STALE_INPUT,
                f"The driver did not respond within {_RESPONSE_TIMEOUT_S:g} s; check that it runs.",
            )
        return response

    def _on_state(self, message: DriverState) -> None:
        self._state = decode_driver_state(message) or self._state

    def _on_measured_pose(self, message: PoseStamped) -> bool:
        pose = decode_pose(message.pose)
        if not (self._state and message.header.frame_id == self._state.settings.base_frame and np.isfinite(pose).all()):
            return False
        self._pose = pose
        self._pose_stamp_s = stamp_to_seconds(message.header.stamp)
        self._on_pose(pose, self._pose_stamp_s)
        return True
