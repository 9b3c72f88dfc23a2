"""Replay a bag in one pass.

An immediate handler receives a message when it is read. A delayed handler receives it REORDER_WINDOW_S later, when the
related messages of other topics have been read too.
"""

import math
import time
from collections import defaultdict, deque
from collections.abc import Callable
from enum import Flag, auto
from functools import lru_cache, partial
from pathlib import Path
from typing import Any

from pclenav_ros.commissioning.record import CommissioningRecord
from pclenav_ros.control.config import ControllerConfig
from pclenav_ros.errors import ErrorCode, PclenavError
from pclenav_ros.formats.case import read_case
from pclenav_ros.formats.json_record import read_record
from pclenav_ros.formats.tilt_model import read_tilt_model
from pclenav_ros.geometry.transforms import Array
from pclenav_ros.messages import topics
from pclenav_ros.messages.bag_reader import BagRecord
from pclenav_ros.messages.decode import decode_image_message, stamp_to_seconds
from pclenav_ros.messages.journal import decode_json_message
from pclenav_ros.messages.losses import MessageLoss, count_losses, describe_losses, parse_loss
from pclenav_ros.records.store import find_case
from pclenav_ros.registration.case import Case
from pclenav_ros.replay.comparison import REORDER_WINDOW_S, MessageCache, OutputComparison, OutputComparisons
from pclenav_ros.replay.config import ReplayConfig
from pclenav_ros.replay.estimator import EstimatorReplay
from pclenav_ros.replay.navigation import NavigationReplay
from pclenav_ros.replay.probe import ControllerReplay
from pclenav_ros.replay.result import ReplayResult
from pclenav_ros.tilt.estimate import TiltEstimate
from pclenav_ros.tracking.config import POINTER, PROBE, REFERENCE

type Handler = Callable[[Any, float], object]  # receives a message and its time in the bag
type TiltCallback = Callable[[Any, TiltEstimate], None]  # receives an image message and its estimate

_MOUNT_PARAMETERS = ("image_right", "image_mirrored")
_MIN_COMPARED_TILT_FRACTION = 0.9
_DISCOVERY_IMAGE_COUNT = 12  # images that the recorder may miss before it discovers their topic


class Pipeline(Flag):
    PROBE = auto()
    NAVIGATION = auto()


class ReplayRunner:
    """`case`, `model` and `commissioning` replace the recorded files. Only the outputs of `pipelines` are compared."""

    def __init__(
        self,
        config: ReplayConfig,
        case: Path | None = None,
        model: Path | None = None,
        commissioning: Path | None = None,
        pipelines: Pipeline = Pipeline.PROBE | Pipeline.NAVIGATION,
    ) -> None:
        self.config = config
        self.tilt_callbacks: list[TiltCallback] = []  # called only if the bag has no recorded tilts
        self.on_record: Callable[[BagRecord], None] = lambda _: None
        self.delivered_s = 0.0  # the time in the bag of the last delayed message
        self._start_s = 0.0
        self._end_s = 0.0
        self._comparisons = OutputComparisons()
        self._losses: list[MessageLoss] = []
        self._warnings: list[str] = []
        self._immediate_handlers: dict[str | None, list[Handler]] = defaultdict(list)
        self._delayed_handlers: dict[str | None, list[Handler]] = defaultdict(list)
        self._delay_queue: deque[tuple[float, str, Any]] = deque()
        self._fov_images: MessageCache[Array | None] = MessageCache()
        _check_file_is_used(model, bool(config.image_topic), "images")
        _check_file_is_used(case, bool(config.tracker_topics), "tracker samples")
        self.estimator: EstimatorReplay | None = None
        self.navigation: NavigationReplay | None = None
        comparisons = []
        if Pipeline.PROBE in pipelines:
            self.estimator = self._add_estimator(model) if config.image_topic else None
            self._controller = self._add_controller(commissioning)
            comparisons += [self._comparisons.tilts, self._comparisons.commands]
        if Pipeline.NAVIGATION in pipelines:
            self.navigation = self._add_navigation(case) if config.tracker_topics else None
            comparisons += [self._comparisons.registrations, self._comparisons.tips]
        self._add_handler(
            topics.LOSSES_TOPIC, lambda message, _: self._losses.append(parse_loss(message, config.bag.path))
        )
        for comparison in comparisons:
            self._add_handler(comparison.topic, partial(_count_recorded_output, comparison))

    def replay_bag(self) -> ReplayResult:
        started_s = time.perf_counter()
        self._read_bag()
        self._finish_delivery()
        self._check_coverage()
        self._attribute_losses()
        if self.config.bag.is_truncated:
            self._warnings.append("The bag is truncated, and was replayed up to its last complete chunk.")
        return ReplayResult(
            comparisons=self._comparisons,
            navigation=self.navigation,
            losses=self._losses,
            warnings=self._warnings,
            has_recorded_settings=bool(self.config.recorded_settings),
            start_s=self._start_s,
            bag_duration_s=self._end_s - self._start_s,
            elapsed_s=time.perf_counter() - started_s,
        )

    def _read_bag(self) -> None:
        bag = self.config.bag
        handled_topics = {*self._immediate_handlers, *self._delayed_handlers}
        # Each pipeline reads the other's records too, so that its times do not depend on whether it runs alone.
        output_names = [comparison.topic for comparison in self._comparisons]
        probe_names = [topics.MEASURED_POSE_TOPIC, topics.FIELD_TOPIC] if self.config.journal_topic else []
        all_topics = {*self.config.input_topics, *map(self.config.find_topic, [*output_names, *probe_names])}
        for record in bag.read_records([topic for topic in handled_topics | all_topics if topic]):
            self.on_record(record)
            self._end_s = record.time_ns / 1e9
            self._start_s = self._start_s or self._end_s
            message = bag.decode_record(record) if record.topic in handled_topics else None
            if message and record.topic == self.config.journal_topic:
                message = decode_json_message(message, bag.path)
            for handler in self._immediate_handlers[record.topic]:
                handler(message, self._end_s)
            self._delay_queue.append((self._end_s, record.topic, message))
            while abs(self._end_s - self._delay_queue[0][0]) > REORDER_WINDOW_S:
                self._deliver_message()

    def _deliver_message(self) -> None:
        self.delivered_s, topic, message = self._delay_queue.popleft()
        for handler in self._delayed_handlers[topic]:
            handler(message, self.delivered_s)

    def _finish_delivery(self) -> None:
        """Empty the delay queue, and compare the final navigation state at the time for which it was recorded."""
        is_truncated = self.config.bag.is_truncated
        if self.navigation and not is_truncated:
            final_state_s = self.navigation.get_final_state_time_s(self._end_s)
            while self._delay_queue and self._delay_queue[0][0] <= final_state_s:
                self._deliver_message()
            self.navigation.compare_final_state(self._end_s)
        while self._delay_queue:
            self._deliver_message()
        if self.estimator and self.estimator.masked_count:
            self._warnings.append(f"{self.estimator.masked_count} frames without a field of view are not compared.")
        if self.navigation:
            self._check_tf_frames(self.navigation)
            self.navigation.finish_replay(is_truncated)
            self._warnings.extend(dict.fromkeys(self.navigation.sample_errors))

    def _check_tf_frames(self, navigation: NavigationReplay) -> None:
        """Reject inputs without the pointer's or the reference's frame. A recorded run may have had neither."""
        decoder = navigation.tracker_decoder
        if description := decoder.describe_missing_frames((POINTER, REFERENCE, PROBE)):
            is_recorded_run = "navigation" in self.config.recorded_settings
            if not is_recorded_run and decoder.describe_missing_frames((POINTER, REFERENCE)):
                raise PclenavError(ErrorCode.WRONG_FRAME, description)
            self._warnings.append(description)

    def _check_coverage(self) -> None:
        """Record a difference for each output that was recorded but could not be compared."""
        has_settings = bool(self.config.recorded_settings)
        for comparison in self._comparisons:
            if not comparison.recorded_count:
                continue
            lacks_final_state = self.config.bag.is_truncated and comparison is self._comparisons.registrations
            if comparison is self._comparisons.tilts:
                min_count = _MIN_COMPARED_TILT_FRACTION * comparison.recorded_count - _DISCOVERY_IMAGE_COUNT
                comparison.require_count(self._start_s, max(1, min_count))
            elif comparison is self._comparisons.commands and self._controller.was_never_armed:
                self._warnings.append(f"{comparison.topic} is not compared, since pivot_controller was never armed.")
            elif has_settings and not lacks_final_state:
                comparison.require_count(self._start_s, 1)
            elif not (has_settings or comparison.compared_count):
                self._warnings.append(
                    f"{comparison.topic} is not compared, since the bag lacks {topics.SETTINGS_TOPIC} and the journal."
                )

    def _attribute_losses(self) -> None:
        """Warn of all lost messages, and give each failed comparison the earlier losses on its own topics."""
        if not self._losses:
            return
        self._warnings.append(f"The bag is incomplete: {describe_losses(count_losses(self._losses))}.")
        config = self.config
        controller_inputs = map(config.find_topic, (topics.TILT_TOPIC, topics.FIELD_TOPIC, topics.MEASURED_POSE_TOPIC))
        input_topics: dict[str, list[str | None]] = {
            topics.TILT_TOPIC: [config.image_topic],
            topics.SERVO_TOPIC: [config.image_topic, *controller_inputs],
            topics.REGISTRATION_TOPIC: [*config.tracker_topics],
            topics.NAVIGATED_TIP_TOPIC: [*config.tracker_topics],
        }
        for comparison in self._comparisons:
            if not comparison.first_difference:
                continue
            stamp_s = comparison.first_difference.stamp_s
            until_s = math.inf if stamp_s == self._start_s else stamp_s + REORDER_WINDOW_S  # inf: a coverage failure
            related_topics = {
                config.journal_topic,
                config.find_topic(comparison.topic),
                *input_topics[comparison.topic],
            }
            losses = [loss for loss in self._losses if loss.topic in related_topics and loss.after_s <= until_s]
            if losses:
                comparison.input_losses = describe_losses(count_losses(losses))

    def _add_handler(self, name: str, handler: Handler) -> None:
        self._immediate_handlers[self.config.find_topic(name)].append(handler)

    def _add_estimator(self, model_path: Path | None) -> EstimatorReplay:
        config = self.config
        model_parameter = config.get_parameters("tilt_estimator").get("model")
        model = read_tilt_model(model_path or (Path(model_parameter) if model_parameter else None))
        recorded_sha256 = config.get_file_sha256("tilt_estimator", "model")
        if recorded_sha256 is not None and recorded_sha256 != model.sha256:
            self._warnings.append(
                f"The bag was recorded with the model {str(recorded_sha256)[:12]}, and this is {model.sha256[:12]}."
            )
        estimator = EstimatorReplay(self._comparisons.tilts, model, self._fov_images)
        if tilt_topic := config.find_topic(topics.TILT_TOPIC):
            self._immediate_handlers[config.image_topic].append(partial(_cache_message, estimator.images))
            self._immediate_handlers[config.journal_topic].append(
                partial(_dispatch_entries, "tilt_estimator", estimator.on_entry)
            )
            self._delayed_handlers[tilt_topic].append(estimator.on_recorded_tilt)
        else:
            self._immediate_handlers[config.image_topic].append(partial(self._on_unlabeled_image, estimator))
        return estimator

    def _on_unlabeled_image(self, estimator: EstimatorReplay, image: Any, _: float) -> None:
        estimate = estimator.estimate_tilt(image)
        for callback in self.tilt_callbacks:
            callback(image, estimate)

    def _on_fov_image(self, message: Any, time_s: float) -> None:
        self._fov_images.put(stamp_to_seconds(message.header.stamp), decode_image_message(message), time_s)

    def _add_controller(self, commissioning_path: Path | None) -> ControllerReplay:
        parameters = self.config.get_parameters("pivot_controller")
        controller_config = ControllerConfig.parse(
            {name: value for name, value in parameters.items() if name not in _MOUNT_PARAMETERS}
        )
        calibration = _read_calibration_overrides(self.config, commissioning_path)
        controller = ControllerReplay(self._comparisons.commands, controller_config, calibration, self._fov_images.get)
        if journal_topic := self.config.journal_topic:
            self._add_handler(topics.MEASURED_POSE_TOPIC, partial(_cache_message, controller.poses))
            self._add_handler(topics.TILT_TOPIC, partial(_cache_message, controller.tilts))
            self._add_handler(topics.FIELD_TOPIC, self._on_fov_image)
            self._add_handler(topics.SERVO_TOPIC, lambda command, _: controller.commands.append(command))
            self._delayed_handlers[journal_topic].append(
                partial(_dispatch_entries, "pivot_controller", lambda _, entry: controller.on_entry(*entry))
            )
        return controller

    def _add_navigation(self, case_path: Path | None) -> NavigationReplay | None:
        config = self.config
        recorded_sha256 = config.get_file_sha256("navigation", "case") or ""
        if not (case_path or recorded_sha256):
            if not config.image_topic:
                raise PclenavError(ErrorCode.BAD_PARAMETER, "Tracker samples need the patient's case; set --case.")
            self._warnings.append("The tracker samples are skipped; set --case to replay them.")
            return None

        @lru_cache(maxsize=1)
        def load_case(sha256: str) -> Case:
            return read_case(case_path or find_case(sha256))

        load_case(recorded_sha256)  # fail before the bag is read
        has_journal = bool(config.journal_topic and recorded_sha256)
        navigation = NavigationReplay(
            self._comparisons, lambda sha256: load_case(sha256 or recorded_sha256), config.navigation, has_journal
        )
        for topic, name in config.tracker_topics.items():
            self._delayed_handlers[topic].append(partial(navigation.on_tracker, name))
        self._delayed_handlers[config.pedal_topic].append(navigation.on_pedal)
        self._add_handler(topics.NAVIGATED_TIP_TOPIC, partial(_cache_message, navigation.recorded_tips))
        self._add_handler(topics.REGISTRATION_TOPIC, navigation.on_recorded_registration)
        self._immediate_handlers[config.journal_topic].append(
            partial(_dispatch_entries, "navigation", lambda _, entry: navigation.entries.append(entry))
        )
        return navigation


def _check_file_is_used(path: Path | None, has_inputs: bool, input_name: str) -> None:
    if path and not has_inputs:
        raise PclenavError(
            ErrorCode.BAD_PARAMETER, f"The bag has no {input_name} for {path}; set --topic, or omit the file."
        )


def _read_calibration_overrides(config: ReplayConfig, commissioning_path: Path | None) -> dict[str, Any]:
    """Return the values that replace those of the recorded "mount" and "response"."""
    if commissioning_path:
        mount, response = read_record(commissioning_path, CommissioningRecord).get_calibration()
        return {"mount": mount.model_dump(mode="json"), "response": response.model_dump(mode="json")}
    overrides = config.get_overrides("pivot_controller")
    return {"mount": {name: value for name, value in overrides.items() if name in _MOUNT_PARAMETERS}}


def _cache_message(cache: MessageCache[Any], message: Any, time_s: float) -> None:
    cache.put(stamp_to_seconds(message.header.stamp), message, time_s)


def _dispatch_entries(
    node: str, on_entry: Callable[[float, list[Any]], None], journal: dict[str, Any], time_s: float
) -> None:
    if journal["node"] == node:
        for entry in journal["entries"]:
            on_entry(time_s, entry)


def _count_recorded_output(comparison: OutputComparison, message: Any, _: float) -> None:
    """Count the message, unless it is a registration without landmarks, which has nothing to compare."""
    comparison.recorded_count += bool(getattr(message, "landmark_names", True))
