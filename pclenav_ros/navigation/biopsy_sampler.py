"""Select the video frame of an optical biopsy, mask it and locate it. Lengths are millimeters, times seconds."""

import math
from collections import deque
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from pclenav_ros.errors import ErrorCode, PclenavError
from pclenav_ros.geometry.transforms import Array, invert_transform
from pclenav_ros.geometry.uncertainty import PoseUncertainty
from pclenav_ros.microscopy.field_of_view import to_gray
from pclenav_ros.microscopy.masking import FieldMasker
from pclenav_ros.navigation.biopsy import BiopsyLocalizer, BiopsyPosition
from pclenav_ros.navigation.probe_goal import LocatedPoint
from pclenav_ros.tilt.estimate import TiltEstimate
from pclenav_ros.timestamps import check_timestamp_age
from pclenav_ros.tracking.config import PROBE, REFERENCE, SampleValidationConfig
from pclenav_ros.tracking.frame_conflicts import FrameConflictDetector, FrameUpdate
from pclenav_ros.tracking.sample_validation import TRACKING_TIMEOUT_S
from pclenav_ros.tracking.synchronizer import ReferenceSynchronizer
from pclenav_ros.tracking.transform_tree import TransformEdge, TransformTree

_FRAME_TIMEOUT_S = 0.5
_FIELD_UPDATE_PERIOD_S = 0.1


@dataclass(frozen=True)
class VideoFrame:
    stamp_ns: int
    frame_id: str
    data: Sequence[int]  # encoded; compared to detect a frozen video
    decode: Callable[[], Array]

    @property
    def stamp_s(self) -> float:
        return self.stamp_ns / 1e9


@dataclass(frozen=True)
class RegistrationStatus:
    """What the navigation node last published. The transform and its uncertainty are set while navigating only."""

    procedure: str
    patient_frame: str
    image_frame: str = ""
    is_resumable: bool = False
    image_from_patient: Array | None = None
    uncertainty: PoseUncertainty | None = None
    error: PclenavError | None = None
    case_sha256: str = ""


@dataclass(frozen=True)
class BiopsySample:
    video_frame: VideoFrame
    image: Array  # gray, and zero outside the field of view
    tilt: TiltEstimate
    position: BiopsyPosition | PclenavError


class BiopsySampler:
    """`marker_frame` is the tf frame of the marker that `localizer` is calibrated to.

    `now_s` is on the clock of the stamps, and `steady_s` on a steady clock.
    """

    def __init__(
        self,
        localizer: BiopsyLocalizer,
        config: SampleValidationConfig,
        marker_frame: str,
        registration: RegistrationStatus,
    ) -> None:
        self._localizer = localizer
        self._config = config
        self._marker_frame = marker_frame
        self._video_frames: deque[VideoFrame] = deque(maxlen=3)
        self._tilts: deque[tuple[int, TiltEstimate]] = deque(maxlen=6)  # each with its frame's stamp in nanoseconds
        self._image_change_s = -math.inf
        self._field_update_s = -math.inf
        self._masker = FieldMasker()
        self._conflict_detector = FrameConflictDetector()
        self.registration = registration
        self._reset_tracking({})

    def on_registration(self, registration: RegistrationStatus) -> None:
        previous = self.registration
        self.registration = registration
        if (registration.procedure, registration.patient_frame) != (previous.procedure, previous.patient_frame):
            self._reset_tracking({child: edge for child, edge in self._tree.edges.items() if edge.stamp_ns is None})

    def on_video_frame(self, video_frame: VideoFrame, steady_s: float) -> None:
        if not self._video_frames or video_frame.data != self._video_frames[-1].data:
            self._image_change_s = steady_s
        self._video_frames.append(video_frame)
        if steady_s - self._field_update_s >= _FIELD_UPDATE_PERIOD_S:
            self._field_update_s = steady_s
            with suppress(PclenavError):  # `take_biopsy` reports a frame that cannot be decoded
                self._masker.update_field(to_gray(video_frame.decode()))

    def on_tilt(self, stamp_ns: int, tilt: TiltEstimate) -> None:
        self._tilts.append((stamp_ns, tilt))

    def on_tf(
        self, edges: dict[str, TransformEdge], updates: Iterable[FrameUpdate], now_s: float, steady_s: float
    ) -> None:
        """Add one tf message, given both as `edges` by child frame and as `updates`."""
        self._conflict_detector.add_updates(updates, steady_s)
        for sample in self._tree.add_edges(edges):
            for marker in self._synchronizer.on_sample(sample, now_s):
                self._localizer.marker_poses.add_pose(marker.stamp_s, marker.pose)

    def on_robot_tip(self, stamp_s: float, tip_mm: Array) -> None:
        """Add the probe tip's position in the robot's base frame."""
        self._localizer.robot_tips.add_pose(stamp_s, tip_mm)

    def take_biopsy(self, now_s: float, steady_s: float) -> BiopsySample:
        """Return the newest frame that has a tilt, or else the newest frame. Raises WRONG_STEP or STALE_INPUT."""
        if self.registration.is_resumable:
            raise PclenavError(
                ErrorCode.WRONG_STEP,
                "An earlier procedure can be resumed, so this biopsy's procedure is not known; "
                "call navigation/resume or navigation/reset first.",
            )
        check_timestamp_age("new frame", self._image_change_s, steady_s, _FRAME_TIMEOUT_S)
        tilts = dict(self._tilts)
        frames_with_tilt = [video_frame for video_frame in self._video_frames if video_frame.stamp_ns in tilts]
        video_frame = (frames_with_tilt or self._video_frames)[-1]
        check_timestamp_age("frame", video_frame.stamp_s, now_s, 2 * _FRAME_TIMEOUT_S)
        image = self._masker.mask_image(to_gray(video_frame.decode()))
        no_tilt = TiltEstimate(error=PclenavError(ErrorCode.STALE_INPUT, "The estimator did not read this frame."))
        position: BiopsyPosition | PclenavError
        try:
            position = self._localizer.locate_tip(video_frame.stamp_s, *self._require_registration(now_s, steady_s))
        except PclenavError as error:
            position = error
        return BiopsySample(video_frame, image, tilts.get(video_frame.stamp_ns, no_tilt), position)

    def locate_image_point(self, point_mm: Array, now_s: float, steady_s: float) -> LocatedPoint:
        """Return a point of the image in the robot's base frame, under the same conditions as a biopsy's position."""
        return self._localizer.locate_image_point(point_mm, now_s, *self._require_registration(now_s, steady_s))

    def _reset_tracking(self, static_edges: dict[str, TransformEdge]) -> None:
        self._tree = TransformTree(
            {REFERENCE: self.registration.patient_frame, PROBE: self._marker_frame}, self._config
        )
        self._tree.add_edges(static_edges)
        self._synchronizer = ReferenceSynchronizer(self._config, use_reference=True)
        self._localizer.marker_poses.clear()

    def _require_registration(self, now_s: float, steady_s: float) -> tuple[Array, PoseUncertainty]:
        """Return the accepted `image_from_patient` and its uncertainty, or raise why they cannot be used."""
        registration = self.registration
        edge = self._tree.edges.get(registration.image_frame)
        if registration.image_from_patient is None or registration.uncertainty is None or edge is None:
            raise PclenavError(ErrorCode.WRONG_STEP, "No registration is accepted.")
        if registration.error and registration.error.code is ErrorCode.WRONG_FRAME:
            raise registration.error
        used_frames = [registration.image_frame, *self._tree.list_used_frames()]
        if conflict := self._conflict_detector.find_conflict(used_frames, steady_s):
            raise conflict
        check_timestamp_age("registration on /tf", (edge.stamp_ns or 0) / 1e9, now_s, TRACKING_TIMEOUT_S)
        if not np.allclose(invert_transform(edge.parent_from_child), registration.image_from_patient, atol=1e-3):
            raise PclenavError(
                ErrorCode.WRONG_FRAME,
                f"The tf frame {registration.image_frame!r} differs from the accepted registration; "
                "stop its second publisher.",
            )
        return registration.image_from_patient, registration.uncertainty
