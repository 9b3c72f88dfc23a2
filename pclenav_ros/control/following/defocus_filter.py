"""Estimates the axial position of moving tissue from the blur of its images.

The blur grows about linearly with the gap, and stops falling in contact. Its slope and its value in contact depend on
the tissue, so both have a posterior distribution on a grid, and each slope has a Kalman filter for each of several
motion models. The probe's known motion shows which of them predict the blur best. Breathing moves tissue along a line,
so each filter also learns how much axial motion accompanies the lateral motion, which the images show even in contact.
Tissue that moves only axially leaves that coupling at zero.
"""

import math
from collections import deque
from dataclasses import dataclass

import numpy as np
from scipy.special import ndtr, softmax

from pclenav_ros.control.following.motion_predictor import HISTORY_S
from pclenav_ros.control.following.site_observer import SiteObservation
from pclenav_ros.geometry.transforms import Array

_SLOPES = np.geomspace(0.06, 2.0, 19)  # growth of the blur over one depth of focus
_TYPICAL_SLOPE = 0.4
_LOG_SLOPE_STDDEV = 0.5
_CONTACT_BLURS = np.arange(-1.3, 0.5, 0.0125)  # relative to the blur of the first image
_TYPICAL_FIRST_GAP = 0.8  # depths of focus; the scale of an exponential prior
_CONTACT_QUANTILE = 0.8  # until contact is found, the surface is taken to be this near
_KNEE_GAP = 0.14  # depths of focus; the gap at which the extrapolated blur reaches that of contact
_RELATIVE_BLUR_STDDEV = 0.05  # of the blur beyond contact, for its departure from a line
_KNEE_STDDEV = 0.04  # depths of focus, for the rounding of the knee
# With a focal plane beyond the face, or deformed tissue, contact can be more blurred than the sharpest frames.
_CONTACT_EXCESS_PROBABILITY = 0.05
_CONTACT_EXCESS_STDDEV = 0.2
_INDENTATION_STDDEV_UM = 200.0  # contact does not show its depth, and a shallow one is more likely
_OUTLIER_DENSITY = 0.02
_EVIDENCE_WEIGHT = 0.5  # the errors of successive frames are correlated
_MAX_CONTACT_LOG_ODDS = 25.0  # so that a change of the tissue's appearance can be learned

# The motion models, of what the lateral motion does not explain: a smooth part, and a rapid one such as the pulse.
_ACCELERATION_NOISES = np.array([8.0, 60.0, 200.0, 700.0])  # um/s^1.5
_PULSE_STDDEVS_UM = np.array([3.5, 6.0, 3.0, 8.0])
_VELOCITY_DECAY_S = 0.5
_PULSE_DECAY_S = 0.15
_MODEL_MEMORY_S = 20.0
# The state: the smooth part's position and velocity, the rapid part, and the couplings to both lateral axes.
_INITIAL_STDDEV = np.array([10.0, 60.0, 3.0, 0.0, 0.0])
_COUPLING_STDDEV = 3.0
_COUPLING_VARIANCE_PER_S = 0.02**2
_COUPLING_VARIANCE_PER_DEG = 0.15**2  # a rotation of the axes turns part of the axial motion into lateral motion


@dataclass(frozen=True, eq=False)
class MotionPrior:
    """What a filter has learned that also holds at a nearby site."""

    slope: float
    coupling: Array  # axial motion for unit lateral motion along each axis
    coupling_covariance: Array
    model_weights: Array


_DEFAULT_PRIOR = MotionPrior(_TYPICAL_SLOPE, np.zeros(2), _COUPLING_STDDEV**2 * np.eye(2), np.full(4, 0.25))


class DefocusFilter:
    """Axial positions grow toward the tissue. Internally they locate the plane at which the linear blur would be 0.

    The axes of the arrays are, in order: slope, motion model, and blur of contact or state.
    """

    def __init__(self, depth_of_focus_um: float, prior: MotionPrior | None = None) -> None:
        prior = prior or _DEFAULT_PRIOR
        self._depth_of_focus_um = depth_of_focus_um
        self._slopes_per_um = _SLOPES[:, None] / depth_of_focus_um
        shape = len(_SLOPES), len(_ACCELERATION_NOISES)
        self._slope_weights = softmax(-((np.log(_SLOPES / prior.slope) / _LOG_SLOPE_STDDEV) ** 2) / 2)
        self._model_weights = np.tile(prior.model_weights, (len(_SLOPES), 1))  # given the slope
        first_gaps = np.abs(_CONTACT_BLURS) / _SLOPES[:, None]
        self._contact_weights = softmax(-first_gaps / _TYPICAL_FIRST_GAP, 1)  # given the slope
        self._states = np.zeros((*shape, len(_INITIAL_STDDEV)))
        self._covariances = np.tile(np.diag(_INITIAL_STDDEV**2), (*shape, 1, 1))
        self._states[..., 3:] = prior.coupling
        self._covariances[..., 3:, 3:] = prior.coupling_covariance
        self._times_s: deque[float] = deque()
        self._positions_um: deque[Array] = deque()  # for each slope

    @property
    def slope(self) -> float:
        """The blur's growth over one depth of focus."""
        return float(np.exp(self._slope_weights @ np.log(_SLOPES)))

    @property
    def contact_blur(self) -> float:
        return self._compute_contact_quantile(_CONTACT_QUANTILE)

    @property
    def has_found_contact(self) -> bool:
        interval = self.contact_blur - self._compute_contact_quantile(1 - _CONTACT_QUANTILE)
        return interval < _KNEE_GAP * self.slope

    def update_state(
        self,
        time_s: float,
        tip_um: float,
        lateral_um: Array,
        rotation_deg: float,
        observation: SiteObservation,
        calibrate: bool,
    ) -> None:
        """Apply one frame. Set `calibrate` only while the probe's gap oscillates, which identifies the slope.

        `rotation_deg` is that of the axes since the previous frame.
        """
        blur = observation.blur
        if self._times_s:
            self._mix_models(time_s - self._times_s[-1])
            self._predict_state(time_s - self._times_s[-1], rotation_deg)
        else:
            self._states[..., 0] = tip_um + blur / self._slopes_per_um
        observation_matrix = np.array([1.0, 0.0, 1.0, *lateral_um])
        cross_covariances = self._covariances @ observation_matrix
        stddevs_um = np.sqrt(cross_covariances @ observation_matrix)
        likelihoods, first_moments, second_moments = _integrate_likelihood(
            self._slopes_per_um * (self._states @ observation_matrix - tip_um),
            self._slopes_per_um * stddevs_um,
            blur,
            math.hypot(observation.blur_stddev, _KNEE_STDDEV * self.slope),
            _RELATIVE_BLUR_STDDEV * max(blur - self.contact_blur, 0),
            self._slopes_per_um * _INDENTATION_STDDEV_UM,
        )
        contact_weights = self._contact_weights[..., None]
        model_likelihoods = (likelihoods @ contact_weights)[..., 0]
        means = (first_moments @ contact_weights)[..., 0] / model_likelihoods
        variances = (second_moments @ contact_weights)[..., 0] / model_likelihoods - means**2
        gains = cross_covariances / stddevs_um[..., None]
        self._states += gains * means[..., None]
        self._covariances -= gains[..., None] * gains[..., None, :] * (1 - np.minimum(variances, 2))[..., None, None]
        self._update_weights(likelihoods, model_likelihoods, calibrate)

        self._times_s.append(time_s)
        self._positions_um.append(np.sum(self._states @ observation_matrix * self._model_weights, 1))
        while self._times_s[0] < time_s - HISTORY_S:
            self._times_s.popleft()
            self._positions_um.popleft()

    def compute_surface_history(self) -> tuple[Array, Array]:
        """Return the recent frames' times, and the surface's axial position at each under the newest calibration."""
        surfaces_um = np.array(self._positions_um) - self.contact_blur / self._slopes_per_um.T
        return np.array(self._times_s), surfaces_um @ self._slope_weights + _KNEE_GAP * self._depth_of_focus_um

    def make_prior(self) -> MotionPrior:
        weights = (self._slope_weights[:, None] * self._model_weights).ravel()
        coupling = weights @ self._states[..., 3:].reshape(-1, 2)
        covariance = np.tensordot(weights, self._covariances[..., 3:, 3:].reshape(-1, 2, 2), 1)
        return MotionPrior(self.slope, coupling, covariance, self._slope_weights @ self._model_weights)

    def _compute_contact_quantile(self, probability: float) -> float:
        probabilities = self._slope_weights @ self._contact_weights
        return float(np.interp(probability, np.cumsum(probabilities) - probabilities / 2, _CONTACT_BLURS))

    def _update_weights(self, likelihoods: Array, model_likelihoods: Array, calibrate: bool) -> None:
        contact_likelihoods = np.einsum("sm,smc->sc", self._model_weights, likelihoods)
        contact_weights = self._contact_weights * contact_likelihoods**_EVIDENCE_WEIGHT
        if calibrate:
            self._slope_weights = _normalize_weights(self._slope_weights * contact_weights.sum(1), math.inf)
        self._contact_weights = _normalize_weights(contact_weights, _MAX_CONTACT_LOG_ODDS)
        self._model_weights = _normalize_weights(self._model_weights * model_likelihoods, math.inf)

    def _predict_state(self, interval_s: float, rotation_deg: float) -> None:
        velocity_decay = math.exp(-interval_s / _VELOCITY_DECAY_S)
        pulse_decay = math.exp(-interval_s / _PULSE_DECAY_S)
        transition = np.diag([1, velocity_decay, pulse_decay, 1, 1])
        transition[0, 1] = _VELOCITY_DECAY_S * (1 - velocity_decay)
        noise = np.zeros(self._covariances.shape[1:])
        unit_noise = [[interval_s**3 / 3, interval_s**2 / 2], [interval_s**2 / 2, interval_s]]
        noise[:, :2, :2] = _ACCELERATION_NOISES[:, None, None] ** 2 * unit_noise
        noise[:, 2, 2] = _PULSE_STDDEVS_UM**2 * (1 - pulse_decay**2)
        coupling_variance = _COUPLING_VARIANCE_PER_S * interval_s + _COUPLING_VARIANCE_PER_DEG * rotation_deg
        noise[:, 3:, 3:] = coupling_variance * np.eye(2)
        self._states = self._states @ transition.T
        self._covariances = transition @ self._covariances @ transition.T + noise

    def _mix_models(self, interval_s: float) -> None:
        """Start each motion model from a mixture of the models' states, by their transition probabilities."""
        model_count = len(_ACCELERATION_NOISES)
        persistence = math.exp(-interval_s / _MODEL_MEMORY_S)
        transition = persistence * np.eye(model_count) + (1 - persistence) / model_count
        mixing = transition * self._model_weights[:, None]  # slope, next model, previous model
        self._model_weights = mixing.sum(-1)
        mixing /= self._model_weights[..., None]
        states = mixing @ self._states
        offsets = self._states[:, None] - states[:, :, None]
        self._covariances = np.einsum("snp,spij->snij", mixing, self._covariances)
        self._covariances += (offsets * mixing[..., None]).swapaxes(-1, -2) @ offsets
        self._states = states


def _normalize_weights(weights: Array, max_log_odds: float) -> Array:
    weights = np.maximum(weights, weights.max(-1, keepdims=True) * math.exp(-max_log_odds))
    return weights / weights.sum(-1, keepdims=True)


def _integrate_likelihood(
    prior_means: Array, prior_stddevs: Array, blur: float, blur_stddev: float, line_stddev: float, depth_stddevs: Array
) -> Array:
    """Integrate the likelihood of `blur` over each normal prior of the linear blur, for each blur of contact.

    Returns the integrals of the standardized linear blur to the powers 0, 1 and 2.
    """
    means = prior_means[..., None]
    stddevs = prior_stddevs[..., None]
    knees = (_CONTACT_BLURS - means) / stddevs
    excesses = blur - _CONTACT_BLURS
    contact_densities = (1 - _CONTACT_EXCESS_PROBABILITY) * _compute_normal_density(excesses, blur_stddev)
    contact_densities += (
        2 * _CONTACT_EXCESS_PROBABILITY * (excesses > 0) * _compute_normal_density(excesses, _CONTACT_EXCESS_STDDEV)
    )
    # Contact is the mirror image of the case above the knee, with the limit of the depth as its measurement.
    moments = contact_densities * _integrate_above(-knees, -knees, depth_stddevs[..., None] / stddevs)
    moments[1] *= -1
    total_stddev = math.hypot(blur_stddev, line_stddev)
    moments += _integrate_above(knees, (blur - means) / stddevs, total_stddev / stddevs) * _compute_normal_density(
        0.0, total_stddev
    )
    moments[::2] += _OUTLIER_DENSITY
    return moments


def _integrate_above(bounds: Array, centers: Array, widths: Array) -> Array:
    """Integrate 1, x and x^2 above `bounds`, times the standard normal density and a Gaussian of height 1."""
    total_widths = np.hypot(1, widths)
    means = centers / total_widths**2
    stddevs = widths / total_widths
    scales = math.sqrt(2 * math.pi) * widths * _compute_normal_density(centers, total_widths)
    masses = scales * ndtr((means - bounds) / stddevs)
    edges = scales * stddevs**2 * _compute_normal_density(means - bounds, stddevs)
    return np.array([masses, means * masses + edges, (means**2 + stddevs**2) * masses + (means + bounds) * edges])


def _compute_normal_density(deviations: Array | float, stddevs: Array | float) -> Array:
    return (
        np.exp(-np.minimum(np.divide(deviations, stddevs) ** 2, 200) / 2) / np.asarray(stddevs) / math.sqrt(2 * math.pi)
    )
