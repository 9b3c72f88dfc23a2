"""The structured solver against dense generalized least squares."""

import numpy as np
import pytest

from pclenav_ros.geometry.polylines import compute_arc_lengths
from pclenav_ros.geometry.uncertainty import compute_distance_jacobian
from pclenav_ros.registration.error_model import INDENTATION_SIGMA_MM, SurfaceSamples
from pclenav_ros.registration.least_squares import DistanceModel, LeastSquaresSolution, LinearSystem
from pclenav_ros.registration.plane_grid import get_plane_grid, project_onto_skin
from pclenav_ros.registration.skin_uncertainty import SkinError

VARIANCES = np.array([0.2, 0.25, 0.5]) ** 2  # with the prior's force variance, so that the compliance is 1


@pytest.fixture
def solution(case, rng):
    positions = np.vstack([case.face.regions["nose"][::4], case.face.regions["left orbit"][::4]])
    normals = case.skin.find_closest_points(positions).normals
    samples = SurfaceSamples(positions, normals, compute_arc_lengths(positions))
    jacobian = compute_distance_jacobian(positions - positions.mean(0), normals)
    system = LinearSystem(jacobian, rng.normal(0, 0.5, len(positions)), np.eye(6), rng.normal(0, 0.1, 6))
    outlier_variances = rng.exponential(0.05, len(positions))
    return LeastSquaresSolution(DistanceModel(samples, SkinError()), VARIANCES, outlier_variances, system), samples


def compute_dense_terms(solution, samples):
    """Return each source's covariance, their sum, the step's covariance and the projection matrix."""
    deformation = solution.model.basis[1:]
    force = np.exp(-np.abs(samples.arc_lengths[:, None] - samples.arc_lengths) / 16)
    sources = VARIANCES[:, None, None] * np.array([np.eye(len(force)), force, deformation.T @ deformation])
    covariance = sources.sum(0) + np.diag(solution.outlier_variances) + INDENTATION_SIGMA_MM**2
    weighted = np.linalg.solve(covariance, solution.system.jacobian)
    step_covariance = np.linalg.inv(solution.system.jacobian.T @ weighted + solution.system.prior_information)
    return sources, covariance, step_covariance, np.linalg.inv(covariance) - weighted @ step_covariance @ weighted.T


def test_least_squares_solution_equals_dense_solution(solution):
    solution, samples = solution
    system = solution.system
    sources, covariance, step_covariance, projection = compute_dense_terms(solution, samples)
    step = -step_covariance @ (
        system.jacobian.T @ np.linalg.solve(covariance, system.residuals) + system.prior_gradient
    )
    residuals = system.residuals + system.jacobian @ step
    weighted = np.linalg.solve(covariance, residuals)
    assert np.allclose(solution.step, step)
    assert np.allclose(solution.covariance, step_covariance)
    assert np.allclose(solution.weighted_residuals, weighted)
    assert np.allclose(solution.projection_diagonal, projection.diagonal())
    assert solution.log_determinant == pytest.approx(np.linalg.slogdet(covariance)[1])
    assert solution.chi_square == pytest.approx(residuals @ weighted)
    assert solution.compute_chi_square(system) == pytest.approx(residuals @ weighted)
    squares, freedom = solution.compute_variance_statistics()
    assert np.allclose(squares, VARIANCES * (sources @ weighted @ weighted))
    assert np.allclose(freedom, (sources * projection).sum((1, 2)))


def test_projected_errors_equal_dense_projection(solution, rng):
    solution, samples = solution
    *_, covariance, step_covariance, projection = compute_dense_terms(solution, samples)
    errors = rng.standard_normal((len(projection), 3))
    information, _, sensitivity = solution.project_errors(errors.T)
    assert np.allclose(information, errors.T @ projection @ errors)
    assert np.allclose(sensitivity, -step_covariance @ solution.system.jacobian.T @ np.linalg.solve(covariance, errors))
    start_indices = range(5, len(errors), 4)
    for index, information, gradient in zip(start_indices, *solution.project_suffixes(errors, 5, 4), strict=True):
        assert np.allclose(information, errors[index:].T @ projection[index:, index:] @ errors[index:])
        assert np.allclose(gradient, errors[index:].T @ solution.weighted_residuals[index:])


def test_plane_grid_and_ray_projection_approximate_closest_points(case, rng):
    surface = np.vstack(list(case.face.regions.values()))
    points = surface + rng.normal(0, 0.7, surface.shape)
    expected_mm = case.skin.find_closest_points(points).signed_distances
    assert np.abs(get_plane_grid(case.skin).find_closest_points(points).signed_distances - expected_mm).mean() < 0.15
    assert np.abs(project_onto_skin(case.skin, points).signed_distances - expected_mm).mean() < 0.02
