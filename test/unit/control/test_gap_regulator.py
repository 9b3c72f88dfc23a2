"""The approach toward the tissue, in closed loop."""

from dataclasses import replace

import cv2
import numpy as np
import pytest
from control_loop import ControlLoop

from pclenav_ros.control.states import ControllerState
from pclenav_ros.errors import ErrorCode
from pclenav_ros.sim.probe.closed_loop import MOUNT
from pclenav_ros.sim.probe.tissue import generate_tissue

hazard = pytest.mark.hazard


@pytest.mark.parametrize("start_gap_um", [85, 2])
def test_gap_regulator_without_checks_reaches_the_working_gap_slowly(start_gap_um):
    loop = ControlLoop(start_gap_um=start_gap_um)
    loop.run_for(7)
    depths_um = loop.compute_tip_path_um()[:, 2]
    assert loop.truth.gap_um == pytest.approx(22, abs=7)
    assert (depths_um[15:] - depths_um[:-15]).max() < 250 * 0.15 + 16


@hazard
def test_gap_regulator_with_a_gap_that_never_closes_stops_at_the_depth_limit_over_all_armings():
    loop = ControlLoop(bias=(0, 0, 500))
    for _ in range(2):
        assert loop.run_for(7).warning.code is ErrorCode.DEPTH_LIMIT
        loop.rearm_controller()
    assert 90 < loop.compute_tip_path_um()[:, 2].max() <= 100


@hazard
def test_gap_regulator_with_an_unresponsive_estimate_undoes_its_trial_approach():
    loop = ControlLoop(start_tilt_deg=(0, 0))
    loop.estimate_at = lambda pose: replace(
        estimate := loop.estimate_from_truth(pose), prediction=np.append(estimate.tilt_deg, 80)
    )
    for _ in range(5):
        assert loop.run_until_resting().warning.code is ErrorCode.NO_DEFOCUS
        loop.rearm_controller()
    assert loop.compute_tip_path_um()[:, 2].max() < 11


@hazard
def test_check_on_low_detail_tissue_that_reads_as_far_never_presses_in_five_armings():
    texture = cv2.GaussianBlur(generate_tissue(np.random.default_rng(5)), (0, 0), 7)
    loop = ControlLoop(has_images=True, bias=(0, 0, 90), texture=texture, start_gap_um=35)
    for _ in range(5):
        loop.run_until_resting()
        loop.rearm_controller()
    assert loop.min_gap_um > -15
    assert loop.truth.gap_um == pytest.approx(20, abs=8)


@hazard
def test_check_with_images_that_ignore_the_pose_does_not_approach():
    loop = ControlLoop(has_images=True, start_tilt_deg=(0, 0), bias=(0, 0, 90))
    loop.estimate_at = lambda _: loop.estimate_from_truth(np.eye(4))
    output = loop.run_until_resting()
    assert output.state is ControllerState.UNVERIFIED
    assert output.warning.code is ErrorCode.NO_DEFOCUS
    assert (loop.compute_tip_path_um() @ MOUNT.forward).max() < 0.5


@hazard
def test_check_with_the_probe_pressed_in_retracts_to_the_working_gap():
    loop = ControlLoop(has_images=True, start_tilt_deg=(1, 1), start_gap_um=-25, bias=(0, 0, 60))
    assert loop.run_until_resting().state is ControllerState.ALIGNED
    assert 15 < loop.truth.gap_um < 40  # retractions are longer than approaches, so they locate contact less precisely
    assert loop.min_gap_um > -25.5
