"""One contract for all three back ends, each tested through its real boundary."""

import time

import numpy as np
import pytest
from helpers import assert_raises_code

from pclenav_ros.errors import ErrorCode
from pclenav_ros.geometry.transforms import transform_points
from pclenav_ros.robot.smarpod.ecm import REPLY_TIMEOUT_S, EcmSmarPod
from pclenav_ros.robot.smarpod.interface import Pose
from pclenav_ros.robot.smarpod.library import LibrarySmarPod

pytestmark = pytest.mark.realtime


@pytest.fixture
def device(double):
    homed_device = double.open_device()
    homed_device.zero_pivot()
    homed_device.home()
    yield homed_device
    homed_device.close()


def test_pose_to_transform_rotates_about_x_then_y_then_z():
    pose = Pose(0.001, 0, 0, 90, 0, 90)
    assert np.allclose(transform_points(pose.to_transform(), np.eye(3)), [[0.001, 1, 0], [0.001, 0, 1], [1.001, 0, 0]])
    assert np.allclose(Pose.from_transform(pose.to_transform()), pose)


def test_read_pose_before_homing_raises_and_after_it_is_nonzero(double):
    device = double.open_device()
    assert not device.is_homed()
    with assert_raises_code(ErrorCode.NOT_HOMED, "550"):
        device.read_pose()
    device.zero_pivot()
    device.home()
    assert device.is_homed()
    assert device.read_pose() == pytest.approx(double.get_true_pose())
    assert abs(device.read_pose().x_m) > 0.001


def test_move_to_returns_immediately_and_arrives_at_set_speed(double, device):
    start = device.read_pose()
    goal = start._replace(x_m=start.x_m + 0.0009, ry_deg=start.ry_deg + 0.1)
    start_s = time.monotonic()
    device.move_to(goal)
    assert device.read_pose().x_m < goal.x_m
    while device.read_pose() != pytest.approx(goal, abs=1e-9):
        assert time.monotonic() < start_s + 0.8  # at the vendor's default speed it would take 0.9 s
    assert time.monotonic() > start_s + 0.29
    assert double.get_true_pose() == pytest.approx(goal, abs=1e-9)


def test_stop_during_move_holds_pose(double, device):
    device.move_to(Pose(x_m=0.009))
    time.sleep(0.05)
    device.stop()
    stopped_pose = double.get_true_pose()
    time.sleep(0.05)
    assert double.get_true_pose() == stopped_pose
    assert 0.0012 < stopped_pose.x_m < 0.008


def test_move_to_unreachable_pose_raises(device):
    assert device.is_reachable(Pose(rx_deg=9))
    assert not device.is_reachable(Pose(rx_deg=11))
    with assert_raises_code(ErrorCode.UNREACHABLE):
        device.move_to(Pose(z_m=0.006))


@pytest.mark.hazard
@pytest.mark.parametrize("double", ["ecm"], indirect=True)
def test_ecm_late_reply_is_not_attributed_to_next_request(double, device):
    double.next_reply_delay_s = REPLY_TIMEOUT_S / 4
    assert device.is_homed()
    double.next_reply_delay_s = 1.5 * REPLY_TIMEOUT_S
    with assert_raises_code(ErrorCode.LINK_LOST):
        device.is_homed()
    time.sleep(REPLY_TIMEOUT_S)
    with assert_raises_code(ErrorCode.LINK_LOST):  # the buffered reply "1" would mean that the pose is reachable
        device.is_reachable(Pose(x_m=1))


@pytest.mark.parametrize("double", ["ecm"], indirect=True)
def test_ecm_wrong_address_or_unit_names_parameter(double):
    with assert_raises_code(ErrorCode.BAD_PARAMETER, "ecm_unit"):
        EcmSmarPod(double.address, 3, 0.003)
    with assert_raises_code(ErrorCode.BAD_PARAMETER, "HOST"):
        EcmSmarPod("usb:sn:MCS2-1", 0, 0.003)
    assert double.count_open_handles() == 0


@pytest.mark.parametrize("double", ["library"], indirect=True)
def test_library_wrong_path_model_or_locator_raises_and_leaks_no_handle(double):
    with assert_raises_code(ErrorCode.FILE_UNREADABLE, "vendor"):
        LibrarySmarPod(double.path + ".missing", 10001, "usb:ix:0", 0.003)
    with assert_raises_code(ErrorCode.DEVICE_ERROR, "512"):
        double.open_device(model=10003)
    with assert_raises_code(ErrorCode.BAD_PARAMETER, "locator"):
        double.open_device(locator="COM3")
    assert double.count_open_handles() == 0
