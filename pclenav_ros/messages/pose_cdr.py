"""PoseStamped in its serialized form, for the topics that carry one every few milliseconds.

rclpy creates over a dozen Python objects for each such message, which costs several times as much as sending it.
"""

import struct
from typing import NamedTuple

import numpy as np

from pclenav_ros.geometry.transforms import Array, to_quaternion
from pclenav_ros.geometry.units import NS_PER_S

_ENCAPSULATION = b"\x00\x01\x00\x00"  # plain little-endian CDR; offsets are aligned from its end
_HEADER = struct.Struct("<4siII")  # encapsulation, sec, nanosec, and the length of frame_id with its terminator
_POSE = struct.Struct("<7d")


class _Stamp(NamedTuple):
    sec: int
    nanosec: int


class _Header(NamedTuple):
    stamp: _Stamp
    frame_id: str


class _Components(NamedTuple):
    x: float
    y: float
    z: float
    w: float = 0.0


class _Pose(NamedTuple):
    position: _Components
    orientation: _Components


class PoseMessage(NamedTuple):
    """Has the attributes of a PoseStamped."""

    header: _Header
    pose: _Pose


def serialize_pose(transform: Array, frame_id: str, stamp_ns: int) -> bytes:
    """Return a PoseStamped for a publisher's `publish`. A transform that is not finite gets the zero quaternion."""
    frame = frame_id.encode() + b"\0"
    header = _HEADER.pack(_ENCAPSULATION, *divmod(stamp_ns, NS_PER_S), len(frame)) + frame
    quaternion = to_quaternion(transform) if np.isfinite(transform).all() else (0.0, 0.0, 0.0, 0.0)
    return header.ljust(_get_pose_offset(len(frame)), b"\0") + _POSE.pack(*transform[:3, 3].tolist(), *quaternion)


def deserialize_pose(data: bytes) -> PoseMessage | None:
    """Return the PoseStamped in `data`, or None unless that is complete little-endian CDR."""
    try:
        encapsulation, sec, nanosec, frame_length = _HEADER.unpack_from(data)
        values = _POSE.unpack_from(data, _get_pose_offset(frame_length))
    except struct.error:
        return None
    if encapsulation[:2] != _ENCAPSULATION[:2]:
        return None
    frame_id = data[_HEADER.size : _HEADER.size + frame_length - 1].decode(errors="replace")
    return PoseMessage(
        _Header(_Stamp(sec, nanosec), frame_id), _Pose(_Components(*values[:3]), _Components(*values[3:]))
    )


def _get_pose_offset(frame_length: int) -> int:
    end = _HEADER.size + frame_length
    return end + (len(_ENCAPSULATION) - end) % 8
