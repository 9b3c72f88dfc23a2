"""Truncation of a video file, found from the sizes that its container declares.

Decoders stop silently at a truncation, and a header's frame count is only an estimate in most containers.
"""

import struct
from collections.abc import Callable
from pathlib import Path
from uuid import UUID

from pclenav_ros.errors import ErrorCode, PclenavError

_HEADER_BYTES = 24
_ISO_BOX_TYPES = (b"ftyp", b"moov", b"mdat", b"moof", b"mfra", b"sidx", b"free", b"skip", b"wide", b"uuid", b"meta")
_MATROSKA_SEGMENT_ID = b"\x18\x53\x80\x67"
_MPEG_START_CODE = b"\0\0\1"
_MPEG_END = 0xB9
_MPEG_PACK = 0xBA
_TRANSPORT_SYNC = b"\x47"
_TRANSPORT_PACKET_BYTES = 188
_ASF_HEADER_GUID = UUID("75b22630-668e-11cf-a6d9-00aa0062ce6c").bytes_le
_ASF_DATA_GUID = UUID("75b22636-668e-11cf-a6d9-00aa0062ce6c").bytes_le


def check_video_size(path: Path) -> None:
    """Raise FILE_UNREADABLE if a top-level element of the container ends after the file does."""
    file_size = path.stat().st_size
    with path.open("rb") as file:
        header = file.read(_HEADER_BYTES).ljust(_HEADER_BYTES, b"\0")
        parse_size = next((parse for parse in _SIZE_PARSERS if parse(header)), None)
        offset = 0
        while parse_size and (element_size := parse_size(header)):
            offset += element_size
            if offset > file_size:
                raise PclenavError(
                    ErrorCode.FILE_UNREADABLE,
                    f"{path} is truncated: it has {file_size} bytes, and its container declares at least {offset}. "
                    "Copy it again, or recover its frames with 'ffmpeg -i INPUT -c copy OUTPUT'.",
                )
            file.seek(offset)
            header = file.read(_HEADER_BYTES).ljust(_HEADER_BYTES, b"\0")


# Each parser returns the size in bytes of the element that `header` starts, or 0 if that is unknown or undeclared.


def _parse_riff_size(header: bytes) -> int:
    tag, size = struct.unpack_from("<4sI", header)
    return 8 + size if tag == b"RIFF" and size != 0xFFFFFFFF else 0


def _parse_iso_box_size(header: bytes) -> int:
    size, box_type, large_size = struct.unpack_from(">I4sQ", header)
    return (large_size if size == 1 else size) if box_type in _ISO_BOX_TYPES else 0


def _parse_ebml_size(header: bytes) -> int:
    """A live recording declares no size for its segment; the elements inside it are then checked instead."""
    id_length = 1 if header[0] == 0xEC else 4  # padding, or an element of the top two levels
    if (id_length == 4 and header[0] >> 4 != 1) or not header[id_length]:
        return 0
    size_length = 9 - header[id_length].bit_length()
    undeclared = (1 << 7 * size_length) - 1
    size = int.from_bytes(header[id_length : id_length + size_length]) & undeclared
    if size == undeclared:
        return id_length + size_length if header.startswith(_MATROSKA_SEGMENT_ID) else 0
    return id_length + size_length + size


def _parse_program_stream_size(header: bytes) -> int:
    if not header.startswith(_MPEG_START_CODE) or header[3] < _MPEG_END:
        return 0
    if header[3] == _MPEG_END:
        return 4
    if header[3] == _MPEG_PACK:
        is_mpeg2 = header[4] >> 6 == 1
        return 14 + (header[13] & 7) if is_mpeg2 else 12
    return 6 + int.from_bytes(header[4:6])


def _parse_transport_stream_size(header: bytes) -> int:
    return _TRANSPORT_PACKET_BYTES if header.startswith(_TRANSPORT_SYNC) else 0


def _parse_asf_size(header: bytes) -> int:
    guid, size = struct.unpack("<16sQ", header)
    return size if guid in (_ASF_HEADER_GUID, _ASF_DATA_GUID) else 0


_SIZE_PARSERS: tuple[Callable[[bytes], int], ...] = (
    _parse_riff_size,
    _parse_iso_box_size,
    _parse_asf_size,
    _parse_ebml_size,
    _parse_program_stream_size,
    _parse_transport_stream_size,
)
