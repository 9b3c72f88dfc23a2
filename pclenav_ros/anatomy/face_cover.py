"""Detection and removal of a thin object that covers the face in a CT, such as an immobilization or oxygen mask."""

from dataclasses import replace

import numpy as np
from scipy import ndimage

from pclenav_ros.anatomy.intensity import NormalizedVolume
from pclenav_ros.anatomy.morphology import find_largest_component
from pclenav_ros.anatomy.surface import Mesh
from pclenav_ros.anatomy.volume import Volume
from pclenav_ros.geometry.transforms import Array, normalize_vectors, transform_points

# Bare faces have some of each: gaps from dental streaks, and plateaus from the interpolation of thick slices.
_MAX_GAP_AREA_CM2 = 25.0
_MAX_PLATEAU_AREA_CM2 = 70.0
_MAX_OCCLUDED_AREA_CM2 = 60.0  # the nose and the sinuses of a bare face also count
_NOSE_RADIUS_MM = 40.0  # around the most anterior point; the walls of the nose are thin layers over air
_FACE_DEPTH_MM = 80.0  # from the most anterior point; the ears and a head rest are further back
_PROFILE_COUNT = 3000
_PROFILE_STEP_MM = 0.5
_MAX_THICKNESS_MM = 6.0
_MAX_GAP_MM = 40.0


def is_face_covered(normalized: NormalizedVolume, mesh: Mesh) -> bool:
    """Return whether a thin object is in front of much of the face. `mesh` is the outer surface of the volume."""
    return _measure_occluded_area_cm2(normalized) > _MAX_OCCLUDED_AREA_CM2 or _is_mesh_on_thin_layer(normalized, mesh)


def _measure_occluded_area_cm2(normalized: NormalizedVolume) -> float:
    """Return the frontal area in which a ray meets a thin object, and then air, shortly before thick tissue."""
    volume = normalized.volume
    posterior_steps = volume.lps_from_ijk[1, 2::-1] / volume.spacing
    axis = int(np.argmax(np.abs(posterior_steps)))
    is_solid = (
        np.moveaxis(volume.voxels, axis, -1)[::2, ::2, :: int(np.sign(posterior_steps[axis]))] > normalized.threshold
    )
    step_mm = volume.spacing[axis]
    is_thick = ndimage.minimum_filter1d(is_solid, 1 + int(2 * _MAX_THICKNESS_MM / step_mm), mode="constant")
    distances_mm = step_mm * (is_thick.argmax(axis=-1) - is_solid.argmax(axis=-1))
    is_occluded = (distances_mm > _MAX_THICKNESS_MM + step_mm) & (distances_mm < _MAX_THICKNESS_MM + _MAX_GAP_MM)
    return float(np.count_nonzero(is_occluded) * 4 * volume.spacing.prod() / step_mm / 100)


def _is_mesh_on_thin_layer(normalized: NormalizedVolume, mesh: Mesh) -> bool:
    """Return whether much of the front of `mesh` has air or a step in density between it and the tissue behind it."""
    anterior_point = mesh.vertices[np.argmin(mesh.vertices[:, 1])]
    is_face = mesh.vertices[:, 1] < anterior_point[1] + _FACE_DEPTH_MM
    is_face[is_face] = np.linalg.norm(mesh.vertices[is_face] - anterior_point, axis=1) > _NOSE_RADIUS_MM
    face_indices = np.flatnonzero(is_face[mesh.triangles[:, 0]])
    stride = max(1, len(face_indices) // _PROFILE_COUNT)
    samples = Mesh(mesh.vertices, mesh.triangles[face_indices[::stride]])
    area_normals = samples.compute_area_normals()
    depths_mm = np.arange(-_MAX_THICKNESS_MM / 2, _MAX_GAP_MM, _PROFILE_STEP_MM)
    positions = samples.compute_centroids()[:, None] - depths_mm[:, None] * normalize_vectors(area_normals)[:, None]
    profiles = _sample_relative_intensity(normalized, positions)

    is_over_tissue = (np.maximum.accumulate(profiles[:, ::-1], axis=1)[:, ::-1] > 0.85) & (
        depths_mm <= _MAX_THICKNESS_MM
    )
    outer_peaks = np.maximum.accumulate(profiles * (depths_mm >= 0), axis=1)
    is_gap = (profiles < 0.7) & (profiles < outer_peaks - 0.15) & (depths_mm > 0)
    # A layer of low density that touches the skin divides the edge into two steps, with a plateau between them.
    slopes = np.gradient(profiles, _PROFILE_STEP_MM, axis=1)
    outer_slopes = np.maximum.accumulate(slopes, axis=1)
    is_plateau = (profiles > 0.25) & (profiles < 0.8) & (np.abs(slopes) < 0.2 * outer_slopes)
    # A dense layer that touches the skin is a plateau above the level of tissue, right under the surface.
    is_dense = profiles[:, (depths_mm >= 1.5) & (depths_mm <= 2.5)].min(axis=1, keepdims=True) > 1.12
    is_plateau |= is_dense & (profiles < 1.05) & (depths_mm > 2.5)
    areas_cm2 = stride * np.linalg.norm(area_normals, axis=1) / 100
    gap_area_cm2 = areas_cm2[(is_gap & is_over_tissue).any(axis=1)].sum()
    plateau_area_cm2 = areas_cm2[(is_plateau & is_over_tissue).any(axis=1)].sum()
    return bool(gap_area_cm2 > _MAX_GAP_AREA_CM2 or plateau_area_cm2 > _MAX_PLATEAU_AREA_CM2)


def remove_detached_cover(normalized: NormalizedVolume) -> NormalizedVolume:
    """Return the volume with air in place of each object that does not touch the face.

    Connections behind the face, as at the ears or through a head rest, do not count.
    """
    volume = normalized.volume
    k, j, i = np.ogrid[tuple(slice(size) for size in volume.voxels.shape)]
    y_from_ijk = volume.lps_from_ijk[1].astype(np.float32)
    posterior_mm = y_from_ijk[0] * i + y_from_ijk[1] * j + y_from_ijk[2] * k
    is_solid = volume.voxels > normalized.threshold
    interior = find_largest_component(ndimage.binary_erosion(is_solid, iterations=_count_erosions(volume)))
    is_face = posterior_mm < posterior_mm[interior].min(initial=np.inf) + _FACE_DEPTH_MM
    head = ndimage.binary_propagation(interior, mask=is_solid & (is_face | interior))
    head = ndimage.binary_dilation(head, iterations=_count_erosions(volume) + 1, mask=is_solid)
    # The object's blurred edge is removed with it, except next to the head, where the values locate the skin.
    is_cover = is_solid & ~head
    is_removed = is_cover | (ndimage.binary_dilation(is_cover, iterations=2) & ~ndimage.binary_dilation(head))
    voxels = np.where(is_removed, np.float32(normalized.air_level), volume.voxels)
    return replace(normalized, volume=Volume(voxels, volume.lps_from_ijk))


def _count_erosions(volume: Volume) -> int:
    """Return the number of erosions by one voxel that erase a layer of _MAX_THICKNESS_MM."""
    return int(np.ceil(_MAX_THICKNESS_MM / 2 / volume.spacing.min()))


def _sample_relative_intensity(normalized: NormalizedVolume, positions_mm: Array) -> Array:
    """Return the intensity at (..., 3) LPS positions, with air as 0 and soft tissue as 1."""
    ijk = transform_points(np.linalg.inv(normalized.volume.lps_from_ijk), positions_mm.reshape(-1, 3))
    values = ndimage.map_coordinates(normalized.volume.voxels, ijk.T[::-1], np.float32, order=1, mode="nearest")
    relative = (values - normalized.air_level) / (normalized.tissue_level - normalized.air_level)
    return relative.reshape(positions_mm.shape[:-1])
