"""Match a bag's topics to the nodes' inputs, and merge the recorded parameters with the user's."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from pclenav_ros.errors import ErrorCode, PclenavError
from pclenav_ros.formats.ros_parameters import read_parameters, resolve_tip_calibration
from pclenav_ros.messages.bag_reader import BagReader
from pclenav_ros.messages.journal import decode_json_message
from pclenav_ros.messages.topics import (
    COMPRESSED_IMAGE_TOPIC,
    IMAGE_TOPIC,
    IMAGE_TYPES,
    JOURNAL_TOPIC,
    PEDAL_TOPIC,
    SETTINGS_TOPIC,
    TF_STATIC_TOPIC,
    TF_TOPIC,
    TILT_TOPIC,
    TOPIC_TYPES,
)
from pclenav_ros.messages.tracker_inputs import TrackerDecoder
from pclenav_ros.navigation.config import NavigationConfig

_IMAGE_TOPICS = (IMAGE_TOPIC, COMPRESSED_IMAGE_TOPIC)  # in the order of IMAGE_TYPES
_NODE_NAMES = ("navigation", "pivot_controller", "tilt_estimator", "logbook", "viewers", "igtl_tracker")
_TRACKER_DRIVER_PARAMETERS = ("source", "pointer", "reference", "probe", "tools", "tracker_unit")
_IGNORED_PARAMETERS = ("case", "commissioning", "use_sim_time")
_REMAPPING_EXAMPLE = f"{IMAGE_TOPIC}:=/cam/image"


def parse_topic_remappings(remappings: Sequence[str]) -> dict[str, str]:
    """Parse 'INPUT:=BAG_TOPIC' strings."""
    for remapping in remappings:
        if remapping.count(":=") != 1:
            raise PclenavError(
                ErrorCode.BAD_PARAMETER, f"The topic remapping {remapping!r} is not of the form {_REMAPPING_EXAMPLE}."
            )
    return dict(remapping.split(":=") for remapping in remappings)


class ReplayConfig:
    """`params_files` override the recorded parameters, and `remappings` the recorded topic names.

    With `is_tracker_log` the bag was converted from a tracker log, so it has the default topics and units.
    Each `*_topic` attribute is a topic of the bag, or None if the bag lacks it.
    """

    def __init__(
        self, bag: BagReader, params_files: Iterable[Path], remappings: Mapping[str, str], is_tracker_log: bool = False
    ) -> None:
        self.bag = bag
        self._params_files = list(params_files)
        self._remappings = remappings
        self.recorded_settings: dict[str, dict[str, Any]] = {}  # by node name
        for settings in self._read_json_messages(SETTINGS_TOPIC):
            self.recorded_settings.setdefault(settings["node"], settings)
        self.journal_topic = self.find_topic(JOURNAL_TOPIC)
        self._check_params_files()
        self.navigation = self._load_navigation_config(is_tracker_log)
        tracker_types = {name: spec.readable_types for name, spec in TrackerDecoder(self.navigation).inputs.items()}
        self._check_remappings(tracker_types)
        self.image_topic = next(filter(None, (self.find_topic(name, IMAGE_TYPES) for name in _IMAGE_TOPICS)), None)
        self.tracker_topics = self._find_tracker_topics(tracker_types)  # bag topic: input name
        self.pedal_topic = self.find_topic(PEDAL_TOPIC, (TOPIC_TYPES[PEDAL_TOPIC],))
        if not (self.image_topic or self.tracker_topics):
            raise PclenavError(
                ErrorCode.BAD_BAG,
                f"{bag.path} has no images and no tracker samples on the expected topics. Its topics are: "
                f"{', '.join(bag.topics) or 'none'}. Remap one, as in --topic {_REMAPPING_EXAMPLE}, or set --tracker.",
            )

    @property
    def input_topics(self) -> dict[str, str]:
        """The name that the nodes subscribe to, for each input topic of the bag."""
        names = {}
        if self.image_topic:
            names[self.image_topic] = _IMAGE_TOPICS[IMAGE_TYPES.index(self.bag.topics[self.image_topic])]
        names |= self.tracker_topics
        if self.pedal_topic:
            names[self.pedal_topic] = PEDAL_TOPIC
        return names

    def get_overrides(self, node: str) -> dict[str, Any]:
        """Return the node's parameters from `params_files` only."""
        return read_parameters(self._params_files, node)

    def get_parameters(self, node: str) -> dict[str, Any]:
        recorded = dict(self.recorded_settings.get(node, {}).get("settings", {}))
        overrides = self.get_overrides(node)
        if "tip_calibration" in overrides:
            recorded.pop("pointer_tip_mm", None)
            recorded.pop("pointer_direction", None)
        if node == "navigation" and recorded:  # version 0.1.0 had no other verification
            recorded.setdefault("single_point_check", True)
        return {name: value for name, value in (recorded | overrides).items() if name not in _IGNORED_PARAMETERS}

    def get_file_sha256(self, node: str, parameter: str) -> str | None:
        """Return the recorded hash of the file that the node's `parameter` named."""
        return self.recorded_settings.get(node, {}).get("sha256", {}).get(parameter)

    def find_topic(self, name: str, message_types: Sequence[str] = ()) -> str | None:
        """Return the bag's topic for `name` after remapping. Its type must be one of `message_types`, if any."""
        recorded_names = (node["topics"][name] for node in self.recorded_settings.values() if name in node["topics"])
        topic = self.bag.find_topic(self._remappings.get(name) or next(recorded_names, name))
        if name in self._remappings and topic is None:
            raise PclenavError(
                ErrorCode.BAD_BAG,
                f"{self.bag.path} has no topic {self._remappings[name]}; its topics are {', '.join(self.bag.topics)}.",
            )
        short_types = [message_type.replace("/msg/", "/") for message_type in message_types]
        if topic and short_types and self.bag.topics[topic].replace("/msg/", "/") not in short_types:
            raise PclenavError(
                ErrorCode.BAD_BAG,
                f"{topic} has type {self.bag.topics[topic]}, but {name} must be {' or '.join(message_types)}.",
            )
        return topic

    def read_commands(self) -> list[list[Any]]:
        """Return the navigation node's "command" entries from the journal."""
        journals = (journal for journal in self._read_json_messages(JOURNAL_TOPIC) if journal["node"] == "navigation")
        return [entry for journal in journals for entry in journal["entries"] if entry[0] == "command"]

    def _read_json_messages(self, name: str) -> Iterator[dict[str, Any]]:
        topic = self.bag.find_topic(name)
        for record in self.bag.read_records([topic] if topic else []):
            yield decode_json_message(self.bag.decode_record(record), self.bag.path)

    def _check_params_files(self) -> None:
        for file in self._params_files:
            if not any(read_parameters([file], node) for node in _NODE_NAMES):
                raise PclenavError(
                    ErrorCode.BAD_PARAMETER,
                    f"{file} sets no parameter for any of {', '.join(_NODE_NAMES)}; check its node names.",
                )

    def _check_remappings(self, tracker_names: Iterable[str]) -> None:
        input_names = [IMAGE_TOPIC, *tracker_names, PEDAL_TOPIC]
        if unknown_names := set(self._remappings) - {*input_names, COMPRESSED_IMAGE_TOPIC, TILT_TOPIC}:
            raise PclenavError(
                ErrorCode.BAD_PARAMETER,
                f"{unknown_names.pop()} is not an input with these parameters; use {', '.join(input_names)}.",
            )

    def _load_navigation_config(self, is_tracker_log: bool) -> NavigationConfig:
        excluded = _TRACKER_DRIVER_PARAMETERS if is_tracker_log else ()
        values = {name: value for name, value in self.get_parameters("navigation").items() if name not in excluded}
        return resolve_tip_calibration(NavigationConfig.parse(values))

    def _find_tracker_topics(self, tracker_types: Mapping[str, Sequence[str]]) -> dict[str, str]:
        topics = {topic: name for name, types in tracker_types.items() if (topic := self.find_topic(name, types))}
        if self.navigation.source == "tf" and TF_TOPIC not in topics.values():  # static transforms are no samples
            return {topic: name for topic, name in topics.items() if name != TF_STATIC_TOPIC}
        return topics
