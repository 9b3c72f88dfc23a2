import math
from dataclasses import replace

import numpy as np
import pytest
from helpers import assert_raises_code

from pclenav_ros.errors import ErrorCode
from pclenav_ros.robot.probe_geometry import ProbeMount
from pclenav_ros.sim.probe.closed_loop import MOUNT, ClosedLoopSimulator
from pclenav_ros.sim.probe.scene import Rig, Scene

hazard = pytest.mark.hazard
SCENE = Scene(seed=2, start_tilt_deg=(2, 2))


def test_commission_rig_with_a_rotated_mirrored_and_delayed_camera_measures_the_rig(model):
    image_right = (math.cos(2), math.sin(2), 0)
    mount = ProbeMount(tip_mm=(0.06, -0.05, 37.48), probe_axis=(0, 0, 1), image_right=image_right, image_mirrored=True)
    scene = SCENE.model_copy(update={"video_delay_s": 0.12})
    simulator = ClosedLoopSimulator(Rig(mount, scene), model.estimator.fork().estimate_tilt)
    record = simulator.commission_rig()
    corrected_mount, response = record.get_calibration()
    assert corrected_mount.axes == pytest.approx(mount.axes, abs=0.02)
    assert corrected_mount.tip_mm == pytest.approx(mount.tip_mm, abs=0.025)
    assert response.radius_um == pytest.approx(291, rel=0.02)
    assert response.video_delay_s == pytest.approx(0.12, abs=0.015)
    assert response.depth_of_focus_um == pytest.approx(35, rel=0.25)
    assert response.tilt_gain == pytest.approx(1, abs=0.4)
    assert max(record.trial_errors_deg) < 0.5
    assert record.seconds < 90
    assert simulator.min_gap_um > -15
    assert np.hypot(*simulator.truth.shift_um) < 5


@hazard
def test_commission_rig_with_a_model_that_outputs_noise_fails(estimate, rng):
    simulator = ClosedLoopSimulator(
        Rig(MOUNT, SCENE), lambda image: replace(estimate(image), prediction=rng.normal(0, 3, 3))
    )
    record = simulator.commission_rig()
    assert "tilt does not follow" in record.fault
    with assert_raises_code(ErrorCode.NOT_COMMISSIONED, "failed"):
        record.get_calibration()


@hazard
def test_commission_rig_with_a_wrong_tip_fails_and_gives_the_true_one(estimate):
    record = ClosedLoopSimulator(
        Rig(MOUNT.model_copy(update={"tip_mm": (0.3, 0, 38.0)}), SCENE), estimate
    ).commission_rig()
    assert "set tip_mm" in record.fault
    assert record.tip_error_mm == pytest.approx([0.3, 0, 0.6], abs=0.05)


@hazard
def test_commission_rig_with_a_reversed_axis_fails_after_a_short_advance(estimate):
    simulator = ClosedLoopSimulator(Rig(MOUNT, SCENE), estimate, MOUNT.model_copy(update={"probe_axis": (0, 0, -1)}))
    start_gap_um = simulator.truth.gap_um
    assert "probe_axis" in simulator.commission_rig().fault
    assert start_gap_um - simulator.min_gap_um < 40


@hazard
def test_commission_rig_with_another_probes_video_fails(estimate):
    simulator = ClosedLoopSimulator(Rig(MOUNT, SCENE), estimate)
    simulator.estimate_at = lambda _: estimate(simulator.rig.render_image(np.eye(4)))
    assert "does not follow the tip" in simulator.commission_rig().fault
