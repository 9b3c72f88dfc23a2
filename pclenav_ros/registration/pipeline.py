"""The registration pipeline of Lee, Choi and Mun (2024): point-based fit, network refinement, then ICP.

`pclenav register` and the navigation node both call `register`. Lengths are in millimeters.
"""

import math
from dataclasses import replace

import numpy as np

from pclenav_ros.anatomy.landmarks import stack_points
from pclenav_ros.errors import ErrorCode, PclenavError
from pclenav_ros.geometry.polylines import compute_rms_radius
from pclenav_ros.geometry.transforms import Array, transform_points
from pclenav_ros.geometry.uncertainty import PoseUncertainty, compute_motion_transform
from pclenav_ros.names import match_name
from pclenav_ros.registration.accuracy_study import measure_targets
from pclenav_ros.registration.capture import Capture
from pclenav_ros.registration.case import Case
from pclenav_ros.registration.error_model import LANDMARK_SIGMA_MM
from pclenav_ros.registration.guidance import Guidance, suggest_next_region
from pclenav_ros.registration.icp import IcpResult, PoseEvidence
from pclenav_ros.registration.icp_problem import IcpProblem
from pclenav_ros.registration.multistart import run_multistart_icp
from pclenav_ros.registration.plane_grid import get_plane_grid
from pclenav_ros.registration.point_based import Correspondences, match_landmarks_by_name
from pclenav_ros.registration.result import AcceptanceCriteria, RegistrationResult, RegistrationStageResult
from pclenav_ros.registration.skin_uncertainty import estimate_skin_error
from pclenav_ros.registration.systematic_errors import estimate_systematic_errors
from pclenav_ros.registration.validation import (
    check_correspondences,
    check_fiducial_error,
    check_fits,
    check_trace_range,
    find_landmark_error,
)
from pclenav_ros.registration.verification import verify_registration

MIN_TRACE_POINTS = 30  # after downsampling; a shorter trace is not used
MIN_PATCH_RADIUS_MM = 15.0  # RMS; with a smaller trace, the pose would depend on single landmark measurements
_MAX_NETWORK_FRE_MM = 20.0  # a worse point-based fit is outside the network's training distribution
_DEFAULT_CRITERIA = AcceptanceCriteria()


def register(
    case: Case, capture: Capture, acceptance: AcceptanceCriteria = _DEFAULT_CRITERIA, guidance: bool = False
) -> RegistrationResult:
    """Register `capture` to `case`. Use the transform only if the result's `accepted` is true.

    This raises no PclenavError: a rejected result has the error, and the transform if one could be computed.
    A result with insufficient coverage always has guidance; `guidance` requests it for an accepted result too.
    An accepted fit is then verified by the capture's `check` stroke, and touched targets are measured.
    """
    try:
        capture = _separate_target_touches(case, capture)
        result = _fit_capture(case, capture, acceptance, guidance)
        if len(capture.check):
            result = verify_registration(case, result, capture.check, acceptance)
        if capture.target_touches:
            measurements = measure_targets(case.targets, capture.target_touches, result)
            result = replace(result, target_measurements=tuple(measurements))
    except PclenavError as input_error:
        return RegistrationResult(input_error)
    return result


def _separate_target_touches(case: Case, capture: Capture) -> Capture:
    """Move the points that are named after a target, and not after a landmark, to `target_touches`."""
    touches = {
        name: position
        for name, position in capture.landmarks.items()
        if name not in case.landmarks
        and match_name(name, case.landmarks) not in case.landmarks
        and match_name(name, case.targets) in case.targets
    }
    landmarks = {name: position for name, position in capture.landmarks.items() if name not in touches}
    return replace(capture, landmarks=landmarks, target_touches=(*capture.target_touches, *touches.items()))


def _fit_capture(case: Case, capture: Capture, acceptance: AcceptanceCriteria, guidance: bool) -> RegistrationResult:
    """Return the validated fit of the landmarks and the trace. Raises PclenavError if there can be no transform."""
    pairs = match_landmarks_by_name(case.landmarks, capture)
    stated_sigma_mm = acceptance.fiducial_error_mm
    problem = replace(
        IcpProblem.from_points(case.skin, pairs.planned, pairs.measured, capture.trace),
        skin_error=estimate_skin_error(case.scan_properties),
        fiducial_sigma_mm=stated_sigma_mm,
    )
    stages = run_coarse_stages(case, pairs, problem)
    fit, error = _run_fine_stage(case, pairs, capture.trace, problem, stages[-1].image_from_patient)
    if fit:
        correction, systematic_covariance = estimate_systematic_errors(case.face, fit.samples, fit.solution)
        stages.append(_summarize_fine_stage(fit, correction, pairs))
        uncertainty = replace(fit.uncertainty, covariance=fit.uncertainty.covariance + systematic_covariance)
        evidence = PoseEvidence.from_fit(fit, correction, problem.skin_error)
        residuals_mm = pairs.compute_residuals_mm(stages[-1].image_from_patient)
        touch_sigma_mm = stated_sigma_mm or math.sqrt(fit.solution.variances[0])
    else:
        uncertainty = pairs.estimate_uncertainty(stated_sigma_mm)
        evidence = PoseEvidence.from_uncertainty(uncertainty, problem.skin_error)
        residuals_mm = pairs.compute_robust_residuals_mm()
        touch_sigma_mm = pairs.estimate_fiducial_sigma_mm(stated_sigma_mm)
    if error:
        uncertainty = _compute_fallback_uncertainty(pairs, stages[-1].image_from_patient)
    targets = stack_points(case.targets)
    bounds_mm = dict(zip(case.targets, uncertainty.bound_mm(targets).tolist(), strict=True))
    error = error or find_landmark_error(pairs, residuals_mm)

    suggestion = None
    if not error:
        coverage_error = _find_coverage_error(problem.trace if fit else None, bounds_mm, acceptance)
        if coverage_error or guidance:
            suggestion = suggest_next_region(case.face, targets, evidence)
        if coverage_error:
            error = _append_guidance(coverage_error, suggestion)

    return RegistrationResult(
        error,
        tuple(stages),
        uncertainty,
        bounds_mm,
        dict(zip(pairs.names, residuals_mm.tolist(), strict=True)),
        suggestion,
        touch_sigma_mm=touch_sigma_mm,
        evidence=None if error else evidence,
    )


def run_coarse_stages(case: Case, pairs: Correspondences, problem: IcpProblem) -> list[RegistrationStageResult]:
    """Return the point-based fit T_PAT and, if there is a trace, the refined fit T_REF x T_PAT.

    The trace is not an input of the network, so it validates the prediction. The network stage repeats the
    point-based fit if the prediction moves the trace away from the skin.
    """
    svd_stage = _summarize_coarse_stage("svd", pairs.image_from_patient, pairs, problem)
    if len(problem.trace) < MIN_TRACE_POINTS:
        return [svd_stage]
    if pairs.fre_mm < _MAX_NETWORK_FRE_MM:
        fitted_landmarks = transform_points(pairs.image_from_patient, pairs.measured)
        correction = case.select_refiner(pairs.names).predict_corrections(fitted_landmarks[None])[0]
        network_stage = _summarize_coarse_stage("network", correction @ pairs.image_from_patient, pairs, problem)
        if network_stage.surface_mean_mm < svd_stage.surface_mean_mm:
            return [svd_stage, network_stage]
    return [svd_stage, replace(svd_stage, name="network")]


def _run_fine_stage(
    case: Case, pairs: Correspondences, raw_trace: Array, problem: IcpProblem, initial_pose: Array
) -> tuple[IcpResult | None, PclenavError | None]:
    """Validate the capture, run ICP and validate its fits. Return the best fit and the first error, if any."""
    fits: list[IcpResult] = []
    error = None
    try:
        check_correspondences(pairs)
        check_trace_range(pairs, raw_trace)
        if len(problem.trace) >= MIN_TRACE_POINTS:
            fits = run_multistart_icp(case, pairs, problem, initial_pose)
        check_fits(pairs, problem, fits)
        if problem.fiducial_sigma_mm:
            check_fiducial_error(pairs, problem.fiducial_sigma_mm)
    except PclenavError as validation_error:
        error = validation_error
    except np.linalg.LinAlgError:
        error = PclenavError(ErrorCode.TRACE_OFF_SKIN, "ICP found no pose near the skin; trace again, on the face.")
    return fits[0] if fits else None, error


def _summarize_coarse_stage(
    name: str, image_from_patient: Array, pairs: Correspondences, problem: IcpProblem
) -> RegistrationStageResult:
    trace = transform_points(image_from_patient, problem.trace)
    signed_distances = get_plane_grid(problem.skin).find_closest_points(trace).signed_distances
    surface_mean_mm = float(np.abs(signed_distances).sum() / len(trace)) if len(trace) else math.nan
    return RegistrationStageResult(name, image_from_patient, pairs.compute_fre_mm(image_from_patient), surface_mean_mm)


def _summarize_fine_stage(fit: IcpResult, correction: Array, pairs: Correspondences) -> RegistrationStageResult:
    """Return the stage of `fit` after the motion `correction` (6,)."""
    pose = compute_motion_transform(correction, fit.uncertainty.center) @ fit.image_from_patient
    signed_distances = fit.signed_distances + fit.solution.system.jacobian @ correction
    surface_mean_mm = float(np.abs(signed_distances[len(pairs.names) :]).mean())
    return RegistrationStageResult("icp", pose, pairs.compute_fre_mm(pose), surface_mean_mm)


def _compute_fallback_uncertainty(pairs: Correspondences, image_from_patient: Array) -> PoseUncertainty:
    """Return the uncertainty of a rejected pose: the landmarks' own, inflated for each plausible labeling."""
    uncertainty = pairs.estimate_uncertainty(max(LANDMARK_SIGMA_MM, pairs.estimate_fiducial_sigma_mm()))
    for labeling in (pairs, *(swapped for _, swapped in pairs.find_label_swaps())):
        uncertainty = uncertainty.inflate_covariance(labeling.image_from_patient, image_from_patient)
    return uncertainty


def _find_coverage_error(
    trace: Array | None, bounds_mm: dict[str, float], acceptance: AcceptanceCriteria
) -> PclenavError | None:
    """Return the error of a valid capture that constrains the pose too weakly, without a remedy, or None."""
    if trace is not None and (patch_radius_mm := compute_rms_radius(trace)) < MIN_PATCH_RADIUS_MM:
        return PclenavError(
            ErrorCode.PATCH_TOO_SMALL,
            f"The trace has an RMS radius of {patch_radius_mm:.0f} mm (minimum {MIN_PATCH_RADIUS_MM:g} mm), "
            "which does not constrain the pose",
        )
    if all(bound_mm <= acceptance.max_bound_mm for bound_mm in bounds_mm.values()):
        return None
    worst_target = max(bounds_mm, key=bounds_mm.__getitem__)
    return PclenavError(
        ErrorCode.BOUND_TOO_LARGE,
        f"The error bound at target {worst_target!r} is {bounds_mm[worst_target]:.1f} mm "
        f"(max_bound_mm is {acceptance.max_bound_mm:g})",
    )


def _append_guidance(error: PclenavError, guidance: Guidance | None) -> PclenavError:
    remedy = "trace more of the face"
    if guidance:
        remedy = f"trace the {guidance.region} next, for a bound of about {guidance.expected_bound_mm:.1f} mm"
    return PclenavError(error.code, f"{error.message}; {remedy}.")
