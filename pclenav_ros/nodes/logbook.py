"""Save optical biopsies, the tilt over time and every fault in the procedure's directory."""

import math
import time
from functools import partial
from pathlib import Path
from typing import Any, cast

import numpy as np
from geometry_msgs.msg import PoseStamped
from pclenav.msg import Biopsy, DriverState, NodeStatus, Registration, TiltError
from pclenav.srv import StartMosaic, Step
from pydantic import Field
from sensor_msgs.msg import Joy
from std_msgs.msg import String
from tf2_msgs.msg import TFMessage

from pclenav_ros.config import Vector
from pclenav_ros.errors import PclenavError
from pclenav_ros.formats.json_record import read_record
from pclenav_ros.geometry.transforms import scale_translation, transform_points
from pclenav_ros.geometry.uncertainty import PoseUncertainty
from pclenav_ros.geometry.units import M_PER_MM, MM_PER_M
from pclenav_ros.messages.decode import (
    decode_image_from_patient_mm,
    decode_image_message,
    decode_pose,
    decode_pose_uncertainty_mm,
    decode_tilt_error,
    get_event_time_s,
    stamp_to_nanoseconds,
    stamp_to_seconds,
)
from pclenav_ros.messages.topics import (
    BIOPSY_SERVICE,
    BIOPSY_TOPIC,
    DRIVER_STATE_TOPIC,
    MEASURED_POSE_TOPIC,
    MODEL_TOPIC,
    NODE_STATUS_TOPIC,
    PEDAL_TOPIC,
    REGISTRATION_TOPIC,
    START_MOSAIC_SERVICE,
    TF_STATIC_TOPIC,
    TF_TOPIC,
    TILT_TOPIC,
)
from pclenav_ros.messages.tracker_inputs import decode_edges, decode_frame_updates
from pclenav_ros.navigation.biopsy import BiopsyLocalizer, BiopsyPosition
from pclenav_ros.navigation.biopsy_sampler import BiopsySampler, RegistrationStatus, VideoFrame
from pclenav_ros.navigation.captures import Event
from pclenav_ros.navigation.config import PATIENT_FRAME, PROBE_FRAME, resolve_frame
from pclenav_ros.navigation.fault_filter import FaultFilter
from pclenav_ros.navigation.pedal import Pedal
from pclenav_ros.navigation.procedure import ProcedureState
from pclenav_ros.records.biopsies import save_biopsy
from pclenav_ros.records.event_log import EventLog
from pclenav_ros.records.mosaics import log_mosaic_start
from pclenav_ros.records.store import PROBE_LOG, generate_procedure_name, get_procedure_directory
from pclenav_ros.robot.config import RobotState
from pclenav_ros.robot.smarpod.interface import SIMULATED_RIG
from pclenav_ros.ros.convert import message_factory
from pclenav_ros.ros.image_subscriber import ImageSubscriber
from pclenav_ros.ros.node import PclenavNode
from pclenav_ros.ros.probe_goal_service import ProbeGoalService
from pclenav_ros.ros.qos import LATCHED_QOS, make_sensor_qos, make_transient_local_qos
from pclenav_ros.ros.robot_state import decode_driver_state
from pclenav_ros.ros.robot_tf import StaticTransformPublisher, get_base_frame
from pclenav_ros.tracking.config import SampleValidationConfig, TrackerNoiseConfig
from pclenav_ros.tracking.hand_eye_calibration import BaseCalibration
from pclenav_ros.tracking.pivot_calibration import TipCalibration

_TILT_LOG_PERIOD_S = 0.5
_TIP_PARAMETER_STDDEV_MM = 0.3  # assumed for `probe_tip_mm`


class LogbookParameters(TrackerNoiseConfig, SampleValidationConfig):
    marker_frame: str = Field(
        PROBE_FRAME, min_length=1, description="The tf frame of the marker on the probe or the robot's base."
    )
    calibration: Path | None = Field(None, description="That marker's record, from calibrate-tip or calibrate-base.")
    probe_tip_mm: Vector | None = Field(
        None, description="The probe's tip in that marker's frame, instead of a record."
    )


class Logbook(PclenavNode):
    def __init__(self) -> None:
        super().__init__("logbook")
        config = self.load_parameters(LogbookParameters)
        calibration = _read_calibration(config)
        marker_frame = resolve_frame(config.marker_frame, self.get_namespace())
        if config.marker_frame.lstrip("/") == PROBE_FRAME:  # the navigation node has validated these poses
            config = config.model_copy(update={"trust_frozen": True})
        registration = RegistrationStatus(generate_procedure_name(), resolve_frame(PATIENT_FRAME, self.get_namespace()))
        self._sampler = BiopsySampler(BiopsyLocalizer(calibration, config), config, marker_frame, registration)
        self._pedal = Pedal()
        self._fault_filter = FaultFilter()
        self._robot_state: RobotState | None = None
        self._model_sha256 = ""
        self._tilt_log_time_s = -math.inf
        self._open_log(registration.procedure)

        self._biopsy_publisher = self.create_publisher(Biopsy, BIOPSY_TOPIC, LATCHED_QOS)
        ImageSubscriber(self, self._on_image)
        self.create_subscription(TiltError, TILT_TOPIC, self._on_tilt, make_sensor_qos(10))
        self.create_subscription(String, MODEL_TOPIC, self._on_model, LATCHED_QOS)
        self._registration_topic = self.create_subscription(
            Registration, REGISTRATION_TOPIC, self._on_registration, LATCHED_QOS
        ).topic_name
        self.create_subscription(NodeStatus, NODE_STATUS_TOPIC, self._on_node_status, 50)
        self.create_subscription(Joy, PEDAL_TOPIC, self._on_pedal, make_sensor_qos(10))
        self.create_subscription(TFMessage, TF_TOPIC, partial(self._on_tf, False), make_sensor_qos(200))
        self.create_subscription(TFMessage, TF_STATIC_TOPIC, partial(self._on_tf, True), make_transient_local_qos(100))
        self.create_subscription(DriverState, DRIVER_STATE_TOPIC, self._on_robot_state, LATCHED_QOS)
        if isinstance(calibration, BaseCalibration):
            self.create_subscription(PoseStamped, MEASURED_POSE_TOPIC, self._on_pose, make_sensor_qos(50))
            self._static_publisher = StaticTransformPublisher(self)
            publish_base_frame = partial(self._publish_base_frame, calibration, marker_frame)
            self.create_subscription(DriverState, DRIVER_STATE_TOPIC, publish_base_frame, LATCHED_QOS)
        self._goal_service = ProbeGoalService(self, self._sampler, self._log_event)
        self.create_service(Step, BIOPSY_SERVICE, self._on_request)
        self.create_service(StartMosaic, START_MOSAIC_SERVICE, self._on_start_mosaic)
        self.set_diagnostic_status("ready")

    def _open_log(self, procedure: str) -> None:
        self._log = EventLog(get_procedure_directory(procedure) / PROBE_LOG, {})
        self._logged_rig = ("", False)
        self._fault_filter.reset_repeats()

    def _log_event(self, event: Event) -> None:
        try:
            self._log.append(event)
        except PclenavError as error:
            self.set_diagnostic_status("not saving", error, is_error=True)

    def _on_registration(self, message: Registration) -> None:
        if message.procedure != self._sampler.registration.procedure:
            self._log.close()
            self._open_log(message.procedure)
        self._sampler.on_registration(_decode_registration(message))

    def _on_image(self, image: Any) -> bool:
        header = image.header
        video_frame = VideoFrame(
            stamp_to_nanoseconds(header.stamp), header.frame_id, image.data, partial(decode_image_message, image)
        )
        self._sampler.on_video_frame(video_frame, time.monotonic())
        return True

    def _on_model(self, message: String) -> None:
        self._model_sha256 = message.data

    def _on_tilt(self, message: TiltError) -> None:
        tilt = decode_tilt_error(message)
        self._sampler.on_tilt(stamp_to_nanoseconds(message.header.stamp), tilt)
        rig = (self._model_sha256, bool(self._robot_state and self._robot_state.rig == SIMULATED_RIG))
        if rig != self._logged_rig:
            self._logged_rig = rig
            self._log_event({"event": "rig", "model_sha256": rig[0], "simulated": rig[1]})
        if tilt.valid and time.monotonic() - self._tilt_log_time_s >= _TILT_LOG_PERIOD_S:
            self._tilt_log_time_s = time.monotonic()
            self._log_event({"event": "tilt", "answer": np.round(tilt.prediction, 3).tolist()})

    def _on_tf(self, is_static: bool, message: TFMessage, info: dict[str, Any]) -> None:
        updates = decode_frame_updates(message, is_static, info.get("publication_sequence_number"))
        self._sampler.on_tf(decode_edges(message, is_static), updates, self.get_time_s(), time.monotonic())

    def _on_robot_state(self, message: DriverState) -> None:
        self._robot_state = decode_driver_state(message) or self._robot_state

    def _publish_base_frame(self, calibration: BaseCalibration, marker_frame: str, message: DriverState) -> None:
        """Join the robot's tf tree to the patient's."""
        if robot := decode_driver_state(message):
            marker_from_base = scale_translation(np.array(calibration.marker_from_base_mm), M_PER_MM)
            base_frame = get_base_frame(robot.settings, robot.rig, self.get_namespace())
            self._static_publisher.publish_transform(marker_from_base, marker_frame, base_frame)

    def _on_pose(self, message: PoseStamped) -> None:
        if self._robot_state and np.isfinite(pose := decode_pose(message.pose)).all():
            tip_mm = MM_PER_M * transform_points(pose, self._robot_state.settings.tip_m)
            self._sampler.on_robot_tip(stamp_to_seconds(message.header.stamp), tip_mm)
            self._goal_service.on_robot_pose(self._robot_state, pose)

    def _on_node_status(self, status: NodeStatus) -> None:
        if event := self._fault_filter.filter_status(status):
            self._log_event(event)

    def _on_pedal(self, message: Joy) -> None:
        """Take a biopsy at each press, unless a navigation node needs the pedal for the registration."""
        is_navigating = self._sampler.registration.image_from_patient is not None
        is_press = self._pedal.detect_press(message.buttons, get_event_time_s(message, time.monotonic()))
        if is_press and (is_navigating or not self.count_publishers(self._registration_topic)):
            self._on_request(Step.Request(), Step.Response())

    def _on_request(self, request: Step.Request, response: Step.Response) -> Step.Response:
        try:
            response.message = self._save_biopsy(request.name)
            response.success = True
            self.set_diagnostic_status("ready")
        except PclenavError as error:
            response.message = str(error)
            self.set_diagnostic_status("biopsy refused", error)
        self.get_logger().info(f"biopsy: {response.message}")
        return response

    def _on_start_mosaic(self, _: StartMosaic.Request, response: StartMosaic.Response) -> StartMosaic.Response:
        try:
            position = self._sampler.take_biopsy(self.get_time_s(), time.monotonic()).position
        except PclenavError as error:
            position = error
        try:
            if self._sampler.registration.is_resumable and isinstance(position, PclenavError):
                raise position  # the procedure is not known
            response.number = log_mosaic_start(self._log, position)
            response.procedure = self._sampler.registration.procedure
            response.success = True
        except PclenavError as error:
            response.message = str(error)
        return response

    def _save_biopsy(self, label: str) -> str:
        """Save and publish a biopsy, and return the response's message."""
        sample = self._sampler.take_biopsy(self.get_time_s(), time.monotonic())
        video_frame = sample.video_frame
        position = sample.position
        number = save_biopsy(self._log, label, sample.image, video_frame.stamp_s, sample.tilt, position)
        reason = ""
        if isinstance(position, PclenavError):
            reason = str(position)
            position = BiopsyPosition(np.full(3, math.nan), math.nan)
        header = message_factory.make_header(video_frame.frame_id, video_frame.stamp_ns)
        self._biopsy_publisher.publish(
            Biopsy(
                procedure=self._sampler.registration.procedure,
                number=number,
                label=label,
                tilt=message_factory.make_tilt_error(sample.tilt, header),
                position=message_factory.make_point(position.position_mm / MM_PER_M),
                error_bound=position.bound_mm / MM_PER_M,
                reason=reason,
            )
        )
        accuracy = f"with no position ({reason})" if reason else f"within {position.bound_mm:.1f} mm"
        return f"saved biopsy {number}, {accuracy}"


def _decode_registration(message: Registration) -> RegistrationStatus:
    is_navigating = message.state == ProcedureState.NAVIGATE
    return RegistrationStatus(
        procedure=message.procedure,
        patient_frame=message.header.frame_id,
        image_frame=message.image_frame,
        is_resumable=message.resumable,
        image_from_patient=decode_image_from_patient_mm(message) if is_navigating else None,
        uncertainty=PoseUncertainty(*decode_pose_uncertainty_mm(message)) if is_navigating else None,
        error=PclenavError.from_text(message.reason) if message.reason else None,
        case_sha256=message.case_sha256,
    )


def _read_calibration(config: LogbookParameters) -> TipCalibration | BaseCalibration | None:
    if config.calibration:  # a record overrides the `probe_tip_mm` of config/
        record = read_record(config.calibration, TipCalibration, BaseCalibration)
        return cast("TipCalibration | BaseCalibration", record)
    return config.probe_tip_mm and TipCalibration(tip_mm=config.probe_tip_mm, stddev_mm=_TIP_PARAMETER_STDDEV_MM)
