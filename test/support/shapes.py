"""Meshes whose exact signed distances are known."""

import numpy as np
import open3d as o3d

from pclenav_ros.anatomy.surface import Mesh


def make_sphere(center_mm, radius_mm, resolution=30):
    """Return a sphere with about 4 * resolution ** 2 triangles."""
    sphere = o3d.geometry.TriangleMesh.create_sphere(radius_mm, resolution)
    return Mesh(np.array(sphere.vertices) + center_mm, np.array(sphere.triangles))


def make_torus(center_mm, major_radius_mm, minor_radius_mm, resolution=60):
    """Return a torus about the z axis with 2 * resolution ** 2 triangles."""
    torus = o3d.geometry.TriangleMesh.create_torus(major_radius_mm, minor_radius_mm, resolution, resolution)
    return Mesh(np.array(torus.vertices) + center_mm, np.array(torus.triangles))


def compute_torus_distances_mm(points_mm, center_mm, major_radius_mm, minor_radius_mm):
    x, y, z = (points_mm - np.asarray(center_mm)).T
    return np.hypot(np.hypot(x, y) - major_radius_mm, z) - minor_radius_mm
