"""Point-based registration: measured landmarks matched to planned ones by name. Lengths are in millimeters."""

import math
from dataclasses import dataclass, replace
from functools import cache, cached_property
from itertools import combinations, compress

import numpy as np
from scipy.special import chdtr, chdtri, fdtri

from pclenav_ros.anatomy.landmarks import (
    MAX_COORDINATE_MM,
    PointsByName,
    check_landmark_count,
    check_landmarks_not_collinear,
)
from pclenav_ros.errors import ErrorCode, PclenavError
from pclenav_ros.geometry.transforms import Array, fit_rigid_transform, transform_points
from pclenav_ros.geometry.uncertainty import CONFIDENCE_LEVEL, PoseUncertainty, compute_landmark_uncertainty
from pclenav_ros.names import match_name
from pclenav_ros.registration.capture import MAX_TRACE_POINTS, Capture
from pclenav_ros.registration.error_model import LANDMARK_SIGMA_MM

MAX_LANDMARK_RESIDUAL_MM = 10.0  # a point further from the planned position is not that landmark
MIRROR_FACTORS = (-1, 1, 1)

_MAX_LABEL_SWAPS = 3
_PRIOR_WEIGHT = 6.0  # of the prior localization variance, in observations
_MIN_ANATOMICAL_SIGMA_MM = 2.0  # on each axis
_ANATOMICAL_P_VALUE = 1e-3
_MIN_ESTIMATED_SIGMA_MM = 0.05  # no tracker is better, so smaller residuals are chance
_TYPICAL_BOUND_DIMENSION = 2  # the effective degrees of freedom of a target's error, which lie between 1 and 3


@dataclass(frozen=True)
class Correspondences:
    names: tuple[str, ...]  # in the case's order
    measured: Array  # (L, 3) in the patient frame
    planned: Array  # (L, 3) in image coordinates

    @cached_property
    def image_from_patient(self) -> Array:
        """The least-squares fit, T_PAT in Lee, Choi and Mun (2024)."""
        return fit_rigid_transform(self.measured, self.planned)

    @cached_property
    def fre_mm(self) -> float:
        """The fiducial registration error of the least-squares fit."""
        return self.compute_fre_mm(self.image_from_patient)

    def compute_residuals_mm(self, image_from_patient: Array) -> Array:
        errors = transform_points(image_from_patient, self.measured) - self.planned
        return np.sqrt(np.einsum("ij,ij->i", errors, errors))

    def compute_fre_mm(self, image_from_patient: Array) -> float:
        """Return the fiducial registration error: the RMS of the residuals."""
        residuals_mm = self.compute_residuals_mm(image_from_patient)
        return math.sqrt(residuals_mm @ residuals_mm / len(residuals_mm))

    def fit_without_landmark(self, index: int) -> Array:
        """Return the fit of the other landmarks. With only three, return the fit of all."""
        if len(self.names) == 3:
            return self.image_from_patient
        return fit_rigid_transform(np.delete(self.measured, index, 0), np.delete(self.planned, index, 0))

    def remove_landmark(self, index: int) -> "Correspondences":
        """Return the other pairs. Raises COLLINEAR_LANDMARKS if they do not determine a pose."""
        planned = np.delete(self.planned, index, 0)
        check_landmarks_not_collinear(planned, "remaining")
        return Correspondences(
            self.names[:index] + self.names[index + 1 :], np.delete(self.measured, index, 0), planned
        )

    def compute_robust_residuals_mm(self) -> Array:
        """Return the residuals, from a fit without the worst landmark if that is an outlier.

        A least-squares fit would distribute the outlier's error over all residuals.
        """
        residuals_mm = self.compute_residuals_mm(self.image_from_patient)
        candidates = [self.compute_residuals_mm(self.fit_without_landmark(index)) for index in range(len(self.names))]
        inlier_squares = [np.sum(np.delete(candidate, index) ** 2) for index, candidate in enumerate(candidates)]
        # An error within the limit cannot add this much to the sum of squares, however far the others extrapolate.
        has_outlier = residuals_mm @ residuals_mm - min(inlier_squares) > 0.7 * MAX_LANDMARK_RESIDUAL_MM**2
        return candidates[int(np.argmin(inlier_squares))] if has_outlier else residuals_mm

    def mirror_measurements(self) -> "Correspondences":
        return replace(self, measured=self.measured * MIRROR_FACTORS)

    def find_mirrored_labelings(self, margin_mm: float) -> list["Correspondences"]:
        """Return the mirrored measurements, without and with swapped sides, if their FRE is within `margin_mm`."""
        mirrored = self.mirror_measurements()
        candidates = [mirrored, mirrored.swap_sides()]
        if np.array_equal(mirrored.measured, candidates[1].measured):
            del candidates[1]
        fres_mm = _compute_minimum_fres_mm(np.array([candidate.measured for candidate in candidates]), self.planned)
        return list(compress(candidates, fres_mm <= self.fre_mm + margin_mm))

    def swap_sides(self) -> "Correspondences":
        """Swap the measurements of each two landmarks whose names differ only in "left" and "right"."""
        opposites = {"left": "right", "right": "left"}
        swapped_names = ("_".join(opposites.get(word, word) for word in name.split("_")) for name in self.names)
        order = [self.names.index(name) if name in self.names else index for index, name in enumerate(swapped_names)]
        return replace(self, measured=self.measured[order])

    def find_label_swaps(self, sigma_mm: float = LANDMARK_SIGMA_MM) -> list[tuple[str, "Correspondences"]]:
        """Return the swaps of two names whose FRE is less than `sigma_mm` worse, best first, each with those names."""
        swaps, orders = _list_swaps(len(self.names))
        measured = self.measured[orders]
        fres_mm = _compute_minimum_fres_mm(measured, self.planned)
        return [
            (
                f"{self.names[swaps[index][0]]!r} and {self.names[swaps[index][1]]!r}",
                replace(self, measured=measured[index]),
            )
            for index in np.argsort(fres_mm)[:_MAX_LABEL_SWAPS]
            if fres_mm[index] < self.fre_mm + sigma_mm
        ]

    @property
    def degrees_of_freedom(self) -> int:
        return 3 * len(self.names) - 6

    @property
    def sum_of_squares(self) -> float:
        return len(self.names) * self.fre_mm**2

    def estimate_fiducial_sigma_mm(self, stated_sigma_mm: float | None = None) -> float:
        """Return the localization error on each axis: `stated_sigma_mm`, or else an estimate from the residuals.

        The estimate is inflated by the ratio of the F and the chi-square quantile, so that a bound from it has its
        nominal coverage. The residuals of anatomical landmarks can be small by chance, so the estimate includes their
        prior unless the residuals rule them out.
        """
        if stated_sigma_mm:
            return stated_sigma_mm
        if chdtr(self.degrees_of_freedom, self.sum_of_squares / _MIN_ANATOMICAL_SIGMA_MM**2) > _ANATOMICAL_P_VALUE:
            prior_squares = _PRIOR_WEIGHT * 2 / 3 * LANDMARK_SIGMA_MM**2
            return math.sqrt((self.sum_of_squares + prior_squares) / (self.degrees_of_freedom + _PRIOR_WEIGHT))
        variance = max(self.sum_of_squares / self.degrees_of_freedom, _MIN_ESTIMATED_SIGMA_MM**2)
        f_quantile = fdtri(_TYPICAL_BOUND_DIMENSION, self.degrees_of_freedom, CONFIDENCE_LEVEL)
        known_variance_quantile = chdtri(_TYPICAL_BOUND_DIMENSION, 1 - CONFIDENCE_LEVEL) / _TYPICAL_BOUND_DIMENSION
        return math.sqrt(variance * f_quantile / known_variance_quantile)

    def estimate_uncertainty(self, stated_sigma_mm: float | None = None) -> PoseUncertainty:
        return compute_landmark_uncertainty(self.planned, self.estimate_fiducial_sigma_mm(stated_sigma_mm) ** 2)


@cache
def _list_swaps(count: int) -> tuple[list[tuple[int, int]], Array]:
    """Return each pair of `count` indices, and the permutation that swaps it."""
    swaps = list(combinations(range(count), 2))
    orders = np.tile(np.arange(count), (len(swaps), 1))
    for order, (first, second) in zip(orders, swaps, strict=True):
        order[[first, second]] = second, first
    return swaps, orders


def _compute_minimum_fres_mm(measured: Array, planned: Array) -> Array:
    """Return the FRE of each least-squares fit of (K, L, 3) `measured`. It follows from singular values alone."""
    count = len(planned)
    planned = planned - planned.sum(0) / count
    measured = measured - measured.sum(1, keepdims=True) / count
    cross_covariances = planned.T @ measured
    singular_values = np.linalg.svd(cross_covariances, compute_uv=False)
    singular_values[:, 2] *= np.sign(np.linalg.det(cross_covariances))
    squares = np.einsum("kij,kij->k", measured, measured) + np.vdot(planned, planned) - 2 * singular_values.sum(1)
    return np.sqrt(np.maximum(squares, 0) / count)


def match_landmarks_by_name(planned: PointsByName, capture: Capture) -> Correspondences:
    """Match the capture's landmarks to `planned`. Raises PclenavError if no transform can be computed."""
    measured = {
        name if name in planned else match_name(name, planned): position for name, position in capture.landmarks.items()
    }
    if len(measured) < len(capture.landmarks):
        raise PclenavError(
            ErrorCode.DUPLICATE_NAME, f"Two of {', '.join(capture.landmarks)} name the same landmark; remove one."
        )
    if unknown_names := [name for name in measured if name not in planned]:
        raise make_unknown_landmark_error(unknown_names[0], planned)
    check_landmark_count(measured, "measured")
    if len(capture.trace) > MAX_TRACE_POINTS:
        raise PclenavError(
            ErrorCode.TOO_LARGE, f"The trace has {len(capture.trace):,} points (maximum {MAX_TRACE_POINTS:,})."
        )

    names = tuple(name for name in planned if name in measured)
    measured_mm = np.array([measured[name] for name in names], float)
    planned_mm = np.array([planned[name] for name in names], float)
    if not all(np.abs(points).max(initial=0) < MAX_COORDINATE_MM for points in (measured_mm, capture.trace)):
        raise PclenavError(
            ErrorCode.NOT_FINITE,
            f"A captured point has a coordinate that is NaN or beyond {MAX_COORDINATE_MM:g} mm; capture it again.",
        )
    # Only a singular set is rejected here. A nearly collinear one gets a transform, and fails validation.
    is_singular = np.linalg.svd(planned_mm - planned_mm[0], compute_uv=False)[1] < 1e-3
    if is_singular or (measured_mm == measured_mm[0]).all():
        check_landmarks_not_collinear(measured_mm, "measured")
        check_landmarks_not_collinear(planned_mm, "planned")
    return Correspondences(names, measured_mm, planned_mm)


def make_unknown_landmark_error(name: str, planned: PointsByName) -> PclenavError:
    return PclenavError(ErrorCode.UNKNOWN_LANDMARK, f"The case has no landmark {name!r}; use {', '.join(planned)}.")
