"""Publish a PLUS server's OpenIGTLink transforms as the poses of the tools and the reference."""

import re

from geometry_msgs.msg import PointStamped, PoseStamped
from pydantic import Field

from pclenav_ros.config import Config
from pclenav_ros.errors import ErrorCode, PclenavError
from pclenav_ros.geometry.transforms import UNKNOWN_POSE, scale_translation
from pclenav_ros.geometry.units import M_PER_MM, NS_PER_S
from pclenav_ros.igtl.client import TransformClient
from pclenav_ros.igtl.codec import MAX_NAME_LENGTH, TransformMessage
from pclenav_ros.messages.topics import POINT_TOPIC, get_tool_topic
from pclenav_ros.ros.convert import message_factory
from pclenav_ros.ros.node import PclenavNode
from pclenav_ros.tracking.config import POINTER, PROBE, REFERENCE
from pclenav_ros.tracking.sample_validation import REFERENCE_MARKER_FRAME


class IgtlTrackerParameters(Config):
    host: str = Field("127.0.0.1", min_length=1, description="The PLUS server's host.")
    port: int = Field(18944, ge=1, le=65535, description="The PLUS server's port.")
    pointer: str = Field("StylusToTracker", description="The transform of the pointer's marker.")
    reference: str = Field("ReferenceToTracker", description="The transform of the marker on the patient.")
    probe: str | None = Field(None, description="The transform of a marker on the probe or the robot's base.")
    tools: dict[str, str] = Field({}, description="The transform of each further tool's marker, by the tool's name.")


class IgtlTracker(PclenavNode):
    def __init__(self) -> None:
        super().__init__("igtl_tracker")
        config = self.load_parameters(IgtlTrackerParameters)
        configured_names = {**config.tools, POINTER: config.pointer, REFERENCE: config.reference, PROBE: config.probe}
        names = {tool: name for tool, name in configured_names.items() if name}
        if len({name[:MAX_NAME_LENGTH] for name in names.values()}) < len(names):
            raise PclenavError(
                ErrorCode.BAD_PARAMETER,
                f"The transform names {', '.join(names.values())} must differ in their first {MAX_NAME_LENGTH} "
                "characters.",
            )
        pointer_frame, _ = _split_name(config.pointer)
        reference_frame, _ = _split_name(config.reference)
        self._pointer_name = config.pointer[:MAX_NAME_LENGTH]
        self._tip_name = f"{pointer_frame.removesuffix('Tip')}TipTo{reference_frame}"[:MAX_NAME_LENGTH]
        self._tip_publisher = self.create_publisher(PointStamped, POINT_TOPIC, 100)
        self._tip_count = 0
        self._has_pointer_marker = False
        self._pose_outputs = {  # by transform name: the publisher and the frame_id
            name[:MAX_NAME_LENGTH]: (
                self.create_publisher(PoseStamped, get_tool_topic(tool), 100),
                REFERENCE_MARKER_FRAME if name.endswith(f"To{reference_frame}") else _split_name(name)[1],
            )
            for tool, name in names.items()
        }
        used_names = [*self._pose_outputs, self._tip_name]
        self._client = TransformClient(
            config.host, config.port, used_names, self.get_time_s, self._on_transform, self._on_status
        )
        self._client.start_receiving()

    def destroy_node(self) -> None:
        self._client.close()
        super().destroy_node()

    def _on_status(self, state: str, error: PclenavError | None) -> None:
        self.set_diagnostic_status(state, error, damaged_messages=self._client.damaged_count)

    def _on_transform(self, transform: TransformMessage) -> None:
        """Publish `transform` as a marker's pose or as the pointer's tip."""
        pose = scale_translation(transform.matrix, M_PER_MM) if transform.is_valid else UNKNOWN_POSE
        stamp_ns = round(transform.stamp_s * NS_PER_S)
        if transform.name in self._pose_outputs:
            publisher, frame_id = self._pose_outputs[transform.name]
            publisher.publish(message_factory.make_pose(pose, message_factory.make_header(frame_id, stamp_ns)))
        if transform.name == self._tip_name:
            self._tip_count += 1
            # The marker has priority, and may follow the tip within the server's first frame.
            if self._tip_count > 1 and not self._has_pointer_marker:
                header = message_factory.make_header(REFERENCE_MARKER_FRAME, stamp_ns)
                self._tip_publisher.publish(PointStamped(header=header, point=message_factory.make_point(pose[:3, 3])))
        elif transform.name == self._pointer_name:
            self._has_pointer_marker = True


def _split_name(name: str) -> tuple[str, str]:
    """Return the two frames of a PLUS transform name, as ("Stylus", "Tracker") for StylusToTracker."""
    match = re.fullmatch(r"(.+)To([A-Z].*)", name)
    return (match[1], match[2]) if match else (name, name.rpartition("To")[2])
