"""A navigator with its files: the loaded case, the procedure's log, and recovery after a crash."""

from pathlib import Path

from pclenav_ros.errors import ErrorCode, PclenavError
from pclenav_ros.formats.case import read_case
from pclenav_ros.navigation.commands import (
    EntryRecorder,
    apply_tool_event,
    execute_command,
    execute_dwell_command,
    resume_procedure,
)
from pclenav_ros.navigation.config import NavigationConfig
from pclenav_ros.navigation.history import find_last_case
from pclenav_ros.navigation.navigator import Navigator
from pclenav_ros.navigation.tools import make_calibration_event
from pclenav_ros.navigation.verification import CheckPoints
from pclenav_ros.records.recovery import SessionRecovery
from pclenav_ros.records.store import find_case, store_case
from pclenav_ros.tracking.sample_validation import TIME_JUMP_S


class NavigationSession:
    """`record_entry` receives the journal entries that a replay needs. `navigator` changes with each procedure."""

    def __init__(
        self,
        case_path: Path,
        config: NavigationConfig,
        now_s: float,
        record_entry: EntryRecorder,
        is_replay: bool = False,
        namespace: str = "/",
        domain_id: int = 0,
    ) -> None:
        self._config = config
        self._now_s = now_s
        self._record_entry = record_entry
        self._is_replay = is_replay
        self._namespace = namespace
        self._domain_id = domain_id
        self._read_case(case_path)
        self._start_procedure()

    @property
    def procedure_name(self) -> str:
        return self._recovery.procedure_name

    def set_time(self, now_s: float) -> None:
        """Advance the clock. In a replay a jump (a loop or a seek) starts a new procedure."""
        step_s = now_s - self._now_s
        self._now_s = now_s
        if self._is_replay and not 0 <= step_s < TIME_JUMP_S:
            self._start_procedure()

    def execute_command(self, command: str, name: str) -> str:
        """Execute one of SERVICES, and return the response's message. Raises PclenavError if it fails."""
        if command == "load_case":
            return self._load_case(Path(name))
        if command == "update_case":
            return self._update_case(Path(name))
        if command == "resume":
            return self._resume_procedure()
        return execute_command(self.navigator, command, name, self._now_s, self._record_entry)

    def execute_dwell_command(self) -> None:
        execute_dwell_command(self.navigator, self._now_s, self._record_entry)

    def _read_case(self, case_path: Path) -> None:
        case = read_case(case_path)
        CheckPoints(case, self._config)  # rejects a `check_point` that this case lacks
        self.case_sha256 = store_case(case_path)
        self._case = case

    def _start_procedure(self) -> None:
        self._recovery = SessionRecovery(
            self.case_sha256, self._config, self._is_replay, self._namespace, self._domain_id
        )
        self.navigator = Navigator(self._case, self._config, self._recovery.save_event)
        self.navigator.recoverable_session = self._recovery.recoverable_session
        self._record_entry(["start", self._now_s, self.case_sha256, self._recovery.recoverable_session])

    def _load_case(self, case_path: Path) -> str:
        """Start a procedure with another case. Earlier captures stay in their own procedure's directory."""
        if self.navigator.procedure.accepted_registration:
            raise PclenavError(
                ErrorCode.WRONG_STEP,
                "A case cannot be loaded while a registration is accepted; reset first, or use update_case.",
            )
        calibrations = self.navigator.tools.live_calibrations
        self._read_case(case_path)
        self._recovery.close()  # makes its captures resumable if the case is the same
        self._start_procedure()
        if calibrations and not self.navigator.recoverable_session:  # the tools have not changed
            events = [make_calibration_event(tool, calibration) for tool, calibration in calibrations.items()]
            for event in events:
                apply_tool_event(self.navigator, event)
            self._record_entry(["resume", self._now_s, 0, events])
        return f"loaded the case {self.case_sha256[:12]}"

    def _update_case(self, case_path: Path) -> str:
        """Continue this procedure with a case that differs only in its targets, structures and trajectories."""
        if self.navigator.recoverable_session:
            raise PclenavError(
                ErrorCode.WRONG_STEP,
                f"An earlier run left {self.navigator.recoverable_session}; resume or reset first.",
            )
        case = read_case(case_path)
        case_sha256 = store_case(case_path)
        self.navigator.replace_case(case, case_sha256)
        self._case = case
        self.case_sha256 = case_sha256
        self._record_entry(["case", self._now_s, self.navigator.stamp_ns, case_sha256])
        return f"updated the case to {case_sha256[:12]}"

    def _resume_procedure(self) -> str:
        description = self.navigator.recoverable_session
        if not description:
            raise PclenavError(ErrorCode.WRONG_STEP, "This rig has no earlier captures with this case and calibration.")
        events = self._recovery.resume_log()
        case_sha256 = find_last_case(events) or self.case_sha256
        case_path = find_case(case_sha256)  # before any change, since an outdated plan would lack its warnings
        resume_procedure(self.navigator, events, self._now_s, self._record_entry)
        if case_sha256 != self.case_sha256:
            self._update_case(case_path)
        return f"resumed {description}; verify again before navigating"
