"""Publishes a video grabber's or a video file's frames on pcle/image_raw, for microscopes without a ROS driver."""

import threading
import time
from itertools import chain
from pathlib import Path

import cv2
from pydantic import Field, NonNegativeInt
from sensor_msgs.msg import Image

from pclenav_ros.config import Config
from pclenav_ros.errors import ErrorCode, PclenavError
from pclenav_ros.files import check_input
from pclenav_ros.formats.video import MAX_VIDEO_MB, read_video_frames
from pclenav_ros.formats.video_containers import check_video_size
from pclenav_ros.geometry.transforms import Array
from pclenav_ros.messages.topics import IMAGE_TOPIC
from pclenav_ros.microscopy.duplicate_frames import drop_duplicate_frames
from pclenav_ros.microscopy.field_of_view import to_gray
from pclenav_ros.robot.frames import OPTICAL_FRAME, resolve_robot_frame
from pclenav_ros.ros.convert import message_factory
from pclenav_ros.ros.node import PclenavNode
from pclenav_ros.ros.qos import make_sensor_qos

_CropBox = tuple[NonNegativeInt, NonNegativeInt, NonNegativeInt, NonNegativeInt]


class FrameSourceParameters(Config):
    video: Path = Field(description="A video grabber, such as /dev/video0, or a video file.")
    crop: _CropBox | None = Field(
        None, description="Left, top, width and height in pixels; exclude patient identifiers."
    )


class FrameSource(PclenavNode):
    """Frames are stamped as they are read, so the grabber's own delay counts toward the controller's `settle_s`."""

    def __init__(self) -> None:
        super().__init__("frame_source")
        parameters = self.load_parameters(FrameSourceParameters)
        self._image_frame = resolve_robot_frame(OPTICAL_FRAME, self.get_namespace())
        self._crop_box = parameters.crop
        if not parameters.video.exists():
            raise PclenavError(ErrorCode.FILE_MISSING, f"{parameters.video} does not exist.")
        self._is_live = parameters.video.is_char_device()
        if parameters.video.is_file():
            check_input(parameters.video, MAX_VIDEO_MB)
            check_video_size(parameters.video)
        self._capture = cv2.VideoCapture(
            str(parameters.video.absolute()), cv2.CAP_V4L2 if self._is_live else cv2.CAP_ANY
        )
        self._capture.set(cv2.CAP_PROP_BUFFERSIZE, 1)
        is_decoded, first_frame = self._capture.read()
        rate_hz = self._capture.get(cv2.CAP_PROP_FPS)
        if not (is_decoded and (self._is_live or rate_hz > 0)):
            raise PclenavError(
                ErrorCode.FILE_UNREADABLE,
                f"{parameters.video} yields no video frame; check that no other program uses it.",
            )
        self._crop_frame(first_frame)
        self._image_publisher = self.create_publisher(Image, IMAGE_TOPIC, make_sensor_qos(reliable=True))
        self._statistics = self.monitor_topic(str(self._image_publisher.topic_name))
        self._stop_event = threading.Event()
        self._reader_thread = threading.Thread(
            target=self._publish_frames, args=(first_frame, 0 if self._is_live else 1 / rate_hz), daemon=True
        )
        self.set_diagnostic_status("playing")
        self._reader_thread.start()

    def destroy_node(self) -> None:
        self._stop_event.set()
        self._reader_thread.join(1.0)
        super().destroy_node()

    def _publish_frames(self, first_frame: Array, period_s: float) -> None:
        """Publish until the video ends. Only a file's duplicates are dropped, since detecting them adds latency."""
        frames = chain([first_frame], read_video_frames(self._capture))
        start_s = time.monotonic()
        try:
            for index, frame in enumerate(frames) if self._is_live else drop_duplicate_frames(frames, lossy=True):
                if self._stop_event.wait(start_s + index * period_s - time.monotonic()):
                    break
                start_s = max(start_s, time.monotonic() - (index + 1) * period_s)
                self._image_publisher.publish(
                    message_factory.make_image(self._crop_frame(frame), self.make_header(self._image_frame))
                )
                self._statistics.record_message(time.monotonic(), 0.0, None, used=True)
            self.set_diagnostic_status("ended")
        except PclenavError as error:
            self.set_diagnostic_status("ended", error)
        finally:
            self._capture.release()

    def _crop_frame(self, frame: Array) -> Array:
        height, width = frame.shape[:2]
        left, top, crop_width, crop_height = self._crop_box or (0, 0, width, height)
        if left + crop_width > width or top + crop_height > height:
            raise PclenavError(
                ErrorCode.BAD_PARAMETER, f"'crop' {self._crop_box} exceeds the {width}x{height} frame; make it smaller."
            )
        return to_gray(frame[top : top + crop_height, left : left + crop_width])
