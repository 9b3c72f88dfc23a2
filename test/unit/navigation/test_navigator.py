import itertools

import numpy as np
import pytest
from helpers import assert_raises_code
from patient_fixture import IMAGE_FROM_PATIENT, TIP_MM, NavigatorFixture

from pclenav_ros.errors import ErrorCode, PclenavError
from pclenav_ros.geometry.transforms import UNKNOWN_POSE, transform_points


def get_nasion_in_image_mm(fixture):
    return transform_points(IMAGE_FROM_PATIENT, fixture.procedure.captures.landmarks["nasion"])


def make_pose_freezer(tool_index):
    """Return a `corrupt_poses` function that repeats the first pose of one tool."""
    first_poses = {}

    def freeze_pose(*poses):
        frozen_pose = first_poses.setdefault(tool_index, poses[tool_index])
        return [frozen_pose if index == tool_index else pose for index, pose in enumerate(poses)]

    return freeze_pose


@pytest.mark.hazard
@pytest.mark.parametrize(
    ("corrupt_poses", "code"),
    [
        pytest.param(lambda pointer, reference: (1000 * pointer, reference), ErrorCode.WRONG_UNITS, id="millimeters"),
        pytest.param(make_pose_freezer(0), ErrorCode.TOOL_LOST, id="frozen_pointer"),
        pytest.param(make_pose_freezer(1), ErrorCode.TOOL_LOST, id="frozen_reference"),
        pytest.param(lambda _, reference: (np.eye(4), reference), ErrorCode.TOOL_LOST, id="identity"),
        pytest.param(lambda pointer, _: (pointer, None), ErrorCode.STALE_INPUT, id="reference_timeout"),
        pytest.param(lambda _, reference: (None, reference), ErrorCode.STALE_INPUT, id="pointer_timeout"),
        pytest.param(lambda pointer, _: (pointer, UNKNOWN_POSE), ErrorCode.TOOL_LOST, id="nan"),
    ],
)
def test_navigator_lost_tool_captures_nothing(case, corrupt_poses, code):
    fixture = NavigatorFixture(case, hands_free=True)
    fixture.hold_tip(fixture.landmarks["nose_tip"])
    fixture.hold_tip(fixture.landmarks["nasion"], 2.0, corrupt_poses=corrupt_poses)
    with assert_raises_code(code):
        fixture.execute_command("capture_landmark", "nasion")
    assert not fixture.procedure.captures.landmarks
    assert not all(is_visible for is_visible, _ in fixture.navigator.get_tool_visibility(fixture.now_s).values())


def test_navigator_intermittent_sentinels_are_dropped_and_counted(case):
    fixture = NavigatorFixture(case, hands_free=True)
    sentinels = itertools.cycle([UNKNOWN_POSE, None, np.eye(4), None, None])

    def insert_sentinel(pointer, reference):
        sentinel = next(sentinels)
        return pointer if sentinel is None else sentinel, reference

    fixture.hold_tip(fixture.landmarks["nose_tip"], 0.1)
    fixture.hold_tip(fixture.landmarks["nasion"], 1.5, corrupt_poses=insert_sentinel)
    assert np.allclose(get_nasion_in_image_mm(fixture), fixture.landmarks["nasion"], atol=0.05)
    assert fixture.navigator.get_tool_visibility(fixture.now_s) == {"pointer": (True, 60), "reference": (True, 0)}


def test_navigator_after_backward_time_jump_uses_only_new_samples(case):
    fixture = NavigatorFixture(case)
    fixture.hold_tip(fixture.landmarks["nose_tip"], 3)
    fixture.now_s -= 3
    fixture.hold_tip(fixture.landmarks["nasion"], 0.1)
    fixture.execute_command("capture_landmark", "nasion")
    assert np.allclose(get_nasion_in_image_mm(fixture), fixture.landmarks["nasion"], atol=0.1)


def test_capture_landmark_moving_tip_raises(case):
    fixture = NavigatorFixture(case)
    fixture.move_tip(fixture.strokes[0][:40])
    with assert_raises_code(ErrorCode.TIP_MOVING):
        fixture.execute_command("capture_landmark", "nasion")


def test_navigator_with_frame_conflict_gives_no_tip_and_rejects_commands(registered):
    assert registered.hold_tip(registered.verification_point)
    registered.navigator.frame_conflict = PclenavError(ErrorCode.WRONG_FRAME, "")
    assert not registered.hold_tip(registered.verification_point)
    for command in ("check", "start_check", "accept", "capture_landmark", "start_trace"):
        with assert_raises_code(ErrorCode.WRONG_FRAME):
            registered.execute_command(command)


def test_navigator_without_tip_captures_only_after_live_calibration(case, monkeypatch):
    fixture = NavigatorFixture(case, pointer_tip_mm=None)
    fixture.hold_tip(fixture.landmarks["nasion"])
    with assert_raises_code(ErrorCode.NOT_CALIBRATED):
        fixture.execute_command("capture_landmark")
    compute_poses = fixture.compute_poses

    def compute_pivot_poses(tip_mm, time_s):
        """Sample the motion at multiples of the head's 8 s period, with the reference hidden."""
        return compute_poses(tip_mm, 8 * round(100 * time_s), rotation_amplitude_rad=0.5)[0], np.eye(4)

    fixture.execute_command("start_tip_calibration")
    with monkeypatch.context() as patch:
        patch.setattr(fixture, "compute_poses", compute_pivot_poses)
        fixture.hold_tip(fixture.landmarks["nasion"], 2)
    fixture.execute_command("finish_tip_calibration")
    assert np.allclose(fixture.navigator.tools.calibrations["pointer"].tip_mm, TIP_MM, atol=0.1)
    assert fixture.compute_error_mm(fixture.register_patient()) < 1.5
