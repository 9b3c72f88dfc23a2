from types import SimpleNamespace

import pytest
from patient_fixture import NavigatorFixture

from pclenav_ros.navigation.config import ProcedureConfig
from pclenav_ros.navigation.pedal import Pedal
from pclenav_ros.navigation.procedure import ProcedureState


def decode_events(state, events):
    """Return all commands for the (time_s, button value) pairs."""
    procedure = SimpleNamespace(state=state, revision=0, is_tracing=False, recording=None, config=ProcedureConfig())
    pedal = Pedal()
    commands = []
    for time_s, value in events:
        for command in pedal.decode_commands([value], time_s, procedure):
            procedure.is_tracing = command == "start_trace"
            commands.append(command)
    return commands


@pytest.mark.parametrize(
    ("state", "expected"),
    [
        (ProcedureState.LANDMARKS, ["capture_landmark"]),
        (ProcedureState.TRACE, []),
        (ProcedureState.CHECK, ["start_check"]),
        (ProcedureState.ACCEPT, ["accept"]),
        (ProcedureState.NAVIGATE, []),
    ],
)
def test_pedal_click_acts_as_tap_each_time(state, expected):
    assert decode_events(state, [(0.0, 2), (0.1, 2), (1.0, 2)]) == 2 * expected


def test_pedal_release_within_debounce_time_stops_trace():
    assert decode_events(ProcedureState.CHECK, [(0.0, 1), (0.01, 0)]) == ["start_trace", "stop_trace"]


def test_pedal_contact_bounce_keeps_tracing_while_down():
    assert decode_events(ProcedureState.TRACE, [(0.0, 1), (0.01, 0), (0.02, 1)])[-1] == "start_trace"


def test_pedal_click_after_lost_release_stops_trace():
    assert decode_events(ProcedureState.TRACE, [(0.0, 1), (3.0, 2)]) == ["start_trace", "stop_trace"]


def test_detect_press_counts_each_click_and_ignores_empty_buttons():
    pedal = Pedal()
    messages = [[2], [2], [], [1], [1], [0]]
    presses = [pedal.detect_press(buttons, float(time_s)) for time_s, buttons in enumerate(messages)]
    assert presses == [True, True, False, True, False, False]


def test_pedal_with_contact_bounce_completes_procedure(case):
    fixture = NavigatorFixture(case)
    pedal = Pedal()

    def press_pedal(*path_mm):
        """Hold the pedal down while the tip follows `path_mm`. The contact bounces once."""
        for value, positions_mm in ((1, path_mm[:1]), (0, []), (1, [*path_mm, *path_mm[-1:] * 5]), (0, path_mm[-1:])):
            fixture.solve_registration()
            for command in pedal.decode_commands([value], fixture.now_s, fixture.procedure):
                fixture.execute_command(command)
            fixture.move_tip(positions_mm)

    for position_mm in fixture.landmarks.values():
        fixture.hold_tip(position_mm, 0.8)
        press_pedal(position_mm)
        press_pedal(position_mm)  # within the minimum press interval
    for stroke in fixture.strokes:
        fixture.hold_tip(stroke[0], 0.8)
        press_pedal(*stroke)
    fixture.hold_tip(fixture.verification_stroke[0], 0.8)
    press_pedal(fixture.verification_stroke[0])
    fixture.move_tip(fixture.verification_stroke)
    for expected_state in (ProcedureState.ACCEPT, ProcedureState.NAVIGATE, ProcedureState.NAVIGATE):
        fixture.hold_tip(fixture.verification_stroke[-1], 0.8)
        press_pedal(fixture.verification_stroke[-1])
        press_pedal(fixture.verification_stroke[-1])
        assert fixture.procedure.state is expected_state
    assert fixture.compute_error_mm(fixture.procedure.accepted_registration.image_from_patient) < 1.5
