import math

import numpy as np
import pytest
from helpers import assert_raises_code
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from pclenav_ros.errors import ErrorCode
from pclenav_ros.geometry.transforms import transform_points
from pclenav_ros.robot.probe_geometry import ProbeMount, make_pose_about_tip
from pclenav_ros.robot.smarpod.interface import Pose
from pclenav_ros.sim.probe.closed_loop import MOUNT
from pclenav_ros.sim.probe.hexapod import SimulatedHexapod


@given(st.floats(-10, 10), st.floats(0.01, 0.2))
def test_make_pose_about_tip_in_the_plane_matches_the_papers_formula(angle_deg, length_m):
    angle_rad = math.radians(angle_deg)
    tip_m = np.array([0, -length_m, 0])
    translation_m = make_pose_about_tip(Rotation.from_rotvec([0, 0, angle_rad]).as_matrix(), tip_m, tip_m)[:3, 3]
    assert np.allclose(
        translation_m, [-length_m * math.sin(angle_rad), length_m * (math.cos(angle_rad) - 1), 0], atol=1e-12
    )


def test_rotation_about_the_tip_in_one_large_step_displaces_the_tip_on_the_way():
    clock_s = [0.0]
    stage = SimulatedHexapod(lambda: clock_s[0], 0.003)
    stage.move_to(Pose.from_transform(MOUNT.offset_pose(np.eye(4), [math.radians(8), 0, 0])))
    clock_s[0] = 0.9
    assert math.dist(transform_points(stage.read_pose().to_transform(), MOUNT.tip_m), MOUNT.tip_m) > 50e-6


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"tip_mm": (0, 0, math.nan)}, "finite"),
        ({"tip_mm": (0, 0, 37_400)}, "millimeters"),
        ({"tip_mm": (0, 0, 0.0374)}, "millimeters"),
        ({"image_right": (0, 0, 1)}, "perpendicular"),
        ({"probe_axis": (0, 0, 0)}, "zero"),
        ({"tip": (0, 0, 1)}, "tip_mm"),
    ],
)
def test_probe_mount_with_impossible_geometry_is_rejected(change, message):
    with assert_raises_code(ErrorCode.BAD_PARAMETER, message):
        ProbeMount.parse({**MOUNT.model_dump(), **change})
