"""Faults of the frames and the poses, in closed loop."""

import math

import numpy as np
import pytest
from control_loop import ControlLoop
from helpers import assert_raises_code

from pclenav_ros.control.states import ControllerState
from pclenav_ros.errors import ErrorCode, PclenavError
from pclenav_ros.tilt.estimate import TiltEstimate

hazard = pytest.mark.hazard
BLANK_FRAME = TiltEstimate(error=PclenavError(ErrorCode.FRAME_BLANK, ""))


@hazard
@pytest.mark.parametrize(
    ("corrupt_estimate", "code"),
    [
        (lambda estimate: BLANK_FRAME, ErrorCode.INVALID_TILT),
        (lambda estimate: TiltEstimate(estimate.prediction * math.nan), ErrorCode.INVALID_TILT),
        (lambda estimate: TiltEstimate(np.degrees(estimate.prediction)), ErrorCode.INVALID_TILT),
        (lambda estimate: TiltEstimate(np.array([4.0, 2.0, 20.0])), ErrorCode.FRAMES_FROZEN),
        (lambda estimate: None, ErrorCode.STALE_INPUT),
    ],
    ids=["blank", "NaN", "degrees for radians", "frozen", "lost"],
)
def test_controller_with_unusable_frames_holds_and_then_disarms(corrupt_estimate, code):
    loop = ControlLoop()
    assert loop.run_for(0.6).state is ControllerState.MOVING
    loop.estimate_at = lambda pose: corrupt_estimate(loop.estimate_from_truth(pose))
    held_setpoint = loop.run_for(0.43).setpoint
    with assert_raises_code(code):
        loop.run_for(0.25)
    assert np.allclose(loop.pose, held_setpoint, atol=1e-9)


@hazard
def test_controller_far_from_tissue_disarms_without_approaching(estimate):
    loop = ControlLoop(start_gap_um=1500)
    loop.estimate_at = lambda pose: estimate(loop.rig.render_image(pose))
    with assert_raises_code(ErrorCode.INVALID_TILT):
        loop.run_for(8)
    assert loop.compute_tip_path_um()[:, 2].max() < 0.5


def test_controller_with_one_invalid_frame_and_duplicate_frames_aligns():
    loop = ControlLoop()
    estimates = []

    def estimate_with_duplicates(pose):
        estimates.append(estimates[-1] if len(estimates) % 2 else loop.estimate_from_truth(pose))
        return BLANK_FRAME if len(estimates) == 9 else estimates[-1]

    loop.estimate_at = estimate_with_duplicates
    assert loop.run_for(8).state is ControllerState.ALIGNED
    assert loop.truth.tilt_deg < 0.4


@hazard
@pytest.mark.parametrize("skew_s", [-1.0, 1.0])
def test_controller_with_old_or_future_frames_does_not_move(skew_s):
    loop = ControlLoop()
    loop.estimate_at = lambda pose: loop.runner.on_frame(
        loop.estimate_from_truth(pose), loop.now_s + skew_s, loop.now_s
    )
    with assert_raises_code(ErrorCode.STALE_INPUT):
        loop.run_for(0.6)
    assert loop.compute_max_rotation_deg() == 0


@hazard
def test_controller_without_poses_disarms():
    loop = ControlLoop()
    loop.run_for(0.6)
    loop.runner.on_pose = lambda *_: None
    with assert_raises_code(ErrorCode.STALE_INPUT, "pose"):
        loop.run_for(0.52)
