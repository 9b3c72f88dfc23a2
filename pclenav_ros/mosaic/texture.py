"""The small band-passed images on which frames are registered, and the bundle's fixed pattern in them."""

import cv2
import numpy as np

from pclenav_ros.geometry.transforms import Array
from pclenav_ros.microscopy.image_shift import make_fov_mask

TEXTURE_SIDE = 96  # pixels across the field; averages two to four fiber cores in each pixel

_FINE_SIGMA_PX = 0.8
_COARSE_SIGMA_PX = 3.0  # coarser detail is vignetting and the shading of a tilted probe
_BLACK_OFFSET = 0.25  # of the mean intensity; a viewer subtracts part of the signal as its black level
_ENERGY_WINDOW_PX = (11, 11)
_ENERGY_FLOOR = 0.2  # of the mean energy; limits the amplification of noise where there is no tissue
_PATTERN_MIN_COUNT = 5
_PATTERN_PRIOR_COUNT = 1.0  # shrinks the mean of a few frames, which is mostly tissue, toward zero
_PATTERN_MAX_COUNT = 200  # older frames are forgotten, since debris comes and goes
_MIN_PATTERN_ENERGY = 1e-6  # keeps one uniform frame from outweighing all others

_MASK = make_fov_mask(TEXTURE_SIDE, 0.985)


def _blur(image: Array, sigma_px: float) -> Array:
    kernel_side = 2 * round(2.5 * sigma_px) + 1
    return cv2.GaussianBlur(image, (kernel_side, kernel_side), sigma_px, borderType=cv2.BORDER_CONSTANT)


_FINE_SCALE = _MASK / _blur(_MASK, _FINE_SIGMA_PX).clip(1e-3)
_COARSE_SCALE = _MASK / _blur(_MASK, _COARSE_SIGMA_PX).clip(1e-3)
_ENERGY_SCALE = _MASK / cv2.blur(_MASK, _ENERGY_WINDOW_PX, borderType=cv2.BORDER_CONSTANT).clip(1e-3)
_RADII = np.hypot(*(np.indices(_MASK.shape) - (TEXTURE_SIDE - 1) / 2))
_TAPER = ((TEXTURE_SIDE / 2 - 1 - _RADII) / 2.5).clip(0, 1).astype(np.float32)


def shrink_square(square: Array, side: int) -> Array:
    """Resample a square image to `side` pixels. Halving averages 2 x 2 pixels, and is OpenCV's fastest resize."""
    while len(square) >= 2 * side:
        square = cv2.resize(square, (len(square) // 2,) * 2, interpolation=cv2.INTER_LINEAR)
    return square if len(square) == side else cv2.resize(square, (side, side), interpolation=cv2.INTER_LINEAR)


def extract_detail(fov_image: Array) -> Array:
    """Return the band-passed logarithm of a square image of the field, as (TEXTURE_SIDE, TEXTURE_SIDE) float32.

    The logarithm makes the transmission of the bundle an additive term, independent of the tissue's brightness.
    """
    if len(fov_image) > 2 * TEXTURE_SIDE:
        fov_image = shrink_square(fov_image, 2 * TEXTURE_SIDE)
    image = shrink_square(fov_image.astype(np.float32), TEXTURE_SIDE) * _MASK
    log_image = cv2.log(image * (1 / (_BLACK_OFFSET * cv2.mean(image)[0] + 1e-6)) + 1)
    return _blur(log_image, _FINE_SIGMA_PX) * _FINE_SCALE - _blur(log_image, _COARSE_SIGMA_PX) * _COARSE_SCALE


def normalize_contrast(detail: Array) -> Array:
    """Return `detail` at a nearly uniform local contrast, so that one bright cell does not dominate a correlation."""
    return detail * _TAPER / cv2.sqrt(_measure_local_energy(detail))


def _measure_local_energy(detail: Array) -> Array:
    energy = cv2.blur(detail * detail, _ENERGY_WINDOW_PX, borderType=cv2.BORDER_CONSTANT) * _ENERGY_SCALE
    return energy + (_ENERGY_FLOOR * cv2.mean(energy)[0] + 1e-9)


class FixedPattern:
    """The part of `extract_detail`'s result that does not move with the tissue: cores, debris and graphics."""

    def __init__(self) -> None:
        self._mean = np.zeros_like(_MASK)
        self._weights = np.zeros_like(_MASK)
        self._pattern = np.zeros_like(_MASK)
        self._count = 0

    def add_detail(self, detail: Array) -> None:
        """Update the running mean. Give frames of different tissue only: the mean of one site is that site.

        The weights are inverse local energies. Otherwise the remainder of strong tissue in the mean would exceed all
        detail of an empty frame, and make such frames match each other.
        """
        self._count += 1
        innovation = detail - self._mean
        weights = 1 / np.maximum(_measure_local_energy(innovation), _MIN_PATTERN_ENERGY)
        self._weights = (1 - 1 / _PATTERN_MAX_COUNT) * self._weights + weights
        self._mean += innovation * weights / self._weights
        if self._count >= _PATTERN_MIN_COUNT:
            self._pattern = self._mean * (self._count / (self._count + _PATTERN_PRIOR_COUNT))

    def remove_from(self, detail: Array) -> Array:
        return detail - self._pattern
