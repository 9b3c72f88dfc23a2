import pytest
from helpers import assert_raises_code

from pclenav_ros.errors import ErrorCode
from pclenav_ros.files import write_atomically


def test_write_atomically_when_interrupted_keeps_only_old_file(tmp_path):
    (tmp_path / "out").write_text("old")
    with pytest.raises(KeyboardInterrupt), write_atomically(tmp_path / "out", replace=True) as temporary_path:
        temporary_path.write_text("partial")
        raise KeyboardInterrupt
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("out", "old")]


def test_write_atomically_does_not_replace_concurrently_created_file(tmp_path):
    with (
        assert_raises_code(ErrorCode.OUTPUT_EXISTS),
        write_atomically(tmp_path / "out", replace=False) as temporary_path,
    ):
        temporary_path.write_text("new")
        (tmp_path / "out").write_text("concurrent")
    assert (tmp_path / "out").read_text() == "concurrent"


def test_write_atomically_on_directory_raises_output_exists(tmp_path):
    with assert_raises_code(ErrorCode.OUTPUT_EXISTS), write_atomically(tmp_path, replace=True):
        pass
