"""Video files, decoded by OpenCV."""

from collections.abc import Iterator
from pathlib import Path

import cv2

from pclenav_ros.errors import ErrorCode, PclenavError
from pclenav_ros.files import suppress_native_output
from pclenav_ros.formats.video_containers import check_video_size
from pclenav_ros.geometry.transforms import Array
from pclenav_ros.microscopy.field_of_view import MAX_SIDE

VIDEO_SUFFIXES = (".mp4", ".mpeg", ".mpg", ".avi", ".mov", ".mkv", ".wmv", ".m4v", ".webm")
MAX_VIDEO_MB = 100_000
_DAMAGE_SEARCH_FRAMES = 1000  # reads after a failed one; if any succeeds, that failure was not the video's end


def read_video(path: Path) -> Iterator[Array]:
    """Yield each BGR frame. Raises FILE_UNREADABLE for a truncated or damaged file."""
    check_video_size(path)
    with suppress_native_output():
        capture = cv2.VideoCapture(str(path.absolute()))
    try:
        if (side := max(map(capture.get, (cv2.CAP_PROP_FRAME_WIDTH, cv2.CAP_PROP_FRAME_HEIGHT)))) > MAX_SIDE:
            raise PclenavError(
                ErrorCode.TOO_LARGE, f"{path} has frames {side:.0f} pixels across (limit {MAX_SIDE}); crop it."
            )
        is_decoded, frame = capture.read()
        if not is_decoded:
            raise PclenavError(
                ErrorCode.FILE_UNREADABLE, f"{path} is not a video that can be decoded; export it again."
            )
        yield frame
        yield from read_video_frames(capture)
        if any(capture.grab() for _ in range(_DAMAGE_SEARCH_FRAMES)):
            raise PclenavError(
                ErrorCode.FILE_UNREADABLE, f"{path} has a frame that cannot be decoded; copy or export it again."
            )
    finally:
        capture.release()


def read_video_frames(capture: cv2.VideoCapture) -> Iterator[Array]:
    while (result := capture.read())[0]:
        yield result[1]
