"""Subscribes to the microscope's images, raw or compressed, with the reliability that their publisher offers."""

from collections.abc import Callable
from typing import Any, Literal

from pydantic import Field
from rclpy.qos import ReliabilityPolicy
from rclpy.validate_topic_name import validate_topic_name
from sensor_msgs.msg import CompressedImage, Image

from pclenav_ros.config import Config
from pclenav_ros.geometry.units import NS_PER_S
from pclenav_ros.messages.topics import IMAGE_TOPIC
from pclenav_ros.ros.node import PclenavNode
from pclenav_ros.ros.qos import make_sensor_qos

_MESSAGE_TYPES = {"sensor_msgs/msg/Image": Image, "sensor_msgs/msg/CompressedImage": CompressedImage}
_FIRST_DISCOVERY_PERIOD_S = 0.05
_DISCOVERY_PERIOD_S = 0.5


class ImageSubscriberConfig(Config):
    reliability: Literal["auto", "reliable", "best_effort"] = Field(
        "auto", description="Reliability of the image subscription."
    )


class ImageSubscriber:
    """Reads `topic`, or `topic`/compressed if only that is published.

    At a `depth` of 1, only the newest image that arrives while `on_image` runs is kept. It subscribes
    once there is a publisher: replacing a provisional subscription under traffic is suspected of hanging Fast DDS.
    """

    def __init__(
        self,
        node: PclenavNode,
        on_image: Callable[[Any], bool],
        topic: str = IMAGE_TOPIC,
        reliability: str = "auto",
        depth: int = 1,
    ) -> None:
        self._node = node
        self._on_image = on_image
        self._reliability = reliability
        self._depth = depth
        validate_topic_name(topic)
        self._topic = node.resolve_topic_name(topic)
        self._source: tuple[str, Any, bool] | None = None
        self._subscription: Any = None
        node.monitor_topic(self._topic)
        self._timer = node.create_steady_timer(_FIRST_DISCOVERY_PERIOD_S, self._match_publishers)
        self._match_publishers()

    def close(self) -> None:
        self._node.destroy_timer(self._timer)
        self._unsubscribe_from_source()

    def _unsubscribe_from_source(self) -> None:
        if self._subscription:
            self._node.destroy_subscription(self._subscription)
        self._node.stop_monitoring_topic(self._source[0] if self._source else self._topic)

    def _subscribe_to_source(self, topic: str, message_type: Any, is_reliable: bool) -> None:
        self._unsubscribe_from_source()
        self._source = topic, message_type, is_reliable
        self._subscription = self._node.create_monitored_subscription(
            message_type, topic, self._on_image, make_sensor_qos(self._depth, is_reliable)
        )
        self._timer.timer_period_ns = int(_DISCOVERY_PERIOD_S * NS_PER_S)

    def _match_publishers(self) -> None:
        """Subscribe reliably if every publisher offers it: best effort matches any, but loses large images."""
        for topic in (self._topic, f"{self._topic}/compressed"):
            publishers = [
                info for info in self._node.get_publishers_info_by_topic(topic) if info.topic_type in _MESSAGE_TYPES
            ]
            if not publishers:
                continue
            is_reliable_offered = all(info.qos_profile.reliability == ReliabilityPolicy.RELIABLE for info in publishers)
            is_reliable = is_reliable_offered if self._reliability == "auto" else self._reliability == "reliable"
            if (source := (topic, _MESSAGE_TYPES[publishers[0].topic_type], is_reliable)) != self._source:
                self._subscribe_to_source(*source)
            return
