"""The shipped refinement network, which works on any face and on any number of landmarks. Lengths are millimeters.

Each pass describes every landmark by its position relative to a polynomial model of the skin around it. A perceptron
turns that into a target and weights along and across the skin, and a weighted rigid fit moves the landmarks. No input
depends on the coordinate frame. The functions take NumPy arrays, or torch tensors for training.
"""

from collections.abc import Mapping
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np

PATCH_RADIUS_MM = 10.0
PASS_COUNT = 2
HIDDEN_WIDTH = 48
# The input and output width of each layer. The second also takes the first one's mean over the landmarks.
LAYER_SHAPES = {"input": (10, HIDDEN_WIDTH), "hidden": (2 * HIDDEN_WIDTH, HIDDEN_WIDTH), "output": (HIDDEN_WIDTH, 5)}

_TANGENTIAL_WEIGHT = 0.1  # of an untrained network, relative to the weight along the normal
_CROSS_PRODUCT_MATRICES = np.cross(np.eye(3)[:, None], np.eye(3)).transpose(0, 2, 1).reshape(3, 9)


class SkinPatches(NamedTuple):
    """The skin around each of N landmarks, as its height over a tangent plane. Each array may have leading axes."""

    origins: Any  # (N, 3), the closest points on the skin
    axes: Any  # (N, 3, 3) in rows: two tangents and the outward normal
    coefficients: Any  # (N, 3, 25) of `compute_monomials`, for the height and its two slopes
    shape_features: Any  # (N, 3): mean curvature, its anisotropy, and the polynomial's RMS residual


def compute_monomials(xp: ModuleType, tangential_mm: Any) -> Any:
    """Return (..., 25) products of the powers 0 to 4 of the (..., 2) coordinates, in units of the patch's radius."""
    scaled = tangential_mm[..., None] / PATCH_RADIUS_MM
    squares = scaled * scaled
    powers = xp.concatenate([xp.ones_like(scaled), scaled, squares, squares * scaled, squares * squares], axis=-1)
    return (powers[..., 0, :, None] * powers[..., 1, None, :]).reshape(*tangential_mm.shape[:-1], 25)


def refine_landmarks(
    xp: ModuleType, weights: Mapping[str, Any], patches: SkinPatches, landmarks: Any
) -> list[tuple[Any, Any]]:
    """Return the cumulative rotation (K, 3, 3) and translation (K, 1, 3) after each pass, for (K, N, 3) `landmarks`.

    `xp` is the module of all arrays: numpy or torch.
    """
    identity = xp.eye(3, dtype=landmarks.dtype)
    cross_matrices = xp.asarray(_CROSS_PRODUCT_MATRICES, dtype=landmarks.dtype)
    center = landmarks.sum(-2)[:, None] / landmarks.shape[1]
    lever_arms = landmarks - center
    # The derivative (K, N, 3, 6) of each landmark in its patch's axes, by a rotation about `center` and a translation.
    rotation_jacobian = patches.axes @ (lever_arms @ cross_matrices).reshape(*landmarks.shape, 3).swapaxes(-1, -2)
    jacobian = xp.concatenate([rotation_jacobian, xp.broadcast_to(patches.axes, rotation_jacobian.shape)], axis=-1)
    rotation = identity
    moved_center = center
    estimates = []
    for pass_index in range(PASS_COUNT):
        offsets = lever_arms @ rotation.swapaxes(-1, -2) + moved_center - patches.origins
        local = (patches.axes @ offsets[..., None])[..., 0]
        step = _predict_step(xp, weights, patches, local, jacobian, pass_index)
        half_cross = (step[:, :3] @ cross_matrices).reshape(-1, 3, 3) / 2
        rotation = xp.linalg.solve(identity - half_cross, identity + half_cross) @ rotation  # Cayley's transform
        moved_center = moved_center + step[:, None, 3:]
        estimates.append((rotation, moved_center - center @ rotation.swapaxes(-1, -2)))
    return estimates


def _predict_step(
    xp: ModuleType, weights: Mapping[str, Any], patches: SkinPatches, local: Any, jacobian: Any, pass_index: int
) -> Any:
    """Return a (K, 6) motion for landmarks at (K, N, 3) `local` coordinates in their patches."""
    tangential = local[..., :2]
    radii = ((tangential * tangential).sum(-1)[..., None] + 1e-6) ** 0.5 / PATCH_RADIUS_MM
    monomials = compute_monomials(xp, tangential / radii.clip(1))  # the polynomial is valid only within its patch
    surface = (patches.coefficients @ monomials[..., None])[..., 0]
    slopes = surface[..., 1:]
    cosines = (1 + (slopes * slopes).sum(-1)[..., None]) ** -0.5
    distances = (local[..., 2:] - surface[..., :1]) * cosines
    radial_slopes = (slopes * tangential).sum(-1)[..., None] / PATCH_RADIUS_MM
    ones = xp.ones_like(radii)
    features = [radii, distances / 2, local[..., 2:] / 4, cosines, radial_slopes, ones * pass_index]
    features += [ones * 4 / local.shape[1], ones * patches.shape_features]

    hidden = xp.tanh(xp.concatenate(features, axis=-1) @ weights["input.weight"] + weights["input.bias"])
    pooled = hidden.sum(-2)[:, None] / local.shape[1]
    hidden = hidden @ weights["hidden.weight"][:HIDDEN_WIDTH] + pooled @ weights["hidden.weight"][HIDDEN_WIDTH:]
    output = xp.tanh(hidden + weights["hidden.bias"]) @ weights["output.weight"] + weights["output.bias"]

    scales = xp.exp(output[..., :2])
    normal_jacobian = cosines[..., None] * (jacobian[..., 2:, :] - slopes[..., None, :] @ jacobian[..., :2, :])
    normal_rows = xp.concatenate([normal_jacobian, (distances + output[..., 2:3])[..., None]], axis=-1)
    tangential_errors = tangential * (1 + output[..., 3:4]) + 4 * slopes * output[..., 4:]
    tangential_rows = xp.concatenate([jacobian[..., :2, :], tangential_errors[..., None]], axis=-1)
    weighted_rows = [
        normal_rows * scales[..., :1, None],
        tangential_rows * scales[..., 1:, None] * _TANGENTIAL_WEIGHT**0.5,
    ]
    rows = xp.concatenate(weighted_rows, axis=-2).reshape(len(local), -1, 7)
    products = rows[..., :6].swapaxes(-1, -2) @ rows
    return -xp.linalg.solve(products[..., :6], products[..., 6:])[..., 0]
