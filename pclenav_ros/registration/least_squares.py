"""Generalized least squares under the error model, in a time that is linear in the number of points.

The covariance of the signed distances is never formed. Jitter and outliers are diagonal. The contact force is a Markov
process along the path, so its inverse is tridiagonal. The mean indentation and the deformation have a low rank, so
their coefficients are solved for together with the pose.
"""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.linalg import lapack

from pclenav_ros.geometry.transforms import Array
from pclenav_ros.registration.error_model import (
    INDENTATION_SIGMA_MM,
    SurfaceSamples,
    compute_outlier_variances,
    estimate_compliance,
)
from pclenav_ros.registration.skin_uncertainty import SkinError

_FORCE_LENGTH_MM = 16.0  # the correlation length, in arc length
_DEFORMATION_LENGTH_MM = 24.0
_WHOLE_FACE_LENGTH_MM = 55.0
_WHOLE_FACE_FRACTION = 0.15  # of the deformation's variance
_INDUCING_SPACING_MM = 26.0  # of the grid with one inducing point in each cell
_MIN_ARC_STEP_MM = 0.05


class DistanceModel:
    """The correlations of the signed distances at N samples."""

    def __init__(self, samples: SurfaceSamples, skin_error: SkinError) -> None:
        self.offset_sigma_mm = skin_error.offset_sigma_mm
        # The first coefficient is the mean offset from the skin, and the others describe the deformation.
        self.basis = np.vstack([np.ones(len(samples.positions)), _compute_deformation_basis(samples.positions)])
        arc_steps_mm = np.maximum(samples.arc_lengths[1:] - samples.arc_lengths[:-1], _MIN_ARC_STEP_MM)
        decays = np.exp(arc_steps_mm / -_FORCE_LENGTH_MM)
        precisions = 1 / (1 - decays**2)
        self.force_diagonal = np.ones(len(samples.positions))
        self.force_diagonal[1:] = precisions
        self.force_diagonal[:-1] += precisions - 1
        self.force_off_diagonal = -decays * precisions
        self.force_log_determinant = -float(np.log(precisions).sum())


def _compute_deformation_basis(positions: Array) -> Array:
    """Return (M, N) functions whose products approximate the deformation's correlations (Nystrom's method)."""
    positions = positions - positions[0]
    cells = np.rint(positions / _INDUCING_SPACING_MM) @ (1.0, 2.0**10, 2.0**20)
    inducing_indices = list({cell: index for index, cell in enumerate(cells.tolist())}.values())
    squares = np.einsum("ij,ij->i", positions, positions)
    exponents = positions[inducing_indices] @ positions.T - squares / 2 - squares[inducing_indices, None] / 2
    exponents = np.maximum(exponents, -40 * _DEFORMATION_LENGTH_MM**2)  # denormal numbers would be slow
    correlations = (1 - _WHOLE_FACE_FRACTION) * np.exp(exponents / _DEFORMATION_LENGTH_MM**2)
    correlations += _WHOLE_FACE_FRACTION * np.exp(exponents / _WHOLE_FACE_LENGTH_MM**2)
    return _invert_cholesky(correlations[:, inducing_indices] + 1e-4 * np.eye(len(inducing_indices))) @ correlations


def _invert_cholesky(matrix: Array) -> Array:
    """Return the inverse of the lower Cholesky factor of `matrix`. Raises LinAlgError if there is none."""
    factor, status = lapack.dpotrf(matrix, lower=True)
    if status:
        raise np.linalg.LinAlgError("The normal equations are not positive definite")
    return lapack.dtrtri(factor, lower=True, overwrite_c=True)[0]


def solve_positive_definite(matrix: Array, vector: Array) -> Array:
    """Solve a small system several times faster than np.linalg.solve. Raises LinAlgError for an indefinite one."""
    _, solution, status = lapack.dposv(matrix, vector)
    if status:
        raise np.linalg.LinAlgError("The normal equations are not positive definite")
    return solution


@dataclass(frozen=True)
class LinearSystem:
    """The N `residuals + jacobian @ step`, with a prior on the P parameters of the step."""

    jacobian: Array  # (N, P)
    residuals: Array  # (N,)
    prior_information: Array  # (P, P)
    prior_gradient: Array  # (P,)


class LeastSquaresSolution:
    """The posterior of a LinearSystem's step.

    The projection matrix is the residuals' precision after the step is marginalized out. `weighted_residuals` is the
    precision times the residuals that remain after `step`.
    """

    def __init__(self, model: DistanceModel, variances: Array, outlier_variances: Array, system: LinearSystem) -> None:
        self.model = model
        self.variances = variances
        self.outlier_variances = outlier_variances
        self.system = system
        self._weights = 1 / (variances[0] + outlier_variances)
        self._diagonal = model.force_diagonal / variances[1] + self._weights
        self._off_diagonal = model.force_off_diagonal / variances[1]
        self._pivots, self._multipliers, _ = lapack.dpttrf(self._diagonal, self._off_diagonal)

        count = self._basis_count = len(model.basis)
        rows = np.concatenate([model.basis, system.jacobian.T, system.residuals[None]])
        rows[0] *= math.hypot(INDENTATION_SIGMA_MM * estimate_compliance(variances), model.offset_sigma_mm)
        rows[1:count] *= math.sqrt(variances[2])
        weighted_rows = self._apply_path_precision(rows)
        products = weighted_rows[:-1] @ rows.T
        products.flat[: count * (len(rows) + 1) : len(rows) + 1] += 1  # the basis coefficients have unit variance
        information = products[:, :-1]
        information[count:, count:] += system.prior_information
        gradient = products[:, -1]
        gradient[count:] += system.prior_gradient
        self._inverse_factor = _invert_cholesky(information)
        self._weighted_rows = weighted_rows[:-1]
        self._coefficients = -(self._inverse_factor @ gradient) @ self._inverse_factor

        step_factor = self._inverse_factor[count:, count:]
        self.step: Array = self._coefficients[count:]
        self.covariance: Array = step_factor.T @ step_factor
        self.weighted_residuals: Array = weighted_rows[-1] + self._coefficients @ self._weighted_rows
        self._path_residuals = rows[-1] + self._coefficients @ rows[:-1]

    @property
    def chi_square(self) -> float:
        return float((self.system.residuals + self.system.jacobian @ self.step) @ self.weighted_residuals)

    def compute_chi_square(self, system: LinearSystem) -> float:
        """Return the `chi_square` of another `system` under the same covariance, without factoring that again."""
        count = self._basis_count
        rows = np.concatenate([system.jacobian.T, system.residuals[None]])
        whitened = self._inverse_factor[:count, :count] @ (self._weighted_rows[:count] @ rows.T)
        products = self._apply_path_precision(rows) @ rows.T - whitened.T @ whitened
        information = products[:-1, :-1] + system.prior_information
        coefficients = np.append(-solve_positive_definite(information, products[:-1, -1] + system.prior_gradient), 1)
        return float(coefficients @ products @ coefficients)

    @property
    def log_determinant(self) -> float:
        """The logarithm of the determinant of the residuals' covariance."""
        path_term = np.log(self._pivots / self._weights * self.variances[1]).sum() + self.model.force_log_determinant
        return float(path_term - 2 * np.log(self._inverse_factor.diagonal()[: self._basis_count]).sum())

    @cached_property
    def _whitened_rows(self) -> Array:
        """The projection matrix is the path precision minus this matrix's transpose times itself."""
        return self._inverse_factor @ self._weighted_rows

    @cached_property
    def _force_variances(self) -> Array:
        """The diagonal of the tridiagonal matrix's inverse, from its factorizations in both directions."""
        backward_pivots = lapack.dpttrf(self._diagonal[::-1], self._off_diagonal[::-1])[0][::-1]
        return 1 / (self._pivots + backward_pivots - self._diagonal)

    @cached_property
    def projection_diagonal(self) -> Array:
        path_diagonal = self._weights - self._weights**2 * self._force_variances
        return path_diagonal - np.einsum("ij,ij->j", self._whitened_rows, self._whitened_rows)

    def _apply_path_precision(self, rows: Array) -> Array:
        """Multiply (K, N) `rows` by the inverse covariance of jitter, outliers and contact force."""
        forces = lapack.dpttrs(self._pivots, self._multipliers, (rows * self._weights).T, overwrite_b=True)[0].T
        return (rows - forces) * self._weights

    def compute_variance_statistics(self) -> tuple[Array, Array]:
        """Return the sum of squares and the degrees of freedom of each source in `variances`."""
        count = self._basis_count
        weighted = self.weighted_residuals
        forces = self._path_residuals - weighted / self._weights
        deformation = self._coefficients[1:count]
        squares = self.variances[0] * weighted @ weighted, weighted @ forces, deformation @ deformation
        basis_freedom = 1 - np.square(self._inverse_factor[:, :count]).sum(0)
        step_freedom = len(self.step) - np.vdot(self.covariance, self.system.prior_information)
        diagonal_freedom = self.projection_diagonal @ (1 / self._weights)
        force_freedom = len(weighted) - diagonal_freedom - basis_freedom.sum() - step_freedom
        freedom = self.variances[0] * self.projection_diagonal.sum(), force_freedom, basis_freedom[1:].sum()
        return self.variances * squares, np.array(freedom)

    def update_outlier_variances(self) -> Array:
        """Return new outlier variances, from each point's residual against the prediction from all the others."""
        inlier_variances = np.maximum(1 / self.projection_diagonal - self.outlier_variances, self.variances[0])
        return compute_outlier_variances(self.weighted_residuals / self.projection_diagonal, inlier_variances)

    def project_errors(self, errors: Array) -> tuple[Array, Array, Array]:
        """Return what the residuals tell about K further errors, each of which adds a row of (K, N) `errors`.

        The results are the information (K, K) and the gradient (K,) of their amplitudes, and the derivative (P, K) of
        the fitted step by each.
        """
        whitened = self._inverse_factor @ (self._weighted_rows @ errors.T)
        information = self._apply_path_precision(errors) @ errors.T - whitened.T @ whitened
        sensitivity = -self._inverse_factor[:, self._basis_count :].T @ whitened
        return information, errors @ self.weighted_residuals, sensitivity

    def project_suffixes(self, errors: Array, start_index: int, stride: int) -> tuple[Array, Array]:
        """Return the information (S, K, K) and the gradient (S, K) of (N, K) `errors` that are zero up to an index.

        The S indices are `range(start_index, N, stride)`.
        """
        # Above its diagonal, the tridiagonal matrix's inverse follows from the diagonal by back substitution.
        own_forces = errors * (self._weights * self._force_variances)[:, None]
        band = np.ones((2, len(errors)))
        band[0, 1:] = self._multipliers
        later_forces = lapack.dtbtrs(band, own_forces)[0]
        half_products = self._weights[:, None] * ((errors + own_forces) / 2 - later_forces)
        columns = np.hstack([half_products, self.weighted_residuals[:, None], self._whitened_rows.T, errors])

        error_count = errors.shape[1]
        block_count = math.ceil((len(errors) - start_index) / stride)
        blocks = np.zeros((block_count * stride, columns.shape[1]))
        blocks[: len(errors) - start_index] = columns[start_index:]
        blocks = blocks.reshape(block_count, stride, -1)
        block_sums = blocks[..., -error_count:].swapaxes(-1, -2) @ blocks[..., :-error_count]
        sums = (np.tri(block_count).T @ block_sums.reshape(block_count, -1)).reshape(block_sums.shape)
        half_information = sums[..., :error_count]
        whitened = sums[..., error_count + 1 :]
        return half_information + half_information.swapaxes(-1, -2) - whitened @ whitened.swapaxes(-1, -2), sums[
            ..., error_count
        ]
