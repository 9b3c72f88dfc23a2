"""Decode the messages of tracking drivers as samples in millimeters."""

import importlib.util
import textwrap
from collections.abc import Callable, Collection
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

from pclenav_ros.errors import ErrorCode, PclenavError
from pclenav_ros.geometry.transforms import UNKNOWN_POSE, Array, make_transform, scale_translation
from pclenav_ros.geometry.units import MM_PER_M
from pclenav_ros.messages.decode import decode_pose, decode_transform, decode_vector, stamp_to_nanoseconds
from pclenav_ros.messages.topics import POINT_TOPIC, TF_STATIC_TOPIC, TF_TOPIC, TOPIC_TYPES
from pclenav_ros.tracking.config import TIP, TrackerInputConfig
from pclenav_ros.tracking.frame_conflicts import FrameUpdate
from pclenav_ros.tracking.sample_validation import REFERENCE_MARKER_FRAME, TrackerSample
from pclenav_ros.tracking.transform_tree import TransformEdge, TransformTree

_MAX_LISTING_LENGTH = 300
_TYPES_BY_SOURCE = {"pose": "geometry_msgs/msg/PoseStamped", "transform": "geometry_msgs/msg/TransformStamped"}
POSE_TYPE_SUFFIXES = ("PoseStamped", "TransformStamped", "TFMessage", "RigidArray", "RigidBodies")  # of decode_poses
_MOCAP4ROS2_TYPES = ("mocap4r2_interfaces/msg/RigidBodies", "mocap4r2_msgs/msg/RigidBodies")  # versions 2 and 1


class DecodedPose(NamedTuple):
    name: str  # the tool's name or id in the message, or "" if the topic identifies it
    stamp_ns: int
    pose: Array  # in the driver's unit


@dataclass(frozen=True)
class TrackerInput:
    message_type: str
    decode: Callable[[Any], list[TrackerSample]]

    @property
    def readable_types(self) -> tuple[str, ...]:
        """The types that `decode` accepts, such as from a bag."""
        return _MOCAP4ROS2_TYPES if self.message_type in _MOCAP4ROS2_TYPES else (self.message_type,)


class TrackerDecoder:
    """`inputs` maps each topic that `config` requires to its message type and its decoding function."""

    def __init__(self, config: TrackerInputConfig) -> None:
        self._tools = config.marker_names
        self._mm_per_unit = MM_PER_M if config.tracker_unit == "m" else 1.0
        self.tree = TransformTree({tool: name.lstrip("/") for tool, name in self._tools.items()}, config)
        self.inputs = {POINT_TOPIC: TrackerInput("geometry_msgs/msg/PointStamped", self._decode_point)}
        if config.source == "tf":
            for topic in (TF_TOPIC, TF_STATIC_TOPIC):
                decode = partial(self._decode_tf, topic == TF_STATIC_TOPIC)
                self.inputs[topic] = TrackerInput(TOPIC_TYPES[TF_TOPIC], decode)
        elif config.source == "array":
            message_type = _select_array_type(config.array_type or "")
            self.inputs[config.array_topic or ""] = TrackerInput(message_type, self._decode_array)
        else:
            for tool, topic in self._tools.items():
                self.inputs[topic] = TrackerInput(_TYPES_BY_SOURCE[config.source], partial(self._decode_tool, tool))

    def describe_missing_frames(self, tools: Collection[str]) -> str:
        """Return a sentence that names the tf frames of `tools` that no message has had yet, or "" if there is none."""
        if TF_TOPIC not in self.inputs:
            return ""
        received_frames = {*self.tree.edges, *(edge.parent for edge in self.tree.edges.values())}
        missing_frames = [
            f"{frame!r} ({tool})"
            for tool, frame in self._tools.items()
            if tool in tools and frame.lstrip("/") not in received_frames
        ]
        if not missing_frames:
            return ""
        listing = textwrap.shorten(", ".join(sorted(received_frames)), _MAX_LISTING_LENGTH) or "none"
        return (
            f"The tf frame {' and '.join(missing_frames)} never appeared; bring the tool into view, or correct the "
            f"name. Received frames: {listing}."
        )

    def _make_sample(self, tool: str, pose: Array, header: Any) -> TrackerSample:
        pose_mm = scale_translation(pose, self._mm_per_unit)
        in_reference_frame = header.frame_id == REFERENCE_MARKER_FRAME
        return TrackerSample(tool, pose_mm, header.frame_id, stamp_to_nanoseconds(header.stamp), in_reference_frame)

    def _decode_point(self, message: Any) -> list[TrackerSample]:
        return [self._make_sample(TIP, make_transform(translation=decode_vector(message.point)), message.header)]

    def _decode_tool(self, tool: str, message: Any) -> list[TrackerSample]:
        return [self._make_sample(tool, entry.pose, message.header) for entry in decode_poses(message)]

    def _decode_tf(self, is_static: bool, message: Any) -> list[TrackerSample]:
        return self.tree.add_edges(decode_edges(message, is_static, self._mm_per_unit))

    def _decode_array(self, message: Any) -> list[TrackerSample]:
        if not any(hasattr(message, field) for field in ("rigid_bodies", "rigidbodies", "inbound")):
            raise PclenavError(
                ErrorCode.BAD_MESSAGE, "'array_type' is neither mocap4ros2's RigidBodies nor ndisys's RigidArray."
            )
        entries = decode_poses(message)
        # ndisys_ros2 never clears `frames`, so only its first names belong to the poses.
        names = getattr(message, "frames", [body.name for body in getattr(message, "rigid_bodies", ())])
        poses = {name: entry.pose for name, entry in zip(names, entries, strict=False)}
        poses |= {entry.name: entry.pose for entry in entries}
        return [
            self._make_sample(tool, poses.get(name, UNKNOWN_POSE), message.header) for tool, name in self._tools.items()
        ]


def decode_edges(message: Any, is_static: bool, mm_per_unit: float = MM_PER_M) -> dict[str, TransformEdge]:
    """Return the transforms of a TFMessage by child frame, in millimeters."""
    return {
        stamped.child_frame_id.lstrip("/"): TransformEdge(
            stamped.header.frame_id.lstrip("/"),
            scale_translation(decode_transform(stamped.transform), mm_per_unit),
            None if is_static else stamp_to_nanoseconds(stamped.header.stamp),
        )
        for stamped in message.transforms
    }


def decode_frame_updates(message: Any, is_static: bool, sequence_number: int | None) -> list[FrameUpdate]:
    """Return the transforms of a TFMessage for a FrameConflictDetector."""
    return [
        FrameUpdate(
            stamped.child_frame_id.lstrip("/"),
            stamped.header.frame_id.lstrip("/"),
            stamp_to_nanoseconds(stamped.header.stamp),
            tuple(decode_transform(stamped.transform).ravel().tolist()) if is_static else None,
            sequence_number,
        )
        for stamped in message.transforms
    ]


def decode_poses(message: Any) -> list[DecodedPose]:
    """Return every pose in a message of any supported driver, with NaN for a tool that is marked as lost."""
    if hasattr(message, "transforms"):
        return [decode_poses(stamped)[0]._replace(name=stamped.child_frame_id) for stamped in message.transforms]
    if hasattr(message, "pose"):
        named_poses = [("", decode_pose(message.pose))]
    elif hasattr(message, "transform"):
        named_poses = [("", decode_transform(message.transform))]
    elif hasattr(message, "rigid_bodies"):  # mocap4ros2 2.0
        named_poses = [
            (str(body.id), decode_pose(body.pose) if body.tracking_valid else UNKNOWN_POSE)
            for body in message.rigid_bodies
        ]
    elif hasattr(message, "rigidbodies"):  # mocap4ros2 1
        named_poses = [(body.rigid_body_name, decode_pose(body.pose)) for body in message.rigidbodies]
    else:  # ndisys_ros2
        named_poses = [
            (str(body_id), decode_pose(pose) if is_visible else UNKNOWN_POSE)
            for body_id, is_visible, pose in zip(message.ids, message.inbound, message.poses, strict=False)
        ]
    stamp_ns = stamp_to_nanoseconds(message.header.stamp)
    return [DecodedPose(name, stamp_ns, pose) for name, pose in named_poses]


def _select_array_type(array_type: str) -> str:
    """Return `array_type`, or the other mocap4ros2 version's type if only that one is installed."""
    candidates = (array_type, *_MOCAP4ROS2_TYPES) if array_type in _MOCAP4ROS2_TYPES else ()
    return next((name for name in candidates if importlib.util.find_spec(name.partition("/")[0])), array_type)
