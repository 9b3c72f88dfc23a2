"""A simulated control loop whose single-frame estimates are the ground truth with bias and noise."""

import math

import numpy as np

from pclenav_ros.bench.breathing import make_breathing_limits
from pclenav_ros.control.config import ControllerConfig
from pclenav_ros.control.rig_response import RigResponse
from pclenav_ros.geometry.transforms import compute_rotation_angle, transform_points
from pclenav_ros.microscopy.field_of_view import FieldOfView, crop_field_of_view
from pclenav_ros.sim.probe.closed_loop import CYCLE_PERIOD_S, MOUNT, ClosedLoopSimulator
from pclenav_ros.sim.probe.scene import Rig, Scene
from pclenav_ros.tilt.estimate import TiltEstimate

FRAME_STDDEV = np.array([0.6, 0.6, 5.0])
VIDEO_DELAY_S = 0.12
TYPICAL_FIELD = FieldOfView(256, 256, 251)


class ControlLoop(ClosedLoopSimulator):
    """With `has_images` the estimates carry the field of view, so the controller makes checks."""

    def __init__(
        self,
        mount=MOUNT,
        configured_mount=None,
        limits=None,
        bias=(0, 0, 0),
        has_images=False,
        start_pose=None,
        config=None,
        response=None,
        texture=None,
        **scene,
    ):
        super().__init__(Rig(mount, Scene(**{"seed": 3, **scene}), texture), None, mount, limits)
        self.bias = np.array(bias, float)
        self.poses = []
        self.estimate_at = self.estimate_from_truth
        self._mount = mount
        self._rng = np.random.default_rng(0)
        self._has_images = has_images
        self._arming = configured_mount or mount, response or RigResponse(), config or ControllerConfig()
        if start_pose:
            self.stage.move_to(start_pose)
            self.now_s += 10
        self.rearm_controller()

    def rearm_controller(self):
        self.runner = self.arm_controller(*self._arming)

    def estimate_from_truth(self, pose):
        truth = self.rig.compute_truth(pose, self.now_s)
        prediction = np.append(np.degrees(np.arctan(truth.slope)), truth.gap_um)
        prediction += self.bias + self._rng.normal(0, FRAME_STDDEV / 7)
        image = crop_field_of_view(self.rig.render_image(pose, self.now_s), TYPICAL_FIELD) if self._has_images else None
        return TiltEstimate(prediction, FRAME_STDDEV, image)

    def run_for(self, duration_s):
        for _ in range(round(duration_s / CYCLE_PERIOD_S)):
            output = self.run_cycle(self.runner)
            self.poses.append(self.pose)
        return output

    def run_until_resting(self, timeout_s=20):
        deadline_s = self.now_s + timeout_s
        while not (output := self.run_for(CYCLE_PERIOD_S)).is_resting:
            assert self.now_s < deadline_s
        return output

    def compute_tip_path_um(self):
        tips_m = np.array([transform_points(pose, self._mount.tip_m) for pose in self.poses])
        return (tips_m - tips_m[0]) * 1e6

    def compute_max_rotation_deg(self):
        return max(math.degrees(compute_rotation_angle(self.poses[0], pose)) for pose in self.poses)


def make_breathing_loop(breathing_um=50, **arguments):
    defaults = {
        "limits": make_breathing_limits(breathing_um),
        "response": RigResponse(video_delay_s=VIDEO_DELAY_S),
        "lateral_fraction": 0.2,
        "pulse_fraction": 0.1,
        "start_tilt_deg": (4, 4),
    }
    return ControlLoop(has_images=True, breathing_um=breathing_um, video_delay_s=VIDEO_DELAY_S, **defaults | arguments)
