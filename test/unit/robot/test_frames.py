import itertools
from xml.etree import ElementTree

import numpy as np
import pytest
from numpy.testing import assert_allclose

from pclenav_ros.geometry.transforms import is_rigid
from pclenav_ros.paths import get_share_directory
from pclenav_ros.robot.frames import (
    ROBOT_FRAMES,
    compute_platform_from_optical,
    compute_platform_from_tip,
    resolve_robot_frame,
)
from pclenav_ros.robot.probe_geometry import ProbeMount, ProbeTip


@pytest.mark.parametrize("axis", [(0, 0, 1), (0, 0, -2), (1, 0, 0), (0.6, 0.8, 0)])
def test_tip_frame_is_at_tip_with_z_along_probe_axis(axis):
    frame = compute_platform_from_tip(ProbeTip(tip_mm=(1, 2, 30), probe_axis=axis))
    assert is_rigid(frame)
    assert_allclose(frame[:3, 2], np.divide(axis, np.linalg.norm(axis)), atol=1e-12)
    assert_allclose(frame[:3, 3], [0.001, 0.002, 0.03])


@pytest.mark.parametrize(("is_mirrored", "sign"), [(False, 1), (True, -1)])
def test_optical_frame_keeps_image_axes_and_is_right_handed(is_mirrored, sign):
    mount = ProbeMount(tip_mm=(0, 0, 30), probe_axis=(0, 0, 1), image_right=(0, 1, 0), image_mirrored=is_mirrored)
    assert_allclose(compute_platform_from_optical(mount)[:3, :3].T, [(0, 1, 0), (-sign, 0, 0), (0, 0, sign)])


def test_resolve_robot_frame_prefixes_default_names_only():
    assert resolve_robot_frame("probe_tip", "/") == "probe_tip"
    assert resolve_robot_frame("probe_tip", "/a/b") == "a/b/probe_tip"
    assert resolve_robot_frame("table", "/a") == "table"


def test_urdf_links_form_chain_of_robot_frames():
    robot = ElementTree.parse(get_share_directory() / "config" / "smarpod.urdf")
    joints = [(joint.find("parent").get("link"), joint.find("child").get("link")) for joint in robot.iter("joint")]
    assert tuple(link.get("name") for link in robot.iter("link")) == ROBOT_FRAMES
    assert joints == list(itertools.pairwise(ROBOT_FRAMES))
