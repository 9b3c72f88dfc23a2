"""The check: tilt and gap from frames of one site at several gaps. It uses no trained weights.

One frame cannot distinguish tilt from tissue that is dimmer on one side. In contact the signal no longer depends on
the gap, so a frame there shows the texture without the tilt. A check acquires levels: two frames at one gap, with a
small known rotation between them that shows whether the signal still depends on the gap. The probe approaches by one
short step after each level, and only while it does.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from pclenav_ros.control.check_frame import CheckFrame
from pclenav_ros.control.plane_fit import PlaneFit, fit_plane
from pclenav_ros.control.rig_response import RigResponse
from pclenav_ros.errors import ErrorCode, PclenavError
from pclenav_ros.geometry.transforms import Array
from pclenav_ros.microscopy.defocus import measure_added_blur
from pclenav_ros.microscopy.image_shift import estimate_image_shift, extract_texture

FRAMES_PER_LEVEL = 2
_MAX_APPROACH_STEP_UM = 8.0  # bounds the indentation, since the level before it was not yet pressed in
_MIN_APPROACH_STEP_UM = 4.0
_CLEAR_DEPTH_MARGIN_UM = 10.0
_MAX_RETRACTION_COUNT = 3
# Falloffs are for one depth of focus. Clear of the tissue they are about 0.6.
_MIN_FALLOFF = 0.15
_MIN_FIRST_FALLOFF = 0.25  # for an approach without a farther level to compare with
_MIN_FALLOFF_SIGNIFICANCE = 2.0  # standard deviations
# Fractions of the steepest falloff.
_APPROACH_TARGET_FRACTION = 0.2
_CONTACT_FRACTION = 0.45  # the approach ends below it
_FULL_CONTACT_FRACTION = 0.3  # above this, an imprecise tilt is worth one more short step
_MAX_EARLY_STDDEV_DEG = 0.35
_SHOULDER_FRACTION = 0.75
_CONTACT_EXTRAPOLATION = 0.7  # beyond the contact fraction, in distances from there to the shoulder
_CONTACT_STDDEV = 0.08  # depths of focus
_MIN_CONTACT_STDDEV_UM = 1.5
_TILT_SHRINKAGE = 0.95  # the smoothness prior on the falloff inflates the fitted tilt
_RELATIVE_TILT_STDDEV = 0.05
_PROFILE_STEP_UM = 0.5
_MAX_SHIFT_PX = 2.5
_MIN_SHIFT_CORRELATION = 0.3  # below it the image has too little detail to show a shift
_MAX_FRAME_GAP_CHANGE = 0.4  # depths of focus, between the frames of a level
_MIN_MOTION_BLUR_PX2 = 0.5


@dataclass(frozen=True, eq=False)
class CheckRequest:
    frames: tuple[CheckFrame, ...]  # in the order of their acquisition
    min_gap_offset_um: float  # the limit of the approach
    clear_depth_um: float  # an advance that an earlier check showed not to press into the tissue
    response: RigResponse


@dataclass(frozen=True)
class NextLevel:
    gap_offset_um: float


@dataclass(frozen=True, eq=False)
class CheckResult:
    observation: Array  # (tilt_x_deg, tilt_y_deg, gap_um) at the start of the check; the gap is NaN without contact
    stddev: Array
    clear_depth_um: float  # the advance from the start that the check showed not to press into the tissue


type CheckOutcome = NextLevel | CheckResult | PclenavError


class FalloffProfile:
    """The fitted falloff over the gaps that the center of the probe has visited."""

    def __init__(self, fit: PlaneFit, frames: Sequence[CheckFrame]) -> None:
        visited_um = [frame.gap_offset_um for frame in frames]
        self.offsets_um = np.arange(min(visited_um), max(visited_um) + _PROFILE_STEP_UM, _PROFILE_STEP_UM)
        self.falloffs, stddevs = fit.interpolate_falloffs(self.offsets_um)
        self.is_significant = self.falloffs > _MIN_FALLOFF_SIGNIFICANCE * stddevs
        self.steepest = float(np.max(self.falloffs * self.is_significant))

    @property
    def responds_to_gap(self) -> bool:
        return self.steepest >= _MIN_FALLOFF

    @property
    def has_contact(self) -> bool:
        """Whether the falloff in the nearest fifth of the gaps is small against that in the farther half."""
        count = len(self.falloffs)
        return bool(self.falloffs[: count // 5 + 1].mean() < _CONTACT_FRACTION * self.falloffs[count // 2 :].mean())

    def find_nearest_offset_um(self, fraction: float) -> float:
        """Return the smallest gap offset at which the falloff reaches `fraction` of the steepest."""
        return float(self.offsets_um[np.argmax(self.falloffs >= fraction * self.steepest)])


def fit_frames(frames: Sequence[CheckFrame], response: RigResponse) -> PlaneFit:
    return fit_plane([frame.pair_with_previous for frame in frames[1:]], response.radius_um, response.depth_of_focus_um)


def evaluate_check(request: CheckRequest) -> CheckOutcome:
    """Return the next level to acquire, or the result, or why there is none."""
    response = request.response
    if error := _detect_lateral_motion(request.frames) or _detect_axial_motion(request.frames, response):
        return error
    fit = fit_frames(request.frames, response)
    profile = FalloffProfile(fit, request.frames)
    level_count = len(request.frames) // FRAMES_PER_LEVEL
    retraction = NextLevel(profile.offsets_um[-1] + response.check_retreat_um)
    if profile.steepest < (_MIN_FIRST_FALLOFF if level_count == 1 else _MIN_FALLOFF):
        return retraction if level_count <= _MAX_RETRACTION_COUNT else _make_no_defocus_error(profile)

    nearest_um = float(profile.offsets_um[0])
    if contact_depth_um := profile.find_nearest_offset_um(_CONTACT_FRACTION) - nearest_um:
        step_um = _MIN_APPROACH_STEP_UM
        is_imprecise = fit.tilt_stddev_deg > _MAX_EARLY_STDDEV_DEG
        is_responding = profile.is_significant[0] and profile.falloffs[0] >= _FULL_CONTACT_FRACTION * profile.steepest
        can_approach = contact_depth_um < step_um and nearest_um - step_um >= request.min_gap_offset_um
        if is_imprecise and is_responding and can_approach:
            return NextLevel(nearest_um - step_um)
        return _make_result(fit, profile, *_locate_contact(profile, response))
    step_um = max(_choose_approach_step_um(fit, profile), nearest_um + request.clear_depth_um - _CLEAR_DEPTH_MARGIN_UM)
    step_um = min(step_um, nearest_um - request.min_gap_offset_um)
    if profile.is_significant[0] and step_um >= _MIN_APPROACH_STEP_UM:
        return NextLevel(nearest_um - step_um)
    if profile.falloffs[0] < _SHOULDER_FRACTION * profile.steepest:
        return _make_result(fit, profile, *_locate_contact(profile, response))
    return retraction if level_count == 1 else _make_result(fit, profile, math.nan, math.nan)


def _choose_approach_step_um(fit: PlaneFit, profile: FalloffProfile) -> float:
    """Return a full step, unless the near side of a tilted field of view already shows contact within one."""
    steps_um = np.arange(_MIN_APPROACH_STEP_UM, _MAX_APPROACH_STEP_UM, _PROFILE_STEP_UM)
    falloffs, _ = fit.interpolate_falloffs(profile.offsets_um[0] - steps_um)
    return float(min(steps_um[falloffs < _APPROACH_TARGET_FRACTION * profile.steepest], default=_MAX_APPROACH_STEP_UM))


def _locate_contact(profile: FalloffProfile, response: RigResponse) -> tuple[float, float]:
    """Return the gap at the start of the check and its standard deviation, from where the falloff vanishes."""
    threshold_um = profile.find_nearest_offset_um(_CONTACT_FRACTION)
    width_um = profile.find_nearest_offset_um(_SHOULDER_FRACTION) - threshold_um
    stddev_um = math.hypot(_CONTACT_STDDEV * response.depth_of_focus_um, _MIN_CONTACT_STDDEV_UM, width_um / 5)
    return _CONTACT_EXTRAPOLATION * width_um - threshold_um, stddev_um


def _make_result(fit: PlaneFit, profile: FalloffProfile, gap_um: float, gap_stddev_um: float) -> CheckResult:
    tilt_stddev_deg = math.hypot(fit.tilt_stddev_deg, _RELATIVE_TILT_STDDEV * math.hypot(*fit.tilt_deg))
    stddev = np.array([tilt_stddev_deg, tilt_stddev_deg, gap_stddev_um])
    return CheckResult(
        np.append(_TILT_SHRINKAGE * fit.tilt_deg, gap_um), stddev, float(np.fmin(-profile.offsets_um[0], gap_um))
    )


def _detect_lateral_motion(frames: Sequence[CheckFrame]) -> PclenavError | None:
    shift = estimate_image_shift(extract_texture(frames[0].fov_image), extract_texture(frames[-1].fov_image))
    shift_px = math.hypot(*shift.shift_px)
    if shift_px <= _MAX_SHIFT_PX or shift.correlation < _MIN_SHIFT_CORRELATION:
        return None
    return PclenavError(
        ErrorCode.TISSUE_MOVED,
        f"During the check the image shifted by {shift_px:.1f} px (maximum {_MAX_SHIFT_PX}). Stabilize the tissue.",
    )


def _detect_axial_motion(frames: Sequence[CheckFrame], response: RigResponse) -> PclenavError | None:
    first, second = (response.calibrate_estimate(frame.estimate)[0] for frame in frames[-FRAMES_PER_LEVEL:])
    max_change_um = _MAX_FRAME_GAP_CHANGE * response.depth_of_focus_um
    change_um = second[2] - first[2]
    if len(frames) == FRAMES_PER_LEVEL or not abs(change_um) > max_change_um:  # also if either gap is unknown
        return None
    # On uneven tissue the dither alone can change the estimated gap, so the blur must confirm the motion.
    added_blur_px2 = measure_added_blur(*(frame.fov_image for frame in frames[-3:]))
    if added_blur_px2 * np.sign(change_um) < _MIN_MOTION_BLUR_PX2:
        return None
    return PclenavError(
        ErrorCode.TISSUE_MOVED,
        f"With the tip at rest the estimated gap changed from {first[2]:.0f} to {second[2]:.0f} um (maximum change "
        f"{max_change_um:.0f}). Stabilize the tissue.",
    )


def _make_no_defocus_error(profile: FalloffProfile) -> PclenavError:
    return PclenavError(
        ErrorCode.NO_DEFOCUS,
        f"Over a retraction of {np.ptp(profile.offsets_um):.0f} um the image does not respond to the gap (falloff "
        f"{profile.steepest:.2f}, minimum {_MIN_FALLOFF}), so the probe does not approach. It may be pressing into the "
        "tissue. Otherwise use tissue with more stain, and check probe_axis.",
    )
