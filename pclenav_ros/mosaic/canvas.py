"""The weighted mean of square images at sub-pixel positions."""

import math

import cv2
import numpy as np

from pclenav_ros.geometry.transforms import Array

_MIN_WEIGHT = 1e-12


class Canvas:
    """A `corner_px` is the (x, y) position of an image's top left pixel. What falls outside the canvas is dropped."""

    def __init__(self, height: int, width: int) -> None:
        self._sums = np.zeros((height, width), np.float32)
        self._weights = np.zeros((height, width), np.float32)

    @property
    def is_covered(self) -> Array:
        return self._weights > _MIN_WEIGHT

    def add_image(self, image: Array, weights: Array, corner_px: Array, interpolation: int = cv2.INTER_LINEAR) -> None:
        """Add a float32 image. The `weights` are smooth and zero at the border, so only the image is resampled."""
        left, top = (round(value) for value in corner_px.tolist())
        height, width = self._sums.shape
        rows = slice(max(0, -top), min(len(image), height - top))
        columns = slice(max(0, -left), min(len(image), width - left))
        if rows.start >= rows.stop or columns.start >= columns.stop:
            return
        translation = np.c_[np.eye(2), corner_px - (left + columns.start, top + rows.start)]
        size = (columns.stop - columns.start, rows.stop - rows.start)
        resampled = cv2.warpAffine(image, translation, size, flags=interpolation, borderMode=cv2.BORDER_REPLICATE)
        region = np.s_[top + rows.start : top + rows.stop, left + columns.start : left + columns.stop]
        self._sums[region] += resampled * weights[rows, columns]
        self._weights[region] += weights[rows, columns]

    def compute_mean(self) -> Array:
        return self._sums / np.maximum(self._weights, _MIN_WEIGHT)


def compute_canvas_shape(corners_px: Array, side: int) -> tuple[int, int]:
    """Return the height and the width that hold square images at the non-negative (N, 2) `corners_px`."""
    width, height = (math.ceil(value) + side for value in corners_px.max(0))
    return height, width


def make_feather(side: int) -> Array:
    """Return weights that fall smoothly from 1 at the center to 0 at the inscribed circle."""
    axis = np.linspace(-1, 1, side, dtype=np.float32) * (side + 1) / (side - 1)
    return np.maximum(1 - axis**2 - axis[:, None] ** 2, 0) ** 2
