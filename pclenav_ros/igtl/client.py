"""An OpenIGTLink client that receives transforms, reconnects, and converts their stamps to the local clock."""

import math
import socket
import threading
import time
from collections.abc import Callable, Collection
from dataclasses import replace

from pclenav_ros.errors import ErrorCode, PclenavError
from pclenav_ros.igtl.codec import MAX_NAME_LENGTH, TransformDecoder, TransformMessage

_CONNECT_TIMEOUT_S = 1.0
_RECONNECT_DELAY_S = 0.5
_POLL_PERIOD_S = 0.2
_TRANSFORM_TIMEOUT_S = 1.0
_JOIN_TIMEOUT_S = 2.0
# PLUS sends nothing while all tools are hidden, so only TCP keep-alives detect a lost link: after 2 + 3 * 1 s.
_KEEPALIVE_OPTIONS = {socket.TCP_KEEPIDLE: 2, socket.TCP_KEEPINTVL: 1, socket.TCP_KEEPCNT: 3}
_MAX_LISTED_NAMES = 10
_CLOCK_STEP_S = 0.1  # a stamp that goes back this far means that the server's clock was set
_MAX_CLOCK_DRIFT = 1e-3  # fraction by which the server's clock may run slower than the local one


class ClockOffsetEstimator:
    """Takes the offset from the message with the least latency, so that the stamps of a backlog remain old."""

    def __init__(self) -> None:
        self._offset_s = math.inf
        self._last_stamp_s = math.inf

    def convert_stamp(self, stamp_s: float, now_s: float) -> float:
        """Return the local time of a server's stamp that arrived at `now_s`. Equal stamps stay equal, and zero zero."""
        if stamp_s <= 0:
            return 0.0
        interval_s = stamp_s - self._last_stamp_s
        if interval_s != 0:
            max_offset_s = self._offset_s + _MAX_CLOCK_DRIFT * interval_s if interval_s > -_CLOCK_STEP_S else math.inf
            self._offset_s = min(max_offset_s, now_s - stamp_s)
            self._last_stamp_s = stamp_s
        return stamp_s + self._offset_s


class TransformClient:
    """Receives in a thread of its own, which also runs the callbacks.

    `on_transform` gets each transform in `names`, with its name cut to MAX_NAME_LENGTH and its stamp on the clock of
    `get_time_s`. `on_status` gets "connected" or "reconnecting", and the current error.
    """

    def __init__(
        self,
        host: str,
        port: int,
        names: Collection[str],
        get_time_s: Callable[[], float],
        on_transform: Callable[[TransformMessage], None],
        on_status: Callable[[str, PclenavError | None], None],
    ) -> None:
        self._host = host
        self._port = port
        self._names = {name[:MAX_NAME_LENGTH] for name in names}
        self._get_time_s = get_time_s
        self._on_transform = on_transform
        self._on_status = on_status
        self.damaged_count = 0
        self._stop_event = threading.Event()
        self._thread = threading.Thread(target=self._maintain_connection, daemon=True)

    def start_receiving(self) -> None:
        self._thread.start()

    def close(self) -> None:
        self._stop_event.set()
        self._thread.join(_JOIN_TIMEOUT_S)

    def _maintain_connection(self) -> None:
        while not self._stop_event.is_set():
            try:
                with socket.create_connection((self._host, self._port), _CONNECT_TIMEOUT_S) as connection:
                    _configure_socket(connection)
                    self._receive_transforms(connection)
            except PclenavError as error:
                self.damaged_count += 1
                self._on_status("reconnecting", error)
                self._stop_event.wait(_POLL_PERIOD_S)
            except OSError as error:
                message = f"{self._host}:{self._port} is not connected ({error}); start the PLUS server."
                self._on_status("reconnecting", PclenavError(ErrorCode.LINK_LOST, message))
                self._stop_event.wait(_RECONNECT_DELAY_S)

    def _receive_transforms(self, connection: socket.socket) -> None:
        decoder = TransformDecoder()
        clock = ClockOffsetEstimator()
        last_received_s = time.monotonic()
        unused_names: set[str] = set()
        while not self._stop_event.is_set():
            is_timed_out = time.monotonic() - last_received_s > _TRANSFORM_TIMEOUT_S
            self._on_status("connected", self._make_timeout_error(unused_names) if is_timed_out else None)
            for transform in decoder.decode_bytes(_receive_bytes(connection)):
                name = transform.name[:MAX_NAME_LENGTH]
                if name in self._names:
                    stamp_s = clock.convert_stamp(transform.stamp_s, self._get_time_s())
                    self._on_transform(replace(transform, name=name, stamp_s=stamp_s))
                    last_received_s = time.monotonic()
                elif len(unused_names) < _MAX_LISTED_NAMES:
                    unused_names.add(name)

    def _make_timeout_error(self, unused_names: set[str]) -> PclenavError:
        expected = ", ".join(sorted(self._names))
        alternative = f", or set pointer and reference to what it sends: {', '.join(sorted(unused_names))}"
        return PclenavError(
            ErrorCode.TOOL_LOST,
            f"The server sends none of {expected}; bring the tools into view{alternative if unused_names else ''}.",
        )


def _configure_socket(connection: socket.socket) -> None:
    connection.settimeout(_POLL_PERIOD_S)
    connection.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
    for option, value in _KEEPALIVE_OPTIONS.items():
        connection.setsockopt(socket.IPPROTO_TCP, option, value)


def _receive_bytes(connection: socket.socket) -> bytes:
    """Return the bytes that arrive within the socket's timeout. Raises OSError if the connection has ended."""
    try:
        data = connection.recv(1 << 16)
    except TimeoutError as error:
        if error.errno:  # ETIMEDOUT, from the keep-alives
            raise
        return b""
    if not data:
        raise ConnectionError("it closed the connection")
    return data
