"""Detect a tf frame that has more than one publisher. Times are seconds on a steady clock."""

import math
from collections import deque
from collections.abc import Iterable
from dataclasses import dataclass

from pclenav_ros.errors import ErrorCode, PclenavError

CONFLICT_TIMEOUT_S = 3.0  # a conflict ends this long after its last evidence

_MIN_RESTART_S = 0.5  # a publisher takes longer than this to restart
_OWN_STAMP_COUNT = 2048


@dataclass(frozen=True)
class FrameUpdate:
    """One transform of a tf message."""

    child: str
    parent: str
    stamp_ns: int
    static_value: tuple[float, ...] | None = None  # the matrix's elements, on /tf_static only
    sequence_number: int | None = None  # its publisher's message count, if the middleware gives it


class FrameConflictDetector:
    """`own_frames` are the child frames that this node publishes. Any other transform to one is a conflict."""

    def __init__(self, own_frames: Iterable[str] = ()) -> None:
        self._own_stamps_ns = {frame: deque[int](maxlen=_OWN_STAMP_COUNT) for frame in own_frames}
        self._static_updates: dict[str, FrameUpdate] = {}
        self._dynamic_updates: dict[str, tuple[FrameUpdate, float]] = {}  # the latest, with its time of reception
        self._conflict_ends_s: dict[str, float] = {}

    def record_publication(self, child: str, stamp_ns: int) -> None:
        """Remember a transform if it is to one of `own_frames`, since this node will receive it like any other."""
        if child in self._own_stamps_ns:
            self._own_stamps_ns[child].appendleft(stamp_ns)

    def add_updates(self, updates: Iterable[FrameUpdate], steady_s: float) -> None:
        """Add the transforms of one message."""
        for child, update in {update.child: update for update in updates}.items():
            if update.static_value is not None:
                if self._is_static_conflict(update):  # tf never drops a static transform
                    self._conflict_ends_s[child] = math.inf
                self._static_updates[child] = update
            else:
                if self._is_dynamic_conflict(update, steady_s):
                    end_s = steady_s + CONFLICT_TIMEOUT_S
                    self._conflict_ends_s[child] = max(end_s, self._conflict_ends_s.get(child, end_s))
                self._dynamic_updates[child] = update, steady_s

    def find_conflict(self, input_frames: Iterable[str], steady_s: float) -> PclenavError | None:
        """Return a WRONG_FRAME error if one of `input_frames` or `own_frames` has a second publisher."""
        for frame in (*self._own_stamps_ns, *input_frames):
            end_s = self._conflict_ends_s.get(frame, -math.inf)
            if steady_s < end_s:
                restart = " It is on /tf_static, so restart this node afterwards." if math.isinf(end_s) else ""
                return PclenavError(
                    ErrorCode.WRONG_FRAME,
                    f"The tf frame {frame!r} has a second publisher; stop it, or give each rig its own namespace "
                    f"and frames.{restart}",
                )
        return None

    def _is_static_conflict(self, update: FrameUpdate) -> bool:
        previous = self._static_updates.get(update.child, update)
        has_changed = (previous.parent, previous.static_value) != (update.parent, update.static_value)
        return update.child in self._own_stamps_ns or (has_changed and _is_out_of_sequence(previous, update))

    def _is_dynamic_conflict(self, update: FrameUpdate, steady_s: float) -> bool:
        own_stamps_ns = self._own_stamps_ns.get(update.child)
        if update.child in self._static_updates or (own_stamps_ns is not None and update.stamp_ns not in own_stamps_ns):
            return True
        previous, received_s = self._dynamic_updates.get(update.child, (update, -math.inf))
        is_interleaved = previous.parent != update.parent or _is_out_of_sequence(previous, update)
        return is_interleaved and steady_s - received_s < _MIN_RESTART_S


def _is_out_of_sequence(previous: FrameUpdate, update: FrameUpdate) -> bool:
    """Return whether the two cannot have come from one publisher, whose sequence numbers increase."""
    if previous.sequence_number is None or update.sequence_number is None:
        return False
    return update.sequence_number <= previous.sequence_number
