"""The fiber bundle's round field of view in an image, and crops of it. Lengths are in pixels."""

from dataclasses import dataclass

import cv2
import numpy as np

from pclenav_ros.errors import ErrorCode, PclenavError
from pclenav_ros.geometry.transforms import Array

MIN_SIDE = 128
MAX_SIDE = 4096
FOV_IMAGE_SIDE = 192  # about one pixel for each fiber core

_CROP_RADIUS_FRACTION = 0.97
_DECIMATED_SIDE = 192
_PIXEL_OFFSETS = np.arange(FOV_IMAGE_SIDE) - (FOV_IMAGE_SIDE - 1) / 2
_FOV_MASK = (np.hypot(_PIXEL_OFFSETS, _PIXEL_OFFSETS[:, None]) < FOV_IMAGE_SIDE / 2).astype(np.uint8)


@dataclass(frozen=True)
class FieldOfView:
    """A circle, measured from the image's top left corner. The field names are keys in model files."""

    x: float
    y: float
    radius: float


def to_gray(image: Array) -> Array:
    """Return `image` as one channel of the same bit depth, or raise BAD_FRAME.

    A color pixel becomes its brightest channel, so that a green lookup table keeps its range. Alpha is ignored.
    """
    is_color = image.ndim == 3 and image.shape[2] in (3, 4)
    if image.dtype not in (np.uint8, np.uint16) or not (is_color or image.ndim == 2):
        raise PclenavError(
            ErrorCode.BAD_FRAME, f"The image is {image.dtype} of shape {image.shape}; give 8 or 16-bit gray or color."
        )
    height, width = image.shape[:2]
    if min(height, width) < MIN_SIDE or max(height, width) > MAX_SIDE:
        raise PclenavError(
            ErrorCode.BAD_FRAME, f"The image is {width}x{height}; each side must be {MIN_SIDE} to {MAX_SIDE} pixels."
        )
    return np.maximum(np.maximum(image[..., 0], image[..., 1]), image[..., 2]) if is_color else image


def crop_field_of_view(gray: Array, field: FieldOfView) -> Array:
    """Return the field just inside its boundary: FOV_IMAGE_SIDE square, normalized to 0..255, and 0 outside."""
    return make_fov_image(crop_inside_boundary(gray, field))


def crop_inside_boundary(gray: Array, field: FieldOfView) -> Array:
    """Return a view of the square whose inscribed circle is just inside the field's boundary."""
    height, width = gray.shape
    half_side = min(_CROP_RADIUS_FRACTION * field.radius, field.x, field.y, width - field.x, height - field.y)
    return crop_square(gray, field, half_side)


def make_fov_image(square: Array) -> Array:
    """Resize and normalize a result of `crop_inside_boundary`, as `crop_field_of_view` describes."""
    square = resize_square(square, FOV_IMAGE_SIDE)
    return cv2.normalize(square, np.zeros_like(_FOV_MASK), 0, 255, cv2.NORM_MINMAX, cv2.CV_8U, _FOV_MASK)


def crop_square(gray: Array, field: FieldOfView, half_side: float) -> Array:
    """Return a view of the square with the same center as `field`."""
    top = max(0, round(field.y - half_side))
    left = max(0, round(field.x - half_side))
    side = round(2 * half_side)
    return gray[top : top + side, left : left + side]


def resize_square(square: Array, side: int) -> Array:
    return cv2.resize(square, (side, side), interpolation=cv2.INTER_AREA if len(square) > side else cv2.INTER_CUBIC)


def decimate_image(gray: Array) -> tuple[Array, int]:
    """Return every `stride`-th pixel, so that the shorter side has about 192, and that stride."""
    stride = max(1, round(min(gray.shape) / _DECIMATED_SIDE))
    return np.ascontiguousarray(gray[stride // 2 :: stride, stride // 2 :: stride]), stride
