"""Remove everything outside the field of view before an image is stored. A viewer shows the patient's name there."""

import cv2
import numpy as np

from pclenav_ros.errors import ErrorCode, PclenavError
from pclenav_ros.geometry.transforms import Array
from pclenav_ros.microscopy.circle_detection import measure_edge_support
from pclenav_ros.microscopy.field_content import (
    MAX_DENSE_UNIFORM_FRACTION,
    measure_patch_fraction,
    measure_uniform_fraction,
)
from pclenav_ros.microscopy.field_detection import VideoGeometry, has_valid_field, track_geometry
from pclenav_ros.microscopy.field_of_view import crop_square

_MARGIN_PX = 2  # covers the difference between two detections of one boundary
# A boundary around a blank or saturated field must be this complete and this large.
_MIN_EDGE_SUPPORT = 0.75
_MIN_RADIUS_FRACTION = 0.25  # of the image's shorter side
_MAX_MASKED_FRACTION = 0.1


class FieldMasker:
    """Masks the gray images of one video with the last field of view that was found in it."""

    def __init__(self) -> None:
        self._geometry: VideoGeometry | None = None
        self.has_tissue = False  # whether the latest image shows tissue in that field

    def update_field(self, gray: Array) -> None:
        """Keep the field of view of `gray` if it is found, and the previous one otherwise."""
        candidate = track_geometry(gray, self._geometry)
        has_content = has_valid_field(gray, candidate)
        is_unchanged = self._geometry and (self._geometry.shape, self._geometry.field) == (gray.shape, candidate.field)
        is_found = bool(is_unchanged) or _is_found(gray, candidate, has_content)
        if is_found:
            self._geometry = candidate
        self.has_tissue = is_found and has_content

    def mask_image(self, gray: Array) -> Array:
        """Return `gray` with zeros outside the field of view. Raises NO_FIELD if none was found at this image size."""
        self.update_field(gray)
        geometry = self._geometry
        if geometry is None or geometry.shape != gray.shape:
            raise PclenavError(
                ErrorCode.NO_FIELD,
                f"No field of view has been found in this {gray.shape[1]}x{gray.shape[0]} video, and the rest of a "
                "screen may identify the patient; bring the probe to stained tissue.",
            )
        radius = round(geometry.boundary_radius or geometry.field.radius) + _MARGIN_PX
        center = (int(geometry.field.x), int(geometry.field.y))
        return gray * cv2.circle(np.zeros(gray.shape, np.uint8), center, radius, 1, cv2.FILLED)


def is_field_masked(gray: Array, geometry: VideoGeometry) -> bool:
    """Return whether masking has removed part of the field in `geometry`, which another reader of the video used."""
    if geometry.is_detected:
        return not gray.any()
    is_masked = crop_square(gray, geometry.field, 0.7 * geometry.field.radius) == 0
    return measure_patch_fraction(is_masked) > _MAX_MASKED_FRACTION


def _is_found(gray: Array, geometry: VideoGeometry, has_content: bool) -> bool:
    if not geometry.is_detected:  # stricter than the estimator: tissue must fill the image
        return has_content and measure_uniform_fraction(gray, geometry.field) <= MAX_DENSE_UNIFORM_FRACTION
    circle = (geometry.field.x - 0.5, geometry.field.y - 0.5, geometry.boundary_radius)
    is_large = geometry.boundary_radius >= _MIN_RADIUS_FRACTION * min(gray.shape)
    return has_content or (is_large and measure_edge_support(gray, circle) >= _MIN_EDGE_SUPPORT)
