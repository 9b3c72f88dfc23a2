"""Sag of the face and drift of the tip: two errors that a capture may or may not have. Lengths are in millimeters.

Each displaces the trace almost rigidly, so the fit absorbs most of it. The rest remains in the residuals, and gives a
Bayes factor and an estimate. The four combinations of the two are averaged by their posterior probabilities.
"""

import numpy as np
from scipy.linalg import block_diag

from pclenav_ros.anatomy.face import FaceModel
from pclenav_ros.geometry.transforms import Array
from pclenav_ros.registration.error_model import SurfaceSamples, estimate_compliance
from pclenav_ros.registration.least_squares import LeastSquaresSolution

_SOFT_TISSUE_EXTENT_MM = (80.0, 50.0)  # beside and below the nasion, where sag reaches its full amplitude
_SAG_SIGMAS_MM = np.array([0.5, 1.0, 1.4])  # along the face's left, up and outward axes; the patient lies or sits
_SAG_REGION_CORRELATION = 0.7  # between the sides and the lower face
_DRIFT_SIGMA_MM = 1.0  # on each axis, from the start of the capture to its end

_SAG_FACTOR = np.kron(
    np.linalg.cholesky([[1, _SAG_REGION_CORRELATION], [_SAG_REGION_CORRELATION, 1]]), np.diag(_SAG_SIGMAS_MM)
)
_AMPLITUDE_FACTOR = block_diag(_SAG_FACTOR, _DRIFT_SIGMA_MM * np.eye(3))  # maps amplitudes of unit variance
_HYPOTHESES = np.array([(0, 0), (1, 0), (0, 1), (1, 1)], float)  # whether there is sag, and drift
_AMPLITUDE_MASKS = _HYPOTHESES.repeat((6, 3), axis=1)

# The prior odds of each error. The bound must also hold in the captures that have one, so its odds are higher.
_POSE_PRIOR_ODDS = 0.02
_BOUND_PRIOR_ODDS = 1.4


def estimate_systematic_errors(
    face: FaceModel, samples: SurfaceSamples, solution: LeastSquaresSolution
) -> tuple[Array, Array]:
    """Return the correction (6,) of the fitted pose, and the second moment (6, 6) of the error that remains."""
    errors = _AMPLITUDE_FACTOR.T @ _compute_error_fields(face, samples)
    information, gradient, sensitivity = solution.project_errors(errors)
    masks = _AMPLITUDE_MASKS[:, :, None] * _AMPLITUDE_MASKS[:, None]
    informations = masks * information + np.eye(len(information))
    covariances = masks * np.linalg.inv(informations)
    amplitudes = covariances @ gradient
    log_factors = (amplitudes @ gradient - np.linalg.slogdet(informations)[1]) / 2
    pose_errors = amplitudes @ sensitivity.T

    compliance = estimate_compliance(solution.variances)
    correction = -_compute_probabilities(log_factors, _POSE_PRIOR_ODDS) @ pose_errors
    probabilities = _compute_probabilities(log_factors, _BOUND_PRIOR_ODDS * compliance)
    biases = pose_errors + correction
    amplitude_covariance = np.einsum("h,hij->ij", probabilities, covariances)
    return correction, sensitivity @ amplitude_covariance @ sensitivity.T + (biases.T * probabilities) @ biases


def _compute_error_fields(face: FaceModel, samples: SurfaceSamples) -> Array:
    """Return the (9, N) signed distances of a unit displacement along each axis of the face.

    The displacement grows toward the sides, toward the lower face, and with time.
    """
    left_mm, up_mm = face.axes[:2] @ (samples.positions - face.origin).T
    side_extent_mm, lower_extent_mm = _SOFT_TISSUE_EXTENT_MM
    progress = np.arange(len(up_mm)) / len(up_mm)
    weights = np.array([(left_mm / side_extent_mm) ** 2, -up_mm / lower_extent_mm, progress]).clip(0, 1)
    return (weights[:, None] * (face.axes @ samples.normals.T)).reshape(9, -1)


def _compute_probabilities(log_factors: Array, prior_odds: float) -> Array:
    weights = np.exp(log_factors - log_factors.max()) * prior_odds ** _HYPOTHESES.sum(1)
    return weights / weights.sum()
