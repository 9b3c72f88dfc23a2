"""Approximate closest points on the skin by table lookup, for the coarse stages. Lengths are in millimeters."""

from weakref import WeakKeyDictionary

import numpy as np
from scipy import ndimage

from pclenav_ros.anatomy.surface import Mesh, SkinSurface, SurfacePoints
from pclenav_ros.geometry.transforms import Array

_MIN_CELL_SIZE_MM = 2.5
_MAX_CELL_COUNT = 300_000  # a head then has cells of about 3 mm
_MARGIN_MM = 10.0
_RAY_HEIGHT_MM = 2.0  # above the plane
_SAMPLES_PER_CELL = 4
_SEQUENCE_STEPS = np.array([0.7548776662, 0.5698402910])  # of a low-discrepancy sequence in the unit square


class PlaneGrid:
    """A voxel grid that holds, for each cell, the tangent plane at a nearby point of the skin."""

    def __init__(self, skin: SkinSurface) -> None:
        coordinates = np.ascontiguousarray(skin.mesh.vertices.T)
        self._corner = coordinates.min(1) - _MARGIN_MM
        extents_mm = coordinates.max(1) + _MARGIN_MM - self._corner
        self._cell_size_mm = max(_MIN_CELL_SIZE_MM, float(extents_mm.prod() / _MAX_CELL_COUNT) ** (1 / 3))
        self._shape = shape = tuple(np.ceil(extents_mm / self._cell_size_mm).astype(int).tolist())
        is_empty = np.ones(shape, bool)
        is_empty.flat[self._find_cells(_sample_surface(skin.mesh, self._cell_size_mm**2 / _SAMPLES_PER_CELL))] = False
        closest = skin.find_closest_points(self._corner + (np.argwhere(~is_empty) + 0.5) * self._cell_size_mm)
        self._planes = np.c_[closest.normals, np.einsum("ij,ij->i", closest.normals, closest.positions)]
        nearest_cells = ndimage.distance_transform_edt(is_empty, return_distances=False, return_indices=True)
        self._plane_indices = (np.cumsum(~is_empty, dtype=np.int32) - 1).reshape(shape)[tuple(nearest_cells)].ravel()

    def find_closest_points(self, points: Array) -> SurfacePoints:
        """Return the projection of each of the (N, 3) `points` onto its cell's plane."""
        planes = self._planes.take(self._plane_indices.take(self._find_cells(points)), axis=0)
        normals = planes[:, :3]
        signed_distances = np.einsum("ij,ij->i", points, normals) - planes[:, 3]
        return SurfacePoints(points - signed_distances[:, None] * normals, normals, signed_distances)

    def _find_cells(self, points: Array) -> Array:
        cells = ((points - self._corner) / self._cell_size_mm).astype(int)
        return np.asarray(np.ravel_multi_index(tuple(cells.T), self._shape, mode="clip"))


_grids: WeakKeyDictionary[SkinSurface, PlaneGrid] = WeakKeyDictionary()


def get_plane_grid(skin: SkinSurface) -> PlaneGrid:
    """Return the grid of `skin`, which the first call builds."""
    if skin not in _grids:
        _grids[skin] = PlaneGrid(skin)
    return _grids[skin]


def project_onto_skin(skin: SkinSurface, points: Array) -> SurfacePoints:
    """Return the point of the mesh that lies along the local normal from each of the (N, 3) `points`.

    Near the skin this is the closest point, and a ray query finds it several times faster than a closest-point query.
    """
    estimate = get_plane_grid(skin).find_closest_points(points)
    hits, is_hit = skin.cast_rays(estimate.positions + _RAY_HEIGHT_MM * estimate.normals, -estimate.normals)
    positions = estimate.positions
    normals = estimate.normals
    offsets = hits.positions - positions.compress(is_hit, axis=0)
    is_near = np.einsum("ij,ij->i", offsets, offsets) < _RAY_HEIGHT_MM**2  # otherwise on another part of the mesh
    if len(is_near) == len(points) and is_near.all():
        return SurfacePoints(hits.positions, hits.normals, np.einsum("ij,ij->i", points - hits.positions, hits.normals))
    positions[is_hit] = hits.positions
    normals[is_hit] = hits.normals
    signed_distances = np.einsum("ij,ij->i", points - positions, normals)
    is_missed = ~is_hit
    is_missed[is_hit] = ~is_near
    closest = skin.find_closest_points(points[is_missed])
    positions[is_missed] = closest.positions
    normals[is_missed] = closest.normals
    signed_distances[is_missed] = closest.signed_distances
    return SurfacePoints(positions, normals, signed_distances)


def _sample_surface(mesh: Mesh, area_per_sample_mm2: float) -> Array:
    """Return points that cover `mesh` evenly, whatever the size of its triangles."""
    cumulative_areas = np.cumsum(np.linalg.norm(mesh.compute_area_normals(), axis=1))
    sample_areas = np.arange(0, cumulative_areas[-1], max(area_per_sample_mm2, cumulative_areas[-1] / _MAX_CELL_COUNT))
    a, b, c = mesh.vertices[mesh.triangles[np.searchsorted(cumulative_areas, sample_areas)].T]
    weights = np.outer(np.arange(len(sample_areas)), _SEQUENCE_STEPS) % 1
    weights = np.where(weights.sum(1, keepdims=True) > 1, 1 - weights, weights)
    return a + weights[:, :1] * (b - a) + weights[:, 1:] * (c - a)
