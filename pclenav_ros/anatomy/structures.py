"""Planned structures and trajectories, and the surface of a labeled region. Lengths are LPS millimeters."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from pclenav_ros.anatomy.surface import Mesh, to_open3d_tensor
from pclenav_ros.config import Vector
from pclenav_ros.geometry.transforms import Array, normalize_vectors, transform_points

DEFAULT_MARGIN_MM = 2.0
DEFAULT_COLOR = (0.3, 0.75, 0.85)

_SMOOTHING_SIGMA_VOXELS = 0.8
_PADDING_VOXELS = 3
_MIN_LEVEL_OFFSET = 0.05  # of a voxel's smoothed value from the isosurface's level


@dataclass(frozen=True)
class Structure:
    mesh: Mesh
    margin_mm: float = DEFAULT_MARGIN_MM  # a tool that may be closer than this causes a warning
    color: Vector = DEFAULT_COLOR  # red, green and blue, from 0 to 1


@dataclass(frozen=True)
class PlannedTrajectory:
    entry_mm: Array
    target_mm: Array

    @property
    def direction(self) -> Array:
        """The unit vector from the entry to the target."""
        return normalize_vectors(self.target_mm - self.entry_mm)


type StructuresByName = Mapping[str, Structure]
type TrajectoriesByName = Mapping[str, PlannedTrajectory]


def extract_label_surface(mask: Array, lps_from_ijk: Array) -> Mesh:
    """Return the closed surface of a boolean [k, j, i] `mask`, which must not be empty.

    The voxel staircase is smoothed, but every voxel's center stays on its side, so a thin structure is never lost.
    """
    import open3d as o3d  # a process that only reads a case needs neither
    from scipy import ndimage

    (box,) = ndimage.find_objects(mask.view(np.uint8))
    mask = np.pad(mask[box], _PADDING_VOXELS)
    levels = ndimage.gaussian_filter(mask.astype(np.float32), _SMOOTHING_SIGMA_VOXELS)
    levels /= ndimage.maximum_filter(levels, 5).clip(1e-3)  # restores the contrast that a thin part has lost
    levels = np.where(mask, levels.clip(0.5 + _MIN_LEVEL_OFFSET), levels.clip(None, 0.5 - _MIN_LEVEL_OFFSET))
    isosurface = o3d.t.geometry.TriangleMesh.create_isosurfaces(to_open3d_tensor(levels), [0.5])
    origin_ijk = np.array([axis.start for axis in box[::-1]]) - _PADDING_VOXELS
    vertices_mm = transform_points(lps_from_ijk, isosurface.vertex.positions.numpy().astype(float) + origin_ijk)
    mesh = Mesh(vertices_mm, isosurface.triangle.indices.numpy().astype(np.int32))
    is_outward = np.vdot(mesh.compute_centroids(), mesh.compute_area_normals()) > 0
    return mesh if is_outward else Mesh(vertices_mm, mesh.triangles[:, ::-1])
