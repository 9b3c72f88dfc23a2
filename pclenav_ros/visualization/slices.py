"""Planar sections of a volume and of meshes."""

import cv2
import numpy as np
from scipy import ndimage

from pclenav_ros.anatomy.surface import Mesh
from pclenav_ros.anatomy.volume import Volume
from pclenav_ros.geometry.transforms import Array, transform_points
from pclenav_ros.visualization.skin import OrthographicCamera

_MAX_PLANE_DRIFT_VOXELS = 1e-3  # across the image, for a plane to count as parallel to the voxel grid
_SUBPIXEL_BITS = 4
_MAX_COORDINATE_PX = 1e6


def sample_slice(volume: Volume, camera: OrthographicCamera, size_px: tuple[int, int], fill_value: float) -> Array:
    """Return the trilinear float32 values in the camera's plane, top row first. `size_px` is (width, height)."""
    width_px, height_px = size_px
    kji_from_lps = np.linalg.inv(volume.lps_from_ijk)[[2, 1, 0, 3]]
    steps_mm = camera.axes[:2] * [[1], [-1]] * 2 * camera.half_extent_mm / width_px  # to the next column and row
    corner_kji = transform_points(kji_from_lps, camera.center_mm - (np.array(size_px) - 1) / 2 @ steps_mm)
    steps_kji = kji_from_lps[:3, :3] @ steps_mm.T
    drifts = np.abs(steps_kji) @ size_px
    axis = int(np.argmin(drifts))
    if drifts[axis] > _MAX_PLANE_DRIFT_VOXELS:
        matrix = np.column_stack([np.zeros(3), steps_kji[:, ::-1]])
        shape = (1, height_px, width_px)
        return ndimage.affine_transform(volume.voxels, matrix, corner_kji, shape, np.float32, 1, cval=fill_value)[0]

    # A 2-D warp of two blended voxel planes is about ten times as fast.
    planes = np.moveaxis(volume.voxels, axis, 0)
    if not 0 <= corner_kji[axis] <= len(planes) - 1:
        return np.full((height_px, width_px), fill_value, np.float32)
    index = int(corner_kji[axis])
    weight = np.float32(corner_kji[axis] - index)
    plane = (1 - weight) * planes[index] + weight * planes[min(index + 1, len(planes) - 1)]
    affine = np.delete(np.column_stack([steps_kji, corner_kji]), axis, axis=0)[::-1]
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    return cv2.warpAffine(plane.astype(np.float32), affine.copy(), size_px, flags=flags, borderValue=(fill_value,))


def apply_window(values: Array, level: float, width: float) -> Array:
    """Return 8-bit values that run from black at `level - width / 2` to white at `level + width / 2`."""
    return np.nan_to_num((values - level) * (255 / width) + 128).clip(0, 255).astype(np.uint8)


def intersect_mesh(mesh: Mesh, camera: OrthographicCamera) -> Array:
    """Return the (N, 2, 3) line segments in which the camera's plane cuts `mesh`."""
    depths_mm = mesh.vertices @ camera.axes[2] - camera.center_mm @ camera.axes[2]
    is_above = depths_mm > 0
    if is_above.all() or not is_above.any():
        return np.empty((0, 2, 3))
    first, second, third = is_above.take(mesh.triangles.T)
    starts = mesh.triangles[(first != second) | (second != third)]
    ends = np.roll(starts, 1, axis=1)
    is_cut = is_above[starts] != is_above[ends]  # two edges of each triangle
    starts = starts[is_cut]
    ends = ends[is_cut]
    fractions = depths_mm[starts] / (depths_mm[starts] - depths_mm[ends])
    points_mm = mesh.vertices[starts] + fractions[:, None] * (mesh.vertices[ends] - mesh.vertices[starts])
    return points_mm.reshape(-1, 2, 3)


def draw_outline(image: Array, mesh: Mesh, camera: OrthographicCamera, color: tuple[float, ...]) -> None:
    """Draw the section of `mesh` into the 8-bit `image`, which spans the camera's width."""
    height_px, width_px = image.shape[:2]
    view_points = camera.project_points(intersect_mesh(mesh, camera))
    points_px = view_points * [width_px / 2, -width_px / 2] + [(width_px - 1) / 2, (height_px - 1) / 2]
    fixed_points = np.rint(points_px.clip(-_MAX_COORDINATE_PX, _MAX_COORDINATE_PX) * 2**_SUBPIXEL_BITS)
    cv2.polylines(image, list(fixed_points.astype(np.int32).reshape(-1, 2, 2)), False, color, 2, shift=_SUBPIXEL_BITS)
