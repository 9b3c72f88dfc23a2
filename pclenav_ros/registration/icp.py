"""The fine stage: point-to-surface ICP, solved by generalized least squares. Lengths are in millimeters.

A robust coarse ICP first moves the points onto the skin. Each iteration of the fine ICP then solves for the pose
under one covariance of all signed distances (error_model.py), updates that covariance's variances, and downweights
outliers. The landmarks remain throughout as weak tangential constraints. Up to the first fine iteration, the skin is
approximated by its PlaneGrid.
"""

from dataclasses import dataclass

import numpy as np

from pclenav_ros.geometry.transforms import Array
from pclenav_ros.geometry.uncertainty import PoseUncertainty, compute_motion_transform
from pclenav_ros.registration.error_model import (
    MEAN_INDENTATION_MM,
    SurfaceSamples,
    compute_pose_uncertainty,
    compute_prior_variances,
    estimate_compliance,
    estimate_robust_sigma,
    initialize_outlier_variances,
    update_variances,
)
from pclenav_ros.registration.icp_problem import IcpProblem, LinearizedProblem
from pclenav_ros.registration.least_squares import (
    DistanceModel,
    LeastSquaresSolution,
    LinearSystem,
    solve_positive_definite,
)
from pclenav_ros.registration.skin_uncertainty import SkinError

_MAX_COARSE_ITERATIONS = 20
_INDEPENDENT_POINT_COUNT = 70
_COARSE_TOLERANCE_MM = 3.0
_MAX_FINE_ITERATIONS = 8
_FINE_TOLERANCE_SIGMAS = 0.7  # RMS change of the step, in standard deviations of the pose
_RELINEARIZATION_MM = 0.7  # for a smaller displacement, the tangent planes approximate the skin
_UNUSED_DISTANCE_VARIANCE = 1e4  # a fiducial such as a screw head need not lie on the skin


@dataclass(frozen=True)
class IcpResult:
    """A fit of N points: the landmarks, then the trace."""

    image_from_patient: Array
    uncertainty: PoseUncertainty  # from the random errors; systematic_errors.py adds sag and drift
    samples: SurfaceSamples  # in image coordinates
    signed_distances: Array  # (N,) from the skin
    deviance: float  # twice the negative log likelihood, up to a constant
    solution: LeastSquaresSolution  # of the last iteration, for a motion about `uncertainty.center`
    initial_solution: LeastSquaresSolution  # of the first iteration, on the approximate skin


@dataclass(frozen=True)
class PoseEvidence:
    """The measurements behind a registration, linearized at its pose, to which a further stroke can be added."""

    center: Array
    samples: SurfaceSamples  # none for a point-based registration
    system: LinearSystem
    variances: Array
    outlier_variances: Array
    skin_error: SkinError
    covariance: Array  # (6, 6) of the pose, from these measurements' random errors

    @classmethod
    def from_fit(cls, fit: IcpResult, correction: Array, skin_error: SkinError) -> "PoseEvidence":
        """Linearize at the pose of `fit` after the motion `correction` (6,)."""
        solution = fit.solution
        step = solution.step + correction
        old = solution.system
        gradient = old.prior_gradient + old.prior_information @ step
        system = LinearSystem(old.jacobian, old.residuals + old.jacobian @ step, old.prior_information, gradient)
        variances = solution.variances, solution.outlier_variances
        return cls(fit.uncertainty.center, fit.samples, system, *variances, skin_error, solution.covariance)

    @classmethod
    def from_uncertainty(cls, uncertainty: PoseUncertainty, skin_error: SkinError) -> "PoseEvidence":
        samples = SurfaceSamples(np.empty((0, 3)), np.empty((0, 3)), np.empty(0))
        system = LinearSystem(np.empty((0, 6)), np.empty(0), np.linalg.inv(uncertainty.covariance), np.zeros(6))
        variances = compute_prior_variances(skin_error), np.empty(0)
        return cls(uncertainty.center, samples, system, *variances, skin_error, uncertainty.covariance)

    def solve_with_stroke(
        self, stroke: SurfaceSamples, jacobian: Array, residuals: Array, outlier_variances: Array, sigmas: Array
    ) -> LeastSquaresSolution:
        """Solve for the pose and for Q parameters that affect only the M points of `stroke`.

        `jacobian` is (M, 6 + Q), and `sigmas` (Q,) are the prior standard deviations of those parameters.
        """
        old = self.system
        jacobians = np.zeros((len(old.residuals) + len(residuals), 6 + len(sigmas)))
        jacobians[: len(old.residuals), :6] = old.jacobian
        jacobians[len(old.residuals) :] = jacobian
        information = np.diag(np.concatenate([np.zeros(6), sigmas**-2.0]))
        information[:6, :6] = old.prior_information
        gradient = np.concatenate([old.prior_gradient, np.zeros(len(sigmas))])
        system = LinearSystem(jacobians, np.concatenate([old.residuals, residuals]), information, gradient)
        model = DistanceModel(self.samples.append_stroke(stroke), self.skin_error)
        return LeastSquaresSolution(model, self.variances, np.r_[self.outlier_variances, outlier_variances], system)


def run_coarse_icp(problem: IcpProblem, initial_pose: Array) -> Array:
    """Return `image_from_patient` from robust point-to-plane ICP, with independent errors."""
    pose = initial_pose
    # Neighbors have correlated errors, and would otherwise outweigh the landmarks.
    weight = 0.4 * min(1, _INDEPENDENT_POINT_COUNT / len(problem.points))
    for _ in range(_MAX_COARSE_ITERATIONS):
        linearized = LinearizedProblem(problem, pose)
        system = linearized.make_system(MEAN_INDENTATION_MM)
        sigma_mm = max(0.6, estimate_robust_sigma(system.residuals))
        weighted_jacobian = system.jacobian.T * (weight / (sigma_mm**2 + system.residuals**2))  # Cauchy weights
        information = system.prior_information + weighted_jacobian @ system.jacobian
        step = -solve_positive_definite(information, system.prior_gradient + weighted_jacobian @ system.residuals)
        pose = compute_motion_transform(step, linearized.center) @ pose
        if linearized.compute_max_displacement_mm(step) < _COARSE_TOLERANCE_MM:
            break
    return pose


def compute_chi_square_change(problem: IcpProblem, pose: Array, fit: IcpResult) -> float:
    """Return the chi-square after one step from `pose` minus that of `fit`, both on the approximate skin."""
    solution = fit.initial_solution
    indentation_mm = MEAN_INDENTATION_MM * estimate_compliance(solution.variances)
    system = LinearizedProblem(problem, pose).make_system(indentation_mm)
    return solution.compute_chi_square(system) - solution.chi_square


def run_icp(problem: IcpProblem, initial_pose: Array) -> IcpResult:
    """Run the coarse and then the fine ICP. Raises LinAlgError if the points are too far from any fit."""
    pose = run_coarse_icp(problem, initial_pose)
    linearized = LinearizedProblem(problem, pose)
    samples = SurfaceSamples(linearized.closest.positions, linearized.closest.normals, problem.arc_lengths)
    model = DistanceModel(samples, problem.skin_error)
    variances = compute_prior_variances(problem.skin_error)
    outlier_variances = initialize_outlier_variances(linearized.closest.signed_distances)
    previous_step = np.zeros(6)
    solutions = []
    for iteration in range(1, _MAX_FINE_ITERATIONS + 1):
        if problem.fiducial_sigma_mm:
            outlier_variances[: len(problem.planned)] = _UNUSED_DISTANCE_VARIANCE
        system = linearized.make_system(MEAN_INDENTATION_MM * estimate_compliance(variances))
        solution = LeastSquaresSolution(model, variances, outlier_variances, system)
        solutions.append(solution)
        step = solution.step
        is_linear = iteration > 1 and linearized.compute_max_displacement_mm(step) <= _RELINEARIZATION_MM
        if iteration == _MAX_FINE_ITERATIONS or (
            is_linear and _has_converged(step - previous_step, solution.covariance)
        ):
            break

        variances = update_variances(*solution.compute_variance_statistics(), problem.skin_error)
        outlier_variances = solution.update_outlier_variances()
        previous_step = step
        if not is_linear:
            pose = compute_motion_transform(step, linearized.center) @ pose
            linearized = LinearizedProblem(problem, pose, is_exact=True)
            previous_step = np.zeros(6)

    return IcpResult(
        image_from_patient=compute_motion_transform(step, linearized.center) @ pose,
        uncertainty=compute_pose_uncertainty(linearized.center, solution.covariance, variances, problem.skin_error),
        samples=samples,
        signed_distances=linearized.closest.signed_distances + linearized.jacobian @ step,
        deviance=solution.log_determinant + solution.chi_square + linearized.landmark_deviance,
        solution=solution,
        initial_solution=solutions[0],
    )


def _has_converged(step_change: Array, covariance: Array) -> bool:
    return bool(step_change @ solve_positive_definite(covariance, step_change) < 6 * _FINE_TOLERANCE_SIGMAS**2)
