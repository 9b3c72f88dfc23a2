"""Validation of the page's requests. A ValueError becomes a response with status 400."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from pclenav_ros.geometry.transforms import Array
from pclenav_ros.visualization.skin import OrthographicCamera

_MAX_MAGNITUDE = 1e9
_MAX_IMAGE_SIDE_PX = 1200


def parse_array(values: Any, shape: tuple[int, ...]) -> Array:
    """Return finite numbers from a list, or from comma-separated text."""
    array = np.array(values.split(",") if isinstance(values, str) else values, float).reshape(shape)
    if not (np.abs(array) < _MAX_MAGNITUDE).all():
        raise ValueError(f"The values {array} are out of range.")
    return array


def parse_view(query: Mapping[str, str]) -> tuple[OrthographicCamera, tuple[int, int]]:
    """Return the camera and the image's (width, height)."""
    width_px, height_px = map(int, query["size_px"].split(","))
    width_mm = float(parse_array(query["width_mm"], ()))
    if not (min(width_px, height_px, width_mm) > 0 and max(width_px, height_px) <= _MAX_IMAGE_SIDE_PX):
        raise ValueError(f"A view of {width_px} x {height_px} pixels and {width_mm} mm is out of range.")
    camera = OrthographicCamera(parse_array(query["center_mm"], (3,)), parse_array(query["axes"], (3, 3)), width_mm / 2)
    return camera, (width_px, height_px)
