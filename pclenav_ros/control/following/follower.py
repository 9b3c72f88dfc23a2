"""Holds the tilt, the gap and the site on moving tissue, by feeding the predicted motion forward."""

import math
from collections.abc import Callable
from functools import partial

import numpy as np

from pclenav_ros.control.check import CheckOutcome, CheckResult
from pclenav_ros.control.check_sequence import choose_dither_deg
from pclenav_ros.control.following.dither_check import CYCLE_S, DitherCheck, DitherFrame, evaluate_dither_check
from pclenav_ros.control.following.normal_estimator import NormalEstimator
from pclenav_ros.control.following.prediction_errors import ERROR_WINDOW_S, MAX_RMS_ERROR_UM, PredictionErrors
from pclenav_ros.control.following.site_motion import MIN_FRAME_PERIOD_S, STAGE_LATENCY_S, SiteMotion, SiteSamples
from pclenav_ros.control.following.tissue_tracker import TissueTracker
from pclenav_ros.control.rig_response import RigResponse
from pclenav_ros.control.states import ControllerState
from pclenav_ros.control.tissue_plane import TissuePlane
from pclenav_ros.errors import ErrorCode, PclenavError
from pclenav_ros.geometry.transforms import (
    Array,
    compute_rotation_angle,
    make_transform,
    transform_points,
)
from pclenav_ros.robot.probe_geometry import ProbeMount
from pclenav_ros.robot.safety_monitor import WorkspaceLimits
from pclenav_ros.tilt.estimate import TiltEstimate
from pclenav_ros.tilt.metrics import WORKING_RANGE_DEG

_MAX_TURN_DEG_S = 2.8  # a faster rotation uses up the positioners' speed, and so delays the translation
_CALIBRATION_S = CYCLE_S  # until then the gaps are rough
_FIRST_FIT_S = 3 * CYCLE_S + 0.1
_FIT_PERIOD_S = 2 * CYCLE_S
_MIN_CHECK_S = 5 * CYCLE_S + 0.2
_MIN_CALIBRATION_S = 9 * CYCLE_S + 0.4
_MAX_CHECK_S = 13 * CYCLE_S + 0.4
_TARGET_STDDEV_DEG = 0.42
_UNCONFIRMED_APPROACH_UM = 20.0
_GAP_PER_ERROR = 2.2
_MAX_GAP = 1.2  # depths of focus
# On faint tissue the bundle's fixed pattern makes the tissue seem to move with the probe, so a gain of 1 is unstable.
_LATERAL_GAIN = 0.7
_MAX_LATERAL_ERROR = 0.3  # radii of the field
_EXCURSION_MARGIN_UM = 50.0  # or a tenth of the limit, if that is less
_TOLERATED_DEPTH_SHORTFALL_UM = 10.0
_RETRACTION_TIMEOUT_S = 3.0
_MIN_AMPLITUDE_UM = 10.0  # less is within the noise of the positions
_MIN_SWEEP_FRAME_COUNT = 8
_MAX_SCAN_STDDEV_DEG = 1.0
_MEAN_SURFACE_STDDEV = 0.1  # of the amplitude
_UNKNOWN_STDDEV = np.array([30.0, 30.0, 500.0])


class TissueFollower:
    """Begins with a dither check. While `pending_check` is set, the caller passes its result to `on_check_outcome`.

    Once `failure` is set, the goal is a pose clear of the tissue. After a scan of moving tissue, `previous_site`
    is the site of its last check, and the pose is better aligned than single frames can tell.
    """

    def __init__(
        self,
        mount: ProbeMount,
        response: RigResponse,
        workspace: WorkspaceLimits,
        pose: Array,
        now_s: float,
        previous_site: SiteMotion | None = None,
    ) -> None:
        self._mount = mount
        self._response = response
        self._workspace = workspace
        self._tracker = TissueTracker(response, now_s, previous_site.prior if previous_site else None)
        self._errors = PredictionErrors()
        self._samples = SiteSamples(response.depth_of_focus_um)
        self._previous_amplitude_um = previous_site.amplitude_um if previous_site else 0.0
        self._full_speed_s = now_s + (0 if previous_site else _CALIBRATION_S)
        self._last_frame_s = -math.inf
        self._start_s = now_s
        self._last_step_s = now_s
        self._fit_pose = pose
        self._frame_pose = pose  # aligned, of the newest frame that gave a position
        self._lateral_error_um = 0.0
        self._retracted_pose = pose
        self._depth_warning_end_s = -math.inf
        self.retraction_deadline_s = math.inf
        self._orientation = NormalEstimator(
            mount, pose[:3, :3] @ mount.forward, workspace.forward, previous_site is not None
        )
        self._origin_m = transform_points(pose, mount.tip_m)  # the tissue's motion is relative to it
        self._gap_um = math.nan  # in the newest frame
        self.pending_check: Callable[[], CheckOutcome] | None = None
        self.failure: PclenavError | None = None
        self._check: DitherCheck | None = None
        self.start_check(now_s)

    @property
    def is_checking(self) -> bool:
        return self._check is not None

    @property
    def has_resting_samples(self) -> bool:
        """Whether `find_scan_error` and `describe_site` may be called."""
        return not self.is_checking and not self.failure and self._samples.has_resting_samples

    @property
    def needs_full_speed(self) -> bool:
        """False while the gap is too rough for a fast approach."""
        return self.failure is not None or self._last_step_s >= self._full_speed_s

    @property
    def amplitude_um(self) -> float:
        """The tissue's recent motion, peak to peak."""
        return math.hypot(*np.ptp(self._tracker.recent_positions_um, axis=0))

    @property
    def is_tissue_still(self) -> bool:
        is_window_complete = self._last_step_s - self._check_end_s > ERROR_WINDOW_S
        return is_window_complete and not self.failure and self.amplitude_um < _MIN_AMPLITUDE_UM

    @property
    def state(self) -> ControllerState:
        if self.failure:
            return ControllerState.RETRACTING
        # Never ALIGNED: the fits' own errors do not reveal the sites on which the tilt ends out of range.
        return ControllerState.CHECKING if self.is_checking else ControllerState.UNVERIFIED

    def get_warning(self) -> PclenavError | None:
        if self.failure:
            return self.failure
        if self._last_step_s < self._depth_warning_end_s:
            return PclenavError(
                ErrorCode.DEPTH_LIMIT,
                f"The tissue moves by {self.amplitude_um:.0f} um, in part beyond max_depth_um "
                f"({self._workspace.limits.max_depth_um:g}), so the gap is at times too wide. Raise that limit.",
            )
        if self.is_checking:
            return None
        return PclenavError(
            ErrorCode.TILT_UNCERTAIN,
            f"The probe follows tissue that moves by {self.amplitude_um:.0f} um. The tilt is corrected, but on moving "
            f"tissue it cannot be verified to be within {WORKING_RANGE_DEG} deg.",
        )

    def get_estimate(self, pose: Array) -> tuple[Array, Array]:
        """Return the tilt at `pose` and the newest frame's gap, and their standard deviations."""
        stddev = [self._orientation.stddev_deg, self._orientation.stddev_deg, self._errors.rms_um or math.inf]
        return np.append(self.compute_tilt_deg(pose), self._gap_um), np.minimum(stddev, _UNKNOWN_STDDEV)

    def find_scan_error(self) -> PclenavError | None:
        """Return why the last check is no basis for a scan."""
        if not self._tracker.has_found_contact or len(self._samples.sweep) < _MIN_SWEEP_FRAME_COUNT:
            return PclenavError(
                ErrorCode.NO_DEFOCUS,
                "The check has not found the surface of the moving tissue, so the scan cannot hold the gap. Check "
                "that max_depth_um lets the probe reach the tissue, or move to tissue with more detail.",
            )
        if not (stddev_deg := self._orientation.stddev_deg) <= _MAX_SCAN_STDDEV_DEG:
            return PclenavError(
                ErrorCode.TILT_UNCERTAIN,
                f"The tilt of the moving tissue has a standard deviation of {stddev_deg:.1f} deg (maximum "
                f"{_MAX_SCAN_STDDEV_DEG:g} for a scan). Request the scan again, or move to tissue with more detail.",
            )
        return None

    def describe_site(self, pose: Array) -> tuple[TissuePlane, Array, SiteMotion]:
        """Return the mean surface, the standard deviations of its observation from `pose`, and the motion about it."""
        tracker = self._tracker
        mean_um = tracker.recent_positions_um.mean(0)
        point_m = transform_points(self._translate_tip(pose, mean_um), self._mount.tip_m)
        stddev = np.append(np.full(2, self._orientation.stddev_deg), _MEAN_SURFACE_STDDEV * self.amplitude_um)
        site = SiteMotion(
            amplitude_um=self.amplitude_um,
            prior=tracker.make_prior(),
            times_s=tracker.times_s,
            offsets_um=tracker.positions_um[:, 2] - mean_um[2],
            sweep=self._samples.sweep,
            resting_samples=self._samples.get_resting_samples(),
        )
        return TissuePlane(self._mount, point_m, self._orientation.normal), stddev, site

    def start_check(self, now_s: float) -> None:
        dither_deg = choose_dither_deg(self._mount, self._fit_pose, self._workspace.arming_pose)
        self._check = DitherCheck(self._mount, self._response, dither_deg, now_s)
        self._next_fit_s = now_s + _FIRST_FIT_S
        self._check_end_s = math.inf
        self._orientation.restart_estimate()

    def on_frame(self, estimate: TiltEstimate, pose: Array, time_s: float) -> None:
        """`pose` and `time_s` are those of the exposure."""
        if estimate.fov_image is None or self.failure or time_s < self._last_frame_s + MIN_FRAME_PERIOD_S:
            return
        if estimate.error and estimate.error.code is ErrorCode.FRAME_BLANK and not self._tracker.has_position:
            return  # it would become the reference image
        self._last_frame_s = time_s
        # The tracker's axes are the tissue's. In the probe's, the dither would turn axial motion into lateral motion.
        aligned_pose = self._align_pose(pose)
        axes = self._mount.axes @ aligned_pose[:3, :3].T
        tip_um = axes @ (transform_points(pose, self._mount.tip_m) - self._origin_m) * 1e6
        self._gap_um = math.nan
        rotation_deg = math.degrees(compute_rotation_angle(self._frame_pose, aligned_pose))
        if not self._tracker.on_image(estimate.fov_image, time_s, tip_um, rotation_deg, self.is_checking):
            return
        self._frame_pose = aligned_pose
        offset_um = self._tracker.positions_um[-1] - tip_um
        self._gap_um = float(offset_um[2])
        self._lateral_error_um = math.hypot(*offset_um[:2])
        if self._check is None or time_s > self._check.start_s + _FIRST_FIT_S:
            self._errors.add_measurement(time_s, self._tracker.positions_um[-1, 2])
        if self._check:
            frame = DitherFrame(estimate.fov_image, time_s, pose, tip_um[2])
            self._check.add_frame(frame, self._lateral_error_um)
            self._check.on_gap(self._gap_um, self._last_step_s)
            self._samples.add_check_frame(frame)
        else:
            self._samples.add_resting_frame(estimate.fov_image, self._gap_um)
        if np.isfinite(estimate.tilt_deg).all() and 0 < self._gap_um < 1.5 * self._response.depth_of_focus_um:
            observation, stddev = self._response.calibrate_estimate(estimate)
            self._orientation.on_frame(observation[:2], float(stddev[:2].max()), pose, self.is_checking)
        if self._orientation.has_changed:
            self.start_check(self._last_step_s)

    def on_check_outcome(self, outcome: CheckOutcome) -> None:
        """Raises NO_PROGRESS if the corrections do not reduce the tilt."""
        assert isinstance(outcome, CheckResult)
        self.pending_check = None
        if self._check:
            self._check.on_result(outcome)
            self._orientation.on_fit(outcome, self._fit_pose)

    def compute_goal(self, setpoint: Array, now_s: float) -> Array:
        """Return the pose that the stage should have once a command that is sent now has arrived."""
        if self.failure:
            return self._retracted_pose
        self._advance_check(setpoint, now_s)
        time_s = now_s + STAGE_LATENCY_S
        target = self._choose_target(time_s)
        tilt_error_deg = self.compute_tilt_deg(setpoint) - target[:2]
        max_step_deg = _MAX_TURN_DEG_S * (now_s - self._last_step_s)
        self._last_step_s = now_s
        tilt_step_deg = tilt_error_deg * min(1.0, max_step_deg / max(math.hypot(*tilt_error_deg), 1e-9))
        goal = self._mount.offset_pose(setpoint, self._mount.compute_alignment_rotation(tilt_step_deg))
        if self._tracker.has_position:
            position_um = self._tracker.predict_position(time_s)
            self._errors.add_prediction(time_s, position_um[2])
            # Contact can be mistaken for a small gap, which would make the probe advance without end.
            depth_um = min(position_um[2] - target[2], self._tracker.clear_depth_um + _UNCONFIRMED_APPROACH_UM)
            mean_um = self._tracker.mean_lateral_um
            lateral_um = mean_um + _LATERAL_GAIN * (position_um[:2] - mean_um)
            goal = self._translate_tip(goal, np.append(lateral_um, depth_um))
        if failure := self._detect_failure(goal, now_s):
            self.start_retraction(setpoint, failure, now_s)
            return self._retracted_pose
        if not self._check and self._workspace.compute_remaining_depth_um(goal) < -_TOLERATED_DEPTH_SHORTFALL_UM:
            self._depth_warning_end_s = now_s + ERROR_WINDOW_S
        return goal

    def compute_tilt_deg(self, pose: Array) -> Array:
        return TissuePlane(self._mount, self._origin_m, self._orientation.normal).predict_observation(pose)[:2]

    def _align_pose(self, pose: Array) -> Array:
        return self._mount.offset_pose(pose, self._mount.compute_alignment_rotation(self.compute_tilt_deg(pose)))

    def _translate_tip(self, pose: Array, position_um: Array) -> Array:
        tip_m = self._origin_m + self._align_pose(pose)[:3, :3] @ (position_um @ self._mount.axes) * 1e-6
        return make_transform(translation=tip_m - transform_points(pose, self._mount.tip_m)) @ pose

    def _choose_target(self, time_s: float) -> Array:
        """Return the tilt in degrees, relative to the best estimate, and the gap in micrometers to have at `time_s`."""
        if self._check:
            target = self._check.compute_dither(time_s)
            return target if self._tracker.is_in_view(time_s) else np.append(target[:2], 0)
        # The errors of the prediction must not press into the tissue, and the tissue must stay in view.
        safe_gap_um = min(_GAP_PER_ERROR * self._errors.expected_um, _MAX_GAP * self._response.depth_of_focus_um)
        return np.array([0, 0, max(self._response.working_gap_um, safe_gap_um)])

    def _advance_check(self, setpoint: Array, now_s: float) -> None:
        if self._check is None or self.pending_check:
            return
        elapsed_s = now_s - self._check.start_s
        is_precise = self._orientation.stddev_deg <= _TARGET_STDDEV_DEG
        has_calibrated = now_s - self._start_s >= _MIN_CALIBRATION_S and self._tracker.has_found_contact
        if elapsed_s >= (_MIN_CHECK_S if is_precise and has_calibrated else _MAX_CHECK_S):
            self._check = None
            self._check_end_s = now_s
            self._errors.clear_window()  # contact made them larger than they are from now on
            self._samples.end_check(self._tracker.times_s, self._tracker.positions_um[:, 2])
        elif now_s >= self._next_fit_s:
            self._next_fit_s += _FIT_PERIOD_S
            self._fit_pose = self._align_pose(setpoint)
            tracker = self._tracker
            if request := self._check.make_request(self._fit_pose, tracker.times_s, tracker.positions_um[:, 2]):
                self.pending_check = partial(evaluate_dither_check, request)

    def _detect_failure(self, goal: Array, now_s: float) -> PclenavError | None:
        workspace = self._workspace
        excursion_um = math.dist(workspace.locate_tip(goal), workspace.arming_tip_m) * 1e6
        max_excursion_um = workspace.limits.max_excursion_um
        if excursion_um > max_excursion_um - min(_EXCURSION_MARGIN_UM, max_excursion_um / 10):
            cause = f"has moved {excursion_um:.0f} um (max_excursion_um is {max_excursion_um:g})"
        elif tracking_cause := self._tracker.find_failure_cause(now_s, self._check_end_s):
            cause = tracking_cause
        elif self._lateral_error_um > _MAX_LATERAL_ERROR * self._response.radius_um:
            cause = (
                f"is {self._lateral_error_um:.0f} um from where the probe follows it (it is too fast, or the camera "
                "was rotated after commissioning)"
            )
        elif self._errors.is_excessive:
            cause = (
                f"moves by {self.amplitude_um:.0f} um, too fast or too irregularly to follow: the prediction errs by "
                f"{self._errors.rms_um:.0f} um RMS (maximum {MAX_RMS_ERROR_UM:g})"
            )
        else:
            return None
        return PclenavError(ErrorCode.TISSUE_MOVED, f"The tissue {cause}, so the probe retracts. Stabilize the tissue.")

    def start_retraction(self, setpoint: Array, failure: PclenavError, now_s: float) -> None:
        """Go behind the nearest recent position of the tissue, with a margin, as far as the limits allow."""
        if self.failure:
            return
        workspace = self._workspace
        forward = setpoint[:3, :3] @ self._mount.forward
        tip_m = workspace.locate_tip(setpoint)
        nearest_um = self._tracker.recent_positions_um[:, 2].min()
        distance_um = max(0.0, (tip_m - self._origin_m) @ forward * 1e6 - nearest_um)
        distance_um += max(self.amplitude_um / 2, self._previous_amplitude_um) + 2 * self._response.depth_of_focus_um
        self._retracted_pose = self._mount.retract_pose(
            setpoint, min(distance_um, workspace.compute_remaining_travel_um(tip_m, -forward))
        )
        self.failure = failure
        self.retraction_deadline_s = now_s + _RETRACTION_TIMEOUT_S
