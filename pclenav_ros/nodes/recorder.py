"""Record the inputs and outputs of the nodes in this namespace, and no other topic, to an MCAP bag."""

import time
from collections import Counter
from collections.abc import Callable
from functools import partial
from operator import itemgetter
from pathlib import Path
from typing import Any

from pclenav.msg import NodeStatus
from pydantic import Field
from rclpy.qos import DurabilityPolicy, QoSProfile, ReliabilityPolicy
from rclpy.serialization import serialize_message
from rclpy.subscription import Subscription
from std_msgs.msg import String

from pclenav_ros.config import Config
from pclenav_ros.errors import ErrorCode, PclenavError
from pclenav_ros.messages import topics
from pclenav_ros.messages.bag_masking import BagMasker
from pclenav_ros.messages.bag_writer import BagWriter
from pclenav_ros.messages.losses import LossDetector, describe_losses
from pclenav_ros.ros.convert import import_message_type
from pclenav_ros.ros.message_queues import PolledGroup, take_queued_messages
from pclenav_ros.ros.node import PclenavNode
from pclenav_ros.ros.qos import make_sensor_qos, make_transient_local_qos

# These are subscribed to before their publishers exist, so that their first messages are recorded.
_OUTPUT_TOPICS = (
    topics.TILT_TOPIC,
    topics.FIELD_TOPIC,
    topics.MEASURED_POSE_TOPIC,
    topics.SERVO_TOPIC,
    topics.NAVIGATED_TIP_TOPIC,
    topics.PROXIMITY_TOPIC,
    topics.TOOLS_TOPIC,
    topics.VERIFICATION_TOPIC,
    topics.TARGET_ERRORS_TOPIC,
    topics.TRACKING_TOPIC,
    topics.DIAGNOSTICS_TOPIC,
    topics.SETTINGS_TOPIC,
    topics.JOURNAL_TOPIC,
    topics.MODEL_TOPIC,
    topics.OPERATING_STATE_TOPIC,
    topics.DRIVER_STATE_TOPIC,
    topics.CONTROLLER_STATE_TOPIC,
    topics.ESTIMATE_TOPIC,
    topics.NODE_STATUS_TOPIC,
    topics.REGISTRATION_TOPIC,
    topics.BIOPSY_TOPIC,
)
# These, and the inputs named in the nodes' statuses, are subscribed to with their publishers' type and QoS.
_DEFAULT_INPUT_TOPICS = (
    topics.IMAGE_TOPIC,
    *map(topics.get_tool_topic, ("pointer", "reference", "probe")),
    topics.TF_TOPIC,
    topics.TF_STATIC_TOPIC,
)
_DISCOVERY_PERIOD_S = 0.1
_POLL_PERIOD_S = 0.02
_QUEUE_DEPTH = 5000  # 5 s of a tracker at 1000 Hz
_IMAGE_QUEUE_DEPTH = 120  # 10 s at 12 Hz


class RecorderParameters(Config):
    bag: Path = Field(description="Path of a new .mcap file or a new directory.")


class Recorder(PclenavNode):
    def __init__(self) -> None:
        super().__init__("recorder")
        self._bag: BagWriter | None = BagWriter(self.load_parameters(RecorderParameters).bag)
        self._masker = BagMasker(self._bag.types, self.resolve_topic_name(topics.FIELD_TOPIC))
        self._input_topics = {self.resolve_topic_name(topic) for topic in _DEFAULT_INPUT_TOPICS}
        self._recorded_topics: dict[str, tuple[Subscription, LossDetector]] = {}
        self._writers: dict[str, Callable[[bytes, int], None]] = {}
        self._polled_group = PolledGroup()  # the executor takes one message per wait, too few for a tracker
        self._lost_counts: Counter[str] = Counter()
        for topic in _OUTPUT_TOPICS:
            qos = _make_recording_qos(is_reliable=True, is_latched=topic in topics.LATCHED_TOPICS)
            self._record_topic(self.resolve_topic_name(topic), topics.TOPIC_TYPES[topic], qos)
        self.create_subscription(
            NodeStatus, topics.NODE_STATUS_TOPIC, self._on_node_status, make_transient_local_qos(_QUEUE_DEPTH)
        )
        self.create_steady_timer(_DISCOVERY_PERIOD_S, self._discover_inputs)
        self.create_steady_timer(_POLL_PERIOD_S, self._drain_queues)
        self.set_diagnostic_status("recording", lost_messages=0)

    def destroy_node(self) -> None:
        self._drain_queues()
        if self._bag:
            self._bag.close()
        super().destroy_node()

    def _on_node_status(self, status: NodeStatus) -> None:
        self._input_topics.update(status.replay_topics)

    def _discover_inputs(self) -> None:
        for topic in self._input_topics - self._recorded_topics.keys():
            if publishers := self.get_publishers_info_by_topic(topic):
                profiles = [publisher.qos_profile for publisher in publishers]
                qos = _make_recording_qos(
                    is_reliable=all(profile.reliability == ReliabilityPolicy.RELIABLE for profile in profiles),
                    is_latched=all(profile.durability == DurabilityPolicy.TRANSIENT_LOCAL for profile in profiles),
                )
                self._record_topic(topic, publishers[0].topic_type, qos)

    def _record_topic(self, topic: str, type_name: str, qos: QoSProfile) -> None:
        if type_name in topics.IMAGE_TYPES:
            qos.depth = _IMAGE_QUEUE_DEPTH
        self._writers[topic] = partial(
            self._write_message, topic, type_name, qos.durability == DurabilityPolicy.TRANSIENT_LOCAL
        )
        subscription = self.create_subscription(
            import_message_type(type_name), topic, lambda _: None, qos, callback_group=self._polled_group, raw=True
        )
        self._recorded_topics[topic] = subscription, LossDetector(topic)

    def _drain_queues(self) -> None:
        """Write all queued messages in the order and at the times of their reception, and each loss before them."""
        clock_offset_ns = self.get_clock().now().nanoseconds - time.time_ns() if self._uses_sim_time else 0
        batch = []
        losses = []
        for topic, (subscription, detector) in self._recorded_topics.items():
            messages = take_queued_messages(subscription)
            detector.set_publisher_count(self.count_publishers(topic), self.get_time_s())
            for data, info in messages:
                time_ns = max(0, info["received_timestamp"] + clock_offset_ns)
                sequence_number = info["publication_sequence_number"]
                if sequence_number is not None and (loss := detector.detect_loss(sequence_number, time_ns / 1e9)):
                    losses.append((time_ns, loss))
                batch.append((time_ns, topic, data))
        for time_ns, loss in losses:
            self._lost_counts[loss.topic] += loss.count
            data = serialize_message(String(data=loss.model_dump_json()))
            self._write_message(
                self.resolve_topic_name(topics.LOSSES_TOPIC),
                topics.TOPIC_TYPES[topics.LOSSES_TOPIC],
                False,
                data,
                time_ns,
            )
        for time_ns, topic, data in sorted(batch, key=itemgetter(0)):
            self._writers[topic](data, time_ns)
        if losses and self._bag:
            self._report_losses()

    def _report_losses(self) -> None:
        text = f"So far {describe_losses(self._lost_counts)}; lower the rates or the CPU load."
        error = PclenavError(ErrorCode.MESSAGES_LOST, text)
        values: dict[str, Any] = {f"{topic} lost_messages": count for topic, count in self._lost_counts.items()}
        self.set_diagnostic_status("recording with losses", error, lost_messages=self._lost_counts.total(), **values)

    def _write_message(self, topic: str, type_name: str, is_latched: bool, data: bytes, time_ns: int) -> None:
        """Write to the bag. A write error stops the recording, but not the node."""
        try:
            if self._bag:
                data = self._masker.mask_message(topic, type_name, data)
                self._bag.write_serialized(topic, type_name, data, time_ns, is_latched)
        except (OSError, PclenavError) as error:
            self._bag = None
            self.set_diagnostic_status(
                "stopped", PclenavError(ErrorCode.OUTPUT_UNWRITABLE, f"Cannot write the bag: {error}"), is_error=True
            )


def _make_recording_qos(is_reliable: bool, is_latched: bool) -> QoSProfile:
    qos = make_sensor_qos(_QUEUE_DEPTH, is_reliable)
    if is_latched:
        qos.durability = DurabilityPolicy.TRANSIENT_LOCAL
    return qos
