"""The FF-ViT paper's metrics of a tilt estimator, and metrics of the gap and the prediction intervals."""

import math

import numpy as np

from pclenav_ros.geometry.transforms import Array
from pclenav_ros.tilt.output_calibration import Z_90

WORKING_RANGE_DEG = 1.5


def compute_tilt_metrics(predictions: Array, stddev: Array, labels: Array, sites: Array) -> dict[str, float]:
    """Return the metrics under the keys of `tilt evaluate`.

    The first three arrays are (N, 3): tilt x and y in degrees and gap in um. An invalid image's prediction is NaN.
    """
    is_valid = np.isfinite(predictions[:, 0])
    predictions, stddev, labels, sites = (values[is_valid] for values in (predictions, stddev, labels, sites))
    errors = np.abs(predictions - labels)
    site_errors_deg = np.array([_compute_finite_mean(errors[sites == site, :2]) for site in np.unique(sites)])
    is_covered = np.where(np.isfinite(errors + stddev), errors <= Z_90 * stddev, math.nan)
    return {
        "frames": len(is_valid),
        "valid": float(is_valid.mean()),
        "error_deg": _compute_finite_mean(errors[:, :2]),
        "site_sigma_deg": float(site_errors_deg.std()) if len(site_errors_deg) else math.nan,
        "direction": _compute_finite_mean((predictions * labels > 0)[:, :2][np.abs(labels[:, :2]) > 0]),
        "within_range": _compute_finite_mean((errors[:, :2] <= WORKING_RANGE_DEG)[np.isfinite(labels[:, :2])]),
        "interval_covers": _compute_finite_mean(is_covered[:, :2]),
        "gap_error_um": _compute_finite_mean(errors[:, 2]),
        "gap_interval_covers": _compute_finite_mean(is_covered[:, 2]),
    }


def _compute_finite_mean(values: Array) -> float:
    finite_values = values[np.isfinite(values)]
    return float(finite_values.mean()) if len(finite_values) else math.nan
