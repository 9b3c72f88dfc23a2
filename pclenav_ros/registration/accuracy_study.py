"""Accuracy studies: target registration errors (TRE) at touched targets, which no fit uses. Lengths are millimeters."""

from collections.abc import Sequence

import numpy as np

from pclenav_ros.anatomy.landmarks import MAX_COORDINATE_MM, MIN_LANDMARKS, PointsByName
from pclenav_ros.errors import ErrorCode, PclenavError
from pclenav_ros.geometry.transforms import Array, transform_points
from pclenav_ros.geometry.uncertainty import PoseUncertainty
from pclenav_ros.names import match_name
from pclenav_ros.registration.capture import Capture
from pclenav_ros.registration.point_based import match_landmarks_by_name
from pclenav_ros.registration.result import RegistrationResult, TargetMeasurement

STATISTIC_NAMES = ("mean", "sd", "rms", "median", "p95", "max")


def measure_targets(
    targets: PointsByName, touches: Sequence[tuple[str, Array]], result: RegistrationResult
) -> list[TargetMeasurement]:
    """Return one measurement for each of `touches`, a target's name with a position in the patient frame.

    The list is empty if `result` has no transform. Raises PclenavError for an unknown name or an invalid position.
    """
    pose = result.image_from_patient
    if pose is None or result.uncertainty is None:
        return []
    measurements = []
    for raw_name, position in touches:
        name = raw_name if raw_name in targets else match_name(raw_name, targets)
        if name not in targets:
            raise PclenavError(ErrorCode.UNKNOWN_LANDMARK, f"The case has no target {raw_name!r}.")
        if not np.all(np.abs(position) < MAX_COORDINATE_MM):
            raise PclenavError(ErrorCode.NOT_FINITE, f"The position of target {name!r} is invalid; touch it again.")
        measured_mm = transform_points(pose, position)
        measurements.append(
            _make_measurement(name, targets[name], measured_mm, result.uncertainty, result.touch_sigma_mm)
        )
    return measurements


def measure_left_out_fiducials(
    planned: PointsByName, measured: PointsByName, fiducial_error_mm: float | None = None
) -> list[TargetMeasurement]:
    """Return the error at each measured fiducial under the point-based registration of all the others.

    Without `fiducial_error_mm`, each fit estimates it from its own residuals. Those of three points are too few, so
    their estimate is from all four. Raises PclenavError for invalid points.
    """
    pairs = match_landmarks_by_name(planned, Capture(measured, np.empty((0, 3))))
    if len(pairs.names) <= MIN_LANDMARKS:
        raise PclenavError(
            ErrorCode.TOO_FEW_LANDMARKS,
            f"Leaving one out needs {MIN_LANDMARKS + 1} fiducials, and there are {len(pairs.names)}; add more.",
        )
    measurements = []
    for index, name in enumerate(pairs.names):
        others = pairs.remove_landmark(index)
        measured_mm = transform_points(others.image_from_patient, pairs.measured[index])
        sigma_mm = (others if len(others.names) > MIN_LANDMARKS else pairs).estimate_fiducial_sigma_mm(
            fiducial_error_mm
        )
        uncertainty = others.estimate_uncertainty(sigma_mm)
        measurements.append(_make_measurement(name, pairs.planned[index], measured_mm, uncertainty, sigma_mm))
    return measurements


def _make_measurement(
    name: str, planned_mm: Array, measured_mm: Array, uncertainty: PoseUncertainty, touch_sigma_mm: float
) -> TargetMeasurement:
    bound_mm = uncertainty.bound_mm(planned_mm[None])[0]
    touch_bound_mm = uncertainty.bound_mm(planned_mm[None], touch_sigma_mm**2 * np.eye(3))[0]
    return TargetMeasurement(name, planned_mm, measured_mm, float(bound_mm), float(touch_bound_mm))


def compute_column_statistics(values: Array) -> dict[str, float]:
    """Return STATISTIC_NAMES of (N,) `values`. The last two are of their magnitudes; `sd` is NaN for one value."""
    statistics = (
        values.mean(),
        values.std(ddof=1) if len(values) > 1 else np.nan,
        np.sqrt(np.mean(values**2)),
        np.median(values),
        np.percentile(np.abs(values), 95),
        np.abs(values).max(),
    )
    return dict(zip(STATISTIC_NAMES, map(float, statistics), strict=True))


def compute_study_statistics(measurements: Sequence[TargetMeasurement]) -> dict[str, float]:
    """Return `count`, the TRE's `mean_mm` and so on, and the fraction `within_bound` of `touch_bound_mm`."""
    if not measurements:
        return {"count": 0}
    statistics = compute_column_statistics(np.array([measurement.tre_mm for measurement in measurements]))
    return {
        "count": len(measurements),
        **{f"{name}_mm": value for name, value in statistics.items()},
        "within_bound": float(np.mean([measurement.is_within_bound for measurement in measurements])),
    }


def compute_mean_tre_by_target(measurements: Sequence[TargetMeasurement]) -> dict[str, float]:
    tres_mm: dict[str, list[float]] = {}
    for measurement in measurements:
        tres_mm.setdefault(measurement.name, []).append(measurement.tre_mm)
    return {name: float(np.mean(values)) for name, values in tres_mm.items()}
