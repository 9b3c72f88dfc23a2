"""The axial motion of the tissue under a scan: the height that each frame's spectrum gives, less the mean surface.

Every frame shows new tissue, which the follower's reference image does not overlap, and a chain of references drifts.
The spectrum gives each gap on its own, with an error that does not accumulate.
"""

import math
from collections import deque

import numpy as np

from pclenav_ros.control.following.motion_predictor import HISTORY_S, MotionPredictor
from pclenav_ros.control.following.prediction_errors import PredictionErrors
from pclenav_ros.control.following.site_motion import MIN_FRAME_PERIOD_S, STAGE_LATENCY_S, GapSample, SiteMotion
from pclenav_ros.control.scanning.gap_sensor import compute_band_ratios, extract_features, fit_ratio_weights
from pclenav_ros.control.scanning.surface_model import SurfaceModel
from pclenav_ros.geometry.transforms import Array

_CALIBRATION_FRAME_COUNT = 150
_GAP_NOISE = 0.08  # depths of focus
_GAP_PER_ERROR = 1.9
_SITE_WEIGHT = 0.3  # of the site's frames, whose tissue may not be typical
_RESPONSE_WINDOW_S = 1.1  # three periods of the oscillation
_MIN_RESPONSE = 0.25  # of the estimated gap to the oscillation; it is 0 in contact
_MEASUREMENT_TIMEOUT_S = 0.45
_MAX_MAHALANOBIS_DISTANCE = 6.0
_ENVELOPE_MARGIN_UM = 10.0


class ScanMotionTracker:
    """Takes positions in the scan's frame. `site_um` is the mean surface at the site that the follower measured."""

    def __init__(self, site: SiteMotion, site_um: Array, model: SurfaceModel, depth_of_focus_um: float) -> None:
        self._model = model
        self.site = site
        self._site_um = site_um
        rest = _tabulate_samples(site.resting_samples).mean(0)
        self._site_ratios, self._site_gap_um = rest[:-1], rest[-1]
        sweep = _tabulate_samples(site.sweep)
        self._site_covariances = _SITE_WEIGHT * (sweep[:, -1] - sweep[:, -1].mean()) @ sweep
        # Of each frame: its time, the oscillation's retraction, the tip's position, and the band ratios.
        self._frames: deque[Array] = deque()
        self._gap_noise_um = _GAP_NOISE * depth_of_focus_um
        self._predictor = MotionPredictor(self._gap_noise_um)
        self.stddev_um = 0.0  # of the motion
        self._fit_predictor(site.times_s, site.offsets_um)
        self._last_frame_s = float(site.times_s[-1])
        self._errors = PredictionErrors()
        self._gap_um = math.nan
        self._has_response = True

    @property
    def min_gap_um(self) -> float:
        """The gap at which the errors rarely reach the tissue."""
        return _GAP_PER_ERROR * self._errors.expected_um

    def get_gap_estimate(self) -> tuple[float, float]:
        """Return the newest frame's gap and its standard deviation. The gap is NaN before the first frame."""
        return self._gap_um, max(self._errors.expected_um, self._gap_noise_um)

    def has_lost_tracking(self, time_s: float) -> bool:
        """Return whether the frames up to the exposure at `time_s` have stopped showing the gap."""
        return (
            not self._has_response or self._errors.is_excessive or time_s - self._last_frame_s > _MEASUREMENT_TIMEOUT_S
        )

    def predict_offset_um(self, now_s: float) -> float:
        """Return the surface's offset from its mean once a command that is sent now has arrived."""
        time_s = now_s + STAGE_LATENCY_S
        offset_um = float(self._predictor.predict_position(time_s)[2])
        self._errors.add_prediction(time_s, offset_um)
        # Other tissue can be mistaken for a wide gap, so the offset is limited to the largest one at the site.
        return min(offset_um, float(self.site.offsets_um.max()) + _ENVELOPE_MARGIN_UM)

    def on_frame(self, fov_image: Array, time_s: float, tip_um: Array, retraction_um: float) -> float:
        """Return the frame's gap, or NaN if its spectrum is unlike the others. A skipped frame repeats a gap."""
        if time_s < self._last_frame_s + MIN_FRAME_PERIOD_S:
            return self._gap_um
        self._frames.append(np.r_[time_s, retraction_um, tip_um, compute_band_ratios(extract_features(fov_image))])
        while self._frames[0][0] < time_s - HISTORY_S:
            self._frames.popleft()
        frames = np.array(self._frames)
        times_s, retractions_um, ratios = frames[:, 0], frames[:, 1], frames[:, 5:] - self._site_ratios
        mean_gaps_um = self._model.predict_heights(frames[:, 2:4]) - frames[:, 4]  # to the mean surface
        weights, mahalanobis_distance = self._calibrate_ratios(ratios, mean_gaps_um, retractions_um)
        if not mahalanobis_distance <= _MAX_MAHALANOBIS_DISTANCE:
            self._frames.pop()
            return math.nan

        gaps_um = ratios @ weights + self._site_gap_um
        if not (is_recent := times_s > time_s - _RESPONSE_WINDOW_S).all():
            # Second differences leave the oscillation and the corrections, and remove most of the tissue's motion.
            commanded_um, measured_um = np.diff([mean_gaps_um[is_recent], gaps_um[is_recent]], 2)
            self._has_response = commanded_um @ measured_um >= _MIN_RESPONSE * commanded_um @ commanded_um
        offsets_um = gaps_um - mean_gaps_um
        site = self.site
        site_offsets_um = site.offsets_um + self._site_um[2] - self._model.predict_heights(self._site_um[:2])
        is_kept = (site.times_s > time_s - HISTORY_S) & (site.times_s < times_s[0])
        self._fit_predictor(np.r_[site.times_s[is_kept], times_s], np.r_[site_offsets_um[is_kept], offsets_um])
        self._errors.add_measurement(time_s, offsets_um[-1])
        self._last_frame_s = time_s
        self._gap_um = float(gaps_um[-1])
        return self._gap_um

    def _calibrate_ratios(self, ratios: Array, mean_gaps_um: Array, retractions_um: Array) -> tuple[Array, float]:
        """Return the result of `fit_ratio_weights` for the newest frame.

        The true gaps include the unknown motion. It is small from one frame to the next, and independent of the
        oscillation, which therefore serves as the instrumental variable.
        """
        steps = np.diff(np.c_[ratios, mean_gaps_um], axis=0)[-_CALIBRATION_FRAME_COUNT:]
        covariances = self._site_covariances + np.diff(retractions_um)[-_CALIBRATION_FRAME_COUNT:] @ steps
        responses = covariances[:-1] / covariances[-1]
        return fit_ratio_weights(responses, steps[:, :-1] - steps[:, -1:] * responses, ratios[-1])

    def _fit_predictor(self, times_s: Array, offsets_um: Array) -> None:
        self.stddev_um = max(self.stddev_um, float(offsets_um.std()))
        self._predictor.fit_history(times_s, np.outer(offsets_um, [0, 0, 1]))


def _tabulate_samples(samples: list[GapSample]) -> Array:
    """Return a row of band ratios and the gap for each sample."""
    return np.array([np.append(compute_band_ratios(extract_features(image)), gap_um) for image, gap_um in samples])
