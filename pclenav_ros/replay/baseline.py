"""Write a bag's inputs and their replayed outputs to a new bag, as a baseline for regression tests."""

from pathlib import Path
from typing import Any

from pclenav_ros.config import Config
from pclenav_ros.errors import ErrorCode, PclenavError
from pclenav_ros.geometry.units import NS_PER_S
from pclenav_ros.messages import topics
from pclenav_ros.messages.bag_masking import BagMasker
from pclenav_ros.messages.bag_reader import BagRecord
from pclenav_ros.messages.bag_writer import BagWriter
from pclenav_ros.messages.decode import stamp_to_seconds
from pclenav_ros.messages.encode import MessageFactory
from pclenav_ros.messages.journal import encode_journal, encode_settings
from pclenav_ros.navigation.navigator import NavigatedTip
from pclenav_ros.navigation.status import NavigationStatus
from pclenav_ros.replay.runner import ReplayRunner
from pclenav_ros.tilt.estimate import TiltEstimate


class BaselineWriter:
    """Registers callbacks on `runner`, and writes the topics that the recorder would have written."""

    def __init__(self, path: Path, runner: ReplayRunner, case_sha256: str | None) -> None:
        if runner.config.recorded_settings or runner.config.find_topic(topics.TILT_TOPIC):
            raise PclenavError(
                ErrorCode.BAD_PARAMETER, "--record needs a bag with only inputs, and this one has outputs."
            )
        self._bag = BagWriter(path)
        self._runner = runner
        self._case_sha256 = case_sha256
        self._factory = MessageFactory(self._bag.types.make_message)
        self._masker = BagMasker(self._bag.types)
        self._input_topics = runner.config.input_topics
        self._time_ns = 0  # of the last record read
        runner.on_record = self._on_record
        runner.tilt_callbacks.append(self._on_tilt)
        if runner.navigation:
            runner.navigation.record_entry = self._write_navigation_entry
            runner.navigation.on_output = self._on_navigation_output

    def close(self) -> None:
        self._bag.close()

    @property
    def _delivered_ns(self) -> int:
        """The time in the bag that the navigation replay has reached."""
        return round(self._runner.delivered_s * NS_PER_S) or self._time_ns

    def _on_record(self, record: BagRecord) -> None:
        is_first_record = not self._time_ns
        self._time_ns = record.time_ns
        if is_first_record:
            self._write_settings()
        if record.topic in self._input_topics:
            source = self._runner.config.bag
            type_name = source.topics[record.topic]
            self._bag.types.register_type(type_name, source.definitions[type_name])
            data = self._masker.mask_message(record.topic, type_name, record.data)
            self._bag.write_serialized(record.topic, type_name, data, record.time_ns)

    def _on_tilt(self, image: Any, estimate: TiltEstimate) -> None:
        self._bag.write(f"/{topics.TILT_TOPIC}", self._factory.make_tilt_error(estimate, image.header), self._time_ns)
        if geometry := self._runner.estimator and self._runner.estimator.geometry:
            entry = ["geometry", stamp_to_seconds(image.header.stamp), geometry.to_list()]
            self._write_text(topics.JOURNAL_TOPIC, encode_journal("tilt_estimator", [entry]), self._time_ns)

    def _on_navigation_output(self, tip: NavigatedTip | None, stamp_s: float) -> None:
        navigator = self._runner.navigation and self._runner.navigation.navigator
        assert navigator
        if tip:
            topic = topics.NAVIGATED_TIP_TOPIC
            message = self._factory.make_navigated_tip(tip, navigator.config.image_frame)
        else:
            topic = topics.REGISTRATION_TOPIC
            message = self._factory.make_registration(
                NavigationStatus.from_navigator(navigator), round(stamp_s * NS_PER_S)
            )
        self._bag.write(f"/{topic}", message, self._delivered_ns)

    def _write_settings(self) -> None:
        bag_topics = {name: topic for topic, name in self._input_topics.items()}
        model_sha256 = self._runner.estimator.model.sha256 if self._runner.estimator else ""
        settings = encode_settings("tilt_estimator", Config(), bag_topics, model=model_sha256)
        self._write_text(topics.SETTINGS_TOPIC, settings, self._time_ns)
        if self._case_sha256:
            settings = encode_settings("navigation", self._runner.config.navigation, bag_topics, case=self._case_sha256)
            self._write_text(topics.SETTINGS_TOPIC, settings, self._time_ns)
            self._write_navigation_entry(["start", 0.0, self._case_sha256, ""])

    def _write_navigation_entry(self, entry: list[Any]) -> None:
        self._write_text(topics.JOURNAL_TOPIC, encode_journal("navigation", [entry]), self._delivered_ns)

    def _write_text(self, topic: str, text: str, time_ns: int) -> None:
        message = self._factory.make_message(topics.TOPIC_TYPES[topic], data=text)
        self._bag.write(f"/{topic}", message, time_ns, latched=True)
