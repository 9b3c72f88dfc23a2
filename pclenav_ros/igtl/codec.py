"""OpenIGTLink's TRANSFORM and STRING messages, with header version 1 or 2. Lengths are millimeters."""

import struct
from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np
from fastcrc import crc64

from pclenav_ros.errors import ErrorCode, PclenavError
from pclenav_ros.geometry.transforms import Array, is_rigid

MAX_NAME_LENGTH = 20
MAX_TRANSFORM_BYTES = 1 << 16
MAX_BODY_BYTES = 1 << 30

_HEADER = struct.Struct(">H12s20sQQQ")  # version, type, device name, stamp, body size, body CRC
_EXTENDED_HEADER = struct.Struct(">HHII")  # own size, metadata index size, metadata size, message id
_INDEX_ENTRY = struct.Struct(">HHI")  # key size, value encoding, value size
_STAMP_UNITS_PER_S = 2**32
_UTF_8_ENCODING = 106  # IANA's MIBenum


@dataclass(frozen=True)
class TransformMessage:
    name: str
    stamp_s: float
    matrix: Array
    metadata: dict[str, str] = field(default_factory=dict)

    @property
    def is_valid(self) -> bool:
        """Whether the matrix is rigid, and PLUS's metadata does not mark it as invalid."""
        has_valid_flag = self.metadata.get("TransformValid", "1").casefold() in ("1", "true")
        has_ok_status = self.metadata.get("TransformStatus", "OK") == "OK"
        return has_valid_flag and has_ok_status and bool(np.isfinite(self.matrix).all() and is_rigid(self.matrix))


class TransformDecoder:
    """Decodes one connection's stream. Other message types, such as images, are skipped without being buffered."""

    def __init__(self) -> None:
        self._buffer = bytearray()
        self._skip_size = 0

    def decode_bytes(self, data: bytes) -> Iterator[TransformMessage]:
        """Yield the transforms that `data` completes. After BAD_MESSAGE the framing is lost, so reconnect."""
        self._buffer += data
        while True:
            skipped_size = min(self._skip_size, len(self._buffer))
            del self._buffer[:skipped_size]
            self._skip_size -= skipped_size
            if len(self._buffer) < _HEADER.size:
                return
            version, message_type, name, stamp, body_size, crc = _HEADER.unpack_from(self._buffer)
            is_transform = _decode_padded_text(message_type) == "TRANSFORM"
            if version not in (1, 2) or body_size > (MAX_TRANSFORM_BYTES if is_transform else MAX_BODY_BYTES):
                raise _make_message_error(f"has header version {version} and a body of {body_size} bytes")
            message_size = _HEADER.size + body_size
            if is_transform and len(self._buffer) < message_size:
                return
            self._skip_size = message_size
            if is_transform:
                body = bytes(self._buffer[_HEADER.size : message_size])
                if crc64.ecma_182(body) != crc:
                    raise _make_message_error("fails its CRC")
                yield _decode_transform(version, _decode_padded_text(name), stamp / _STAMP_UNITS_PER_S, body)


def pack_transform(name: str, stamp_s: float, matrix: Array) -> bytes:
    return _pack_message(b"TRANSFORM", name, stamp_s, matrix[:3].T.astype(">f4").tobytes())


def pack_string(name: str, stamp_s: float, text: str) -> bytes:
    encoded = text.encode()
    return _pack_message(b"STRING", name, stamp_s, struct.pack(">HH", _UTF_8_ENCODING, len(encoded)) + encoded)


def _pack_message(message_type: bytes, name: str, stamp_s: float, body: bytes) -> bytes:
    stamp = round(stamp_s * _STAMP_UNITS_PER_S)
    return _HEADER.pack(1, message_type, name.encode(), stamp, len(body), crc64.ecma_182(body)) + body


def _decode_padded_text(data: bytes) -> str:
    return data.split(b"\0")[0].decode(errors="replace")


def _decode_transform(version: int, name: str, stamp_s: float, body: bytes) -> TransformMessage:
    matrix = np.eye(4)
    try:
        content, metadata = _split_extended_body(body) if version == 2 else (body, {})
        matrix[:3] = np.reshape(struct.unpack(">12f", content), (4, 3)).T
    except struct.error:
        raise _make_message_error(f"has a malformed TRANSFORM body of {len(body)} bytes") from None
    return TransformMessage(metadata.get("IGTL_DEVICE_NAME", name), stamp_s, matrix, metadata)


def _split_extended_body(body: bytes) -> tuple[bytes, dict[str, str]]:
    """Return the content and the metadata of a version 2 body."""
    header_size, index_size, metadata_size, _ = _EXTENDED_HEADER.unpack_from(body)
    offset = len(body) - metadata_size
    content = body[header_size : offset - index_size]
    index = body[offset - index_size + 2 : offset]  # after its entry count
    metadata = {}
    for key_size, _, value_size in _INDEX_ENTRY.iter_unpack(index):
        key = body[offset : offset + key_size].decode(errors="replace")
        offset += key_size
        metadata[key] = body[offset : offset + value_size].decode(errors="replace")
        offset += value_size
    return content, metadata


def _make_message_error(defect: str) -> PclenavError:
    return PclenavError(ErrorCode.BAD_MESSAGE, f"An OpenIGTLink message {defect}; check the server and its port.")
