"""Updates a scan's surface model from checks and frames, and decides when the model needs another check."""

import math
from collections import deque

import numpy as np

from pclenav_ros.control.following.site_motion import SiteMotion
from pclenav_ros.control.rig_response import RigResponse
from pclenav_ros.control.scanning.gap_sensor import MIN_FRAME_COUNT, extract_features, fit_feature_weights
from pclenav_ros.control.scanning.motion_tracker import ScanMotionTracker
from pclenav_ros.control.scanning.surface_model import SurfaceModel
from pclenav_ros.geometry.transforms import Array

_CALIBRATION_FRAME_COUNT = 150
_MIN_FRAME_WEIGHT = 0.01
_MIN_FEATURE_STDDEV = 0.08  # depths of focus
_ROBUST_SCALE = 2.5  # standard deviations
_TOLERATED_INDENTATION_UM = 15.0
_GAP_CONFIDENCE_FACTOR = 2.0
_MAX_SLOPE_STDDEV = math.radians(2.0)
_RESIDUAL_FRAME_COUNT = 6
_MAX_MEAN_RESIDUAL = 0.4  # depths of focus
_MOTION_CORRELATION_S = 0.7
_MIN_MOTION_STDDEV_UM = 10.0
_RESPONSE_FRAME_COUNT = 12
_MIN_RESPONSE = 0.25  # of the estimated gap to the oscillation; it is 0 in contact


class SurfaceEstimator:
    """Takes positions in the scan's frame: micrometers along the area's two sides, and into the tissue."""

    def __init__(self, size_um: Array, response: RigResponse) -> None:
        self.model = SurfaceModel(size_um)
        self.motion: ScanMotionTracker | None = None  # set if the tissue moved at the last check
        self._response = response
        self._tips_um: deque[Array] = deque(maxlen=_CALIBRATION_FRAME_COUNT)
        self._features: deque[Array] = deque(maxlen=_CALIBRATION_FRAME_COUNT)
        self._feature_weights: Array | None = None
        self._feature_stddev_um = math.inf
        self._last_position_um = np.full(2, math.inf)
        self._check_position_um = np.zeros(2)
        self._frames_since_check = 0
        self._is_contradicted = False

    def needs_check(self, position_um: Array, time_s: float) -> bool:
        """Return whether the probe could press into the tissue at `position_um`, or the frames contradict the model."""
        if self.motion:
            return self.motion.has_lost_tracking(time_s)
        stddevs = self.model.predict_stddevs(position_um)
        if math.dist(position_um, self._check_position_um) < self._response.radius_um / 2:
            return False
        is_gap_uncertain = (
            _GAP_CONFIDENCE_FACTOR * stddevs[2] > self._response.working_gap_um + _TOLERATED_INDENTATION_UM
        )
        return bool(self._is_contradicted or is_gap_uncertain or stddevs[:2].max() > _MAX_SLOPE_STDDEV)

    def on_check(self, position_um: Array, surface: Array, stddevs: Array, site: SiteMotion | None) -> None:
        self.model.add_measurement(position_um, surface, stddevs)
        self.model.update_estimate(self._feature_weights, self._feature_stddev_um)
        site_um = np.append(position_um, surface[2])
        self.motion = ScanMotionTracker(site, site_um, self.model, self._response.depth_of_focus_um) if site else None
        self._check_position_um = position_um
        self._last_position_um = np.full(2, math.inf)
        self._frames_since_check = 0
        self._is_contradicted = False

    def add_slopes(self, position_um: Array, slopes: Array, stddevs: Array) -> float:
        """Apply a frame's slopes, and return its weight."""
        # Frames of the same tissue repeat their error, so a frame counts by the fraction of it that is new.
        new_fraction = math.dist(position_um, self._last_position_um) / (2 * self._response.radius_um)
        weight = min(max(new_fraction, _MIN_FRAME_WEIGHT), 1.0)
        self._last_position_um = position_um
        stddevs = np.append(stddevs / math.sqrt(weight), math.nan)
        self.model.add_measurement(position_um, np.append(slopes, math.nan), stddevs, is_biased=True)
        return weight

    def add_still_image(self, fov_image: Array, tip_um: Array, weight: float) -> None:
        """Apply the spectrum of an image of still tissue. The gap must oscillate."""
        self._tips_um.append(tip_um)
        self._features.append(extract_features(fov_image))
        self._frames_since_check += 1
        self.model.add_features(tip_um[:2], self._features[-1], tip_um[2], weight * self._calibrate_features())
        self.model.update_estimate(self._feature_weights, self._feature_stddev_um)

    def add_moving_height(self, point_um: Array, interval_s: float) -> None:
        """Apply one height of moving tissue, `interval_s` after the previous one. The motion counts as its error."""
        assert self.motion is not None
        stddev_um = max(self.motion.stddev_um, _MIN_MOTION_STDDEV_UM) * math.sqrt(_MOTION_CORRELATION_S / interval_s)
        self.model.add_measurement(point_um[:2], np.array([math.nan, math.nan, point_um[2]]), np.full(3, stddev_um))
        self.model.update_estimate(self._feature_weights, self._feature_stddev_um)

    def _calibrate_features(self) -> float:
        """Refit the feature weights, and return a factor for the newest frame's weight that discounts an outlier."""
        if len(self._features) < MIN_FRAME_COUNT:
            return 1.0
        tips_um = np.array(self._tips_um)
        features = np.array(self._features)
        gaps_um = self.model.predict_surface(tips_um[:, :2])[:, 2] - tips_um[:, 2]
        factor = 1.0
        if self._feature_weights is not None:
            estimates_um = features @ self._feature_weights - self.model.get_feature_offset_um()
            self._is_contradicted |= self._detect_contradiction(estimates_um, gaps_um)
            stddev_um = math.hypot(self._feature_stddev_um, self.model.predict_stddevs(tips_um[-1, :2])[2])
            factor = 1 / (1 + ((estimates_um[-1] - gaps_um[-1]) / (_ROBUST_SCALE * stddev_um)) ** 2)
        self._feature_weights, stddev_um = fit_feature_weights(features, gaps_um)
        self._feature_stddev_um = max(stddev_um, _MIN_FEATURE_STDDEV * self._response.depth_of_focus_um)
        return factor

    def _detect_contradiction(self, estimates_um: Array, gaps_um: Array) -> bool:
        if self._frames_since_check < _RESPONSE_FRAME_COUNT:
            return False
        mean_residual_um = np.mean((estimates_um - gaps_um)[-_RESIDUAL_FRAME_COUNT:])
        max_residual_um = max(_MAX_MEAN_RESIDUAL * self._response.depth_of_focus_um, 2 * self._feature_stddev_um)
        gap_steps_um = np.diff(gaps_um[-_RESPONSE_FRAME_COUNT:])
        response = (
            gap_steps_um @ np.diff(estimates_um[-_RESPONSE_FRAME_COUNT:]) / max(gap_steps_um @ gap_steps_um, 1e-9)
        )
        return bool(abs(mean_residual_um) > max_residual_um or response < _MIN_RESPONSE)
