import json
import time
from types import SimpleNamespace

import numpy as np
import pytest
from logged_procedure import LoggedProcedure

from pclenav_ros.console.topic_cache import TopicCache
from pclenav_ros.paths import get_shipped_case_path
from pclenav_ros.records.store import store_case
from pclenav_ros.visualization.report import render_report_html


@pytest.fixture
def step_clock(monkeypatch):
    def shift_clock(offset_s):
        read_time = time.time
        monkeypatch.setattr(time, "time", lambda: read_time() + offset_s)

    return shift_clock


def log_failed_verification(step_clock=lambda: None):
    """Only biopsies 2 and 3 lie between a passed and a failed check."""
    procedure = LoggedProcedure()
    procedure.save_acceptance()
    procedure.save_biopsy()
    procedure.save_verification(True)
    procedure.save_biopsy()
    step_clock()
    procedure.save_biopsy()
    procedure.save_verification(False)
    procedure.save_acceptance()
    procedure.save_biopsy()
    return procedure


@pytest.mark.hazard
def test_biopsies_before_failed_check_are_unverified_in_report_and_export(pclenav, tmp_path):
    procedure = log_failed_verification()
    page = render_report_html(procedure.directory)
    assert page.count("UNVERIFIED") == 2
    assert page.count("within 1.8 mm") == 2
    assert "2 biopsies are marked UNVERIFIED" in pclenav("export", "--out", "a.mrk.json").stderr
    points = json.loads((tmp_path / "a.mrk.json").read_text())["markups"][0]["controlPoints"]
    assert [point["label"] for point in points] == ["1", "2 (UNVERIFIED)", "3 (UNVERIFIED)", "4"]
    assert ["1.8 mm" in point["description"] for point in points] == [True, False, False, True]


def test_console_after_failed_check_lists_biopsy_as_unverified():
    procedure = LoggedProcedure()
    procedure.save_acceptance()
    procedure.save_biopsy()
    cache = TopicCache(None, "")
    cache.latest["registration"] = SimpleNamespace(procedure=procedure.directory.name, state="navigate", reason="")
    cache.refresh_records()
    assert cache.biopsies[0]["error_bound_mm"] == 1.8
    procedure.save_verification(False)
    cache.latest["registration"].state = "check"
    cache.refresh_records()
    assert "9.0 mm" in cache.biopsies[0]["unverified"]
    assert cache.biopsies[0]["error_bound_mm"] is None


@pytest.mark.parametrize("offset_s", [-3600, -60, 3600])
def test_unverified_biopsies_after_clock_step_are_unchanged(step_clock, offset_s):
    assert log_failed_verification(lambda: step_clock(offset_s)).list_unverified() == [2, 3]


def test_released_logs_open_with_every_biopsy():
    procedure = log_failed_verification()
    procedure.remove_ordering_keys()
    assert procedure.list_unverified() == [2, 3]
    assert render_report_html(procedure.directory).count("<figure>") == 4


def test_released_logs_with_clock_step_mark_every_ambiguous_biopsy(step_clock):
    procedure = log_failed_verification(lambda: step_clock(-3600))
    procedure.remove_ordering_keys()
    assert {2, 3} <= set(procedure.list_unverified())


@pytest.mark.parametrize(("offset_s", "is_released_format"), [(-3600, False), (-60, True)])
def test_report_after_clock_step_prints_last_transform(step_clock, offset_s, is_released_format):
    procedure = LoggedProcedure(store_case(get_shipped_case_path()))
    procedure.save_acceptance(11.0)
    procedure.recovery.save_event({"event": "stroke", "points_mm": np.eye(3).tolist(), "skipped": []})
    step_clock(offset_s)
    procedure.recovery.save_event({"event": "point", "place_mm": [1.0, 1.0, 1.0]})
    procedure.save_acceptance(54.0)
    if is_released_format:
        procedure.remove_ordering_keys()
    page = render_report_html(procedure.directory)
    assert "54.00000" in page
    assert "11.00000" not in page
    assert "lasted 0." in page
