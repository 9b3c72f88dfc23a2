"""The position of one site of moving tissue, measured in each image and predicted beyond the newest one."""

import math
from collections import deque
from typing import NamedTuple

import numpy as np

from pclenav_ros.control.following.defocus_filter import DefocusFilter, MotionPrior
from pclenav_ros.control.following.motion_predictor import MotionPredictor
from pclenav_ros.control.following.site_observer import SiteObservation, SiteObserver
from pclenav_ros.control.rig_response import RigResponse
from pclenav_ros.geometry.transforms import Array

_MAX_EXTRAPOLATION_S = 0.5
_DRIFT_TIME_CONSTANT_S = 6.0  # slower lateral motion is not taken to move the tissue axially
_MIN_CLEAR_BLUR = 0.08  # beyond that of contact
_CLEAR_SIGNIFICANCE = 2.5  # standard deviations
_MAX_CLEAR_GAP = 0.8  # depths of focus
_RECENT_WINDOW_S = 12.0
_LOST_TIMEOUT_S = 4.0
_FIRST_POSITION_TIMEOUT_S = 0.6
_VISIBILITY_WINDOW_S = 8.0
_MIN_VISIBLE_FRACTION = 0.6
_MIN_BLUR_SLOPE = 0.07
_MAX_BLUR_STDDEV = 0.12


class _Sample(NamedTuple):
    lateral_um: Array
    tip_um: float  # along the axis
    clear_depth_um: float  # that the image showed to be free of tissue, or -inf


class TissueTracker:
    """Positions are in micrometers toward the image's right, its bottom and the tissue, from the caller's origin."""

    def __init__(self, response: RigResponse, start_s: float, prior: MotionPrior | None) -> None:
        self._response = response
        self._filter = DefocusFilter(response.depth_of_focus_um, prior)
        # After a scan the tissue is in view, so only a video failure delays the first position.
        self._first_timeout_s = _FIRST_POSITION_TIMEOUT_S + response.video_delay_s if prior else _LOST_TIMEOUT_S
        self._predictor = MotionPredictor()
        self._observer: SiteObserver | None = None
        self._samples: deque[_Sample] = deque()
        self.mean_lateral_um = np.zeros(2)
        self.clear_depth_um = 0.0  # the deepest position that recent images, too blurred for contact, showed to be free
        self.times_s = np.array([start_s])  # of the recent frames that gave a position
        self.positions_um = np.zeros((1, 3))

    @property
    def has_position(self) -> bool:
        return bool(self._samples)

    @property
    def has_found_contact(self) -> bool:
        return self._filter.has_found_contact

    @property
    def recent_positions_um(self) -> Array:
        return self.positions_um[self.times_s > self.times_s[-1] - _RECENT_WINDOW_S]

    def on_image(self, fov_image: Array, time_s: float, tip_um: Array, rotation_deg: float, calibrate: bool) -> bool:
        """Return whether the image gave a position. See `DefocusFilter.update_state` for the last two arguments."""
        if self._observer is None:
            self._observer = SiteObserver(fov_image, tip_um[:2], self._response.radius_um)
            self.times_s = np.array([time_s])
            return False
        if time_s <= self.times_s[-1]:
            return False
        observation = self._observer.observe_image(fov_image, tip_um[:2] - self.predict_position(time_s)[:2], calibrate)
        if observation is None:
            return False
        lateral_um = tip_um[:2] - observation.center_um
        weight = -math.expm1((self.times_s[-1] - time_s) / _DRIFT_TIME_CONSTANT_S)
        self.mean_lateral_um += weight * (lateral_um - self.mean_lateral_um)
        self._filter.update_state(
            time_s, tip_um[2], lateral_um - self.mean_lateral_um, rotation_deg, observation, calibrate
        )
        self._update_history(lateral_um, tip_um[2], observation)
        return True

    def make_prior(self) -> MotionPrior:
        return self._filter.make_prior()

    def is_in_view(self, time_s: float) -> bool:
        return bool(time_s <= self.times_s[-1] + _MAX_EXTRAPOLATION_S + self._response.video_delay_s)

    def predict_position(self, time_s: float) -> Array:
        """If the tissue is out of view, return a position that it passes in each breath."""
        if self.is_in_view(time_s) or not self.has_position:
            return self._predictor.predict_position(time_s)
        # The depth of contact is only extrapolated, so there the tip's own position is the one to return to.
        positions_um = self.recent_positions_um
        tips_um = [sample.tip_um for sample in self._samples][-len(positions_um) :]
        return np.median(np.c_[positions_um[:, :2], np.maximum(positions_um[:, 2], tips_um)], 0)

    def find_failure_cause(self, now_s: float, calibration_end_s: float) -> str | None:
        """Return why the images do not locate the tissue, as the predicate of a sentence about it."""
        if self._observer and self._observer.blur_stddev > _MAX_BLUR_STDDEV:
            return "moves, and no longer resembles its reference image"
        timeout_s = _LOST_TIMEOUT_S if self.has_position else self._first_timeout_s
        if now_s - self.times_s[-1] > timeout_s:
            return f"has been out of view for {timeout_s:.1f} s"
        if now_s >= calibration_end_s and self._filter.slope < _MIN_BLUR_SLOPE:
            return "moves, and has too little detail to show its distance"
        if now_s >= calibration_end_s + _VISIBILITY_WINDOW_S:
            intervals_s = np.diff(np.maximum(self.times_s, now_s - _VISIBILITY_WINDOW_S))
            if (
                intervals_s[intervals_s > _MAX_EXTRAPOLATION_S].sum()
                > (1 - _MIN_VISIBLE_FRACTION) * _VISIBILITY_WINDOW_S
            ):
                return f"is in view for under {_MIN_VISIBLE_FRACTION:.0%} of the time"
        return None

    def _update_history(self, lateral_um: Array, tip_um: float, observation: SiteObservation) -> None:
        self.times_s, surfaces_um = self._filter.compute_surface_history()
        margin = max(_MIN_CLEAR_BLUR, _CLEAR_SIGNIFICANCE * observation.blur_stddev)
        is_clear = not self.has_position or observation.blur > self._filter.contact_blur + margin
        gap_um = np.clip(surfaces_um[-1] - tip_um, 0, _MAX_CLEAR_GAP * self._response.depth_of_focus_um)
        self._samples.append(_Sample(lateral_um, tip_um, tip_um + gap_um if is_clear else -math.inf))
        while len(self._samples) > len(surfaces_um):
            self._samples.popleft()
        if math.isfinite(clear_depth_um := max(sample.clear_depth_um for sample in self._samples)):
            self.clear_depth_um = clear_depth_um
        self.positions_um = np.c_[np.array([sample.lateral_um for sample in self._samples]), surfaces_um]
        self._predictor.fit_history(self.times_s, self.positions_um)
