"""Run the registration procedure on tracker samples, services and a pedal, and publish the navigated tip."""

import math
import time
from functools import partial
from pathlib import Path
from typing import Any

from pclenav.msg import NavigatedTip, Tracking
from pclenav.srv import Step
from pydantic import Field
from rclpy.subscription import Subscription
from sensor_msgs.msg import Joy
from std_srvs.srv import Trigger
from tf2_msgs.msg import TFMessage

from pclenav_ros.errors import ErrorCode, PclenavError
from pclenav_ros.formats.ros_parameters import resolve_tip_calibration
from pclenav_ros.messages.decode import get_event_time_s, stamp_to_nanoseconds
from pclenav_ros.messages.navigation_loop import NavigationLoop
from pclenav_ros.messages.topics import (
    LATCHED_TOPICS,
    NAVIGATED_TIP_TOPIC,
    PEDAL_TOPIC,
    POINT_TOPIC,
    PROXIMITY_TOPIC,
    REGISTRATION_TOPIC,
    TARGET_ERRORS_TOPIC,
    TF_STATIC_TOPIC,
    TF_TOPIC,
    TOOLS_TOPIC,
    TOPIC_TYPES,
    TRACKING_TOPIC,
    VERIFICATION_TOPIC,
    get_navigation_service,
    get_tool_tip_topic,
)
from pclenav_ros.messages.tracker_inputs import decode_frame_updates
from pclenav_ros.navigation.commands import SERVICES
from pclenav_ros.navigation.config import NavigationConfig
from pclenav_ros.navigation.pedal import Pedal
from pclenav_ros.navigation.status import NavigationStatus
from pclenav_ros.records.navigation_session import NavigationSession
from pclenav_ros.records.store import find_case
from pclenav_ros.ros.convert import import_message_type, message_factory
from pclenav_ros.ros.message_queues import PolledGroup, process_queued_messages
from pclenav_ros.ros.node import JournalPublisher, PclenavNode
from pclenav_ros.ros.qos import LATCHED_QOS, make_sensor_qos, make_transient_local_qos
from pclenav_ros.ros.registration_worker import RegistrationWorker
from pclenav_ros.tracking.config import REFERENCE
from pclenav_ros.tracking.frame_conflicts import FrameConflictDetector, FrameUpdate

_TICK_PERIOD_S = 0.05
_MAX_TICK_DELAY_S = 0.02
_TICKS_PER_TRACKING_MESSAGE = 4
_TRACKER_QUEUE_DEPTH = 500
_OUTPUT_TOPICS = (
    *(REGISTRATION_TOPIC, TOOLS_TOPIC, VERIFICATION_TOPIC, TARGET_ERRORS_TOPIC),
    *(NAVIGATED_TIP_TOPIC, PROXIMITY_TOPIC),
    TF_TOPIC,  # /tf_static could never be withdrawn
)


class NavigationParameters(NavigationConfig):
    case: Path = Field(description="The patient's case, from `pclenav prepare`.")


class Navigation(PclenavNode):
    def __init__(self) -> None:
        super().__init__("navigation")
        parameters = resolve_tip_calibration(self.load_parameters(NavigationParameters))
        self._config = parameters.resolve_frames(self.get_namespace())
        self._loop_publishers = {
            topic: self.create_publisher(
                import_message_type(TOPIC_TYPES[topic]), topic, LATCHED_QOS if topic in LATCHED_TOPICS else 100
            )
            for topic in _OUTPUT_TOPICS
        }
        for topic in map(get_tool_tip_topic, self._config.tool_configs):
            self._loop_publishers[topic] = self.create_publisher(NavigatedTip, topic, 100)
        self._tracking_publisher = self.create_publisher(Tracking, TRACKING_TOPIC, 10)
        self._loop = NavigationLoop(
            self._config, message_factory, self._publish_output, self.get_namespace(), self._has_subscribers
        )
        self._journal = JournalPublisher(self)
        self._pedal = Pedal()
        self._conflict_detector = FrameConflictDetector(
            [self._config.image_frame, *([self._loop.probe_frame] if parameters.probe else [])]
        )
        self._published_key: tuple[Any, ...] = ()
        self._tick_count = 0
        self._is_tick_due = False
        self._frame_end_s = -math.inf  # on the steady clock, when the last camera frame's tips were published

        self._tracker_subscriptions: list[Subscription] = []
        self._polled_subscriptions: list[Subscription] = []
        resolved_topics = self._subscribe_to_inputs()
        for command, takes_name in SERVICES.items():
            callback = partial(self._on_request, command)
            self.create_service(Step if takes_name else Trigger, get_navigation_service(command), callback)
        self.create_steady_timer(_TICK_PERIOD_S, self._on_timer)
        self._session = NavigationSession(
            parameters.case,
            self._config,
            self.get_time_s(),
            self._journal.record_entry,
            is_replay=bool(self.get_parameter("use_sim_time").value),
            namespace=self.get_namespace(),
            domain_id=self.context.get_domain_id(),
        )
        self._worker = RegistrationWorker(find_case(self._session.case_sha256), self._config)
        self._publish_registration()
        # With unresolved frames, for a replay in any namespace.
        self.publish_settings(parameters, resolved_topics, case=self._session.case_sha256)

    def destroy_node(self) -> None:
        self._journal.flush()
        self._worker.close()
        super().destroy_node()

    def _subscribe_to_inputs(self) -> dict[str, str]:
        """Subscribe to the pedal, the tracker and tf. Return each input topic's name after remapping."""
        has_tip_offset = self._config.pointer_tip_mm is not None
        tracker_qos = make_sensor_qos(_TRACKER_QUEUE_DEPTH)
        inputs = self._loop.decoder.inputs
        input_topics = [topic for topic in inputs if not (topic == POINT_TOPIC and has_tip_offset)]
        self.create_subscription(Joy, PEDAL_TOPIC, self._on_pedal, make_sensor_qos(10))
        for topic in input_topics:
            if topic in (TF_TOPIC, TF_STATIC_TOPIC):
                self.monitor_topic(self.resolve_topic_name(topic), expected=topic == TF_TOPIC)
                continue
            is_optional = not has_tip_offset and topic in (POINT_TOPIC, self._config.pointer)  # either is sufficient
            if self._config.tools and topic not in (self._config.reference, self._config.array_topic):
                is_optional = True  # a tool that is not in use may be out of view
            message_type = import_message_type(inputs[topic].message_type)
            callback = partial(self._on_tracker_message, topic)
            self._tracker_subscriptions.append(
                self.create_monitored_subscription(message_type, topic, callback, tracker_qos, not is_optional)
            )
        for topic, qos in ((TF_TOPIC, tracker_qos), (TF_STATIC_TOPIC, make_transient_local_qos(100))):
            on_tf = partial(self._on_tf, topic, self.resolve_topic_name(topic))
            group = None if topic in inputs else PolledGroup()  # the conflict check can wait for the next tick
            subscription = self.create_subscription(TFMessage, topic, on_tf, qos, callback_group=group)
            self._tracker_subscriptions.append(subscription)
            if group:
                self._polled_subscriptions.append(subscription)
        return {topic: self.resolve_topic_name(topic) for topic in (PEDAL_TOPIC, *input_topics)}

    def _update_time(self) -> float:
        now_s = self.get_time_s()
        self._session.set_time(now_s)
        return now_s

    def _on_tracker_message(self, topic: str, message: Any) -> None:
        now_s = self._update_time()
        if self._loop.process_tracker_message(self._session.navigator, topic, message, now_s):
            self._frame_end_s = time.monotonic()
            if self._is_tick_due:
                self._run_tick()

    def _on_tf(self, topic: str, resolved_topic: str, message: TFMessage, info: dict[str, Any]) -> None:
        """Check every tf message for conflicts, and read it as tracker samples if the source is tf."""
        sequence_number = info.get("publication_sequence_number")
        steady_s = time.monotonic()
        updates = decode_frame_updates(message, topic == TF_STATIC_TOPIC, sequence_number)
        self._conflict_detector.add_updates(updates, steady_s)
        self._release_tip_frames(updates)
        if topic in self._loop.decoder.inputs:
            self._on_tracker_message(topic, message)
            self.monitor_topic(resolved_topic).record_message(steady_s, 0.0, sequence_number, True)

    def _release_tip_frames(self, updates: list[FrameUpdate]) -> None:
        """Stop publishing a tool's tip frame if another node publishes it, such as from a robot description."""
        foreign_frames = [
            update.child for update in updates if update.static_value or update.parent != self._config.parent_frame
        ]
        for tool, frame in list(self._loop.tip_frames.items()):
            if frame in foreign_frames:
                del self._loop.tip_frames[tool]
                self.get_logger().warning(f"The tf frame {frame!r} has another publisher, so this node omits it.")

    def _on_pedal(self, message: Joy) -> None:
        procedure = self._session.navigator.procedure
        event_time_s = get_event_time_s(message, time.monotonic())
        for command in self._pedal.decode_commands(message.buttons, event_time_s, procedure):
            self._execute_command(command, "", has_response=False)

    def _on_request(self, command: str, request: Any, response: Any) -> Any:
        response.success, response.message = self._execute_command(command, getattr(request, "name", ""))
        return response

    def _execute_command(self, command: str, name: str, has_response: bool = True) -> tuple[bool, str]:
        """Return whether the command succeeded, and the response's message."""
        process_queued_messages(self._tracker_subscriptions)  # so that a command never overtakes earlier samples
        self._update_time()
        case_sha256 = self._session.case_sha256
        try:
            text = self._session.execute_command(command, name)
            success = True
        except PclenavError as error:
            text = str(error)
            success = False
            if not has_response:  # publish the error instead
                self._session.navigator.procedure.last_error = error
        if self._session.case_sha256 != case_sha256:
            self._worker.close()
            self._worker = RegistrationWorker(find_case(self._session.case_sha256), self._config)
        self.get_logger().info(f"{command}: {text}")
        self._publish_registration()
        return success, text

    def _on_timer(self) -> None:
        """Run the tick. While tips are streaming, defer it to the end of a camera frame, where it delays none."""
        if self._is_tick_due or time.monotonic() - self._frame_end_s > _MAX_TICK_DELAY_S:
            self._run_tick()
        else:
            self._is_tick_due = True

    def _run_tick(self) -> None:
        self._is_tick_due = False
        process_queued_messages(self._polled_subscriptions)
        now_s = self._update_time()
        navigator = self._session.navigator
        input_frames = self._loop.decoder.tree.list_used_frames()
        navigator.frame_conflict = self._conflict_detector.find_conflict(input_frames, time.monotonic())
        try:
            self._worker.update_procedure(navigator.procedure, time.monotonic())
            self._session.execute_dwell_command()
            navigator.monitor_skin(now_s)
        except PclenavError as error:
            if error.code is ErrorCode.NODE_FAILED:
                raise
            navigator.procedure.last_error = error
        status = NavigationStatus.from_navigator(navigator)
        self._loop.publish_tip_frames(navigator, now_s)
        self._loop.publish_image_frame(status, self.get_time_ns())
        self._publish_registration(status)
        self._tick_count += 1
        if self._tick_count % _TICKS_PER_TRACKING_MESSAGE == 0:
            self._publish_tracking(now_s)

    def _has_subscribers(self, topic: str) -> bool:
        return bool(self._loop_publishers[topic].get_subscription_count())

    def _publish_output(self, topic: str, message: Any) -> None:
        if topic == TF_TOPIC:
            for transform in message.transforms:
                stamp_ns = stamp_to_nanoseconds(transform.header.stamp)
                self._conflict_detector.record_publication(transform.child_frame_id, stamp_ns)
        self._loop_publishers[topic].publish(message)

    def _publish_registration(self, status: NavigationStatus | None = None) -> None:
        """Publish the pending journal entries, and then each latched message that has changed."""
        self._journal.flush()
        session = self._session
        procedure = session.navigator.procedure
        status = status or NavigationStatus.from_navigator(session.navigator)
        stamp_ns = self.get_time_ns()
        self._loop.publish_changes(session.navigator, stamp_ns)
        revision = None if status.is_tracing else procedure.revision  # a traced point alone is not published
        key = (
            status.instruction,
            procedure,
            id(status.solution),
            revision,
            str(status.error),
            procedure.verification,
            session.case_sha256,
        )
        if key == self._published_key:
            return
        if key[:1] != self._published_key[:1]:
            self.get_logger().info(status.instruction)
        self._published_key = key
        self._loop.publish_registration(
            status, stamp_ns, procedure=session.procedure_name, case_sha256=session.case_sha256
        )

    def _publish_tracking(self, now_s: float) -> None:
        navigator = self._session.navigator
        visibility = navigator.get_tool_visibility(now_s)
        if self._config.use_reference and self._config.reference in self._loop.decoder.inputs:
            # A pointer that is given relative to the reference needs no samples of it.
            self.monitor_topic(self.resolve_topic_name(self._config.reference)).is_expected = REFERENCE in visibility
        error = None
        try:
            navigator.check_tracking(now_s)
        except PclenavError as cause:
            missing_frames = self._loop.decoder.describe_missing_frames((navigator.tools.selected, REFERENCE))
            error = PclenavError(cause.code, f"{cause.message} {missing_frames}".rstrip())
        self._tracking_publisher.publish(
            Tracking(
                header=self.make_header(""),
                tools=list(visibility),
                visible=[is_visible for is_visible, _ in visibility.values()],
                lost_samples=[lost_count for _, lost_count in visibility.values()],
                reason=str(error or ""),
            )
        )
        lost_counts = {f"{tool} lost_samples": lost_count for tool, (_, lost_count) in visibility.items()}
        self.set_diagnostic_status(
            "not tracking" if error else "tracking", error, navigator.frame_conflict is not None, **lost_counts
        )
