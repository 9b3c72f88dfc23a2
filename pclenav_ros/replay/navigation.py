"""Replay the procedure on a bag's tracker samples, with the recorded commands or else the pedal."""

import math
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numpy as np

from pclenav_ros.anatomy.landmarks import stack_points
from pclenav_ros.errors import PclenavError
from pclenav_ros.geometry.transforms import invert_transform, transform_points
from pclenav_ros.geometry.units import MM_PER_M
from pclenav_ros.messages.decode import (
    decode_image_from_patient_mm,
    decode_points_mm,
    get_event_time_s,
    stamp_to_seconds,
)
from pclenav_ros.messages.tracker_inputs import TrackerDecoder
from pclenav_ros.names import find_name
from pclenav_ros.navigation.commands import (
    COMMANDS_THAT_NEED_FIT,
    EntryRecorder,
    execute_command,
    execute_dwell_command,
    resume_procedure,
)
from pclenav_ros.navigation.config import NavigationConfig
from pclenav_ros.navigation.navigator import NavigatedTip, Navigator
from pclenav_ros.navigation.pedal import Pedal
from pclenav_ros.navigation.procedure import ProcedureState
from pclenav_ros.registration.case import Case
from pclenav_ros.replay.comparison import MessageCache, OutputComparisons
from pclenav_ros.tracking.config import PROBE, get_navigated_tool
from pclenav_ros.tracking.sample_validation import TIME_JUMP_S, TrackerSample

_PUBLISH_DELAY_S = 0.5  # within which the live node publishes the effect of a sample
_SOLVE_TIMEOUT_S = 10.0  # within which it publishes the fit of a stroke that has ended
_STAMP_TOLERANCE_S = 1e-6


class NavigationReplay:
    """Takes journal entries and recorded outputs as they are read, and the tracker's messages after a delay.

    Unlike a NavigationLoop it publishes nothing, and executes each recorded command between the same two samples as
    the live node did. `load_case` takes a case's hash, or "" for the default case.
    """

    def __init__(
        self,
        comparisons: OutputComparisons,
        load_case: Callable[[str], Case],
        config: NavigationConfig,
        has_journal: bool,
    ) -> None:
        self.recorded_tips: MessageCache[Any] = MessageCache()
        self.entries: deque[list[Any]] = deque()  # journal entries that are not yet applied
        self.record_entry: EntryRecorder = lambda _: None  # receives the pedal's commands
        self.on_output: Callable[[NavigatedTip | None, float], None] = lambda *_: None  # None: after a command
        self.tracker_decoder = TrackerDecoder(config)
        self.navigator: Navigator | None = None
        self.sample_errors: list[str] = []  # those that did not stop the replay
        self._registration_comparison = comparisons.registrations
        self._tip_comparison = comparisons.tips
        self._load_case = load_case
        self._config = config
        self._has_journal = has_journal
        self._pedal = Pedal()
        self._now_s = -math.inf  # the last sample's stamp
        self._accepted_messages: deque[Any] = deque(maxlen=100)
        self._last_message: Any = None  # the last recorded Registration
        self._last_message_time_s = -math.inf  # in the bag
        self._stroke_end_time_s = -math.inf
        self._selection_time_s = -math.inf
        if not has_journal:
            self._start_procedure("", "")

    def on_recorded_registration(self, message: Any, time_s: float) -> None:
        if self._last_message is not None and self._last_message.tracing:
            self._stroke_end_time_s = time_s
        if message.state == ProcedureState.NAVIGATE:
            self._accepted_messages.append(message)
        self._last_message = message
        self._last_message_time_s = time_s

    def on_tracker(self, topic: str, message: Any, _: float) -> None:
        """Process a tracker's message. The samples' stamps are the clock, since a bag's times are its recorder's."""
        for sample in self.tracker_decoder.inputs[topic].decode(message):
            if 0 < sample.stamp_s < self._now_s - TIME_JUMP_S and not self._has_journal:
                self._start_procedure("", "")
            if sample.stamp_ns > 0:
                self._now_s = sample.stamp_s
            self._apply_due_entries(self._now_s)
            for synchronized in self.navigator.synchronize_sample(sample, self._now_s) if self.navigator else ():
                if synchronized.tool != PROBE:
                    self._apply_due_entries(synchronized.stamp_s, synchronized)
                    self._process_sample(synchronized)

    def on_pedal(self, message: Any, time_s: float) -> None:
        if (navigator := self.navigator) and not self._has_journal:
            self._solve_registration()
            event_time_s = get_event_time_s(message, time_s)
            for command in self._pedal.decode_commands(message.buttons, event_time_s, navigator.procedure):
                with suppress(PclenavError):  # as in a live run, where the surgeon presses again
                    self._solve_registration()
                    execute_command(navigator, command, "", self._now_s, self.record_entry)
                self._solve_registration()  # a dwell needs the fit
                self.on_output(None, self._now_s)

    def finish_replay(self, is_truncated: bool) -> None:
        """Apply the remaining commands, unless the bag is truncated, and solve."""
        if not is_truncated:
            self._apply_due_entries(math.inf)
        self._solve_registration()
        if self.navigator and self._now_s > 0:
            self.on_output(None, self._now_s)

    def get_final_state_time_s(self, bag_end_s: float) -> float:
        """Return the last time in the bag at which the last recorded registration is known to have been current."""
        return max(self._last_message_time_s, bag_end_s - _PUBLISH_DELAY_S)

    def compare_final_state(self, bag_end_s: float) -> None:
        """Compare the last recorded landmarks and fit, after the samples up to `get_final_state_time_s`."""
        recorded = self._last_message
        if recorded is None:
            return
        stamp_s = stamp_to_seconds(recorded.header.stamp)
        while self.entries and self.entries[0][1] <= stamp_s + _STAMP_TOLERANCE_S:
            self._apply_entry(*self.entries.popleft())
        if self.navigator is None:
            return
        landmarks = self.navigator.procedure.captures.landmarks
        if list(landmarks) != list(recorded.landmark_names):
            difference = f"the landmarks are {list(landmarks)}, and were {recorded.landmark_names}"
            self._registration_comparison.record_difference(stamp_s, difference)
        elif landmarks:
            distances_mm = np.linalg.norm(stack_points(landmarks) - decode_points_mm(recorded.landmarks), axis=1)
            self._registration_comparison.record_errors(stamp_s, position_mm=float(distances_mm.max()))
        # During a stroke and just after it, the live fit lags behind the trace by an unknown number of points.
        is_solving = recorded.state == ProcedureState.TRACE and bag_end_s - self._stroke_end_time_s < _SOLVE_TIMEOUT_S
        if recorded.stages and not (recorded.tracing or is_solving):
            self._solve_registration()
            self._compare_registration(self.navigator, recorded)

    def _start_procedure(self, case_sha256: str, recoverable_session: str) -> None:
        self.navigator = Navigator(self._load_case(case_sha256), self._config)
        self.navigator.recoverable_session = recoverable_session

    def _solve_registration(self) -> None:
        if self.navigator:
            self.navigator.procedure.solve_registration()

    def _apply_due_entries(self, now_s: float, sample: TrackerSample | None = None) -> None:
        """Apply the entries that the live node applied before `sample`.

        A command's entry holds the stamp of the selected tool's last sample before it. If none follows, it is due
        after TIME_JUMP_S.
        """
        while self.entries:
            entry_type, time_s, *values = self.entries[0]
            if entry_type == "start":
                is_due = time_s <= now_s
            else:
                is_later = sample and sample.stamp_ns > values[0] and self._is_entry_tool(sample.tool, values[1:])
                is_due = is_later or time_s <= now_s - TIME_JUMP_S
            if not is_due:
                return
            self._apply_entry(*self.entries.popleft())

    def _is_entry_tool(self, tool: str, values: list[Any]) -> bool:
        """Return whether `tool` is selected after the entry with `values`."""
        assert self.navigator
        tools = self.navigator.tools
        selected = find_name(values[1], tools.calibrations) if values[0] == "select_tool" else ""
        return get_navigated_tool(tool) == (selected or tools.selected)

    def _apply_entry(self, entry_type: str, time_s: float, *values: Any) -> None:
        if entry_type == "start":
            self._start_procedure(*values)
        elif self.navigator and entry_type == "resume":
            resume_procedure(self.navigator, values[1], time_s)
        elif self.navigator and entry_type == "case":
            self._replay_case_update(self.navigator, time_s, values[1])
        elif self.navigator:
            self._replay_command(self.navigator, time_s, *values[1:])

    def _replay_case_update(self, navigator: Navigator, time_s: float, case_sha256: str) -> None:
        case = self._load_case(case_sha256)
        try:
            navigator.replace_case(case, case_sha256)
        except PclenavError as error:
            self._registration_comparison.record_difference(time_s, f"update_case fails ({error}), and was done")

    def _replay_command(
        self, navigator: Navigator, time_s: float, command: str, name: str, recorded_outcome: str
    ) -> None:
        if command in COMMANDS_THAT_NEED_FIT:
            self._solve_registration()
        if command == "select_tool":
            self._selection_time_s = time_s
        outcome = "done"
        details = ""
        try:
            execute_command(navigator, command, name, navigator.stamp_ns / 1e9 or time_s)
        except PclenavError as error:
            outcome = error.code.value
            details = f" ({error.message})"
        if outcome != recorded_outcome:
            difference = f"{command} ends as {outcome}{details}, and was recorded as {recorded_outcome}"
            self._registration_comparison.record_difference(time_s, difference)
        elif command == "accept" and outcome == "done":
            for message in self._accepted_messages:
                if stamp_to_seconds(message.header.stamp) >= time_s - _STAMP_TOLERANCE_S:
                    self._compare_registration(navigator, message)
                    break

    def _compare_registration(self, navigator: Navigator, recorded: Any) -> None:
        """Record the largest differences in position and error bound at the targets."""
        stamp_s = stamp_to_seconds(recorded.header.stamp)
        recorded_transform = decode_image_from_patient_mm(recorded)
        result = navigator.procedure.solution.registration if navigator.procedure.solution else None
        if recorded_transform is None or result is None or result.image_from_patient is None:
            self._registration_comparison.record_difference(stamp_s, "there is no fit, and one was recorded")
            return
        targets_mm = stack_points(navigator.procedure.case.targets)
        recorded_from_replayed = recorded_transform @ invert_transform(result.image_from_patient)
        distances_mm = np.linalg.norm(transform_points(recorded_from_replayed, targets_mm) - targets_mm, axis=1)
        bounds_mm = np.array(list(result.error_bound_mm.values()))
        bound_difference_mm = math.inf
        if len(bounds_mm) == len(recorded.error_bounds):
            bound_difference_mm = float(np.abs(bounds_mm - MM_PER_M * recorded.error_bounds).max())
        self._registration_comparison.record_errors(
            stamp_s, position_mm=float(distances_mm.max()), bound_mm=bound_difference_mm
        )

    def _is_changing_tool(self, stamp_s: float) -> bool:
        """Return whether the recorded tip of this stamp may be another tool's, since a selection was near."""
        times_s = [self._selection_time_s, *(entry[1] for entry in self.entries if entry[3:4] == ["select_tool"])]
        return any(abs(stamp_s - time_s) < _PUBLISH_DELAY_S for time_s in times_s)

    def _process_sample(self, sample: TrackerSample) -> None:
        """Navigate a synchronized sample, and compare the tip with the recorded tip of the same stamp."""
        assert self.navigator
        try:
            tip = self.navigator.process_sample(sample, sample.stamp_s)
        except PclenavError as error:  # such as the trace's point limit, which the live node only reports
            self.navigator.procedure.last_error = error
            self.sample_errors.append(str(error))
            tip = None
        if not self._has_journal and execute_dwell_command(self.navigator, sample.stamp_s, self.record_entry):
            self.on_output(None, sample.stamp_s)
        if get_navigated_tool(sample.tool) != self.navigator.tools.selected:
            return
        recorded = None if self._is_changing_tool(sample.stamp_s) else self.recorded_tips.get(sample.stamp_s)
        if isinstance(tip, NavigatedTip):
            self.on_output(tip, sample.stamp_s)
            if recorded:
                self._tip_comparison.record_errors(
                    sample.stamp_s,
                    position_mm=math.dist(tip.position_mm, decode_points_mm([recorded.position])[0]),
                    bound_mm=abs(tip.bound_mm - MM_PER_M * recorded.error_bound),
                )
        elif recorded and self._has_journal and self.navigator.stamp_ns == sample.stamp_ns:
            self._tip_comparison.record_difference(sample.stamp_s, "no tip is navigated, and one was recorded")
