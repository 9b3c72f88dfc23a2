"""Test doubles that publish what each tracking driver does for visible and hidden tools. Poses are in millimeters."""

import socket
import struct
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
from fastcrc import crc64
from geometry_msgs.msg import PointStamped, Pose, PoseStamped, Quaternion, TransformStamped
from patient_fixture import TIP_MM
from rclpy.qos import qos_profile_sensor_data
from std_msgs.msg import Header
from tf2_msgs.msg import TFMessage

from pclenav_ros.geometry.transforms import scale_translation, transform_points
from pclenav_ros.ros.convert import import_message_type, message_factory

BODY_NAMES = ("stylus", "head")


def encode_pose(pose_mm):
    return message_factory.make_pose(scale_translation(pose_mm, 0.001), Header()).pose


class TrackerDriver:
    def __init__(self, client):
        self.client = client
        self._last_poses = [np.eye(4), np.eye(4)]

    def send_poses(self, poses, visibility):
        """Publish the pointer and the reference. A hidden tool keeps its last pose."""
        self._last_poses = [
            pose if is_visible else last_pose
            for pose, is_visible, last_pose in zip(poses, visibility, self._last_poses, strict=True)
        ]
        self.publish_poses(self.client.make_header("camera"), self._last_poses, visibility)


class TopicDriver(TrackerDriver):
    """Uses one topic for each tool. `hidden_mode` is "zero stamp", "zeros", "repeat" or "no message"."""

    def __init__(self, client, topics, hidden_mode, qos=100, message_type=PoseStamped):
        super().__init__(client)
        self.publishers = [client.create_publisher(message_type, topic, qos) for topic in topics]
        self._hidden_mode = hidden_mode
        self._message_type = message_type

    def publish_poses(self, header, poses, visibility):
        for publisher, pose, is_visible in zip(self.publishers, poses, visibility, strict=True):
            if is_visible or self._hidden_mode == "repeat":
                publisher.publish(self._make_message(pose, header))
            elif self._hidden_mode == "zero stamp":
                publisher.publish(self._make_message(pose, Header(frame_id=header.frame_id)))
            elif self._hidden_mode == "zeros":
                publisher.publish(PoseStamped(header=header, pose=Pose(orientation=Quaternion(w=0.0))))

    def _make_message(self, pose_mm, header):
        if self._message_type is PoseStamped:
            return PoseStamped(header=header, pose=encode_pose(pose_mm))
        return message_factory.make_tf(pose_mm, header, "tool").transforms[0]


class TfDriver(TrackerDriver):
    """Like the saw bridge, it publishes a hidden tool's last pose with a zero stamp."""

    def __init__(self, client):
        super().__init__(client)
        self._publisher = client.create_publisher(TFMessage, "/tf", 100)

    def publish_poses(self, header, poses, visibility):
        for name, pose, is_visible in zip(BODY_NAMES, poses, visibility, strict=True):
            tool_header = header if is_visible else Header(frame_id="camera")
            self._publisher.publish(message_factory.make_tf(pose, tool_header, name))


class PointDriver(TrackerDriver):
    """Publishes the pointer's tip instead of its marker."""

    def __init__(self, client):
        super().__init__(client)
        self._tip_publisher = client.create_publisher(PointStamped, "pointer/point", 100)
        self._reference_publisher = client.create_publisher(PoseStamped, "reference/measured_cp", 100)

    def publish_poses(self, header, poses, visibility):
        tip_m = transform_points(poses[0], np.array(TIP_MM)) / 1000 if visibility[0] else np.full(3, np.nan)
        self._tip_publisher.publish(PointStamped(header=header, point=message_factory.make_point(tip_m)))
        self._reference_publisher.publish(PoseStamped(header=header, pose=encode_pose(poses[1])))


class NdisysDriver(TrackerDriver):
    def __init__(self, client):
        super().__init__(client)
        self._array_type = import_message_type("ndi_msgs/RigidArray")
        self._publisher = client.create_publisher(self._array_type, "/rigid_poses", 100)
        self._frames = []

    def publish_poses(self, header, poses, visibility):
        self._frames = [*self._frames[:98], "head", "stylus"]  # the real driver never clears this field
        poses = [
            encode_pose(pose) if is_visible else Pose() for pose, is_visible in zip(poses, visibility, strict=True)
        ]
        self._publisher.publish(
            self._array_type(
                header=header, ids=[2, 1], frames=self._frames, inbound=visibility[::-1], poses=poses[::-1]
            )
        )


class Mocap4ros2Driver(TrackerDriver):
    def __init__(self, client):
        super().__init__(client)
        self._array_type = import_message_type("mocap4r2_interfaces/RigidBodies")
        self._body_type = import_message_type("mocap4r2_interfaces/RigidBody")
        self._publisher = client.create_publisher(self._array_type, "/rigid_bodies", 1000)

    def publish_poses(self, header, poses, visibility):
        bodies = [
            self._body_type(id=body_id, name=name, tracking_valid=bool(is_visible), pose=encode_pose(pose))
            for body_id, name, is_visible, pose in zip((1, 2), BODY_NAMES, visibility, poses, strict=True)
        ]
        self._publisher.publish(self._array_type(header=header, rigid_bodies=bodies))


class PlusDriver(TrackerDriver):
    """Sends header version 2, on a clock that is an hour late. Only its status identifies a hidden tool."""

    def __init__(self, client):
        super().__init__(client)
        self.server = socket.create_server(("127.0.0.1", 0))
        self.server.setblocking(False)
        self.port = self.server.getsockname()[1]
        self.connection = None
        self.names = ("StylusToTracker", "ReferenceToTracker")
        self.corrupt_next_crc = False

    def publish_poses(self, header, poses, visibility):
        try:
            self.connection = self.connection or self.server.accept()[0]
            for name, pose, is_visible in zip(self.names, poses, visibility, strict=True):
                self.connection.sendall(self._pack_transform(name, header.stamp, pose, is_visible))
        except OSError:
            self.connection = None

    def _pack_transform(self, name, stamp, pose, is_visible):
        metadata = {
            b"TransformStatus": b"OK" if is_visible else b"OUT_OF_VIEW",
            b"TransformValid": b"1" if is_visible else b"0",
        }
        index_entries = [struct.pack(">HHI", len(key), 3, len(value)) for key, value in metadata.items()]
        index = struct.pack(">H", len(metadata)) + b"".join(index_entries)
        texts = b"".join(key + value for key, value in metadata.items())
        matrix = pose[:3].T + (0 if is_visible else np.eye(4, 3, -3) * stamp.nanosec * 1e-7)  # never frozen
        extended_header = struct.pack(">HHII", 12, len(index), len(texts), 0)
        body = extended_header + struct.pack(">12f", *matrix.ravel()) + index + texts
        stamp_fields = stamp.sec - 3600, stamp.nanosec * 2**32 // 10**9
        crc = crc64.ecma_182(body) ^ self.corrupt_next_crc
        self.corrupt_next_crc = False
        return struct.pack(">H12s20sIIQQ", 2, b"TRANSFORM", name.encode(), *stamp_fields, len(body), crc) + body


class DriverSetup(NamedTuple):
    preset: str
    parameters: dict  # of the navigation node, in addition to the preset's
    create_driver: Callable


def _make_topic_factory(pattern, hidden_mode, tool_names=("pointer", "reference"), **options):
    topics = [pattern.format(name) for name in tool_names]
    return partial(TopicDriver, topics=topics, hidden_mode=hidden_mode, **options)


_PRESET_FACTORIES = {
    "saw_ndi": _make_topic_factory("/NDI/{}/local/measured_cp", "zero stamp"),
    "saw_atracsys": _make_topic_factory("/atracsys/{}/local/measured_cp", "zero stamp"),
    "vrpn_mocap": _make_topic_factory("/vrpn_mocap/{}/pose", "repeat", qos=qos_profile_sensor_data),
    "mocap_optitrack": _make_topic_factory("/{}/pose", "no message", ("Robot_1", "Robot_2")),
    "vicon": _make_topic_factory("/vicon/{0}/{0}", "zeros"),
    "mocap4ros2": Mocap4ros2Driver,
    "ndisys": NdisysDriver,
    "plus": PlusDriver,
}
DRIVERS = {
    **{preset: DriverSetup(preset, {}, factory) for preset, factory in _PRESET_FACTORIES.items()},
    "tf": DriverSetup("", {"source": "tf", "pointer": "stylus", "reference": "head"}, TfDriver),
    "transform": DriverSetup(
        "", {"source": "transform"}, _make_topic_factory("{}/measured_cp", "no message", message_type=TransformStamped)
    ),
    "point": DriverSetup("", {"pointer_tip_mm": None}, PointDriver),
}
