"""The input of each architecture. Importing this module does not load torch."""

from pclenav_ros.geometry.transforms import Array
from pclenav_ros.microscopy.field_of_view import FOV_IMAGE_SIDE, FieldOfView, crop_field_of_view
from pclenav_ros.tilt.models.config import FieldModelConfig, ModelConfig
from pclenav_ros.tilt.models.crops import extract_axis_crops


def get_input_shape(design: ModelConfig) -> tuple[int, ...]:
    """Return the shape of one image's uint8 input."""
    if isinstance(design, FieldModelConfig):
        return FOV_IMAGE_SIDE, FOV_IMAGE_SIDE
    return 2, design.height, design.width


def make_network_input(gray: Array, field: FieldOfView, design: ModelConfig) -> Array:
    if isinstance(design, FieldModelConfig):
        return crop_field_of_view(gray, field)
    return extract_axis_crops(gray, field, design)
