"""Hand-eye calibration: the robot's base in the frame of a marker on it, from a second marker on the platform."""

from typing import ClassVar

import cv2
import numpy as np
from scipy.optimize import least_squares
from scipy.spatial.transform import Rotation

from pclenav_ros.config import StoredRecord
from pclenav_ros.errors import ErrorCode, PclenavError
from pclenav_ros.geometry.transforms import Array, make_transform, transform_points
from pclenav_ros.geometry.uncertainty import PoseUncertainty
from pclenav_ros.tracking.pivot_calibration import compute_angular_range_deg

MIN_POSES = 10
MAX_POSES = 300  # more are subsampled, since the errors of consecutive poses are correlated
MIN_ANGULAR_RANGE_DEG = 2.0
MAX_RMS_MM = 1.5
MAX_RMS_DEG = 1.0
MAX_BOUND_MM = 4.0

_REWEIGHTING_ITERATIONS = 3
_INITIAL_STDDEVS = np.array([0.002, 0.3])  # of a residual's rotation (rad) and translation (mm)
_STDDEV_FLOORS = np.array([1e-6, 1e-4])

_Row = tuple[float, float, float, float]


class BaseCalibration(StoredRecord):
    record_type: ClassVar[str] = "pclenav basecalibration"

    marker_from_base_mm: tuple[_Row, _Row, _Row, _Row]
    covariance: list[list[float]]  # 6 x 6, of a rotation vector (rad) and a translation (mm) in the base's frame
    rms_mm: float
    rms_deg: float
    poses: int
    bound_mm: float  # 95 % error bound at the platform's mean position

    def transform_point(self, point_in_base_mm: Array) -> tuple[Array, Array]:
        """Return the point in the marker's frame, and its (3, 3) covariance due to this calibration."""
        marker_from_base = np.array(self.marker_from_base_mm)
        rotation = marker_from_base[:3, :3]
        uncertainty = PoseUncertainty(np.zeros(3), np.array(self.covariance))
        covariance = uncertainty.compute_point_covariances(point_in_base_mm[None])[0]
        return transform_points(marker_from_base, point_in_base_mm), rotation @ covariance @ rotation.T


def calibrate_base(base_from_platform: Array, marker_from_tool: Array) -> BaseCalibration:
    """Solve marker_from_tool = X base_from_platform Y for X, from corresponding (N, 4, 4) poses in millimeters."""
    if len(base_from_platform) < MIN_POSES:
        raise PclenavError(
            ErrorCode.BAD_CALIBRATION, f"There are {len(base_from_platform)} poses (minimum {MIN_POSES}); record more."
        )
    indices = np.unique(np.linspace(0, len(base_from_platform) - 1, MAX_POSES).round().astype(int))
    base_from_platform = base_from_platform[indices]
    _check_angular_range(base_from_platform)
    marker_from_base, variances, jacobian = _fit_hand_eye(base_from_platform, marker_from_tool[indices])
    rms_rad, rms_mm = np.sqrt(3 * variances).tolist()
    rms_deg = float(np.degrees(rms_rad))
    if not (rms_mm <= MAX_RMS_MM and rms_deg <= MAX_RMS_DEG):
        raise PclenavError(
            ErrorCode.BAD_CALIBRATION,
            f"The RMS residual between tracked and robot poses is {rms_mm:.1f} mm and {rms_deg:.1f} degrees (maximum "
            f"{MAX_RMS_MM:g} mm and {MAX_RMS_DEG:g} degrees); check that the poses correspond, that they are in "
            "millimeters, and that both markers are fixed.",
        )
    covariance = np.linalg.inv(jacobian.T @ jacobian)[:6, :6]
    mean_position_mm = base_from_platform[:, :3, 3].mean(0)
    bound_mm = float(PoseUncertainty(np.zeros(3), covariance).bound_mm(mean_position_mm[None])[0])
    if not bound_mm <= MAX_BOUND_MM:
        raise PclenavError(
            ErrorCode.BAD_CALIBRATION,
            f"The error bound at the platform is {bound_mm:.1f} mm (maximum {MAX_BOUND_MM:g} mm); "
            "record more poses, with larger rotations.",
        )
    fit = {"marker_from_base_mm": marker_from_base.tolist(), "covariance": covariance.tolist(), "bound_mm": bound_mm}
    return BaseCalibration.parse({**fit, "rms_mm": rms_mm, "rms_deg": rms_deg, "poses": len(indices)})


def _check_angular_range(base_from_platform: Array) -> None:
    range_deg = compute_angular_range_deg(base_from_platform)
    if range_deg < MIN_ANGULAR_RANGE_DEG:
        raise PclenavError(
            ErrorCode.BAD_CALIBRATION,
            f"The platform rotated {range_deg:.1f} degrees RMS about its second axis (minimum "
            f"{MIN_ANGULAR_RANGE_DEG:g}); rotate it through its full range about all three axes.",
        )


def _fit_hand_eye(base_from_platform: Array, marker_from_tool: Array) -> tuple[Array, Array, Array]:
    """Refine the closed-form solution by reweighted least squares with a Huber loss.

    Returns `marker_from_base`, the residuals' variances per axis in [rad^2, mm^2], and the (6N, 12) whitened Jacobian.
    """
    initial_poses = _solve_closed_form(base_from_platform, marker_from_tool)
    tool_from_marker = np.linalg.inv(marker_from_tool)
    pose_count = len(base_from_platform)

    def apply_increments(increments: Array) -> list[Array]:
        return [
            pose @ make_transform(Rotation.from_rotvec(increment[:3]), increment[3:])
            for pose, increment in zip(initial_poses, increments.reshape(2, 6), strict=True)
        ]

    def compute_residuals(increments: Array, stddevs: Array) -> Array:
        marker_from_base, platform_from_tool = apply_increments(increments)
        errors = tool_from_marker @ marker_from_base @ base_from_platform @ platform_from_tool
        residuals = np.c_[Rotation.from_matrix(errors[:, :3, :3]).as_rotvec(), errors[:, :3, 3]]
        return (residuals / np.repeat(stddevs, 3)).ravel()

    increments = np.zeros(12)
    stddevs = _INITIAL_STDDEVS
    for _ in range(_REWEIGHTING_ITERATIONS):
        fit = least_squares(compute_residuals, increments, args=(stddevs,), loss="huber", f_scale=2.5, x_scale="jac")
        increments = fit.x
        squared_residuals = compute_residuals(increments, np.ones(2)).reshape(-1, 2, 3) ** 2
        variances = squared_residuals.sum((0, 2)) / (3 * pose_count - 6)
        fit_stddevs = stddevs
        stddevs = np.sqrt(variances) + _STDDEV_FLOORS
    jacobian = fit.jac * np.tile(np.repeat(fit_stddevs / stddevs, 3), pose_count)[:, None]
    return apply_increments(increments)[0], variances, jacobian


def _solve_closed_form(base_from_platform: Array, marker_from_tool: Array) -> tuple[Array, Array]:
    """Return `marker_from_base` and `platform_from_tool` by Shah's method.

    OpenCV's A X = Z B is marker_from_tool tool_from_platform = marker_from_base base_from_platform.
    """
    arguments = [
        list(np.ascontiguousarray(block))
        for poses in (marker_from_tool, base_from_platform)
        for block in (poses[:, :3, :3], poses[:, :3, 3:])
    ]
    solution = cv2.calibrateRobotWorldHandEye(*arguments)  # type: ignore[call-overload]
    tool_from_platform, marker_from_base = (
        make_transform(Rotation.from_matrix(rotation), translation.ravel())
        for rotation, translation in (solution[:2], solution[2:])
    )
    return marker_from_base, np.linalg.inv(tool_from_platform)
