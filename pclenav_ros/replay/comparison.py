"""Compare replayed outputs with the recorded ones."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from pclenav_ros.messages.topics import NAVIGATED_TIP_TOPIC, REGISTRATION_TOPIC, SERVO_TOPIC, TILT_TOPIC

REORDER_WINDOW_S = 2.0  # exceeds the time by which a recorder can reorder the messages of different topics

_NAVIGATION_TOLERANCES = {"position_mm": 0.1, "bound_mm": 0.05}


class Difference(NamedTuple):
    stamp_s: float
    description: str


@dataclass
class OutputComparison:
    topic: str
    tolerances: dict[str, float]  # by quantity, whose name ends in its unit
    recorded_count: int = 0
    compared_count: int = 0
    max_errors: dict[str, float] = field(default_factory=dict)
    first_difference: Difference | None = None
    input_losses: str = ""  # the recorder's losses that precede `first_difference`, and so may be its cause

    @property
    def is_skipped(self) -> bool:
        return not (self.compared_count or self.first_difference)

    def record_errors(self, stamp_s: float, **errors: float) -> None:
        """Count one compared message. An absolute error that is NaN or exceeds its tolerance is a difference."""
        self.compared_count += 1
        for quantity, error in errors.items():
            self.max_errors[quantity] = max(self.max_errors.get(quantity, 0.0), error)
            tolerance = self.tolerances[quantity]
            if not error <= tolerance:
                self.record_difference(stamp_s, f"{quantity} differs by {error:.4g} (tolerance {tolerance:g})")

    def record_difference(self, stamp_s: float, description: str) -> None:
        self.first_difference = self.first_difference or Difference(stamp_s, description)

    def require_count(self, stamp_s: float, min_count: float) -> None:
        """Record a difference if fewer than `min_count` messages were compared."""
        if self.compared_count < min_count:
            self.record_difference(
                stamp_s, f"only {self.compared_count} of {self.recorded_count} messages have their inputs in the bag"
            )


class OutputComparisons:
    """One comparison for each replayed output topic."""

    def __init__(self) -> None:
        self.tilts = OutputComparison(TILT_TOPIC, {"tilt_deg": 0.05, "gap_um": 0.5})
        self.commands = OutputComparison(SERVO_TOPIC, {"platform_um": 1.0, "turn_deg": 0.002})
        self.registrations = OutputComparison(REGISTRATION_TOPIC, _NAVIGATION_TOLERANCES)
        self.tips = OutputComparison(NAVIGATED_TIP_TOPIC, _NAVIGATION_TOLERANCES)

    def __iter__(self) -> Iterator[OutputComparison]:
        return iter((self.tilts, self.commands, self.registrations, self.tips))


class MessageCache[T]:
    """Items by header stamp, kept for twice the reorder window. `first_s` and `last_s` span all stamps so far."""

    def __init__(self) -> None:
        self._items: dict[int, tuple[float, T]] = {}  # by stamp in microseconds, with the time in the bag
        self.first_s = math.inf
        self.last_s = -math.inf

    def put(self, stamp_s: float, item: T, time_s: float) -> None:
        self._items[round(stamp_s * 1e6)] = time_s, item
        self.first_s = min(self.first_s, stamp_s)
        self.last_s = max(self.last_s, stamp_s)
        while self._items[oldest_key := next(iter(self._items))][0] < time_s - 2 * REORDER_WINDOW_S:
            del self._items[oldest_key]

    def get(self, stamp_s: float) -> T | None:
        return self._items.get(round(stamp_s * 1e6), (0.0, None))[1]
