"""Alignment on still tissue: a state machine that follows single frames, refines by checks, and rests or translates.

INITIALIZING -> TRACKING <-> RESTING
TRACKING -> ACQUIRING <-> EVALUATING -> (RETURNING ->) TRACKING
"""

import math
from collections.abc import Callable
from enum import Enum, auto
from functools import partial

import numpy as np

from pclenav_ros.control.check import CheckOutcome, CheckResult, NextLevel, evaluate_check
from pclenav_ros.control.check_sequence import CheckPlan, CheckSequence
from pclenav_ros.control.config import ControllerConfig
from pclenav_ros.control.gap_regulator import GapRegulator
from pclenav_ros.control.inputs import ControllerInputs
from pclenav_ros.control.path_follower import PathFollower
from pclenav_ros.control.rig_response import RigResponse
from pclenav_ros.control.stage_motion import StageMotion
from pclenav_ros.control.states import ControllerState
from pclenav_ros.control.tilt_regulator import TiltRegulator
from pclenav_ros.control.tissue_filter import TissueKalmanFilter
from pclenav_ros.control.verification import SiteVerification
from pclenav_ros.errors import ErrorCode, PclenavError
from pclenav_ros.geometry.transforms import Array, make_transform
from pclenav_ros.robot.probe_geometry import ProbeMount
from pclenav_ros.robot.safety_monitor import WorkspaceLimits
from pclenav_ros.tilt.estimate import TiltEstimate
from pclenav_ros.tilt.metrics import WORKING_RANGE_DEG

_FRAME_CONFIDENCE_FACTOR = 2.0  # standard deviations, for the state `aligned` without checks
_MAX_SCAN_TILT_DEG = 1.0
_MAX_SCAN_GAP_ERROR_UM = 15.0
_MIN_INDEPENDENT_DISTANCE_UM = 40.0  # a check nearer than this to the last one repeats its error
# Changes in single frames that end a verified rest. Smaller ones may be drift of their bias.
_MIN_WAKE_TILT_DEG = 0.8
_MIN_WAKE_GAP_GROWTH = 0.4  # depths of focus
_CONTRAST_RECOVERY_S = 1.0  # a viewer's automatic contrast biases single frames for this long after an axial move
_SATURATION_TIMEOUT_S = 2.5  # and may saturate them for this long


class _Phase(Enum):
    INITIALIZING = auto()
    TRACKING = auto()
    ACQUIRING = auto()
    EVALUATING = auto()
    RETURNING = auto()
    RESTING = auto()


_CHECK_PHASES = (_Phase.ACQUIRING, _Phase.EVALUATING, _Phase.RETURNING)


class Aligner:
    """While `pending_check` is set, the caller passes its result to `on_check_outcome`.

    With `is_prealigned`, the pose is better than single frames can tell, so the first check comes before any rotation.
    """

    def __init__(
        self,
        mount: ProbeMount,
        response: RigResponse,
        config: ControllerConfig,
        workspace: WorkspaceLimits,
        inputs: ControllerInputs,
        motion: StageMotion,
        path: PathFollower,
        now_s: float,
        is_prealigned: bool,
    ) -> None:
        pose = motion.setpoint
        self._mount = mount
        self._workspace = workspace
        self._response = response
        self._config = config
        self._inputs = inputs
        self._motion = motion
        self._path = path
        self._is_prealigned = is_prealigned
        self._filter = TissueKalmanFilter(mount, pose, now_s)
        self._gap = GapRegulator(mount, self._response, workspace, config.gap_deadband_um, pose)
        self._tilt = TiltRegulator(mount, config.deadband_deg, pose)
        self._verification = SiteVerification()
        self._sequence: CheckSequence | None = None
        self.pending_check: Callable[[], CheckOutcome] | None = None

        self._phase = _Phase.INITIALIZING
        self._now_s = now_s
        self._last_check_pose: Array | None = None
        self._unmonitored_frame: tuple[Array, Array] | None = None  # its tilt, and the pose at its exposure
        self.uses_checks = False
        self._holds_gap = False
        self._is_scanning = False
        self._resting_gap_um = math.nan
        self._frames_ignored_until_s = -math.inf

    @property
    def state(self) -> ControllerState:
        if self._phase is _Phase.INITIALIZING:
            return ControllerState.MEASURING
        if self._phase in _CHECK_PHASES:
            return ControllerState.CHECKING
        if self._phase is _Phase.TRACKING:
            return ControllerState.MOVING
        return ControllerState.ALIGNED if self._is_aligned() else ControllerState.UNVERIFIED

    @property
    def has_seen_motion(self) -> bool:
        error = self._verification.error
        return error is not None and error.code is ErrorCode.TISSUE_MOVED

    @property
    def has_verified_gap(self) -> bool:
        result = self._verification.result
        return result is not None and math.isfinite(result.observation[2])

    def on_frame(self, estimate: TiltEstimate, stamp_s: float) -> None:
        is_checking = self._phase in _CHECK_PHASES
        if estimate.error and estimate.error.code is ErrorCode.NO_FOCUS and not is_checking:
            self._verification.is_featureless = True
        if estimate.valid and not is_checking and stamp_s >= self._frames_ignored_until_s:
            self._update_filter(estimate, stamp_s)

    def on_check_outcome(self, outcome: CheckOutcome) -> None:
        assert self._sequence is not None
        self.pending_check = None
        if isinstance(outcome, NextLevel):
            self._sequence.start_level(outcome.gap_offset_um)
            self._phase = _Phase.ACQUIRING
            return
        pose = self._sequence.plan.start_pose
        is_independent = self._compute_distance_from_last_check_um() > _MIN_INDEPENDENT_DISTANCE_UM
        outcome = self._verification.record_outcome(outcome)
        self._tilt.on_check(outcome, pose)
        self._gap.on_check(outcome, pose)
        if isinstance(outcome, CheckResult):
            self._filter.update_with_check(outcome.observation, outcome.stddev, pose, self._now_s, is_independent)
        self._last_check_pose = pose
        self._frames_ignored_until_s = self._now_s + _CONTRAST_RECOVERY_S
        self._phase = _Phase.TRACKING if self._verification.result and self._holds_gap else _Phase.RETURNING

    def get_estimate(self, pose: Array) -> tuple[Array, Array]:
        """Return (tilt_x_deg, tilt_y_deg, gap_um) at `pose`, and their standard deviations."""
        return self._filter.plane.predict_observation(pose), self._filter.stddev

    def run_step(self, now_s: float) -> None:
        self._now_s = now_s
        self._monitor_frame_convergence()
        self._phase = self._run_phase()

    def get_tolerated_codes(self, now_s: float) -> set[ErrorCode]:
        """Return the errors of frames that show no fault now, although they give no tilt."""
        codes = set()
        if now_s < self._motion.last_step_s + _SATURATION_TIMEOUT_S:
            codes.add(ErrorCode.FRAME_SATURATED)
        if self._phase in _CHECK_PHASES:  # a retraction can leave nothing but grain
            codes |= {ErrorCode.NO_FOCUS, ErrorCode.FRAME_BLANK}
        # Tissue without detail looks like none at all, and a check tells the two apart.
        has_rested = self._phase is _Phase.RESTING and now_s >= self._frames_ignored_until_s
        if (
            self._config.check
            and not self._verification.error
            and (self._verification.is_featureless or not has_rested)
        ):
            codes.add(ErrorCode.NO_FOCUS)
        return codes

    def _run_phase(self) -> _Phase:
        """Do one step of the current phase, and return the next phase."""
        match self._phase:
            case _Phase.INITIALIZING:
                return self._initialize_alignment()
            case _Phase.TRACKING:
                return self._track_plane()
            case _Phase.ACQUIRING:
                assert self._sequence is not None
                request = self._sequence.advance_level(self._now_s)
                self.pending_check = partial(evaluate_check, request) if request else None
                return _Phase.EVALUATING if self.pending_check else _Phase.ACQUIRING
            case _Phase.EVALUATING:
                return _Phase.EVALUATING
            case _Phase.RETURNING:
                assert self._last_check_pose is not None
                is_moving = self._motion.step_toward(self._last_check_pose, self._now_s)
                return _Phase.RETURNING if is_moving else _Phase.TRACKING
            case _Phase.RESTING:
                return self._monitor_rest()

    def _initialize_alignment(self) -> _Phase:
        if not self._motion.is_settled:
            return _Phase.INITIALIZING
        frame = self._inputs.frame
        self.uses_checks = self._config.check and frame.fov_image is not None
        has_frame_gap = bool(self._response.gap_gain) and math.isfinite(frame.gap_um)
        self._holds_gap = self._config.hold_gap and (self.uses_checks or has_frame_gap)
        return self._start_check() if self._is_prealigned and self.uses_checks else _Phase.TRACKING

    def _track_plane(self) -> _Phase:
        """Step toward the estimated plane and along the scan. When no step remains, check or rest."""
        pose = self._motion.setpoint
        if self._is_scanning and not self._path.is_active:  # the goal was canceled
            self._is_scanning = False
            self._start_site()
        observation, stddev = self.get_estimate(pose)
        is_coarse = self.uses_checks and not self._is_scanning and not self._verification.result
        rotation = self._tilt.compute_rotation(pose, observation[:2], is_coarse)
        advance_um = self._compute_advance_um(observation[2], stddev[2])
        goal = self._mount.offset_pose(pose, rotation, self._mount.forward * advance_um * 1e-6)
        is_in_range = math.hypot(*observation[:2]) < _MAX_SCAN_TILT_DEG and abs(advance_um) < _MAX_SCAN_GAP_ERROR_UM
        if self._path.is_active and is_in_range and not self._is_check_due():
            goal = self._advance_scan() @ goal

        if self._motion.step_toward(goal, self._now_s):
            if self._verification.result:
                self._frames_ignored_until_s = self._now_s + _CONTRAST_RECOVERY_S
            return _Phase.TRACKING
        if self._is_check_due():
            return self._start_check()
        if self._path.is_active or self._run_trial_approach(observation[2] - stddev[2]):
            return _Phase.TRACKING
        self._resting_gap_um = observation[2]
        return _Phase.RESTING

    def _start_check(self) -> _Phase:
        pose = self._motion.setpoint
        clear_depth_um = self._gap.compute_clear_depth_um(pose)
        plan = CheckPlan(self._mount, self._response, self._workspace, pose, clear_depth_um, self._holds_gap)
        self._sequence = CheckSequence(plan, self._motion)
        return _Phase.ACQUIRING

    def _monitor_rest(self) -> _Phase:
        observation, _ = self.get_estimate(self._motion.setpoint)
        wake_tilt_deg = 2 * self._config.deadband_deg
        wake_growth_um = self._config.gap_deadband_um
        if self.uses_checks:
            wake_tilt_deg = max(wake_tilt_deg, _MIN_WAKE_TILT_DEG)
            wake_growth_um = max(wake_growth_um, _MIN_WAKE_GAP_GROWTH * self._response.depth_of_focus_um)
        is_too_far = observation[2] > self._resting_gap_um + wake_growth_um
        is_too_near = observation[2] < min(self._resting_gap_um, self._response.working_gap_um) - wake_growth_um
        if math.hypot(*observation[:2]) > wake_tilt_deg or (self._holds_gap and (is_too_far or is_too_near)):
            self._start_site()
            self._gap.reset_approach_limit(self._motion.setpoint)
            return _Phase.TRACKING
        return _Phase.TRACKING if self._path.is_active else _Phase.RESTING

    def _compute_advance_um(self, gap_um: float, gap_stddev_um: float) -> float:
        if not self._holds_gap or self._verification.error or (self.uses_checks and self._last_check_pose is None):
            return 0.0
        if not self.uses_checks and gap_um > self._response.working_gap_um:
            gap_um = max(self._response.working_gap_um, gap_um - gap_stddev_um)
        return self._gap.compute_advance_um(self._motion.setpoint, gap_um)

    def _run_trial_approach(self, min_gap_um: float) -> bool:
        """Without checks, extend the approach as single frames respond. Returns whether that is in progress."""
        pose = self._motion.setpoint
        if self.uses_checks or not (self._holds_gap and self._gap.needs_trial(pose, min_gap_um)):
            return False
        if self._motion.is_settled:
            gaps_um = [self._response.calibrate_estimate(frame)[0][2] for frame in self._motion.settled_frames]
            self._gap.run_trial(pose, float(np.mean(gaps_um)))
        return True

    def _advance_scan(self) -> Array:
        """Return the next lateral translation as a transform. The probe leaves the site of the last check."""
        if self._gap.warning and self._gap.warning.code is ErrorCode.DEPTH_LIMIT:
            return np.eye(4)
        step = self._path.compute_step(self._workspace.locate_tip(self._motion.setpoint), self._filter.plane.normal)
        self._is_scanning = step is not None
        self._verification = SiteVerification()
        if not self.uses_checks:
            self._gap.follow_scan(self._filter.plane, self._motion.setpoint)
        if step is None:
            self._start_site()
            return np.eye(4)
        return make_transform(translation=step)

    def _start_site(self) -> None:
        self._verification = SiteVerification()
        self._tilt.restart_alignment(self._motion.setpoint)

    def _is_check_due(self) -> bool:
        if not self.uses_checks:
            return False
        if self._tilt.needs_check:
            return True
        if not self._is_scanning or self._last_check_pose is None:
            return self._verification.needs_check
        return self._compute_distance_from_last_check_um() >= self._config.check_every_um

    def _compute_distance_from_last_check_um(self) -> float:
        if self._last_check_pose is None:
            return 0.0
        return self._path.compute_lateral_distance_um(self._motion.setpoint, self._last_check_pose)

    def _update_filter(self, estimate: TiltEstimate, stamp_s: float) -> None:
        observation, stddev = self._response.calibrate_estimate(estimate)
        earliest_pose = self._inputs.get_pose_at(stamp_s - self._config.settle_s)
        latest_pose = self._inputs.get_pose_at(stamp_s - self._response.video_delay_s)
        exposure_pose = self._inputs.get_pose_at(stamp_s - (self._config.settle_s + self._response.video_delay_s) / 2)
        plane = self._filter.plane
        timing_stddev = np.abs(plane.predict_observation(latest_pose) - plane.predict_observation(earliest_pose)) / 2
        self._filter.update_with_frame(observation, stddev, exposure_pose, stamp_s, timing_stddev)
        self._unmonitored_frame = observation[:2], exposure_pose

    def _monitor_frame_convergence(self) -> None:
        if self._unmonitored_frame and self._phase is _Phase.TRACKING and not self._verification.result:
            self._tilt.on_frame(*self._unmonitored_frame, can_check=self.uses_checks)
        self._unmonitored_frame = None

    def _is_aligned(self) -> bool:
        if self.uses_checks:
            return self._verification.is_aligned
        return bool(_FRAME_CONFIDENCE_FACTOR * self._filter.stddev[:2].max() <= WORKING_RANGE_DEG)

    def get_warning(self) -> PclenavError | None:
        warning = self._verification.error or self._gap.warning
        if warning or self.state is not ControllerState.UNVERIFIED:
            return warning
        return PclenavError(
            ErrorCode.TILT_UNCERTAIN,
            f"The evidence does not put the tilt within {WORKING_RANGE_DEG} deg: its standard deviation is "
            f"{self._filter.stddev[:2].max():.1f} deg. Move to tissue with more detail, or train a model on this rig.",
        )
