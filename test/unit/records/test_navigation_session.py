import csv

import numpy as np
import pytest
from helpers import assert_raises_code
from patient_fixture import TIP_MM, NavigatorFixture
from shapes import make_sphere

from pclenav_ros.anatomy.structures import Structure
from pclenav_ros.cli.commands.records import run_report
from pclenav_ros.errors import ErrorCode
from pclenav_ros.formats.case import edit_case
from pclenav_ros.navigation.config import NavigationConfig
from pclenav_ros.paths import get_shipped_case_path
from pclenav_ros.records.navigation_session import NavigationSession

CONFIG = NavigationConfig.parse(
    {"pointer_tip_mm": TIP_MM, "hands_free": False, "tools": {"drill": {"marker": "drill", "tip_mm": TIP_MM}}}
)
TARGETS = {"<b>sella": np.array([0.0, -20, -10]), "=planum": np.array([5.0, -35, 0])}


def start_session():
    return NavigationSession(get_shipped_case_path(), CONFIG, 0.0, lambda _: None)


@pytest.fixture
def edited(case, tmp_path):
    """A session that is navigating on an edited plan, and a NavigatorFixture that drives it."""
    session = start_session()
    fixture = NavigatorFixture(case)
    fixture.navigator = session.navigator
    fixture.procedure = session.navigator.procedure
    fixture.register_patient()
    structures = {"carotid": Structure(make_sphere((0, -20, -10), 5))}
    edit_case(get_shipped_case_path(), tmp_path / "edited", targets=TARGETS, structures=structures)
    session.execute_command("update_case", str(tmp_path / "edited"))
    return session, fixture


@pytest.mark.hazard
def test_resume_after_update_case_restores_edited_plan_and_selected_tool(edited, tmp_path):
    session, _ = edited
    session.execute_command("select_tool", "drill")
    session._recovery.close()
    (tmp_path / "edited").unlink()
    resumed = start_session()
    resumed.execute_command("resume", "")
    assert resumed.case_sha256 == session.case_sha256
    assert list(resumed.navigator.procedure.case.structures) == ["carotid"]
    assert resumed.navigator.tools.selected == "drill"
    assert resumed.navigator.procedure.accepted_registration is None


def test_measured_targets_are_not_fitted_and_appear_in_report_and_table(edited, tmp_path):
    _, fixture = edited
    registration = fixture.procedure.accepted_registration
    for position_mm in (TARGETS["<b>sella"], TARGETS["=planum"] + [6, 0, 0], np.zeros(3)):
        fixture.hold_tip(position_mm)
        fixture.execute_command("measure_target")
    fixture.execute_command("undo_measurement")
    with assert_raises_code(ErrorCode.UNKNOWN_LANDMARK):
        fixture.execute_command("measure_target", "chin")
    assert fixture.procedure.accepted_registration is registration

    run_report(output_path=tmp_path / "report.html", table_path=tmp_path / "errors.csv")
    rows = [row for row in csv.DictReader((tmp_path / "errors.csv").read_text().splitlines()) if row["within_bound"]]
    assert [(row["name"], row["within_bound"]) for row in rows] == [("<b>sella", "1"), ("'=planum", "0")]
    assert float(rows[1]["error_x_mm"]) == pytest.approx(6, abs=1)
    page = (tmp_path / "report.html").read_text()
    assert "&lt;b&gt;sella</bdi><td>pointer" in page
    assert "<td>50 %" in page
    assert "passed, with a residual" in page
    assert "withdrawn" not in page
