from types import SimpleNamespace

import numpy as np
import pytest
from helpers import assert_raises_code

from pclenav_ros.errors import ErrorCode
from pclenav_ros.formats.archive import read_archive, write_archive
from pclenav_ros.formats.json_record import read_record
from pclenav_ros.formats.ros_parameters import read_parameters
from pclenav_ros.messages.journal import decode_json_message
from pclenav_ros.records.event_log import read_events
from pclenav_ros.tracking.pivot_calibration import TipCalibration

parametrize_excessive_values = pytest.mark.parametrize(
    ("value", "cause"),
    [("[" * 200_000 + "]" * 200_000, "nested"), ("[" * 100 + "]" * 100, "nested"), ("9" * 400, "integer")],
    ids=["stack overflow", "100 levels", "400 digits"],
)


@parametrize_excessive_values
def test_read_record_rejects_an_excessive_value(tmp_path, value, cause):
    (tmp_path / "tip.json").write_text(f'{{"kind": "pclenav tipcalibration", "version": 1, "stddev_mm": {value}}}')
    with assert_raises_code(ErrorCode.FILE_UNREADABLE, cause):
        read_record(tmp_path / "tip.json", TipCalibration)


@parametrize_excessive_values
def test_log_and_journal_readers_reject_an_excessive_value(tmp_path, value, cause):
    line = f'{{"event": "run", "version": 1, "time_s": {value}}}\n'
    (tmp_path / "log.jsonl").write_text(line)
    with assert_raises_code(ErrorCode.FILE_UNREADABLE):
        read_events(tmp_path / "log.jsonl")
    with assert_raises_code(ErrorCode.BAD_BAG):
        decode_json_message(SimpleNamespace(data=line), tmp_path)


def test_read_archive_rejects_an_excessive_header(tmp_path):
    write_archive(tmp_path / "case", "case", 1, {"size": 10**400}, {"array": np.zeros(1)}, replace=False)
    with assert_raises_code(ErrorCode.FILE_UNREADABLE):
        read_archive(tmp_path / "case", "case", 1)


ALIAS_CHAIN = "".join(f"k{level + 1}: &k{level + 1} {{a: *k{level}, b: *k{level}}}\n" for level in range(40))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("{a: " * 5000 + "}" * 5000, "nested"),
        ("a: &a {b: *a}", "nested"),
        ("k0: &k0 {}\n" + ALIAS_CHAIN, "aliases"),
        ("navigation: {ros__parameters: {max_bound_mm: " + "9" * 400 + "}}", "integer"),
        ("a: !!bool maybe", "tagged value"),
        ("a: 1\n b: 2", "line 2"),
    ],
    ids=["deep", "cyclic", "alias chain", "400 digits", "bad tag", "bad indent"],
)
def test_read_parameters_rejects_bad_yaml_with_its_cause(tmp_path, text, cause):
    (tmp_path / "parameters.yaml").write_text(text)
    with assert_raises_code(ErrorCode.FILE_UNREADABLE, cause):
        read_parameters([tmp_path / "parameters.yaml"], "navigation")
