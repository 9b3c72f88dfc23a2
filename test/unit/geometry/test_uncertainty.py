import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from pclenav_ros.geometry.transforms import (
    fit_rigid_transform,
    make_transform,
    transform_points,
)
from pclenav_ros.geometry.uncertainty import PoseUncertainty, compute_landmark_uncertainty

LANDMARKS = np.array([[0, 0, 0], [0, -22, -42], [45, 18, -8], [-45, 18, -8.0]])
NEARLY_COLLINEAR_LANDMARKS = np.array([[0, 0, 0], [45, 2, 0], [-45, 2, 0.0]])
TARGETS = np.array([[0, 80, -20.0]])


@pytest.mark.parametrize(("landmarks", "expected_tre_mm"), [(LANDMARKS, 1.253), (NEARLY_COLLINEAR_LANDMARKS, 28.7)])
def test_compute_landmark_uncertainty_in_any_orientation_matches_fitzpatrick(rng, landmarks, expected_tre_mm):
    pose = make_transform(Rotation.from_quat(rng.standard_normal(4)), [10, 20, 30])
    uncertainty = compute_landmark_uncertainty(transform_points(pose, landmarks), 1 / 3)
    covariance = uncertainty.compute_point_covariances(transform_points(pose, TARGETS))[0]
    assert np.sqrt(np.trace(covariance)) == pytest.approx(expected_tre_mm, rel=0.005)


def test_bound_of_point_based_fit_covers_95_percent_of_errors(rng):
    fits = fit_rigid_transform(LANDMARKS + rng.standard_normal((20_000, 4, 3)), LANDMARKS)
    errors_mm = np.linalg.norm(fits[:, :3, :3] @ TARGETS[0] + fits[:, :3, 3] - TARGETS, axis=1)
    bound_mm = compute_landmark_uncertainty(LANDMARKS, 1.0).bound_mm(TARGETS)
    assert np.mean(errors_mm < bound_mm) == pytest.approx(0.95, abs=0.007)


@pytest.mark.parametrize(("variances", "expected_mm"), [([1, 1, 1], 2.7955), ([1, 1, 0], 2.4477), ([1, 0, 0], 1.96)])
def test_bound_of_unit_gaussian_is_its_95_percent_radius(variances, expected_mm):
    uncertainty = PoseUncertainty(np.zeros(3), np.diag([0, 0, 0, *variances]))
    assert uncertainty.bound_mm(TARGETS)[0] == pytest.approx(expected_mm, abs=1e-3)


def test_compute_point_bound_equals_general_bound(rng):
    factor = rng.normal(size=(6, 6)) * np.repeat([0.01, 0.5], 3)[:, None]
    uncertainty = PoseUncertainty(np.array([5.0, -80, 20]), factor @ factor.T)
    point_mm = np.array([30.0, 10, -40])
    expected_mm = uncertainty.bound_mm(point_mm[None], 0.3 * np.eye(3))[0]
    assert np.isclose(uncertainty.compute_point_bound_mm(point_mm, 0.3), expected_mm)
