import numpy as np
import pytest
from helpers import assert_raises_code
from numpy.testing import assert_allclose
from scipy.spatial.transform import Rotation

from pclenav_ros.errors import ErrorCode
from pclenav_ros.geometry.transforms import make_transform, transform_points
from pclenav_ros.geometry.uncertainty import PoseUncertainty
from pclenav_ros.navigation.biopsy import BiopsyLocalizer
from pclenav_ros.navigation.probe_goal import LocatedPoint, ProbeReach, plan_probe_goal
from pclenav_ros.tracking.config import TrackerNoiseConfig
from pclenav_ros.tracking.hand_eye_calibration import BaseCalibration

TIP_MM = np.array([0.5, 0.0, 80.0])
REACH = ProbeReach(TIP_MM, np.array([0.0, 0, 80]), np.array([0.0, 0, 1]), max_excursion_mm=2.0)
IMAGE_FROM_BASE = make_transform(Rotation.from_euler("x", -90, degrees=True), (10, 20, 30))


def plan_goal(offset_mm):
    return plan_probe_goal(LocatedPoint(TIP_MM + offset_mm, 2.0, IMAGE_FROM_BASE), REACH)


@pytest.mark.hazard
@pytest.mark.parametrize("depth_mm", [-1.9, 0.0, 1.9])
def test_probe_goal_in_reach_never_changes_depth(depth_mm):
    goal = plan_goal([-2, 0.5, depth_mm])
    assert goal.error is None
    assert_allclose(goal.goal_mm, TIP_MM + np.array([-2, 0.5, 0]))


@pytest.mark.parametrize(
    ("offset_mm", "expected_mm", "expected_text"),
    [
        ([1.5, 0, 1], [1.5, 0, 0], "1.5 mm left"),  # 2 mm from the tip at arming
        ([0, 3, 12], [0, 3, 10], "10.0 mm posterior, 3.0 mm inferior"),
        ([0, 0, -5], [0, 0, -7], "7.0 mm anterior"),
    ],
)
def test_probe_goal_out_of_reach_gives_base_translation_short_of_bound(offset_mm, expected_mm, expected_text):
    goal = plan_goal(offset_mm)
    assert goal.error.code is ErrorCode.UNREACHABLE
    assert_allclose(goal.base_translation_mm, expected_mm, atol=1e-9)
    assert expected_text in goal.error.message


def test_locate_image_point_inverts_tip_localization_and_needs_current_poses():
    calibration = BaseCalibration(
        marker_from_base_mm=IMAGE_FROM_BASE.tolist(),
        covariance=(1e-6 * np.eye(6)).tolist(),
        rms_mm=0,
        rms_deg=0,
        poses=20,
        bound_mm=1,
    )
    localizer = BiopsyLocalizer(calibration, TrackerNoiseConfig())
    localizer.marker_poses.add_pose(5.0, make_transform(Rotation.from_rotvec([1, 2, 3]), (40, 0, -90)))
    localizer.robot_tips.add_pose(5.0, TIP_MM)
    registration = (
        make_transform(Rotation.from_rotvec([0, 1, 0.5]), (1, 2, 3)),
        PoseUncertainty(np.zeros(3), 1e-5 * np.eye(6)),
    )
    tip = localizer.locate_tip(5.0, *registration)
    point = localizer.locate_image_point(tip.position_mm, 5.0, *registration)
    assert_allclose(point.position_mm, TIP_MM, atol=1e-9)
    assert_allclose(transform_points(point.image_from_base, TIP_MM), tip.position_mm)
    assert point.bound_mm == pytest.approx(tip.bound_mm)
    with assert_raises_code(ErrorCode.TOOL_LOST):
        localizer.locate_image_point(tip.position_mm, 5.5, *registration)
