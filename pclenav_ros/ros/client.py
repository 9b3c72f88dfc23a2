"""A ROS client for the commands that observe the nodes or call their services."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import pclenav.action
from pclenav.srv import Step
from rclpy.action import ActionClient
from rclpy.qos import DurabilityPolicy, ReliabilityPolicy
from std_srvs.srv import SetBool, Trigger

from pclenav_ros.errors import ErrorCode, PclenavError
from pclenav_ros.ros.convert import import_message_type
from pclenav_ros.ros.image_subscriber import ImageSubscriber
from pclenav_ros.ros.node import PclenavNode, create_node_context
from pclenav_ros.ros.qos import make_sensor_qos, make_transient_local_qos

type MessageCallback = Callable[[Any], object]

_SERVICE_TYPES = {"Trigger": Trigger, "SetBool": SetBool, "Step": Step}
_MAX_SPIN_COUNT = 100
_IDLE_SPIN_COUNT = 2  # consecutive spins without a message, after which the queues count as empty


@dataclass(frozen=True)
class PublisherInfo:
    message_type: str
    is_reliable: bool
    is_latched: bool


class ActionGoal:
    """A goal that was sent. Its attributes are updated while the client spins."""

    def __init__(self, client: ActionClient, request: Any) -> None:
        self.feedback: Any = None  # the latest
        self.result: Any = None  # set once the goal has ended, with `success`, `code` and `message`
        self._handle: Any = None
        self._is_canceled = False
        client.send_goal_async(request, self._on_feedback).add_done_callback(self._on_accepted)

    def cancel(self) -> None:
        self._is_canceled = True
        if self._handle:
            self._handle.cancel_goal_async()

    def _on_accepted(self, future: Any) -> None:
        self._handle = future.result()
        self._handle.get_result_async().add_done_callback(self._on_result)
        if self._is_canceled:
            self.cancel()

    def _on_feedback(self, message: Any) -> None:
        self.feedback = message.feedback

    def _on_result(self, future: Any) -> None:
        self.result = future.result().result


class RosClient:
    def __init__(self, node: PclenavNode, executor: Any) -> None:
        self._node = node
        self._executor = executor
        self._service_clients: dict[str, Any] = {}
        self._action_clients: dict[str, ActionClient] = {}
        self._goal_types: dict[str, Any] = {}
        self._message_count = 0
        self.namespace: str = node.get_namespace()

    def get_time_s(self) -> float:
        return self._node.get_time_s()

    def subscribe_topic(
        self,
        topic: str,
        message_type: str,
        callback: MessageCallback,
        depth: int = 1,
        publisher: PublisherInfo | None = None,
    ) -> None:
        """Subscribe with the QoS of `publisher`, or else as best effort, which matches every publisher."""
        if publisher and publisher.is_latched:
            qos = make_transient_local_qos(depth)
        else:
            qos = make_sensor_qos(depth, bool(publisher and publisher.is_reliable))
        self._node.create_subscription(import_message_type(message_type), topic, self._wrap_callback(callback), qos)

    def subscribe_images(self, callback: MessageCallback, topic: str) -> None:
        ImageSubscriber(self._node, self._wrap_callback(callback), topic)

    def get_publishers(self, topic: str) -> list[PublisherInfo]:
        return [
            PublisherInfo(
                info.topic_type,
                info.qos_profile.reliability == ReliabilityPolicy.RELIABLE,
                info.qos_profile.durability == DurabilityPolicy.TRANSIENT_LOCAL,
            )
            for info in self._node.get_publishers_info_by_topic(self._node.resolve_topic_name(topic))
        ]

    def get_topic_types(self) -> dict[str, str]:
        """Return the message type of each topic that has a publisher."""
        return {name: types[0] for name, types in self._node.get_topic_names_and_types() if self.get_publishers(name)}

    def connect_service(self, service: str, service_type: str) -> None:
        """Create the service client. Call this early, because discovery is asynchronous."""
        self._service_clients[service] = self._node.create_client(_SERVICE_TYPES[service_type], service)

    def call_service(self, service: str, **fields: Any) -> Any:
        """Send a request, and return the future of its response."""
        client = self._service_clients[service]
        if not client.service_is_ready():
            raise PclenavError(
                ErrorCode.STALE_INPUT, f"The service {service} is not available; start its node in this namespace."
            )
        return client.call_async(client.srv_type.Request(**fields))

    def connect_action(self, action: str, action_type: str) -> None:
        """Create the client of an action of pclenav, such as "ScanArea". Call this early, as for a service."""
        interface = getattr(pclenav.action, action_type)
        self._action_clients[action] = ActionClient(self._node, interface, action)
        self._goal_types[action] = interface.Goal

    def is_action_ready(self, action: str) -> bool:
        return bool(self._action_clients[action].server_is_ready())

    def send_goal(self, action: str, **fields: Any) -> ActionGoal:
        if not self.is_action_ready(action):
            raise PclenavError(
                ErrorCode.STALE_INPUT, f"The action {action} is not available; start its node in this namespace."
            )
        return ActionGoal(self._action_clients[action], self._goal_types[action](**fields))

    def spin_once(self, timeout_s: float) -> None:
        self._executor.spin_once(timeout_sec=timeout_s)

    def process_pending_messages(self) -> None:
        """Run the callbacks of the queued messages, without blocking."""
        idle_count = 0
        for _ in range(_MAX_SPIN_COUNT):
            previous_count = self._message_count
            self.spin_once(0)
            idle_count = idle_count + 1 if self._message_count == previous_count else 0
            if idle_count == _IDLE_SPIN_COUNT:
                return

    def _wrap_callback(self, callback: MessageCallback) -> Callable[[Any], bool]:
        """Return a callback that also counts the messages."""

        def on_message(message: Any) -> bool:
            self._message_count += 1
            callback(message)
            return True

        return on_message


@contextmanager
def open_ros_client(name: str, namespace: str = "") -> Iterator[RosClient]:
    with create_node_context(lambda: PclenavNode(name, namespace, publish_diagnostics=False)) as (node, executor):
        yield RosClient(node, executor)
