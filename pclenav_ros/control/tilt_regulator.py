"""Decides how far the probe rotates, and detects a camera whose image does not follow the rotation."""

import math

import numpy as np

from pclenav_ros.control.check import CheckResult
from pclenav_ros.control.convergence_monitor import CONVERGENCE_WINDOW_DEG, ConvergenceMonitor
from pclenav_ros.errors import PclenavError
from pclenav_ros.geometry.transforms import Array, compute_rotation_angle
from pclenav_ros.robot.probe_geometry import ProbeMount

_TOLERANCE_DEG = 0.05  # a rotation that has started continues to this tilt
_COARSE_TOLERANCE_DEG = 0.8  # before a site's first check, a smaller single-frame tilt may be bias
_MAX_COARSE_ROTATION_DEG = 8.0


class TiltRegulator:
    """Single frames can fail to converge because the model saturates at large tilts, or the camera was rotated.

    Where checks are available, they distinguish these causes. If the camera was rotated, either a check's dither fails,
    or the corrections, which are then limited to a few degrees each, do not reduce the tilt that the next check finds.
    """

    def __init__(self, mount: ProbeMount, deadband_deg: float, pose: Array) -> None:
        self._mount = mount
        self._deadband_deg = deadband_deg
        self._frame_convergence = ConvergenceMonitor(mount.tip_m)
        self._check_convergence = ConvergenceMonitor(mount.tip_m)
        self._start_pose = pose
        self._is_rotating = False
        self._convergence_error: PclenavError | None = None  # raised unless the next check succeeds
        self._unconfirmed_check_pose: Array | None = None  # of the last check, from such an error until convergence

    @property
    def needs_check(self) -> bool:
        return self._convergence_error is not None or self._unconfirmed_check_pose is not None

    def restart_alignment(self, pose: Array) -> None:
        self._start_pose = pose
        self._frame_convergence.reset_reference()
        self._check_convergence.reset_reference()

    def on_frame(self, tilt_deg: Array, pose: Array, can_check: bool) -> None:
        """Raise NO_PROGRESS if single frames do not converge, unless a check can still explain that."""
        try:
            self._frame_convergence.check_convergence(tilt_deg, pose)
        except PclenavError as error:
            if not can_check:
                raise
            self._convergence_error = self._convergence_error or error

    def on_check(self, outcome: CheckResult | PclenavError, pose: Array) -> None:
        """Raise NO_PROGRESS if the checks do not converge, or if one fails after single frames have not converged."""
        is_suspect = self.needs_check
        self._unconfirmed_check_pose = None
        if isinstance(outcome, CheckResult):
            is_far = math.hypot(*outcome.observation[:2]) > CONVERGENCE_WINDOW_DEG
            if self._convergence_error or (is_suspect and is_far):
                self._unconfirmed_check_pose = pose
            self._check_convergence.check_convergence(outcome.observation[:2], pose)
            self._frame_convergence.reset_reference()
            self._convergence_error = None
            self._is_rotating = True
        elif self._convergence_error:
            raise self._convergence_error

    def compute_rotation(self, pose: Array, tilt_deg: Array, is_coarse: bool) -> Array:
        """Return the rotation vector, in the platform's frame, that removes `tilt_deg`; or zero to stay at `pose`."""
        magnitude_deg = math.hypot(*tilt_deg)
        if self._convergence_error or self._needs_confirmation(pose):
            self._is_rotating = False
        elif is_coarse:
            is_allowed = math.degrees(compute_rotation_angle(pose, self._start_pose)) < _MAX_COARSE_ROTATION_DEG
            self._is_rotating = is_allowed and magnitude_deg > _COARSE_TOLERANCE_DEG
        else:
            self._is_rotating = magnitude_deg > (_TOLERANCE_DEG if self._is_rotating else self._deadband_deg)
        return self._mount.compute_alignment_rotation(tilt_deg) if self._is_rotating else np.zeros(3)

    def _needs_confirmation(self, pose: Array) -> bool:
        if self._unconfirmed_check_pose is None:
            return False
        return math.degrees(compute_rotation_angle(pose, self._unconfirmed_check_pose)) >= CONVERGENCE_WINDOW_DEG
