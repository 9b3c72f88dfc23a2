"""The simulated surgeon and tracker: arms the probe, registers the patient, and then points around the head."""

from pathlib import Path
from typing import Any

import numpy as np
from geometry_msgs.msg import PointStamped, PoseStamped
from pclenav.msg import DriverState, Registration, Verification
from pclenav.srv import Step
from pydantic import Field
from std_srvs.srv import SetBool, Trigger

from pclenav_ros.errors import ErrorCode, PclenavError
from pclenav_ros.formats.case import read_face
from pclenav_ros.geometry.transforms import Array, invert_transform, make_transform, scale_translation
from pclenav_ros.geometry.units import M_PER_MM, MM_PER_M
from pclenav_ros.messages.pose_cdr import serialize_pose
from pclenav_ros.messages.topics import (
    ARM_SERVICE,
    DRIVER_STATE_TOPIC,
    IMAGE_TOPIC,
    MEASURED_POSE_TOPIC,
    PATIENT_TRUTH_TOPIC,
    PROBE_POSITION_TOPIC,
    REGISTRATION_TOPIC,
    TILT_TOPIC,
    VERIFICATION_TOPIC,
    get_navigation_service,
    get_tool_topic,
)
from pclenav_ros.navigation.commands import COMMANDS
from pclenav_ros.navigation.config import IMAGE_FRAME, PROBE_FRAME, resolve_frame
from pclenav_ros.robot.frames import compute_platform_from_tip
from pclenav_ros.robot.smarpod.interface import SIMULATED_RIG
from pclenav_ros.ros.convert import message_factory
from pclenav_ros.ros.node import PclenavNode
from pclenav_ros.ros.qos import LATCHED_QOS
from pclenav_ros.ros.robot_state import decode_driver_state
from pclenav_ros.ros.robot_tf import StaticTransformPublisher, get_base_frame
from pclenav_ros.sim.patient.surgeon import SAMPLE_RATE_HZ, SimulatedSurgeon, SurgeonConfig
from pclenav_ros.tracking.config import POINTER, PROBE, REFERENCE

_REQUIRED_TOPICS = (IMAGE_TOPIC, TILT_TOPIC, MEASURED_POSE_TOPIC, REGISTRATION_TOPIC, get_tool_topic(POINTER))
_COMMANDS = ("reset", "capture_landmark", "start_trace", "stop_trace", "start_check", "stop_check", "accept")
_TRACKER_FRAME = "sim_tracker"
_STARTUP_POLL_PERIOD_S = 0.5
_MAX_POLLS_PER_REQUEST = 6  # the first response after discovery may be lost


class SimSurgeonParameters(SurgeonConfig):
    case: Path = Field(description="The simulated patient's case.")


class SimSurgeon(PclenavNode):
    def __init__(self) -> None:
        super().__init__("sim_surgeon")
        self._config = self.load_parameters(SimSurgeonParameters)
        self._surgeon = SimulatedSurgeon(*read_face(self._config.case), self._config)
        self._pose_publishers = {
            tool: self.create_publisher(PoseStamped, get_tool_topic(tool), 100) for tool in (POINTER, REFERENCE, PROBE)
        }
        self._probe_truth_publisher = self.create_publisher(PointStamped, PROBE_POSITION_TOPIC, 10)
        image_frame = resolve_frame(IMAGE_FRAME, self.get_namespace())
        patient_truth = _serialize_pose_mm(self._surgeon.tracker.image_from_patient, self.get_time_ns(), image_frame)
        self.create_publisher(PoseStamped, PATIENT_TRUTH_TOPIC, LATCHED_QOS).publish(patient_truth)
        self._arm_client = self.create_client(SetBool, ARM_SERVICE)
        self._command_clients = {
            command: self.create_client(Step if COMMANDS[command] else Trigger, get_navigation_service(command))
            for command in _COMMANDS
        }
        self._registration: Registration | None = None
        self._arm_future: Any = None
        self._sample_count = 0
        self._poll_count = 0
        self._has_started = not self._config.operate
        self.create_subscription(Registration, REGISTRATION_TOPIC, self._on_registration, LATCHED_QOS)
        if self._config.probe_tip_mm:
            self._static_publisher = StaticTransformPublisher(self)
            self.create_subscription(DriverState, DRIVER_STATE_TOPIC, self._publish_base_frame, LATCHED_QOS)

        self.create_subscription(Verification, VERIFICATION_TOPIC, self._on_verification, LATCHED_QOS)
        self.create_timer(1 / SAMPLE_RATE_HZ, self._publish_samples)
        self.create_timer(_STARTUP_POLL_PERIOD_S, self._poll_startup)

    def _on_registration(self, message: Registration) -> None:
        self._registration = message

    def _publish_base_frame(self, message: DriverState) -> None:
        """Publish the ground truth of a base calibration: at its zero pose, the simulated stage holds the probe."""
        if (robot := decode_driver_state(message)) and robot.rig == SIMULATED_RIG:
            marker_from_tip = make_transform(translation=np.array(self._config.probe_tip_mm) * M_PER_MM)
            self._static_publisher.publish_transform(
                marker_from_tip @ invert_transform(compute_platform_from_tip(robot.settings)),
                resolve_frame(PROBE_FRAME, self.get_namespace()),
                get_base_frame(robot.settings, robot.rig, self.get_namespace()),
            )

    def _on_verification(self, message: Verification) -> None:
        self._surgeon.is_verifying = message.recording

    def _publish_samples(self) -> None:
        surgeon = self._surgeon
        stamp_ns = self.get_time_ns()
        surgeon.registration_message = self._registration if self._has_started else None
        pointer_pose, reference_pose = surgeon.simulate_sample()
        self._pose_publishers[REFERENCE].publish(_serialize_pose_mm(reference_pose, stamp_ns))
        self._pose_publishers[POINTER].publish(_serialize_pose_mm(pointer_pose, stamp_ns))
        self._sample_count += 1
        if self._config.probe_tip_mm and self._sample_count % 2:
            marker_pose, tip_mm = surgeon.tracker.sample_probe(np.array(self._config.probe_tip_mm), surgeon.time_s)
            self._pose_publishers[PROBE].publish(_serialize_pose_mm(marker_pose, stamp_ns))
            if self._probe_truth_publisher.get_subscription_count():
                header = message_factory.make_header(_TRACKER_FRAME, stamp_ns)
                point = message_factory.make_point(tip_mm / MM_PER_M)
                self._probe_truth_publisher.publish(PointStamped(header=header, point=point))
        while surgeon.commands:
            client = self._command_clients[surgeon.commands.pop(0)]
            client.call_async(client.srv_type.Request())
        if self._has_started:
            state, _, reason = surgeon.status.partition(": ")
            self.set_diagnostic_status(state, PclenavError(ErrorCode.DEMO_FAILED, reason) if reason else None)

    def _poll_startup(self) -> None:
        """Arm the probe once each required topic has one publisher. A second one may be a real rig."""
        if self._has_started:
            return
        self._poll_count += 1
        future = self._arm_future
        publisher_counts = {self.count_publishers(topic) for topic in _REQUIRED_TOPICS}
        clients = (self._arm_client, *self._command_clients.values())
        if future and future.done() and future.result().success:
            self._has_started = True
        elif max(publisher_counts) > 1:
            self.set_diagnostic_status("waiting: another rig shares this namespace, so launch with namespace:=NAME")
        elif publisher_counts != {1} or not all(client.service_is_ready() for client in clients):
            self.set_diagnostic_status("waiting for the nodes")
        elif not future or future.done() or self._poll_count > _MAX_POLLS_PER_REQUEST:
            self._arm_future = self._arm_client.call_async(SetBool.Request(data=True))
            self._poll_count = 0


def _serialize_pose_mm(pose_mm: Array, stamp_ns: int, frame_id: str = _TRACKER_FRAME) -> bytes:
    return serialize_pose(scale_translation(pose_mm, M_PER_MM), frame_id, stamp_ns)
