"""Write an MCAP bag that rosbag2 can read."""

from collections import Counter
from pathlib import Path
from typing import Any

import yaml
from mcap.writer import Writer

from pclenav_ros import __version__
from pclenav_ros.errors import ErrorCode, PclenavError
from pclenav_ros.files import check_output, open_private
from pclenav_ros.geometry.units import NS_PER_S
from pclenav_ros.messages.typestore import MessageTypeStore

_FLUSH_INTERVAL_NS = NS_PER_S  # a crash loses at most this interval
_INFINITE_DURATION = {"sec": 9223372036, "nsec": 854775807}
# Keep last 10, reliable and transient local, as the integers that rosbag2 reads in every distribution.
_LATCHED_POLICIES = {"history": 1, "depth": 10, "reliability": 1, "durability": 1, "liveliness": 1}
_LATCHED_QOS = yaml.safe_dump(
    [
        {
            **_LATCHED_POLICIES,
            **{name: dict(_INFINITE_DURATION) for name in ("deadline", "lifespan", "liveliness_lease_duration")},
            "avoid_ros_namespace_conventions": False,
        }
    ]
)


class BagWriter:
    """Writes one file if `path` ends in .mcap, and otherwise a directory like that of `ros2 bag record`."""

    def __init__(self, path: Path) -> None:
        check_output(path, replace=False)
        self.types = MessageTypeStore()
        self._path = path
        self._file = path if path.suffix == ".mcap" else path / f"{path.name}_0.mcap"
        try:
            self._file.parent.mkdir(0o700, parents=True, exist_ok=True)
            self._stream = open(self._file, "xb", opener=open_private)  # noqa: SIM115 (`close` closes it)
        except OSError as error:
            raise PclenavError(ErrorCode.OUTPUT_UNWRITABLE, f"Cannot write {path}: {error.strerror}.") from None
        self._writer = Writer(self._stream)
        self._writer.start("ros2", f"pclenav {__version__}")
        self._schema_ids: dict[str, int] = {}
        self._channels: dict[str, tuple[int, str, str]] = {}  # id, type and QoS
        self._message_counts: Counter[str] = Counter()
        self._first_ns = 0
        self._last_ns = 0
        self._flushed_ns = 0

    def write(self, topic: str, message: Any, time_ns: int, latched: bool = False) -> None:
        """Write a message created by `self.types.make_message`."""
        self.write_serialized(topic, message.__msgtype__, self.types.serialize_message(message), time_ns, latched)

    def write_serialized(self, topic: str, type_name: str, data: bytes, time_ns: int, latched: bool = False) -> None:
        if type_name not in self._schema_ids:
            self._schema_ids[type_name] = self._writer.register_schema(
                type_name, "ros2msg", self.types.get_definition(type_name).encode()
            )
        if topic not in self._channels:
            qos = _LATCHED_QOS if latched else ""
            channel_id = self._writer.register_channel(
                topic, "cdr", self._schema_ids[type_name], {"offered_qos_profiles": qos}
            )
            self._channels[topic] = channel_id, type_name, qos
        self._first_ns = min(self._first_ns or time_ns, time_ns)
        self._last_ns = max(self._last_ns, time_ns)
        self._message_counts[topic] += 1
        self._writer.add_message(self._channels[topic][0], time_ns, data, time_ns)
        if abs(time_ns - self._flushed_ns) > _FLUSH_INTERVAL_NS:
            self._flushed_ns = time_ns
            self._writer.flush()

    def close(self) -> None:
        with self._stream:
            self._writer.finish()
        if self._file != self._path:
            metadata = {"rosbag2_bagfile_information": self._make_metadata()}
            (self._path / "metadata.yaml").write_text(yaml.safe_dump(metadata))

    def _make_metadata(self) -> dict[str, Any]:
        def make_time_range() -> dict[str, Any]:
            """Return new objects on each call, so that the YAML has no aliases."""
            return {
                "starting_time": {"nanoseconds_since_epoch": self._first_ns},
                "duration": {"nanoseconds": self._last_ns - self._first_ns},
                "message_count": self._message_counts.total(),
            }

        topics = [
            {
                "topic_metadata": {
                    "name": topic,
                    "type": type_name,
                    "serialization_format": "cdr",
                    "offered_qos_profiles": qos,
                },
                "message_count": self._message_counts[topic],
            }
            for topic, (_, type_name, qos) in self._channels.items()
        ]
        return {
            "version": 5,
            "storage_identifier": "mcap",
            "compression_format": "",
            "compression_mode": "",
            "relative_file_paths": [self._file.name],
            "files": [{"path": self._file.name, **make_time_range()}],
            "topics_with_message_count": topics,
            **make_time_range(),
        }
