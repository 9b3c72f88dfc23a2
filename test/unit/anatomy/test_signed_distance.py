import numpy as np
import pytest
from numpy.testing import assert_allclose
from shapes import compute_torus_distances_mm, make_sphere, make_torus

from pclenav_ros.anatomy.signed_distance import SignedDistanceQuery
from pclenav_ros.anatomy.structures import extract_label_surface
from pclenav_ros.anatomy.surface import Mesh

TORUS = ((10, -200, 900), 12, 4)


def compute_distances_mm(mesh, points_mm):
    query = SignedDistanceQuery(mesh)
    return np.array([query.find_closest_point(point).distance_mm for point in np.array(points_mm, float).tolist()])


@pytest.mark.parametrize("variant", ["plain", "inverted", "mixed_orientation", "unmerged_vertices", "with_hole"])
def test_signed_distance_along_random_walk_matches_torus(variant, rng):
    mesh = make_torus(*TORUS)
    triangles = mesh.triangles
    is_flipped = rng.random((len(triangles), 1)) < 0.5
    mesh = {
        "plain": mesh,
        "inverted": Mesh(mesh.vertices, triangles[:, ::-1]),
        "mixed_orientation": Mesh(mesh.vertices, np.where(is_flipped, triangles[:, ::-1], triangles)),
        "unmerged_vertices": Mesh(mesh.vertices[triangles.ravel()], np.arange(triangles.size).reshape(-1, 3)),
        "with_hole": Mesh(mesh.vertices, triangles[1:]),
    }[variant]
    waypoints_mm = TORUS[0] + rng.uniform(-1, 1, (30, 3)) * [18, 18, 5]
    points_mm = np.linspace(waypoints_mm[:-1], waypoints_mm[1:], 20, axis=1).reshape(-1, 3)
    expected_mm = compute_torus_distances_mm(points_mm, *TORUS)
    assert 0.1 < np.mean(expected_mm < 0) < 0.9
    assert_allclose(compute_distances_mm(mesh, points_mm), expected_mm, atol=0.07)


def test_signed_distance_in_overlap_of_two_parts_is_negative():
    first = make_sphere((0, 0, 0), 10)
    second = make_sphere((8, 0, 0), 10)
    triangles = np.vstack([first.triangles, second.triangles + len(first.vertices)])
    assert compute_distances_mm(Mesh(np.vstack([first.vertices, second.vertices]), triangles), [(4, 0, 0)]) < -5


def test_signed_distance_to_open_sheet_is_positive_on_both_sides():
    sheet = Mesh(np.array([[0.0, 0, 0], [20, 0, 0], [20, 20, 0], [0, 20, 0]]), np.array([[0, 1, 2], [0, 2, 3]]))
    assert_allclose(compute_distances_mm(sheet, [(9, 11, 3), (9, 11, -2)]), [3, 2], atol=1e-4)


def test_label_surface_of_sphere_in_mirrored_anisotropic_grid_is_accurate():
    lps_from_ijk = np.array([[-0.5, 0, 0, 20], [0, 0.7, 0, -15], [0, 0, 1.0, 3], [0, 0, 0, 1]])
    positions_mm = np.indices((25, 40, 60))[::-1].T @ lps_from_ijk[:3, :3].T + lps_from_ijk[:3, 3]
    center_mm = np.array([5.2, -1.1, 15.3])
    mesh = extract_label_surface((np.linalg.norm(positions_mm - center_mm, axis=-1) < 9).T, lps_from_ijk)
    errors_mm = np.linalg.norm(mesh.vertices - center_mm, axis=1) - 9
    assert abs(errors_mm.mean()) < 0.07
    assert np.percentile(np.abs(errors_mm), 95) < 0.2
    assert np.vdot(mesh.compute_centroids() - center_mm, mesh.compute_area_normals()) > 0


@pytest.mark.hazard
def test_label_surface_contains_every_voxel_of_thin_structure(rng):
    mask = rng.random((8, 8, 8)) < 0.05
    mask[:3] = True
    mask[:, 4, 4] = True
    distances_mm = compute_distances_mm(extract_label_surface(mask, np.eye(4)), np.argwhere(mask | True)[:, ::-1])
    assert np.array_equal(distances_mm < 0, mask.ravel())
