"""Detection of the four standard landmarks, which a user must confirm. The head must be roughly upright in LPS.

It works on a height map of the frontal view with 1 mm cells, so lengths in millimeters are also index offsets.
"""

from collections.abc import Iterator

import cv2
import numpy as np
from scipy import ndimage
from scipy.optimize import approx_fprime, least_squares

from pclenav_ros.anatomy.face import FACE_RADIUS_MM
from pclenav_ros.anatomy.landmarks import PointsByName
from pclenav_ros.anatomy.surface import SkinSurface
from pclenav_ros.errors import ErrorCode, PclenavError
from pclenav_ros.geometry.transforms import Array, normalize_vectors
from pclenav_ros.names import STANDARD_LANDMARKS

_SYMMETRY_SAMPLE_COUNT = 1000
_NOSE_HALF_WIDTH_MM = 20
_MIN_NOSE_PROMINENCE_MM = 10.0
_NOSE_LENGTHS_MM = range(22, 70)
_CONCAVITY_RADIUS_MM = 14
_BROW_HEIGHT_MM = 22  # above the nasion
_TYPICAL_BROW_HALF_WIDTH_MM = 54.0
_CANTHUS_LATERAL_MM = 45.5  # from the nasion
_CANTHUS_INFERIOR_MM = 7.0
_MAX_TUBE_DIAMETER_MM = 10  # of a nasal tube; a wider one leaves the mouth, and fails the tests of a nose
_MIN_TUBE_HEIGHT_MM = 7.0  # over a disk of that diameter; a nose tip is lower
_RIDGE_SLOPE_RANGE = (-4.5, 2.0)  # forward over upward, with the head pitched by up to 20 degrees
_CROPPED_TIP_DEPTH_MM = 4.0
_MAX_NOSE_CANDIDATES = 6
_MAX_NOSE_PROMINENCE_MM = 45.0
_MAX_FOREHEAD_PROMINENCE_MM = 15.0
_FOREHEAD_HEIGHT_MM = 40


def detect_landmarks(skin: SkinSurface) -> PointsByName:
    """Detect the landmarks along the LPS axes, then again along the face's plane of symmetry. Raises NO_SKIN."""
    nasion = _detect_landmarks_in_view(skin, np.eye(3))["nasion"]
    left = _fit_symmetry_normal(skin, nasion)
    up = normalize_vectors(np.cross(left, [0.0, 1.0, 0.0]))
    return _detect_landmarks_in_view(skin, np.array([left, np.cross(up, left), up]))


def _fit_symmetry_normal(skin: SkinSurface, nasion: Array) -> Array:
    """Return the leftward unit normal of the plane that best reflects the face onto itself."""
    vertices = skin.mesh.vertices
    points = vertices[np.linalg.norm(vertices - nasion, axis=1) < FACE_RADIUS_MM]
    points = points[:: max(1, len(points) // _SYMMETRY_SAMPLE_COUNT)]

    # A plane is two components of its normal, scaled to millimeters at the face's edge, and its offset.
    def compute_normal(plane: Array) -> Array:
        return normalize_vectors(np.array([FACE_RADIUS_MM, *plane[:2]]))

    def compute_residuals(plane: Array) -> Array:
        normal = compute_normal(plane)
        reflected = points - 2 * np.outer((points - nasion) @ normal - plane[2], normal)
        return skin.find_closest_points(reflected).signed_distances

    def compute_jacobian(plane: Array) -> Array:
        return approx_fprime(plane, compute_residuals, 0.3)

    solution = least_squares(compute_residuals, np.full(3, 0.01), compute_jacobian, loss="soft_l1", method="dogbox")
    return compute_normal(solution.x)


def _detect_landmarks_in_view(skin: SkinSurface, axes: Array) -> PointsByName:
    """Detect the landmarks in the orthographic view whose `axes` have the rows left, posterior and up."""
    raw_map, corner = _render_height_map(skin, axes)
    nearest_valid = ndimage.distance_transform_edt(np.isnan(raw_map), return_distances=False, return_indices=True)
    height_map, is_tube = _remove_tubes(_close_cropped_tip(raw_map[tuple(nearest_valid)]))
    height_map = ndimage.gaussian_filter(height_map, 1.5)

    tip, nasion = _find_nose(height_map, ndimage.binary_fill_holes(np.isfinite(raw_map)))
    # The distance between the eyes varies less than the width of the brow.
    scale = (_measure_brow_half_width_mm(height_map, nasion) / _TYPICAL_BROW_HALF_WIDTH_MM) ** 0.5
    canthus_row = nasion[0] - _CANTHUS_INFERIOR_MM * scale
    canthi = [(canthus_row, nasion[1] + sign * _CANTHUS_LATERAL_MM * scale) for sign in (1, -1)]
    cells = np.array([nasion, tip, *canthi])
    if ndimage.map_coordinates(is_tube, cells.T, order=0, mode="nearest").any():
        raise _make_detection_error("a tube or a similar object covers one of them")

    heights_mm = ndimage.map_coordinates(height_map, cells.T, order=1, mode="nearest")
    positions = (corner + np.c_[cells[:, 1], -heights_mm, cells[:, 0]]) @ axes
    return dict(zip(STANDARD_LANDMARKS, skin.find_closest_points(positions).positions, strict=True))


def _render_height_map(skin: SkinSurface, axes: Array) -> tuple[Array, Array]:
    """Return the skin's anterior height in each cell (NaN without skin), and the map's origin in `axes`."""
    vertices = skin.mesh.vertices @ axes.T
    lower = vertices.min(0)
    upper = vertices.max(0)
    x, z = np.meshgrid(np.arange(lower[0], upper[0]), np.arange(lower[2], upper[2]))
    ray_origins = np.c_[x.ravel(), np.full(x.size, lower[1] - 1), z.ravel()] @ axes
    positions, is_hit = skin.find_ray_intersections(ray_origins, axes[1])
    height_map = np.full(x.shape, np.nan)
    height_map.ravel()[is_hit] = lower[1] - positions @ axes[1]
    height_map[height_map < -0.5 * np.ptp(x)] = np.nan  # the back of the head, seen through an opening
    if not np.isfinite(height_map).any():
        raise _make_detection_error("no surface is visible from the front")
    return height_map, lower


def _close_cropped_tip(height_map: Array) -> Array:
    """Return the height map without the hole that the mesh has where the scan ends inside the nose tip."""
    is_anterior = height_map > height_map.max() - _CROPPED_TIP_DEPTH_MM
    is_hole = ndimage.binary_fill_holes(is_anterior) & ~is_anterior
    return np.where(is_hole, height_map.max(), height_map)


def _remove_tubes(height_map: Array) -> tuple[Array, Array]:
    """Return the anterior height map without narrow objects that are in front of the skin, and their mask."""
    disk = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, 2 * (_MAX_TUBE_DIAMETER_MM + 1,))
    opened = cv2.morphologyEx(height_map, cv2.MORPH_OPEN, disk)
    is_tube = ndimage.binary_dilation(height_map - opened > _MIN_TUBE_HEIGHT_MM, iterations=2)
    return np.where(is_tube, opened, height_map), is_tube


def _find_nose(height_map: Array, is_surface: Array) -> tuple[tuple[int, int], tuple[int, int]]:
    """Return the (row, column) of the nose tip and of the nasion. Lips, chin and airway devices are below the nose."""
    noses = []
    for tip in _find_tip_candidates(np.where(is_surface, height_map, np.nan)):
        ridge_columns = _trace_ridge(height_map, tip)
        nasion = _find_nasion(height_map, tip, ridge_columns)
        if nasion and _is_nose(height_map, tip, nasion, ridge_columns):
            noses.append((tip, nasion))
    if not noses:
        raise _make_detection_error(
            f"no nose with a prominence of {_MIN_NOSE_PROMINENCE_MM:g} mm is visible from tip to brow, free of tubes"
        )
    return max(noses)


def _compute_prominence(height_map: Array) -> Array:
    """Return the height of each cell over the higher of the two cells _NOSE_HALF_WIDTH_MM to its left and right."""
    padded = np.pad(height_map, ((0, 0), (_NOSE_HALF_WIDTH_MM, _NOSE_HALF_WIDTH_MM)), constant_values=np.nan)
    return np.nan_to_num(
        height_map - np.maximum(padded[:, : -2 * _NOSE_HALF_WIDTH_MM], padded[:, 2 * _NOSE_HALF_WIDTH_MM :])
    )


def _find_tip_candidates(height_map: Array) -> Iterator[tuple[int, int]]:
    """Yield the most anterior cell near each peak of prominence, in descending order of prominence."""
    prominence = _compute_prominence(height_map)
    above = np.pad(height_map, ((0, _NOSE_LENGTHS_MM[0]), (0, 0)), constant_values=np.nan)[_NOSE_LENGTHS_MM[0] :]
    prominence[~(height_map > above + 3)] = 0  # a chin has the lips above it
    prominence[~(height_map > np.nanpercentile(height_map, 90) - 20)] = 0  # an ear
    rows, columns = np.indices(height_map.shape)
    for _ in range(_MAX_NOSE_CANDIDATES):
        if prominence.max() < _MIN_NOSE_PROMINENCE_MM:
            return
        row, column = np.unravel_index(np.argmax(prominence), height_map.shape)
        distances = np.hypot(rows - row, columns - column)
        prominence[distances < 1.25 * _NOSE_HALF_WIDTH_MM] = 0
        neighborhood = np.where(distances < 0.75 * _NOSE_HALF_WIDTH_MM, height_map, np.nan)
        row, column = np.unravel_index(np.nanargmax(neighborhood), height_map.shape)
        if row >= 3 and height_map[row - 3, column] < height_map[row, column]:
            yield int(row), int(column)


def _trace_ridge(height_map: Array, tip: tuple[int, int]) -> list[int]:
    """Return the ridge's column in each row, from the tip upward."""
    columns = [tip[1]]
    for row in height_map[tip[0] + 1 :]:
        first = max(0, columns[-1] - 1)
        columns.append(first + int(np.argmax(row[first : first + 3])))
    return columns


def _is_nose(height_map: Array, tip: tuple[int, int], nasion: tuple[int, int], ridge_columns: list[int]) -> bool:
    """Return whether the ridge is continuous and prominent up to the nasion, and ends at a broad forehead."""
    length = nasion[0] - tip[0]
    ridge = tip[0] + np.arange(len(ridge_columns)), ridge_columns
    nose_prominence, forehead_prominence = np.split(
        _compute_prominence(height_map)[ridge], [length + _CONCAVITY_RADIUS_MM]
    )
    slopes = np.diff(height_map[ridge][: length + _BROW_HEIGHT_MM])
    return bool(
        _RIDGE_SLOPE_RANGE[0] < slopes.min() <= slopes.max() < _RIDGE_SLOPE_RANGE[1]
        and nose_prominence[:length].min() > _MIN_NOSE_PROMINENCE_MM / 4
        and nose_prominence.max() < _MAX_NOSE_PROMINENCE_MM
        and forehead_prominence[:_FOREHEAD_HEIGHT_MM].max(initial=0) < _MAX_FOREHEAD_PROMINENCE_MM
    )


def _find_nasion(height_map: Array, tip: tuple[int, int], columns: list[int]) -> tuple[int, int] | None:
    """Return the deepest cell just above the ridge's sharpest concavity, or None if the scan ends below the brow."""
    profile = height_map[tip[0] + np.arange(len(columns)), columns]
    lengths = np.array([length for length in _NOSE_LENGTHS_MM if length + _CONCAVITY_RADIUS_MM < len(profile)])
    if not len(lengths):
        return None
    concavities = (profile[lengths - _CONCAVITY_RADIUS_MM] + profile[lengths + _CONCAVITY_RADIUS_MM]) / 2 - profile[
        lengths
    ]
    offset = int(lengths[np.argmax(concavities)])
    offset += int(np.argmin(profile[offset : offset + _CONCAVITY_RADIUS_MM // 2]))
    return tip[0] + offset, columns[offset]


def _measure_brow_half_width_mm(height_map: Array, nasion: tuple[int, int]) -> float:
    """Return the mean lateral distance at which the forehead has receded by half of that distance."""
    profile = height_map[min(nasion[0] + _BROW_HEIGHT_MM, len(height_map) - 1)]
    column = nasion[1]
    half_widths_mm = []
    for half_profile in (profile[column:], profile[column::-1]):
        offsets_mm = np.arange(len(half_profile))
        is_receded = (profile[column] - half_profile > offsets_mm / 2) & (offsets_mm > _NOSE_HALF_WIDTH_MM)
        half_widths_mm.append(float(np.argmax(is_receded)) if is_receded.any() else _TYPICAL_BROW_HALF_WIDTH_MM)
    return sum(half_widths_mm) / 2


def _make_detection_error(reason: str) -> PclenavError:
    return PclenavError(ErrorCode.NO_SKIN, f"No landmarks can be detected: {reason}. Pass them with --landmarks.")
