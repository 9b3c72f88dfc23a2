import numpy as np
import pytest
from calibration_poses import PIVOT_TIP_MM, generate_pivot_poses
from helpers import assert_raises_code

from pclenav_ros.errors import ErrorCode
from pclenav_ros.formats.tracker_logs import read_tracks
from pclenav_ros.geometry.transforms import scale_translation
from pclenav_ros.tracking.pivot_calibration import calibrate_tip


def test_calibrate_tip_with_outliers_and_shaft_along_x_matches_its_stddev(rng):
    normalized_errors = []
    for _ in range(15):
        poses = generate_pivot_poses(rng)
        poses[:40, :3, 3] += rng.normal(0, 15, (40, 3))
        calibration = calibrate_tip(poses)
        assert 38 <= calibration.outliers <= 44
        assert calibration.stddev_mm < 0.2
        normalized_errors.append(np.linalg.norm(calibration.tip_mm - PIVOT_TIP_MM) / calibration.stddev_mm)
    assert 0.5 < np.mean(normalized_errors) < 2
    assert max(normalized_errors) < 4


@pytest.mark.parametrize(
    ("options", "expected_text"),
    [
        pytest.param({"ranges_rad": (0, 0.6, 0)}, "one plane", id="one_axis"),
        pytest.param({"ranges_rad": (0.01, 0.01, 0.01)}, "one plane", id="stationary"),
        pytest.param({"noise_mm": 20}, "RMS residual", id="no_pivot_point"),
        pytest.param({"pose_count": 25, "ranges_rad": 0.15, "noise_mm": 2.0}, "standard deviation", id="imprecise"),
        pytest.param({"pose_count": 5}, "5 poses", id="too_few"),
    ],
)
def test_calibrate_tip_unconstrained_tip_raises_bad_calibration(rng, options, expected_text):
    with assert_raises_code(ErrorCode.BAD_CALIBRATION, expected_text):
        calibrate_tip(generate_pivot_poses(rng, **options))


def test_calibrate_tip_poses_in_meters_raises_wrong_units(rng):
    with assert_raises_code(ErrorCode.WRONG_UNITS, "in meters"):
        calibrate_tip(np.array([scale_translation(pose, 0.001) for pose in generate_pivot_poses(rng)]))


@pytest.mark.parametrize("outliers", ["none", "random", "consecutive"])
def test_calibrate_tip_real_recording_gives_published_tip(shared, rng, outliers):
    poses = read_tracks(shared / "data/tracker/sksurgery_pivot/matrices.txt")["tool"].poses
    outlier_count = len(poses) // 5
    if outliers == "random":
        poses[rng.permutation(len(poses))[:outlier_count], :3, 3] += rng.normal(0, 20, (outlier_count, 3))
    elif outliers == "consecutive":
        poses[400 : 400 + outlier_count, :3, 3] += np.array([12, -8, 20])
    calibration = calibrate_tip(poses)
    error_mm = np.linalg.norm(np.subtract(calibration.tip_mm, [-14.476, 395.143, -7.558]))
    print(f"{error_mm:.2f} mm from the published tip; standard deviation {calibration.stddev_mm:.2f}")
    assert error_mm < 2.5
