"""The navigation log of a procedure, which records the withdrawal of a registration even on a full disk."""

from contextlib import suppress
from pathlib import Path

from pclenav_ros.errors import ErrorCode, PclenavError
from pclenav_ros.navigation.captures import Event
from pclenav_ros.navigation.history import WITHDRAWAL, is_withdrawing
from pclenav_ros.records.event_log import EventLog, read_events
from pclenav_ros.records.store import NAVIGATION_LOG

# An empty file is created at each acceptance. Renaming it needs no free space.
_RESERVED_FLAG = ".reserved"
_WITHDRAWN_FLAG = "withdrawn"


class NavigationLog(EventLog):
    def __init__(self, directory: Path, run_metadata: Event) -> None:
        super().__init__(directory / NAVIGATION_LOG, run_metadata)
        self._reserved_flag = directory / _RESERVED_FLAG
        self._withdrawn_flag = directory / _WITHDRAWN_FLAG

    def append(self, event: Event) -> None:
        """Store `event`. If that fails and `event` ends navigation, flag the withdrawal before raising."""
        try:
            self.open()
            if self._withdrawn_flag.exists():
                super().append({"event": WITHDRAWAL})
                self._withdrawn_flag.unlink()
            if event["event"] == "accept":
                self._reserved_flag.touch(0o600)
            super().append(event)
            if event["event"] != "accept" and is_withdrawing(event):
                self._reserved_flag.unlink(missing_ok=True)
        except (OSError, PclenavError) as error:
            if is_withdrawing(event):
                with suppress(OSError):  # the flag is absent if no registration is accepted
                    self._reserved_flag.replace(self._withdrawn_flag)
            if isinstance(error, PclenavError):
                raise
            raise PclenavError(
                ErrorCode.OUTPUT_UNWRITABLE, f"Cannot save to {self.path.parent}: {error.strerror}."
            ) from None


def read_navigation_events(directory: Path) -> list[Event]:
    """Return the events of the procedure in `directory`, including a withdrawal that is only flagged."""
    is_withdrawn = (directory / _WITHDRAWN_FLAG).exists()
    events = read_events(directory / NAVIGATION_LOG)
    if is_withdrawn and events:
        times = {key: value for key, value in events[-1].items() if key in ("time_s", "steady_s")}
        events.append({**times, "event": WITHDRAWAL})
    return events


def count_navigation_events(directory: Path) -> int:
    """Return the number of events stored so far, or 0 if the log is not readable on this computer."""
    try:
        return (directory / NAVIGATION_LOG).read_bytes().count(b"\n")
    except OSError:
        return 0
