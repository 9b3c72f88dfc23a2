"""Predicts the tissue's position over the video's delay, by linear prediction that is fitted to its recent past."""

import math

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from pclenav_ros.geometry.transforms import Array

HISTORY_S = 30.0
_MIN_SAMPLE_PERIOD_S = 0.07
_LONG_LAG_COUNT = 48  # about one breath, so that a regular one predicts the next
_SHORT_LAG_COUNT = 12
_HORIZON_COUNT = 8
_MAX_HORIZON_S = 0.6
_MEAN_WINDOW_S = 10.0
_MAX_LATERAL_SCALE = 5.0  # lateral motion shows the breathing without the pulse, so it is scaled up to the axial one
_MIN_NOISE_UM = 0.5
_REFIT_PERIOD_S = 0.4

# The inputs: the past steps of x, y and z, newest first; z less its mean; and the older steps of z.
_LAGS = np.r_[np.tile(np.arange(_SHORT_LAG_COUNT), 3), -1, _SHORT_LAG_COUNT:_LONG_LAG_COUNT]
_SHORT_INPUT_COUNT = 3 * _SHORT_LAG_COUNT + 1
# The prior of the coefficients: its mean continues part of each coordinate's velocity, and old steps count for less.
_PRIOR_VARIANCES = np.where(_LAGS < 0, 0.3**2, 0.5**2 * np.exp(-_LAGS / 6) + 0.1**2)
_IS_OWN_VELOCITY = np.isin(np.arange(len(_LAGS))[:, None] - _SHORT_LAG_COUNT * np.arange(3), (0, 1))
_PRIOR_MEAN = np.kron(_IS_OWN_VELOCITY / 2, np.cumsum(0.6 ** np.arange(1, _HORIZON_COUNT + 1)))
# The inputs and the targets that unit noise causes, with a row for each past sample of z that it can be in.
_IS_AXIAL = np.arange(len(_LAGS)) >= 2 * _SHORT_LAG_COUNT
_AGES = np.arange(_LONG_LAG_COUNT + 1)[:, None]
_NOISE_INPUTS = _IS_AXIAL * np.where(_LAGS < 0, _AGES == 0, 1.0 * (_AGES == _LAGS) - (_AGES == _LAGS + 1))
_NOISE_TARGETS = (_AGES == 0) * np.repeat([0.0, 0.0, -1.0], _HORIZON_COUNT)


class MotionPredictor:
    """No period or waveform is assumed.

    One model uses the last breath, and errs when the period changes. Another uses only the last second. The axial
    prediction is the one of the two that is nearer to the probe. The coefficients allow for `axial_noise_um` of
    white noise beyond what the history shows.
    """

    def __init__(self, axial_noise_um: float = 0.0) -> None:
        self._axial_noise_um = axial_noise_um
        self._coefficients = np.array([_PRIOR_MEAN, _PRIOR_MEAN])  # model, input, coordinate and horizon
        self._scales = np.ones((3, 1))
        self._next_fit_s = -math.inf
        self._times_s = np.zeros(1)
        self._positions_um = np.zeros((3, 1))

    def fit_history(self, times_s: Array, positions_um: Array) -> None:
        """Predict from (N, 3) `positions_um` at increasing `times_s`, which may have gaps."""
        frame_period_s = float(np.median(np.diff(times_s[-_LONG_LAG_COUNT:]))) if len(times_s) > 1 else math.inf
        frame_period_s = min(frame_period_s, _MAX_HORIZON_S)
        period_s = frame_period_s * math.ceil(_MIN_SAMPLE_PERIOD_S / frame_period_s)
        sample_count = int((times_s[-1] - times_s[0]) / period_s + 1e-3) + 1
        grid_s = times_s[-1] - period_s * np.arange(sample_count + _LONG_LAG_COUNT)[::-1]
        samples_um = np.array([np.interp(grid_s, times_s, coordinate) for coordinate in positions_um.T])
        mean_count = round(_MEAN_WINDOW_S / period_s)
        if times_s[-1] >= self._next_fit_s and sample_count > 2 * _HORIZON_COUNT:
            self._next_fit_s = times_s[-1] + _REFIT_PERIOD_S
            *lateral_um, axial_um = samples_um.std(1) + 1e-6
            self._scales[:2] = min(axial_um / math.hypot(*lateral_um), _MAX_LATERAL_SCALE)
            self._coefficients = _fit_coefficients(samples_um * self._scales, mean_count, self._axial_noise_um)
        inputs_um = _make_inputs(samples_um * self._scales, mean_count)[-1]
        long_um, short_um = (inputs_um @ self._coefficients).reshape(2, 3, -1) / self._scales
        changes_um = np.vstack([long_um[:2], np.minimum(long_um[2], short_um[2])])
        self._times_s = times_s[-1] + period_s * np.arange(_HORIZON_COUNT + 1)
        self._positions_um = samples_um[:, -1:] + np.c_[np.zeros(3), changes_um]

    def predict_position(self, time_s: float) -> Array:
        time_s = min(time_s, self._times_s[0] + _MAX_HORIZON_S)
        return np.array([np.interp(time_s, self._times_s, coordinate) for coordinate in self._positions_um])


def _make_inputs(samples_um: Array, mean_count: int) -> Array:
    """Return a row for each sample that has _LONG_LAG_COUNT predecessors."""
    steps_um = sliding_window_view(np.diff(samples_um), _LONG_LAG_COUNT, axis=1)[..., ::-1]
    axial_um = samples_um[2, _LONG_LAG_COUNT:]
    sums_um = np.cumsum(np.r_[0, axial_um])
    ends = np.arange(1, len(sums_um))
    starts = np.maximum(ends - mean_count, 0)
    deviations_um = axial_um - (sums_um[ends] - sums_um[starts]) / (ends - starts)
    return np.c_[*steps_um[..., :_SHORT_LAG_COUNT], deviations_um, steps_um[2, :, _SHORT_LAG_COUNT:]]


def _fit_coefficients(samples_um: Array, mean_count: int, axial_noise_um: float) -> Array:
    """Return both models' ridge coefficients, from the inputs of each sample to its future changes."""
    futures_um = sliding_window_view(samples_um[:, _LONG_LAG_COUNT:], _HORIZON_COUNT + 1, axis=1)
    targets_um = np.hstack([future_um[:, 1:] - future_um[:, :1] for future_um in futures_um])
    design = _make_inputs(samples_um, mean_count)[: len(targets_um)]
    noise_scale_um = axial_noise_um * math.sqrt(len(design))
    design = np.vstack([design, noise_scale_um * _NOISE_INPUTS])
    targets_um = np.vstack([targets_um, noise_scale_um * _NOISE_TARGETS])
    noise_variance = np.mean(np.diff(samples_um[2, _LONG_LAG_COUNT:]) ** 2) + _MIN_NOISE_UM**2
    normal_matrix = design.T @ design + noise_variance * np.diag(1 / _PRIOR_VARIANCES)
    projections = design.T @ (targets_um - design @ _PRIOR_MEAN)
    coefficients = np.array([_PRIOR_MEAN, _PRIOR_MEAN])
    for model, count in zip(coefficients, (len(_LAGS), _SHORT_INPUT_COUNT), strict=True):
        model[:count] += np.linalg.solve(normal_matrix[:count, :count], projections[:count])
    return coefficients
