"""The topic checks of `pclenav doctor`, which apply the nodes' own validation to the live messages."""

import os
import time
from collections import Counter, defaultdict
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from pclenav_ros.errors import PclenavError
from pclenav_ros.formats.ros_parameters import read_parameters
from pclenav_ros.geometry.units import BYTES_PER_MB
from pclenav_ros.messages.decode import decode_image_message, stamp_to_seconds
from pclenav_ros.messages.topics import DIAGNOSTICS_TOPIC, IMAGE_TYPES, ROSOUT_TOPIC, TOPIC_TYPES
from pclenav_ros.messages.tracker_inputs import TrackerDecoder
from pclenav_ros.microscopy.field_detection import find_field
from pclenav_ros.microscopy.field_of_view import to_gray
from pclenav_ros.ros.client import PublisherInfo, RosClient, open_ros_client
from pclenav_ros.ros.findings import Finding
from pclenav_ros.ros.network import get_discovery_range
from pclenav_ros.timestamps import check_timestamp_age
from pclenav_ros.tracking.config import POINTER, REFERENCE, TIP, TrackerInputConfig
from pclenav_ros.tracking.synchronizer import ReferenceSynchronizer

_DISCOVERY_DURATION_S = 4.5  # Fast DDS repeats its participant announcement after 3 s
_MIN_IMAGE_RATE_HZ = 8.0
_MIN_TRACKER_RATE_HZ = 10.0
_MAX_IMAGE_AGE_S = 0.3
_MAX_BEST_EFFORT_BYTES = 500_000


class _ReceivedMessage(NamedTuple):
    received_s: float
    message: Any


def check_topics(
    namespace: str, image_topic: str, parameter_files: list[Path], tools: dict[str, str], duration_s: float
) -> list[Finding]:
    """Receive messages for `duration_s` and return the findings. `tools` overrides the names in `parameter_files`."""
    parameters = read_parameters(parameter_files, "navigation") | tools
    config = TrackerInputConfig.parse(
        {name: value for name, value in parameters.items() if name in TrackerInputConfig.model_fields}
    )
    decoder = TrackerDecoder(config)
    image_types = dict.fromkeys((image_topic, f"{image_topic}/compressed"), IMAGE_TYPES)
    tracker_types = {topic: (tracker_input.message_type,) for topic, tracker_input in decoder.inputs.items()}
    domain_id = os.environ.get("ROS_DOMAIN_ID", "0")
    findings = [Finding("ok", "ROS 2", f"domain {domain_id}, discovery range {get_discovery_range()}")]

    with open_ros_client("doctor", namespace) as ros:
        monitor = _TopicMonitor(ros)
        monitor.spin_node(_DISCOVERY_DURATION_S)
        other_topics = _describe_published_topics(ros)
        findings += monitor.subscribe_topics({**image_types, **tracker_types})
        monitor.spin_node(duration_s)

    for topic in monitor.publishers.keys() & image_types:
        findings.append(_check_images(topic, monitor.publishers[topic], monitor.messages[topic]))
    if monitor.publishers.keys() & tracker_types:
        findings += _check_tracker(config, decoder, monitor, duration_s)
    for subject, topics in (("frames", image_types.keys()), ("tracker", tracker_types.keys())):
        if not monitor.publishers.keys() & topics:
            is_required = subject == "tracker" and bool(parameter_files or tools)
            text = f"Nothing publishes {' or '.join(sorted(topics))}. Other topics: {other_topics}."
            findings.append(Finding("fix" if is_required else "note", subject, text))
    for name, status in monitor.node_statuses.items():
        findings.append(Finding("ok" if status.level == b"\0" else "note", name, status.message))
    return findings


class _TopicMonitor:
    """Collects the messages of the subscribed topics, and the latest diagnostic status of each node."""

    def __init__(self, ros: RosClient) -> None:
        self._ros = ros
        self.publishers: dict[str, list[PublisherInfo]] = {}  # of the subscribed topics
        self.messages: defaultdict[str, list[_ReceivedMessage]] = defaultdict(list)
        self.node_statuses: dict[str, Any] = {}

    def subscribe_topics(self, accepted_types: dict[str, tuple[str, ...]]) -> list[Finding]:
        """Subscribe to each topic that has a publisher, and return a finding for each that has another type."""
        findings = []
        for topic, message_types in accepted_types.items():
            publishers = self._ros.get_publishers(topic)
            if not publishers:
                continue
            message_type = publishers[0].message_type
            if message_type in message_types:
                self.publishers[topic] = publishers
                self._ros.subscribe_topic(topic, message_type, partial(self._on_message, topic), 100, publishers[0])
            else:
                text = f"Its type is {message_type}; publish {' or '.join(message_types)}, or choose another preset."
                findings.append(Finding("fix", topic, text))
        self._ros.subscribe_topic(DIAGNOSTICS_TOPIC, TOPIC_TYPES[DIAGNOSTICS_TOPIC], self._on_diagnostics, 50)
        return findings

    def spin_node(self, duration_s: float) -> None:
        deadline_s = time.monotonic() + duration_s
        while time.monotonic() < deadline_s:
            self._ros.spin_once(0.05)

    def _on_message(self, topic: str, message: Any) -> None:
        messages = self.messages[topic]
        if messages and hasattr(message, "data"):  # only the last image is checked, so release the previous one
            messages[-1] = messages[-1]._replace(message=None)
        messages.append(_ReceivedMessage(self._ros.get_time_s(), message))

    def _on_diagnostics(self, message: Any) -> None:
        self.node_statuses.update({status.name: status for status in message.status})


def _describe_published_topics(ros: RosClient) -> str:
    descriptions = [
        f"{topic} ({message_type.rpartition('/')[2]})"
        for topic, message_type in ros.get_topic_types().items()
        if "_msgs/" in message_type and topic not in (ROSOUT_TOPIC, DIAGNOSTICS_TOPIC)
    ]
    return ", ".join(descriptions) or "none"


def _describe_reliability(publisher: PublisherInfo) -> str:
    return "reliable" if publisher.is_reliable else "best effort"


def _check_images(topic: str, publishers: list[PublisherInfo], messages: list[_ReceivedMessage]) -> Finding:
    is_reliable = publishers[0].is_reliable
    reliability = _describe_reliability(publishers[0])
    if len(publishers) > 1:
        return Finding("fix", topic, f"It has {len(publishers)} publishers; run one.")
    if len(messages) < 2:
        remedy = "start the video" if is_reliable else "publish reliably, since best effort loses large images"
        return Finding("fix", topic, f"Its publisher is {reliability}, and no images arrive; {remedy}.")
    received_s, image = messages[-1]
    try:
        check_timestamp_age("frame", stamp_to_seconds(image.header.stamp), received_s, _MAX_IMAGE_AGE_S)
        find_field(to_gray(decode_image_message(image)))
    except PclenavError as error:
        return Finding("fix", topic, error.message)
    if len(image.data) > _MAX_BEST_EFFORT_BYTES and not is_reliable:
        size_mb = len(image.data) / BYTES_PER_MB
        return Finding("fix", topic, f"Best effort loses images of {size_mb:.1f} MB; publish them reliably.")
    rate_hz = (len(messages) - 1) / (received_s - messages[0].received_s)
    if rate_hz < _MIN_IMAGE_RATE_HZ:
        return Finding("fix", topic, f"Images arrive at {rate_hz:.1f} Hz (minimum {_MIN_IMAGE_RATE_HZ:g}); raise it.")
    return Finding("ok", topic, f"{rate_hz:.1f} images per second, {reliability}")


def _check_tracker(
    config: TrackerInputConfig, decoder: TrackerDecoder, monitor: _TopicMonitor, duration_s: float
) -> Iterator[Finding]:
    """Pass the received messages through the sample validation in arrival order, and yield each tool's finding."""
    topics = [topic for topic in decoder.inputs if topic in monitor.publishers]
    arrivals = [(received_s, topic, message) for topic in topics for received_s, message in monitor.messages[topic]]
    synchronizer = ReferenceSynchronizer(config, config.use_reference, config.tools)
    valid_counts = Counter[str]()
    received_s = 0.0
    for received_s, topic, message in sorted(arrivals, key=lambda arrival: arrival[0]):
        for sample in decoder.inputs[topic].decode(message):
            valid_counts.update(valid_sample.tool for valid_sample in synchronizer.on_sample(sample, received_s))

    reliability = " and ".join(sorted({_describe_reliability(monitor.publishers[topic][0]) for topic in topics}))
    tools = [
        TIP if tool == POINTER and valid_counts[TIP] else tool for tool in config.marker_names if tool != REFERENCE
    ]
    for tool in tools:
        try:
            synchronizer.check_tool_tracked(tool, received_s)
        except PclenavError as error:
            yield Finding("fix", tool, error.message)
            continue
        rate_hz = valid_counts[tool] / duration_s
        text = f"{rate_hz:.0f} valid samples per second, {synchronizer.validators[tool].lost_count} lost, {reliability}"
        if rate_hz < 0.9 * _MIN_TRACKER_RATE_HZ:
            yield Finding("fix", tool, f"{text}; raise the rate to {_MIN_TRACKER_RATE_HZ:g} Hz or more.")
        else:
            yield Finding("ok", tool, text)
    if missing_frames := decoder.describe_missing_frames(config.marker_names):
        yield Finding("fix", "tf", missing_frames)
