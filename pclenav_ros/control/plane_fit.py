"""Fits the tilt, and the signal's dependence on the gap, to the shading between images at known poses.

The log signal is an unknown smooth function L of the local gap. For two images a and b of one site, the shading at
position x is L(gap_b(x)) - L(gap_a(x)). The poses give the gaps up to the tissue's unknown tilt, so the tilt is the
one at which a single L explains every pair. The falloff, -dL/dgap, vanishes in contact, where tissue conforms.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.linalg import cho_factor, cho_solve
from scipy.optimize import approx_fprime, least_squares

from pclenav_ros.geometry.transforms import Array
from pclenav_ros.microscopy.shading import BLOCK_POSITIONS, Shading

_KNOT_SPACING = 0.1  # depths of focus
_MAX_KNOT_COUNT = 32
_MEAN_FALLOFF_STDDEV = 1.0  # prior, for one depth of focus
_FALLOFF_STEP_STDDEV = 0.35  # prior of the falloff's change from one knot to the next
_MIN_NOISE = 0.002
_CORRELATED_BLOCK_COUNT = 4.0  # neighboring blocks share their errors
_TILT_PRIOR_STDDEV_DEG = 4.0
_START_MAGNITUDES_DEG = (1.0, 2.5, 5.0, 8.0)
_START_DIRECTION_COUNT = 8
_KNOT_MARGIN_DEG = 5.0  # the knots cover the gaps across the field of view up to this tilt
_DIFFERENCE_STEP_DEG = 0.05
_TILT_STDDEV_FACTOR = 1.8  # the residuals do not show errors that span the field of view and mimic a tilt


@dataclass(frozen=True, eq=False)
class ImagePair:
    """Offsets are (tilt_x_deg, tilt_y_deg, gap_um) relative to those at a common origin pose."""

    shading: Shading
    reference_offset: Array
    image_offset: Array


@dataclass(frozen=True, eq=False)
class PlaneFit:
    tilt_deg: Array  # at the origin pose
    tilt_stddev_deg: float
    gap_offsets_um: Array  # ascending
    falloffs: Array  # at `gap_offsets_um`, for one depth of focus
    falloff_stddevs: Array

    def interpolate_falloffs(self, gap_offsets_um: Array) -> tuple[Array, Array]:
        """Return the falloffs at `gap_offsets_um`, and their standard deviations."""
        falloffs = np.interp(gap_offsets_um, self.gap_offsets_um, self.falloffs)
        return falloffs, np.interp(gap_offsets_um, self.gap_offsets_um, self.falloff_stddevs)


class _ShadingModel:
    """The shading model. The falloff is piecewise linear, so at a fixed tilt the model is linear in its knot values."""

    def __init__(self, pairs: Sequence[ImagePair], radius_um: float, depth_of_focus_um: float) -> None:
        self._gap_per_deg = BLOCK_POSITIONS * math.radians(1) * radius_um / depth_of_focus_um
        offsets = np.array([[pair.reference_offset, pair.image_offset] for pair in pairs])
        self._known_gaps = offsets[..., :2] @ self._gap_per_deg.T + offsets[..., 2:] / depth_of_focus_um
        margin = _KNOT_MARGIN_DEG * np.abs(self._gap_per_deg).max()
        lowest = self._known_gaps.min() - margin
        span = self._known_gaps.max() + margin - lowest
        knot_count = min(_MAX_KNOT_COUNT, math.ceil(span / _KNOT_SPACING) + 1)
        self.knots, self._spacing = np.linspace(lowest, lowest + span, knot_count, retstep=True)
        self._values = np.array([pair.shading.values for pair in pairs])
        self._projections = np.array([pair.shading.projection for pair in pairs], np.float32)
        self._noise = np.maximum(np.sqrt(np.mean(self._values**2, 1)), _MIN_NOISE)  # of each pair

        steps = np.diff(np.eye(knot_count), axis=0) / (_FALLOFF_STEP_STDDEV * math.sqrt(self._spacing / _KNOT_SPACING))
        self._prior = np.vstack([steps, np.full(knot_count, 1 / knot_count / _MEAN_FALLOFF_STDDEV)])

    def solve_falloffs(self, tilt_deg: Array) -> tuple[Array, Array, Array]:
        """Return the falloffs at the knots, their precision matrix, and the (pairs, blocks) residuals."""
        gaps = (self._known_gaps + self._gap_per_deg @ tilt_deg - self.knots[0]) / self._spacing
        integrals = _integrate_hat_functions(gaps, len(self.knots))
        design = self._projections @ (integrals[:, 0] - integrals[:, 1]) * np.float32(self._spacing)
        weights = 1 / (self._noise * math.sqrt(_CORRELATED_BLOCK_COUNT))
        weighted = (design * weights[:, None, None]).reshape(-1, len(self.knots))
        precision = weighted.T @ weighted + self._prior.T @ self._prior
        falloffs = cho_solve(cho_factor(precision), weighted.T @ (self._values * weights[:, None]).ravel())
        return falloffs, precision, self._values - design @ falloffs

    def compute_residuals(self, tilt_deg: Array) -> Array:
        """Return the normalized residuals of the data and of the priors, at the best falloffs for `tilt_deg`."""
        falloffs, _, residuals = self.solve_falloffs(tilt_deg)
        normalized = residuals / (self._noise[:, None] * math.sqrt(_CORRELATED_BLOCK_COUNT))
        return np.r_[normalized.ravel(), self._prior @ falloffs, tilt_deg / _TILT_PRIOR_STDDEV_DEG]

    def compute_jacobian(self, tilt_deg: Array) -> Array:
        return approx_fprime(tilt_deg, self.compute_residuals, _DIFFERENCE_STEP_DEG)

    def update_noise(self, tilt_deg: Array) -> None:
        self._noise = np.maximum(np.sqrt(np.mean(self.solve_falloffs(tilt_deg)[2] ** 2, 1)), _MIN_NOISE)


def fit_plane(pairs: Sequence[ImagePair], radius_um: float, depth_of_focus_um: float) -> PlaneFit:
    """Return the best fit. Its tilt's standard deviation includes any other tilt that fits about as well."""
    model = _ShadingModel(pairs, radius_um, depth_of_focus_um)
    model.update_noise(np.zeros(2))
    directions = np.exp(2j * np.pi * np.arange(_START_DIRECTION_COUNT) / _START_DIRECTION_COUNT)
    starts = np.append(np.outer(_START_MAGNITUDES_DEG, directions), 0)
    starts_deg = np.c_[starts.real, starts.imag]
    tilt_deg = min(starts_deg, key=lambda start_deg: np.square(model.compute_residuals(start_deg)).sum())
    for _ in range(2):
        model.update_noise(tilt_deg)
        solution = least_squares(model.compute_residuals, tilt_deg, model.compute_jacobian, xtol=0.02, max_nfev=5)
        tilt_deg = solution.x

    costs = np.array([np.square(model.compute_residuals(start_deg)).sum() / 2 for start_deg in starts_deg])
    likelihoods = np.exp(np.minimum(solution.cost - costs, 0))
    ambiguity = likelihoods @ np.square(starts_deg - tilt_deg).mean(1) / (1 + likelihoods.sum())
    variance = np.trace(np.linalg.inv(solution.jac.T @ solution.jac)) / 2
    falloffs, precision, _ = model.solve_falloffs(tilt_deg)
    falloff_stddevs = np.sqrt(np.diag(np.linalg.inv(precision)))
    tilt_stddev_deg = max(_TILT_STDDEV_FACTOR * math.sqrt(variance), math.sqrt(ambiguity))
    return PlaneFit(tilt_deg, tilt_stddev_deg, model.knots * depth_of_focus_um, falloffs, falloff_stddevs)


def _integrate_hat_functions(positions: Array, knot_count: int) -> Array:
    """Return (..., knots) integrals up to `positions`, in knot spacings. The outer knots extend as constants."""
    clipped = positions.clip(0, knot_count - 1).astype(np.float32)
    distances = (clipped[..., None] - np.arange(knot_count, dtype=np.float32)).clip(-1, 1)
    integrals = distances * (1 - np.abs(distances) / 2)
    integrals[..., 0] += np.minimum(positions, 0)
    integrals[..., -1] += np.maximum(positions - (knot_count - 1), 0)
    return integrals
