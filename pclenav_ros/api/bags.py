"""ROS 2 bags, read without ROS."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from pclenav_ros.api import PathLike
from pclenav_ros.errors import ErrorCode, PclenavError
from pclenav_ros.formats.mosaic_input import BagFrames
from pclenav_ros.geometry.transforms import Array
from pclenav_ros.geometry.units import NS_PER_S
from pclenav_ros.messages.bag_reader import BagReader
from pclenav_ros.records.samples import Row, read_bag_samples


class Bag:
    """An open bag. Each method reads the file as its iterator advances, so a bag may exceed the memory."""

    def __init__(self, reader: BagReader) -> None:
        self._reader = reader

    @property
    def topics(self) -> dict[str, str]:
        """The message type of each topic."""
        return dict(self._reader.topics)

    @property
    def is_truncated(self) -> bool:
        """Whether the recording was interrupted. It is then read up to its last complete chunk."""
        return self._reader.is_truncated

    def read_images(self, topic: str | None = None) -> Iterator[tuple[float, Array]]:
        """Yield the stamp in seconds and the pixels of each distinct image, by default on pcle/image_raw."""
        for frame in BagFrames(self._reader.path, topic).read_frames():
            if isinstance(frame.image, PclenavError):
                raise frame.image
            if frame.image is not None:
                yield frame.record.stamp_s, frame.image

    def read_messages(self, topic: str) -> Iterator[tuple[float, Any]]:
        """Yield the receive time in seconds and each message, in ROS units. A relative name matches any namespace."""
        if (bag_topic := self._reader.find_topic(topic)) is None:
            raise PclenavError(
                ErrorCode.BAD_BAG, f"{self._reader.path} has no topic {topic}; its topics are {', '.join(self.topics)}."
            )
        records = self._reader.read_records([bag_topic])
        return ((record.time_ns / NS_PER_S, self._reader.decode_record(record)) for record in records)

    def read_samples(self) -> Iterator[Row]:
        """Yield the rows of `pclenav export` as dictionaries, which `pandas.DataFrame` accepts."""
        return read_bag_samples(self._reader)


def read_bag(path: PathLike) -> Bag:
    """Open an MCAP or sqlite3 bag by its directory or by one of its files."""
    return Bag(BagReader(Path(path)))
