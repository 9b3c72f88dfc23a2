"""The normal of moving tissue: roughly from single frames, and precisely from the fits of a dither check."""

import math

import numpy as np

from pclenav_ros.control.check import CheckResult
from pclenav_ros.control.convergence_monitor import ConvergenceMonitor
from pclenav_ros.geometry.transforms import Array, normalize_vectors
from pclenav_ros.robot.probe_geometry import ProbeMount
from pclenav_ros.tilt.metrics import WORKING_RANGE_DEG

_FRAME_WEIGHT = 0.12
_RESTING_FRAME_WEIGHT = 0.03
_MAX_FRAME_ROTATION_DEG = 8.0  # from arming, on the evidence of single frames alone
_MIN_FRAME_STDDEV_DEG = 1.0
_FRAME_GATE = 3.0  # standard deviations
_MAX_PRIOR_STDDEV_DEG = 3.0
_FIT_DRIFT_DEG = 0.2  # from one fit to the next, so that later fits, at a smaller tilt, count for more
_DISAGREEMENT_FRACTION = 0.25  # of a correction, as further error
_MAX_CORRECTION_DEG = 3.0
_BASELINE_FRAME_COUNT = 60
_WAKE_TILT_DEG = 2.5


class NormalEstimator:
    """Normals are unit vectors in the base frame that point into the tissue."""

    def __init__(self, mount: ProbeMount, normal: Array, arming_forward: Array, is_prealigned: bool) -> None:
        self._mount = mount
        self._arming_forward = arming_forward
        self._convergence = ConvergenceMonitor(mount.tip_m)
        self._frame_normal = normal  # a moving average
        self._frame_stddev_deg = math.inf
        self._has_fit = is_prealigned
        self.normal = normal
        self.restart_estimate()

    @property
    def has_changed(self) -> bool:
        """Whether single frames have changed enough since the last check to call for another."""
        return self._baseline is not None and _compute_angle_deg(self._baseline, self._frame_normal) > _WAKE_TILT_DEG

    @property
    def stddev_deg(self) -> float:
        """That of the fits, unless single frames contradict them."""
        difference_deg = _compute_angle_deg(self.normal, self._frame_normal)
        is_contradicted = difference_deg > _FRAME_GATE * self._frame_stddev_deg
        return max(self._fit_stddev_deg, difference_deg / _FRAME_GATE) if is_contradicted else self._fit_stddev_deg

    def restart_estimate(self) -> None:
        self._fit_stddev_deg = math.inf
        self._convergence.reset_reference()
        self._baseline: Array | None = None
        self._resting_frame_count = 0

    def on_frame(self, tilt_deg: Array, stddev_deg: float, pose: Array, is_checking: bool) -> None:
        weight = _FRAME_WEIGHT if is_checking else _RESTING_FRAME_WEIGHT
        normal = pose[:3, :3] @ self._mount.compute_tissue_normal(tilt_deg)
        self._frame_normal = normalize_vectors(self._frame_normal + weight * (normal - self._frame_normal))
        if math.isinf(self._frame_stddev_deg):
            self._frame_stddev_deg = stddev_deg
        self._frame_stddev_deg += weight * (max(stddev_deg, _MIN_FRAME_STDDEV_DEG) - self._frame_stddev_deg)
        if not is_checking:
            self._resting_frame_count += 1
            if self._resting_frame_count == _BASELINE_FRAME_COUNT:
                self._baseline = self._frame_normal
        elif (
            not self._has_fit and _compute_angle_deg(self._frame_normal, self._arming_forward) < _MAX_FRAME_ROTATION_DEG
        ):
            self.normal = self._frame_normal

    def on_fit(self, result: CheckResult, pose: Array) -> None:
        """`pose` is perpendicular to `normal`. Raises NO_PROGRESS if the corrections do not reduce the tilt."""
        tilt_deg = result.observation[:2]
        fit_stddev_deg = float(result.stddev[0])
        # Without contact the sign of a fit is unreliable.
        if math.isinf(fit_stddev_deg) or math.isnan(result.observation[2]):
            return
        magnitude_deg = math.hypot(*tilt_deg)
        if magnitude_deg < WORKING_RANGE_DEG:
            self._convergence.reset_reference()
        self._convergence.check_convergence(tilt_deg, pose)
        prior_stddev_deg = min(math.hypot(self._fit_stddev_deg, _FIT_DRIFT_DEG), _MAX_PRIOR_STDDEV_DEG)
        gain = prior_stddev_deg**2 / (prior_stddev_deg**2 + fit_stddev_deg**2)
        correction_deg = tilt_deg * min(gain, _MAX_CORRECTION_DEG / max(magnitude_deg, 1e-9))
        self.normal = pose[:3, :3] @ self._mount.compute_tissue_normal(correction_deg)
        self._fit_stddev_deg = math.hypot(fit_stddev_deg * math.sqrt(gain), _DISAGREEMENT_FRACTION * magnitude_deg)
        self._has_fit = True


def _compute_angle_deg(first: Array, second: Array) -> float:
    return math.degrees(np.arccos(np.clip(first @ second, -1, 1)))
