"""The input of the published FF-ViT: two rectangular crops of the field of view, one for each tilt axis."""

import numpy as np

from pclenav_ros.geometry.transforms import Array
from pclenav_ros.microscopy.field_of_view import FieldOfView, crop_square, resize_square
from pclenav_ros.tilt.models.config import CropModelConfig


def extract_axis_crops(gray: Array, field: FieldOfView, design: CropModelConfig) -> Array:
    """Return the crops along x and along y, (2, height, width), each normalized to 0..255.

    In both, a positive tilt widens the gap toward the crop's right.
    """
    height = design.height
    margin = design.mirrored_columns
    length = design.width - 2 * margin
    half_side = design.diagonal_fill * field.radius * length / np.hypot(length, height)
    square = resize_square(crop_square(gray, field, half_side).astype(np.float32), length)

    rows = slice((length - height) // 2, (length + height) // 2)
    crops = np.stack([square[rows], np.rot90(square)[rows]])  # the rotation maps the bottom to the right
    crops -= crops.min((1, 2), keepdims=True)
    crops *= 255 / np.maximum(crops.max((1, 2), keepdims=True), 1e-6)
    return np.pad(np.rint(crops).astype(np.uint8), ((0, 0), (0, 0), (margin, margin)), mode="reflect")
