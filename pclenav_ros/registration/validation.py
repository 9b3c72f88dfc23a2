"""Validation of a capture and its fits. Each `check_` function raises PclenavError. Lengths are in millimeters."""

import math

import numpy as np
from scipy.special import chdtri

from pclenav_ros.anatomy.landmarks import check_landmarks_not_collinear
from pclenav_ros.errors import ErrorCode, PclenavError
from pclenav_ros.geometry.polylines import compute_rms_radius
from pclenav_ros.geometry.transforms import Array, transform_points
from pclenav_ros.registration.error_model import LANDMARK_SIGMA_MM, MEAN_INDENTATION_MM
from pclenav_ros.registration.hypothesis_tests import (
    MIN_POINTS_AFTER_MOTION,
    compute_motion_log_odds,
    compute_scale_log_odds,
)
from pclenav_ros.registration.icp import IcpResult, compute_chi_square_change, run_coarse_icp, run_icp
from pclenav_ros.registration.icp_problem import MAX_TRACE_RANGE_MM, IcpProblem, find_points_in_range
from pclenav_ros.registration.point_based import MAX_LANDMARK_RESIDUAL_MM, MIRROR_FACTORS, Correspondences

_MIN_SCALE_RATIO = 0.6
_MAX_SCALE_RATIO = 1.6
_MAX_TRACE_RESIDUAL_MM = 2.5  # for the upper quartile
_MAX_MOTION_LOG_ODDS = 5.0
_MAX_SCALE_LOG_ODDS = 4.0
_MIN_SCALE_ERROR = 0.015  # an unusual indentation or swelling can look like a smaller one
_MAX_OUTLIER_FRACTION = 0.15  # lift-offs alone rarely take more of a trace off the skin
_FIDUCIAL_P_VALUE = 1e-4  # of the residuals, under a stated fiducial error
_SWAP_MARGIN_SIGMAS = 4.0  # a swap of two fiducials that adds more to their FRE is no plausible labeling
_SIGNIFICANT_DEVIANCE = 6.0  # a difference that corresponds to odds of 20 to 1
_MIRROR_DEVIANCE = 15.0  # a valid capture rarely exceeds it; rejecting one costs less than operating on the wrong side
_SIGNIFICANT_RATIO = 1.6  # of two residuals, or of a displacement to its bound


def check_correspondences(pairs: Correspondences) -> None:
    """Check the scale, the conditioning and the handedness of the landmarks."""
    scale_ratio = compute_rms_radius(pairs.measured) / compute_rms_radius(pairs.planned)
    if not _MIN_SCALE_RATIO <= scale_ratio <= _MAX_SCALE_RATIO:
        raise PclenavError(
            ErrorCode.WRONG_UNITS,
            f"The measured landmarks span {scale_ratio:.4g} times the extent of the planned ones (limits "
            f"{_MIN_SCALE_RATIO} to {_MAX_SCALE_RATIO}); use millimeters in files and meters on topics, and capture "
            "each landmark at its own position.",
        )
    check_landmarks_not_collinear(pairs.measured, "measured")
    check_landmarks_not_collinear(pairs.planned, "planned")
    if pairs.fre_mm > 0.7 * MAX_LANDMARK_RESIDUAL_MM:
        mirrored_fre_mm = pairs.mirror_measurements().fre_mm
        if mirrored_fre_mm < 0.5 * pairs.fre_mm:
            raise _make_mirror_error(
                f"The RMS landmark residual is {pairs.fre_mm:.1f} mm, and {mirrored_fre_mm:.1f} mm after mirroring"
            )


def check_trace_range(pairs: Correspondences, trace: Array) -> None:
    """Reject a trace with many points far from the head. A few are tracker outliers, which the fit drops."""
    if not len(trace):
        return
    outlier_fraction = np.count_nonzero(~find_points_in_range(pairs.measured, trace)) / len(trace)
    if outlier_fraction > _MAX_OUTLIER_FRACTION:
        raise PclenavError(
            ErrorCode.TRACE_OFF_SKIN,
            f"{outlier_fraction:.0%} of the trace is over {MAX_TRACE_RANGE_MM:g} mm from the landmarks (limit "
            f"{_MAX_OUTLIER_FRACTION:.0%}); trace the face with the tool in view, in the landmarks' frame and unit.",
        )


def check_fits(pairs: Correspondences, problem: IcpProblem, fits: list[IcpResult]) -> None:
    """Check `fits`, which has the most likely first and is empty without a trace. Specific causes come first."""
    best_fit = fits[0] if fits else None
    _check_labels(pairs, problem, best_fit)
    if best_fit:
        _check_handedness(pairs, problem, best_fit)
        _check_trace_residuals(pairs, problem, best_fit)
        _check_landmark_offset(pairs, best_fit)
        _check_scale(best_fit)
        check_fit_is_unique(problem, best_fit, fits[1:])


def check_fiducial_error(pairs: Correspondences, sigma_mm: float) -> None:
    """Raise BAD_LANDMARK if the point-based fit's residuals contradict the stated fiducial error `sigma_mm`."""
    limit_mm = sigma_mm * math.sqrt(chdtri(pairs.degrees_of_freedom, _FIDUCIAL_P_VALUE) / len(pairs.names))
    if pairs.fre_mm > limit_mm:
        worst_name = pairs.names[int(pairs.compute_residuals_mm(pairs.image_from_patient).argmax())]
        raise PclenavError(
            ErrorCode.BAD_LANDMARK,
            f"The fiducials fit within {pairs.fre_mm:.2f} mm RMS, but a fiducial_error_mm of {sigma_mm:g} allows at "
            f"most {limit_mm:.2f} mm. Capture {worst_name!r} again, which fits worst, or state a larger error.",
        )


def find_landmark_error(pairs: Correspondences, residuals_mm: Array) -> PclenavError | None:
    """Return a BAD_LANDMARK error that names each landmark whose residual exceeds the limit, or None."""
    outliers = [
        f"{name!r} ({residual_mm:.1f} mm)"
        for name, residual_mm in zip(pairs.names, residuals_mm, strict=True)
        if residual_mm > MAX_LANDMARK_RESIDUAL_MM
    ]
    if not outliers:
        return None
    remedy = "capture it again" if len(outliers) == 1 else "capture them again, and check that the head has not moved"
    return PclenavError(
        ErrorCode.BAD_LANDMARK,
        f"Measured more than {MAX_LANDMARK_RESIDUAL_MM:g} mm from the planned position: {', '.join(outliers)}; "
        f"{remedy}.",
    )


def _check_labels(pairs: Correspondences, problem: IcpProblem, fit: IcpResult | None) -> None:
    """Use the trace to decide between labelings under which the landmarks fit equally well."""
    margin_mm = LANDMARK_SIGMA_MM
    if fit is None:
        margin_mm = min(margin_mm, _SWAP_MARGIN_SIGMAS * pairs.estimate_fiducial_sigma_mm(problem.fiducial_sigma_mm))
    for swapped_names, swapped in pairs.find_label_swaps(margin_mm):
        if fit is None:
            raise _make_ambiguity_error(
                f"RMS landmark residual {pairs.fre_mm:.1f} mm, or {swapped.fre_mm:.1f} mm with {swapped_names} swapped"
            )
        swapped_problem = problem.replace_points(swapped.measured, problem.trace)
        swapped_fit = run_icp(swapped_problem, swapped.image_from_patient)
        residual_mm = _compute_quartile_residual_mm(fit)
        swapped_residual_mm = _compute_quartile_residual_mm(swapped_fit)
        distance_mm = problem.compute_pose_distance_mm(swapped_fit.image_from_patient, fit.image_from_patient)
        is_swap_worse = swapped_residual_mm > min(_MAX_TRACE_RESIDUAL_MM, _SIGNIFICANT_RATIO * residual_mm)
        if distance_mm < MAX_LANDMARK_RESIDUAL_MM or is_swap_worse:
            continue
        residuals_text = f"{residual_mm:.1f} mm, or {swapped_residual_mm:.1f} mm with {swapped_names} swapped"
        if residual_mm < _SIGNIFICANT_RATIO * swapped_residual_mm:
            raise _make_ambiguity_error(f"trace residual {residuals_text}")
        if "left" in swapped_names and "right" in swapped_names:
            raise _make_mirror_error(f"The trace residual is {residuals_text}")
        raise PclenavError(ErrorCode.BAD_LANDMARK, f"The trace residual is {residuals_text}; capture both again.")


def _check_handedness(pairs: Correspondences, problem: IcpProblem, fit: IcpResult) -> None:
    """Detect a mirrored tracker frame from the asymmetry of the face.

    The landmarks alone cannot show it if there are only three, or if their sides are swapped too.
    """
    for mirrored in pairs.find_mirrored_labelings(MAX_LANDMARK_RESIDUAL_MM / 2):
        mirrored_problem = problem.replace_points(mirrored.measured, problem.trace * MIRROR_FACTORS)
        pose = run_coarse_icp(mirrored_problem, mirrored.image_from_patient)
        # A full fit takes ten times as long as this test.
        if compute_chi_square_change(mirrored_problem, pose, fit) < -_SIGNIFICANT_DEVIANCE:
            mirrored_fit = run_icp(mirrored_problem, pose)
            residual_mm = _compute_quartile_residual_mm(mirrored_fit)
            # If the mirrored fit is poor too, the cause is another one, which a later check names.
            is_mirrored_fit_good = (
                residual_mm < _MAX_TRACE_RESIDUAL_MM
                and _compute_outlier_fraction(mirrored_fit) <= _MAX_OUTLIER_FRACTION
                and compute_motion_log_odds(mirrored_fit, len(pairs.names))[0] <= _MAX_MOTION_LOG_ODDS
            )
            if fit.deviance - mirrored_fit.deviance > _MIRROR_DEVIANCE and is_mirrored_fit_good:
                raise _make_mirror_error(
                    f"The trace residual is {_compute_quartile_residual_mm(fit):.1f} mm, and {residual_mm:.1f} mm "
                    "after mirroring"
                )


def _check_scale(fit: IcpResult) -> None:
    """Detect a wrong voxel size or tracker scale."""
    log_odds, scale_error = compute_scale_log_odds(fit)
    if log_odds > _MAX_SCALE_LOG_ODDS and abs(scale_error) > _MIN_SCALE_ERROR:
        raise PclenavError(
            ErrorCode.WRONG_SCALE,
            f"The captured face is {scale_error:+.1%} in size relative to the scan (log odds {log_odds:.0f}, limit "
            f"{_MAX_SCALE_LOG_ODDS:g}); check the scan's voxel size, and that it is this patient's.",
        )


def _check_trace_residuals(pairs: Correspondences, problem: IcpProblem, fit: IcpResult) -> None:
    residual_mm = _compute_quartile_residual_mm(fit)
    log_odds, split_index = compute_motion_log_odds(fit, len(pairs.names))
    is_motion_likely = log_odds > _MAX_MOTION_LOG_ODDS
    outlier_fraction = _compute_outlier_fraction(fit)
    if split_index >= MIN_POINTS_AFTER_MOTION and (is_motion_likely or outlier_fraction > _MAX_OUTLIER_FRACTION):
        _check_head_motion(pairs, problem, fit, split_index, is_motion_likely)
    if residual_mm > _MAX_TRACE_RESIDUAL_MM or is_motion_likely:
        raise PclenavError(
            ErrorCode.TRACE_OFF_SKIN,
            f"No single pose puts the trace on the skin: the upper quartile of its residuals is {residual_mm:.1f} mm "
            f"(limit {_MAX_TRACE_RESIDUAL_MM:g} mm), and the log odds of a motion are {log_odds:.0f} (limit "
            f"{_MAX_MOTION_LOG_ODDS:g}). Trace again with the tip on the face; if that fails, check the "
            "marker, the tip calibration and the case.",
        )


def _check_head_motion(
    pairs: Correspondences, problem: IcpProblem, fit: IcpResult, split_index: int, is_motion_likely: bool
) -> None:
    """Raise HEAD_MOVED if the trace before and after `split_index` each fit the skin, at different poses."""
    indices = np.arange(len(problem.trace))
    later_fit = run_icp(problem.select_trace_points(indices[split_index:]), fit.image_from_patient)
    earlier_fit = run_icp(problem.select_trace_points(indices[:split_index]), pairs.image_from_patient)
    later_positions = transform_points(later_fit.image_from_patient, problem.points)
    earlier_positions = transform_points(earlier_fit.image_from_patient, problem.points)
    displacements_mm = np.linalg.norm(later_positions - earlier_positions, axis=1)
    bounds_mm = np.hypot(*(part.uncertainty.bound_mm(later_positions) for part in (later_fit, earlier_fit)))
    are_poses_distinct = is_motion_likely or np.any(displacements_mm > bounds_mm * _SIGNIFICANT_RATIO)
    residual_mm = max(_compute_quartile_residual_mm(earlier_fit), _compute_quartile_residual_mm(later_fit))
    if are_poses_distinct and residual_mm < _MAX_TRACE_RESIDUAL_MM / _SIGNIFICANT_RATIO:
        raise PclenavError(
            ErrorCode.HEAD_MOVED,
            f"The points after {split_index / len(indices):.0%} of the trace fit a pose {displacements_mm.mean():.1f} "
            "mm from that of the earlier points, so the head or its marker moved; secure the marker, and capture all "
            "points again.",
        )


def _check_landmark_offset(pairs: Correspondences, fit: IcpResult) -> None:
    """Reject landmarks that are all displaced by one rigid motion, which independent errors do not cause."""
    residuals_mm = np.sort(pairs.compute_residuals_mm(fit.image_from_patient))
    median_mm = float(residuals_mm[(len(residuals_mm) - 1) // 2])
    limit_mm = float(np.clip(6 * pairs.fre_mm, MAX_LANDMARK_RESIDUAL_MM / 2, MAX_LANDMARK_RESIDUAL_MM))
    if median_mm > limit_mm and pairs.fre_mm < MAX_LANDMARK_RESIDUAL_MM / 2:
        raise PclenavError(
            ErrorCode.TRACE_OFF_SKIN,
            f"The landmarks alone fit within {pairs.fre_mm:.1f} mm RMS, but their median residual after the surface "
            f"fit is {median_mm:.1f} mm (limit {limit_mm:.1f} mm). Either the trace is off the face, or the head moved "
            "after the landmarks; capture all points again.",
        )


def check_fit_is_unique(problem: IcpProblem, best_fit: IcpResult, other_fits: list[IcpResult]) -> None:
    """Raise AMBIGUOUS_FIT if a fit of similar likelihood is more than twice the best fit's bound away from it."""
    for other_fit in other_fits:
        bound_mm = float(best_fit.uncertainty.bound_mm(best_fit.samples.positions).max())
        distance_mm = problem.compute_pose_distance_mm(other_fit.image_from_patient, best_fit.image_from_patient)
        if other_fit.deviance - best_fit.deviance < _SIGNIFICANT_DEVIANCE and distance_mm > 2 * bound_mm:
            raise _make_ambiguity_error(f"they are {distance_mm:.0f} mm apart, and the bound is {bound_mm:.1f} mm")


def _compute_outlier_fraction(fit: IcpResult) -> float:
    is_outlier = np.abs(fit.signed_distances + MEAN_INDENTATION_MM) > _MAX_TRACE_RESIDUAL_MM
    return int(np.count_nonzero(is_outlier)) / len(is_outlier)


def _compute_quartile_residual_mm(fit: IcpResult) -> float:
    """Return the upper quartile of the absolute residuals."""
    residuals_mm: Array = np.sort(np.abs(fit.signed_distances + MEAN_INDENTATION_MM))
    return float(residuals_mm[3 * len(residuals_mm) // 4])


def _make_mirror_error(evidence: str) -> PclenavError:
    return PclenavError(
        ErrorCode.MIRRORED,
        f"{evidence}; either left and right were swapped (left is the patient's), or the tracker frame is mirrored. "
        "Make sure that the frame is right-handed, then capture the left and right landmarks again.",
    )


def _make_ambiguity_error(evidence: str) -> PclenavError:
    return PclenavError(
        ErrorCode.AMBIGUOUS_FIT,
        f"Two fits are equally good ({evidence}); capture every landmark accurately, and trace the nose and orbits.",
    )
