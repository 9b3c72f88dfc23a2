import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pclenav_ros.geometry.transforms import compute_rotation_angle
from pclenav_ros.robot.safety_monitor import PoseCommand, SafetyConfig, SafetyMonitor, WorkspaceLimits
from pclenav_ros.robot.setpoint_interpolator import MotionConfig, SetpointInterpolator
from pclenav_ros.robot.smarpod.interface import Pose
from pclenav_ros.sim.probe.closed_loop import MOUNT
from pclenav_ros.sim.probe.hexapod import SimulatedHexapod

WORKSPACE = WorkspaceLimits(MOUNT, SafetyConfig(), np.eye(4))
FAR_GOAL = MOUNT.offset_pose(np.eye(4), [0.1, 0, 0], [300e-6, 0, 0])


def make_interpolator():
    return SetpointInterpolator(MOUNT, WORKSPACE, MotionConfig(), np.eye(4))


@given(st.integers(0, 2**32 - 1), st.floats(0.001, 0.005))
def test_stream_toward_jumping_goals_with_irregular_cycles_passes_the_safety_monitor(seed, stage_speed_m_s):
    rng = np.random.default_rng(seed)
    now_s = 0.0
    stage = SimulatedHexapod(lambda: now_s, stage_speed_m_s)
    monitor = SafetyMonitor(WORKSPACE, "base", now_s, now_s)
    interpolator = make_interpolator()
    new_setpoint_count = 0
    for index in range(60):
        now_s += rng.choice([0.01, 0.01, 0.03, 0.1])
        if index % 7 == 0:
            goal = MOUNT.offset_pose(np.eye(4), rng.uniform(-0.05, 0.05, 3), rng.uniform(-250e-6, 250e-6, 3))
        pose = stage.read_pose().to_transform()
        monitor.validate_feedback(pose, now_s)
        interpolator.on_pose(pose, now_s)
        if interpolator.is_ready(now_s):
            interpolator.step_toward(goal, now_s, is_following=True)
        if monitor.validate_command(PoseCommand(interpolator.setpoint, "base", now_s, frozenset()), pose, now_s, now_s):
            stage.move_to(Pose.from_transform(interpolator.setpoint))
            new_setpoint_count += 1
    assert new_setpoint_count > 20


def test_stream_does_not_wait_for_the_stage_to_arrive():
    interpolator = make_interpolator()
    goal = MOUNT.offset_pose(np.eye(4), translation_m=[300e-6, 0, 0])
    setpoints = [np.eye(4), np.eye(4)]
    for index in range(25):
        interpolator.on_pose(setpoints[-2], index * 0.02)
        interpolator.step_toward(goal, index * 0.02)
        setpoints.append(interpolator.setpoint)
    steps_um = np.diff([setpoint[0, 3] for setpoint in setpoints[2:]]) * 1e6
    assert steps_um == pytest.approx(MotionConfig().slide_mm_s * 20)


@pytest.mark.hazard
@pytest.mark.parametrize("has_poses", [True, False])
def test_stream_with_a_stalled_stage_stays_within_one_step(has_poses):
    interpolator = make_interpolator()
    for index in range(50):
        if has_poses or not index:
            interpolator.on_pose(np.eye(4), index * 0.02)
        assert interpolator.step_toward(FAR_GOAL, index * 0.02, is_following=True)
    lead_um = math.dist(WORKSPACE.locate_tip(interpolator.setpoint), MOUNT.tip_m) * 1e6
    assert 0 < lead_um < WORKSPACE.limits.max_step_um
    assert 0 < math.degrees(compute_rotation_angle(interpolator.setpoint, np.eye(4))) < WORKSPACE.limits.max_step_deg
