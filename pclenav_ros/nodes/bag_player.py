"""Play a bag's inputs, /clock and the surgeon's commands to the live nodes. No robot command is ever published."""

import math
import time
from collections import deque
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from pclenav.srv import Seek, Step
from pydantic import Field
from rclpy.serialization import deserialize_message
from rclpy.task import Future
from rosgraph_msgs.msg import Clock
from std_srvs.srv import Trigger

from pclenav_ros.config import Config
from pclenav_ros.errors import ErrorCode, PclenavError
from pclenav_ros.messages.bag_reader import BagReader, BagRecord
from pclenav_ros.messages.topics import (
    CLOCK_TOPIC,
    PEDAL_TOPIC,
    SEEK_SERVICE,
    TF_STATIC_TOPIC,
    TF_TOPIC,
    TILT_TOPIC,
    get_navigation_service,
)
from pclenav_ros.navigation.commands import COMMANDS
from pclenav_ros.navigation.config import PROBE_FRAME
from pclenav_ros.replay.config import ReplayConfig, parse_topic_remappings
from pclenav_ros.ros.convert import import_message_type, message_factory
from pclenav_ros.ros.node import PclenavNode
from pclenav_ros.ros.qos import make_sensor_qos, make_transient_local_qos

_TIMER_PERIOD_S = 0.005
_PREROLL_S = 1.5  # before the first message, for the subscribers' discovery
_MAX_CLOCK_STEP_S = 0.2  # so that a stall of this node is not mistaken for a seek
_QUEUE_DEPTH = 100
_COMMAND_TIMEOUT_S = 2.0


class BagPlayerParameters(Config):
    bag: Path = Field(description="Path of the bag to play.")
    topics: str = Field("", description="Space-separated remappings, such as 'pcle/image_raw:=/cam/image'.")
    params_files: list[Path] | None = Field(None, description="Parameter files that name the navigation node's topics.")
    loop: bool = Field(False, description="Whether to restart at the end of the bag.")
    rate: float = Field(1.0, ge=0.1, le=4, description="Playback speed relative to real time.")
    start_s: float = Field(0.0, ge=0, description="Start offset in the bag.")


class BagPlayer(PclenavNode):
    def __init__(self) -> None:
        super().__init__("bag_player")
        self._config = self.load_parameters(BagPlayerParameters)
        self._bag = BagReader(self._config.bag)
        remappings = parse_topic_remappings(self._config.topics.split())
        self._replay_config = ReplayConfig(self._bag, self._config.params_files or (), remappings)
        self._recorded_commands = self._replay_config.read_commands()
        self._input_topics = {
            topic: name
            for topic, name in self._replay_config.input_topics.items()
            if name != PEDAL_TOPIC or not self._replay_config.journal_topic  # the journal has the pedal's commands
        }
        self._input_publishers = {
            topic: self.create_publisher(
                import_message_type(self._bag.topics[topic]),
                name,
                make_transient_local_qos(_QUEUE_DEPTH)
                if name == TF_STATIC_TOPIC
                else make_sensor_qos(_QUEUE_DEPTH, reliable=True),
            )
            for topic, name in self._input_topics.items()
        }
        self._clock_publisher = self.create_publisher(Clock, CLOCK_TOPIC, 10)
        self._command_clients = {
            command: self.create_client(Step if has_name else Trigger, get_navigation_service(command))
            for command, has_name in COMMANDS.items()
        }
        self.create_service(Seek, SEEK_SERVICE, self._on_seek)
        self._first_ns = next(self._bag.read_records(self._input_publishers), BagRecord("", 0, b"")).time_ns
        self._is_playing = False
        self._response: Future | None = None  # to the last command
        self._response_deadline_s = -math.inf
        self._steady_s = time.monotonic()
        self._seek_to_offset(self._config.start_s)
        self.set_diagnostic_status("waiting for the nodes")
        self.create_steady_timer(_TIMER_PERIOD_S, self._on_timer)

    def _seek_to_offset(self, offset_s: float) -> None:
        start_ns = self._first_ns + round(offset_s * 1e9)
        records = (
            record
            for record in self._bag.read_records(self._input_publishers)
            if record.time_ns >= start_ns or self._input_topics[record.topic] == TF_STATIC_TOPIC
        )
        if (first_record := next(records, None)) is None:
            raise PclenavError(ErrorCode.BAD_BAG, f"{self._bag.path} has no input after {offset_s:g} s.")
        self._records: Iterator[BagRecord] = records
        self._next_record: BagRecord | None = first_record
        self._pending_commands = deque(entry for entry in self._recorded_commands if entry[1] * 1e9 >= start_ns)
        # A backward jump to time zero makes the nodes start a new procedure, even after a short seek.
        self._clock_publisher.publish(Clock())
        self._time_ns = start_ns - round(_PREROLL_S * 1e9)

    def _on_seek(self, request: Seek.Request, response: Seek.Response) -> Seek.Response:
        try:
            self._seek_to_offset(BagPlayerParameters.parse({"bag": self._bag.path, "start_s": request.offset}).start_s)
            response.success = True
            response.message = f"playing from {request.offset:g} s"
        except PclenavError as error:
            response.success = False
            response.message = str(error)
        return response

    def _on_timer(self) -> None:
        steady_s = time.monotonic()
        if not self._is_playing:
            if not self._are_nodes_ready():
                return
            self._is_playing = True
        step_s = min(_MAX_CLOCK_STEP_S, (steady_s - self._steady_s) * self._config.rate)
        self._steady_s = steady_s
        if self._is_command_running(steady_s):
            return
        next_command_ns = round(self._pending_commands[0][1] * 1e9) if self._pending_commands else math.inf
        self._time_ns = int(min(self._time_ns + round(step_s * 1e9), next_command_ns))
        self._clock_publisher.publish(Clock(clock=message_factory.make_header("", max(0, self._time_ns)).stamp))
        while self._next_record and self._next_record.time_ns <= self._time_ns:
            self._publish_record(self._next_record)
            self._next_record = next(self._records, None)
        if self._time_ns == next_command_ns:
            _, _, _, command, name, *_ = self._pending_commands.popleft()
            self._send_command(command, name, steady_s)
        elif self._next_record is None and self._config.loop:
            self._seek_to_offset(self._config.start_s)
        self.set_diagnostic_status("playing" if self._next_record else "ended")

    def _send_command(self, command: str, name: str, steady_s: float) -> None:
        client = self._command_clients[command]
        if client.service_is_ready():
            self._response = client.call_async(Step.Request(name=name) if COMMANDS[command] else Trigger.Request())
            self._response_deadline_s = steady_s + _COMMAND_TIMEOUT_S

    def _is_command_running(self, steady_s: float) -> bool:
        """Return whether playback must wait, so that later samples do not overtake the last command."""
        return self._response is not None and not self._response.done() and steady_s < self._response_deadline_s

    def _are_nodes_ready(self) -> bool:
        """Return whether the nodes that subscribe to the bag's inputs have started."""
        is_estimator_ready = not self._replay_config.image_topic or self.count_publishers(
            self.resolve_topic_name(TILT_TOPIC)
        )
        is_navigation_ready = (
            not self._replay_config.tracker_topics or self._command_clients["accept"].service_is_ready()
        )
        return bool(is_estimator_ready and is_navigation_ready)

    def _publish_record(self, record: BagRecord) -> None:
        message: Any = record.data
        if self._input_topics[record.topic] == TF_TOPIC:  # remove the navigation node's own transforms
            message = deserialize_message(record.data, import_message_type(self._bag.topics[record.topic]))
            image_frame = self._replay_config.navigation.image_frame.lstrip("/")
            suffixes = (f"/{image_frame}", f"/{PROBE_FRAME}")  # in any namespace
            message.transforms = [
                transform for transform in message.transforms if not f"/{transform.child_frame_id}".endswith(suffixes)
            ]
        self._input_publishers[record.topic].publish(message)
