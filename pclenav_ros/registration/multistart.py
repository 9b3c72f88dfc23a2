"""Multistart ICP. A large landmark residual suggests a wrong local minimum, so the network proposes other starts."""

import numpy as np

from pclenav_ros.geometry.transforms import Array, transform_points
from pclenav_ros.registration.case import Case
from pclenav_ros.registration.icp import IcpResult, run_coarse_icp, run_icp
from pclenav_ros.registration.icp_problem import IcpProblem
from pclenav_ros.registration.point_based import MAX_LANDMARK_RESIDUAL_MM, Correspondences

_MIN_POSE_DISTANCE_MM = 4.0  # closer poses belong to the same local minimum
_RESTART_RESIDUAL_MM = 0.9 * MAX_LANDMARK_RESIDUAL_MM
_MAX_OUTLIER_CANDIDATES = 4


def run_multistart_icp(case: Case, pairs: Correspondences, problem: IcpProblem, initial_pose: Array) -> list[IcpResult]:
    """Return the fit from `initial_pose` and those in other local minima, in descending order of likelihood."""
    fits = [run_icp(problem, initial_pose)]
    residuals_mm = pairs.compute_residuals_mm(fits[0].image_from_patient)
    if residuals_mm.max() < _RESTART_RESIDUAL_MM:
        return fits
    visited_poses = [fits[0].image_from_patient]
    for start_pose in _propose_initial_poses(case, pairs, np.argsort(-residuals_mm)[:_MAX_OUTLIER_CANDIDATES]):
        pose = run_coarse_icp(problem, start_pose)
        if all(problem.compute_pose_distance_mm(pose, visited) > _MIN_POSE_DISTANCE_MM for visited in visited_poses):
            fits.append(run_icp(problem, pose))
            visited_poses += [pose, fits[-1].image_from_patient]
    return sorted(fits, key=lambda fit: fit.deviance)


def _propose_initial_poses(case: Case, pairs: Correspondences, outlier_indices: Array) -> list[Array]:
    """Return the point-based fit and, for each candidate outlier, the refined fit of the other landmarks.

    In the network's input, the outlier is replaced by its planned position.
    """
    poses = []
    network_inputs = []
    for outlier_index in outlier_indices:
        is_inlier = np.arange(len(pairs.names)) != outlier_index
        pose = pairs.fit_without_landmark(outlier_index)
        poses.append(pose)
        network_inputs.append(np.where(is_inlier[:, None], transform_points(pose, pairs.measured), pairs.planned))
    corrections = case.select_refiner(pairs.names).predict_corrections(np.array(network_inputs))
    return [pairs.image_from_patient, *(corrections @ poses)]
