"""Messages that the recorder did not receive: their detection, and their entries in a bag."""

from collections import Counter
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from pydantic import BaseModel, PositiveInt, ValidationError

from pclenav_ros.errors import ErrorCode, PclenavError
from pclenav_ros.messages.topics import LOSSES_TOPIC

_JOIN_TIMEOUT_S = 3.0  # a publisher's first message is expected within this time of its discovery


class MessageLoss(BaseModel):
    """`count` consecutive messages of one publisher on `topic`, after the one received at `after_s`."""

    topic: str
    count: PositiveInt
    after_s: float


def parse_loss(message: Any, bag_path: Path) -> MessageLoss:
    try:
        return MessageLoss.model_validate_json(message.data)
    except (ValidationError, AttributeError):
        raise PclenavError(ErrorCode.BAD_BAG, f"{bag_path} has an invalid message on {LOSSES_TOPIC}.") from None


class LossDetector:
    """Find gaps in the publication sequence numbers of one topic.

    Jazzy's rclpy does not identify a message's publisher, so each message is assigned to the sequence it continues.
    """

    def __init__(self, topic: str) -> None:
        self._topic = topic
        self._receive_times_s: list[tuple[int, float]] = []  # for each publisher, its last number and receive time
        self._publisher_count = 0
        self._join_deadlines_s: list[float] = []  # one for each discovered publisher without a message so far

    def set_publisher_count(self, count: int, now_s: float) -> None:
        self._join_deadlines_s += [now_s + _JOIN_TIMEOUT_S] * (count - self._publisher_count)
        self._publisher_count = count

    def is_consecutive(self, sequence_number: int) -> bool:
        """Return whether `sequence_number` directly follows the last message of some publisher."""
        return any(last_number + 1 == sequence_number for last_number, _ in self._receive_times_s)

    def detect_loss(self, sequence_number: int, time_s: float) -> MessageLoss | None:
        """Register a message received at `time_s`, and return the gap before it, if any."""
        previous = max((entry for entry in self._receive_times_s if entry[0] < sequence_number), default=None)
        gap = sequence_number - previous[0] - 1 if previous else None
        self._receive_times_s.append((sequence_number, time_s))
        if gap != 0:
            self._join_deadlines_s = [deadline_s for deadline_s in self._join_deadlines_s if deadline_s > time_s]
        if previous is None or (gap and self._join_deadlines_s):  # the first message of another publisher
            del self._join_deadlines_s[:1]
            return None
        self._receive_times_s.remove(previous)
        return MessageLoss(topic=self._topic, count=gap, after_s=previous[1]) if gap else None


def count_losses(losses: Iterable[MessageLoss]) -> dict[str, int]:
    """Return the number of lost messages by topic."""
    counts: Counter[str] = Counter()
    for loss in losses:
        counts[loss.topic] += loss.count
    return dict(counts)


def describe_losses(counts: Mapping[str, int]) -> str:
    return "the recorder lost " + ", ".join(f"{count} messages on {topic}" for topic, count in counts.items())
