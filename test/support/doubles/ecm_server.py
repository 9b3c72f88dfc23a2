"""An ECM controller on loopback: its text protocol and its quirks, over the simulated hexapod."""

import queue
import socket
import threading
import time
from contextlib import suppress

import numpy as np

from pclenav_ros.robot.smarpod.interface import Pose
from pclenav_ros.sim.probe.hexapod import SimulatedHexapod

HOMING_DURATION_S = 0.5


class EcmServer:
    """Starts in a state left by another program: SI suffixes, LF line ends, and its own motion settings."""

    def __init__(self, is_homed=False):
        self.stage = SimulatedHexapod(time.monotonic, 0.001, is_homed)
        self.splits_replies = False
        self.has_old_firmware = False
        self.next_reply_delay_s = 0.0
        self.requests = []  # the time and the verb of each request that moves or stops
        self._settings = {"number-format": "3", "lineend-format": "1", "unit": None, "mode": "fixed"}
        self._motion_settings = {"acc": (1e-4,), "frq": (300,), "csy": (0, 0, 0.00025, 0, 7.5, -3)}
        self._pivot = np.zeros(3)
        self._is_blocked = False
        self._is_disconnected = False
        self._connections = set()
        self._stopped = threading.Event()
        self._lock = threading.RLock()
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.address = f"127.0.0.1:{self._listener.getsockname()[1]}"
        threading.Thread(target=self._accept_connections, daemon=True).start()

    def get_true_pose(self):
        with self._lock:
            return self.stage.read_pose() if self.stage.is_homed() else Pose()

    def get_arrival_time_s(self):
        """Return the monotonic time at which the last move ended or will end."""
        with self._lock:
            return self.stage.arrival_s

    def enable_acceleration(self):
        self._motion_settings["acc"] = (1e-4,)

    def get_homing_frequency_hz(self):
        return int(self._settings["fref-and-cal-frequency"])

    def set_blocked(self, is_blocked):
        self._is_blocked = is_blocked

    def set_disconnected(self, is_disconnected, keep_socket_open=False):
        """With `keep_socket_open`, requests are dropped without an error, as with an unplugged cable."""
        self._is_disconnected = is_disconnected
        if not (is_disconnected and keep_socket_open):
            for connection in list(self._connections):
                with suppress(OSError):
                    connection.shutdown(socket.SHUT_RDWR)

    def count_moves(self):
        return sum(verb == "mov" for _, verb in self.requests)

    def count_open_handles(self):
        time.sleep(0.1)  # for a closed connection to be noticed
        return len(self._connections)

    def shutdown(self):
        self.set_disconnected(True)
        self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()

    def _accept_connections(self):
        with suppress(OSError):
            while True:
                connection = self._listener.accept()[0]
                connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                if self._is_disconnected:
                    connection.close()
                    continue
                self._connections.add(connection)
                self._pivot = np.array([0, 0, -0.02])
                self._settings["unit"] = None
                threading.Thread(target=self._read_requests, args=(connection,), daemon=True).start()

    def _read_requests(self, connection):
        lines = queue.SimpleQueue()
        threading.Thread(target=self._send_replies, args=(connection, lines), daemon=True).start()
        with connection, suppress(OSError), connection.makefile() as stream:
            for line in stream:
                if line == "stop\n":
                    self._stopped.set()
                if not self._is_disconnected:
                    lines.put(line.split())
        lines.put(None)
        self._connections.discard(connection)

    def _send_replies(self, connection, lines):
        for arguments in iter(lines.get, None):
            if arguments == ["ref"]:
                self._stopped.clear()
                self._stopped.wait(HOMING_DURATION_S)
            with self._lock:
                reply = self._execute_request(*arguments) + (
                    "\r\n" if self._settings["lineend-format"] == "0" else "\n"
                )
            delay_s = self.next_reply_delay_s
            self.next_reply_delay_s = 0.0
            time.sleep(delay_s)
            with suppress(OSError):
                for part in (reply[:2], reply[2:-1], reply[-1:]) if self.splits_replies else (reply,):
                    connection.sendall(part.encode())
                    time.sleep(0.002 * self.splits_replies)

    def _execute_request(self, verb, *arguments):
        if verb == "%echo":
            return " ".join(arguments)
        if verb in ("%set", "%unit"):
            self._settings.update([arguments] if verb == "%set" else {"unit": arguments[0]})
            return '!10100 "bad unit"' if verb == "%unit" and arguments != ("0",) else "!0"
        if self._settings["unit"] != "0":
            return "!10100"
        if verb in ("csy", "csy?", "set") and self.has_old_firmware:
            return "!10003"
        if verb == "set" and arguments[0] == "fref-and-cal-frequency":
            self._settings.update([arguments])
            return "!0"
        if verb in self._motion_settings:
            self._motion_settings[verb] = tuple(map(float, arguments))
            return "!0"
        if verb.removesuffix("?") in self._motion_settings:
            return self._format_numbers(self._motion_settings[verb.removesuffix("?")])
        if verb == ("pvm" if self.has_old_firmware else "set"):
            self._settings["mode"] = "relative" if arguments[-1] in ("0", "relative") else "fixed"
            return "!0"
        if verb == "stoh" and self.has_old_firmware:
            return "!10003"
        if verb in ("mov", "stop", "stoh", "ref"):
            self.requests.append((time.monotonic(), verb))
        if verb in ("pos?", "mov", "stoh") and not self.stage.is_homed():
            return '!550 "not referenced"'
        handler = getattr(self, f"_handle_{verb.replace('?', '_query')}", None)
        return (handler(*map(float, arguments)) or "!0") if handler else "!10003"

    def _handle_sen(self, mode):
        return None if mode in (0, 1, 2) else "!10004"

    def _handle_vel(self, speed_m_s):
        self.stage.speed_m_s = speed_m_s

    def _handle_vel_query(self):
        return self._format_numbers([self.stage.speed_m_s])

    def _handle_piv(self, *pivot):
        self._pivot = np.array(pivot)

    def _handle_piv_query(self):
        return self._format_numbers(self._pivot)

    def _handle_ref(self):
        return "!514" if self._stopped.is_set() else self.stage.home()

    def _handle_ref_query(self):
        return str(int(self.stage.is_homed()))

    def _handle_pos_query(self):
        return self._format_numbers(self._compensate_pivot(self.stage.read_pose(), -1))

    def _handle_rea_query(self, *pose):
        return str(int(self.stage.is_reachable(self._compensate_pivot(pose, 1))))

    def _handle_mov(self, *pose):
        if self._settings["mode"] != "relative":  # the fixed pivot is not modeled
            return "!10004"
        if not self.stage.is_reachable(goal := self._compensate_pivot(pose, 1)):
            return "!551"
        return None if self._is_blocked else self.stage.move_to(goal)

    def _handle_stop(self):
        return self.stage.stop() if self.stage.is_homed() else None

    def _handle_stoh(self, hold_ms):
        self.stage.stop()

    def _compensate_pivot(self, pose, sign):
        translation = (
            self._pivot - Pose(*pose).to_transform()[:3, :3] @ self._pivot if self._pivot.any() else np.zeros(3)
        )
        return Pose(*(pose[:3] + sign * translation), *pose[3:])

    def _format_numbers(self, values):
        is_plain_format = self._settings["number-format"] == "0"
        return " ".join(f"{value:.10g}" if is_plain_format else f"{value * 1000:.7f}m" for value in values)
