"""Read MCAP and sqlite3 bags, one message at a time. A truncated bag is read up to its last complete chunk."""

import shutil
import tempfile
import weakref
from collections.abc import Collection, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from mcap.reader import SeekingReader
from mcap.records import Channel, Message, Schema
from mcap.stream_reader import StreamReader

from pclenav_ros.errors import ErrorCode, PclenavError
from pclenav_ros.messages.bag_files import (
    decompress_file,
    decompress_message,
    is_compressed,
    list_storage_files,
)
from pclenav_ros.messages.typestore import MessageTypeStore

MAX_RECORD_BYTES = 1 << 29
_MCAP_MAGIC = b"\x89MCAP0\r\n"


class BagRecord(NamedTuple):
    topic: str
    time_ns: int  # the receive time
    data: bytes


class BagReader:
    """`path` is a bag's directory or one of its files. `topics` maps each topic to its message type."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._types = MessageTypeStore()
        # Keyed by the path that is read; a compressed file is read from a temporary copy.
        self._original_paths = {self._get_readable_path(file): file for file in list_storage_files(path)}
        self._files = list(self._original_paths)
        self.topics: dict[str, str] = {}
        self.definitions: dict[str, str] = {}  # by message type
        self._truncated_files: set[Path] = set()  # MCAP files without their index
        if len(self._files) > 1 and not self._files[-1].stat().st_size:  # the recorder crashed right after a split
            self._truncated_files.add(self._files.pop())
        for file in self._files:
            try:
                if file.suffix.lower() == ".mcap":
                    self._load_mcap_topics(file)
                else:
                    self._load_sqlite_topics(file)
            except Exception:  # the storage libraries have no common exception type
                raise PclenavError(
                    ErrorCode.BAD_BAG, f"{self._original_paths[file]} is not an MCAP or sqlite3 bag, or it is corrupt."
                ) from None

    @property
    def is_truncated(self) -> bool:
        return bool(self._truncated_files)

    def find_topic(self, name: str) -> str | None:
        """Return the bag's topic for `name`. A relative name matches in any namespace."""
        absolute_name = f"/{name.lstrip('/')}"
        if absolute_name in self.topics:
            return absolute_name
        if name.startswith("/"):
            return None
        matches = [topic for topic in self.topics if topic.endswith(absolute_name)]
        if len(matches) > 1:
            raise PclenavError(
                ErrorCode.BAD_BAG, f"{' and '.join(matches)} each match {name}; select one with --topic {name}:=NAME."
            )
        return matches[0] if matches else None

    def read_records(self, topics: Collection[str]) -> Iterator[BagRecord]:
        for file in self._files if topics else ():
            try:
                for record in self._read_file(file, topics):
                    yield record._replace(data=decompress_message(record.data, MAX_RECORD_BYTES))
            except Exception:
                raise PclenavError(
                    ErrorCode.BAD_BAG, f"{self._original_paths[file]} has a corrupt record; copy it again."
                ) from None

    def decode_record(self, record: BagRecord) -> Any:
        type_name = self.topics[record.topic]
        self._types.register_type(type_name, "" if type_name.startswith("pclenav/") else self.definitions[type_name])
        try:
            return self._types.deserialize_message(type_name, record.data)
        except Exception:
            raise PclenavError(
                ErrorCode.BAD_BAG, f"A message on {record.topic} in {self.path} is not a valid {type_name}."
            ) from None

    def _get_readable_path(self, file: Path) -> Path:
        if not is_compressed(file):
            return file
        directory = tempfile.mkdtemp(prefix="pclenav-")
        weakref.finalize(self, shutil.rmtree, directory, ignore_errors=True)
        return decompress_file(file, Path(directory))

    def _read_file(self, file: Path, topics: Collection[str]) -> Iterator[BagRecord]:
        if file in self._truncated_files:
            yield from (record for record in self._scan_unindexed_mcap(file) if record.topic in topics)
        elif file.suffix.lower() == ".mcap":
            with file.open("rb") as stream:
                reader = SeekingReader(stream, validate_crcs=True, record_size_limit=MAX_RECORD_BYTES)
                for _, channel, message in reader.iter_messages(topics):
                    yield BagRecord(channel.topic, message.log_time, message.data)
        else:
            with _open_sqlite_bag(file) as bag:
                connections = [connection for connection in bag.connections if connection.topic in topics]
                for connection, time_ns, data in bag.messages(connections) if connections else ():
                    yield BagRecord(connection.topic, time_ns, data)

    def _load_mcap_topics(self, file: Path) -> None:
        summary = None
        with file.open("rb") as stream:
            if stream.read(len(_MCAP_MAGIC)) != _MCAP_MAGIC:
                raise ValueError
            stream.seek(0)
            with suppress(Exception):
                summary = SeekingReader(stream, record_size_limit=MAX_RECORD_BYTES).get_summary()
        if summary and summary.channels:
            for channel in summary.channels.values():
                self._add_channel(channel, summary.schemas)
        else:
            self._truncated_files.add(file)
            for _ in self._scan_unindexed_mcap(file):
                pass

    def _scan_unindexed_mcap(self, file: Path) -> Iterator[BagRecord]:
        """Yield the messages in file order, and add each channel to `topics`."""
        schemas: dict[int, Schema] = {}
        channels: dict[int, str] = {}
        with file.open("rb") as stream:
            try:
                for record in StreamReader(stream, validate_crcs=True, record_size_limit=MAX_RECORD_BYTES).records:
                    if isinstance(record, Message):
                        yield BagRecord(channels[record.channel_id], record.log_time, record.data)
                    elif isinstance(record, Schema):
                        schemas[record.id] = record
                    elif isinstance(record, Channel):
                        channels[record.id] = record.topic
                        self._add_channel(record, schemas)
            except Exception:  # truncation raises any decoder error; if data follows, the file is corrupt
                if stream.read(1 << 16).strip(b"\0"):
                    raise

    def _add_channel(self, channel: Channel, schemas: dict[int, Schema]) -> None:
        if (schema := schemas.get(channel.schema_id)) and channel.message_encoding == "cdr":
            self.topics[channel.topic] = schema.name
            self.definitions[schema.name] = schema.data.decode()

    def _load_sqlite_topics(self, file: Path) -> None:
        with _open_sqlite_bag(file) as bag:
            for connection in bag.connections:
                self.topics[connection.topic] = connection.msgtype
                self.definitions[connection.msgtype] = connection.msgdef.data


def _open_sqlite_bag(file: Path) -> Any:
    from rosbags.rosbag2 import Reader  # an MCAP bag does not need its imports

    return Reader(file)
