"""The random errors of the measured points' signed distances from the scanned skin. Lengths are in millimeters.

Each error source is a Gaussian process over the points. Its variance starts at a prior value and is then estimated
from the capture. docs/methods.md gives the reason for each prior.
"""

import math
from dataclasses import dataclass

import numpy as np

from pclenav_ros.geometry.transforms import Array
from pclenav_ros.geometry.uncertainty import PoseUncertainty
from pclenav_ros.registration.skin_uncertainty import SkinError

MEAN_INDENTATION_MM = 0.5  # of the tip below the scanned skin, before the compliance is estimated
INDENTATION_SIGMA_MM = 0.22  # of that mean; both grow with the compliance
LANDMARK_SIGMA_MM = 3.0  # the fiducial localization error on each axis along the skin
LIFT_OFF_ARC_LENGTH_MM = 60.0  # assumed between separate contacts, whose forces are independent

# The sources in each array of variances: jitter, contact force and deformation.
_PRIOR_VARIANCES = np.array([0.2, 0.25, 0.47]) ** 2
_PRIOR_WEIGHTS = np.array([2.0, 2.0, 5.0])  # in observations
_COMPLIANCE_PRIOR_WEIGHT = 4.0
_MIN_COMPLIANCE_FACTOR = 0.25  # the face may have deformed even if the contact force is constant
_COMPLIANCE_EXPONENT = 0.7  # above 1/2, because the estimate of the force variance is biased toward its prior
_MIN_COMPLIANCE = 0.5
_MAX_COMPLIANCE = 2.5

# These displace all points equally, on each axis. Soft skin also shifts as a whole, in proportion to its compliance.
_TIP_CALIBRATION_SIGMA_MM = 0.08
_SKIN_SHIFT_SIGMA_MM = 0.24

_LIFT_OFF_PROBABILITY = 0.05  # prior of a point above the skin
_GROSS_ERROR_PROBABILITY = 0.002  # prior of an outlier on either side, from an error of the tracker or the mesh
_OUTLIER_SCALE_MM = 3.0
_MEDIAN_WINDOW = 21


@dataclass(frozen=True)
class SurfaceSamples:
    """The points of the skin at which signed distances were measured."""

    positions: Array  # (N, 3)
    normals: Array  # (N, 3)
    arc_lengths: Array  # (N,) of the pointer's path up to each point

    def append_stroke(self, stroke: "SurfaceSamples") -> "SurfaceSamples":
        """Return these samples followed by those of a separate contact."""
        start_mm = self.arc_lengths.max(initial=0) + LIFT_OFF_ARC_LENGTH_MM
        return SurfaceSamples(
            np.vstack([self.positions, stroke.positions]),
            np.vstack([self.normals, stroke.normals]),
            np.concatenate([self.arc_lengths, start_mm + stroke.arc_lengths]),
        )


def compute_prior_variances(skin_error: SkinError, compliance_factor: float = 1.0) -> Array:
    """Return the variance of each source. `compliance_factor` scales the variances that soft tissue causes."""
    return _PRIOR_VARIANCES * (1, compliance_factor, compliance_factor) + (0, 0, skin_error.shape_sigma_mm**2)


def update_variances(sums_of_squares: Array, degrees_of_freedom: Array, skin_error: SkinError) -> Array:
    """Return the variances after one step of restricted maximum likelihood (MacKay's update), with the priors.

    Compliant tissue is assumed to have deformed more since the scan, so two priors share one estimated factor.
    """
    relative_squares = (sums_of_squares / compute_prior_variances(skin_error))[1:].sum() + _COMPLIANCE_PRIOR_WEIGHT
    compliance_factor = relative_squares / (degrees_of_freedom[1:].sum() + _COMPLIANCE_PRIOR_WEIGHT)
    priors = compute_prior_variances(skin_error, max(compliance_factor, _MIN_COMPLIANCE_FACTOR))
    return (sums_of_squares + _PRIOR_WEIGHTS * priors) / (degrees_of_freedom + _PRIOR_WEIGHTS)


def estimate_compliance(variances: Array) -> float:
    """Return the tissue's compliance relative to the prior, from the indentation that the varying force causes."""
    compliance = float(variances[1] / _PRIOR_VARIANCES[1]) ** _COMPLIANCE_EXPONENT
    return min(max(compliance, _MIN_COMPLIANCE), _MAX_COMPLIANCE)


def compute_pose_uncertainty(
    center: Array, covariance: Array, variances: Array, skin_error: SkinError
) -> PoseUncertainty:
    """Return a fit's (6, 6) `covariance`, plus the translations that no fit can observe."""
    skin_shift_mm = _SKIN_SHIFT_SIGMA_MM * estimate_compliance(variances)
    translation_variance = _TIP_CALIBRATION_SIGMA_MM**2 + skin_shift_mm**2 + skin_error.shift_sigma_mm**2
    return PoseUncertainty(center, covariance + np.diag(3 * [0] + 3 * [translation_variance]))


def estimate_robust_sigma(residuals: Array) -> float:
    """Return the scaled median absolute residual. For so few values, sorting is ten times faster than np.median."""
    return 1.5 * float(np.sort(np.abs(residuals))[len(residuals) // 2])


def initialize_outlier_variances(residuals: Array) -> Array:
    """Return `compute_outlier_variances` for the differences of consecutive `residuals` from their running median."""
    window_indices = np.abs(np.arange(len(residuals))[:, None] + np.arange(_MEDIAN_WINDOW) - _MEDIAN_WINDOW // 2)
    last_index = len(residuals) - 1
    windows = residuals.take(last_index - np.abs(last_index - window_indices), mode="clip")  # mirrored at both ends
    innovations = residuals - np.sort(windows)[:, _MEDIAN_WINDOW // 2]
    return compute_outlier_variances(innovations, max(0.25, estimate_robust_sigma(innovations)) ** 2)


def compute_outlier_variances(innovations: Array, inlier_variances: Array | float) -> Array:
    """Return the variance to add to each point, which grows with the posterior odds that it is an outlier.

    Positive innovations are more likely to be outliers, because lifting the tip only increases a signed distance.
    """
    inlier_sigmas = np.sqrt(inlier_variances)
    scores = np.minimum(np.maximum(innovations / inlier_sigmas, -10), 10)
    inlier_densities = np.exp(-0.5 * scores**2) / (math.sqrt(2 * math.pi) * inlier_sigmas)
    outlier_priors = _GROSS_ERROR_PROBABILITY + _LIFT_OFF_PROBABILITY / (1 + np.exp(-1.7 * scores))
    outlier_densities = outlier_priors * _OUTLIER_SCALE_MM / (_OUTLIER_SCALE_MM + np.abs(innovations)) ** 2
    posteriors = outlier_densities / (outlier_densities + inlier_densities)
    return posteriors / (1.001 - posteriors) * (0.1 + innovations**2)
