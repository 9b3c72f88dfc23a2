"""Pivot calibration: a tool's tip in its marker's frame, from poses that rotate about it. Lengths are millimeters."""

import math
from typing import ClassVar

import numpy as np
from pydantic import Field

from pclenav_ros.config import Direction, StoredRecord, Vector
from pclenav_ros.errors import ErrorCode, PclenavError
from pclenav_ros.geometry.transforms import Array, transform_points_batch
from pclenav_ros.tracking.shaft_direction import MIN_ROLL_DEG, estimate_shaft_direction

MIN_POSES = 20
MAX_POSES = 200_000
MIN_ANGULAR_RANGE_DEG = 4.0
MAX_RMS_MM = 5.0
MAX_STDDEV_MM = 1.5

_RANSAC_ITERATIONS = 300
_RANSAC_SAMPLE_SIZE = 4
_SCORING_SUBSET_SIZE = 500
_REFIT_ITERATIONS = 5
_OUTLIER_FACTOR = 3.0  # times the median residual
_MIN_OUTLIER_RESIDUAL_MM = 0.3
_JACKKNIFE_BLOCK_COUNT = 10


class TipCalibration(StoredRecord):
    record_type: ClassVar[str] = "pclenav tipcalibration"
    record_version: ClassVar[int] = 2

    tip_mm: Vector
    stddev_mm: float = Field(ge=0)  # along the least constrained direction
    pivot_mm: Vector | None = None
    rms_mm: float | None = None  # the distance of the tip from the pivot point, over the inliers
    poses: int | None = None
    outliers: int | None = None
    direction: Direction | None = None  # of the shaft toward the tip; None if the motion did not show it

    def describe_direction(self) -> str:
        if self.direction:
            return f"The shaft's direction is [{', '.join(f'{value:.3f}' for value in self.direction)}]."
        return (
            f"The motion did not show the shaft's direction; to find it, also roll the tool by {MIN_ROLL_DEG:g} "
            "degrees or more about its shaft, and keep the shaft still meanwhile."
        )


def calibrate_tip(poses: Array) -> TipCalibration:
    """Estimate the tip and the shaft from (N, 4, 4) `tracker_from_marker` poses in recording order."""
    if not MIN_POSES <= len(poses) <= MAX_POSES:
        raise PclenavError(
            ErrorCode.BAD_CALIBRATION if len(poses) < MIN_POSES else ErrorCode.TOO_LARGE,
            f"The tool is visible in {len(poses)} poses (limits {MIN_POSES} to {MAX_POSES:,}); "
            "pivot for about 20 seconds.",
        )
    _check_angular_range(poses)
    tip_mm, pivot_mm = _fit_least_median(poses)
    for _ in range(_REFIT_ITERATIONS):
        residuals_mm = _compute_residuals_mm(poses, tip_mm, pivot_mm)
        inliers = poses[residuals_mm <= max(_OUTLIER_FACTOR * np.median(residuals_mm), _MIN_OUTLIER_RESIDUAL_MM)]
        tip_mm, pivot_mm = _fit_least_squares(inliers)
    _check_angular_range(inliers)
    _check_units(tip_mm, pivot_mm)
    rms_mm = float(np.sqrt(np.mean(_compute_residuals_mm(inliers, tip_mm, pivot_mm) ** 2)))
    if rms_mm > MAX_RMS_MM:
        raise PclenavError(
            ErrorCode.BAD_CALIBRATION,
            f"No point of the tool is stationary: the RMS residual is {rms_mm:.1f} mm (maximum {MAX_RMS_MM:g} mm); "
            "keep the tip in a divot that does not move.",
        )
    stddev_mm = _estimate_stddev_mm(inliers, rms_mm)
    if stddev_mm > MAX_STDDEV_MM:
        raise PclenavError(
            ErrorCode.BAD_CALIBRATION,
            f"The tip's standard deviation is {stddev_mm:.1f} mm (maximum {MAX_STDDEV_MM:g} mm); "
            "pivot the tool in several wider circles.",
        )
    fit = {"tip_mm": tip_mm.tolist(), "pivot_mm": pivot_mm.tolist(), "rms_mm": rms_mm, "stddev_mm": stddev_mm}
    direction = estimate_shaft_direction(inliers, tip_mm)
    fit["direction"] = None if direction is None else direction.tolist()
    return TipCalibration.parse({**fit, "poses": len(poses), "outliers": len(poses) - len(inliers)})


def compute_angular_range_deg(poses: Array) -> float:
    """Return the RMS rotation of (N, 4, 4) poses about their second principal axis. It is zero for a single axis."""
    return math.degrees(math.sqrt(_compute_min_information(poses)))


def _compute_min_information(poses: Array) -> float:
    """Return the smallest eigenvalue of the information matrix of a point on the tool, per pose."""
    mean_rotation = poses[:, :3, :3].mean(0)
    return float(np.linalg.eigvalsh(np.eye(3) - mean_rotation.T @ mean_rotation).clip(0)[0])


def _check_angular_range(poses: Array) -> None:
    range_deg = compute_angular_range_deg(poses)
    if range_deg < MIN_ANGULAR_RANGE_DEG:
        raise PclenavError(
            ErrorCode.BAD_CALIBRATION,
            f"The tool rotated {range_deg:.1f} degrees RMS about its second axis (minimum {MIN_ANGULAR_RANGE_DEG:g}), "
            "so the tip is unconstrained along a line; pivot it in a cone, not in one plane.",
        )


def _check_units(tip_mm: Array, pivot_mm: Array) -> None:
    tip_distance_mm, pivot_distance_mm = np.linalg.norm([tip_mm, pivot_mm], axis=1)
    if tip_distance_mm < 1 and pivot_distance_mm < 20:
        raise PclenavError(
            ErrorCode.WRONG_UNITS,
            f"The tip is {tip_distance_mm:.3f} mm from its marker and {pivot_distance_mm:.2f} mm from the tracker, "
            "which indicates poses in meters; give them in millimeters.",
        )


def _fit_least_squares(poses: Array) -> tuple[Array, Array]:
    """Solve R tip + t = pivot, and return the tip and the pivot point."""
    mean_pose = poses.mean(0)
    centered_rows = (poses - mean_pose)[:, :3].reshape(-1, 4)
    tip_mm = np.linalg.lstsq(centered_rows[:, :3], -centered_rows[:, 3], rcond=None)[0]
    return tip_mm, mean_pose[:3, :3] @ tip_mm + mean_pose[:3, 3]


def _compute_residuals_mm(poses: Array, tip_mm: Array, pivot_mm: Array) -> Array:
    """Return the distance from the tip to the pivot point for each pose."""
    return np.linalg.norm(transform_points_batch(poses, tip_mm[None])[:, 0] - pivot_mm, axis=1)


def _fit_least_median(poses: Array) -> tuple[Array, Array]:
    """Fit random subsets, and return the tip and the pivot point with the smallest median residual."""
    rng = np.random.default_rng(0)
    scoring_subset = poses[:: max(1, len(poses) // _SCORING_SUBSET_SIZE)]
    subsets = (poses[rng.integers(len(poses), size=_RANSAC_SAMPLE_SIZE)] for _ in range(_RANSAC_ITERATIONS))
    fits = map(_fit_least_squares, subsets)
    return min(fits, key=lambda fit: float(np.median(_compute_residuals_mm(scoring_subset, *fit))))


def _estimate_stddev_mm(poses: Array, rms_mm: float) -> float:
    """Return the larger of the analytic estimate and a block jackknife, since consecutive errors are correlated."""
    analytic_mm = rms_mm / math.sqrt(3 * len(poses) * _compute_min_information(poses))
    blocks = np.array_split(np.arange(len(poses)), _JACKKNIFE_BLOCK_COUNT)
    tips_mm = np.array([_fit_least_squares(np.delete(poses, block, axis=0))[0] for block in blocks])
    covariance = (_JACKKNIFE_BLOCK_COUNT - 1) * np.cov(tips_mm.T, bias=True)
    return max(analytic_mm, math.sqrt(np.linalg.eigvalsh(covariance)[-1]))
