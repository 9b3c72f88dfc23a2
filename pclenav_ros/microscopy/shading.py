"""The local brightness of one image of a site relative to another, without the texture and the viewer's contrast."""

from dataclasses import dataclass
from typing import Self

import cv2
import numpy as np

from pclenav_ros.geometry.transforms import Array

_GRID_SIDE = 48  # cells; finer detail adds nothing to a gradient over the whole field of view
_BLUR_SIGMAS = (0.7, 1.6, 4.0)  # cells
_BLOCKS_ACROSS = 12
_MIN_BLOCK_COVERAGE = 0.4
_CLIPPED_WEIGHT_PENALTY = 30.0
_BLACK_OFFSET = 0.5  # of the mean intensity: a viewer subtracts part of the signal as its black level
_SIGNAL_WEIGHT_SCALE = 1.0  # of the mean signal; brighter blocks are limited by relief, and darker ones by noise
_RIDGE = 1e-7

_AXIS = (np.arange(_GRID_SIDE) + 0.5) * 2 / _GRID_SIDE - 1
_MASK = np.hypot(_AXIS, _AXIS[:, None]) < 1 - 1.5 / _GRID_SIDE
_POSITIONS = np.stack(np.meshgrid(_AXIS, _AXIS), -1)[_MASK]  # (cells, 2), in radii
_QUADRATIC_TERMS = np.c_[_POSITIONS, _POSITIONS**2, _POSITIONS.prod(1)]


def _make_block_averaging_matrix() -> Array:
    block_indices = ((_POSITIONS + 1) * _BLOCKS_ACROSS / 2).astype(int) @ [_BLOCKS_ACROSS, 1]
    membership = block_indices == np.arange(_BLOCKS_ACROSS**2)[:, None]
    membership = membership[membership.sum(1) >= _MIN_BLOCK_COVERAGE * (_GRID_SIDE / _BLOCKS_ACROSS) ** 2]
    return membership / membership.sum(1, keepdims=True)


_BLOCKS_FROM_CELLS = _make_block_averaging_matrix()
BLOCK_POSITIONS = _BLOCKS_FROM_CELLS @ _POSITIONS  # (blocks, 2), in radii toward the right and the bottom


@dataclass(frozen=True, eq=False)
class CellImage:
    """An image of the field of view on a coarse grid. Each array has a row for each cell inside the field."""

    intensities: Array  # in 0..1
    basis: Array  # linear combinations of its columns are the image at any gain, offset, blur and small shift
    clipped_fractions: Array

    @classmethod
    def from_fov_image(cls, fov_image: Array) -> Self:
        size = (_GRID_SIDE, _GRID_SIDE)
        cells = cv2.resize(fov_image.astype(np.float32) / 255, size, interpolation=cv2.INTER_AREA)
        is_clipped = ((fov_image <= 1) | (fov_image >= 252)).astype(np.float32)
        blurred = [_blur_inside_mask(cells, sigma) for sigma in _BLUR_SIGMAS]
        maps = [np.ones_like(cells), cells, *blurred, *np.gradient(blurred[0])]
        basis = np.stack(maps, -1)[_MASK].astype(float)
        return cls(basis[:, 1], basis, cv2.resize(is_clipped, size, interpolation=cv2.INTER_AREA)[_MASK])


@dataclass(frozen=True, eq=False)
class Shading:
    """The log brightness ratio of each block, as a linear measurement with unit weights.

    For a true (blocks,) map of log ratios, `values` equals `projection @ map` up to noise. The projection weights the
    blocks, and removes what the viewer's gain, black level and gamma, or vignetting, could also explain.
    """

    values: Array
    projection: Array


def measure_shading(reference: CellImage, image: CellImage) -> Shading:
    """Compare `image` with the filtered copy of `reference` that fits it best. `reference` is the sharper one."""
    cell_weights = 1 / (1 + _CLIPPED_WEIGHT_PENALTY * (reference.clipped_fractions + image.clipped_fractions))
    prediction = reference.basis @ (_compute_solver(reference.basis, cell_weights) @ image.intensities)
    signal = _add_black_offset(prediction)
    # Fit the filter again together with smooth shading, so that it does not absorb any.
    design = np.c_[reference.basis, signal[:, None] * _QUADRATIC_TERMS]
    coefficients = _compute_solver(design, cell_weights / signal) @ image.intensities
    prediction = reference.basis @ coefficients[: reference.basis.shape[1]]
    signal = _add_black_offset((prediction + design @ coefficients) / 2)

    average = _BLOCKS_FROM_CELLS * cell_weights
    block_signals = average @ signal
    nuisance_terms = np.c_[reference.basis[:, [0, 1, 4]], prediction**2, signal * _QUADRATIC_TERMS[:, 2:4].sum(1)]
    weights = np.sqrt(average.sum(1) * block_signals / (block_signals + _SIGNAL_WEIGHT_SCALE * block_signals.mean()))
    nuisance_basis = np.linalg.qr(average @ nuisance_terms * (weights / block_signals)[:, None])[0]
    projection = (np.eye(len(weights)) - nuisance_basis @ nuisance_basis.T) * weights
    return Shading(projection @ (average @ (image.intensities - prediction) / block_signals), projection)


def _add_black_offset(intensities: Array) -> Array:
    intensities = intensities.clip(0)
    return intensities + _BLACK_OFFSET * intensities.mean() + 0.02


def _compute_solver(design: Array, weights: Array) -> Array:
    """Return the matrix that maps observations to their weighted least-squares coefficients."""
    weighted = design.T * weights
    return np.linalg.inv(weighted @ design + _RIDGE * np.eye(design.shape[1])) @ weighted


def _blur_inside_mask(cells: Array, sigma: float) -> Array:
    layers = np.dstack([cells * _MASK, _MASK]).astype(np.float32)
    blurred = cv2.GaussianBlur(layers, (0, 0), sigma, borderType=cv2.BORDER_CONSTANT)
    return blurred[..., 0] / (blurred[..., 1] + 1e-6)
