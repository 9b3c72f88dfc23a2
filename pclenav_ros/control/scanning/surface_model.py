"""The tissue's surface under a scan: a quadratic with smooth undulations, by Bayesian linear regression."""

import math

import numpy as np
from scipy.spatial.distance import cdist

from pclenav_ros.control.scanning.gap_sensor import FEATURE_COUNT
from pclenav_ros.geometry.transforms import Array

# Prior standard deviations of the height, the slopes, and the spherical and the two astigmatic curvatures.
_POLYNOMIAL_STDDEVS = np.array([500.0, 0.2, 0.2, 1 / 17_000, 1 / 50_000, 1 / 50_000])
_UNDULATION_STDDEV_UM = 5.0  # of each radial basis function
_MIN_UNDULATION_SCALE_UM = 1000.0
_MAX_CENTERS_ACROSS = 12
# Of the offset of the gap from features, and of the two biases of single-frame slopes.
_NUISANCE_STDDEVS = np.array([1e4, math.radians(0.4), math.radians(0.4)])


class SurfaceModel:
    """Positions and heights are in micrometers. A height grows into the tissue, and a slope is its gradient."""

    def __init__(self, size_um: Array) -> None:
        self._scale_um = max(_MIN_UNDULATION_SCALE_UM, float(size_um.max()) / (_MAX_CENTERS_ACROSS - 2))
        counts = np.ceil(size_um / self._scale_um).astype(int) + 2
        axes_um = [(np.arange(count) - (count - 1) / 2) * self._scale_um for count in counts]
        self._centers_um = np.stack(np.meshgrid(*axes_um), -1).reshape(-1, 2)
        undulation_stddev_um = _UNDULATION_STDDEV_UM * self._scale_um / _MIN_UNDULATION_SCALE_UM
        # The unknowns are in units of these, so that their prior is the identity.
        self._stddevs = np.r_[
            _POLYNOMIAL_STDDEVS, np.full(len(self._centers_um), undulation_stddev_um), _NUISANCE_STDDEVS
        ]
        count = len(self._stddevs)
        self._precision = np.eye(count)
        self._information = np.zeros(count)
        # Sufficient statistics of the frames' features, so that all frames count under the newest feature weights.
        self._feature_precision = np.zeros((count, count))
        self._feature_information = np.zeros((count, FEATURE_COUNT + 1))
        self._mean = np.zeros(count)
        self._covariance = np.eye(count)

    def predict_surface(self, positions_um: Array) -> Array:
        """Return (..., 3) slopes along x and y, and heights."""
        return self._make_design(positions_um) @ self._mean

    def predict_heights(self, positions_um: Array) -> Array:
        """Return the last column of `predict_surface`, in a fraction of its time."""
        coefficients = self._mean * self._stddevs
        polynomial_count = len(_POLYNOMIAL_STDDEVS)
        distances = cdist(np.reshape(positions_um, (-1, 2)), self._centers_um, "sqeuclidean") / self._scale_um**2
        undulations = np.exp(-distances / 2) @ coefficients[polynomial_count : -len(_NUISANCE_STDDEVS)]
        polynomial = _make_polynomial_design(positions_um)[..., 2, :] @ coefficients[:polynomial_count]
        return polynomial + undulations.reshape(np.shape(polynomial))

    def predict_stddevs(self, position_um: Array) -> Array:
        design = self._make_design(position_um)
        return np.sqrt(np.sum(design @ self._covariance * design, 1))

    def get_feature_offset_um(self) -> float:
        return float(self._mean[-3] * self._stddevs[-3])

    def add_measurement(self, position_um: Array, surface: Array, stddevs: Array, is_biased: bool = False) -> None:
        """Add the slopes and the height, of which any may be NaN. Single frames' slopes are `is_biased`."""
        design = self._make_design(position_um)
        if is_biased:
            design[:2, -2:] = np.diag(self._stddevs[-2:])
        is_known = np.isfinite(surface + stddevs)
        weighted = design[is_known].T / stddevs[is_known] ** 2
        self._precision += weighted @ design[is_known]
        self._information += weighted @ surface[is_known]

    def add_features(self, position_um: Array, features: Array, tip_height_um: float, weight: float) -> None:
        row = self._make_design(position_um)[2]
        row[-3] = self._stddevs[-3]
        self._feature_precision += weight * np.outer(row, row)
        self._feature_information += weight * np.outer(row, np.append(features, tip_height_um))

    def update_estimate(self, feature_weights: Array | None, feature_stddev_um: float) -> None:
        """Solve for the surface. Without `feature_weights`, the frames' features are left out."""
        precision = self._precision
        information = self._information
        if feature_weights is not None:
            precision = precision + self._feature_precision / feature_stddev_um**2
            information = information + self._feature_information @ np.append(feature_weights, 1) / feature_stddev_um**2
        self._covariance = np.linalg.inv(precision)
        self._mean = self._covariance @ information

    def _make_design(self, positions_um: Array) -> Array:
        """Return (..., 3, unknowns) rows for the two slopes and the height."""
        offsets = (positions_um[..., None] - self._centers_um.T) / self._scale_um
        bumps = np.exp(-np.sum(offsets**2, -2, keepdims=True) / 2)
        undulations = np.concatenate([-offsets * bumps / self._scale_um, bumps], -2)
        nuisances = np.zeros((*positions_um.shape[:-1], 3, len(_NUISANCE_STDDEVS)))
        return np.concatenate([_make_polynomial_design(positions_um), undulations, nuisances], -1) * self._stddevs


def _make_polynomial_design(positions_um: Array) -> Array:
    x = positions_um[..., 0]
    y = positions_um[..., 1]
    zero = np.zeros_like(x)
    one = zero + 1
    polynomial = np.array(
        [
            [zero, one, zero, x, x, y],
            [zero, zero, one, y, -y, x],
            [one, x, y, (x * x + y * y) / 2, (x * x - y * y) / 2, x * y],
        ]
    )
    return np.moveaxis(polynomial, (0, 1), (-2, -1))
