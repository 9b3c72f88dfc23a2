import numpy as np
from calibration_poses import MARKER_FROM_BASE, generate_hand_eye_poses
from helpers import assert_raises_code

from pclenav_ros.errors import ErrorCode
from pclenav_ros.geometry.transforms import transform_points
from pclenav_ros.tracking.hand_eye_calibration import calibrate_base


def test_calibrate_base_with_noise_has_consistent_covariance(rng):
    tip_mm = np.array([0, 0, 37.4])
    chi_squares = []
    for _ in range(30):
        position_mm, covariance = calibrate_base(*generate_hand_eye_poses(rng, 40)).transform_point(tip_mm)
        error_mm = position_mm - transform_points(MARKER_FROM_BASE, tip_mm)
        chi_squares.append(error_mm @ np.linalg.solve(covariance, error_mm))
    assert 2 < np.mean(chi_squares) < 4.5  # three degrees of freedom


def test_calibrate_base_single_rotation_axis_raises(rng):
    with assert_raises_code(ErrorCode.BAD_CALIBRATION, "second axis"):
        calibrate_base(*generate_hand_eye_poses(rng, 40, (0, 0, 8)))


def test_calibrate_base_mismatched_poses_raises(rng):
    base_from_platform, marker_from_tool = generate_hand_eye_poses(rng, 40)
    with assert_raises_code(ErrorCode.BAD_CALIBRATION, "poses correspond"):
        calibrate_base(base_from_platform, np.roll(marker_from_tool, 1, axis=0))
