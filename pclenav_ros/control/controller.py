"""The controller of one arming. It validates the inputs, and lets one of three parts steer the probe.

The aligner steers on still tissue, the follower on moving tissue, and an area scan between their checks.
"""

from collections.abc import Callable

from pclenav_ros.control.aligner import Aligner
from pclenav_ros.control.check import CheckOutcome
from pclenav_ros.control.config import ControllerConfig
from pclenav_ros.control.following.follower import TissueFollower
from pclenav_ros.control.following.motion_detector import MotionDetector
from pclenav_ros.control.following.site_motion import SiteMotion
from pclenav_ros.control.inputs import ControllerInputs
from pclenav_ros.control.path_follower import PathFollower
from pclenav_ros.control.rig_response import RigResponse
from pclenav_ros.control.scanning.area_scan import AreaScan
from pclenav_ros.control.scanning.request import ScanProgress, ScanRequest
from pclenav_ros.control.stage_motion import StageMotion
from pclenav_ros.control.states import ControllerState, ControlOutput
from pclenav_ros.control.tissue_plane import TissuePlane
from pclenav_ros.errors import ErrorCode, PclenavError
from pclenav_ros.geometry.transforms import Array
from pclenav_ros.robot.probe_geometry import ProbeMount
from pclenav_ros.robot.safety_monitor import WorkspaceLimits
from pclenav_ros.robot.setpoint_interpolator import SetpointInterpolator
from pclenav_ros.tilt.estimate import TiltEstimate

# While the probe is in continuous motion, these show a frame out of range and not a fault.
_TRANSIENT_CODES = frozenset({ErrorCode.FRAME_SATURATED, ErrorCode.NO_FOCUS, ErrorCode.FRAME_BLANK})
_SEED_IMAGE_COUNT = 3  # the follower starts from them, since the tissue may be far out of focus by now
_RESTING_STATES = (ControllerState.ALIGNED, ControllerState.UNVERIFIED)
_SITE_STATES = (ControllerState.MOVING, *_RESTING_STATES)


class PivotController:
    """Pass it poses and frames, and call `compute_output` after each. Times are on the stamps' clock.

    While `pending_check` is set, the caller calls it in the background and passes the result to `on_check_outcome`. An
    error raised by `compute_output` or by an `on_` method ends the arming.
    """

    def __init__(
        self,
        mount: ProbeMount,
        response: RigResponse,
        config: ControllerConfig,
        workspace: WorkspaceLimits,
        pose: Array,
        now_s: float,
    ) -> None:
        self._mount = mount
        self._workspace = workspace
        self._response = config.override_response(response)
        self._config = config.extend_settle_time(response)
        self._inputs = ControllerInputs(pose, now_s, config.input_timeout_s)
        self._motion = StageMotion(SetpointInterpolator(mount, workspace, self._config, pose))
        self._path = PathFollower(workspace, config.slide_mm_s)
        self._scan: AreaScan | None = None  # the latest
        self._check_owner: Aligner | TissueFollower | None = None
        self._detection_factor = 1.0
        self.goal_error: PclenavError | None = None  # why the latest goal was not reached
        self._steering: Aligner | TissueFollower | AreaScan
        self._start_aligner(now_s, is_prealigned=False)

    @property
    def pending_check(self) -> Callable[[], CheckOutcome] | None:
        return self._check_owner.pending_check if self._check_owner else None

    @property
    def scan_progress(self) -> ScanProgress | None:
        """That of the latest area scan of this arming."""
        return self._scan.progress if self._scan else None

    @property
    def has_goal(self) -> bool:
        return self._path.is_active

    @property
    def is_following(self) -> bool:
        return isinstance(self._steering, TissueFollower) or self._scanned_site is not None

    @property
    def motion_amplitude_um(self) -> float:
        """The tissue's recent motion, peak to peak; 0 while it counts as still."""
        if isinstance(self._steering, TissueFollower):
            return self._steering.amplitude_um
        return self._scanned_site.amplitude_um if self._scanned_site else 0.0

    @property
    def _scanned_site(self) -> SiteMotion | None:
        """Set while a scan of moving tissue steers."""
        return self._steering.site_motion if isinstance(self._steering, AreaScan) else None

    @property
    def _active_scan(self) -> AreaScan | None:
        return self._scan if self._scan and self._scan.is_active else None

    @property
    def _can_touch_tissue(self) -> bool:
        return self._config.check and self._config.hold_gap and self._inputs.frame.fov_image is not None

    def on_pose(self, base_from_platform: Array, stamp_s: float) -> None:
        if self._inputs.on_pose(base_from_platform, stamp_s):
            self._motion.on_pose(base_from_platform, stamp_s)

    def on_frame(self, estimate: TiltEstimate, stamp_s: float, now_s: float) -> None:
        steering = self._steering
        is_aligning = isinstance(steering, Aligner)
        tolerated_codes = steering.get_tolerated_codes(now_s) if isinstance(steering, Aligner) else _TRANSIENT_CODES
        needs_image = not isinstance(steering, Aligner) or steering.uses_checks
        if not self._inputs.on_frame(estimate, stamp_s, now_s, tolerated_codes, needs_image):
            return
        if not estimate.is_saturated:
            self._motion.on_frame(estimate, stamp_s)
        exposure_s = stamp_s - self._response.video_delay_s
        pose = self._inputs.interpolate_pose(exposure_s)
        match steering:
            case Aligner():
                steering.on_frame(estimate, stamp_s)
            case AreaScan() | TissueFollower():
                steering.on_frame(estimate, pose, exposure_s)
        if is_aligning and self._config.follow_motion and self._can_touch_tissue and estimate.fov_image is not None:
            self._detector.on_image(estimate.fov_image, pose, exposure_s)

    def on_check_outcome(self, outcome: CheckOutcome) -> None:
        owner = self._check_owner
        self._check_owner = None
        if owner is None or owner is not self._steering:
            return
        try:
            owner.on_check_outcome(outcome)
        except PclenavError as error:
            self._retract_or_raise(error, self._inputs.frame_stamp_s)

    def set_goal(self, tip_in_base_m: Array) -> None:
        """Translate along the tissue to the line through this point that is parallel to the probe's axis at arming."""
        if self._active_scan:
            raise PclenavError(ErrorCode.DEVICE_BUSY, "An area scan is in progress; cancel it first.")
        if self.is_following:
            raise _make_moving_tissue_error()
        self._path.set_goal(tip_in_base_m)
        self.goal_error = None

    def start_scan(self, request: ScanRequest, now_s: float) -> None:
        """Scan an area around the tip, once a check has succeeded there. A rejected request changes nothing."""
        if not self._config.check or not self._config.hold_gap:
            raise PclenavError(ErrorCode.BAD_PARAMETER, "An area scan needs the parameters 'check' and 'hold_gap'.")
        setpoint = self._motion.setpoint
        scan = AreaScan(request, self._mount, self._response, self._config, self._workspace, setpoint, now_s)
        self.cancel_motion(now_s)
        self._scan = scan
        follower = self._steering
        if isinstance(follower, TissueFollower) and follower.has_resting_samples and follower.find_scan_error():
            follower.start_check(now_s)

    def cancel_motion(self, now_s: float) -> None:
        """End the goal or the area scan, and go on holding the tilt and the gap where the probe is."""
        error = PclenavError(ErrorCode.CANCELED, "The motion was canceled.")
        self._end_goal(error)
        if scan := self._active_scan:
            scan.end_scan(now_s, error)
        if isinstance(self._steering, AreaScan) and not self._steering.is_steering:
            self._start_site_control(now_s)

    def get_estimate(self) -> tuple[Array, Array]:
        """Return (tilt_x_deg, tilt_y_deg, gap_um) at the setpoint, and their standard deviations."""
        return self._steering.get_estimate(self._motion.setpoint)

    def compute_output(self, now_s: float) -> ControlOutput:
        self._inputs.check_pose_timeout(now_s)
        try:
            self._inputs.check_frame_timeout(now_s)
        except PclenavError as error:
            self._retract_or_raise(error, now_s)
        failure = self._steering.failure if isinstance(self._steering, TissueFollower) else None
        if not failure and not self._inputs.has_usable_frame(now_s):
            return ControlOutput(ControllerState.HOLDING, self._motion.setpoint, self._inputs.last_error)
        if self._motion.is_ready(now_s):
            self._run_step(now_s)
        steering = self._steering
        if isinstance(steering, AreaScan):
            return ControlOutput(ControllerState.SCANNING, self._motion.setpoint)
        if self._check_owner is None and steering.pending_check:
            self._check_owner = steering
        state = steering.state
        if (self._active_scan or self._path.is_active) and state in _SITE_STATES:
            return ControlOutput(ControllerState.SCANNING, self._motion.setpoint, steering.get_warning())
        return ControlOutput(state, self._motion.setpoint, steering.get_warning())

    def _end_goal(self, error: PclenavError) -> None:
        if self._path.is_active:
            self._path.cancel_goal()
            self.goal_error = error

    def _start_site_control(self, now_s: float) -> None:
        """Replace the scan by the follower or the aligner, at the current setpoint."""
        if site := self._scanned_site:
            setpoint = self._motion.setpoint
            self._steering = TissueFollower(self._mount, self._response, self._workspace, setpoint, now_s, site)
        else:
            self._start_aligner(now_s, is_prealigned=True)

    def _retract_or_raise(self, error: PclenavError, now_s: float) -> None:
        """Moving tissue would press on a probe that stops where it is, so there `error` waits for a retraction."""
        if not self.is_following:
            raise error
        if isinstance(self._steering, AreaScan):
            self._start_site_control(now_s)
        assert isinstance(self._steering, TissueFollower)
        self._steering.start_retraction(self._motion.setpoint, error, now_s)

    def _run_step(self, now_s: float) -> None:
        match self._steering:
            case Aligner():
                self._run_aligner(self._steering, now_s)
            case TissueFollower():
                self._run_follower(self._steering, now_s)
            case AreaScan() as scan:
                goal = scan.compute_goal(self._motion.setpoint, now_s)
                if scan.is_steering:
                    self._motion.step_toward(goal, now_s, is_following=True)
                else:
                    self._start_site_control(now_s)

    def _run_aligner(self, aligner: Aligner, now_s: float) -> None:
        setpoint = self._motion.setpoint
        has_moved = self._detector.is_moving or aligner.has_seen_motion
        if has_moved and self._config.follow_motion and self._can_touch_tissue:
            self._steering = TissueFollower(self._mount, self._response, self._workspace, setpoint, now_s)
            for fov_image, pose, time_s in self._detector.get_sharpest_images(_SEED_IMAGE_COUNT):
                self._steering.on_frame(TiltEstimate(fov_image=fov_image), pose, time_s)
            self._end_goal(_make_moving_tissue_error())
            return
        aligner.run_step(now_s)
        if not (scan := self._active_scan) or aligner.state not in _RESTING_STATES:
            return
        if not aligner.has_verified_gap:
            scan.end_scan(now_s, aligner.get_warning() or _make_no_contact_error())
            return
        observation, stddev = aligner.get_estimate(setpoint)
        scan.on_check(TissuePlane.from_observation(self._mount, setpoint, observation), stddev, now_s)
        if scan.is_active:
            self._steering = scan

    def _run_follower(self, follower: TissueFollower, now_s: float) -> None:
        if follower.is_tissue_still:
            self._detection_factor *= 2  # so that a slight tremor does not cause one check after another
            self._start_aligner(now_s, is_prealigned=True)
            return
        goal = follower.compute_goal(self._motion.setpoint, now_s)
        is_moving = self._motion.step_toward(goal, now_s, follower.needs_full_speed)
        if follower.failure and (not is_moving or now_s > follower.retraction_deadline_s):
            raise follower.failure
        if not (scan := self._active_scan) or not follower.has_resting_samples:
            return
        if error := follower.find_scan_error():
            scan.end_scan(now_s, error)
            return
        plane, stddev, site = follower.describe_site(self._motion.setpoint)
        scan.on_check(plane, stddev, now_s, site)
        if scan.is_active:
            self._steering = scan

    def _start_aligner(self, now_s: float, is_prealigned: bool) -> None:
        self._detector = MotionDetector(self._mount, self._response, self._detection_factor)
        self._steering = Aligner(
            self._mount,
            self._response,
            self._config,
            self._workspace,
            self._inputs,
            self._motion,
            self._path,
            now_s,
            is_prealigned,
        )


def _make_moving_tissue_error() -> PclenavError:
    return PclenavError(
        ErrorCode.TISSUE_MOVED,
        "The tissue moves, so the probe holds its site. Scan an area around it, stabilize the tissue, or arm again at "
        "the other site.",
    )


def _make_no_contact_error() -> PclenavError:
    return PclenavError(
        ErrorCode.NO_DEFOCUS,
        "No check has found the tissue's surface, so the scan cannot hold the gap. Check that pcle/field has images, "
        "and that max_depth_um lets the probe reach the tissue.",
    )
