"""Pose covariance, its propagation to points, and the 95 % error bound (predicted target registration error)."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import chdtri

from pclenav_ros.geometry.transforms import Array, extract_rotation, from_quaternion, invert_transform, transform_points

CONFIDENCE_LEVEL = 0.95

# _CROSS_PRODUCT_MATRICES[k] @ v is the cross product of axis k with v.
_CROSS_PRODUCT_MATRICES = np.cross(np.eye(3)[:, None], np.eye(3)).transpose(0, 2, 1)
# These map the flattened outer product of two vectors to their cross product, ten times faster than np.cross.
_CROSS_PRODUCT_COEFFICIENTS = np.cross(np.eye(3)[:, None], np.eye(3)).reshape(9, 3)


def compute_motion_jacobian(lever_arms: Array) -> Array:
    """Return the (N, 3, 6) derivative of points by a rotation vector and a translation.

    `lever_arms` (N, 3) are the points relative to the center of rotation.
    """
    jacobian = np.empty((len(lever_arms), 3, 6))
    jacobian[:, :, :3] = (lever_arms @ _CROSS_PRODUCT_MATRICES.reshape(9, 3).T).reshape(-1, 3, 3).swapaxes(1, 2)
    jacobian[:, :, 3:] = np.eye(3)
    return jacobian


def compute_distance_jacobian(lever_arms: Array, normals: Array) -> Array:
    """Return the (N, 6) projection of the motion Jacobian onto `normals`: the derivative of signed distances."""
    jacobian = np.empty((len(normals), 6))
    jacobian[:, :3] = (lever_arms[:, :, None] * normals[:, None]).reshape(-1, 9) @ _CROSS_PRODUCT_COEFFICIENTS
    jacobian[:, 3:] = normals
    return jacobian


def compute_motion_transform(motion: Array, center: Array) -> Array:
    """Return the transform of `motion` (6,): a rotation vector about `center`, then a translation."""
    angle = max(math.hypot(*motion[:3].tolist()), 1e-12)
    quaternion = [*(motion[:3] * (math.sin(angle / 2) / angle)).tolist(), math.cos(angle / 2)]
    transform = from_quaternion(quaternion, (0, 0, 0)).copy()
    transform[:3, 3] = motion[3:] + center - transform[:3, :3] @ center
    return transform


@dataclass(frozen=True)
class PoseUncertainty:
    """The (6, 6) covariance of a rotation vector (rad) about `center` and a translation (mm)."""

    center: Array
    covariance: Array

    def compute_point_covariances(self, points: Array) -> Array:
        """Return the (N, 3, 3) covariance of the position error at each of the (N, 3) `points`."""
        jacobian = compute_motion_jacobian(points - self.center)
        return jacobian @ self.covariance @ jacobian.swapaxes(1, 2)

    def bound_mm(self, points: Array, additional_covariance: Array | float = 0.0) -> Array:
        """Return the radius that contains the error at each of the (N, 3) `points` with 95 % probability.

        The squared error is a weighted sum of chi-square variables. It is approximated by one scaled chi-square of
        the same mean and variance (Satterthwaite), which is accurate to about 1 % at this confidence level.
        """
        covariances = self.compute_point_covariances(points) + additional_covariance
        mean_squared_error = np.trace(covariances, axis1=1, axis2=2)
        return _compute_bound_mm(mean_squared_error, np.einsum("nij,nij->n", covariances, covariances))

    def compute_point_bound_mm(self, point: Array, variance_mm2: float) -> float:
        """Return `bound_mm` of one (3,) point with `variance_mm2` added on each axis, several times faster."""
        coordinates = np.array([*(point - self.center).tolist(), 1.0])
        covariance = (coordinates @ self._covariance_coefficients @ coordinates).tolist()
        for index in (0, 4, 8):
            covariance[index] += variance_mm2
        return float(_compute_bound_mm(sum(covariance[::4]), math.sumprod(covariance, covariance)))

    @cached_property
    def _covariance_coefficients(self) -> Array:
        """The (9, 4, 4) quadratic forms that give a point's flattened covariance from its lever arm and a 1."""
        jacobians = compute_motion_jacobian(np.eye(4, 3))
        jacobians[:3] -= jacobians[3]
        return np.einsum("aik,kl,bjl->ijab", jacobians, self.covariance, jacobians).reshape(9, 4, 4)

    def inflate_covariance(self, pose: Array, other_pose: Array) -> "PoseUncertainty":
        """Return the uncertainty of `other_pose`, given that this one is of `pose`. Their difference is a bias."""
        difference = other_pose @ invert_transform(pose)
        bias = np.r_[extract_rotation(difference).as_rotvec(), transform_points(difference, self.center) - self.center]
        return PoseUncertainty(self.center, self.covariance + np.outer(bias, bias))


def _compute_bound_mm(trace: Array | float, squared_norm: Array | float) -> Array:
    """Return the bound from the trace and the squared Frobenius norm of a covariance."""
    degrees_of_freedom = trace**2 / squared_norm
    return np.sqrt(trace / degrees_of_freedom * chdtri(degrees_of_freedom, 1 - CONFIDENCE_LEVEL))


def compute_landmark_uncertainty(landmarks: Array, variance_mm2: float) -> PoseUncertainty:
    """Return the uncertainty of a point-based fit whose coordinates have independent errors (Fitzpatrick 1998)."""
    centroid = landmarks.mean(0)
    jacobian = compute_motion_jacobian(landmarks - centroid).reshape(-1, 6)
    return PoseUncertainty(centroid, variance_mm2 * np.linalg.inv(jacobian.T @ jacobian))
