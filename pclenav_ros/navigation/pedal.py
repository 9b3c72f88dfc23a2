"""Decode the `buttons` of a pedal's Joy messages into procedure commands. Times are seconds on any one clock."""

import math
from collections.abc import Sequence

from pclenav_ros.navigation.procedure import Procedure, ProcedureState

MIN_PRESS_INTERVAL_S = 0.7  # a press that follows the previous one sooner is ignored
MAX_TAP_S = 1.0

_DEBOUNCE_S = 0.03  # a release that follows its press sooner is contact bounce, and is no tap
_MIN_STROKE_POINTS = 3
_CLICKED = 2  # cisst (dVRK) reports a short tap as one message with this value, and sends no release
_PRESS_COMMANDS = {
    ProcedureState.LANDMARKS: "capture_landmark",
    ProcedureState.TRACE: "start_trace",
    ProcedureState.CHECK: "start_trace",
}
_TAP_COMMANDS = {ProcedureState.CHECK: "start_check", ProcedureState.ACCEPT: "accept"}


class Pedal:
    """A press captures the next landmark. Later, holding traces.

    A tap starts the verification stroke, the next press ends it, and the next tap accepts.
    """

    def __init__(self) -> None:
        self._is_down = False
        self._press_time_s = -math.inf
        self._is_bouncing = False  # the last release came within _DEBOUNCE_S of the press
        self._press_command: str | None = None
        self._tap_command: str | None = None  # sent if the current press ends as a tap
        self._press_revision = 0

    def detect_press(self, buttons: Sequence[int], now_s: float) -> bool:
        """Update the state from `buttons`, and return whether they report a new press or click."""
        value = buttons[0] if len(buttons) else 0
        is_edge = value == _CLICKED or (value != 0 and not self._is_down)
        self._is_down = bool(value not in (0, _CLICKED))
        if not is_edge or abs(now_s - self._press_time_s) < MIN_PRESS_INTERVAL_S:
            return False
        self._press_time_s = now_s
        return True

    def decode_commands(self, buttons: Sequence[int], now_s: float, procedure: Procedure) -> list[str]:
        """Return the commands for `buttons`. A trace never outlasts the press that started it.

        While navigating there are none: the logbook then takes a biopsy at each press.
        """
        was_down = self._is_down
        is_press = self.detect_press(buttons, now_s)
        elapsed_s = abs(now_s - self._press_time_s)
        commands = []
        if is_press:
            self._press_revision = procedure.revision
            self._press_command, self._tap_command = _select_commands(procedure)
            self._is_bouncing = False
            if self._press_command and (self._is_down or self._press_command != "start_trace"):
                commands.append(self._press_command)
        elif self._is_down and self._is_bouncing and elapsed_s < MIN_PRESS_INTERVAL_S:
            self._is_bouncing = False
            if self._press_command == "start_trace":
                commands.append(self._press_command)
        if self._is_down or not (was_down or is_press):
            return commands

        if procedure.is_tracing:
            commands.append("stop_trace")
        self._is_bouncing = not is_press and elapsed_s < _DEBOUNCE_S
        if not self._is_bouncing:
            if self._tap_command and elapsed_s < MAX_TAP_S and procedure.revision == self._press_revision:
                commands.append(self._tap_command)
            self._tap_command = None
        return commands


def _select_commands(procedure: Procedure) -> tuple[str | None, str | None]:
    """Return the command for a press, and the command for its release if that makes it a tap."""
    state = procedure.state
    if procedure.recording and state is not ProcedureState.NAVIGATE:
        has_begun = len(procedure.recording.stroke_mm) >= _MIN_STROKE_POINTS
        return ("stop_check" if has_begun else "start_check"), None  # a dwell may have started it just before
    if procedure.config.single_point_check and state is ProcedureState.CHECK:
        return _PRESS_COMMANDS[state], "check"
    return _PRESS_COMMANDS.get(state), _TAP_COMMANDS.get(state)
