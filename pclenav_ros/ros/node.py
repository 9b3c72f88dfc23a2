"""The base class of all nodes, its rclpy context, and the publisher of its journal."""

import gc
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any

import rclpy
from diagnostic_msgs.msg import DiagnosticArray, DiagnosticStatus, KeyValue
from geometry_msgs.msg import Pose, PoseStamped, Quaternion
from pclenav.msg import InputStatus, NodeStatus
from rclpy.callback_groups import CallbackGroup
from rclpy.clock import Clock, ClockType
from rclpy.exceptions import NameValidationException
from rclpy.node import Node
from rclpy.qos import QoSProfile
from rclpy.serialization import deserialize_message
from rclpy.signals import SignalHandlerOptions
from std_msgs.msg import Header, String

from pclenav_ros.config import Config
from pclenav_ros.errors import ErrorCode, PclenavError
from pclenav_ros.geometry.units import NS_PER_S
from pclenav_ros.messages.decode import stamp_to_seconds
from pclenav_ros.messages.journal import encode_journal, encode_settings
from pclenav_ros.messages.pose_cdr import deserialize_pose
from pclenav_ros.messages.topics import DIAGNOSTICS_TOPIC, JOURNAL_TOPIC, NODE_STATUS_TOPIC, SETTINGS_TOPIC
from pclenav_ros.ros.diagnostics import TopicStatistics, format_input_values
from pclenav_ros.ros.executor import CachingExecutor
from pclenav_ros.ros.network import configure_network
from pclenav_ros.ros.parameters import declare_parameters, lock_clock_source
from pclenav_ros.ros.qos import LATCHED_QOS, make_transient_local_qos

_DIAGNOSTICS_PERIOD_S = 1.0
_JOURNAL_DEPTH = 50


@contextmanager
def create_node_context[T: Node](
    create_node: Callable[[], T], arguments: Sequence[str] = (), uses_shared_memory: bool = True
) -> Iterator[tuple[T, Any]]:
    """Initialize rclpy, yield a node and its executor, and shut down on exit. No signal handler is installed."""
    try:
        with configure_network(uses_shared_memory):
            try:
                rclpy.init(args=list(arguments), signal_handler_options=SignalHandlerOptions.NO)
            except RuntimeError as error:
                raise PclenavError(ErrorCode.BAD_PARAMETER, str(error)) from None
            node = create_node()
        try:
            executor = CachingExecutor(node)
            gc.freeze()  # a full collection over the libraries' objects would block for tens of milliseconds
            yield node, executor
        finally:
            node.destroy_node()
    except NameValidationException as error:
        raise PclenavError(ErrorCode.BAD_PARAMETER, " ".join(str(error).split())) from None
    finally:
        rclpy.try_shutdown()


class PclenavNode(Node):
    """A node with validated read-only parameters, and its status and input statistics on /diagnostics."""

    def __init__(self, name: str, namespace: str = "", publish_diagnostics: bool = True) -> None:
        super().__init__(name, namespace=namespace, automatically_declare_parameters_from_overrides=True)
        lock_clock_source(self)
        self._uses_sim_time = bool(self.get_parameter("use_sim_time").value)
        self._diagnostics_publisher = self.create_publisher(DiagnosticArray, DIAGNOSTICS_TOPIC, 10)
        # A short-lived client is not a node of the system, and has no status.
        self._status_publisher = (
            self.create_publisher(NodeStatus, NODE_STATUS_TOPIC, LATCHED_QOS) if publish_diagnostics else None
        )
        self._replay_topics: list[str] = []
        self._steady_clock = Clock(clock_type=ClockType.STEADY_TIME)
        self._topic_statistics: dict[str, TopicStatistics] = {}
        self._input_statuses: list[InputStatus] = []
        self._timed_out_topics: list[str] = []
        self._diagnostic_status: tuple[bytes, str, dict[str, Any]] = DiagnosticStatus.OK, "starting", {}
        self._logged_status: tuple[str, ErrorCode | None] | None = None
        if publish_diagnostics:
            self.create_steady_timer(_DIAGNOSTICS_PERIOD_S, self._update_diagnostics)

    def load_parameters[T: Config](self, config_type: type[T]) -> T:
        return declare_parameters(self, config_type)

    def publish_settings(self, config: Config, topics: Mapping[str, str], **file_hashes: str) -> None:
        """Publish the node's configuration and its resolved input `topics`, for the recorder and for replay."""
        self._replay_topics = list(topics.values())
        self._publish_node_status(*self._describe_status())
        text = encode_settings(self.get_name(), config, topics, **file_hashes)
        self.create_publisher(String, SETTINGS_TOPIC, LATCHED_QOS).publish(String(data=text))

    def get_time_s(self) -> float:
        return self.get_time_ns() / NS_PER_S

    def get_time_ns(self) -> int:
        """Return the ROS time. Without `use_sim_time` that is the system's, which is much cheaper to read directly."""
        return int(self.get_clock().now().nanoseconds) if self._uses_sim_time else time.time_ns()

    def make_header(self, frame_id: str) -> Header:
        return Header(stamp=self.get_clock().now().to_msg(), frame_id=frame_id)

    def create_steady_timer(self, period_s: float, callback: Callable[[], None]) -> Any:
        """Create a timer on the steady clock, which keeps running when ROS time jumps or pauses."""
        return self.create_timer(period_s, callback, clock=self._steady_clock)

    def monitor_topic(self, topic: str, expected: bool = True) -> TopicStatistics:
        """Return the statistics of a resolved `topic`. An `expected` topic causes a warning when it times out."""
        if topic not in self._topic_statistics:
            count_publishers = partial(self.count_publishers, topic)
            self._topic_statistics[topic] = TopicStatistics(topic, expected, time.monotonic(), count_publishers)
        return self._topic_statistics[topic]

    def create_monitored_subscription(
        self,
        message_type: Any,
        topic: str,
        callback: Callable[[Any], bool | None],
        qos: QoSProfile,
        expected: bool = True,
        callback_group: CallbackGroup | None = None,
    ) -> Any:
        """Create a subscription with statistics. `callback` returns False for a message that it drops.

        A PoseStamped may arrive as a PoseMessage, which has the same attributes.
        """
        is_raw = message_type is PoseStamped
        statistics = self.monitor_topic(self.resolve_topic_name(topic), expected)

        def on_message(message: Any, info: dict[str, Any]) -> None:
            if is_raw:
                message = deserialize_pose(message) or _deserialize_with_rclpy(message)
            age_s = self.get_time_s() - stamp_to_seconds(message.header.stamp) if hasattr(message, "header") else 0.0
            received_s = time.monotonic()
            is_used = callback(message) is not False
            statistics.record_message(received_s, age_s, info.get("publication_sequence_number"), is_used)

        return self.create_subscription(message_type, topic, on_message, qos, callback_group=callback_group, raw=is_raw)

    def stop_monitoring_topic(self, topic: str) -> None:
        self._topic_statistics.pop(topic, None)

    def set_diagnostic_status(
        self, state: str, error: PclenavError | None = None, is_error: bool = False, **values: Any
    ) -> None:
        """Set the status that is published each second. A new state or error code is logged and published at once.

        The level is ERROR if `is_error`, else WARN for any `error` but DISARMED, else OK.
        """
        code = error.code if error else None
        is_warning = code not in (None, ErrorCode.DISARMED)
        text = f"{state}: {error if is_warning else error.message}" if error else state
        level = DiagnosticStatus.ERROR if is_error else DiagnosticStatus.WARN if is_warning else DiagnosticStatus.OK
        self._diagnostic_status = level, text, {"state": state, **values}
        if (state, code) == self._logged_status:
            return
        self._logged_status = state, code
        if is_warning:
            self.get_logger().warning(text)
        else:
            self.get_logger().info(text)
        self._publish_diagnostics()

    def _update_diagnostics(self) -> None:
        steady_s = time.monotonic()
        previous_topics = self._timed_out_topics
        self._timed_out_topics = self._find_timed_out_topics(steady_s)
        if self._timed_out_topics and self._timed_out_topics != previous_topics:
            self.get_logger().warning(self._describe_timeout())
        self._input_statuses = [statistics.collect_status(steady_s) for statistics in self._topic_statistics.values()]
        self._publish_diagnostics()

    def _find_timed_out_topics(self, steady_s: float) -> list[str]:
        return [topic for topic, statistics in self._topic_statistics.items() if statistics.is_timed_out(steady_s)]

    def _describe_timeout(self) -> str:
        return f"no messages on {' or '.join(self._timed_out_topics)}; check the name, and that its publisher runs"

    def _describe_status(self) -> tuple[bytes, str]:
        """Return the level and the text, including the inputs that are still timed out."""
        level, text, _ = self._diagnostic_status
        current_topics = self._find_timed_out_topics(time.monotonic())
        self._timed_out_topics = [topic for topic in self._timed_out_topics if topic in current_topics]
        if self._timed_out_topics:
            return max(level, DiagnosticStatus.WARN), f"{text} ({self._describe_timeout()})"
        return level, text

    def _publish_diagnostics(self) -> None:
        level, text = self._describe_status()
        values = self._diagnostic_status[2] | format_input_values(self._input_statuses)
        pairs = [KeyValue(key=key, value=str(value)) for key, value in values.items()]
        status = DiagnosticStatus(level=level, name=self.get_fully_qualified_name(), message=text, values=pairs)
        self._diagnostics_publisher.publish(DiagnosticArray(header=self.make_header(""), status=[status]))
        self._publish_node_status(level, text)

    def _publish_node_status(self, level: bytes, text: str) -> None:
        if not self._status_publisher:
            return
        for input_status in self._input_statuses:
            input_status.timed_out = input_status.topic in self._timed_out_topics
        state, code = self._logged_status or ("starting", None)
        self._status_publisher.publish(
            NodeStatus(
                header=self.make_header(""),
                node=self.get_name(),
                level=ord(level),
                state=state,
                code=code.value if code else "",
                text=text,
                inputs=self._input_statuses,
                replay_topics=self._replay_topics,
            )
        )


def _deserialize_with_rclpy(data: bytes) -> PoseStamped:
    """Return the message in another encoding, or for invalid data one with a zero quaternion, which counts as lost."""
    try:
        return deserialize_message(data, PoseStamped)
    except RuntimeError:
        return PoseStamped(pose=Pose(orientation=Quaternion(w=0.0)))


class JournalPublisher:
    """Publishes a node's input events for replay. The last messages are latched for a recorder that starts late."""

    def __init__(self, node: PclenavNode) -> None:
        self._node_name = node.get_name()
        self._entries: list[list[Any]] = []
        self._publisher = node.create_publisher(String, JOURNAL_TOPIC, make_transient_local_qos(_JOURNAL_DEPTH))

    def record_entry(self, entry: list[Any]) -> None:
        self._entries.append(entry)

    def flush(self) -> None:
        if self._entries:
            self._publisher.publish(String(data=encode_journal(self._node_name, self._entries)))
            self._entries.clear()
