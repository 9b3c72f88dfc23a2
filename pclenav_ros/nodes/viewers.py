"""Forward the navigation node's results to RViz and Foxglove, and to 3D Slicer over OpenIGTLink."""

import math
import time

from pclenav.msg import NavigatedTip, Proximity, Registration, Tracking, Verification
from pydantic import Field
from visualization_msgs.msg import Marker, MarkerArray

from pclenav_ros.config import Config
from pclenav_ros.errors import PclenavError
from pclenav_ros.formats.case import read_case
from pclenav_ros.geometry.transforms import RAS_FROM_LPS, make_transform, make_transform_along, transform_points
from pclenav_ros.igtl.codec import pack_string, pack_transform
from pclenav_ros.igtl.server import SlicerServer
from pclenav_ros.messages.decode import decode_image_from_patient_mm, decode_points_mm, decode_vector, stamp_to_seconds
from pclenav_ros.messages.proximity_text import format_proximity, format_verification
from pclenav_ros.messages.topics import (
    MARKERS_TOPIC,
    NAVIGATED_TIP_TOPIC,
    PLAN_MARKERS_TOPIC,
    PROXIMITY_TOPIC,
    REGISTRATION_TOPIC,
    SKIN_TOPIC,
    TIP_MARKER_TOPIC,
    TOOL_MARKERS_TOPIC,
    TRACKING_TOPIC,
    VERIFICATION_TOPIC,
)
from pclenav_ros.navigation.procedure import ProcedureState
from pclenav_ros.records.store import find_case
from pclenav_ros.ros.markers import (
    make_plan_markers,
    make_procedure_markers,
    make_skin_marker,
    make_tip_marker,
    make_tool_markers,
)
from pclenav_ros.ros.node import PclenavNode
from pclenav_ros.ros.qos import LATCHED_QOS, make_sensor_qos
from pclenav_ros.tracking.sample_validation import TRACKING_TIMEOUT_S

_TICK_PERIOD_S = 0.1
_MIN_TIP_INTERVAL_S = 0.015
_MIN_TOOL_INTERVAL_S = 0.045
_MAX_TEXT_LENGTH = 1500  # a longer message could fill the send buffer
_NAVIGATION_TIMEOUT_S = 0.6
_HIDDEN_TIP_MM = (10_000.0, 10_000.0, 10_000.0)  # far outside any image


class ViewersParameters(Config):
    igtl_address: str = Field("127.0.0.1", min_length=1, description="The address to listen on for 3D Slicer.")
    igtl_port: int = Field(18945, ge=0, le=65535, description="The port to listen on. 0: no server.")


class Viewers(PclenavNode):
    def __init__(self) -> None:
        super().__init__("viewers")
        config = self.load_parameters(ViewersParameters)
        self._server = SlicerServer(config.igtl_address, config.igtl_port) if config.igtl_port else None
        self._registration = Registration()
        self._case_sha256 = ""
        self._tracking = Tracking()
        self._tracking_received_s = -math.inf  # on the steady clock
        self._tip_stamp_s = -math.inf
        self._proximities: dict[str, Proximity] = {}  # the last that was forwarded, by tool
        self._verification = Verification()
        self._plan_publisher = self.create_publisher(MarkerArray, PLAN_MARKERS_TOPIC, LATCHED_QOS)
        self._tool_publisher = self.create_publisher(MarkerArray, TOOL_MARKERS_TOPIC, 10)
        self._skin_publisher = self.create_publisher(Marker, SKIN_TOPIC, LATCHED_QOS)
        self._markers_publisher = self.create_publisher(MarkerArray, MARKERS_TOPIC, LATCHED_QOS)
        self._tip_publisher = self.create_publisher(Marker, TIP_MARKER_TOPIC, 10)
        self.create_subscription(Registration, REGISTRATION_TOPIC, self._on_registration, LATCHED_QOS)
        self._is_following_tools = False
        self.create_subscription(Verification, VERIFICATION_TOPIC, self._on_verification, LATCHED_QOS)
        self.create_monitored_subscription(Tracking, TRACKING_TOPIC, self._on_tracking, make_sensor_qos())
        self.create_steady_timer(_TICK_PERIOD_S, self._on_tick)

    def destroy_node(self) -> None:
        if self._server:
            self._server.close()
        super().destroy_node()

    def _on_registration(self, registration: Registration) -> None:
        self._registration = registration
        try:
            if registration.case_sha256 != self._case_sha256:
                case = read_case(find_case(registration.case_sha256))
                self._face = case.face
                self._targets = case.targets
                self._case_sha256 = registration.case_sha256
                self._skin_publisher.publish(make_skin_marker(self._face, registration.image_frame))
                self._plan_publisher.publish(make_plan_markers(case, registration.image_frame))
            self._markers_publisher.publish(make_procedure_markers(self._face, self._targets, registration))
        except PclenavError as error:
            self.get_logger().warning(f"no markers: {error}", throttle_duration_sec=10.0)

    def _on_tracking(self, tracking: Tracking) -> None:
        self._tracking = tracking
        self._tracking_received_s = time.monotonic()

    def _on_tip(self, tip: NavigatedTip) -> None:
        stamp_s = stamp_to_seconds(tip.header.stamp)
        if abs(stamp_s - self._tip_stamp_s) < _MIN_TIP_INTERVAL_S:
            return
        self._tip_stamp_s = stamp_s
        if self._tip_publisher.get_subscription_count():
            self._tip_publisher.publish(make_tip_marker(tip))
        if self._server:
            tip_ras_mm = transform_points(RAS_FROM_LPS, decode_points_mm([tip.position])[0])
            self._server.broadcast_message(pack_transform("TipToRas", stamp_s, make_transform(translation=tip_ras_mm)))

    def _on_verification(self, verification: Verification) -> None:
        self._verification = verification

    def _on_proximity(self, proximity: Proximity) -> None:
        """Forward a tool at a limited rate, and at once when its warning begins or ends."""
        stamp_s = stamp_to_seconds(proximity.header.stamp)
        previous = self._proximities.get(proximity.tool)
        has_same_warning = previous is not None and previous.warning == proximity.warning
        if (
            previous
            and has_same_warning
            and abs(stamp_s - stamp_to_seconds(previous.header.stamp)) < _MIN_TOOL_INTERVAL_S
        ):
            return
        self._proximities[proximity.tool] = proximity
        if self._tool_publisher.get_subscription_count():
            self._tool_publisher.publish(make_tool_markers(proximity))
        if self._server:
            direction = decode_vector(proximity.direction)
            image_from_tip = make_transform_along(direction, decode_points_mm([proximity.position])[0])
            ras_from_tip = RAS_FROM_LPS @ image_from_tip
            self._server.broadcast_message(pack_transform(f"{proximity.tool}ToRas", stamp_s, ras_from_tip))
            if not has_same_warning:
                self._send_proximity(self._server, self.get_time_s())

    def _send_proximity(self, server: SlicerServer, now_s: float) -> None:
        """Send one line for each tool that has been navigated, and hide those that are not navigated now."""
        lines = []
        for tool, proximity in self._proximities.items():
            if abs(now_s - stamp_to_seconds(proximity.header.stamp)) <= TRACKING_TIMEOUT_S:
                lines.append(format_proximity(proximity))
            else:
                lines.append(f"{tool}: NOT NAVIGATED")
                server.broadcast_message(
                    pack_transform(f"{tool}ToRas", now_s, make_transform(translation=_HIDDEN_TIP_MM))
                )
        text = "\n".join(sorted(lines, key=lambda line: "WARNING" not in line))
        server.broadcast_message(pack_string("Proximity", now_s, text[:_MAX_TEXT_LENGTH] or "No tool is navigated"))

    def _on_tick(self) -> None:
        client_count = 0
        try:
            client_count = self._server.accept_clients() if self._server else 0
            self.set_diagnostic_status("serving", clients=client_count)
        except PclenavError as error:
            self.set_diagnostic_status("no server", error, is_error=True)
        if not self._is_following_tools:
            self._subscribe_for_first_viewer(client_count)
        if self._server and client_count:
            self._send_status(self._server)

    def _subscribe_for_first_viewer(self, client_count: int) -> None:
        """Subscribe to the topics that have the tracker's rate once a viewer needs them."""
        if (
            client_count
            or self._tip_publisher.get_subscription_count()
            or self._tool_publisher.get_subscription_count()
        ):
            self._is_following_tools = True
            self.create_subscription(NavigatedTip, NAVIGATED_TIP_TOPIC, self._on_tip, make_sensor_qos())
            self.create_subscription(Proximity, PROXIMITY_TOPIC, self._on_proximity, make_sensor_qos(16))

    def _send_status(self, server: SlicerServer) -> None:
        now_s = self.get_time_s()
        image_from_patient = decode_image_from_patient_mm(self._registration)
        if time.monotonic() - self._tracking_received_s > _NAVIGATION_TIMEOUT_S:
            status = "NOT NAVIGATING: the navigation node timed out"
        elif self._registration.state != ProcedureState.NAVIGATE or image_from_patient is None:
            status = f"NOT NAVIGATING: {self._registration.instruction}"
        else:
            status = f"TIP LOST: {self._tracking.reason}" if self._tracking.reason else "Navigating"
            server.broadcast_message(pack_transform("ReferenceToRas", now_s, RAS_FROM_LPS @ image_from_patient))
        if abs(now_s - self._tip_stamp_s) > TRACKING_TIMEOUT_S:  # Slicer would keep showing the last tip
            server.broadcast_message(pack_transform("TipToRas", now_s, make_transform(translation=_HIDDEN_TIP_MM)))
        server.broadcast_message(pack_string("Status", now_s, status))
        is_current = time.monotonic() - self._tracking_received_s <= _NAVIGATION_TIMEOUT_S
        verification = self._verification if is_current else Verification()
        server.broadcast_message(pack_string("Verification", now_s, format_verification(verification)))
        self._send_proximity(server, now_s)
