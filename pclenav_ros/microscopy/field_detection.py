"""Detect the fiber bundle's round field of view, and track it through a video."""

from collections.abc import Iterator
from dataclasses import astuple, dataclass, replace
from typing import Any

import cv2
import numpy as np

from pclenav_ros.errors import ErrorCode, PclenavError
from pclenav_ros.geometry.transforms import Array
from pclenav_ros.microscopy.circle_detection import Circle, find_circle, get_corner_patches, measure_edge_support
from pclenav_ros.microscopy.core_lattice import measure_lattice, remove_lattice
from pclenav_ros.microscopy.field_content import check_content, check_no_graphics, has_content, measure_flat_fraction
from pclenav_ros.microscopy.field_of_view import FieldOfView, crop_field_of_view, decimate_image, to_gray
from pclenav_ros.microscopy.letterbox import find_active_area

_MAX_FLAT_WITHOUT_BOUNDARY = 0.04
_MAX_CORNER_NOISE = 0.05  # standard deviation of the background, as a fraction of the intensity range
_FOREGROUND_THRESHOLDS = (0.02, 0.06, 0.14)  # fractions of the intensity range
_MIN_SUPPORT = 0.2  # see `measure_edge_support`
_CONCLUSIVE_SUPPORT = 0.75
_MAX_HELD_OFFSET = 0.03  # in field radii; the crops leave this margin
_MIN_RADIUS_FRACTION = 0.3  # of the shorter side; a smaller circle without conclusive support is a cell
_MIN_LATTICE_PROMINENCE = 12.0  # see `measure_lattice`; a viewer's interpolation leaves up to 8
_MAX_SMOOTH_PROMINENCE = 3.0  # between the two thresholds, the previous state is kept


@dataclass(frozen=True)
class VideoGeometry:
    """The properties of a video that stay constant from frame to frame. Lengths are in pixels."""

    shape: tuple[int, ...]
    field: FieldOfView
    boundary_radius: float = 0.0  # exceeds `field.radius` if the field is cropped; 0 if no boundary was detected
    lattice_frequency: float = 0.0  # cycles per pixel; 0 if no cores are visible
    flat_fraction: float = 0.0  # of an image without a boundary

    @property
    def is_detected(self) -> bool:
        """Whether `field` is a detected round boundary, and not the largest circle centered in the active area."""
        return self.boundary_radius > 0

    @property
    def is_known(self) -> bool:
        """Whether `field` is a detected boundary or lies in an active area that the microscope's image fills."""
        return self.flat_fraction <= _MAX_FLAT_WITHOUT_BOUNDARY

    def filter_image(self, gray: Array) -> Array:
        """Return `gray` without the core lattice, if it has one."""
        return remove_lattice(gray, self.lattice_frequency) if self.lattice_frequency else gray

    def to_list(self) -> list[Any]:
        """Return the values in a form that JSON and `from_list` accept."""
        return list(astuple(self))

    @classmethod
    def from_list(cls, values: list[Any]) -> "VideoGeometry":
        shape, field, *other_values = values
        return cls(tuple(shape), FieldOfView(*field), *other_values)


def find_field(gray: Array) -> FieldOfView:
    """Return the round field of a single image, or the largest centered circle if tissue fills the image.

    Raises PclenavError if there is no field, or if it is blank or saturated.
    """
    return preprocess_image(gray)[1]


def preprocess_image(image: Array) -> tuple[Array, FieldOfView]:
    """Return a single image in gray without its core lattice, and its field. Raises as `find_field` does."""
    gray = to_gray(image)
    geometry = track_geometry(gray)
    gray = geometry.filter_image(gray)
    check_field(gray, geometry)
    return gray, geometry.field


def track_geometry(gray: Array, previous: VideoGeometry | None = None) -> VideoGeometry:
    """Return the geometry of `gray`, keeping the `previous` frame's values unless `gray` contradicts them.

    The detected boundary varies with the brightness by about a pixel. Keeping it aligns the frames of one video.
    """
    geometry = _update_boundary(gray, previous) if previous and previous.shape == gray.shape else _detect_boundary(gray)
    field = geometry.field
    frequency, prominence = measure_lattice(gray, field.x, field.y, field.radius)
    held_frequency = geometry.lattice_frequency
    if prominence >= _MIN_LATTICE_PROMINENCE and abs(frequency - held_frequency) > 0.2 * frequency:
        return replace(geometry, lattice_frequency=frequency)
    if held_frequency and prominence < _MAX_SMOOTH_PROMINENCE and has_content(gray, field):
        return replace(geometry, lattice_frequency=0.0)
    return geometry


def find_unverified_field(gray: Array) -> FieldOfView | None:
    """Return the field behind the tilts in a bag without geometry entries: each frame's first candidate circle."""
    image, stride = decimate_image(gray)
    if (circle := find_circle(image)) is None:
        return None
    x, y, radius = circle
    margin = _measure_margin(x, y, *(slice(0, size) for size in image.shape))
    if margin <= radius / 2:
        return None
    return FieldOfView(
        x * stride + stride // 2 + 0.5, y * stride + stride // 2 + 0.5, min(radius, margin / 0.85) * stride
    )


def check_field(gray: Array, geometry: VideoGeometry) -> None:
    """Raise PclenavError if the field in `gray` is blank or saturated, or if `gray` has no field."""
    check_content(gray, geometry.field)
    if geometry.flat_fraction > _MAX_FLAT_WITHOUT_BOUNDARY:
        raise PclenavError(
            ErrorCode.NO_FIELD,
            f"No round field was found, and {geometry.flat_fraction:.0%} of the image is flat "
            f"(maximum {_MAX_FLAT_WITHOUT_BOUNDARY:.0%}); crop the image to the field, and keep its pixels square.",
        )
    if not geometry.is_detected:
        check_no_graphics(gray, geometry.field)


def has_valid_field(gray: Array, geometry: VideoGeometry) -> bool:
    try:
        check_field(gray, geometry)
    except PclenavError:
        return False
    return True


def crop_invalid_field(gray: Array, geometry: VideoGeometry, error: PclenavError) -> Array | None:
    """Return the field of an image that was rejected with `error`, or None if the field's position is unknown."""
    is_located = geometry.is_known and error.code is not ErrorCode.NO_FIELD
    return crop_field_of_view(gray, geometry.field) if is_located else None


def _update_boundary(gray: Array, previous: VideoGeometry) -> VideoGeometry:
    previous_support = _measure_support(gray, previous)
    if previous_support >= _CONCLUSIVE_SUPPORT:
        return previous
    current = _detect_boundary(gray)
    offset = np.abs(np.subtract(astuple(current.field), astuple(previous.field))).max()
    has_moved = offset > _MAX_HELD_OFFSET * previous.field.radius
    if current.is_detected:
        is_better = _measure_support(gray, current) > previous_support + 0.2
        is_contradicted = not previous.is_detected or (has_moved and is_better)
    elif previous.is_detected:
        is_contradicted = previous_support < _MIN_SUPPORT and has_valid_field(gray, current)
    else:
        is_contradicted = not previous.is_known or (current.is_known and has_moved)
    return current if is_contradicted else previous


def _measure_support(gray: Array, geometry: VideoGeometry) -> float:
    if not geometry.is_detected:
        return 0.0
    return measure_edge_support(gray, (geometry.field.x - 0.5, geometry.field.y - 0.5, geometry.boundary_radius))


def _detect_boundary(gray: Array) -> VideoGeometry:
    """Detect the field in one image. The result has no `lattice_frequency`."""
    image, stride = decimate_image(gray)
    rows, columns = find_active_area(image)
    min_weak_radius = _MIN_RADIUS_FRACTION * min(image[rows, columns].shape)
    best_geometry = None
    best_support = _MIN_SUPPORT - 0.1
    for x, y, radius in _propose_circles(image, rows, columns):
        circle = (x * stride + stride // 2, y * stride + stride // 2, radius * stride)
        support = measure_edge_support(gray, circle)
        margin = _measure_margin(x, y, *(slice(0, size) for size in image.shape))
        is_plausible = margin > radius / 2 and (support >= _CONCLUSIVE_SUPPORT or radius > min_weak_radius)
        if is_plausible and support > best_support + 0.1:
            best_support = support
            # Where the image border or a bar crops the field, the crops must stay inside the active area.
            usable_radius = min(radius, margin / 0.85)
            active_margin = _measure_margin(x, y, rows, columns)
            if radius / 2 < active_margin < min(margin, 0.95 * radius):
                usable_radius = active_margin / 0.97
            best_geometry = VideoGeometry(
                gray.shape, FieldOfView(circle[0] + 0.5, circle[1] + 0.5, usable_radius * stride), circle[2]
            )
        if best_support >= 0.9:
            break
    if best_geometry:
        return best_geometry
    x, y = ((extent.start + extent.stop - 1) / 2 for extent in (columns, rows))
    field = FieldOfView(
        x * stride + stride // 2 + 0.5, y * stride + stride // 2 + 0.5, _measure_margin(x, y, rows, columns) * stride
    )
    return VideoGeometry(gray.shape, field, flat_fraction=measure_flat_fraction(image[rows, columns]))


def _propose_circles(image: Array, rows: slice, columns: slice) -> Iterator[Circle]:
    """Yield candidates for the boundary: first for a black background, then for one with bars, noise or glare."""
    active_area = image[rows, columns]
    corners = get_corner_patches(active_area)
    if np.sort(corners.std(1))[1] > _MAX_CORNER_NOISE * np.ptp(active_area) and active_area.shape == image.shape:
        return  # tissue reaches the corners
    if circle := find_circle(image):
        yield circle
    if active_area.shape != image.shape and (circle := find_circle(active_area)):
        yield circle[0] + columns.start, circle[1] + rows.start, circle[2]
    active_area = cv2.blur(active_area, (3, 3))
    for threshold in _FOREGROUND_THRESHOLDS:
        circle = find_circle(active_area, threshold)
        if circle and circle[2] > _MIN_RADIUS_FRACTION * min(active_area.shape):
            yield circle[0] + columns.start, circle[1] + rows.start, circle[2] - 0.5


def _measure_margin(x: float, y: float, rows: slice, columns: slice) -> float:
    """Return the distance from the pixel (`x`, `y`) to the nearest edge of a rectangle."""
    return float(min(x + 0.5 - columns.start, y + 0.5 - rows.start, columns.stop - 0.5 - x, rows.stop - 0.5 - y))
