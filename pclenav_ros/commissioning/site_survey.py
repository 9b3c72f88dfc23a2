"""Aligns the probe at a site by checks alone, which needs no tilt model, and samples single frames there."""

import math
from dataclasses import dataclass

import numpy as np

from pclenav_ros.commissioning.session import RobotSession
from pclenav_ros.control.check_sequence import CheckPlan
from pclenav_ros.control.rig_response import RigResponse
from pclenav_ros.control.tissue_plane import TissuePlane
from pclenav_ros.control.verification import SiteVerification
from pclenav_ros.errors import ErrorCode, PclenavError
from pclenav_ros.geometry.transforms import Array, make_transform
from pclenav_ros.robot.probe_geometry import ProbeMount
from pclenav_ros.tilt.estimate import TiltEstimate

MAX_TRAVEL_UM = 330.0  # along the tissue, between two measurements of its plane
_MAX_EXCURSION_FRACTION = 0.66
_TRAVEL_CLEARANCE = 0.3  # depths of focus above the working gap
_SURVEY_TILTS_DEG = ((1.5, 0.0), (0.0, 1.5), (-1.5, 0.0), (0.0, -1.5))
_SURVEY_RETRACTION = 0.6  # depths of focus


@dataclass(frozen=True, eq=False)
class AlignedSite:
    plane: TissuePlane
    pose: Array  # perpendicular to the plane, at the working gap
    is_verified: bool  # whether the checks would support the state `aligned`


@dataclass(frozen=True, eq=False)
class SiteSurvey:
    site: AlignedSite
    near_frames: list[tuple[Array, TiltEstimate]]  # each with its pose, at the working gap
    far_frames: list[tuple[Array, TiltEstimate]]


def align_by_checks(session: RobotSession, mount: ProbeMount, response: RigResponse) -> AlignedSite:
    """Alternate checks and corrections, and end at the working gap. Raises the error of a last check that failed."""
    verification = SiteVerification()
    clear_depth_um = 0.0
    while verification.needs_check:
        pose = session.setpoint
        plan = CheckPlan(mount, response, session.workspace, pose, clear_depth_um)
        outcome = verification.record_outcome(session.run_check(plan))
        if isinstance(outcome, PclenavError):
            clear_depth_um = 0.0
            continue
        if math.isnan(outcome.observation[2]):
            raise PclenavError(
                ErrorCode.NO_DEFOCUS,
                f"An approach of {outcome.clear_depth_um:.0f} um did not find the tissue's surface. Start in focus; if "
                "max_depth_um is used up, call smarpod/reset_depth.",
            )
        plane = TissuePlane.from_observation(mount, pose, outcome.observation)
        session.move_to(plane.compute_pose(pose, np.array([0, 0, response.working_gap_um])))
        clear_depth_um = outcome.clear_depth_um - outcome.observation[2] + response.working_gap_um
    if verification.error:
        raise verification.error
    return AlignedSite(plane, session.setpoint, verification.is_aligned)


def survey_site(session: RobotSession, site: AlignedSite, response: RigResponse) -> SiteSurvey:
    """Acquire frames at four tilts about the site's pose and at one larger gap, and return to that pose."""
    mount = site.plane.mount
    near_poses = [
        mount.offset_pose(site.pose, mount.compute_alignment_rotation(np.array(tilt_deg)))
        for tilt_deg in _SURVEY_TILTS_DEG
    ]
    near_frames = [(pose, frame) for pose in near_poses for frame in session.acquire_frames(pose)]
    far_pose = mount.retract_pose(site.pose, _SURVEY_RETRACTION * response.depth_of_focus_um)
    far_frames = [(far_pose, frame) for frame in session.acquire_frames(far_pose)]
    session.move_to(site.pose)
    return SiteSurvey(site, near_frames, far_frames)


def compute_max_travel_m(session: RobotSession) -> float:
    return 1e-6 * min(MAX_TRAVEL_UM, _MAX_EXCURSION_FRACTION * session.workspace.limits.max_excursion_um)


def travel_along_plane(session: RobotSession, plane: TissuePlane, response: RigResponse, offset_m: Array) -> None:
    """Retract to a clearance above `plane`, then translate by the part of the base-frame `offset_m` that lies in it."""
    travel_gap_um = response.working_gap_um + _TRAVEL_CLEARANCE * response.depth_of_focus_um
    retraction_um = max(0.0, travel_gap_um - plane.predict_observation(session.setpoint)[2])
    raised_pose = plane.mount.retract_pose(session.setpoint, retraction_um)
    session.move_to(raised_pose)
    session.move_to(make_transform(translation=offset_m - (offset_m @ plane.normal) * plane.normal) @ raised_pose)
