"""Log Bayes factors for two violations of the rigid model: a scale error, and a head motion during the trace.

Each adds parameters with a Gaussian prior to the linearized fit, so that no second fit is needed.
"""

import numpy as np

from pclenav_ros.registration.icp import IcpResult

MIN_POINTS_AFTER_MOTION = 12

_MOTION_STRIDE = 4  # between the indices at which a motion is tested
_SCALE_SIGMA = 0.04
_MOTION_SIGMAS = np.array(3 * [np.radians(2.0)] + 3 * [3.0])  # in radians and millimeters


def compute_scale_log_odds(fit: IcpResult) -> tuple[float, float]:
    """Return the log Bayes factor of a scale error, and the estimated relative size of the capture minus 1."""
    lever_arms = fit.samples.positions - fit.uncertainty.center
    jacobian = _SCALE_SIGMA * np.einsum("ij,ij->i", lever_arms, fit.samples.normals)
    informations, gradients, _ = fit.solution.project_errors(jacobian[None])
    information = 1 + informations[0, 0]
    gradient = gradients[0]
    log_odds = (gradient**2 / information - np.log(information)) / 2
    return float(log_odds), float(_SCALE_SIGMA * gradient / information)


def compute_motion_log_odds(fit: IcpResult, landmark_count: int) -> tuple[float, int]:
    """Return the largest log Bayes factor of one rigid motion, and the index of the first trace point after it."""
    jacobian = fit.solution.system.jacobian * _MOTION_SIGMAS
    start_indices = range(landmark_count, len(jacobian) - MIN_POINTS_AFTER_MOTION, _MOTION_STRIDE)
    if not start_indices:
        return 0.0, 0
    information, gradient = fit.solution.project_suffixes(jacobian, landmark_count, _MOTION_STRIDE)
    information = information[: len(start_indices)] + np.eye(6)
    gradient = gradient[: len(start_indices)]
    chi_square_reductions = (gradient * np.linalg.solve(information, gradient[..., None])[..., 0]).sum(1)
    log_odds = (chi_square_reductions - np.linalg.slogdet(information)[1]) / 2
    best_index = int(np.argmax(log_odds))
    return float(log_odds[best_index]), int(start_indices[best_index] - landmark_count)
