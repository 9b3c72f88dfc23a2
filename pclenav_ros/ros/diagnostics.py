"""The rate, age and dropped messages of one topic, for /diagnostics and pclenav/status."""

import math
from collections.abc import Callable, Iterable

from pclenav.msg import InputStatus

from pclenav_ros.messages.losses import LossDetector

_TIMEOUT_S = 2.0


class TopicStatistics:
    """All `steady_s` arguments are times on a monotonic clock."""

    def __init__(self, topic: str, is_expected: bool, steady_s: float, count_publishers: Callable[[], int]) -> None:
        self.topic = topic
        self.is_expected = is_expected
        self._last_received_s = steady_s
        self._window_start_s = steady_s
        self._window_count = 0
        self._dropped_count = 0
        self._age_s = math.nan
        self._count_publishers = count_publishers
        self._loss_detector = LossDetector(topic)

    def record_message(self, steady_s: float, age_s: float, sequence_number: int | None, used: bool) -> None:
        """Count a message. Gaps in its publisher's `sequence_number` are messages lost or overwritten in the queue."""
        self._last_received_s = steady_s
        self._age_s = age_s
        self._window_count += 1
        self._dropped_count += not used
        if sequence_number is None:
            return
        if not self._loss_detector.is_consecutive(sequence_number):  # a gap, or a new publisher
            self._loss_detector.set_publisher_count(self._count_publishers(), steady_s)
        if loss := self._loss_detector.detect_loss(sequence_number, steady_s):
            self._dropped_count += loss.count

    def is_timed_out(self, steady_s: float) -> bool:
        return self.is_expected and steady_s - self._last_received_s > _TIMEOUT_S

    def collect_status(self, steady_s: float) -> InputStatus:
        """Return the rate since the previous call, the last message's current age, and the total of drops."""
        self._loss_detector.set_publisher_count(self._count_publishers(), steady_s)
        status = InputStatus(
            topic=self.topic,
            rate=self._window_count / max(steady_s - self._window_start_s, 1e-9),
            age=self._age_s + steady_s - self._last_received_s,
            dropped=self._dropped_count,
        )
        self._window_count = 0
        self._window_start_s = steady_s
        return status


def format_input_values(statuses: Iterable[InputStatus]) -> dict[str, float]:
    """Return the statistics under their keys on /diagnostics."""
    return {
        f"{status.topic} {name}": round(value, 3)
        for status in statuses
        for name, value in (("rate_hz", status.rate), ("age_s", status.age), ("dropped", status.dropped))
    }
