"""A SmarPod on an ECM controller, through its text protocol over TCP."""

import math
import re
import socket
import threading
import time
from contextlib import suppress
from urllib.parse import urlsplit

from pclenav_ros.errors import ErrorCode, PclenavError
from pclenav_ros.robot.smarpod.errors import UnknownCommandError, make_device_error
from pclenav_ros.robot.smarpod.interface import HOMING_FREQUENCY_HZ, MAX_FREQUENCY_HZ, DeviceSettings, Pose

DEFAULT_PORT = 2000
REPLY_TIMEOUT_S = 0.2
_CONNECT_TIMEOUT_S = 1.0
_HOMING_TIMEOUT_S = 180.0
_MAX_LINE_LENGTH = 4096
_STOP_AND_HOLD_REQUEST = "stoh 60000"  # this hold time means indefinitely
_STATUS_PATTERN = re.compile(r"!(\d{1,9})\b")


class EcmSmarPod:
    """A late or malformed reply ends the connection, so that no reply is attributed to the wrong request."""

    def __init__(self, address: str, unit: int, speed_m_s: float, max_frequency_hz: int = MAX_FREQUENCY_HZ) -> None:
        self.expected_settings = DeviceSettings(speed_m_s, max_frequency_hz)
        try:
            url = urlsplit(f"//{address}")
            host = url.hostname
            port = url.port or DEFAULT_PORT
            if not host or url.path or url.username:
                raise ValueError
            self._socket = socket.create_connection((host, port), _CONNECT_TIMEOUT_S)
        except ValueError:
            raise PclenavError(ErrorCode.BAD_PARAMETER, f"'address' is {address!r}; give HOST or HOST:PORT.") from None
        except OSError as error:
            raise PclenavError(
                ErrorCode.LINK_LOST,
                f"Cannot connect to an ECM at {address} ({error}); check its power, its cable and the address.",
            ) from None
        self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._receive_buffer = b""
        self._is_homing = False
        self._is_synchronized = True  # every request so far has had its reply
        self._lock = threading.Lock()
        self._next_stop_s = 0.0
        try:
            # The reply formats survive a reboot, and another program may have changed them.
            self._write_lines("%set lineend-format 0", "%set number-format 0")
            self._resynchronize_stream()
            for request in (f"%unit {unit}", "sen 1", f"vel {speed_m_s:.6f}", "acc 0", f"frq {max_frequency_hz}"):
                self._send_command(request)
            with suppress(UnknownCommandError):
                self._send_command(f"set fref-and-cal-frequency {min(HOMING_FREQUENCY_HZ, max_frequency_hz)}")
        except PclenavError:
            self.close()
            raise

    def read_settings(self) -> DeviceSettings:
        return DeviceSettings(
            speed_m_s=self._query_numbers("vel?", 1)[0],
            max_frequency_hz=self._query_numbers("frq?", 1)[0],
            acceleration_m_s2=self._query_numbers("acc?", 1)[0],
            coordinate_system=self._read_coordinate_system(),
        )

    def zero_coordinate_system(self) -> None:
        if any(self._read_coordinate_system()):
            self._send_command("csy 0 0 0 0 0 0")

    def zero_pivot(self) -> None:
        self._send_command_with_fallback("set pivot-mode relative", "pvm 0")
        self._send_command("piv 0 0 0")

    def read_pivot(self) -> tuple[float, ...]:
        return self._query_numbers("piv?", 3)

    def is_homed(self) -> bool:
        return self._query_numbers("ref?", 1) == (1,)

    def home(self) -> None:
        with self._lock:
            self._is_homing = True
        try:
            self._send_command("ref", _HOMING_TIMEOUT_S)
        finally:
            with self._lock, suppress(PclenavError):  # the next request will report a link that has failed
                self._is_homing = False
                self._resynchronize_stream()  # discards the replies to any stop requests

    def read_pose(self) -> Pose:
        return Pose(*self._query_numbers("pos?", 6))

    def is_reachable(self, pose: Pose) -> bool:
        return self._query_numbers(f"rea? {_format_pose(pose)}", 1) == (1,)

    def move_to(self, pose: Pose) -> None:
        self._send_command(f"mov {_format_pose(pose)}")

    def stop(self) -> None:
        with self._lock:
            if self._is_homing:  # the homing thread owns the socket's input, and discards the reply
                if time.monotonic() > self._next_stop_s:
                    self._next_stop_s = time.monotonic() + REPLY_TIMEOUT_S
                    self._write_lines("stop")
            elif self._is_synchronized:
                self._send_command_with_fallback(_STOP_AND_HOLD_REQUEST, "stop")
            else:  # the controller may still receive requests
                self._write_lines(_STOP_AND_HOLD_REQUEST)

    def close(self) -> None:
        with suppress(OSError):
            self._socket.shutdown(socket.SHUT_RDWR)
        self._socket.close()

    def _read_coordinate_system(self) -> tuple[float, ...]:
        try:
            return self._query_numbers("csy?", 6)
        except UnknownCommandError:  # this firmware has no such setting
            return tuple(Pose())

    def _send_command(self, request: str, timeout_s: float = REPLY_TIMEOUT_S) -> None:
        if not _STATUS_PATTERN.match(reply := self._send_request(request, timeout_s)):
            raise self._record_link_failure(f"the reply to {request.split()[0]} is {reply[:60]!r}")

    def _send_command_with_fallback(self, request: str, fallback_request: str) -> None:
        """Send `request`, or `fallback_request` if the firmware rejects it."""
        try:
            self._send_command(request)
        except PclenavError as error:
            if error.code is ErrorCode.LINK_LOST:
                raise
            self._send_command(fallback_request)

    def _query_numbers(self, request: str, value_count: int) -> tuple[float, ...]:
        reply = self._send_request(request, REPLY_TIMEOUT_S)
        with suppress(ValueError):
            numbers = tuple(map(float, reply.split()))
            if len(numbers) == value_count and all(map(math.isfinite, numbers)):
                return numbers
        raise self._record_link_failure(f"the reply to {request.split()[0]} is {reply[:60]!r}")

    def _send_request(self, request: str, timeout_s: float) -> str:
        if not self._is_synchronized:
            raise self._record_link_failure("an earlier reply is missing")
        self._write_lines(request)
        reply = self._read_line(time.monotonic() + timeout_s)
        if (status := _STATUS_PATTERN.match(reply)) and int(status[1]):
            raise make_device_error(request.split()[0], int(status[1]))
        return reply

    def _resynchronize_stream(self) -> None:
        """Discard replies up to that of a unique echo request."""
        token = f"pclenav{time.monotonic_ns()}"
        deadline_s = time.monotonic() + _CONNECT_TIMEOUT_S
        self._write_lines(f"%echo {token}")
        while token not in (line := self._read_line(deadline_s)):
            if line.startswith("!10006"):
                raise make_device_error("the connection", 10006)

    def _write_lines(self, *requests: str) -> None:
        try:
            self._socket.sendall("".join(f"{request}\n" for request in requests).encode())
        except OSError as error:
            raise self._record_link_failure(str(error)) from None

    def _read_line(self, deadline_s: float) -> str:
        while b"\n" not in self._receive_buffer:
            try:
                self._socket.settimeout(max(1e-3, deadline_s - time.monotonic()))
                chunk = self._socket.recv(_MAX_LINE_LENGTH)
            except OSError as error:
                raise self._record_link_failure(str(error)) from None
            if not chunk or len(self._receive_buffer) > _MAX_LINE_LENGTH:
                raise self._record_link_failure("the reply has no line end" if chunk else "the connection was closed")
            self._receive_buffer += chunk
        line, self._receive_buffer = self._receive_buffer.split(b"\n", 1)
        return line.decode("ascii", "replace").strip()

    def _record_link_failure(self, reason: str) -> PclenavError:
        self._is_synchronized = False
        return PclenavError(
            ErrorCode.LINK_LOST, f"The link to the ECM failed ({reason}); check its power and its cable."
        )


def _format_pose(pose: Pose) -> str:
    return " ".join(f"{value:.10f}" for value in pose)
