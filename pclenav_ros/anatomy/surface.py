"""Triangle meshes, and closest-point and ray queries on the skin. Lengths are in millimeters."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
from scipy import sparse

from pclenav_ros.geometry.transforms import Array, normalize_vectors

if TYPE_CHECKING:  # Open3D takes half a second to import, and many processes need only the types of this module
    import open3d as o3d

_NORMAL_SMOOTHING_MM = 2.0  # about the size of a pointer tip; finer relief in a scan is voxel noise
_MAX_SMOOTHING_ITERATIONS = 30


@dataclass(frozen=True)
class Mesh:
    vertices: Array  # (V, 3)
    triangles: Array  # (T, 3) vertex indices, counterclockwise when seen from outside

    def compute_area_normals(self) -> Array:
        """Return each triangle's unit normal times its area, (T, 3)."""
        a, b, c = self.vertices.take(self.triangles.T, axis=0)
        return np.cross(b - a, c - a) / 2

    def compute_centroids(self) -> Array:
        return self.vertices.take(self.triangles.T, axis=0).mean(0)

    def select_triangles(self, mask: Array) -> "Mesh":
        """Return the triangles in the (T,) `mask`, without unreferenced vertices."""
        triangles = self.triangles.compress(mask, axis=0)
        is_referenced = np.zeros(len(self.vertices), bool)
        is_referenced[triangles] = True
        new_indices = np.cumsum(is_referenced, dtype=np.int32) - 1
        return Mesh(self.vertices.compress(is_referenced, axis=0), new_indices.take(triangles))

    def cluster_vertices(self, cell_size_mm: float) -> "Mesh":
        """Return a simplified mesh for display, with one vertex in each grid cell."""
        simplified = self.to_open3d().simplify_vertex_clustering(cell_size_mm)
        return Mesh(np.array(simplified.vertices), np.array(simplified.triangles))

    def to_open3d(self) -> "o3d.geometry.TriangleMesh":
        import open3d as o3d

        return o3d.geometry.TriangleMesh(
            o3d.utility.Vector3dVector(self.vertices), o3d.utility.Vector3iVector(np.array(self.triangles))
        )

    def compute_incidence_matrix(self) -> sparse.csr_array:
        """Return the (V, T) matrix that is 1 where a vertex belongs to a triangle."""
        triangle_indices = np.repeat(np.arange(len(self.triangles)), 3)
        ones = np.ones(len(triangle_indices), np.float32)
        shape = len(self.vertices), len(self.triangles)
        return sparse.csr_array((ones, (self.triangles.ravel(), triangle_indices)), shape=shape)

    def build_raycasting_scene(self) -> "o3d.t.geometry.RaycastingScene":
        import open3d as o3d

        scene = o3d.t.geometry.RaycastingScene()
        scene.add_triangles(to_open3d_tensor(self.vertices), o3d.core.Tensor(self.triangles.astype(np.uint32)))
        return scene


def to_open3d_tensor(values: Array) -> "o3d.core.Tensor":
    import open3d as o3d

    return o3d.core.Tensor.from_numpy(np.array(values, np.float32, order="C"))


@dataclass(frozen=True)
class SurfacePoints:
    """The result of a query: points on the skin."""

    positions: Array  # (N, 3)
    normals: Array  # (N, 3), outward and smoothed
    signed_distances: Array  # (N,) of the query points, positive outside; zero for ray intersections


class SkinSurface:
    """A mesh of the outer skin with its spatial index."""

    def __init__(self, mesh: Mesh) -> None:
        self.mesh = mesh
        self._scene = mesh.build_raycasting_scene()
        self._normals = _compute_smoothed_normals(mesh)
        self.find_closest_points(mesh.vertices[:1])  # Open3D builds its index at the first query

    def find_closest_points(self, points: Array) -> SurfacePoints:
        """Return the closest point on the skin to each of the (N, 3) `points`."""
        result = self._scene.compute_closest_points(to_open3d_tensor(points), nthreads=1)
        positions = result["points"].numpy().astype(float)
        normals = self._normals[result["primitive_ids"].numpy()]
        offsets = points - positions
        distances = np.sqrt(np.einsum("ij,ij->i", offsets, offsets))
        return SurfacePoints(positions, normals, np.copysign(distances, np.einsum("ij,ij->i", offsets, normals)))

    def cast_rays(self, origins: Array, direction: Array) -> tuple[SurfacePoints, Array]:
        """Return the first intersections of rays from (N, 3) `origins` along (3,) or (N, 3), and the mask of hits."""
        rays = np.empty((len(origins), 6))
        rays[:, :3] = origins
        rays[:, 3:] = direction
        result = self._scene.cast_rays(to_open3d_tensor(rays), nthreads=1)
        ray_lengths = result["t_hit"].numpy()
        is_hit = np.isfinite(ray_lengths)
        rays = rays.compress(is_hit, axis=0)
        positions = rays[:, :3] + ray_lengths[is_hit][:, None] * rays[:, 3:]
        normals = self._normals.take(result["primitive_ids"].numpy()[is_hit], axis=0)
        return SurfacePoints(positions, normals, np.zeros(len(positions))), is_hit

    def find_ray_intersections(self, origins: Array, direction: Array) -> tuple[Array, Array]:
        """Return the positions and the mask of `cast_rays`."""
        hits, is_hit = self.cast_rays(origins, direction)
        return hits.positions, is_hit


def _compute_smoothed_normals(mesh: Mesh) -> Array:
    """Return each triangle's normal averaged over its neighborhood, which suppresses voxel staircase artifacts."""
    normals = mesh.compute_area_normals()
    incidence = mesh.compute_incidence_matrix()
    edge_length_mm = np.sqrt(2 * np.median(np.linalg.norm(normals, axis=1)))
    for _ in range(min(_MAX_SMOOTHING_ITERATIONS, round((_NORMAL_SMOOTHING_MM / edge_length_mm) ** 2))):
        normals = incidence.T @ (incidence @ normals) / 18  # 3 vertices with about 6 triangles each
    return normalize_vectors(normals)
