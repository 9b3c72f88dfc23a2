"""Skin extraction: from a CT, an MR or a label map to a mesh of the outer skin."""

from dataclasses import dataclass

import numpy as np
import open3d as o3d
from scipy import ndimage

from pclenav_ros.anatomy.face_cover import is_face_covered, remove_detached_cover
from pclenav_ros.anatomy.intensity import BINNED_SPACING_MM, CT_SKIN_HU, normalize_volume
from pclenav_ros.anatomy.landmark_detection import detect_landmarks
from pclenav_ros.anatomy.landmarks import PointsByName
from pclenav_ros.anatomy.morphology import dilate_mask, fill_holes_by_slice, find_largest_component
from pclenav_ros.anatomy.outer_surface import (
    MIN_VIEW_COUNT,
    check_head_extent,
    check_triangle_count,
    label_triangle_components,
)
from pclenav_ros.anatomy.surface import Mesh, SkinSurface
from pclenav_ros.anatomy.visibility import count_unoccluded_directions
from pclenav_ros.anatomy.volume import Modality, Volume
from pclenav_ros.errors import ErrorCode, PclenavError
from pclenav_ros.geometry.transforms import Array, normalize_vectors, transform_points

_MASK_SPACING_MM = 2.0  # of the grid on which the head is segmented
_LEVEL_OFFSET = 1e-4  # as a fraction of the range of values
_MAX_EYE_DEPTH_MM = 30.0
_EROSION_RADIUS_MM = 4.0  # a head holder or a sheet is less than twice this thick
_CLOSING_RADIUS_MM = 6.0  # nostrils and ear canals are less than twice this wide


@dataclass(frozen=True)
class ExtractedSkin:
    mesh: Mesh
    volume: Volume  # the normalized voxels, of which `mesh` is the isosurface at `threshold`
    threshold: float
    modality: Modality


def extract_skin(volume: Volume) -> ExtractedSkin:
    """Find the skin in a CT, an MR or a label map. Raise NO_SKIN if the outer surface is found to be something else."""
    check_head_extent(volume.spacing * volume.voxels.shape, "scan")
    normalized = normalize_volume(volume)
    mesh = extract_skin_at_threshold(normalized.volume, normalized.threshold)
    # In MR a mask is invisible, and the dark skull under the scalp would be mistaken for the gap under one.
    is_covered = normalized.modality is not Modality.MR and is_face_covered(normalized, mesh)
    if is_covered:
        normalized = remove_detached_cover(normalized)
        mesh = extract_skin_at_threshold(normalized.volume, normalized.threshold)
        is_covered = is_face_covered(normalized, mesh)
    if normalized.modality is Modality.LABEL_MAP:
        _check_label_map_has_face(mesh)
    if is_covered:
        raise PclenavError(
            ErrorCode.NO_SKIN,
            "The outer surface of the face is a thin layer over air or over a step in density, such as an "
            "immobilization mask that touches the skin. Use a scan without it, with its full range of values, "
            "or use a mesh of the skin. For a phantom whose shell is its skin, pass --threshold.",
        )
    return ExtractedSkin(mesh, normalized.volume, normalized.threshold, normalized.modality)


def _check_label_map_has_face(mesh: Mesh) -> None:
    """Raise NO_SKIN unless the surface has a nose and eyes, which a segmentation of the brain or the skull lacks."""
    skin = SkinSurface(mesh)
    try:
        landmarks = detect_landmarks(skin)
    except PclenavError:
        is_face = False
    else:
        is_face = _are_orbits_closed(skin, landmarks)
    if not is_face:
        raise PclenavError(
            ErrorCode.NO_SKIN,
            "The scan is a label map whose outer surface is not a face, so it may lack a label for the skin. "
            "Use the CT or MR, or pass --threshold to use the surface at that value.",
        )


def _are_orbits_closed(skin: SkinSurface, landmarks: PointsByName) -> bool:
    """Return whether the surface at both eyes is less than _MAX_EYE_DEPTH_MM behind the nasion."""
    nasion = landmarks["nasion"]
    canthi = np.array([landmarks["left_canthus"], landmarks["right_canthus"]])
    posterior = normalize_vectors(np.cross([0.0, 0.0, 1.0], canthi[0] - canthi[1]))
    eyes = nasion + 0.65 * (canthi - nasion)
    eyes -= np.outer((eyes - nasion) @ posterior, posterior)
    hits, is_hit = skin.find_ray_intersections(eyes - _MAX_EYE_DEPTH_MM * posterior, posterior)
    return bool(is_hit.all() and ((hits - nasion) @ posterior < _MAX_EYE_DEPTH_MM).all())


def extract_skin_at_threshold(volume: Volume, threshold: float) -> Mesh:
    """Return the isosurface at `threshold` where it borders the air around the head, open at the volume's ends."""
    check_head_extent(volume.spacing * volume.voxels.shape, "scan")
    volume = volume.downsample_voxels(BINNED_SPACING_MM)
    stride = np.maximum(1, np.round(_MASK_SPACING_MM / volume.spacing)).astype(int)
    is_solid = volume.voxels[:: stride[0], :: stride[1], :: stride[2]] > threshold
    is_near_exterior, is_near_head = _find_head_boundary(is_solid, volume.spacing * stride)
    is_boundary = is_near_exterior & is_near_head
    # A voxel that equals the level would give coincident vertices, and integer scans have many at the threshold.
    level = np.float32(threshold + _LEVEL_OFFSET * np.ptp(volume.voxels[:: stride[0], ::8, ::8].astype(np.float32)))
    if not is_boundary.any():
        raise _make_no_head_error(volume, threshold)

    box = _find_bounding_box(is_near_head)
    start = np.array([span.start for span in box]) * stride
    voxel_box = tuple(slice(span.start * step, span.stop * step) for span, step in zip(box, stride, strict=True))
    voxels = np.require(volume.voxels[voxel_box], np.float32, ["C", "W"])
    isosurface = o3d.t.geometry.TriangleMesh.create_isosurfaces(o3d.core.Tensor.from_numpy(voxels), [float(level)])
    if "indices" not in isosurface.triangle:
        raise _make_no_head_error(volume, threshold)
    mesh = Mesh(isosurface.vertex.positions.numpy(), isosurface.triangle.indices.numpy())  # in i, j, k
    voxel_indices = mesh.vertices.T[::-1]
    is_skin = _look_up_voxels(is_boundary[box], np.rint(voxel_indices / stride[:, None].astype(np.float32)))
    # Objects far from the head do not occlude it.
    is_skin &= _find_visible_vertices(
        voxel_indices, (voxels < level) | _upsample_mask(~is_near_head[box], stride, voxels.shape)
    )
    mesh = _select_largest_component(mesh, is_skin)

    vertices_mm = transform_points(volume.lps_from_ijk, mesh.vertices + start[::-1])
    check_head_extent(np.array([np.ptp(coordinates) for coordinates in vertices_mm.T]), "surface")
    is_mirrored = np.linalg.det(volume.lps_from_ijk) < 0
    return Mesh(vertices_mm, mesh.triangles[:, ::-1].copy() if is_mirrored else mesh.triangles)


def _make_no_head_error(volume: Volume, threshold: float) -> PclenavError:
    return PclenavError(
        ErrorCode.NO_SKIN,
        f"No head is found at the threshold {threshold:g} in voxel values from {volume.voxels.min():g} to "
        f"{volume.voxels.max():g}; pass a --threshold between air and skin.",
    )


def _find_bounding_box(mask: Array) -> tuple[slice, ...]:
    """Return the slices that enclose the non-empty `mask` with a margin of one voxel."""
    index_lists = [np.flatnonzero(mask.any(other_axes)) for other_axes in ((1, 2), (0, 2), (0, 1))]
    return tuple(slice(max(0, indices[0] - 1), indices[-1] + 2) for indices in index_lists)


def _find_visible_vertices(voxel_indices: Array, is_empty: Array) -> Array:
    """Return the mask of visible vertices at (3, N) `voxel_indices`, each between an empty and an occupied voxel."""
    counts = count_unoccluded_directions(is_empty)
    lower_counts = _look_up_voxels(counts, np.floor(voxel_indices))
    return np.maximum(lower_counts, _look_up_voxels(counts, np.ceil(voxel_indices))) >= MIN_VIEW_COUNT


def _select_largest_component(mesh: Mesh, vertex_mask: Array) -> Mesh:
    """Return the connected component with the most triangles, among the triangles within `vertex_mask`."""
    is_selected = vertex_mask.take(mesh.triangles)
    mesh = Mesh(mesh.vertices, mesh.triangles.compress(is_selected[:, 0] & is_selected[:, 1] & is_selected[:, 2], 0))
    check_triangle_count(len(mesh.triangles))
    labels = label_triangle_components(mesh)
    return mesh.select_triangles(labels == np.argmax(np.bincount(labels)))


def _look_up_voxels(voxels: Array, indices: Array) -> Array:
    """Return the values at the (3, N) whole-numbered `indices`, which are clipped to the shape of `voxels`."""
    return voxels.take(np.ravel_multi_index(tuple(indices.astype(np.intp)), voxels.shape, mode="clip"))


def _upsample_mask(mask: Array, stride: Array, shape: tuple[int, ...]) -> Array:
    """Return the nearest value of `mask`, which has one sample per `stride`, for each voxel of a volume of `shape`."""
    for axis in (2, 1, 0):
        mask = mask.take(np.rint(np.arange(shape[axis]) / stride[axis]).astype(int), axis, mode="clip")
    return mask


def _find_head_boundary(is_solid: Array, spacing_mm: Array) -> tuple[Array, Array]:
    """Return a mask without the head's cavities, and one without a thin head holder. Both include the outer skin."""
    # In MR the scalp is a thin shell over dark bone, so the head is filled before it is eroded.
    filled = fill_holes_by_slice(is_solid)
    interior = find_largest_component(~dilate_mask(~filled, spacing_mm, _EROSION_RADIUS_MM))
    head = filled & dilate_mask(interior, spacing_mm, 3 * _EROSION_RADIUS_MM)
    closed_head = fill_holes_by_slice(dilate_mask(head, spacing_mm, _CLOSING_RADIUS_MM))
    is_near_exterior = dilate_mask(~closed_head, spacing_mm, 3 * _CLOSING_RADIUS_MM)
    return is_near_exterior, dilate_mask(interior, spacing_mm, 4 * _EROSION_RADIUS_MM)


def make_display_volume(volume: Volume, threshold: float) -> Volume:
    """Return an 8-bit volume that is zero around the head, where a patient name may be burned in."""
    volume = volume.downsample_voxels(BINNED_SPACING_MM)
    is_head = ndimage.binary_dilation(find_largest_component(fill_holes_by_slice(volume.voxels > threshold)))
    if threshold == CT_SKIN_HU:
        input_levels = [-1000.0, -160.0, 240.0, 1500.0]
        gray_levels = [0, 40, 170, 255]
    else:
        input_levels = np.percentile(volume.voxels[is_head][::7], [0.5, 99.5]).tolist()
        gray_levels = [0, 255]
    voxels = np.array([np.interp(plane, input_levels, gray_levels).astype(np.uint8) for plane in volume.voxels])
    return Volume(voxels * is_head, volume.lps_from_ijk)
