from types import SimpleNamespace

import pytest
from patient_fixture import NavigatorFixture

from pclenav_ros.messages.encode import MessageFactory
from pclenav_ros.messages.typestore import MessageTypeStore
from pclenav_ros.navigation.procedure import ProcedureState
from pclenav_ros.replay.comparison import OutputComparisons
from pclenav_ros.replay.navigation import NavigationReplay


@pytest.mark.parametrize(
    ("stamps_ms", "arrival_times_s", "expected_state"),
    [
        ((5000, 5200), (9.0, 9.001), ProcedureState.NAVIGATE),
        ((5000, 5010), (9.0, 9.2), ProcedureState.ACCEPT),
        ((0, 0), (9.0, 9.2), ProcedureState.NAVIGATE),
        ((0, 0), (9.0, 9.01), ProcedureState.ACCEPT),
    ],
    ids=["tap after a stall", "bounce with a late release", "unstamped tap", "unstamped bounce"],
)
def test_on_pedal_debounces_by_stamp_unless_it_is_zero(case, stamps_ms, arrival_times_s, expected_state):
    fixture = NavigatorFixture(case)
    fixture.capture_landmarks()
    fixture.trace_strokes(*fixture.strokes)
    fixture.verify_accuracy()
    replay = NavigationReplay(OutputComparisons(), lambda _: case, fixture.navigator.config, has_journal=False)
    replay.navigator = fixture.navigator
    factory = MessageFactory(MessageTypeStore().make_message)
    for value, stamp_ms, arrival_time_s in zip((1, 0), stamps_ms, arrival_times_s, strict=True):
        message = SimpleNamespace(header=factory.make_header("", stamp_ms * 10**6), buttons=[value])
        replay.on_pedal(message, arrival_time_s)
    assert fixture.procedure.state is expected_state
