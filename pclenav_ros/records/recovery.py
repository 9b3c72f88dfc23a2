"""Crash recovery: the log of the current run, and the captures of an earlier run with the same setup."""

import fcntl
import time
from contextlib import suppress
from pathlib import Path

from pclenav_ros.documents import parse_json
from pclenav_ros.errors import PclenavError
from pclenav_ros.navigation.captures import Captures, Event
from pclenav_ros.navigation.config import NavigationConfig
from pclenav_ros.records.navigation_log import NavigationLog, read_navigation_events
from pclenav_ros.records.store import (
    NAVIGATION_LOG,
    generate_procedure_name,
    get_procedure_directory,
    list_logs_newest_first,
)

_CALIBRATION_PARAMETERS = {"pointer_tip_mm", "source", "pointer", "reference", "use_reference", "tracker_unit"}


class SessionRecovery:
    """Logs the current run, and can resume an earlier one with the same rig, case and calibration.

    `recoverable_session` describes the earlier captures, and is empty if there are none. A replay neither resumes
    a run nor can be resumed. The ROS `namespace` and `domain_id` identify the rig.
    """

    def __init__(
        self, case_sha256: str, config: NavigationConfig, is_replay: bool, namespace: str = "/", domain_id: int = 0
    ) -> None:
        calibration = config.model_dump(mode="json", include=_CALIBRATION_PARAMETERS)
        if config.tools:  # absent otherwise, as in the logs of version 0.1.0
            calibration["tools"] = {name: [tool.marker, list(tool.tip_mm or ())] for name, tool in config.tools.items()}
        self._run_metadata: Event = {
            "setup": {"case_sha256": case_sha256, "replay": is_replay, **calibration},
            "rig": {"namespace": namespace, "domain_id": domain_id},
        }
        self._log = NavigationLog(get_procedure_directory(generate_procedure_name()), self._run_metadata)
        self._earlier_directory = None if is_replay else _find_resumable_procedure(self._run_metadata)
        self.recoverable_session = ""
        if self._earlier_directory:
            with suppress(PclenavError, KeyError, IndexError, ValueError):  # a damaged log must not prevent start-up
                self.recoverable_session = _describe_captures(read_navigation_events(self._earlier_directory))

    @property
    def procedure_name(self) -> str:
        return self._log.path.parent.name

    def save_event(self, event: Event) -> None:
        self._log.append(event)

    def close(self) -> None:
        """Release the log's lock until the next event."""
        self._log.close()

    def resume_log(self) -> list[Event]:
        """Continue the earlier log, and return its events. Changes nothing if another process has locked it."""
        assert self._earlier_directory
        log = NavigationLog(self._earlier_directory, self._run_metadata)
        log.open()
        events = read_navigation_events(self._earlier_directory)
        self._log = log
        return events


def _find_resumable_procedure(run_metadata: Event) -> Path | None:
    """Return the directory of the newest unlocked log with the `setup` and `rig` of `run_metadata`."""
    for path in list_logs_newest_first(NAVIGATION_LOG):
        with suppress(OSError, ValueError, KeyError, TypeError), path.open("rb") as file:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
            first_event = parse_json(file.readline())
            default_rig = {**run_metadata["rig"], "namespace": "/"}  # of a log that names none
            if (
                first_event["setup"] == run_metadata["setup"]
                and first_event.get("rig", default_rig) == run_metadata["rig"]
            ):
                return path.parent
    return None


def _describe_captures(events: list[Event]) -> str:
    captures = Captures.from_events(events)
    has_calibration = any("calibration" in event for event in events)
    if not (captures.latest_name or has_calibration):
        return ""
    counts = f"{len(captures.landmarks)} landmarks, {len(captures.strokes)} strokes"
    if has_calibration:
        counts += ", a tip"
    minutes = (time.time() - events[-1]["time_s"]) / 60
    if minutes < 0:
        return f"{counts}, from before the clock was set back"
    return f"{counts}, {minutes:.0f} minutes ago" if minutes < 120 else f"{counts}, {minutes / 60:.0f} hours ago"
