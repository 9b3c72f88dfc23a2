"""How much more blurred one image of a site is than another. The viewer's contrast does not affect the result."""

import math

import numpy as np

from pclenav_ros.geometry.transforms import Array
from pclenav_ros.microscopy.image_shift import apply_bandpass, make_fov_mask

_FINE_BAND_PX = (1.5, 3.0)
_COARSE_BAND_PX = (4.0, 10.0)
_ATTENUATION_PER_PX2 = 0.085  # log attenuation of the fine band against the coarse one, for a variance of 1 px^2
_MIN_GAIN = 1e-3


def measure_added_blur(reference: Array, baseline: Array, image: Array) -> float:
    """Return the variance, in square pixels, of the blur that `image` has beyond that of `baseline`.

    All three show one site. Both are correlated with `reference`, whose noise must be independent of theirs, so that
    noise is not mistaken for detail.
    """
    mask = make_fov_mask(len(image), 0.92)
    gains = []
    for band_px in (_FINE_BAND_PX, _COARSE_BAND_PX):
        reference_band = mask * apply_bandpass(reference, *band_px)
        image_covariance = np.vdot(reference_band, apply_bandpass(image, *band_px))
        baseline_covariance = np.vdot(reference_band, apply_bandpass(baseline, *band_px))
        gains.append(max(image_covariance / max(baseline_covariance, 1e-6), _MIN_GAIN))
    fine_gain, coarse_gain = gains
    return math.log(coarse_gain / fine_gain) / _ATTENUATION_PER_PX2
