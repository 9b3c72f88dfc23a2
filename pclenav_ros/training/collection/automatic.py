"""Visits sites without manual alignment, and labels their frames from the known moves and a focus stack."""

import logging
import math
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np

from pclenav_ros.commissioning.procedure import calibrate_rig
from pclenav_ros.commissioning.session import OpenSession, RobotSession
from pclenav_ros.commissioning.site_survey import (
    AlignedSite,
    align_by_checks,
    compute_max_travel_m,
    travel_along_plane,
)
from pclenav_ros.control.rig_response import RigResponse
from pclenav_ros.errors import ErrorCode, PclenavError
from pclenav_ros.formats.raw_frames import write_raw_frame
from pclenav_ros.formats.tilt_dataset import Label
from pclenav_ros.geometry.transforms import Array
from pclenav_ros.microscopy.masking import FieldMasker
from pclenav_ros.progress import ProgressCallback, scale_progress
from pclenav_ros.training.collection.dataset_directory import DatasetDirectory

FRAMES_PER_SITE = 32
_SITE_SPACING = 2.1  # radii of the field of view, so that held-out sites share no tissue with the others
_SPIRAL_TURN_COUNT = 1.5
_MAX_RETRACTION = 1.2  # depths of focus

_logger = logging.getLogger(__name__)


def collect_sites(
    open_session: OpenSession,
    dataset: DatasetDirectory,
    site_count: int,
    max_tilt_deg: float,
    seed: int,
    on_progress: ProgressCallback,
) -> int:
    """Visit `site_count` sites on a square spiral about the start. Returns how many were added to `dataset`."""
    rng = np.random.default_rng([seed, len(dataset.site_names)])
    with open_session() as session:
        site, response = calibrate_rig(session, {}, scale_progress(on_progress, 0, 2 / (site_count + 1)))
        image_axes = site.plane.mount.axes[:2] @ session.setpoint[:3, :3].T
        max_travel_m = compute_max_travel_m(session)
    spacing_m = _SITE_SPACING * response.radius_um * 1e-6
    segment_count = math.ceil(spacing_m / max_travel_m)

    added_count = 0
    directions = _generate_spiral_directions()
    for index in range(site_count):
        on_progress((index + 1) / (site_count + 1), f"site {index + 1}")
        if index:
            segment_m = next(directions) @ image_axes * spacing_m / segment_count
            for _ in range(segment_count):
                site = _travel_one_segment(open_session, site, response, segment_m)
        if not site.is_verified:
            _logger.warning("Site %d is skipped, because its tilt could not be measured precisely.", index + 1)
            continue
        with open_session() as session:
            session.apply_calibration(site.plane.mount, response)
            labels = _acquire_site(session, site, _plan_poses(site, response, max_tilt_deg, rng), dataset)
        dataset.add_site(labels)
        added_count += 1
    on_progress(1, "")
    return added_count


def _generate_spiral_directions() -> Iterator[Array]:
    direction = np.array([1, 0])
    side_index = 0
    while True:
        for _ in range(side_index // 2 + 1):
            yield direction
        direction = np.array([-direction[1], direction[0]])
        side_index += 1


def _travel_one_segment(
    open_session: OpenSession, site: AlignedSite, response: RigResponse, segment_m: Array
) -> AlignedSite:
    """Translate and measure the plane again, in one arming, since max_excursion_um counts from arming."""
    with open_session() as session:
        session.apply_calibration(site.plane.mount, response)
        travel_along_plane(session, site.plane, response, segment_m)
        try:
            return align_by_checks(session, site.plane.mount, response)
        except PclenavError as error:
            if error.code not in (ErrorCode.TISSUE_MOVED, ErrorCode.NO_DEFOCUS):
                raise
            _logger.warning("%s", error)
            return replace(site, pose=session.setpoint, is_verified=False)


def _plan_poses(site: AlignedSite, response: RigResponse, max_tilt_deg: float, rng: np.random.Generator) -> list[Array]:
    """Return poses on a spiral of tilts, at random gaps that are never below the working gap."""
    mount = site.plane.mount
    fractions = np.linspace(0, 1, FRAMES_PER_SITE)
    azimuths_rad = 2 * np.pi * (rng.random() + rng.choice([-1, 1]) * _SPIRAL_TURN_COUNT * fractions)
    tilts_deg = max_tilt_deg * fractions[:, None] * np.c_[np.cos(azimuths_rad), np.sin(azimuths_rad)]
    retractions_um = _MAX_RETRACTION * response.depth_of_focus_um * rng.random(FRAMES_PER_SITE) ** 2
    return [
        mount.retract_pose(mount.offset_pose(site.pose, mount.compute_alignment_rotation(tilt_deg)), retraction_um)
        for tilt_deg, retraction_um in zip(tilts_deg, retractions_um, strict=True)
    ]


def _acquire_site(
    session: RobotSession, site: AlignedSite, poses: list[Array], dataset: DatasetDirectory
) -> list[Label]:
    site_name = dataset.find_unused_site_name()
    masker = FieldMasker()
    labels = []
    writes = []
    with ThreadPoolExecutor(1) as writer:
        for index, pose in enumerate(poses):
            frame = session.acquire_frames(pose, frame_count=1)[0]
            if frame.valid:
                path = dataset.path / site_name / f"{index:03}.png"
                writes.append(writer.submit(write_raw_frame, path, frame, masker))
                tilt_x_deg, tilt_y_deg, gap_um = site.plane.predict_observation(session.setpoint)
                labels.append(Label(path, site_name, (tilt_x_deg, tilt_y_deg, gap_um)))
        session.move_to(site.pose)
    for write in writes:
        write.result()
    return labels
