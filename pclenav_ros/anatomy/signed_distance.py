"""The exact signed distance from a point to a triangle mesh. Lengths are millimeters."""

import math
from collections.abc import Hashable
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from scipy import sparse

from pclenav_ros.anatomy.surface import Mesh, to_open3d_tensor
from pclenav_ros.geometry.transforms import Array

if TYPE_CHECKING:
    import open3d as o3d

# Oblique, so that no ray runs along the edges of a voxel grid. Their majority outvotes a ray that hits an edge.
_RAY_DIRECTIONS = np.array([[0.53, 0.31, 0.79], [-0.71, 0.64, -0.29], [0.23, -0.87, -0.43]])
_ROUNDING_MM = 1e-3  # of Open3D's single precision
_CAP_OFFSET_MM = np.array([0.013, 0.029, 0.041])  # Open3D would merge the hits on a flat sheet and on its cap


class ClosestPoint(NamedTuple):
    distance_mm: float  # negative inside
    position_mm: list[float]


class SignedDistanceQuery:
    """A mesh with its spatial index. Its triangles may have any orientation, and its holes count as closed."""

    def __init__(self, mesh: Mesh) -> None:
        mesh = _merge_vertices(mesh)
        closed_mesh = _cap_holes(mesh)
        self._is_closed = closed_mesh is mesh
        self._scene = mesh.build_raycasting_scene()
        self._closed_scene = self._scene if self._is_closed else closed_mesh.build_raycasting_scene()
        self._normals = closed_mesh.compute_area_normals() if _is_consistently_oriented(closed_mesh) else None
        self._last_results: dict[Hashable, tuple[list[float], float]] = {}
        self.find_closest_point(mesh.vertices[0].tolist())  # Open3D builds its index at the first query

    def find_closest_point(
        self, point_mm: list[float], tensor: "o3d.core.Tensor | None" = None, cache_key: Hashable = None
    ) -> ClosestPoint:
        """Return the mesh's closest point to `point_mm`. `tensor` is the same point as (1, 3), if the caller has it.

        A point that is nearer to the last one of its `cache_key` than to the surface is on the same side, and needs
        no rays.
        """
        tensor = to_open3d_tensor(np.array([point_mm])) if tensor is None else tensor
        (closest_mm,) = self._scene.compute_closest_points(tensor, nthreads=1)["points"].numpy().tolist()
        distance_mm = math.dist(point_mm, closest_mm)
        last_point_mm, last_distance_mm = self._last_results.get(cache_key, ([math.inf] * 3, 0.0))
        clear_radius_mm = max(distance_mm, abs(last_distance_mm)) - _ROUNDING_MM
        is_side_known = self._is_closed and abs(last_distance_mm) > _ROUNDING_MM
        if is_side_known and math.dist(point_mm, last_point_mm) < clear_radius_mm:
            distance_mm = math.copysign(distance_mm, last_distance_mm)
        elif self._is_inside(point_mm):
            distance_mm = -distance_mm
        self._last_results[cache_key] = point_mm, distance_mm
        return ClosestPoint(distance_mm, closest_mm)

    def _is_inside(self, point_mm: list[float]) -> bool:
        """Use the winding number, which is right where parts overlap, or else the parity of the crossings."""
        rays = np.empty((len(_RAY_DIRECTIONS), 6), np.float32)
        rays[:, :3] = point_mm
        rays[:, 3:] = _RAY_DIRECTIONS
        hits = self._closed_scene.list_intersections(to_open3d_tensor(rays), nthreads=1)
        ray_indices = hits["ray_ids"].numpy().astype(int)
        if self._normals is None:
            votes = np.bincount(ray_indices) % 2
        else:
            cosines = (self._normals[hits["primitive_ids"].numpy()] * _RAY_DIRECTIONS[ray_indices]).sum(1)
            votes = np.bincount(ray_indices, np.sign(cosines))
        return bool(2 * np.count_nonzero(votes) > len(_RAY_DIRECTIONS))


def _merge_vertices(mesh: Mesh) -> Mesh:
    """Merge equal vertices, which STL repeats for each triangle, and drop the triangles that collapse."""
    order = np.lexsort(mesh.vertices.T)
    is_first = np.r_[True, np.diff(mesh.vertices[order], axis=0).any(1)]
    new_indices = np.empty(len(order), np.int64)
    new_indices[order] = np.cumsum(is_first) - 1
    triangles = new_indices[mesh.triangles]
    return Mesh(mesh.vertices[order[is_first]], triangles[(triangles != np.roll(triangles, 1, axis=1)).all(1)])


def _list_edges(mesh: Mesh) -> tuple[Array, Array]:
    """Return the (3T, 2) directed edges, and for each a key that its reverse shares."""
    edges = mesh.triangles[:, [0, 1, 1, 2, 2, 0]].reshape(-1, 2)
    starts, ends = edges.T
    return edges, np.minimum(starts, ends) * len(mesh.vertices) + np.maximum(starts, ends)


def _is_consistently_oriented(mesh: Mesh) -> bool:
    edges, keys = _list_edges(mesh)
    is_ascending = edges[:, 0] < edges[:, 1]
    return np.array_equal(np.sort(keys[is_ascending]), np.sort(keys[~is_ascending]))


def _cap_holes(mesh: Mesh) -> Mesh:
    """Close each boundary loop with a fan of triangles about its centroid. Return `mesh` itself if it is closed."""
    edges, keys = _list_edges(mesh)
    _, first_indices, counts = np.unique(keys, return_index=True, return_counts=True)
    starts, ends = edges[first_indices[counts % 2 == 1]].T
    if not len(starts):
        return mesh
    vertex_count = len(mesh.vertices)
    graph = sparse.coo_array((np.ones(len(starts)), (starts, ends)), shape=(vertex_count, vertex_count))
    loop_indices = np.unique(sparse.csgraph.connected_components(graph)[1][starts], return_inverse=True)[1]
    sums = np.column_stack([np.bincount(loop_indices, coordinates) for coordinates in mesh.vertices[starts].T])
    centroids = sums / np.bincount(loop_indices)[:, None] + _CAP_OFFSET_MM
    fans = np.column_stack([ends, starts, vertex_count + loop_indices])
    return Mesh(np.vstack([mesh.vertices, centroids]), np.vstack([mesh.triangles, fans]))
