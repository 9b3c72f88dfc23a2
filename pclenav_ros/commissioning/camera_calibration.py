"""The image's orientation, scale and delay, and the tip's true position, from how known moves shift the image."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from pclenav_ros.commissioning.session import MotionRecording, RobotSession
from pclenav_ros.errors import ErrorCode, PclenavError
from pclenav_ros.geometry.transforms import Array, invert_transform, normalize_vectors, transform_points
from pclenav_ros.microscopy.field_of_view import FOV_IMAGE_SIDE
from pclenav_ros.microscopy.image_shift import (
    estimate_center_shift,
    estimate_image_shift,
    extract_texture,
    separate_fixed_pattern,
)
from pclenav_ros.robot.probe_geometry import ProbeMount, ProbeTip

TIP_ROTATION_DEG = 1.5
_PATH_RADIUS_UM = 30.0
_PATH = ((1, 0), (-1, 0), (0, 1), (0, -1), (0, 0))  # in path radii; no shift in time maps it onto a rotation of itself
_PATH_SPEED_MM_S = 0.08
_CANDIDATE_DELAYS_S = np.arange(-0.04, 1.0, 0.005)
_INLIER_FRACTION = 0.75
_MAX_RESIDUAL_FRACTION = 0.15  # RMS, of the shift at one path radius
_MIN_PATH_RADIUS_PX = 2.0
_TIP_TRANSLATION_PX = 4.0  # added to each rotation, so that the cores' fixed pattern does not mask a small shift
_MIN_TIP_CORRELATION = 0.25


@dataclass(frozen=True, eq=False)
class CameraCalibration:
    mount: ProbeMount
    radius_um: float  # of the pcle/field image
    video_delay_s: float
    fixed_pattern: Array  # the texture that does not move with the tissue


def compute_lateral_axes(probe: ProbeTip) -> Array:
    """Return two unit vectors in the platform's frame that form a right-handed frame with the probe's axis."""
    first = normalize_vectors(np.cross(np.eye(3)[np.argmin(np.abs(probe.forward))], probe.forward))
    return np.array([first, np.cross(probe.forward, first)])


def calibrate_camera(session: RobotSession, probe: ProbeTip) -> CameraCalibration:
    """Translate the tip along a short path, and return to the start."""
    start_pose = session.setpoint
    start_image = session.acquire_image(start_pose)
    offsets_m = _PATH_RADIUS_UM * 1e-6 * np.array(_PATH) @ compute_lateral_axes(probe)
    recording = session.record_path(
        [probe.offset_pose(start_pose, translation_m=offset) for offset in offsets_m], _PATH_SPEED_MM_S
    )
    return session.compute_in_background(fit_camera, probe, start_pose, start_image, recording)


def fit_camera(probe: ProbeTip, start_pose: Array, start_image: Array, recording: MotionRecording) -> CameraCalibration:
    """Find the delay at which a rotation or reflection, with a scale, best maps the tip's path to the image shifts."""
    image_stamps_s = np.array([stamp_s for stamp_s, _ in recording.images])
    textures = np.array([extract_texture(image) for _, image in recording.images])
    start_texture = extract_texture(start_image)
    shifts_px = _measure_shifts_px(start_texture, textures, fixed_pattern=textures.mean(0))
    fixed_pattern = separate_fixed_pattern(textures, shifts_px)
    shifts_px = _measure_shifts_px(start_texture, textures, fixed_pattern)

    lateral_axes = compute_lateral_axes(probe)
    pose_stamps_s = np.array([stamp_s for stamp_s, _ in recording.poses])
    tips_m = transform_points(
        invert_transform(start_pose), np.array([transform_points(pose, probe.tip_m) for _, pose in recording.poses])
    )
    positions_um = (tips_m - probe.tip_m) @ lateral_axes.T * 1e6
    fits = []
    for delay_s in _CANDIDATE_DELAYS_S:
        exposed_um = np.array([np.interp(image_stamps_s - delay_s, pose_stamps_s, axis) for axis in positions_um.T]).T
        fits.append(_fit_similarity(exposed_um, shifts_px))
    best_index = int(np.argmin([fit.residual_px for fit in fits]))
    fit = fits[best_index]

    path_radius_px = fit.pixels_per_um * _PATH_RADIUS_UM
    if not (path_radius_px >= _MIN_PATH_RADIUS_PX and fit.residual_px <= _MAX_RESIDUAL_FRACTION * path_radius_px):
        raise PclenavError(
            ErrorCode.COMMISSIONING_FAILED,
            f"The image does not follow the tip: translations of {_PATH_RADIUS_UM:g} um shifted it by "
            f"{path_radius_px:.1f} px, with an RMS residual of {fit.residual_px:.1f} px. Use a still sample with "
            "detail, hold the probe just clear of it, and check probe_axis and that the video is this probe's.",
        )
    mount = ProbeMount(
        tip_mm=probe.tip_mm,
        probe_axis=probe.probe_axis,
        image_right=tuple(fit.orientation[0] @ lateral_axes),
        image_mirrored=bool(np.linalg.det(fit.orientation) < 0),
    )
    video_delay_s = max(0.0, round(float(_CANDIDATE_DELAYS_S[best_index]), 3))
    return CameraCalibration(mount, FOV_IMAGE_SIDE / 2 / fit.pixels_per_um, video_delay_s, fixed_pattern)


def _measure_shifts_px(start_texture: Array, textures: Array, fixed_pattern: Array) -> Array:
    reference = start_texture - fixed_pattern
    return np.array([estimate_image_shift(reference, texture - fixed_pattern).shift_px for texture in textures])


def measure_tip_error_mm(session: RobotSession, camera: CameraCalibration) -> Array:
    """Return the vector from the configured tip to the true one, from opposite rotations about each axis."""
    mount = camera.mount
    start_pose = session.setpoint
    rotations = math.radians(TIP_ROTATION_DEG) * mount.axes
    translation_m = mount.axes[0] * _TIP_TRANSLATION_PX * camera.radius_um / (FOV_IMAGE_SIDE / 2) * 1e-6
    images = {}
    for sign in (1, -1):
        for axis, rotation in enumerate(rotations):
            pose = mount.offset_pose(start_pose, sign * rotation, sign * translation_m)
            images[axis, sign] = session.acquire_image(pose)
    session.move_to(start_pose)
    pairs = [(2 * rotation, images[axis, -1], images[axis, 1]) for axis, rotation in enumerate(rotations)]
    return session.compute_in_background(_fit_tip_error_mm, camera, pairs)


def _fit_tip_error_mm(camera: CameraCalibration, pairs: Sequence[tuple[Array, Array, Array]]) -> Array:
    """Each pair is a rotation vector, and the images before and after that rotation."""
    design_rows = []
    shifts_um = []
    for rotation, *images in pairs:
        shift = estimate_center_shift(*(extract_texture(image) - camera.fixed_pattern for image in images))
        if shift.correlation < _MIN_TIP_CORRELATION:
            raise PclenavError(
                ErrorCode.COMMISSIONING_FAILED,
                f"After a rotation of {2 * TIP_ROTATION_DEG:g} deg the image shows other tissue (correlation "
                f"{shift.correlation:.2f}, minimum {_MIN_TIP_CORRELATION}). Measure tip_mm again, "
                "and keep the sample still.",
            )
        shifts_um.append((shift.shift_px - [2 * _TIP_TRANSLATION_PX, 0]) * camera.radius_um / (FOV_IMAGE_SIDE / 2))
        design_rows.append(np.cross(camera.mount.axes[:2], rotation))  # the true tip moves by rotation x error
    return np.linalg.lstsq(np.vstack(design_rows), np.concatenate(shifts_um), rcond=None)[0] / 1000


@dataclass(frozen=True, eq=False)
class _SimilarityFit:
    orientation: Array  # (2, 2), orthogonal
    pixels_per_um: float
    residual_px: float  # RMS over the inliers


def _fit_similarity(positions_um: Array, shifts_px: Array) -> _SimilarityFit:
    """Fit by trimmed least squares, since a correlation peak can be false."""
    inliers = np.arange(len(positions_um))
    for _ in range(4):
        left, singular_values, right = np.linalg.svd(shifts_px[inliers].T @ positions_um[inliers])
        orientation = left @ right
        pixels_per_um = singular_values.sum() / max(np.sum(positions_um[inliers] ** 2), 1e-9)
        residuals_px = np.linalg.norm(shifts_px - pixels_per_um * positions_um @ orientation.T, axis=1)
        inliers = np.argsort(residuals_px)[: math.ceil(_INLIER_FRACTION * len(residuals_px))]
    return _SimilarityFit(orientation, float(pixels_per_um), math.sqrt(np.mean(residuals_px[inliers] ** 2)))
