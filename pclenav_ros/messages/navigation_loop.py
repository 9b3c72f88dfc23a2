"""The navigation loop on messages: decode the tracker's, update a navigator, and publish its outputs."""

import math
from collections.abc import Callable
from typing import Any

from pclenav_ros.errors import PclenavError
from pclenav_ros.geometry.transforms import Array, invert_transform
from pclenav_ros.geometry.units import NS_PER_S
from pclenav_ros.messages import navigation_outputs, topics
from pclenav_ros.messages.encode import MessageFactory
from pclenav_ros.messages.tracker_inputs import TrackerDecoder
from pclenav_ros.navigation.config import PROBE_FRAME, NavigationConfig, get_tip_frame, resolve_frame
from pclenav_ros.navigation.navigator import NavigatedTip, Navigator
from pclenav_ros.navigation.status import NavigationStatus
from pclenav_ros.navigation.tools import compute_marker_from_tip

_VERIFICATION_PERIOD_S = 1.0
_MIN_FRAME_PERIOD_NS = 2_000_000  # the tools of one camera frame are stamped closer together
_MAX_FRAME_PERIOD_NS = 40_000_000  # a tool with an older sample is out of view
_POINTS_PER_UPDATE = 8  # of a verification stroke in progress


class NavigationLoop:
    """Serves the navigation node and the offline simulation, which supply the clock and `publish(topic, message)`.

    A message for each sample is built only if `has_subscribers(topic)`.
    """

    def __init__(
        self,
        config: NavigationConfig,
        message_factory: MessageFactory,
        publish: Callable[[str, Any], None],
        namespace: str = "",
        has_subscribers: Callable[[str], bool] = lambda _: False,
    ) -> None:
        self.decoder = TrackerDecoder(config)
        self.probe_frame = resolve_frame(PROBE_FRAME, namespace)
        marker_frames = {name.lstrip("/") for name in config.marker_names.values()} if config.source == "tf" else set()
        frames = {tool: get_tip_frame(tool, namespace) for tool in config.tool_configs}
        self.tip_frames = {tool: frame for tool, frame in frames.items() if frame not in marker_frames}
        self._config = config
        self._factory = message_factory
        self._publish = publish
        self._has_subscribers = has_subscribers
        self._published_keys: dict[str, object] = {}  # by topic: what its last message was built from
        self._verification_points: tuple[Any, Any] = ([], [])
        self._verification_time_s = -math.inf
        self._tip_frame_stamps_ns: dict[str, int] = {}

    def process_tracker_message(self, navigator: Navigator, topic: str, message: Any, now_s: float) -> bool:
        """Update `navigator`, and publish the navigated tips and the probe's poses. An error goes into its status.

        Returns whether this message completed a camera frame, so that no tip is due until the next.
        """
        stamp_ns = None
        try:
            for sample in self.decoder.inputs[topic].decode(message):
                for synchronized in navigator.synchronize_sample(sample, now_s):
                    output = navigator.process_sample(synchronized, now_s)
                    if isinstance(output, NavigatedTip):
                        self._publish_tip(output, output.tool == navigator.tools.selected)
                        stamp_ns = output.stamp_ns
                    elif output:
                        self._publish(topics.TF_TOPIC, self._make_tf(output.pose, self.probe_frame, output.stamp_ns))
        except PclenavError as error:
            navigator.procedure.last_error = error
        return stamp_ns is not None and all(
            not _MIN_FRAME_PERIOD_NS < stamp_ns - tip.stamp_ns < _MAX_FRAME_PERIOD_NS
            for tip in navigator.latest_tips.values()
        )

    def publish_registration(self, status: NavigationStatus, stamp_ns: int, **fields: str) -> Any:
        """Publish `status` as a Registration, and return that message."""
        message = self._factory.make_registration(status, stamp_ns, **fields)
        self._publish(topics.REGISTRATION_TOPIC, message)
        return message

    def publish_image_frame(self, status: NavigationStatus, stamp_ns: int) -> None:
        """Publish the registration on /tf, if one is accepted."""
        if status.accepted_image_from_patient is not None:
            patient_from_image = invert_transform(status.accepted_image_from_patient)
            self._publish(topics.TF_TOPIC, self._make_tf(patient_from_image, status.image_frame, stamp_ns))

    def publish_tip_frames(self, navigator: Navigator, now_s: float) -> None:
        """Publish the newest tip of each navigated tool on /tf, unless it was published before."""
        transforms = []
        for tip in navigator.list_current_tips(now_s):
            if tip.tool in self.tip_frames and self._tip_frame_stamps_ns.get(tip.tool) != tip.stamp_ns:
                self._tip_frame_stamps_ns[tip.tool] = tip.stamp_ns
                pose = tip.patient_from_marker @ compute_marker_from_tip(navigator.tools.calibrations[tip.tool])
                transforms += self._make_tf(pose, self.tip_frames[tip.tool], tip.stamp_ns).transforms
        if transforms:
            self._publish(topics.TF_TOPIC, self._factory.make_message("tf2_msgs/msg/TFMessage", transforms=transforms))

    def publish_changes(self, navigator: Navigator, stamp_ns: int) -> None:
        """Publish the tools, the target errors and the verification if they have changed, and its age each second."""
        tools = navigator.tools
        tools_key = tools.selected, tools.is_calibrating, *tools.calibrations.values(), *self.tip_frames
        if self._has_changed(topics.TOOLS_TOPIC, tools_key):
            message = navigation_outputs.make_tools(self._factory, navigator, self.tip_frames, stamp_ns)
            self._publish(topics.TOOLS_TOPIC, message)
        if self._has_changed(topics.TARGET_ERRORS_TOPIC, (navigator.study, navigator.study.event_count)):
            message = navigation_outputs.make_target_errors(self._factory, navigator, stamp_ns)
            self._publish(topics.TARGET_ERRORS_TOPIC, message)

        procedure = navigator.procedure
        recording = procedure.recording
        progress = recording and (len(recording.stroke_mm) // _POINTS_PER_UPDATE, len(recording.touches_mm))
        key = procedure, progress, procedure.verification, procedure.verification_request, procedure.last_error
        if self._has_changed(topics.VERIFICATION_TOPIC, key):
            self._verification_points = navigation_outputs.make_verification_points(self._factory, navigator)
        elif abs(stamp_ns / NS_PER_S - self._verification_time_s) < _VERIFICATION_PERIOD_S:
            return
        self._verification_time_s = stamp_ns / NS_PER_S
        message = navigation_outputs.make_verification(self._factory, navigator, stamp_ns, self._verification_points)
        self._publish(topics.VERIFICATION_TOPIC, message)

    def _has_changed(self, topic: str, key: object) -> bool:
        has_changed = self._published_keys.get(topic) != key
        self._published_keys[topic] = key
        return has_changed

    def _publish_tip(self, tip: NavigatedTip, is_selected: bool) -> None:
        message = self._factory.make_navigated_tip(tip, self._config.image_frame)
        if is_selected:
            self._publish(topics.NAVIGATED_TIP_TOPIC, message)
        if self._has_subscribers(tool_topic := topics.get_tool_tip_topic(tip.tool)):
            self._publish(tool_topic, message)
        if self._has_subscribers(topics.PROXIMITY_TOPIC):
            self._publish(topics.PROXIMITY_TOPIC, navigation_outputs.make_proximity(self._factory, tip, message))

    def _make_tf(self, patient_from_child_mm: Array, child_frame: str, stamp_ns: int) -> Any:
        header = self._factory.make_header(self._config.parent_frame, stamp_ns)
        return self._factory.make_tf(patient_from_child_mm, header, child_frame)
