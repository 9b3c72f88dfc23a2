"""The probe tip's position in the image at a video frame's stamp, with its error bound. Lengths are millimeters."""

import math
from dataclasses import dataclass

import numpy as np

from pclenav_ros.errors import ErrorCode, PclenavError
from pclenav_ros.geometry.pose_buffer import PoseBuffer
from pclenav_ros.geometry.transforms import Array, invert_transform, transform_points
from pclenav_ros.geometry.uncertainty import PoseUncertainty
from pclenav_ros.geometry.units import MS_PER_S
from pclenav_ros.navigation.probe_goal import LocatedPoint
from pclenav_ros.tracking.config import TrackerNoiseConfig
from pclenav_ros.tracking.hand_eye_calibration import BaseCalibration
from pclenav_ros.tracking.pivot_calibration import TipCalibration

POSE_TOLERANCE_S = 0.11  # between a pose and the video frame; some drivers publish at 10 Hz
MAX_MOTION_MM = 1.5  # of the tip relative to the patient, within the video's possible latency

_MAX_VIDEO_LATENCY_S = 0.15
_BUFFER_CAPACITY = 1024


@dataclass(frozen=True)
class BiopsyPosition:
    position_mm: Array  # in the image frame
    bound_mm: float  # 95 % error bound


class BiopsyLocalizer:
    """The marker is on the probe if `calibration` is a TipCalibration, and on the robot's base otherwise."""

    def __init__(self, calibration: TipCalibration | BaseCalibration | None, noise: TrackerNoiseConfig) -> None:
        self._calibration = calibration
        self._noise = noise
        self.marker_poses = PoseBuffer(_BUFFER_CAPACITY)  # holds patient_from_marker
        self.robot_tips = PoseBuffer(_BUFFER_CAPACITY)  # holds the tip's (3,) position in the robot's base frame

    def locate_tip(self, stamp_s: float, image_from_patient: Array, uncertainty: PoseUncertainty) -> BiopsyPosition:
        """Return the tip's position at `stamp_s`. Raises NOT_CALIBRATED, TOOL_LOST or TIP_MOVING."""
        tip_in_marker_mm, calibration_covariance = self._compute_tip_in_marker(stamp_s)
        patient_from_marker = _require_pose(self.marker_poses, stamp_s, "probe's marker relative to the patient")
        motion_mm = self._estimate_motion_mm(stamp_s)
        if motion_mm > MAX_MOTION_MM:
            raise PclenavError(
                ErrorCode.TIP_MOVING,
                f"The probe moved {motion_mm:.1f} mm relative to the patient around this frame (maximum "
                f"{MAX_MOTION_MM:g} mm); hold both still.",
            )
        tip_in_patient_mm = transform_points(patient_from_marker, tip_in_marker_mm)
        tip_in_image_mm = transform_points(image_from_patient, tip_in_patient_mm)
        rotation = (image_from_patient @ patient_from_marker)[:3, :3]
        variance_mm2 = self._noise.compute_point_variance_mm2(tip_in_marker_mm, tip_in_patient_mm)
        variance_mm2 += motion_mm**2 / 3  # the exposure lies anywhere along the motion
        covariance = rotation @ calibration_covariance @ rotation.T + variance_mm2 * np.eye(3)
        return BiopsyPosition(tip_in_image_mm, float(uncertainty.bound_mm(tip_in_image_mm[None], covariance)[0]))

    def locate_image_point(
        self, point_mm: Array, stamp_s: float, image_from_patient: Array, uncertainty: PoseUncertainty
    ) -> LocatedPoint:
        """Return a point of the image in the robot's base frame at `stamp_s`. Raises like `locate_tip`."""
        if not isinstance(self._calibration, BaseCalibration):
            raise PclenavError(
                ErrorCode.NOT_CALIBRATED,
                "The robot's base is not calibrated; set the logbook's 'calibration' to a record from calibrate-base.",
            )
        self.locate_tip(stamp_s, image_from_patient, uncertainty)  # rejects stale poses and a moving patient
        entries = self.marker_poses.select_interval(stamp_s - _MAX_VIDEO_LATENCY_S, stamp_s + POSE_TOLERANCE_S)
        image_from_marker = image_from_patient @ np.mean([entry.pose for entry in entries], axis=0)
        image_from_base = image_from_marker @ np.array(self._calibration.marker_from_base_mm)
        point_in_base_mm = transform_points(np.linalg.inv(image_from_base), point_mm)
        point_in_marker_mm, calibration_covariance = self._calibration.transform_point(point_in_base_mm)
        point_in_patient_mm = transform_points(invert_transform(image_from_patient), point_mm)
        variance_mm2 = self._noise.compute_point_variance_mm2(point_in_marker_mm, point_in_patient_mm)
        rotation = image_from_marker[:3, :3]
        covariance = rotation @ calibration_covariance @ rotation.T + variance_mm2 * np.eye(3)
        return LocatedPoint(
            point_in_base_mm, float(uncertainty.bound_mm(point_mm[None], covariance)[0]), image_from_base
        )

    def _estimate_motion_mm(self, stamp_s: float) -> float:
        """Estimate the tip's motion from its mean positions in two halves of the interval, which averages noise."""
        entries = self.marker_poses.select_interval(stamp_s - _MAX_VIDEO_LATENCY_S, stamp_s + POSE_TOLERANCE_S)
        middle_index = len(entries) // 2
        mean_positions_mm = []
        for half in (entries[: middle_index + 1], entries[middle_index:]):
            mean_pose = np.mean([entry.pose for entry in half], axis=0)
            tip_in_marker_mm, _ = self._compute_tip_in_marker(float(np.mean([entry.stamp_s for entry in half])))
            mean_positions_mm.append(transform_points(mean_pose, tip_in_marker_mm))
        return 2 * math.dist(*mean_positions_mm)

    def _compute_tip_in_marker(self, stamp_s: float) -> tuple[Array, Array]:
        """Return the tip's position in the marker's frame, and its (3, 3) covariance."""
        if self._calibration is None:
            raise PclenavError(
                ErrorCode.NOT_CALIBRATED,
                "The probe's tip is not calibrated to a marker; set the logbook's 'calibration'.",
            )
        if isinstance(self._calibration, BaseCalibration):
            return self._calibration.transform_point(_require_pose(self.robot_tips, stamp_s, "robot"))
        return np.array(self._calibration.tip_mm), self._calibration.stddev_mm**2 * np.eye(3)


def _require_pose(buffer: PoseBuffer, stamp_s: float, source_name: str) -> Array:
    pose = buffer.find_nearest_pose(stamp_s, POSE_TOLERANCE_S)
    if pose is None:
        raise PclenavError(
            ErrorCode.TOOL_LOST,
            f"No pose of the {source_name} lies within {POSE_TOLERANCE_S * MS_PER_S:.0f} ms of the frame; "
            "keep it in view.",
        )
    return pose
