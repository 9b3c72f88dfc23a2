"""Cellvizio's .mkt, as public readers describe it. Untested on real files. Only the width is read from its text."""

import mmap
import re
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from pclenav_ros.errors import ErrorCode, PclenavError
from pclenav_ros.geometry.transforms import Array
from pclenav_ros.microscopy.field_of_view import MAX_SIDE

_HEADER_BYTES = 16
_FRAME_OVERHEAD_BYTES = 32  # a frame's header and trailer
_SIZE_FIELD = slice(10, 14)  # of a header: the frame's size in bytes
_WIDTH_BY_PIXEL_COUNT = {576 * 576: 576, 576 * 578: 576, 576 * 580: 576, 512 * 512: 512}
_END_MARKER = b"<CEND"
_TEXT_SEARCH_BYTES = 1 << 20  # from the end of the file


def read_mkt(path: Path) -> Iterator[Array]:
    """Yield (H, W) uint16 frames. Negative values are clipped to zero."""
    if path.stat().st_size < _HEADER_BYTES:
        raise _make_read_error(path, "is empty")
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
        frame_bytes = int.from_bytes(data[_SIZE_FIELD], "big")
        if not 0 < frame_bytes <= 2 * MAX_SIDE**2 or frame_bytes % 2:
            raise _make_read_error(path, f"declares an invalid frame size of {frame_bytes} bytes")
        text = data[-_TEXT_SEARCH_BYTES:].rpartition(b"allowed_egain_eoffset_pairs=")[2]
        width_match = re.search(rb"^width=(\d{1,5})\s*$", text, re.MULTILINE)
        pixel_count = frame_bytes // 2
        width = int(width_match[1]) if width_match else _WIDTH_BY_PIXEL_COUNT.get(pixel_count)
        if not width or pixel_count % width:
            raise _make_read_error(
                path, f"has frames of {pixel_count} pixels, and is truncated or states no width that fits them"
            )
        frame_offsets = range(0, len(data), frame_bytes + _FRAME_OVERHEAD_BYTES)
        for index, offset in enumerate(frame_offsets):
            if not _is_frame_header(data, offset):
                if any(_is_frame_header(data, later_offset) for later_offset in frame_offsets[index + 1 :]):
                    raise _make_read_error(path, f"has a damaged header at frame {index}")
                if data.rfind(_END_MARKER, offset) >= 0:
                    return  # the index and the text follow the last frame
                break
            pixels = data[offset + _HEADER_BYTES : offset + _HEADER_BYTES + frame_bytes]
            if len(pixels) < frame_bytes:
                raise _make_read_error(path, f"is truncated: it ends within frame {index}")
            yield np.frombuffer(pixels, "<i2").clip(0).astype(np.uint16).reshape(-1, width)
        raise _make_read_error(path, "is truncated: its frames are not followed by the closing index and text")


def _is_frame_header(data: mmap.mmap, offset: int) -> bool:
    return data[offset : offset + _HEADER_BYTES][_SIZE_FIELD] == data[_SIZE_FIELD]


def _make_read_error(path: Path, reason: str) -> PclenavError:
    return PclenavError(ErrorCode.FILE_UNREADABLE, f"{path} {reason}; export the recording as images or video.")
