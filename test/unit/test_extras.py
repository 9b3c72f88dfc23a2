import runpy
import sys
from pathlib import Path

import pytest
from helpers import assert_raises_code

from pclenav_ros import extras
from pclenav_ros.errors import ErrorCode

BOOTSTRAP_PATH = Path(__file__).resolve().parents[2] / "bootstrap/environment.py"


@pytest.fixture(autouse=True)
def missing_extra(tmp_path, monkeypatch):
    monkeypatch.setitem(extras.MODULES_BY_EXTRA, "train", ("optional_library",))
    monkeypatch.delenv(extras.INSTALLER_VARIABLE, raising=False)
    monkeypatch.syspath_prepend(tmp_path)


def use_installer(directory, monkeypatch, command):
    (directory / "installer").write_text(f"#!/bin/sh\ncd '{directory}'\n{command}\n")
    (directory / "installer").chmod(0o755)
    monkeypatch.setenv(extras.INSTALLER_VARIABLE, str(directory / "installer"))


def test_require_extra_without_installer_gives_pip_command():
    with pytest.raises(extras.PclenavError) as caught:
        extras.require_extra("train", "Training")
    assert caught.value.code is ErrorCode.EXTRA_MISSING
    assert f"{sys.executable} -m pip install '.[train]'" in caught.value.message


def test_require_extra_with_installer_installs_once_and_keeps_stdout_empty(tmp_path, monkeypatch, capfd):
    use_installer(tmp_path, monkeypatch, 'echo "$1" | tee -a optional_library.py')
    extras.require_extra("train", "Training")
    extras.require_extra("train", "Training")
    assert (tmp_path / "optional_library.py").read_text() == "train\n"
    assert capfd.readouterr().out == ""


def test_require_extra_with_failing_installer_raises(tmp_path, monkeypatch):
    use_installer(tmp_path, monkeypatch, "exit 1")
    with assert_raises_code(ErrorCode.EXTRA_MISSING, "optional_library"):
        extras.require_extra("train", "Training")


def test_convert_pip_config_prefers_environment_and_splits_lists():
    listing = ":env:.index-url='file:///a'\nglobal.index-url='file:///b'\nglobal.find-links='/c\\n/d'\nglobal.cert='/e'"
    options = runpy.run_path(BOOTSTRAP_PATH)["convert_pip_config"](listing)
    assert options[2:] == ["--index-url=file:///a", "--find-links=/c", "--find-links=/d"]
