"""The latest message of each topic and its age, converted for the page, and the procedure's biopsies and mosaics."""

import math
import time
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any

from pclenav_ros.console import serializers
from pclenav_ros.console.node_monitor import NodeMonitor
from pclenav_ros.files import replace_nan_with_none
from pclenav_ros.messages import topics
from pclenav_ros.messages.decode import stamp_to_seconds
from pclenav_ros.navigation.captures import Event
from pclenav_ros.records.biopsies import read_biopsies
from pclenav_ros.records.mosaics import read_mosaic_summary
from pclenav_ros.records.store import get_procedure_directory

if TYPE_CHECKING:
    from pclenav_ros.ros.client import RosClient

# For each key of the state: the topic, and the conversion of its messages if the page receives them.
_TOPICS_BY_KEY: dict[str, tuple[str, Callable[[Any], serializers.Fields] | None]] = {
    "tilt": (topics.TILT_TOPIC, serializers.serialize_tilt),
    "tip": (topics.NAVIGATED_TIP_TOPIC, serializers.serialize_tip),
    "tracking": (topics.TRACKING_TOPIC, serializers.serialize_tracking),
    "tools": (topics.TOOLS_TOPIC, serializers.serialize_tools),
    "registration": (topics.REGISTRATION_TOPIC, serializers.serialize_registration),
    "verification": (topics.VERIFICATION_TOPIC, serializers.serialize_verification),
    "target_errors": (topics.TARGET_ERRORS_TOPIC, serializers.serialize_target_errors),
    "robot": (topics.DRIVER_STATE_TOPIC, serializers.serialize_driver_state),
    "controller": (topics.CONTROLLER_STATE_TOPIC, serializers.serialize_controller_state),
    "mosaic": (topics.MOSAIC_TOPIC, serializers.serialize_mosaic),
    "mosaic_preview": (topics.MOSAIC_PREVIEW_TOPIC, None),
    "pose": (topics.MEASURED_POSE_TOPIC, None),
    "biopsy": (topics.BIOPSY_TOPIC, None),
}
_KEYS_AGED_BY_STAMP = ("image", "tilt", "tip", "proximity")  # the other messages age from their arrival
_PROXIMITY_QUEUE_DEPTH = 8  # the tools share this topic
_STATUS_QUEUE_DEPTH = 50
_REPLAY_POLL_PERIOD_S = 1.0


class TopicCache:
    def __init__(self, ros: "RosClient | None", image_topic: str) -> None:
        """Subscribe through `ros`. If it is None, the cache stays empty and the console supports planning only."""
        self._ros = ros
        self.latest: dict[str, Any] = {}  # a tool's Proximity has the key "proximity/TOOL"
        self._serialized: dict[str, tuple[Any, serializers.Fields]] = {}  # with the message that it is from
        self._created_s: dict[str, float] = {}  # the monotonic time at which each latest message had age 0
        self.biopsies: list[Event] = []
        self._mosaics: list[Event] = []
        self._records_key: tuple[Any, ...] = ()
        self._node_monitor = NodeMonitor()
        self._is_replay = False
        self._replay_polled_s = -math.inf
        if ros is not None:
            self._subscribe_to_topics(ros, image_topic)

    @property
    def procedure_name(self) -> str:
        messages = filter(None, map(self.latest.get, ("registration", "biopsy", "mosaic")))
        return next((message.procedure for message in messages if message.procedure), "")

    def poll_messages(self) -> None:
        if self._ros is None:
            return
        if time.monotonic() - self._replay_polled_s > _REPLAY_POLL_PERIOD_S:
            self._is_replay = bool(self._ros.get_publishers(topics.CLOCK_TOPIC))
            self._replay_polled_s = time.monotonic()
        self._ros.process_pending_messages()
        self.refresh_records()

    def refresh_records(self) -> None:
        """Read the biopsies and mosaics after a new one, or after a change of state, which may make some unverified."""
        biopsy, mosaic, registration = map(self.latest.get, ("biopsy", "mosaic", "registration"))
        key = (
            self.procedure_name,
            biopsy and (biopsy.procedure, biopsy.number),
            mosaic and (mosaic.procedure, mosaic.number, mosaic.state),
            registration and (registration.state, registration.reason),
        )
        if key == self._records_key or not self.procedure_name:
            return
        self._records_key = key
        self.biopsies = []  # both remain empty if reading raises an error
        self._mosaics = []
        directory = get_procedure_directory(self.procedure_name)
        self.biopsies = replace_nan_with_none(read_biopsies(directory))
        self._mosaics = [
            {**event, "summary": summary.model_dump(mode="json")}
            for event in read_biopsies(directory, "mosaic")
            if (summary := read_mosaic_summary(directory, event["number"]))
        ]

    def get_snapshot(self) -> dict[str, Any]:
        """Return the state for the page. A value is the same object until its message changes."""
        now_s = time.monotonic()
        proximity_keys = [key for key in self.latest if key.startswith("proximity/")]
        return {
            **{
                key: self._serialize_latest(key, serialize)
                for key, (_, serialize) in _TOPICS_BY_KEY.items()
                if serialize
            },
            "proximity": [self._serialize_latest(key, serializers.serialize_proximity) for key in proximity_keys],
            "created_s": dict(self._created_s),
            "nodes": self._node_monitor.list_nodes(now_s),
            "is_replay": self._is_replay,
            "procedure": self.procedure_name,
            "biopsies": self.biopsies,
            "mosaics": self._mosaics,
        }

    def _serialize_latest(self, key: str, serialize: Callable[[Any], serializers.Fields]) -> serializers.Fields | None:
        if (message := self.latest.get(key)) is None:
            return None
        if key not in self._serialized or self._serialized[key][0] is not message:
            self._serialized[key] = message, replace_nan_with_none(serialize(message))
        return self._serialized[key][1]

    def _subscribe_to_topics(self, ros: "RosClient", image_topic: str) -> None:
        from pclenav_ros.ros.client import PublisherInfo

        def subscribe_topic(topic: str, callback: Callable[[Any], None], depth: int) -> None:
            message_type = topics.TOPIC_TYPES[topic]
            publisher = PublisherInfo(message_type, is_reliable=False, is_latched=topic in topics.LATCHED_TOPICS)
            ros.subscribe_topic(topic, message_type, callback, depth, publisher)

        for key, (topic, _) in _TOPICS_BY_KEY.items():
            subscribe_topic(topic, partial(self._on_message, key), 1)
        subscribe_topic(topics.PROXIMITY_TOPIC, self._on_proximity, _PROXIMITY_QUEUE_DEPTH)
        subscribe_topic(topics.NODE_STATUS_TOPIC, self._on_node_status, _STATUS_QUEUE_DEPTH)
        ros.subscribe_images(self._on_image, image_topic)

    def _on_message(self, key: str, message: Any) -> None:
        assert self._ros
        age_s = 0.0
        # A replayed message has its recording's stamp.
        if key.partition("/")[0] in _KEYS_AGED_BY_STAMP and not self._is_replay:
            age_s = abs(self._ros.get_time_s() - stamp_to_seconds(message.header.stamp))
        self.latest[key] = message
        self._created_s[key] = time.monotonic() - age_s

    def _on_proximity(self, message: Any) -> None:
        self._on_message(f"proximity/{message.tool}", message)

    def _on_image(self, image: Any) -> None:
        """Ignore a repeated image, so that frozen video becomes stale even if its stamps advance."""
        if "image" not in self.latest or image.data != self.latest["image"].data:
            self._on_message("image", image)

    def _on_node_status(self, status: Any) -> None:
        self._node_monitor.on_status(status, time.monotonic())
