"""Replay the tilt estimator on a bag's images."""

import math
from functools import partial
from typing import Any

import numpy as np

from pclenav_ros.errors import ErrorCode
from pclenav_ros.formats.tilt_model import TiltModel
from pclenav_ros.geometry.transforms import Array
from pclenav_ros.messages.decode import decode_image_message, decode_tilt_error, estimate_image_tilt, stamp_to_seconds
from pclenav_ros.microscopy.field_detection import VideoGeometry, find_unverified_field
from pclenav_ros.microscopy.field_of_view import to_gray
from pclenav_ros.microscopy.masking import is_field_masked
from pclenav_ros.replay.comparison import MessageCache, OutputComparison
from pclenav_ros.replay.probe import compare_tilts
from pclenav_ros.tilt.estimate import TiltEstimate


class EstimatorReplay:
    """`fov_images` receives the replayed field-of-view image of each stamp for which the bag has none."""

    def __init__(self, comparison: OutputComparison, model: TiltModel, fov_images: MessageCache[Array | None]) -> None:
        self.model = model
        self.images: MessageCache[Any] = MessageCache()
        self.masked_count = 0
        self._comparison = comparison
        self._estimator = model.estimator
        self._fov_images = fov_images
        self._geometries: MessageCache[VideoGeometry] = MessageCache()

    @property
    def geometry(self) -> VideoGeometry | None:
        """The estimator's geometry after the last image."""
        return self._estimator.geometry

    def estimate_tilt(self, image: Any) -> TiltEstimate:
        return estimate_image_tilt(self._estimator.estimate_tilt, image)

    def on_entry(self, time_s: float, entry: list[Any]) -> None:
        _, stamp_s, values = entry
        self._geometries.put(stamp_s, VideoGeometry.from_list(values), time_s)

    def on_recorded_tilt(self, message: Any, time_s: float) -> None:
        """Compare a TiltError message with the estimate for the image that has its stamp."""
        stamp_s = stamp_to_seconds(message.header.stamp)
        image = self.images.get(stamp_s)
        geometry = self._geometries.get(stamp_s)
        if image is None or (geometry is None and self._geometries.first_s < math.inf):
            return
        recorded = decode_tilt_error(message)
        replayed = estimate_image_tilt(partial(self._estimate_recorded_image, geometry), image)
        if _is_removed_by_masking(image, geometry, replayed, recorded):
            self.masked_count += 1
            self._comparison.recorded_count -= 1
            return
        if geometry is None and replayed.valid and not _is_same_tilt(replayed, recorded):
            # Version 0.1.0 kept no geometry between images. Use its method only if that reproduces the recording.
            gray = to_gray(decode_image_message(image))
            if field := find_unverified_field(gray):
                legacy_estimate = self._estimator.predict_unchecked(gray, field)
                replayed = legacy_estimate if _is_same_tilt(legacy_estimate, recorded) else replayed
        compare_tilts(self._comparison, stamp_s, replayed, recorded)
        fov_image = self._fov_images.get(stamp_s)
        if fov_image is None or not fov_image.any():  # the bag has no pcle/field, or it was masked
            self._fov_images.put(stamp_s, replayed.fov_image, time_s)

    def _estimate_recorded_image(self, geometry: VideoGeometry | None, pixels: Array) -> TiltEstimate:
        """Use the recorded `geometry` if there is one, since a masked image lacks the pixels that determined it."""
        gray = to_gray(pixels)
        if geometry is None or geometry.shape != gray.shape:
            return self._estimator.estimate_tilt(gray)
        return self._estimator.estimate_with_geometry(gray, geometry)


def _is_same_tilt(replayed: TiltEstimate, recorded: TiltEstimate) -> bool:
    return np.allclose(replayed.tilt_deg, recorded.tilt_deg, atol=1e-3)


def _is_removed_by_masking(
    image: Any, geometry: VideoGeometry | None, replayed: TiltEstimate, recorded: TiltEstimate
) -> bool:
    """Return whether the `recorded` estimate came from pixels that the bag does not keep."""
    replayed_code = replayed.error and replayed.error.code
    if geometry is None or replayed_code is ErrorCode.BAD_FRAME:
        return False
    if recorded.error and recorded.error.code is replayed_code:
        return False
    return is_field_masked(to_gray(decode_image_message(image)), geometry)
