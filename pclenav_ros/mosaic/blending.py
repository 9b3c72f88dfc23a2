"""Blend placed images of the field into one image. Its background is 0, and every imaged pixel is at least 1."""

import math
from collections.abc import Sequence

import cv2
import numpy as np

from pclenav_ros.geometry.transforms import Array
from pclenav_ros.mosaic import photometry
from pclenav_ros.mosaic.canvas import Canvas, compute_canvas_shape, make_feather
from pclenav_ros.mosaic.texture import shrink_square

MAX_MOSAIC_PIXELS = 1 << 29  # a larger mosaic is blended at a lower resolution

_MAX_PHOTOMETRY_PIXELS = 1 << 24
_STRIP_PIXELS = 1 << 22  # the floating-point sums exist for one strip of rows at a time
_MIN_SIDE = 24
_MAX_PREVIEW_FIELD_SIDE = 96


def select_field_side(corners_fields: Array, max_side: int, max_pixel_count: int) -> int:
    """Return the largest diameter of the field, up to `max_side`, at which the mosaic has `max_pixel_count` pixels."""
    area_fields = np.prod(corners_fields.max(0) + 1)
    return min(max_side, max(_MIN_SIDE, int(math.sqrt(max_pixel_count / area_fields))))


def blend_images(images: Sequence[Array], corners_fields: Array, side: int) -> Array:
    """Blend square images of one integer type, each resampled to `side`, at (N, 2) positions in field diameters.

    The positions are non-negative. Where images overlap, the locally sharper one has most of the weight.
    """
    small_side = select_field_side(corners_fields, min(side, photometry.MAX_SIDE), _MAX_PHOTOMETRY_PIXELS)
    model = photometry.estimate_photometry(images, corners_fields, small_side)
    transmission = _enlarge_map(model.transmission, side)
    max_value = np.iinfo(images[0].dtype).max
    correction = min(1.0, max_value / model.peak) / transmission
    feather = make_feather(side) * photometry.compute_confidence(transmission)
    corners_px = corners_fields * side
    height, width = compute_canvas_shape(corners_px, side)
    mosaic = np.zeros((height, width), images[0].dtype)
    strip_height = max(side, _STRIP_PIXELS // width)
    for top in range(0, height, strip_height):
        strip = mosaic[top : top + strip_height]
        canvas = Canvas(*strip.shape)
        for index in np.flatnonzero((corners_px[:, 1] > top - side) & (corners_px[:, 1] < top + len(strip))).tolist():
            image = images[index] if len(images[index]) == side else shrink_square(images[index], side)
            corrected = image * correction * _enlarge_map(model.gains[index], side)
            weights = feather * _enlarge_map(model.sharpness[index], side)
            canvas.add_image(corrected, weights, corners_px[index] - (0, top), cv2.INTER_CUBIC)
        strip[:] = np.rint(canvas.compute_mean().clip(1, max_value)) * canvas.is_covered
    return mosaic


def blend_preview(images: Sequence[Array], corners_fields: Array, max_pixel_count: int) -> Array:
    """Blend as `blend_images` does, but quickly: small, in 8 bits and without photometric correction."""
    side = select_field_side(corners_fields, _MAX_PREVIEW_FIELD_SIDE, max_pixel_count)
    canvas = Canvas(*compute_canvas_shape(corners_fields * side, side))
    feather = make_feather(side)
    for image, corner_px in zip(images, corners_fields * side, strict=True):
        stride = max(1, len(image) // (2 * side))
        canvas.add_image(shrink_square(image[::stride, ::stride].astype(np.float32), side), feather, corner_px)
    return stretch_to_uint8(canvas.compute_mean())


def stretch_to_uint8(mosaic: Array) -> Array:
    """Scale the brightness for display, so that a thousandth of the imaged pixels saturate."""
    values = mosaic[mosaic > 0]
    return cv2.convertScaleAbs(mosaic, alpha=255 / np.percentile(values, 99.9) if values.size else 1)


def _enlarge_map(values: Array, side: int) -> Array:
    return cv2.resize(values, (side, side), interpolation=cv2.INTER_LINEAR)
