import numpy as np
import pytest
from helpers import assert_raises_code

from pclenav_ros.bench.biopsy_accuracy import simulate_biopsies
from pclenav_ros.errors import ErrorCode
from pclenav_ros.geometry.transforms import make_transform
from pclenav_ros.geometry.uncertainty import PoseUncertainty
from pclenav_ros.navigation.biopsy import BiopsyLocalizer
from pclenav_ros.tracking.config import TrackerNoiseConfig
from pclenav_ros.tracking.hand_eye_calibration import BaseCalibration
from pclenav_ros.tracking.pivot_calibration import TipCalibration

TIP_CALIBRATION = TipCalibration(tip_mm=(0, 0, 90), stddev_mm=0.3)


def test_locate_tip_twenty_biopsies_after_head_motion_are_within_bounds(case):
    errors_mm, bounds_mm = simulate_biopsies(case, seed=77).T
    assert errors_mm.mean() < 2
    assert np.sum(errors_mm <= bounds_mm) >= 18
    assert bounds_mm.mean() < 3


@pytest.mark.hazard
@pytest.mark.parametrize(
    ("calibration", "interval_s", "speed_mm_s", "code"),
    [
        (None, (0.8, 1.0), 0, ErrorCode.NOT_CALIBRATED),
        (TIP_CALIBRATION, (0.5, 0.9), 0, ErrorCode.TOOL_LOST),
        (TIP_CALIBRATION, (0.8, 1.05), 20, ErrorCode.TIP_MOVING),
    ],
)
def test_locate_tip_uncalibrated_hidden_or_moving_marker_raises(calibration, interval_s, speed_mm_s, code):
    localizer = BiopsyLocalizer(calibration, TrackerNoiseConfig())
    for stamp_s in np.arange(*interval_s, 0.02):
        localizer.marker_poses.add_pose(stamp_s, make_transform(None, [speed_mm_s * stamp_s, 0, 0]))
    with assert_raises_code(code):
        localizer.locate_tip(1.0, np.eye(4), PoseUncertainty(np.zeros(3), np.eye(6)))


def test_locate_tip_robot_motion_increases_bound_then_raises():
    fit = {"covariance": np.zeros((6, 6)).tolist(), "rms_mm": 0, "rms_deg": 0, "poses": 50, "bound_mm": 1}
    calibration = BaseCalibration(marker_from_base_mm=np.eye(4).tolist(), **fit)

    def compute_bound_mm(speed_mm_s):
        localizer = BiopsyLocalizer(calibration, TrackerNoiseConfig())
        for stamp_s in np.arange(0.8, 1.05, 0.02):
            localizer.marker_poses.add_pose(stamp_s, np.eye(4))
            localizer.robot_tips.add_pose(stamp_s, np.array([speed_mm_s * stamp_s, 0, 0]))
        return localizer.locate_tip(1.0, np.eye(4), PoseUncertainty(np.zeros(3), 1e-6 * np.eye(6))).bound_mm

    assert compute_bound_mm(7) > max(7 * 0.15, compute_bound_mm(0) + 0.3)
    with assert_raises_code(ErrorCode.TIP_MOVING):
        compute_bound_mm(20)
