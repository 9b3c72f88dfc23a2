"""The result type of `pclenav doctor`. This module does not import rclpy, since the command also runs without it."""

from typing import Literal, NamedTuple


class Finding(NamedTuple):
    """The result of one check. The field names are the command's --json keys."""

    verdict: Literal["ok", "note", "fix"]
    subject: str
    text: str  # the observation, and the remedy if there is one
