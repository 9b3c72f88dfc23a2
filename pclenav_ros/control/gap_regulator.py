"""Decides how far the probe moves along its axis. It retracts on any estimate, and approaches only on evidence."""

from dataclasses import dataclass

import numpy as np

from pclenav_ros.control.check import CheckResult
from pclenav_ros.control.rig_response import RigResponse
from pclenav_ros.control.tissue_plane import TissuePlane
from pclenav_ros.errors import ErrorCode, PclenavError
from pclenav_ros.geometry.transforms import Array, transform_points
from pclenav_ros.robot.probe_geometry import ProbeMount
from pclenav_ros.robot.safety_monitor import WorkspaceLimits

_TOLERANCE_UM = 2.0  # a correction that has started continues to this error
_MAX_PLANE_ERROR = 0.02  # for each micrometer of lateral distance from a check
_MAX_RETRACTION = 3.0  # depths of focus behind the approach limit
_TRIAL_APPROACH_UM = 10.0
_MIN_TRIAL_RESPONSE = 0.3  # fall of the single-frame gap estimate for each micrometer of approach


@dataclass(frozen=True)
class _TrialApproach:
    start: TissuePlane  # through the tip
    frame_gap_um: float


class GapRegulator:
    """The approach limit is a plane that the tip does not pass. A check, or a trial approach, moves it."""

    def __init__(
        self, mount: ProbeMount, response: RigResponse, workspace: WorkspaceLimits, deadband_um: float, pose: Array
    ):
        self._mount = mount
        self._response = response
        self._workspace = workspace
        self._deadband_um = deadband_um
        self._is_correcting = False
        self.warning: PclenavError | None = None
        self.reset_approach_limit(pose)

    def reset_approach_limit(self, pose: Array) -> None:
        """Discard the evidence for any approach beyond `pose`."""
        self._approach_limit = self._make_plane(pose, 0.0)
        self._trial: _TrialApproach | None = None
        self._has_trial_failed = False

    def on_check(self, outcome: CheckResult | PclenavError, pose: Array) -> None:
        self.warning = None
        if isinstance(outcome, PclenavError):
            self.reset_approach_limit(pose)
            return
        limit = np.append(outcome.observation[:2], outcome.clear_depth_um)
        self._approach_limit = TissuePlane.from_observation(self._mount, pose, limit)
        self._is_correcting = True
        gap_um = outcome.observation[2]
        if gap_um + 2 * outcome.stddev[2] < 0:
            self.warning = PclenavError(ErrorCode.PRESSED_IN, f"The check found a gap of {gap_um:.0f} um.")

    def compute_clear_depth_um(self, pose: Array) -> float:
        """Return the advance from `pose` that the last check showed not to press into the tissue."""
        limit = self._approach_limit
        tip_offset_m = transform_points(pose, self._mount.tip_m) - limit.point_m
        lateral_distance_um = float(np.linalg.norm(np.cross(tip_offset_m, limit.normal))) * 1e6
        return float(limit.predict_observation(pose)[2]) - _MAX_PLANE_ERROR * lateral_distance_um

    def needs_trial(self, pose: Array, gap_um: float) -> bool:
        """Return whether, without checks, the probe is at the approach limit and should go on."""
        is_at_limit = self._approach_limit.predict_observation(pose)[2] <= _TOLERANCE_UM
        has_depth = self._workspace.compute_remaining_depth_um(pose) > _TOLERANCE_UM
        return is_at_limit and has_depth and self._is_too_far(gap_um) and not self._has_trial_failed

    def run_trial(self, pose: Array, frame_gap_um: float) -> None:
        """Allow a short approach if `frame_gap_um` fell during the previous one. Otherwise undo that one."""
        if trial := self._trial:
            approach_um = -trial.start.predict_observation(pose)[2]
            fall_um = trial.frame_gap_um - frame_gap_um
            if fall_um < _MIN_TRIAL_RESPONSE * approach_um:
                self._has_trial_failed = True
                self._approach_limit = trial.start
                self.warning = PclenavError(
                    ErrorCode.NO_DEFOCUS,
                    f"An approach of {approach_um:.0f} um lowered the estimated gap by {fall_um:.0f} um, so the probe "
                    "does not approach. It may be in contact already. Move to tissue with more detail.",
                )
                return
        self._trial = _TrialApproach(self._make_plane(pose, 0.0), frame_gap_um)
        self._approach_limit = self._make_plane(pose, _TRIAL_APPROACH_UM)
        self._is_correcting = True

    def follow_scan(self, plane: TissuePlane, pose: Array) -> None:
        """Without checks, restart the trials at each step of a scan, with the approach limit parallel to `plane`."""
        self._trial = None
        self._has_trial_failed = False
        limit = np.append(plane.predict_observation(pose)[:2], _TOLERANCE_UM)
        self._approach_limit = TissuePlane.from_observation(self._mount, pose, limit)

    def compute_advance_um(self, pose: Array, gap_um: float) -> float:
        """Return the translation along the probe's axis, positive toward the tissue, for the estimate `gap_um`."""
        error_um = gap_um - self._response.working_gap_um
        allowed_um = float(self._approach_limit.predict_observation(pose)[2])
        if self._has_trial_failed and allowed_um < -_TOLERANCE_UM:
            return allowed_um
        remaining_depth_um = self._workspace.compute_remaining_depth_um(pose)
        self._update_depth_warning(gap_um, remaining_depth_um)
        max_approach_um = max(0.0, min(allowed_um, remaining_depth_um))
        max_retraction_um = max(0.0, _MAX_RETRACTION * self._response.depth_of_focus_um - allowed_um)
        advance_um = min(max(error_um, -max_retraction_um), max_approach_um)
        self._is_correcting = abs(advance_um) > (_TOLERANCE_UM if self._is_correcting else self._deadband_um)
        return advance_um if self._is_correcting else 0.0

    def _update_depth_warning(self, gap_um: float, remaining_depth_um: float) -> None:
        if remaining_depth_um <= self._deadband_um and self._is_too_far(gap_um):
            self.warning = PclenavError(
                ErrorCode.DEPTH_LIMIT,
                f"The estimated gap is {gap_um:.0f} um, and max_depth_um ({self._workspace.limits.max_depth_um:g}) is "
                "used up. Confirm that the probe is clear of the tissue before you call smarpod/reset_depth.",
            )
        elif self.warning and self.warning.code is ErrorCode.DEPTH_LIMIT:
            self.warning = None

    def _is_too_far(self, gap_um: float) -> bool:
        return gap_um > self._response.working_gap_um + self._deadband_um

    def _make_plane(self, pose: Array, distance_um: float) -> TissuePlane:
        return TissuePlane.from_observation(self._mount, pose, np.array([0, 0, distance_um]))
