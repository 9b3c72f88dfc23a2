"""An area scan: follows the planned path over the modeled surface, and then goes back over the holes."""

import math
from collections import deque
from itertools import product

import numpy as np

from pclenav_ros.control.config import ControllerConfig
from pclenav_ros.control.following.site_motion import STAGE_LATENCY_S, SiteMotion
from pclenav_ros.control.rig_response import RigResponse
from pclenav_ros.control.scanning.coverage import CoverageMap
from pclenav_ros.control.scanning.pattern import Path, plan_waypoints
from pclenav_ros.control.scanning.request import ScanProgress, ScanRequest
from pclenav_ros.control.scanning.slip_estimator import SlipEstimator
from pclenav_ros.control.scanning.surface_estimator import SurfaceEstimator
from pclenav_ros.control.tissue_plane import TissuePlane
from pclenav_ros.errors import ErrorCode, PclenavError
from pclenav_ros.geometry.transforms import Array, compute_rotation_angle, normalize_vectors, transform_points
from pclenav_ros.robot.probe_geometry import ProbeMount, make_pose_about_tip
from pclenav_ros.robot.safety_monitor import WorkspaceLimits
from pclenav_ros.robot.setpoint_interpolator import MAX_STEP_PERIOD_S
from pclenav_ros.tilt.estimate import TiltEstimate

_STEP_PER_FRAME = 0.58  # radii of the field
_MOVING_STEP_PER_FRAME = 0.4  # leaves speed for the tissue's motion, and more breaths for the mean surface
_INITIAL_FRAME_PERIOD_S = 1 / 12
_DITHER_AMPLITUDE = 0.2  # depths of focus
_MIN_MOVING_DITHER_UM = 10.0  # well above the pulse
_DITHER_PERIOD_S = 0.36
_MAX_LAG_UM = 80.0  # of the setpoint behind the path, which slows down from half of either limit and stops at it
_MAX_LAG_DEG = 0.8
# A frame counts as in range with a margin to the working range, since its tilt and gap are estimates.
_MAX_TILT_DEG = 1.25
_MAX_GAP_ERROR_UM = 28.0
_MAX_MOVING_GAP_ERROR_UM = 21.0
_MIN_CHECK_STDDEV_DEG = 0.55  # a rare check errs by several times its stated standard deviation
_MIN_CLEARANCE_UM = 16.0  # of the oscillation on still tissue, for the errors of the surface model
_BRAKING_S = 0.04
_BLIND_TIMEOUT_S = 1.0
_COMPLETE_FRACTION = 0.993
_MAX_UNPRODUCTIVE_CHECK_COUNT = 3
_MAX_REVISIT_COUNT = 2
_MAX_DEPTH_SHORTFALL_UM = 20.0
_EXCURSION_MARGIN_UM = 100.0  # for slip and curvature


class AreaScan:
    """The scan's frame has its origin at the tip, and the image's axes, as they are at `pose`. Its unit is micrometers.

    The caller calls `compute_goal` while `is_steering`, and then makes a check, unless the scan has ended.
    """

    def __init__(
        self,
        request: ScanRequest,
        mount: ProbeMount,
        response: RigResponse,
        config: ControllerConfig,
        workspace: WorkspaceLimits,
        pose: Array,
        now_s: float,
    ) -> None:
        """Raises EXCURSION_LIMIT or DEPTH_LIMIT if the rectangle does not fit in the workspace."""
        self._mount = mount
        self._response = response
        self._workspace = workspace
        self._max_speed_um_s = config.scan_mm_s * 1000
        self._origin_m = transform_points(pose, mount.tip_m)
        self._axes = mount.axes @ pose[:3, :3].T
        size_um = 1000 * np.array([request.width_mm, request.height_mm])
        waypoints_um = plan_waypoints(size_um, response.radius_um, config.scan_overlap, request.pattern)
        self._half_spans_um = np.abs(waypoints_um).max(0)
        self._check_workspace(pose)
        self._area_mm2 = request.width_mm * request.height_mm
        self._path = Path(np.zeros(2), waypoints_um)
        self._surface = SurfaceEstimator(size_um, response)
        self._slip = SlipEstimator(response.radius_um)
        self._coverage = CoverageMap(size_um, response.radius_um)
        # Of each usable frame: its position on the tissue, the tip's position, the probe face's slopes, and on
        # moving tissue its gap.
        self._frames: list[Array] = []
        self._frame_count = 0
        self._in_range_count = 0
        self._frame_period_s = _INITIAL_FRAME_PERIOD_S
        self._last_frame_s = -math.inf
        self._last_evidence_s = now_s  # of the last valid frame or check
        self._check_frame_counts: deque[int] = deque(maxlen=_MAX_UNPRODUCTIVE_CHECK_COUNT + 1)  # in range so far
        self._revisit_count = 0
        self._start_s = now_s
        self._now_s = now_s
        self._last_advance_s = now_s
        self._path_end_s = math.inf
        self._error: PclenavError | None = None
        self.is_active = True
        self.needs_check = True

    @property
    def progress(self) -> ScanProgress:
        covered_fraction = self._coverage.covered_fraction
        return ScanProgress(
            is_active=self.is_active,
            path_fraction=1.0 if self._revisit_count else float(self._path.fraction),
            covered_fraction=covered_fraction,
            in_range_fraction=self._in_range_count / max(self._frame_count, 1),
            area_mm2=covered_fraction * self._area_mm2,
            seconds=self._now_s - self._start_s,
            error=self._error,
        )

    @property
    def site_motion(self) -> SiteMotion | None:
        """That of the last check, or None if the tissue was still."""
        return self._surface.motion.site if self._surface.motion else None

    @property
    def is_steering(self) -> bool:
        """False once the scan has ended or needs a check.

        On moving tissue it first holds its position until a frame from there arrives, which the follower starts from.
        """
        if self.is_active and not self.needs_check:
            return True
        return self._surface.motion is not None and self._last_frame_s < self._last_advance_s + _BRAKING_S

    def end_scan(self, now_s: float, error: PclenavError | None = None) -> None:
        self._recount_coverage()
        self._now_s = now_s
        self._error = error
        self.is_active = False

    def on_check(self, plane: TissuePlane, stddev: Array, now_s: float, site: SiteMotion | None = None) -> None:
        """`stddev` is of (tilt_x_deg, tilt_y_deg, gap_um). On moving tissue, `plane` is the mean surface of `site`."""
        point_um = self._locate_point(plane.point_m)
        surface = np.append(self._compute_slopes(plane.normal), point_um[2])
        slope_stddevs = np.radians(np.maximum(stddev[:2], _MIN_CHECK_STDDEV_DEG))
        self._surface.on_check(point_um[:2], surface, np.append(slope_stddevs, stddev[2]), site)
        self._now_s = now_s
        self._last_evidence_s = now_s
        self.needs_check = False
        self._check_frame_counts.append(self._in_range_count)
        if self._check_frame_counts.count(self._in_range_count) > _MAX_UNPRODUCTIVE_CHECK_COUNT:
            message = (
                f"The scan got no usable frame after {_MAX_UNPRODUCTIVE_CHECK_COUNT} checks in a row, each of which "
                "touches the tissue. Check the video, or scan tissue with more detail."
            )
            self.end_scan(now_s, PclenavError(ErrorCode.NO_PROGRESS, message))

    def on_frame(self, estimate: TiltEstimate, pose: Array, time_s: float) -> None:
        """`pose` and `time_s` are those of the exposure."""
        if time_s - self._last_frame_s < 1:
            self._frame_period_s += 0.2 * (time_s - self._last_frame_s - self._frame_period_s)
        self._last_frame_s = time_s
        self._frame_count += 1
        self.needs_check |= self._surface.needs_check(self._path.position_um, time_s)
        if not estimate.valid or estimate.fov_image is None:
            self.needs_check |= time_s - self._last_evidence_s > _BLIND_TIMEOUT_S
            return
        self._last_evidence_s = time_s
        tip_um = self._locate_point(transform_points(pose, self._mount.tip_m))
        position_um = self._slip.locate_frame(estimate.fov_image, tip_um[:2])
        observation, stddev = self._response.calibrate_estimate(estimate)
        slopes = self._compute_slopes(pose[:3, :3] @ self._mount.compute_tissue_normal(observation[:2]))
        weight = self._surface.add_slopes(tip_um[:2], slopes, np.radians(stddev[:2]))
        gap_um = math.nan
        if motion := self._surface.motion:
            retraction_um = self._compute_dither_um(time_s - STAGE_LATENCY_S)
            gap_um = motion.on_frame(estimate.fov_image, time_s, tip_um, retraction_um)
            if math.isnan(gap_um):
                return
            self._surface.add_moving_height(np.add(tip_um, [0, 0, gap_um]), self._frame_period_s)
            # Noisy gaps widen the commanded gap, and one that then reads in range by chance must not count as covered.
            commanded_um = self._compute_mean_gap_um() + retraction_um
            gap_um = max(gap_um, commanded_um, key=lambda value_um: abs(value_um - self._response.working_gap_um))
        else:
            self._surface.add_still_image(estimate.fov_image, tip_um, weight)
        if position_um is None or not self.is_active:
            return
        face_slopes = self._compute_slopes(pose[:3, :3] @ self._mount.forward)
        self._frames.append(np.r_[position_um, tip_um, face_slopes, gap_um])
        if self._are_in_range(self._frames[-1]):
            self._in_range_count += 1
            self._coverage.add_frame(position_um)

    def get_estimate(self, pose: Array) -> tuple[Array, Array]:
        """Return (tilt_x_deg, tilt_y_deg, gap_um) at `pose`, and their standard deviations."""
        position_um = self._locate_point(transform_points(pose, self._mount.tip_m))[:2]
        stddevs = self._surface.model.predict_stddevs(position_um)
        observation = self._make_plane(position_um).predict_observation(pose)
        if motion := self._surface.motion:  # the model has only the mean surface
            observation[2], stddevs[2] = motion.get_gap_estimate()
        return observation, np.append(np.degrees(stddevs[:2]), stddevs[2])

    def compute_goal(self, setpoint: Array, now_s: float) -> Array:
        """Advance along the path, as fast as `setpoint` keeps up, and return the pose for the new position."""
        gap_um = self._compute_mean_gap_um() + self._compute_dither_um(now_s)
        if motion := self._surface.motion:
            gap_um -= motion.predict_offset_um(now_s)  # now the gap to the mean surface
        goal = self._make_goal(setpoint, gap_um)
        if not self.is_active or self.needs_check:
            return goal
        lag_um = math.dist(*(transform_points(pose, self._mount.tip_m) for pose in (goal, setpoint))) * 1e6
        lag_deg = math.degrees(compute_rotation_angle(goal, setpoint))
        speed_factor = min(1.0, max(0.0, 2 - 2 * max(lag_um / _MAX_LAG_UM, lag_deg / _MAX_LAG_DEG)))
        # A slip adds to the step between two frames, which must still overlap.
        max_step = _MOVING_STEP_PER_FRAME if self._surface.motion else _STEP_PER_FRAME
        step_per_frame = np.clip(
            _STEP_PER_FRAME - self._slip.peak_change_um / self._response.radius_um, _STEP_PER_FRAME / 2, max_step
        )
        self._advance_path(now_s, float(step_per_frame), speed_factor)
        goal = self._make_goal(setpoint, gap_um)
        if self.is_active and (error := self._detect_depth_shortfall(goal)):
            self.end_scan(now_s, error)
        return goal

    def _advance_path(self, now_s: float, step_per_frame: float, speed_factor: float) -> None:
        speed_um_s = min(self._max_speed_um_s, step_per_frame * self._response.radius_um / self._frame_period_s)
        self._path.advance_position(speed_factor * speed_um_s * min(now_s - self._now_s, MAX_STEP_PERIOD_S))
        self._now_s = now_s
        if self._path.fraction < 1:
            self._last_advance_s = now_s
            return
        self._path_end_s = min(self._path_end_s, now_s)
        if self._last_frame_s < self._path_end_s:  # the last position's frame is still in transit
            return
        self._recount_coverage()
        if self._coverage.covered_fraction >= _COMPLETE_FRACTION or self._revisit_count == _MAX_REVISIT_COUNT:
            self.end_scan(now_s)
            return
        revisits_um = self._coverage.plan_revisits(self._path.position_um)
        self._path = Path(self._path.position_um, revisits_um.clip(-self._half_spans_um, self._half_spans_um))
        self._path_end_s = math.inf
        self._revisit_count += 1

    def _recount_coverage(self) -> None:
        """Judge every frame again, since the surface is known better now than when it was taken."""
        frames = np.reshape(self._frames, (-1, 8))
        positions_um = frames[self._are_in_range(frames), :2]
        self._in_range_count = len(positions_um)
        self._coverage.clear()
        for position_um in positions_um:
            self._coverage.add_frame(position_um)

    def _are_in_range(self, frames: Array) -> Array:
        surfaces = self._surface.model.predict_surface(frames[..., 2:4])
        tilts_deg = np.degrees(np.linalg.norm(surfaces[..., :2] - frames[..., 5:7], axis=-1))
        gaps_um = np.where(np.isnan(frames[..., 7]), surfaces[..., 2] - frames[..., 4], frames[..., 7])
        max_errors_um = np.where(np.isnan(frames[..., 7]), _MAX_GAP_ERROR_UM, _MAX_MOVING_GAP_ERROR_UM)
        return (tilts_deg <= _MAX_TILT_DEG) & (np.abs(gaps_um - self._response.working_gap_um) <= max_errors_um)

    @property
    def _dither_amplitude_um(self) -> float:
        min_amplitude_um = _MIN_MOVING_DITHER_UM if self._surface.motion else 0.0
        return max(_DITHER_AMPLITUDE * self._response.depth_of_focus_um, min_amplitude_um)

    def _compute_dither_um(self, time_s: float) -> float:
        return self._dither_amplitude_um * math.sin(2 * math.pi * (time_s - self._start_s) / _DITHER_PERIOD_S)

    def _compute_mean_gap_um(self) -> float:
        """Return the working gap, widened so that the oscillation stays clear of the tissue."""
        gap_um = self._response.working_gap_um
        if motion := self._surface.motion:
            return max(gap_um, motion.min_gap_um + self._dither_amplitude_um)
        return min(max(gap_um, _MIN_CLEARANCE_UM + self._dither_amplitude_um), gap_um + _MAX_GAP_ERROR_UM / 2)

    def _make_goal(self, setpoint: Array, gap_um: float) -> Array:
        plane = self._make_plane(self._path.position_um + self._slip.slip_um)
        rotation = self._mount.compute_alignment_rotation(plane.predict_observation(setpoint)[:2])
        orientation = self._mount.offset_pose(setpoint, rotation)[:3, :3]
        return make_pose_about_tip(orientation, self._mount.tip_m, plane.point_m - self._axes[2] * gap_um * 1e-6)

    def _make_plane(self, position_um: Array) -> TissuePlane:
        surface = self._surface.model.predict_surface(position_um)
        point_m = self._origin_m + np.append(position_um, surface[2]) @ self._axes * 1e-6
        return TissuePlane(self._mount, point_m, normalize_vectors(np.append(-surface[:2], 1) @ self._axes))

    def _locate_point(self, point_m: Array) -> Array:
        return self._axes @ (point_m - self._origin_m) * 1e6

    def _compute_slopes(self, normal: Array) -> Array:
        x, y, z = self._axes @ normal
        return np.array([-x / z, -y / z])

    def _check_workspace(self, pose: Array) -> None:
        limits = self._workspace.limits
        corners_m = np.array(list(product((-1, 1), repeat=2))) * self._half_spans_um @ self._axes[:2] * 1e-6
        distances_m = np.linalg.norm(self._origin_m + corners_m - self._workspace.arming_tip_m, axis=1)
        if (excursion_um := distances_m.max() * 1e6 + _EXCURSION_MARGIN_UM) > limits.max_excursion_um:
            raise PclenavError(
                ErrorCode.EXCURSION_LIMIT,
                f"The scan needs a max_excursion_um of {excursion_um:.0f}, and it is {limits.max_excursion_um:g}; "
                "scan a smaller area, or raise the driver's limit.",
            )
        deepest = pose.copy()
        deepest[:3, 3] += corners_m[np.argmax(corners_m @ self._workspace.forward)]
        if error := self._detect_depth_shortfall(deepest):
            raise error

    def _detect_depth_shortfall(self, pose: Array) -> PclenavError | None:
        shortfall_um = -self._workspace.compute_remaining_depth_um(pose)
        if shortfall_um <= _MAX_DEPTH_SHORTFALL_UM:
            return None
        max_depth_um = self._workspace.limits.max_depth_um
        return PclenavError(
            ErrorCode.DEPTH_LIMIT,
            f"The scan needs a max_depth_um of at least {max_depth_um + shortfall_um:.0f}, and it is {max_depth_um:g}; "
            "mount the probe closer to perpendicular, scan a smaller area, or raise the driver's limit.",
        )
