"""The comparison of a mesh with the synthetic head's skin."""

import numpy as np

from pclenav_ros.anatomy.landmarks import stack_points
from pclenav_ros.anatomy.surface import SkinSurface


def compute_distances_mm(skin, points):
    return np.abs(skin.find_closest_points(points).signed_distances)


def assert_matches_phantom_skin(mesh, case):
    closest = case.skin.find_closest_points(mesh.compute_centroids())
    assert np.percentile(np.abs(closest.signed_distances), 99) < 0.6
    assert np.abs(closest.signed_distances).max() < 2.5
    assert np.mean(np.sum(closest.normals * mesh.compute_area_normals(), axis=1) > 0) > 0.99
    assert compute_distances_mm(SkinSurface(mesh), stack_points(case.landmarks)).max() < 1
