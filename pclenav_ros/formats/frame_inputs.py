"""The distinct video frames of an image, a recording or a bag."""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from pclenav_ros.errors import PclenavError
from pclenav_ros.formats.recordings import list_recordings, read_recording
from pclenav_ros.geometry.transforms import Array
from pclenav_ros.messages.bag_files import is_bag


class VideoFrame(NamedTuple):
    frame_index: int  # in its file or on its topic, counting duplicates
    image: Array | PclenavError  # an error if one message of a bag cannot be decoded
    stamp_s: float | None = None  # from a bag only


def list_frame_sources(path: Path) -> list[Path]:
    """Return `path` if it is a bag or a file, or else the directory's images and recordings."""
    return [path] if is_bag(path) else list_recordings(path)


def read_video_frames(path: Path, image_topic: str | None = None) -> Iterator[VideoFrame]:
    """Yield the frames of one result of `list_frame_sources`. `image_topic` selects among a bag's topics."""
    if not is_bag(path):
        yield from (VideoFrame(*frame) for frame in read_recording(path))
        return
    from pclenav_ros.formats.mosaic_input import BagFrames  # imports SciPy, which a file does not need

    for frame in BagFrames(path, image_topic).read_frames():
        if frame.image is not None:
            yield VideoFrame(frame.record.frame, frame.image, frame.record.stamp_s)
