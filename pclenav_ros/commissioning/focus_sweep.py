"""The through-focus sweep: the depth of focus, the working gap, and the retraction of a check."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.integrate import cumulative_trapezoid

from pclenav_ros.commissioning.session import RobotSession
from pclenav_ros.commissioning.site_survey import AlignedSite
from pclenav_ros.control.check import FRAMES_PER_LEVEL, fit_frames
from pclenav_ros.control.check_frame import CheckFrame
from pclenav_ros.control.check_sequence import CheckPlan
from pclenav_ros.control.rig_response import RigResponse
from pclenav_ros.geometry.transforms import Array
from pclenav_ros.microscopy.defocus import measure_added_blur

_ASSUMED_DEPTH_PER_RADIUS = 0.18  # the middle of the range of clinical probes
_FIRST_RETRACTION_UM = 12.0  # short, because with probe_axis reversed each retraction advances into the sample
_SWEEP_GAPS = (0.1, 0.27, 0.5, 0.75, 1.05, 1.4, 1.8, 2.3)  # assumed depths of focus
_VISIBLE_FALLOFF_FRACTION = 0.82  # of the true falloff; background light and the viewer's gamma hide the remainder
_MIN_WORKING_GAP = 0.45  # depths of focus; a margin for the tissue's relief and for the error of the gap
_MIN_WORKING_GAP_UM = 10.0
_CHECK_RETRACTION_RANGE = (0.4, 0.9)  # depths of focus
_MIN_SHARPENING_PX2 = 0.15  # for a larger gap to count as sharper


def assume_depth_of_focus(response: RigResponse) -> RigResponse:
    """Return `response` with provisional gaps that follow from the size of the field of view."""
    depth_of_focus_um = _ASSUMED_DEPTH_PER_RADIUS * response.radius_um
    changes = {
        "depth_of_focus_um": depth_of_focus_um,
        "working_gap_um": max(_MIN_WORKING_GAP * depth_of_focus_um, _MIN_WORKING_GAP_UM),
        "check_retreat_um": _FIRST_RETRACTION_UM,
    }
    return response.model_copy(update=changes)


def sweep_through_focus(session: RobotSession, site: AlignedSite, response: RigResponse) -> RigResponse:
    """Acquire levels from contact outward until the signal has halved. Returns `response` with the gaps they give."""
    start_gap_um = site.plane.predict_observation(site.pose)[2]
    plan = CheckPlan(site.plane.mount, response, session.workspace, site.pose)
    for relative_gap in _SWEEP_GAPS:
        session.acquire_level(plan, relative_gap * response.depth_of_focus_um - start_gap_um)
        curve = session.compute_in_background(_fit_focus_curve, plan.frames, start_gap_um, response)
        if curve.log_attenuations[-1] >= math.log(2):
            break
    return session.compute_in_background(_select_gaps, plan.frames, start_gap_um, curve, response)


@dataclass(frozen=True, eq=False)
class _FocusCurve:
    gaps_um: Array
    falloffs_per_um: Array
    log_attenuations: Array  # of the signal, relative to that in contact; never decreasing


def _fit_focus_curve(frames: Sequence[CheckFrame], start_gap_um: float, response: RigResponse) -> _FocusCurve:
    gaps_um = np.linspace(0, start_gap_um + frames[-1].gap_offset_um)
    falloffs, _ = fit_frames(frames, response).interpolate_falloffs(gaps_um - start_gap_um)
    falloffs_per_um = falloffs / response.depth_of_focus_um / _VISIBLE_FALLOFF_FRACTION
    log_attenuations = cumulative_trapezoid(falloffs_per_um, gaps_um, initial=0)
    return _FocusCurve(gaps_um, falloffs_per_um, np.maximum.accumulate(log_attenuations))


def _select_gaps(
    frames: Sequence[CheckFrame], start_gap_um: float, curve: _FocusCurve, response: RigResponse
) -> RigResponse:
    """Work at the sharpest gap, if it leaves enough clearance, and let a check retract to the steepest falloff."""
    depth_of_focus_um = float(np.interp(math.log(2), curve.log_attenuations, curve.gaps_um))
    reference, baseline = (frame.fov_image for frame in frames[:FRAMES_PER_LEVEL])
    level_frames = frames[1::FRAMES_PER_LEVEL]
    gaps_um = np.array([start_gap_um + frame.gap_offset_um for frame in level_frames])
    blurs_px2 = np.array([measure_added_blur(reference, baseline, frame.fov_image) for frame in level_frames])
    sharpest_gap_um = gaps_um[np.argmin(blurs_px2)] if blurs_px2.min() < -_MIN_SHARPENING_PX2 else 0.0
    working_gap_um = np.clip(sharpest_gap_um, _MIN_WORKING_GAP * depth_of_focus_um, depth_of_focus_um)
    steepest_gap_um = curve.gaps_um[np.argmax(curve.falloffs_per_um)]
    squared_blur_per_um = blurs_px2[-1] / gaps_um[-1] ** 2
    changes = {
        "depth_of_focus_um": depth_of_focus_um,
        "working_gap_um": max(float(working_gap_um), _MIN_WORKING_GAP_UM),
        "check_retreat_um": float(np.clip(steepest_gap_um, *np.multiply(_CHECK_RETRACTION_RANGE, depth_of_focus_um))),
        "blur_per_um": math.sqrt(squared_blur_per_um) if squared_blur_per_um > 0 else None,
    }
    return response.model_copy(update=changes)
