"""The position and the blur of each image of one site, against a reference image that a sharper one replaces."""

import math
from dataclasses import dataclass

import numpy as np

from pclenav_ros.geometry.transforms import Array
from pclenav_ros.microscopy.site_reference import SiteComparison, SiteReference

_MIN_CORRELATION = 0.3
# Fractions of the best recent correlation.
_FAINT_RELATIVE_CORRELATION = 0.8
_MIN_RELATIVE_CORRELATION = 0.45
_CORRELATION_DECAY = 0.997  # for each frame
_MAX_REFERENCE_BLUR = 0.1  # an image that is sharper than the reference by more replaces it
_MAX_REFERENCE_CLIPPING = 0.03
_MIN_REFERENCE_CORRELATION = 0.6
_STDDEV_WEIGHT = 0.1


@dataclass(frozen=True, eq=False)
class SiteObservation:
    center_um: Array  # of the field of view, over the tissue
    blur: float  # relative to that of the first image
    blur_stddev: float


class SiteObserver:
    def __init__(self, fov_image: Array, center_um: Array, radius_um: float) -> None:
        self._radius_um = radius_um
        self._reference = SiteReference(fov_image)
        self._reference_center_um = center_um
        self._reference_blur = math.nan  # without its noise correction
        self._reference_noise_correction = math.nan
        self._best_correlation = 0.0
        self.blur_stddev = 0.0  # a moving average, over the images that are not faint

    def observe_image(
        self, fov_image: Array, expected_center_um: Array, update_reference: bool
    ) -> SiteObservation | None:
        """Return None if the image does not match the reference. Another reference has a slightly different slope."""
        expected_shift = (expected_center_um - self._reference_center_um) / self._radius_um
        comparison = self._reference.compare_image(fov_image, np.clip(expected_shift, -1, 1))
        self._best_correlation = max(comparison.correlation, _CORRELATION_DECAY * self._best_correlation)
        if comparison.correlation < max(_MIN_CORRELATION, _MIN_RELATIVE_CORRELATION * self._best_correlation):
            return None
        if math.isnan(self._reference_blur):  # the first two images have about equal blur
            self._reference_blur = -comparison.noise_correction
            self._reference_noise_correction = comparison.noise_correction
        center_um = self._reference_center_um + comparison.shift * self._radius_um
        blur = self._reference_blur + comparison.blur
        # Far from the tissue the bundle's sharp fixed pattern hides the blur, and the loss of correlation shows it.
        # Deformation lowers the correlation too, so the loss counts only as far as the noise has grown.
        correlation_loss = math.log(_FAINT_RELATIVE_CORRELATION * self._best_correlation / comparison.correlation)
        correlation_correction = max(
            0.0, min(correlation_loss, comparison.noise_correction - self._reference_noise_correction)
        )
        if not correlation_correction:
            self.blur_stddev += _STDDEV_WEIGHT * (comparison.blur_stddev - self.blur_stddev)
        if update_reference:
            self._update_reference(fov_image, comparison, center_um)
        return SiteObservation(center_um, blur + correlation_correction, comparison.blur_stddev)

    def _update_reference(self, fov_image: Array, comparison: SiteComparison, center_um: Array) -> None:
        """Replace a blurred or saturated reference."""
        is_blurred = comparison.blur < self._reference_noise_correction - _MAX_REFERENCE_BLUR
        is_poor = is_blurred or self._reference.clipped_fraction > _MAX_REFERENCE_CLIPPING
        if not is_poor or comparison.correlation <= _MIN_REFERENCE_CORRELATION:
            return
        candidate = SiteReference(fov_image)
        if candidate.clipped_fraction <= _MAX_REFERENCE_CLIPPING:
            self._reference = candidate
            self._reference_center_um = center_um
            self._reference_blur += comparison.blur - comparison.noise_correction
            self._reference_noise_correction = comparison.noise_correction
