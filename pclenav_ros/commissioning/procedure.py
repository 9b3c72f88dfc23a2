"""Commissioning: measure a rig, then show that the controller converges on it."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from pclenav_ros.commissioning.camera_calibration import calibrate_camera, measure_tip_error_mm
from pclenav_ros.commissioning.focus_sweep import assume_depth_of_focus, sweep_through_focus
from pclenav_ros.commissioning.frame_calibration import calibrate_single_frames
from pclenav_ros.commissioning.record import CommissioningRecord, correct_tip
from pclenav_ros.commissioning.session import RobotSession
from pclenav_ros.commissioning.site_survey import (
    AlignedSite,
    SiteSurvey,
    align_by_checks,
    compute_max_travel_m,
    survey_site,
    travel_along_plane,
)
from pclenav_ros.control.rig_response import RigResponse
from pclenav_ros.control.states import ControllerState
from pclenav_ros.errors import ErrorCode, PclenavError
from pclenav_ros.progress import ProgressCallback, ignore_progress
from pclenav_ros.robot.probe_geometry import ProbeMount

TRIAL_TILT_DEG = 3.0
MAX_TIP_ERROR_MM = 0.2  # it displaces the tip by 35 um in a rotation of 10 degrees
_SITE_POSITIONS = ((0.0, 0.0), (1.0, 0.0), (0.5, 0.87))  # in site spacings, toward the image's right and bottom
_SAME_SITE_DISTANCE_M = 20e-6
_REQUIRED_TRIAL_COUNT = 2
_TRIAL_TIMEOUT_S = 10.0
_MAX_TRIAL_ERROR_DEG = 1.0
_MEASUREMENT_ERROR_CODES = (
    ErrorCode.COMMISSIONING_FAILED,
    ErrorCode.TISSUE_MOVED,
    ErrorCode.NO_DEFOCUS,
    ErrorCode.NO_PROGRESS,
    ErrorCode.INVALID_TILT,
)


def commission_rig(
    session: RobotSession, rig: str, model_sha256: str, on_progress: ProgressCallback = ignore_progress
) -> CommissioningRecord:
    """Return the record, which has a `fault` if a measurement failed. Errors of the robot or the video are raised."""
    start_s = session.now_s
    results: dict[str, Any] = {}
    try:
        site, response = calibrate_rig(session, results, on_progress)
        surveys = _survey_sites(session, site, response, on_progress)
        response = session.compute_in_background(calibrate_single_frames, surveys, response)
        _run_trials(session, [survey.site for survey in surveys], response, results, on_progress)
        _return_to_site(session, site, response)
        results["response"] = response
    except PclenavError as error:
        if error.code not in _MEASUREMENT_ERROR_CODES:
            raise
        results["fault"] = error.message
    on_progress(1, "")
    return CommissioningRecord(rig=rig, model_sha256=model_sha256, seconds=round(session.now_s - start_s, 1), **results)


def calibrate_rig(
    session: RobotSession, results: dict[str, Any], on_progress: ProgressCallback
) -> tuple[AlignedSite, RigResponse]:
    """Measure everything that does not depend on the single-frame model, and end aligned at the working gap.

    The fields of the record are added to `results` as they are measured.
    """
    on_progress(0, "camera")
    camera = calibrate_camera(session, session.workspace.probe)
    response = RigResponse(radius_um=camera.radius_um, video_delay_s=camera.video_delay_s, blur_per_um=None)
    results["mount"] = camera.mount
    session.apply_calibration(camera.mount, response)

    on_progress(0.08, "tip")
    results["tip_error_mm"] = tuple(measure_tip_error_mm(session, camera).round(3).tolist())
    mount = correct_tip(camera.mount, results["tip_error_mm"])
    _check_tip_error(math.hypot(*results["tip_error_mm"]), mount)
    session.apply_calibration(mount, response)

    on_progress(0.2, "focus")
    response = assume_depth_of_focus(response)
    site = align_by_checks(session, mount, response)
    response = sweep_through_focus(session, site, response)
    session.move_to(site.plane.compute_pose(site.pose, np.array([0, 0, response.working_gap_um])))
    return replace(site, pose=session.setpoint), response


def _check_tip_error(error_mm: float, corrected_mount: ProbeMount) -> None:
    if error_mm > MAX_TIP_ERROR_MM:
        raise PclenavError(
            ErrorCode.COMMISSIONING_FAILED,
            f"Rotations shift the image as if the tip were {error_mm:.2f} mm from tip_mm (maximum {MAX_TIP_ERROR_MM}): "
            f"set tip_mm to {np.round(corrected_mount.tip_mm, 2).tolist()}, and commission again.",
        )


def _survey_sites(
    session: RobotSession, first_site: AlignedSite, response: RigResponse, on_progress: ProgressCallback
) -> list[SiteSurvey]:
    mount = first_site.plane.mount
    spacing_m = compute_max_travel_m(session)
    image_axes = mount.axes[:2] @ session.setpoint[:3, :3].T
    on_progress(0.4, "site 1")
    surveys = [survey_site(session, first_site, response)]
    for offset in np.diff(_SITE_POSITIONS, axis=0):
        on_progress(0.33 + 0.14 * len(surveys), f"site {len(surveys) + 1}")
        travel_along_plane(session, surveys[-1].site.plane, response, spacing_m * offset @ image_axes)
        surveys.append(survey_site(session, align_by_checks(session, mount, response), response))
    return surveys


def _run_trials(
    session: RobotSession,
    sites: list[AlignedSite],
    response: RigResponse,
    results: dict[str, Any],
    on_progress: ProgressCallback,
) -> None:
    """Run the controller from a known tilt at one site after another, until enough trials end on the site's plane."""
    outcomes = []
    converged_count = 0
    for index, site in enumerate(reversed(sites)):
        on_progress(0.74 + 0.08 * index, f"trial {index + 1}")
        state, error_deg = _run_trial(session, site, response, azimuth_rad=2 * math.pi * (index + 0.4) / len(sites))
        results["trial_errors_deg"] = (*results.get("trial_errors_deg", ()), round(error_deg, 2))
        outcomes.append(f"{state.value} at {error_deg:.1f} deg")
        converged_count += state is ControllerState.ALIGNED and error_deg <= _MAX_TRIAL_ERROR_DEG
        if converged_count == _REQUIRED_TRIAL_COUNT:
            return
    raise PclenavError(
        ErrorCode.COMMISSIONING_FAILED,
        f"The controller does not converge on this rig: from {TRIAL_TILT_DEG:g} deg it ended {', '.join(outcomes)} "
        f"({_REQUIRED_TRIAL_COUNT} trials must end aligned within {_MAX_TRIAL_ERROR_DEG:g} deg). Use a still, flat "
        "sample with more detail.",
    )


def _run_trial(
    session: RobotSession, site: AlignedSite, response: RigResponse, azimuth_rad: float
) -> tuple[ControllerState, float]:
    """Return the controller's final state, and its final tilt in degrees relative to the site's plane."""
    mount = site.plane.mount
    start_tilt_deg = TRIAL_TILT_DEG * np.array([math.cos(azimuth_rad), math.sin(azimuth_rad)])
    _return_to_site(session, site, response)
    session.move_to(mount.offset_pose(site.pose, mount.compute_alignment_rotation(start_tilt_deg)))
    output = session.run_controller(mount, response, _TRIAL_TIMEOUT_S)
    return output.state, math.hypot(*site.plane.predict_observation(session.setpoint)[:2])


def _return_to_site(session: RobotSession, site: AlignedSite, response: RigResponse) -> None:
    offset_m = session.workspace.locate_tip(site.pose) - session.workspace.locate_tip(session.setpoint)
    if np.linalg.norm(np.cross(offset_m, site.plane.normal)) > _SAME_SITE_DISTANCE_M:
        travel_along_plane(session, site.plane, response, offset_m)
    session.move_to(site.pose)
