"""Match a stream's frames, tilts and robot poses by their stamps, and build a mosaic of them."""

from collections.abc import Callable

from pclenav_ros.errors import PclenavError
from pclenav_ros.geometry.pose_buffer import PoseBuffer
from pclenav_ros.geometry.transforms import Array
from pclenav_ros.microscopy.duplicate_frames import is_same_image
from pclenav_ros.mosaic.builder import MosaicBuilder, MosaicScale
from pclenav_ros.mosaic.result import FrameRecord, MosaicResult
from pclenav_ros.mosaic.robot_prior import POSE_TOLERANCE_S, TipOdometer
from pclenav_ros.robot.probe_geometry import ProbeTip

_POSE_CAPACITY = 256


class StreamMosaicker:
    """`poses` takes the measured `base_from_platform`. They are not used if `probe` is None."""

    def __init__(self, probe: ProbeTip | None) -> None:
        self.builder = MosaicBuilder()
        self.poses = PoseBuffer(_POSE_CAPACITY)
        self._odometer = TipOdometer(probe) if probe else None
        self._tilts: dict[float, Array] = {}  # by stamp
        self._previous_image: Array | None = None

    def add_frame(self, stamp_s: float, decode_image: Callable[[], Array]) -> None:
        """Place a frame, unless it repeats the previous one. `decode_image` may raise PclenavError."""
        record = FrameRecord(frame=len(self.builder.frames), stamp_s=stamp_s)
        try:
            image = decode_image()
        except PclenavError as error:
            self.builder.skip_frame(record, error)
            return
        if not is_same_image(image, self._previous_image):
            self._previous_image = image
            pose = self.poses.find_nearest_pose(stamp_s, POSE_TOLERANCE_S)
            self.builder.add_frame(image, record, self._odometer.update_position_um(pose) if self._odometer else None)

    def add_tilt(self, stamp_s: float, prediction: Array) -> None:
        """Add the (tilt_x_deg, tilt_y_deg, gap_um) of the frame with `stamp_s`, before or after that frame."""
        self._tilts[stamp_s] = prediction

    def finish_mosaics(self, scale: MosaicScale) -> MosaicResult:
        for record in self.builder.frames:
            if record.stamp_s in self._tilts:
                record.set_tilt(self._tilts[record.stamp_s])
        return self.builder.finish_mosaics(scale)
