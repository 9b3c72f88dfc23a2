import tracemalloc
from functools import partial

import numpy as np
import pytest
from helpers import assert_raises_code
from patient_fixture import ANTERIOR, TIP_MM, NavigatorFixture

from pclenav_ros.anatomy.landmarks import stack_points
from pclenav_ros.errors import ErrorCode, PclenavError
from pclenav_ros.navigation.commands import resume_procedure
from pclenav_ros.navigation.config import NavigationConfig
from pclenav_ros.navigation.history import find_current_acceptance
from pclenav_ros.navigation.procedure import ProcedureState
from pclenav_ros.records.event_log import read_events
from pclenav_ros.records.recovery import SessionRecovery


@pytest.mark.hazard
def test_procedure_navigates_only_after_verification_and_acceptance(case):
    fixture = NavigatorFixture(case)
    steps = {
        ProcedureState.LANDMARKS: fixture.capture_landmarks,
        ProcedureState.TRACE: partial(fixture.trace_strokes, *fixture.strokes),
        ProcedureState.CHECK: fixture.verify_accuracy,
    }
    for expected_state, run_step in steps.items():
        assert fixture.procedure.state is expected_state
        with pytest.raises(PclenavError):
            fixture.execute_command("accept")
        run_step()
        fixture.solve_registration()
    assert fixture.procedure.state is ProcedureState.ACCEPT
    assert fixture.hold_tip(fixture.verification_point) == []
    fixture.execute_command("accept")
    target_mm = stack_points(case.targets)[1]
    tip = fixture.hold_tip(target_mm)[-1]
    assert np.linalg.norm(tip.position_mm - target_mm) < tip.bound_mm < 3.5
    assert tip.target_distances_mm.argmin() == 1


@pytest.mark.hazard
@pytest.mark.parametrize(
    "change_captures",
    [
        lambda fixture: fixture.execute_command("reset"),
        lambda fixture: fixture.execute_command("clear_trace"),
        lambda fixture: fixture.execute_command("undo"),
        lambda fixture: fixture.execute_command("capture_landmark", "Left Canthus"),
        lambda fixture: fixture.trace_strokes(fixture.strokes[0]),
        lambda fixture: [fixture.execute_command("undo", name) for name in ("nasion", "NoseTip")],
    ],
    ids=["reset", "clear_trace", "undo", "recapture", "stroke", "too_few_landmarks"],
)
def test_procedure_changed_captures_withdraw_acceptance(registered, change_captures):
    change_captures(registered)
    registered.solve_registration()
    assert registered.procedure.accepted_registration is None
    assert registered.hold_tip(registered.verification_point) == []
    with pytest.raises(PclenavError):
        registered.execute_command("accept")


@pytest.mark.hazard
@pytest.mark.parametrize("direction", ["stroke", "tangential", "normal"])
def test_procedure_failed_verification_withdraws_acceptance(registered, case, direction):
    normal = case.skin.find_closest_points(registered.verification_point[None]).normals[0]
    registered.hold_tip(registered.verification_point + (3.6 * normal if direction == "normal" else [0, 0, 6]))
    with assert_raises_code(ErrorCode.CHECK_FAILED):
        registered.verify_accuracy(3 * ANTERIOR) if direction == "stroke" else registered.execute_command("check")
    assert registered.status.state is ProcedureState.CHECK
    assert registered.status.error.code is ErrorCode.CHECK_FAILED
    registered.verify_accuracy()
    assert registered.status.state is ProcedureState.ACCEPT


def test_procedure_failed_save_keeps_captures_and_withdraws_acceptance(registered):
    def reject_event(_):
        raise PclenavError(ErrorCode.OUTPUT_UNWRITABLE, "The disk is full.")

    registered.procedure.save_event = reject_event
    with assert_raises_code(ErrorCode.OUTPUT_UNWRITABLE):
        registered.execute_command("reset")
    assert registered.procedure.accepted_registration is None
    assert len(registered.procedure.captures.landmarks) == 4


def test_on_solved_revision_before_edit_is_discarded(registered):
    procedure = registered.procedure
    revision = procedure.revision
    solution = procedure.solution
    registered.execute_command("undo", "stroke 2")
    procedure.on_solved(revision, solution)
    assert procedure.solution is None
    assert len(procedure.captures.strokes) == len(registered.strokes) - 1


def test_undo_capture_without_name_removes_newest_first(registered):
    registered.execute_command("capture_landmark", "nasion")
    assert registered.execute_command("undo").startswith("dropped nasion;")
    assert registered.execute_command("undo").startswith(f"dropped stroke_{len(registered.strokes)};")
    assert registered.status.next_point == "nasion"
    with assert_raises_code(ErrorCode.WRONG_STEP, "stroke_1"):
        registered.execute_command("undo", "stroke 40")


def test_procedure_long_trace_uses_under_100_bytes_per_point(case):
    fixture = NavigatorFixture(case)
    fixture.capture_landmarks()
    fixture.execute_command("start_trace")
    path_mm = np.vstack(fixture.strokes)
    tracemalloc.start()
    fixture.move_tip(path_mm)
    initial_bytes = tracemalloc.get_traced_memory()[0]
    fixture.move_tip(np.tile(path_mm, (2, 1)))
    added_bytes = tracemalloc.get_traced_memory()[0] - initial_bytes
    tracemalloc.stop()
    assert added_bytes < 100 * fixture.procedure.captures.point_count


def test_hands_free_capture_requires_handheld_pointer_at_plausible_position(case):
    fixture = NavigatorFixture(case, hands_free=True)
    captures = fixture.procedure.captures
    nasion_mm = fixture.landmarks["nasion"]
    fixture.hold_tip(nasion_mm + 200 * ANTERIOR, 1.5)  # the initial position
    fixture.now_s = 104 - 0.75  # the head is stationary around 104 s, and so is a pointer that lies on it
    fixture.hold_tip(nasion_mm + 100 * ANTERIOR, 1.3, rotation_amplitude_rad=0)
    assert not captures.landmarks
    fixture.hold_tip(nasion_mm, 3)
    fixture.hold_tip(nasion_mm + 100 * ANTERIOR, 1.5)
    assert list(captures.landmarks) == ["nasion"]
    assert fixture.status.error.code is ErrorCode.BAD_LANDMARK
    fixture.hold_tip(fixture.landmarks["nose_tip"], 1.5)
    assert list(captures.landmarks) == ["nasion", "nose_tip"]
    fixture.hold_tip(fixture.verification_point, 0.9)
    fixture.execute_command("reset")
    fixture.hold_tip(fixture.verification_point, 2)
    assert not captures.landmarks


def test_resume_procedure_same_case_and_tip_restores_captures_without_verification(case, records):
    config = NavigationConfig(pointer_tip_mm=TIP_MM)
    first_recovery = SessionRecovery("abc", config, is_replay=False)
    image_from_patient = NavigatorFixture(case, save=first_recovery.save_event).register_patient()
    (log_path,) = records.glob("*/navigation.jsonl")
    assert not SessionRecovery("abc", config, False).recoverable_session  # the first run holds the log's lock
    assert find_current_acceptance(read_events(log_path))
    first_recovery.close()
    log_path.write_bytes(log_path.read_bytes() + b'{"event": "res')
    assert not SessionRecovery("abd", config, False).recoverable_session
    assert not SessionRecovery("abc", NavigationConfig(pointer_tip_mm=(0, 0, 160)), False).recoverable_session
    assert not SessionRecovery("abc", config, True).recoverable_session

    recovery = SessionRecovery("abc", config, False)
    fixture = NavigatorFixture(case, save=recovery.save_event)
    assert recovery.recoverable_session.startswith("4 landmarks, 7 strokes")
    fixture.navigator.recoverable_session = recovery.recoverable_session
    fixture.hold_tip(fixture.verification_point)
    with assert_raises_code(ErrorCode.WRONG_STEP, "resume or reset"):
        fixture.execute_command("capture_landmark")
    resume_procedure(fixture.navigator, recovery.resume_log(), fixture.now_s)
    with assert_raises_code(ErrorCode.WRONG_STEP, "check"):
        fixture.execute_command("accept")
    assert find_current_acceptance(read_events(log_path)) is None
    fixture.verify_accuracy()
    fixture.execute_command("accept")
    assert np.allclose(fixture.procedure.accepted_registration.image_from_patient, image_from_patient)
