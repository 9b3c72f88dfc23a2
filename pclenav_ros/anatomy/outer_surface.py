"""Mesh cleanup: from any surface mesh of a head to its outer, outward-oriented surface."""

import itertools

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from pclenav_ros.anatomy.landmarks import MAX_SKIN_DISTANCE_MM
from pclenav_ros.anatomy.surface import Mesh, to_open3d_tensor
from pclenav_ros.errors import ErrorCode, PclenavError
from pclenav_ros.geometry.transforms import Array, normalize_vectors

MIN_VIEW_COUNT = 2  # of the 26 view directions, along which a visible point is unoccluded

_MIN_EXTENT_MM = 40.0
_MAX_EXTENT_MM = 2000.0
_TYPICAL_HEAD_MM = 200.0
_MIN_TRIANGLES = 100
_VIEW_DIRECTIONS = normalize_vectors(np.array([d for d in itertools.product((-1.0, 0.0, 1.0), repeat=3) if any(d)]))


def extract_outer_surface(mesh: Mesh, landmarks: Array | None = None) -> Mesh:
    """Return the part of `mesh` that is visible from outside, with outward normals.

    It keeps the largest connected component, and each one that has one of the (N, 3) `landmarks`, such as a marker.
    """
    mesh = _merge_vertices(mesh)
    check_triangle_count(len(mesh.triangles))
    check_head_extent(np.ptp(mesh.vertices, axis=0), "surface")
    mesh = _orient_normals_outward(mesh)
    mesh = mesh.select_triangles(_find_visible_triangles(mesh))
    return _select_components(mesh, landmarks)


def check_triangle_count(triangle_count: int) -> None:
    if triangle_count < _MIN_TRIANGLES:
        raise PclenavError(
            ErrorCode.NO_SKIN,
            f"The surface has {triangle_count} triangles (minimum {_MIN_TRIANGLES}); use a mesh of the face.",
        )


def check_head_extent(extents_mm: Array, source_name: str) -> None:
    """Raise WRONG_UNITS unless the largest of the (3,) `extents_mm` is plausible for a head."""
    extent_mm = extents_mm.max()
    if not _MIN_EXTENT_MM <= extent_mm <= _MAX_EXTENT_MM:
        raise PclenavError(
            ErrorCode.WRONG_UNITS,
            f"The {source_name} is {extent_mm:.3g} mm across (limits {_MIN_EXTENT_MM:g} to {_MAX_EXTENT_MM:g} mm), "
            f"{extent_mm / _TYPICAL_HEAD_MM:.2g} times a typical head; save it in millimeters, or pass --mesh-unit.",
        )


def _merge_vertices(mesh: Mesh) -> Mesh:
    """Merge duplicate vertices, which every STL file has, and drop degenerate triangles."""
    positions = np.ascontiguousarray(mesh.vertices + 0.0, np.float32)
    order = np.lexsort(positions.T[::-1])
    is_first = np.r_[True, (positions[order[1:]] != positions[order[:-1]]).any(1)][: len(order)]
    new_indices = np.empty(len(order), np.int32)
    new_indices[order] = np.cumsum(is_first) - 1
    merged = Mesh(positions[order[is_first]].astype(float), new_indices[mesh.triangles])
    return merged.select_triangles(np.linalg.norm(merged.compute_area_normals(), axis=1) > 1e-12)


def _orient_normals_outward(mesh: Mesh) -> Mesh:
    # Adjacent triangles with consistent winding never share a directed edge.
    directed_edges = mesh.triangles.astype(np.int64) * len(mesh.vertices) + np.roll(mesh.triangles, 1, axis=1)
    if np.mean(np.diff(np.sort(directed_edges, axis=None)) == 0) > 0.001:
        open3d_mesh = mesh.to_open3d()
        if not open3d_mesh.orient_triangles():
            raise PclenavError(ErrorCode.NO_SKIN, "The mesh is not orientable; repair its normals, or use the scan.")
        mesh = Mesh(mesh.vertices, np.array(open3d_mesh.triangles))
    # On a head, or on a face cropped from one, outward normals mostly point away from the centroid.
    normals = mesh.compute_area_normals()
    centroids = mesh.compute_centroids()
    mesh_centroid = np.average(centroids, axis=0, weights=np.linalg.norm(normals, axis=1))
    is_outward = np.sum(normals * (centroids - mesh_centroid)) > 0
    return mesh if is_outward else Mesh(mesh.vertices, mesh.triangles[:, ::-1])


def _find_visible_triangles(mesh: Mesh) -> Array:
    """Return the mask of triangles that are unoccluded along their normal, or along two of the 26 view directions."""
    scene = mesh.build_raycasting_scene()
    normals = normalize_vectors(mesh.compute_area_normals())
    origins = mesh.compute_centroids() + 0.05 * normals

    def find_unoccluded_rays(indices: Array, directions: Array) -> Array:
        rays = np.hstack([origins[indices], np.broadcast_to(directions, (len(indices), 3))])
        return ~scene.test_occlusions(to_open3d_tensor(rays)).numpy()

    view_counts = MIN_VIEW_COUNT * find_unoccluded_rays(np.arange(len(normals)), normals).astype(int)
    occluded_indices = np.flatnonzero(view_counts == 0)
    for direction in _VIEW_DIRECTIONS:
        occluded_indices = occluded_indices[view_counts[occluded_indices] < MIN_VIEW_COUNT]
        indices = occluded_indices[normals[occluded_indices] @ direction > 0.1]
        if len(indices):
            view_counts[indices] += find_unoccluded_rays(indices, direction)
    return view_counts >= MIN_VIEW_COUNT


def label_triangle_components(mesh: Mesh) -> Array:
    """Return the index of each triangle's connected component."""
    edges = mesh.triangles[:, :2].ravel(), mesh.triangles[:, 1:].ravel()
    graph = sparse.coo_array((np.ones(len(edges[0]), bool), edges), 2 * (len(mesh.vertices),))
    return connected_components(graph, directed=False)[1][mesh.triangles[:, 0]]


def _select_components(mesh: Mesh, landmarks: Array | None) -> Mesh:
    """Return the connected component with the largest area, and those on which `landmarks` lie."""
    triangle_labels = label_triangle_components(mesh)
    areas = np.bincount(triangle_labels, np.linalg.norm(mesh.compute_area_normals(), axis=1))
    selected_labels = [np.argmax(areas)]
    if landmarks is not None:
        closest = mesh.build_raycasting_scene().compute_closest_points(to_open3d_tensor(landmarks))
        is_on_mesh = np.linalg.norm(closest["points"].numpy() - landmarks, axis=1) <= MAX_SKIN_DISTANCE_MM
        selected_labels += list(triangle_labels[closest["primitive_ids"].numpy()[is_on_mesh]])
    return mesh.select_triangles(np.isin(triangle_labels, selected_labels))
