import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from pclenav_ros.geometry.transforms import (
    compute_rotation_angle,
    fit_rigid_transform,
    invert_transform,
    make_transform,
    to_quaternion,
    transform_points,
)

SEEDS = st.integers(0, 2**32 - 1)


def sample_pose(rng):
    return make_transform(Rotation.from_quat(rng.standard_normal(4)), rng.uniform(-500, 500, 3))


@given(SEEDS, st.integers(3, 12))
def test_fit_rigid_transform_with_exact_points_recovers_pose(seed, point_count):
    rng = np.random.default_rng(seed)
    pose = sample_pose(rng)
    points = rng.normal(0, 50, (point_count, 3))
    assert np.allclose(fit_rigid_transform(points, transform_points(pose, points)), pose, atol=1e-6)


@given(SEEDS)
def test_fit_rigid_transform_with_mirrored_points_returns_proper_rotation(seed):
    points = np.random.default_rng(seed).normal(0, 50, (5, 3))
    assert np.isclose(np.linalg.det(fit_rigid_transform(points * [-1, 1, 1], points)), 1)


@given(SEEDS)
def test_invert_transform_times_transform_is_identity(seed):
    pose = sample_pose(np.random.default_rng(seed))
    assert np.allclose(invert_transform(pose) @ pose, np.eye(4))


@given(SEEDS, st.floats(1e-7, 3))
def test_compute_rotation_angle_for_small_and_large_angles_is_accurate(seed, angle_rad):
    pose = sample_pose(np.random.default_rng(seed))
    rotated_pose = pose @ make_transform(Rotation.from_rotvec([0, angle_rad, 0]))
    assert np.isclose(compute_rotation_angle(pose, rotated_pose), angle_rad, rtol=1e-5)


def test_to_quaternion_equals_scipy_including_half_turns():
    rotations = [*Rotation.random(50, 1), *Rotation.from_rotvec(np.pi * np.eye(3)), Rotation.identity()]
    for rotation in rotations:
        assert abs(np.dot(to_quaternion(make_transform(rotation)), rotation.as_quat())) == pytest.approx(1, abs=1e-12)
