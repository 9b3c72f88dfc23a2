import resource
from contextlib import contextmanager

import numpy as np
import pytest
from helpers import assert_raises_code
from logged_procedure import LoggedProcedure
from patient_fixture import NavigatorFixture

from pclenav_ros.errors import ErrorCode
from pclenav_ros.navigation.history import find_current_acceptance
from pclenav_ros.records.navigation_log import read_navigation_events
from pclenav_ros.visualization.report import render_report_html


@contextmanager
def reject_file_growth():
    """Make every write to a file fail, as on a full disk."""
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (0, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


@pytest.mark.hazard
def test_export_after_failed_check_on_full_disk_rejects_transform(pclenav, case):
    procedure = LoggedProcedure()
    fixture = NavigatorFixture(case, save=procedure.recovery.save_event)
    fixture.register_patient()
    procedure.save_biopsy()
    with assert_raises_code(ErrorCode.OUTPUT_UNWRITABLE), reject_file_growth():
        fixture.verify_accuracy(np.array([0.0, -9.0, 0.0]))
    assert pclenav("export", "--out", "a.tfm").returncode == 2
    assert procedure.list_unverified() == [1]
    fixture.verify_accuracy()  # the disk has space again
    assert find_current_acceptance(read_navigation_events(procedure.directory)) is None
    fixture.execute_command("accept")
    procedure.save_biopsy()
    assert find_current_acceptance(read_navigation_events(procedure.directory))
    assert procedure.list_unverified() == [1]


def test_reset_on_full_disk_withdraws_acceptance():
    procedure = LoggedProcedure()
    procedure.save_acceptance()
    with assert_raises_code(ErrorCode.OUTPUT_UNWRITABLE), reject_file_growth():
        procedure.recovery.save_event({"event": "reset"})
    assert "It was withdrawn later" in render_report_html(procedure.directory)
