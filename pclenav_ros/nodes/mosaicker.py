"""Builds a mosaic during each area scan, publishes its growing preview, and saves it when the scan ends."""

import math
import time
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import Any

import cv2
from geometry_msgs.msg import PoseStamped
from pclenav.msg import ControllerState, DriverState, Mosaic, TiltError
from pclenav.srv import StartMosaic
from pydantic import Field
from sensor_msgs.msg import CompressedImage

from pclenav_ros.errors import ErrorCode, PclenavError
from pclenav_ros.formats.mosaic_files import render_preview
from pclenav_ros.geometry.transforms import Array
from pclenav_ros.geometry.units import M_PER_MM, M_PER_UM
from pclenav_ros.messages import topics
from pclenav_ros.messages.decode import (
    decode_error,
    decode_image_message,
    decode_pose,
    decode_tilt_error,
    stamp_to_seconds,
)
from pclenav_ros.messages.encode import get_error_fields
from pclenav_ros.mosaic.builder import MAX_PIXEL_SIZE_UM, MIN_PIXEL_SIZE_UM, MosaicScale
from pclenav_ros.mosaic.stream import StreamMosaicker
from pclenav_ros.records.event_log import EventLog
from pclenav_ros.records.mosaics import MosaicSummary, get_mosaic_paths, log_mosaic_start, save_mosaic
from pclenav_ros.records.store import PROBE_LOG, generate_procedure_name, get_procedure_directory
from pclenav_ros.robot.config import RobotState
from pclenav_ros.ros.image_subscriber import ImageSubscriber, ImageSubscriberConfig
from pclenav_ros.ros.node import PclenavNode
from pclenav_ros.ros.qos import LATCHED_QOS, make_sensor_qos, make_transient_local_qos
from pclenav_ros.ros.robot_state import decode_driver_state

_UPDATE_PERIOD_S = 0.25
_MIN_PREVIEW_PERIOD_S = 0.5
_MAX_PREVIEW_LOAD = 0.1  # of the time; the previews of a large mosaic come less often
_LOGBOOK_TIMEOUT_S = 3.0
_IMAGE_QUEUE_DEPTH = 10  # a fast scan loses its overlap if two frames in a row are dropped


class MosaickerParameters(ImageSubscriberConfig):
    pixel_size_um: float | None = Field(
        None,
        ge=MIN_PIXEL_SIZE_UM,
        le=MAX_PIXEL_SIZE_UM,
        description="The video's pixel size. Unset: from commissioning, or else from the robot's motion.",
    )


@dataclass(eq=False)
class _Scan:
    scan_count: int
    scale: MosaicScale
    stream: StreamMosaicker
    reservation: Any  # the future of the logbook's response; None without a logbook
    start_s: float = field(default_factory=time.monotonic)
    fault: PclenavError | None = None
    procedure: str = ""
    number: int = 0
    saving: Future[tuple[MosaicSummary, Array]] | None = None


class Mosaicker(PclenavNode):
    def __init__(self) -> None:
        super().__init__("mosaicker")
        self._config = self.load_parameters(MosaickerParameters)
        self._robot_state: RobotState | None = None
        self._scan: _Scan | None = None
        self._ended_scans: list[_Scan] = []  # oldest first, until each is saved
        self._image_subscriber: ImageSubscriber | None = None
        self._scan_subscriptions: list[Any] = []
        self._next_preview_s = 0.0
        self._save_executor = ThreadPoolExecutor(1)
        self._mosaic_publisher = self.create_publisher(Mosaic, topics.MOSAIC_TOPIC, make_transient_local_qos(4))
        self._preview_publisher = self.create_publisher(CompressedImage, topics.MOSAIC_PREVIEW_TOPIC, LATCHED_QOS)
        self._logbook_client = self.create_client(StartMosaic, topics.START_MOSAIC_SERVICE)
        self.create_subscription(DriverState, topics.DRIVER_STATE_TOPIC, self._on_driver_state, LATCHED_QOS)
        self._state_topic = self.create_subscription(
            ControllerState, topics.CONTROLLER_STATE_TOPIC, self._on_controller_state, make_transient_local_qos(10)
        ).topic_name
        self.create_steady_timer(_UPDATE_PERIOD_S, self._on_update_timer)
        self.set_diagnostic_status("ready")

    def destroy_node(self) -> None:
        """Save what has been scanned."""
        self._end_scan(PclenavError(ErrorCode.NODE_FAILED, "The mosaicker was stopped during the scan."))
        self._save_ended_scans(is_blocking=True)
        self._save_executor.shutdown()
        super().destroy_node()

    def _on_driver_state(self, message: DriverState) -> None:
        self._robot_state = decode_driver_state(message) or self._robot_state

    def _on_controller_state(self, message: ControllerState) -> None:
        is_disarmed = message.state == ControllerState.STATE_DISARMED
        is_scanning = message.action == ControllerState.ACTION_SCAN_AREA and not is_disarmed
        if self._scan and not (is_scanning and message.scan_count == self._scan.scan_count):
            self._end_scan(decode_error(message) if is_disarmed else None)
        if is_scanning and not self._scan:
            self._start_scan(message)

    def _start_scan(self, state: ControllerState) -> None:
        """Subscribe to the video only now, so that the node takes no processor time between scans."""
        field_radius_um = state.field_radius / M_PER_UM if state.field_radius > 0 else None
        logbook = self._logbook_client
        scan = _Scan(
            state.scan_count,
            MosaicScale(self._config.pixel_size_um, field_radius_um),
            StreamMosaicker(self._robot_state.settings if self._robot_state else None),
            logbook.call_async(StartMosaic.Request()) if logbook.service_is_ready() else None,
        )

        def on_image(image: Any) -> bool:
            scan.stream.add_frame(stamp_to_seconds(image.header.stamp), lambda: decode_image_message(image))
            return True

        def on_tilt(tilt: TiltError) -> None:
            scan.stream.add_tilt(stamp_to_seconds(tilt.header.stamp), decode_tilt_error(tilt).prediction)

        def on_pose(pose: PoseStamped) -> None:
            scan.stream.poses.add_pose(stamp_to_seconds(pose.header.stamp), decode_pose(pose.pose))

        self._scan = scan
        self._image_subscriber = ImageSubscriber(
            self, on_image, reliability=self._config.reliability, depth=_IMAGE_QUEUE_DEPTH
        )
        self._scan_subscriptions = [
            self.create_subscription(TiltError, topics.TILT_TOPIC, on_tilt, make_sensor_qos(30)),
            self.create_subscription(PoseStamped, topics.MEASURED_POSE_TOPIC, on_pose, make_sensor_qos(5)),
        ]
        self.set_diagnostic_status("building")
        self._publish_mosaic(scan, Mosaic.STATE_BUILDING)

    def _end_scan(self, fault: PclenavError | None) -> None:
        if not (self._scan and self._image_subscriber):
            return
        self._image_subscriber.close()
        for subscription in self._scan_subscriptions:
            self.destroy_subscription(subscription)
        self._scan.fault = fault
        self._ended_scans.append(self._scan)
        self._scan = None

    def _on_update_timer(self) -> None:
        if self._scan and not self.count_publishers(self._state_topic):
            self._end_scan(PclenavError(ErrorCode.NODE_FAILED, "The controller exited during the scan."))
        self._save_ended_scans(is_blocking=False)
        if self._scan and (start_s := time.monotonic()) >= self._next_preview_s:
            self._publish_preview(self._scan.stream.builder.render_preview())
            self._publish_mosaic(self._scan, Mosaic.STATE_BUILDING)
            elapsed_s = time.monotonic() - start_s
            self._next_preview_s = start_s + max(_MIN_PREVIEW_PERIOD_S, elapsed_s / _MAX_PREVIEW_LOAD)

    def _save_ended_scans(self, is_blocking: bool) -> None:
        while self._ended_scans:
            scan = self._ended_scans[0]
            if scan.saving is None:
                is_pending = scan.reservation is not None and not scan.reservation.done()
                if is_pending and not is_blocking and time.monotonic() < scan.start_s + _LOGBOOK_TIMEOUT_S:
                    return
                response = scan.reservation.result() if scan.reservation is not None else None
                scan.saving = self._save_executor.submit(_save_scan, scan, response)
            if not (is_blocking or scan.saving.done()):
                return
            self._report_outcome(self._ended_scans.pop(0), scan.saving)

    def _report_outcome(self, scan: _Scan, saving: Future[tuple[MosaicSummary, Array]]) -> None:
        try:
            summary, preview = saving.result()
        except PclenavError as error:
            self.set_diagnostic_status("mosaic not saved", error)
            self._publish_mosaic(scan, Mosaic.STATE_FAILED, **get_error_fields(error))
            return
        self.set_diagnostic_status("building" if self._scan else "ready")
        self._publish_preview(preview)
        self._publish_mosaic(
            scan,
            Mosaic.STATE_SAVED,
            path=str(get_mosaic_paths(get_procedure_directory(scan.procedure), scan.number).image.absolute()),
            placed_count=summary.placed_count,
            pixel_size=(summary.pixel_size_um or math.nan) * M_PER_UM,
            area=(summary.area_mm2 or math.nan) * M_PER_MM**2,
            **get_error_fields(scan.fault),
        )

    def _publish_mosaic(self, scan: _Scan, state: str, **fields: Any) -> None:
        builder = scan.stream.builder
        defaults = {"placed_count": builder.placed_count, "pixel_size": math.nan, "area": math.nan}
        self._mosaic_publisher.publish(
            Mosaic(
                header=self.make_header(""),
                state=state,
                scan_count=scan.scan_count,
                procedure=scan.procedure,
                number=scan.number,
                frame_count=len(builder.frames),
                **defaults | fields,
            )
        )

    def _publish_preview(self, preview: Array | None) -> None:
        if preview is not None:
            data = cv2.imencode(".jpg", preview)[1].tobytes()
            self._preview_publisher.publish(CompressedImage(header=self.make_header(""), format="jpeg", data=data))


def _save_scan(scan: _Scan, response: StartMosaic.Response | None) -> tuple[MosaicSummary, Array]:
    """Save in the logbook's procedure, or else in a new one. Runs in a thread, since it takes seconds."""
    result = scan.stream.finish_mosaics(scan.scale)
    if response and response.success:
        scan.procedure = response.procedure
        scan.number = response.number
    else:
        scan.procedure = generate_procedure_name()
        log = EventLog(get_procedure_directory(scan.procedure) / PROBE_LOG, {})
        cause = response.message if response else "No logbook node answered, so the scan was not located."
        scan.number = log_mosaic_start(log, PclenavError.from_text(cause, ErrorCode.STALE_INPUT))
        log.close()
    summary = save_mosaic(get_procedure_directory(scan.procedure), scan.number, result, scan.fault)
    return summary, render_preview(result.mosaics)
