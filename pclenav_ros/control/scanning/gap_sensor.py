"""The gap from one frame's spectrum during a scan, calibrated on the tissue that is being scanned.

A known oscillation of the gap shows how the features respond to it, and their scatter along the path shows how they
vary with the tissue. The best linear unbiased estimate follows from the two.
"""

import numpy as np

from pclenav_ros.geometry.transforms import Array
from pclenav_ros.microscopy.site_reference import WINDOW, compute_spectrum, make_band_weights, reduce_image

_BAND_WEIGHTS = make_band_weights((5, 9, 15, 25, 42), width=0.25)
FEATURE_COUNT = len(_BAND_WEIGHTS) + 1
MIN_FRAME_COUNT = 10
_PRIOR_FRAME_COUNT = 6
_BAND_INDICES = np.arange(len(_BAND_WEIGHTS))
_PRIOR_COVARIANCE = np.diag([0.0] * len(_BAND_WEIGHTS) + [0.1**2]) + 0.1**2
_PRIOR_COVARIANCE[:-1, :-1] += 0.08**2 * np.exp(-np.abs(_BAND_INDICES - _BAND_INDICES[:, None]) / 1.5)
_RATIOS_FROM_FEATURES = np.diff(np.eye(FEATURE_COUNT), axis=0)[:-1]
_PRIOR_RATIO_COVARIANCE = _RATIOS_FROM_FEATURES @ _PRIOR_COVARIANCE @ _RATIOS_FROM_FEATURES.T
_STDDEV_FACTOR = 1.3  # the weights are fitted to the same frames that give their scatter


def extract_features(fov_image: Array) -> Array:
    """Return the log amplitude in each frequency band, and the log of the mean intensity."""
    image = reduce_image(fov_image)
    powers = _BAND_WEIGHTS @ np.abs(compute_spectrum(image).ravel()) ** 2
    return np.log(np.append(np.sqrt(powers), np.vdot(image, WINDOW) / WINDOW.sum()) + 1e-3).astype(float)


def fit_feature_weights(features: Array, gaps_um: Array) -> tuple[Array, float]:
    """Return weights whose product with a frame's features is its gap up to a constant, and its error in micrometers.

    The arguments are of consecutive frames. Only the rapid changes of `gaps_um` need to be accurate.
    """
    gap_steps_um = np.diff(gaps_um)
    responses = gap_steps_um @ np.diff(features, axis=0) / max(gap_steps_um @ gap_steps_um, 1e-9)
    residuals = features - np.outer(gaps_um, responses)
    residuals -= residuals.mean(0)
    covariance = (residuals.T @ residuals + _PRIOR_FRAME_COUNT * _PRIOR_COVARIANCE) / (
        len(gaps_um) + _PRIOR_FRAME_COUNT
    )
    weights = np.linalg.solve(covariance, responses)
    precision = max(float(weights @ responses), 1e-12)
    return weights / precision, _STDDEV_FACTOR / precision**0.5


def compute_band_ratios(features: Array) -> Array:
    """Return the log ratios of neighboring bands, which a viewer's automatic contrast does not change."""
    return features @ _RATIOS_FROM_FEATURES.T


def fit_ratio_weights(responses: Array, residuals: Array, deviation: Array) -> tuple[Array, float]:
    """Return the weights of the band ratios, and the Mahalanobis distance of `deviation` from any gap's ratios.

    `responses` are for one micrometer, and each row of `residuals` is a sample of the ratios' scatter.
    """
    covariance = (residuals.T @ residuals + 2 * _PRIOR_RATIO_COVARIANCE) / (len(residuals) + 2)
    weights = np.linalg.solve(covariance, responses)
    weights /= weights @ responses
    unexplained = deviation - responses * (weights @ deviation)
    return weights, float(unexplained @ np.linalg.solve(covariance + _PRIOR_RATIO_COVARIANCE, unexplained)) ** 0.5
