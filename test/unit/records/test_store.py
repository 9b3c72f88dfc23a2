import os
import time

from logged_procedure import CONFIG, LoggedProcedure

from pclenav_ros.formats.case import write_case
from pclenav_ros.messages.bag_writer import BagWriter
from pclenav_ros.paths import get_shipped_case_path
from pclenav_ros.records.recovery import SessionRecovery
from pclenav_ros.records.store import find_procedure_directory, store_case


def test_newest_procedure_after_clock_step_is_last_opened():
    first = LoggedProcedure()
    second = LoggedProcedure()
    os.utime(second.directory / "navigation.jsonl", (0, time.time() - 3600))
    first.recovery.close()
    second.recovery.close()
    assert find_procedure_directory(None) == second.directory
    recovery = SessionRecovery("abc", CONFIG, False)
    recovery.resume_log()
    assert recovery.procedure_name == second.directory.name


def test_bags_cases_and_reports_are_readable_by_owner_only(pclenav, case, tmp_path, records):
    previous_umask = os.umask(0o022)
    try:
        procedure = LoggedProcedure()
        procedure.save_biopsy()
        store_case(get_shipped_case_path())
        BagWriter(tmp_path / "run.mcap").close()
        BagWriter(tmp_path / "run").close()
        write_case(tmp_path / "a.case", case, {}, replace=False)
        pclenav("report", "--out", "report.html")
    finally:
        os.umask(previous_umask)
    paths = [tmp_path / name for name in ("run.mcap", "run", "run/run_0.mcap", "a.case", "report.html")]
    assert [path for path in [*paths, *records.rglob("*")] if path.stat().st_mode & 0o077] == []
