"""The controller's inputs: the stage's recent poses, and the newest frame that passed validation."""

from collections.abc import Container

import numpy as np

from pclenav_ros.errors import ErrorCode, PclenavError
from pclenav_ros.geometry.pose_buffer import PoseBuffer
from pclenav_ros.geometry.transforms import Array
from pclenav_ros.microscopy.duplicate_frames import make_frozen_video_error
from pclenav_ros.tilt.estimate import TiltEstimate
from pclenav_ros.timestamps import check_timestamp_age

MAX_TILT_DEG = 30.0  # a larger estimate indicates a unit error
_MAX_FRAME_AGE_S = 0.3  # no step starts on an older frame


class ControllerInputs:
    """Each `on_` method returns whether it accepted the sample."""

    def __init__(self, pose: Array, now_s: float, timeout_s: float) -> None:
        self._poses = PoseBuffer(1000)
        self._poses.add_pose(now_s, pose)
        self._timeout_s = timeout_s
        self.frame = TiltEstimate()
        self.frame_stamp_s = now_s
        self.last_error: PclenavError | None = None  # why the frames since `frame` were rejected

    def on_pose(self, pose: Array, stamp_s: float) -> bool:
        is_accepted = bool(np.isfinite(pose).all() and stamp_s > self._poses.latest_stamp_s)
        if is_accepted:
            self._poses.add_pose(stamp_s, pose)
        return is_accepted

    def on_frame(
        self,
        estimate: TiltEstimate,
        stamp_s: float,
        now_s: float,
        tolerated_codes: Container[ErrorCode],
        needs_image: bool,
    ) -> bool:
        """An invalid estimate is accepted if it has a new image and its error code is in `tolerated_codes`."""
        try:
            self._validate_estimate(estimate, stamp_s, now_s, tolerated_codes)
            if needs_image and estimate.fov_image is None:
                raise PclenavError(ErrorCode.STALE_INPUT, "The tilts arrive without their images. Check pcle/field.")
        except PclenavError as error:
            self.last_error = error
            return False
        self.frame = estimate
        self.frame_stamp_s = stamp_s
        self.last_error = None
        return True

    def check_pose_timeout(self, now_s: float) -> None:
        check_timestamp_age("pose", self._poses.latest_stamp_s, now_s, self._timeout_s)

    def check_frame_timeout(self, now_s: float) -> None:
        """Raise the cause if no frame was accepted within the timeout."""
        if self.last_error and now_s - self.frame_stamp_s > self._timeout_s:
            raise self.last_error
        check_timestamp_age("tilt", self.frame_stamp_s, now_s, self._timeout_s)

    def has_usable_frame(self, now_s: float) -> bool:
        is_invalid = self.last_error is not None and self.last_error.code is ErrorCode.INVALID_TILT
        return now_s - self.frame_stamp_s <= _MAX_FRAME_AGE_S and not is_invalid

    def get_pose_at(self, stamp_s: float) -> Array:
        """Return the newest pose that is not later than `stamp_s`, or else the oldest."""
        return self._poses.find_previous_pose(stamp_s)

    def interpolate_pose(self, stamp_s: float) -> Array:
        pose = self._poses.interpolate_pose(stamp_s, self._timeout_s)
        return self.get_pose_at(stamp_s) if pose is None else pose

    def _validate_estimate(
        self, estimate: TiltEstimate, stamp_s: float, now_s: float, tolerated_codes: Container[ErrorCode]
    ) -> None:
        check_timestamp_age("tilt", stamp_s, now_s, self._timeout_s)
        error = estimate.error
        if error and not (error.code in tolerated_codes and estimate.fov_image is not None):
            raise PclenavError(ErrorCode.INVALID_TILT, f"The frames give no valid tilt ({error})")
        if not (error or np.all(np.abs(estimate.tilt_deg) <= MAX_TILT_DEG)):
            raise PclenavError(
                ErrorCode.INVALID_TILT, f"The tilt is {estimate.tilt_deg} deg (maximum {MAX_TILT_DEG:g})."
            )
        if stamp_s <= self.frame_stamp_s:
            raise PclenavError(
                ErrorCode.STALE_INPUT, "The frames' stamps do not increase. Stamp each frame at its exposure."
            )
        if estimate.is_duplicate_of(self.frame):
            raise make_frozen_video_error()
