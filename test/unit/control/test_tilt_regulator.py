"""Rotations that do not converge, in closed loop."""

from dataclasses import replace

import numpy as np
import pytest
from control_loop import FRAME_STDDEV, ControlLoop
from helpers import assert_raises_code

from pclenav_ros.control.states import ControllerState
from pclenav_ros.errors import ErrorCode
from pclenav_ros.robot.safety_monitor import SafetyConfig
from pclenav_ros.sim.probe.closed_loop import MOUNT
from pclenav_ros.tilt.estimate import TiltEstimate

hazard = pytest.mark.hazard


@hazard
@pytest.mark.parametrize("has_images", [False, True])
@pytest.mark.parametrize(("image_right", "start_tilt_deg"), [((-1, 0, 0), 6), ((0, 1, 0), 6), ((-1, 0, 0), 1)])
def test_controller_with_a_rotated_camera_disarms_after_a_bounded_rotation(image_right, start_tilt_deg, has_images):
    configured_mount = MOUNT.model_copy(update={"image_right": image_right})
    loop = ControlLoop(configured_mount=configured_mount, has_images=has_images, start_tilt_deg=2 * (start_tilt_deg,))
    with assert_raises_code(ErrorCode.NO_PROGRESS):
        loop.run_for(20)
    is_check_misled = has_images and image_right == (0, 1, 0)  # at 90 degrees a check passes, but its corrections fail
    assert loop.compute_max_rotation_deg() < (10 if is_check_misled else 4.5)


@hazard
@pytest.mark.parametrize("has_images", [False, True])
def test_controller_with_another_probes_video_disarms_within_a_few_degrees(has_images):
    loop = ControlLoop(has_images=has_images)
    loop.estimate_at = lambda _: loop.estimate_from_truth(np.eye(4))
    with assert_raises_code(ErrorCode.NO_PROGRESS):
        loop.run_for(15)
    assert loop.compute_max_rotation_deg() < 4.75  # the window, a dither, and one frame's latency


@hazard
def test_scan_with_frames_that_ignore_the_rotation_disarms():
    loop = ControlLoop(start_tilt_deg=(0, 0))
    loop.run_for(1)
    loop.runner.set_goal(np.array([0.0004, 0, 0]), loop.now_s)
    offset = np.array([4, 0, 0])
    loop.estimate_at = lambda _: TiltEstimate(loop.estimate_from_truth(np.eye(4)).prediction + offset, FRAME_STDDEV)
    with assert_raises_code(ErrorCode.NO_PROGRESS):
        loop.run_for(15)
    assert loop.compute_max_rotation_deg() < 5


def test_controller_with_a_model_that_saturates_at_large_tilts_aligns():
    loop = ControlLoop(has_images=True, start_tilt_deg=(8.5, 8.5))

    def estimate_with_saturation(pose):
        estimate = loop.estimate_from_truth(pose)
        scale = min(1, 3 / np.hypot(*estimate.tilt_deg))
        return replace(estimate, prediction=estimate.prediction * [scale, scale, 1])

    loop.estimate_at = estimate_with_saturation
    assert loop.run_until_resting().state is ControllerState.ALIGNED
    assert loop.truth.tilt_deg < 0.5


@hazard
@pytest.mark.parametrize(
    ("arguments", "code"),
    [
        ({"limits": SafetyConfig(max_turn_deg=3)}, ErrorCode.TILT_LIMIT),
        ({"start_tilt_deg": (15, 15), "limits": SafetyConfig(max_turn_deg=20)}, ErrorCode.UNREACHABLE),
    ],
)
def test_controller_at_the_workspace_limit_disarms(arguments, code):
    with assert_raises_code(code):
        ControlLoop(**arguments).run_for(10)
