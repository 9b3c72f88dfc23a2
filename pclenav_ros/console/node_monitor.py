"""The status and the last fault of each node that has published on pclenav/status."""

from typing import Any

from pclenav_ros.files import replace_nan_with_none

_SILENCE_TIMEOUT_S = 2.5  # a node publishes its status each second


class NodeMonitor:
    """All `now_s` arguments are times on the monotonic clock."""

    def __init__(self) -> None:
        self._nodes: dict[str, dict[str, Any]] = {}
        self._received_s: dict[str, float] = {}

    def on_status(self, status: Any, now_s: float) -> None:
        is_ok = status.level == status.LEVEL_OK
        previous = self._nodes.get(status.node, {})
        text = status.text.removeprefix(f"{status.state}: ").removeprefix(f"{status.code}: ")
        self._received_s[status.node] = now_s
        self._nodes[status.node] = {
            "name": status.node,
            "is_ok": is_ok,
            "state": status.state,
            "inputs": replace_nan_with_none(
                [{"topic": item.topic, "rate_hz": item.rate, "dropped": item.dropped} for item in status.inputs]
            ),
            "last_fault": previous.get("last_fault") if is_ok else {"text": text, "time_s": now_s},
        }

    def list_nodes(self, now_s: float) -> list[dict[str, Any]]:
        """Return the nodes by name. One that has exited or is suspended stays in the list, with `is_silent`."""
        return [
            {**node, "is_silent": now_s - self._received_s[name] > _SILENCE_TIMEOUT_S}
            for name, node in sorted(self._nodes.items())
        ]
