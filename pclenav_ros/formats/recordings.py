"""pCLE recordings in any supported format, without their duplicate frames."""

from collections.abc import Iterator
from pathlib import Path

from pclenav_ros.errors import ErrorCode, PclenavError
from pclenav_ros.files import check_input
from pclenav_ros.formats.images import IMAGE_SUFFIXES, read_pages
from pclenav_ros.formats.mkt import read_mkt
from pclenav_ros.formats.video import MAX_VIDEO_MB, VIDEO_SUFFIXES, read_video
from pclenav_ros.geometry.transforms import Array
from pclenav_ros.microscopy.duplicate_frames import drop_duplicate_frames


def read_recording(path: Path) -> Iterator[tuple[int, Array]]:
    """Yield the index and the pixels of each non-duplicate frame of an image, a video or a .mkt file."""
    return drop_duplicate_frames(*open_recording(path))


def open_recording(path: Path) -> tuple[Iterator[Array], bool]:
    """Return all frames of an image, a video or a .mkt file, and whether the format is lossy."""
    if (suffix := path.suffix.lower()) not in (*VIDEO_SUFFIXES, ".mkt"):
        return read_pages(path), False
    check_input(path, MAX_VIDEO_MB)
    return (read_mkt(path), False) if suffix == ".mkt" else (read_video(path), True)


def list_recordings(path: Path) -> list[Path]:
    """Return `path` if it is a file, or else the directory's images and recordings, sorted by name."""
    if not path.is_dir():
        return [path]
    suffixes = (*IMAGE_SUFFIXES, *VIDEO_SUFFIXES, ".mkt")
    if not (files := sorted(file for file in path.iterdir() if file.suffix.lower() in suffixes)):
        raise PclenavError(ErrorCode.FILE_MISSING, f"{path} contains no image or recording ({', '.join(suffixes)}).")
    return files
