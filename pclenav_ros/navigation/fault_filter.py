"""Convert the nodes' statuses to log events: one for each new fault, with start-up warnings as a separate type."""

import math
from typing import Any

from pclenav_ros.errors import ErrorCode
from pclenav_ros.navigation.captures import Event

_STARTUP_STATES = ("starting", "waiting")


class FaultFilter:
    """A warning belongs to the start-up if its node has not worked yet, or if it names an input that never came."""

    def __init__(self) -> None:
        self._started_nodes: set[str] = set()
        self._last_keys: dict[str, tuple[str, ...]] = {}

    def reset_repeats(self) -> None:
        """Let each current warning produce an event again, for a new log."""
        self._last_keys.clear()

    def filter_status(self, status: Any) -> Event | None:
        """Return a `fault` or `startup` event for a NodeStatus, or None. Its `level` is 0 OK, 1 WARN or 2 ERROR."""
        node = status.node
        if status.level == 0:
            if not status.state.startswith(_STARTUP_STATES):
                self._started_nodes.add(node)
            self._last_keys.pop(node, None)
            return None
        is_startup = status.level == 1 and (node not in self._started_nodes or _awaits_first_message(status))
        event_type = "startup" if is_startup else "fault"
        key = (event_type, status.state, status.code, *(item.topic for item in status.inputs if item.timed_out))
        if key == self._last_keys.get(node):
            return None
        self._last_keys[node] = key
        return {"event": event_type, "node": node, "text": status.text}


def _awaits_first_message(status: Any) -> bool:
    """Return whether the only cause of the warning is inputs on which nothing has been received."""
    ages_s = [item.age for item in status.inputs if item.timed_out]
    return status.code in ("", ErrorCode.DISARMED) and bool(ages_s) and all(map(math.isnan, ages_s))
