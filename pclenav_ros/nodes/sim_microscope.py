"""The simulated microscope's node. It follows smarpod/measured_cp, and publishes images and their ground truth."""

import math
from collections import deque
from pathlib import Path

import numpy as np
from geometry_msgs.msg import PoseStamped
from pclenav.msg import SimTruth
from pydantic import Field
from sensor_msgs.msg import Image

from pclenav_ros.formats.images import read_texture
from pclenav_ros.geometry.transforms import Array
from pclenav_ros.messages.decode import decode_pose, stamp_to_nanoseconds, stamp_to_seconds
from pclenav_ros.messages.topics import IMAGE_TOPIC, MEASURED_POSE_TOPIC, PROBE_TRUTH_TOPIC
from pclenav_ros.robot.frames import OPTICAL_FRAME, resolve_robot_frame
from pclenav_ros.robot.probe_geometry import ProbeMount
from pclenav_ros.ros.convert import message_factory
from pclenav_ros.ros.message_queues import PolledGroup, process_queued_messages
from pclenav_ros.ros.node import PclenavNode
from pclenav_ros.ros.qos import make_sensor_qos
from pclenav_ros.sim.probe.scene import Rig, Scene

_POSE_QUEUE_DEPTH = 100  # the maximum video_delay_s at the driver's 100 Hz


class SimMicroscopeParameters(ProbeMount, Scene):
    texture: Path | None = Field(None, description="An image to use as tissue. Unset: generated tissue.")
    frame_rate_hz: float = Field(12.0, ge=1, le=60, description="Video frame rate.")


class SimMicroscope(PclenavNode):
    def __init__(self) -> None:
        super().__init__("sim_microscope")
        parameters = self.load_parameters(SimMicroscopeParameters)
        texture = read_texture(parameters.texture) if parameters.texture else None
        self._rig = Rig(parameters, parameters, texture)
        self._image_frame = resolve_robot_frame(OPTICAL_FRAME, self.get_namespace())
        self._start_s = self.get_time_s()
        self._delayed_poses: deque[tuple[float, Array]] = deque()  # the last `video_delay_s`, oldest first
        self._pending_stamp_ns: int | None = None
        self._drift_um = 0.0
        self._tilt_deg = self._rig.compute_truth(np.eye(4)).tilt_deg
        self._logged_text = ""
        self._image_publisher = self.create_publisher(Image, IMAGE_TOPIC, make_sensor_qos(reliable=True))
        self._truth_publisher = self.create_publisher(SimTruth, PROBE_TRUTH_TOPIC, 10)
        self._pose_subscription = self.create_monitored_subscription(
            PoseStamped,
            MEASURED_POSE_TOPIC,
            self._on_pose,
            make_sensor_qos(_POSE_QUEUE_DEPTH),
            callback_group=PolledGroup(),
        )
        self.create_timer(1 / parameters.frame_rate_hz, self._publish_image)
        self.create_timer(1.0, self._log_truth)

    def _on_pose(self, message: PoseStamped) -> None:
        pose = decode_pose(message.pose)
        stamp_s = stamp_to_seconds(message.header.stamp)
        self._delayed_poses.append((stamp_s, pose))
        while len(self._delayed_poses) > 1 and self._delayed_poses[1][0] <= stamp_s - self._rig.scene.video_delay_s:
            self._delayed_poses.popleft()
        self._pending_stamp_ns = stamp_to_nanoseconds(message.header.stamp)
        self._drift_um = max(self._drift_um, math.hypot(*self._rig.compute_truth(pose).shift_um))

    def _publish_image(self) -> None:
        process_queued_messages([self._pose_subscription])
        if self._pending_stamp_ns is None:
            return
        header = message_factory.make_header(self._image_frame, self._pending_stamp_ns)
        self._pending_stamp_ns = None
        exposure_s, pose = self._delayed_poses[0]
        scene_time_s = exposure_s - self._start_s
        truth = self._rig.compute_truth(pose, scene_time_s)
        self._image_publisher.publish(message_factory.make_image(self._rig.render_image(pose, scene_time_s), header))
        self._truth_publisher.publish(
            SimTruth(
                header=header,
                tilt=math.radians(truth.tilt_deg),
                gap=truth.gap_um * 1e-6,
                tip_drift_max=self._drift_um * 1e-6,
            )
        )
        self._tilt_deg = truth.tilt_deg
        self.set_diagnostic_status("imaging")

    def _log_truth(self) -> None:
        text = f"true tilt {self._tilt_deg:.1f} deg, tip drift {self._drift_um:.2f} um"
        if text != self._logged_text:
            self._logged_text = text
            self.get_logger().info(text)
