"""A history of stamped poses, and the pose at a given time."""

import math
from bisect import bisect_left, bisect_right
from operator import attrgetter
from typing import NamedTuple

from pclenav_ros.geometry.transforms import Array

_STAMP_KEY = attrgetter("stamp_s")


class StampedPose(NamedTuple):
    stamp_s: float
    pose: Array
    frame_id: str = ""


class PoseBuffer:
    """Holds the newest `capacity` poses in stamp order. A query for a `frame_id` ignores poses in other frames."""

    def __init__(self, capacity: int) -> None:
        self._capacity = capacity
        self._entries: list[StampedPose] = []

    @property
    def latest_stamp_s(self) -> float:
        return self._entries[-1].stamp_s if self._entries else -math.inf

    def add_pose(self, stamp_s: float, pose: Array, frame_id: str = "") -> None:
        """Append a pose. If the clock went back, as when a bag loops, the poses with later stamps are discarded."""
        self.discard_after(stamp_s)
        self._entries.append(StampedPose(stamp_s, pose, frame_id))
        del self._entries[: -self._capacity]

    def discard_after(self, stamp_s: float) -> None:
        del self._entries[bisect_right(self._entries, stamp_s, key=_STAMP_KEY) :]

    def clear(self) -> None:
        self._entries.clear()

    def select_interval(self, start_s: float, end_s: float) -> list[StampedPose]:
        """Return the poses from `start_s` to `end_s`, both included."""
        start_index = bisect_left(self._entries, start_s, key=_STAMP_KEY)
        return self._entries[start_index : bisect_right(self._entries, end_s, key=_STAMP_KEY)]

    def find_previous_pose(self, stamp_s: float) -> Array:
        """Return the newest pose that is not later than `stamp_s`, or else the oldest. The buffer must not be empty."""
        return self._find_neighbors(stamp_s, "")[0].pose

    def find_nearest_pose(self, stamp_s: float, tolerance_s: float, frame_id: str = "") -> Array | None:
        """Return the pose whose stamp is nearest to `stamp_s`, or None if none is within `tolerance_s`."""
        neighbors = self._find_neighbors(stamp_s, frame_id)
        nearest = min(neighbors, key=lambda entry: abs(entry.stamp_s - stamp_s), default=None)
        return nearest.pose if nearest and abs(nearest.stamp_s - stamp_s) <= tolerance_s else None

    def interpolate_pose(self, stamp_s: float, max_span_s: float, frame_id: str = "") -> Array | None:
        """Interpolate between the poses before and after `stamp_s`. Return None unless both lie within `max_span_s`.

        The interpolation is linear in the matrix elements, which is valid for small rotations only.
        """
        match self._find_neighbors(stamp_s, frame_id):
            case [earlier, later] if (span_s := later.stamp_s - earlier.stamp_s) <= max_span_s:
                return ((later.stamp_s - stamp_s) * earlier.pose + (stamp_s - earlier.stamp_s) * later.pose) / span_s
        return None

    def _find_neighbors(self, stamp_s: float, frame_id: str) -> list[StampedPose]:
        """Return the last pose up to `stamp_s` and the first pose after it, as far as they exist in `frame_id`."""
        index = bisect_right(self._entries, stamp_s, key=_STAMP_KEY)
        return [entry for entry in self._entries[max(index - 1, 0) : index + 1] if entry.frame_id == frame_id]
