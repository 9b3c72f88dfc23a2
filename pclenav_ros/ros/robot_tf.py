"""Publishes the robot on tf, and its URDF."""

import math
from xml.etree import ElementTree

import numpy as np
from geometry_msgs.msg import TransformStamped
from std_msgs.msg import Header, String
from tf2_msgs.msg import TFMessage

from pclenav_ros.geometry.transforms import UNKNOWN_POSE, Array
from pclenav_ros.geometry.units import NS_PER_S
from pclenav_ros.messages.topics import ROBOT_DESCRIPTION_TOPIC, TF_STATIC_TOPIC, TF_TOPIC
from pclenav_ros.paths import get_share_directory
from pclenav_ros.robot.config import RobotConfig
from pclenav_ros.robot.frames import (
    BASE_FRAME,
    PLATFORM_FRAME,
    TIP_FRAME,
    compute_platform_from_tip,
    resolve_robot_frame,
)
from pclenav_ros.robot.smarpod.interface import SIMULATED_RIG
from pclenav_ros.ros.convert import message_factory
from pclenav_ros.ros.node import PclenavNode
from pclenav_ros.ros.qos import LATCHED_QOS

# Every tf listener receives every message, so the platform is published less often than smarpod/measured_cp.
_MOVING_INTERVAL_S = 0.015
_STATIONARY_INTERVAL_S = 0.095
_MIN_CHANGE = 2e-5  # in meters or radians; a slower motion is published as if stationary


def get_base_frame(config: RobotConfig, rig: str, namespace: str) -> str:
    """Return the base's name on tf. A simulated stage's `base_frame` differs only to keep its commands off hardware."""
    return resolve_robot_frame(BASE_FRAME if rig == SIMULATED_RIG else config.base_frame, namespace)


class StaticTransformPublisher:
    """Unlike tf2_ros's StaticTransformBroadcaster in Jazzy, it can replace a child's transform."""

    def __init__(self, node: PclenavNode) -> None:
        self._node = node
        self._publisher = node.create_publisher(TFMessage, TF_STATIC_TOPIC, LATCHED_QOS)
        self._transforms: dict[str, TransformStamped] = {}

    def publish_transform(self, parent_from_child_m: Array, parent: str, child: str) -> None:
        self._transforms[child] = _make_stamped_transform(parent_from_child_m, self._node.make_header(parent), child)
        self._publisher.publish(TFMessage(transforms=list(self._transforms.values())))


class RobotTfPublisher:
    def __init__(self, node: PclenavNode, config: RobotConfig, rig: str) -> None:
        namespace = node.get_namespace()
        self._base_frame = get_base_frame(config, rig, namespace)
        self._platform_frame = resolve_robot_frame(PLATFORM_FRAME, namespace)
        self._published_pose = UNKNOWN_POSE
        self._published_s = -math.inf
        self._publisher = node.create_publisher(TFMessage, TF_TOPIC, 100)
        static_publisher = StaticTransformPublisher(node)
        platform_from_tip = compute_platform_from_tip(config)
        static_publisher.publish_transform(
            platform_from_tip, self._platform_frame, resolve_robot_frame(TIP_FRAME, namespace)
        )
        if rig == SIMULATED_RIG and config.base_frame != BASE_FRAME:
            alias = f"{namespace}/{config.base_frame}".lstrip("/")
            static_publisher.publish_transform(np.eye(4), self._base_frame, alias)
        description = String(data=make_robot_description(namespace, self._base_frame))
        node.create_publisher(String, ROBOT_DESCRIPTION_TOPIC, LATCHED_QOS).publish(description)

    def publish_pose(self, base_from_platform: Array, stamp_ns: int) -> None:
        """Publish the pose if one is due."""
        stamp_s = stamp_ns / NS_PER_S
        interval_s = abs(stamp_s - self._published_s)
        if interval_s < _MOVING_INTERVAL_S:
            return
        if interval_s < _STATIONARY_INTERVAL_S and abs(base_from_platform - self._published_pose).max() < _MIN_CHANGE:
            return
        self._published_pose = base_from_platform
        self._published_s = stamp_s
        header = message_factory.make_header(self._base_frame, stamp_ns)
        transform = _make_stamped_transform(base_from_platform, header, self._platform_frame)
        self._publisher.publish(TFMessage(transforms=[transform]))


def make_robot_description(namespace: str, base_frame: str) -> str:
    """Return config/smarpod.urdf with the links named as on tf."""
    robot = ElementTree.parse(get_share_directory() / "config" / "smarpod.urdf").getroot()
    for tag, attribute in (("link", "name"), ("parent", "link"), ("child", "link")):
        for element in robot.iter(tag):
            link = element.attrib[attribute]
            element.set(attribute, base_frame if link == BASE_FRAME else resolve_robot_frame(link, namespace))
    return ElementTree.tostring(robot, encoding="unicode")


def _make_stamped_transform(parent_from_child_m: Array, header: Header, child: str) -> TransformStamped:
    transform = message_factory.make_transform(parent_from_child_m)
    return TransformStamped(header=header, child_frame_id=child, transform=transform)
