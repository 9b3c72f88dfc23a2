"""Verification of a registration by a later stroke on the skin. Lengths are in millimeters.

The stroke is solved together with the registration's own measurements and under their error model, with six more
parameters for a slip of the reference marker in between. A significant slip fails the verification. Otherwise the
transform is kept, and its uncertainty is widened by the slips that the stroke cannot exclude.
"""

from dataclasses import replace
from typing import Protocol

import numpy as np
from scipy.linalg import eigh
from scipy.special import chdtrc

from pclenav_ros.anatomy.face import FaceModel
from pclenav_ros.anatomy.landmarks import MAX_COORDINATE_MM, PointsByName, stack_points
from pclenav_ros.errors import ErrorCode, PclenavError
from pclenav_ros.geometry.polylines import compute_arc_lengths, resample_polyline
from pclenav_ros.geometry.transforms import Array, transform_points
from pclenav_ros.geometry.uncertainty import (
    PoseUncertainty,
    compute_distance_jacobian,
    compute_motion_jacobian,
    compute_motion_transform,
)
from pclenav_ros.registration.error_model import (
    MEAN_INDENTATION_MM,
    SurfaceSamples,
    estimate_compliance,
    initialize_outlier_variances,
)
from pclenav_ros.registration.icp import PoseEvidence
from pclenav_ros.registration.icp_problem import downsample_trace
from pclenav_ros.registration.least_squares import LeastSquaresSolution
from pclenav_ros.registration.result import AcceptanceCriteria, RegistrationResult, Verification

MIN_CHECK_POINTS = 6  # distinct ones; each constrains one degree of freedom
MIN_P_VALUE = 0.001

# In the frontal view, as (left, up) from the nasion: from one temple along the brow, around the nose, to the other.
_STROKE_POLYLINE = [(-54, 4), (-36, 14), (-9, 6), (-12, -24), (0, -30), (12, -24), (9, 6), (36, 14), (54, 4)]
_MAX_STROKE_LENGTH_MM = 260

_ITERATION_COUNT = 5
_MAX_HEIGHT_MM = 20.0  # a point further from the skin is travel between two contacts
_MAX_RESIDUAL_MM = 3.0
_MIN_CONTACT_FRACTION = 0.6
_PRESSURE_SIGMA_MM = 0.2  # of the stroke's mean indentation against the trace's
# The prior standard deviations of a rotation vector (rad) and a translation.
_ANY_SLIP_SIGMAS = np.repeat([np.radians(6.0), 10.0], 3)
_SMALL_SLIP_SIGMAS = np.repeat([np.radians(1.0), 1.5], 3)
_TEST_VARIANCE_FACTOR = 1.4  # the variances are estimates from other skin, and the contact force has heavy tails
_SLIP_PRIOR_ODDS = 0.1
# Even after a slip that is in the stroke's weakest direction, twice the bound must contain the error.
_MIN_COVARIANCE_FRACTION = 1 / 2**2
_WEAK_STROKE_RATIO = 1.5  # of the widened bound to the registration's own


class VerifiableCase(Protocol):
    @property
    def face(self) -> FaceModel: ...

    @property
    def targets(self) -> PointsByName: ...


def suggest_verification_stroke(face: FaceModel) -> Array:
    """Return (N, 3) points on the skin in tracing order, about 1 mm apart, that constrain all six degrees of freedom.

    Without standard landmarks, the stroke connects the landmarks.
    """
    if face.has_standard_landmarks:
        stroke = face.project_polyline(np.array(_STROKE_POLYLINE, float))
        if len(stroke) >= MIN_CHECK_POINTS:
            return stroke
    path = resample_polyline(stack_points(face.landmarks), spacing=1.0)[:_MAX_STROKE_LENGTH_MM]
    return face.skin.find_closest_points(path).positions


def verify_registration(
    case: VerifiableCase, result: RegistrationResult, stroke_mm: Array, acceptance: AcceptanceCriteria
) -> RegistrationResult:
    """Return `result` with the verdict and the widened bound from the (N, 3) `stroke_mm`, in the patient frame.

    The points may also be separate touches. A verification replaces any earlier one of `result`. A result that was
    rejected before its verification is returned unchanged.
    """
    prior = result.verification.prior_uncertainty if result.verification else result.uncertainty
    pose = result.image_from_patient
    if prior is None or pose is None or result.evidence is None:
        return result
    targets = stack_points(case.targets)
    verification, uncertainty, error = _test_stroke(case.face, result.evidence, prior, pose, stroke_mm, targets)
    bounds_mm = uncertainty.bound_mm(targets)
    if not error and not bounds_mm.max() <= acceptance.max_bound_mm:
        index = int(bounds_mm.argmax())
        prior_bound_mm = prior.bound_mm(targets)[index]
        error = _make_bound_error(list(case.targets)[index], bounds_mm[index], prior_bound_mm, acceptance)
    return replace(
        result,
        error=error,
        uncertainty=uncertainty,
        error_bound_mm=dict(zip(case.targets, bounds_mm.tolist(), strict=True)),
        verification=replace(verification, passed=error is None),
    )


def _test_stroke(
    face: FaceModel, evidence: PoseEvidence, prior: PoseUncertainty, pose: Array, stroke_mm: Array, targets: Array
) -> tuple[Verification, PoseUncertainty, PclenavError | None]:
    """Return the statistics of the stroke, the widened uncertainty, and the error if the stroke fails."""
    points = transform_points(pose, stroke_mm[(np.abs(stroke_mm) < MAX_COORDINATE_MM).all(1)])
    points = downsample_trace(points)
    verification = Verification(False, np.nan, np.nan, np.nan, len(points), prior)
    if len(points) < MIN_CHECK_POINTS:
        message = (
            f"The verification has {len(points)} distinct points (minimum {MIN_CHECK_POINTS}); "
            "move the tip along the brows and around the nose."
        )
        return verification, prior, PclenavError(ErrorCode.CHECK_INSUFFICIENT, message)
    near_points = points[np.abs(face.skin.find_closest_points(points).signed_distances) < _MAX_HEIGHT_MM]
    if len(near_points) < max(MIN_CHECK_POINTS, _MIN_CONTACT_FRACTION * len(points)):
        return verification, prior, _make_contact_error(len(near_points) / len(points), _MAX_HEIGHT_MM)

    solution = _fit_slip(face, evidence, near_points)
    slip = solution.step[6:12]
    slip_information = np.linalg.inv(_TEST_VARIANCE_FACTOR * solution.covariance[6:12, 6:12])
    p_value = float(chdtrc(6, slip @ slip_information @ slip))
    displacement_mm = float(np.linalg.norm(compute_motion_jacobian(targets - evidence.center) @ slip, axis=1).max())
    residuals_mm = solution.system.residuals[-len(near_points) :]
    unfitted_mm = face.skin.find_closest_points(near_points).signed_distances
    fitted_mm = residuals_mm + solution.system.jacobian[-len(near_points) :] @ solution.step
    is_contact = np.abs(fitted_mm) < _MAX_RESIDUAL_MM
    residual_mm = float(np.sqrt(np.mean(np.square(unfitted_mm[is_contact] if is_contact.any() else unfitted_mm))))
    verification = replace(verification, displacement_mm=displacement_mm, residual_mm=residual_mm, p_value=p_value)

    error = None
    if is_contact.sum() < _MIN_CONTACT_FRACTION * len(points):
        error = _make_contact_error(is_contact.sum() / len(points), _MAX_RESIDUAL_MM)
    elif not p_value >= MIN_P_VALUE:
        error = PclenavError(
            ErrorCode.CHECK_FAILED,
            f"The verification stroke fits a pose that is {displacement_mm:.1f} mm from the registration at a target "
            f"(p = {p_value:.1g}, minimum {MIN_P_VALUE:g}). Verify again. If that fails too, the marker has moved or "
            "the tip is bent, so register again.",
        )
    slip_probability = 1.0 if error else _compute_slip_probability(slip, slip_information)
    return verification, _widen_uncertainty(prior, evidence, solution, slip_probability), error


def _fit_slip(face: FaceModel, evidence: PoseEvidence, points: Array) -> LeastSquaresSolution:
    """Solve for the registration's error (6), the slip (6) and the change of indentation, from image `points`."""
    arc_lengths = compute_arc_lengths(points)
    indentation_mm = MEAN_INDENTATION_MM * estimate_compliance(evidence.variances)
    sigmas = np.r_[_ANY_SLIP_SIGMAS, _PRESSURE_SIGMA_MM]
    motion = np.zeros(6)
    outlier_variances = None
    for _ in range(_ITERATION_COUNT):
        positions = transform_points(compute_motion_transform(motion, evidence.center), points)
        closest = face.skin.find_closest_points(positions)
        jacobian = compute_distance_jacobian(positions - evidence.center, closest.normals)
        if outlier_variances is None:
            outlier_variances = initialize_outlier_variances(closest.signed_distances)
        solution = evidence.solve_with_stroke(
            SurfaceSamples(closest.positions, closest.normals, arc_lengths),
            np.c_[jacobian, jacobian, np.ones(len(points))],
            closest.signed_distances + indentation_mm - jacobian @ motion,
            outlier_variances,
            sigmas,
        )
        motion = solution.step[:6] + solution.step[6:12]
        outlier_variances = solution.update_outlier_variances()[-len(points) :]
    return solution


def _compute_slip_probability(slip: Array, slip_information: Array) -> float:
    """Return the posterior probability of a small slip, from the estimate under the prior of any slip."""
    data_information = slip_information - np.diag(_ANY_SLIP_SIGMAS**-2) / _TEST_VARIANCE_FACTOR
    information = np.eye(6) + data_information * np.outer(_SMALL_SLIP_SIGMAS, _SMALL_SLIP_SIGMAS)
    gradient = _SMALL_SLIP_SIGMAS * (slip_information @ slip)
    log_factor = (gradient @ np.linalg.solve(information, gradient) - np.linalg.slogdet(information)[1]) / 2
    return float(1 / (1 + np.exp(-log_factor) / _SLIP_PRIOR_ODDS))


def _widen_uncertainty(
    prior: PoseUncertainty, evidence: PoseEvidence, solution: LeastSquaresSolution, slip_probability: float
) -> PoseUncertainty:
    """Add the error that a slip would have caused, weighted by its probability, and cover any undetectable slip."""
    total_from_parts = np.c_[np.eye(6), np.eye(6), np.zeros(6)]
    bias = total_from_parts @ solution.step
    covariance = total_from_parts @ solution.covariance @ total_from_parts.T
    excess = _compute_excess(covariance + np.outer(bias, bias), evidence.covariance)
    widened = prior.covariance + slip_probability * excess
    return PoseUncertainty(prior.center, widened + _compute_excess(_MIN_COVARIANCE_FRACTION * covariance, widened))


def _compute_excess(covariance: Array, reference: Array) -> Array:
    """Return `covariance - reference` in the directions in which that is positive, so that no bound can decrease."""
    ratios, modes = eigh(covariance, reference)
    directions = reference @ modes
    return (directions * np.maximum(ratios - 1, 0)) @ directions.T


def _make_contact_error(fraction: float, distance_mm: float) -> PclenavError:
    return PclenavError(
        ErrorCode.CHECK_FAILED,
        f"{fraction:.0%} of the verification points are within {distance_mm:g} mm of the skin (minimum "
        f"{_MIN_CONTACT_FRACTION:.0%}). Verify again with the tip on the skin. If that fails too, the marker has "
        "moved, so register again.",
    )


def _make_bound_error(
    target_name: str, bound_mm: float, prior_bound_mm: float, acceptance: AcceptanceCriteria
) -> PclenavError:
    finding = (
        f"The slips that the verification cannot exclude raise the error bound at target {target_name!r} from "
        f"{prior_bound_mm:.1f} to {bound_mm:.1f} mm (max_bound_mm is {acceptance.max_bound_mm:g})"
    )
    if bound_mm > _WEAK_STROKE_RATIO * prior_bound_mm:
        return PclenavError(ErrorCode.CHECK_INSUFFICIENT, f"{finding}; verify along both brows and around the nose.")
    return PclenavError(ErrorCode.BOUND_TOO_LARGE, f"{finding}; trace more of the face, and verify again.")
