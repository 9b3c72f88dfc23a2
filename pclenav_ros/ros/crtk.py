"""smarpod/operating_state and smarpod/state_command with the types of crtk_msgs, where that is installed."""

import importlib.util
from collections.abc import Callable

import rclpy
from rclpy.context import Context
from rclpy.node import Node
from rclpy.signals import SignalHandlerOptions
from std_msgs.msg import Header

from pclenav_ros.messages.decode import stamp_to_seconds
from pclenav_ros.messages.topics import OPERATING_STATE_TOPIC, STATE_COMMAND_TOPIC
from pclenav_ros.robot.driver import DriverStatus
from pclenav_ros.ros.convert import import_message_type
from pclenav_ros.ros.message_queues import take_queued_messages
from pclenav_ros.ros.qos import LATCHED_QOS, make_sensor_qos


def is_crtk_installed() -> bool:
    return importlib.util.find_spec("crtk_msgs") is not None


class CrtkInterface:
    """Uses a context of its own: the driver's node has these topics with other types, which Fast DDS allows only in
    another participant. No executor spins that context, so call `poll_commands` periodically.
    """

    def __init__(self, driver_node: Node, on_command: Callable[[str, float], None]) -> None:
        self._on_command = on_command
        self._state_type = import_message_type("crtk_msgs/OperatingState")
        self._context = Context()
        rclpy.init(args=[], context=self._context, signal_handler_options=SignalHandlerOptions.NO)
        self._node = Node(
            f"{driver_node.get_name()}_crtk",
            namespace=driver_node.get_namespace(),
            context=self._context,
            enable_rosout=False,
            start_parameter_services=False,
        )
        self._publisher = self._node.create_publisher(
            self._state_type, driver_node.resolve_topic_name(OPERATING_STATE_TOPIC), LATCHED_QOS
        )
        self._subscription = self._node.create_subscription(
            import_message_type("crtk_msgs/StringStamped"),
            driver_node.resolve_topic_name(STATE_COMMAND_TOPIC),
            lambda _: None,
            make_sensor_qos(10),
        )

    def poll_commands(self) -> None:
        """Pass each queued command and its stamp in seconds to the callback."""
        for message, _ in take_queued_messages(self._subscription):
            self._on_command(message.string, stamp_to_seconds(message.header.stamp))

    def publish_status(self, status: DriverStatus, header: Header) -> None:
        self._publisher.publish(
            self._state_type(header=header, state=status.state.value, is_homed=status.is_homed, is_busy=status.is_busy)
        )

    def close(self) -> None:
        self._node.destroy_node()
        self._context.try_shutdown()
