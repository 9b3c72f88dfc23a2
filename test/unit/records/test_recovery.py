import pytest
from helpers import assert_raises_code
from logged_procedure import CONFIG, LoggedProcedure

from pclenav_ros.errors import ErrorCode
from pclenav_ros.paths import get_shipped_case_path
from pclenav_ros.records.navigation_session import NavigationSession
from pclenav_ros.records.recovery import SessionRecovery
from pclenav_ros.records.store import store_case


@pytest.mark.parametrize("other_rig", [{"namespace": "/b"}, {"domain_id": 7}])
def test_recovery_offers_captures_to_same_rig_only(other_rig):
    LoggedProcedure(**other_rig).recovery.close()
    assert not SessionRecovery("abc", CONFIG, False).recoverable_session
    assert SessionRecovery("abc", CONFIG, False, **other_rig).recoverable_session


def test_recovery_offers_released_log_to_root_namespace_only():
    procedure = LoggedProcedure()
    procedure.recovery.close()
    procedure.remove_ordering_keys()
    assert SessionRecovery("abc", CONFIG, False).recoverable_session
    assert not SessionRecovery("abc", CONFIG, False, namespace="/b").recoverable_session


def test_resume_of_log_locked_by_another_node_changes_nothing():
    LoggedProcedure(store_case(get_shipped_case_path())).recovery.close()
    first, second = (NavigationSession(get_shipped_case_path(), CONFIG, 0.0, lambda _: None) for _ in range(2))
    first.execute_command("resume", "")
    with assert_raises_code(ErrorCode.OUTPUT_UNWRITABLE):
        second.execute_command("resume", "")
    assert not second.navigator.procedure.captures.landmarks
    assert second.procedure_name != first.procedure_name
