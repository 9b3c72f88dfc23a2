"""A Kalman filter for the tissue plane and for the bias with which single frames show it."""

import math

import numpy as np

from pclenav_ros.control.tissue_plane import TissuePlane
from pclenav_ros.geometry.transforms import Array, compute_rotation_angle, transform_points
from pclenav_ros.robot.probe_geometry import ProbeMount

# Each array holds variances of (tilt_x_deg, tilt_y_deg, gap_um).
_INITIAL_VARIANCE = np.array([30.0, 30.0, 500.0]) ** 2
_PROCESS_NOISE_PER_S = np.array([0.1, 0.1, 2.0]) ** 2
_PROCESS_NOISE_PER_MM = np.array([0.5, 0.5, 10.0]) ** 2  # of lateral translation, beyond what curvature explains
_PROCESS_NOISE_PER_DEG = np.array([0.25, 0.25, 2.0]) ** 2  # of rotation: frames at a larger tilt are less accurate
_CURVATURE_VARIANCE = np.array([4.0, 4.0, 10.0]) ** 2  # for each millimeter; 4 degrees is a radius of 14 mm
_CURVATURE_CORRELATION_MM = 10.0
_BIAS_CORRELATION_DEG = 15.0
_BIAS_CORRELATION_MM = 0.1
_MIN_TRANSLATION_MM = 0.003  # below this, a translation has no defined direction
_INNOVATION_GATE = 2.0  # standard deviations; a check that differs by more shows that the plane has changed
_FRAME_NOISE_FRACTION = 0.3  # of a frame's standard deviation; the remainder is the site's bias
_FRAME_OBSERVATION_MATRIX = np.array([1.0, 1.0, 0.0])
_CHECK_OBSERVATION_MATRIX = np.array([1.0, 0.0, 0.0])


class TissueKalmanFilter:
    """Three independent filters, for both tilts and the gap. Each state is (value, frame bias, curvature).

    A frame is applied at the pose of its exposure, so its latency causes no overshoot. More frames of one site do not
    reduce the bias: only a check or another site does.
    """

    def __init__(self, mount: ProbeMount, pose: Array, stamp_s: float) -> None:
        self._mount = mount
        self._pose = pose
        self._stamp_s = stamp_s
        self._set_state(pose, np.zeros((3, 3)))
        self._translation_direction = np.zeros(3)
        self._covariance = np.c_[_INITIAL_VARIANCE, np.zeros(3), _CURVATURE_VARIANCE][:, :, None] * np.eye(3)
        self._bias_variance = np.zeros(3)  # as the newest frame states it

    @property
    def stddev(self) -> Array:
        return np.sqrt(self._covariance[:, 0, 0])

    def update_with_frame(
        self, observation: Array, stddev: Array, pose: Array, stamp_s: float, timing_stddev: Array
    ) -> None:
        """`timing_stddev` is the observation's error from the uncertainty of the exposure time."""
        if not self._bias_variance.any():
            self._covariance[:, 1, 1] = stddev**2
        self._bias_variance = stddev**2
        self._predict_state(pose, stamp_s)
        noise_variance = (_FRAME_NOISE_FRACTION * stddev) ** 2 + timing_stddev**2
        self._update_state(observation, _FRAME_OBSERVATION_MATRIX, noise_variance)

    def update_with_check(self, observation: Array, stddev: Array, pose: Array, stamp_s: float, fuse: bool) -> None:
        """Apply a check. Without `fuse` it replaces the estimate, as it must if both rest on the same images."""
        self._predict_state(pose, stamp_s)
        innovation = observation - self.plane.predict_observation(pose)
        unexplained_variance = np.fmax(innovation**2 - _INNOVATION_GATE**2 * (self.stddev**2 + stddev**2), 0)
        self._covariance[:, 0, 0] += unexplained_variance if fuse else _INITIAL_VARIANCE * np.isfinite(observation)
        self._update_state(observation, _CHECK_OBSERVATION_MATRIX, np.nan_to_num(stddev**2, nan=1.0))
        self._covariance[:, 1, 1] += _INITIAL_VARIANCE  # the next frames define the bias, and leave the plane

    def _predict_state(self, pose: Array, stamp_s: float) -> None:
        normal = self.plane.normal
        displacement_mm = 1000 * (
            transform_points(pose, self._mount.tip_m) - transform_points(self._pose, self._mount.tip_m)
        )
        translation_mm = displacement_mm - (displacement_mm @ normal) * normal
        distance_mm = float(np.linalg.norm(translation_mm))
        rotation_deg = math.degrees(compute_rotation_angle(pose, self._pose))
        bias_decay = math.exp(-(rotation_deg / _BIAS_CORRELATION_DEG + distance_mm / _BIAS_CORRELATION_MM) / 2)
        curvature_decay = math.exp(-distance_mm / _CURVATURE_CORRELATION_MM / 2)
        if distance_mm > _MIN_TRANSLATION_MM:
            curvature_decay *= self._translation_direction @ translation_mm / distance_mm
            self._translation_direction = translation_mm / distance_mm

        transition = np.array([[1, 0, distance_mm * curvature_decay], [0, bias_decay, 0], [0, 0, curvature_decay]])
        value_noise = (
            _PROCESS_NOISE_PER_S * max(0.0, stamp_s - self._stamp_s)
            + _PROCESS_NOISE_PER_MM * distance_mm
            + _PROCESS_NOISE_PER_DEG * rotation_deg
        )
        bias_noise = self._bias_variance * (1 - bias_decay**2)
        process_noise = np.c_[value_noise, bias_noise, _CURVATURE_VARIANCE * (1 - curvature_decay**2)]
        self._covariance = transition @ self._covariance @ transition.T + process_noise[:, :, None] * np.eye(3)
        self._set_state(pose, self._get_state(pose) @ transition.T)
        self._pose = pose
        self._stamp_s = max(stamp_s, self._stamp_s)

    def _update_state(self, observation: Array, observation_matrix: Array, noise_variance: Array) -> None:
        state = self._get_state(self._pose)
        is_observed = np.isfinite(observation)
        cross_covariance = self._covariance @ observation_matrix
        innovation_variance = cross_covariance @ observation_matrix + noise_variance
        gain = is_observed[:, None] * cross_covariance / innovation_variance[:, None]
        state += gain * np.where(is_observed, observation - state @ observation_matrix, 0)[:, None]
        self._covariance -= gain[:, :, None] * cross_covariance[:, None, :]
        self._set_state(self._pose, state)

    def _get_state(self, pose: Array) -> Array:
        return np.c_[self.plane.predict_observation(pose), self._bias_and_curvature]

    def _set_state(self, pose: Array, state: Array) -> None:
        self.plane = TissuePlane.from_observation(self._mount, pose, state[:, 0])
        self._bias_and_curvature = state[:, 1:]
