"""Append-only event logs in JSON lines."""

import fcntl
import json
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from pclenav_ros import __version__
from pclenav_ros.documents import parse_json
from pclenav_ros.errors import ErrorCode, PclenavError
from pclenav_ros.files import (
    check_input,
    check_version,
    open_private,
    replace_nan_with_none,
)
from pclenav_ros.navigation.captures import Event
from pclenav_ros.records.store import INDEX_FILE, make_private_directory

VERSION = 1
MAX_LOG_MB = 500

_UNSYNCED_EVENT_TYPES = ("point", "tilt")  # high-rate events; any other is flushed to the disk with fdatasync


class EventLog:
    """A log that is created at its first event and locked while open. Each `run` event includes `run_metadata`."""

    def __init__(self, path: Path, run_metadata: Event) -> None:
        self.path = path
        self._run_metadata = run_metadata
        self._descriptor: int | None = None

    def append(self, event: Event) -> None:
        """Store `event`. Once this returns, a crash of the process cannot lose it."""
        self.open()
        self._write_event(event)

    def open(self) -> None:
        """Lock the file and write a `run` event, unless the log is open."""
        if self._descriptor is not None:
            return
        make_private_directory(self.path.parent.parent)
        make_private_directory(self.path.parent)
        with self._translate_os_errors():
            self._descriptor = os.open(self.path, os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o600)
            fcntl.flock(self._descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            os.ftruncate(self._descriptor, self.path.read_bytes().rfind(b"\n") + 1)  # drops a truncated last line
            with open(self.path.parent.parent / INDEX_FILE, "a", opener=open_private) as index_file:
                index_file.write(f"{self.path.parent.name}\n")
        self._write_event({"event": "run", "version": VERSION, "pclenav": __version__, **self._run_metadata})

    def close(self) -> None:
        if self._descriptor is not None:
            os.close(self._descriptor)
        self._descriptor = None

    def __del__(self) -> None:
        self.close()

    def _write_event(self, event: Event) -> None:
        assert self._descriptor is not None
        times = {"time_s": time.time(), "steady_s": round(time.monotonic(), 3)}
        line = (json.dumps(replace_nan_with_none({**times, **event})) + "\n").encode()
        with self._translate_os_errors():
            if os.write(self._descriptor, line) < len(line):
                raise OSError(0, "the disk is full")
            if event["event"] not in _UNSYNCED_EVENT_TYPES:
                os.fdatasync(self._descriptor)

    @contextmanager
    def _translate_os_errors(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            self.close()
            raise PclenavError(ErrorCode.OUTPUT_UNWRITABLE, f"Cannot save to {self.path}: {error.strerror}.") from None


def read_events(path: Path) -> list[Event]:
    """Return the events of the complete lines, or none if `path` does not exist."""
    if not path.exists():
        return []
    check_input(path, MAX_LOG_MB)
    try:
        events = [parse_json(line) for line in path.read_bytes().split(b"\n")[:-1]]
        for event in events:
            if event["event"] == "run":
                check_version(path, event["version"], VERSION)
    except (ValueError, KeyError, TypeError):
        raise PclenavError(ErrorCode.FILE_UNREADABLE, f"{path} is not a procedure log, or it is damaged.") from None
    return events
