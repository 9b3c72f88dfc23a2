"""Inference with the shipped refinement network on one face, in image coordinates (millimeters)."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np
from safetensors import SafetensorError
from safetensors.numpy import load_file

from pclenav_ros.anatomy.surface import SkinSurface
from pclenav_ros.errors import ErrorCode, PclenavError
from pclenav_ros.geometry.transforms import Array, normalize_vectors
from pclenav_ros.paths import get_shipped_refiner_path
from pclenav_ros.registration.refinement.general_network import (
    PATCH_RADIUS_MM,
    SkinPatches,
    compute_monomials,
    refine_landmarks,
)

_POLYNOMIAL_DEGREE = 4
_RIDGE_WEIGHT = 0.02  # keeps the polynomial flat where the mesh ends within a patch
_PROBE_SPACING_MM = 2.5


@dataclass(frozen=True)
class GeneralRefiner:
    weights: Mapping[str, Array]
    patches: SkinPatches

    @classmethod
    def from_landmarks(cls, skin: SkinSurface, landmarks: Array) -> "GeneralRefiner":
        """Return the shipped network for the (N, 3) planned `landmarks`."""
        return cls(_read_shipped_weights(), fit_skin_patches(skin, landmarks))

    def select_landmarks(self, indices: Sequence[int]) -> "GeneralRefiner":
        return GeneralRefiner(self.weights, SkinPatches(*(array[list(indices)] for array in self.patches)))

    def predict_corrections(self, fitted_landmarks: Array) -> Array:
        """Return the (K, 4, 4) corrections T_REF for (K, N, 3) landmarks after the point-based fit.

        For collinear landmarks, which determine no rotation, they are the identity.
        """
        corrections = np.tile(np.eye(4), (len(fitted_landmarks), 1, 1))
        try:
            rotations, translations = refine_landmarks(np, self.weights, self.patches, fitted_landmarks)[-1]
        except np.linalg.LinAlgError:
            return corrections
        corrections[:, :3, :3] = rotations
        corrections[:, :3, 3] = translations[:, 0]
        return corrections


@cache
def _read_shipped_weights() -> dict[str, Array]:
    path = get_shipped_refiner_path()
    try:
        return {name: array.astype(float) for name, array in load_file(path).items()}
    except (OSError, SafetensorError):
        raise PclenavError(ErrorCode.FILE_UNREADABLE, f"{path} is missing or corrupt; reinstall pclenav.") from None


def fit_skin_patches(skin: SkinSurface, landmarks: Array) -> SkinPatches:
    """Fit a polynomial to the skin within PATCH_RADIUS_MM of each of the (N, 3) `landmarks`."""
    coordinates = np.arange(-PATCH_RADIUS_MM, PATCH_RADIUS_MM + 1e-6, _PROBE_SPACING_MM)
    probes = np.stack(np.meshgrid(*3 * [coordinates]), -1).reshape(-1, 3)
    probes = probes[np.linalg.norm(probes, axis=1) <= 1.1 * PATCH_RADIUS_MM]
    patches = [_fit_skin_patch(skin, origin, probes) for origin in skin.find_closest_points(landmarks).positions]
    return SkinPatches(*map(np.array, zip(*patches, strict=True)))


def _fit_skin_patch(skin: SkinSurface, origin: Array, probes: Array) -> SkinPatches:
    closest = skin.find_closest_points(origin + probes)
    is_used = (np.abs(closest.signed_distances) < 2 * _PROBE_SPACING_MM) & (
        np.linalg.norm(closest.positions - origin, axis=1) <= 1.1 * PATCH_RADIUS_MM
    )
    normal = normalize_vectors(closest.normals[is_used].sum(0))
    tangent = np.linalg.svd(normal[None])[2][1]
    axes = np.array([tangent, np.cross(normal, tangent), normal])
    local = (closest.positions[is_used] - origin) @ axes.T

    orders = np.arange(_POLYNOMIAL_DEGREE + 1)
    is_term = (orders[:, None] + orders <= _POLYNOMIAL_DEGREE).ravel()
    design = compute_monomials(np, local[:, :2]) * is_term
    heights = np.linalg.solve(design.T @ design + _RIDGE_WEIGHT * np.eye(len(is_term)), design.T @ local[:, 2])
    residual_mm = np.sqrt(np.mean((design @ heights - local[:, 2]) ** 2))
    grid = heights.reshape(len(orders), -1)  # by the power of each coordinate
    derivative = np.diag(orders[1:] / PATCH_RADIUS_MM, 1)
    coefficients = np.array([grid, derivative @ grid, grid @ derivative.T]).reshape(3, -1)
    curvatures = np.array([grid[2, 0] + grid[0, 2], np.hypot(grid[2, 0] - grid[0, 2], grid[1, 1])]) / PATCH_RADIUS_MM
    return SkinPatches(origin, axes, coefficients, np.r_[curvatures, 2 * residual_mm])
