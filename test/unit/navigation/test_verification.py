import numpy as np
import pytest
from helpers import assert_raises_code
from patient_fixture import ANTERIOR, NavigatorFixture

from pclenav_ros.anatomy.structures import PlannedTrajectory
from pclenav_ros.errors import ErrorCode
from pclenav_ros.messages.encode import MessageFactory
from pclenav_ros.messages.navigation_loop import NavigationLoop
from pclenav_ros.messages.typestore import MessageTypeStore
from pclenav_ros.navigation.commands import execute_dwell_command
from pclenav_ros.navigation.procedure import ProcedureState
from pclenav_ros.navigation.skin_monitor import SkinMonitor, list_natural_openings


def make_traced_fixture(case, **parameters):
    fixture = NavigatorFixture(case, **parameters)
    fixture.capture_landmarks()
    fixture.trace_strokes(*fixture.strokes)
    fixture.solve_registration()
    return fixture


def move_with_monitor(fixture, positions_mm):
    for position_mm in positions_mm:
        fixture.hold_tip(position_mm, 0.05)
        fixture.navigator.monitor_skin(fixture.now_s)


def make_path_through_skin(entry_mm, depth_mm):
    return np.linspace(entry_mm + 10 * ANTERIOR, entry_mm - depth_mm * ANTERIOR, 40)


@pytest.fixture
def forehead_mm(case):
    return case.skin.find_closest_points(case.landmarks["nasion"][None] + [20, 0, 35]).positions[0]


@pytest.mark.hazard
@pytest.mark.parametrize("single_point_check", [False, True])
def test_check_at_one_point_verifies_only_if_configured(case, single_point_check):
    fixture = make_traced_fixture(case, single_point_check=single_point_check)
    fixture.hold_tip(fixture.verification_point)
    fixture.execute_command("check")
    assert fixture.procedure.state is (ProcedureState.ACCEPT if single_point_check else ProcedureState.CHECK)


def test_verification_stroke_widens_published_bounds_without_accumulating(case):
    fixture = make_traced_fixture(case)
    bounds_mm = [max(fixture.status.solution.registration.error_bound_mm.values())]
    for _ in range(2):
        fixture.verify_accuracy()
        bounds_mm.append(max(fixture.status.solution.registration.error_bound_mm.values()))
    assert bounds_mm[1] > bounds_mm[0]
    assert bounds_mm[2] == pytest.approx(bounds_mm[1], rel=0.05)


def test_verification_by_separate_touches_ignores_travel(registered):
    registered.execute_command("start_check")
    for position_mm in registered.verification_stroke[::14]:
        registered.hold_tip(position_mm + 10 * ANTERIOR, 0.05)
        registered.hold_tip(position_mm)
        message = registered.execute_command("check")
    assert registered.execute_command("stop_check").startswith("passed")
    assert message == f"touches {len(registered.procedure.verification.points_mm)}"


def test_verification_too_short_or_never_ended_keeps_navigation_and_age(registered):
    previous = registered.procedure.verification
    registered.execute_command("start_check")
    with assert_raises_code(ErrorCode.CHECK_INSUFFICIENT):
        registered.execute_command("stop_check")
    registered.execute_command("start_check")
    registered.now_s += 61
    assert registered.hold_tip(registered.verification_point, 0.05)
    assert registered.procedure.recording is None
    assert registered.procedure.verification is previous

    messages = {}
    loop = NavigationLoop(
        registered.navigator.config, MessageFactory(MessageTypeStore().make_message), messages.__setitem__
    )
    loop.publish_changes(registered.navigator, round(registered.now_s * 1e9))
    assert messages["navigation/verification"].age == pytest.approx(registered.now_s - previous.time_s)


def test_dwell_at_both_ends_of_stroke_verifies_hands_free(case):
    fixture = make_traced_fixture(case, hands_free=True)
    entries = []
    for path_mm in (fixture.verification_stroke[:1], fixture.verification_stroke):
        fixture.move_tip(path_mm)
        fixture.hold_tip(path_mm[-1], 1.5)
        execute_dwell_command(fixture.navigator, fixture.now_s, entries.append)
    assert [entry[3] for entry in entries] == ["start_check", "stop_check"]
    assert fixture.procedure.state is ProcedureState.ACCEPT


@pytest.mark.hazard
def test_tip_under_intact_skin_requests_verification_until_one_passes(registered, forehead_mm):
    move_with_monitor(registered, [forehead_mm - ANTERIOR] * 20)
    assert registered.status.error is None
    move_with_monitor(registered, make_path_through_skin(forehead_mm, 12))
    assert registered.status.error.code is ErrorCode.CHECK_NEEDED
    assert registered.status.state is ProcedureState.NAVIGATE
    registered.verify_accuracy()
    move_with_monitor(registered, make_path_through_skin(forehead_mm, 12))  # now known to be an opening
    assert registered.status.error is None


def test_tip_through_nostril_requests_no_verification(registered, case):
    move_with_monitor(registered, make_path_through_skin(list_natural_openings(case.face)[0], 60))
    assert registered.status.error is None


@pytest.mark.parametrize("has_trajectory", [False, True])
def test_skin_monitor_treats_planned_entry_as_opening(case, forehead_mm, has_trajectory):
    trajectories = {"a": PlannedTrajectory(forehead_mm, forehead_mm - 50 * ANTERIOR)} if has_trajectory else {}
    monitor = SkinMonitor(case.face, trajectories)
    path_mm = make_path_through_skin(forehead_mm, 40)
    passages = [monitor.detect_passage("pointer", tip_mm, 2.0, 0.05 * index) for index, tip_mm in enumerate(path_mm)]
    assert sum(map(bool, passages)) == (0 if has_trajectory else 1)
