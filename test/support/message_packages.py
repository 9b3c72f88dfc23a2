"""Builds the doubles of other projects' message packages, and makes them importable."""

import ctypes
import os
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

DOUBLES_DIRECTORY = Path(__file__).parent / "doubles"


def use_message_package(name, pytest_config, monkeypatch):
    """Make the package importable in this process and its children. It is built once, into pytest's cache."""
    directory = pytest_config.cache.mkdir(f"{name}-{Path(sys.prefix).stat().st_ino}")
    stamp_path = directory / "done"
    source_time_s = max(path.stat().st_mtime for path in (DOUBLES_DIRECTORY / name).rglob("*.msg"))
    if not stamp_path.exists() or stamp_path.stat().st_mtime < source_time_s:
        command = [sys.executable, "-m", "colcon", "build", "--merge-install", "--paths", DOUBLES_DIRECTORY / name]
        command += ["--cmake-args", "-DBUILD_TESTING=OFF", f"-DPython3_EXECUTABLE={sys.executable}"]
        command.append(f"-DCMAKE_PROJECT_INCLUDE={pytest_config.rootpath / 'bootstrap/python_messages.cmake'}")
        subprocess.run(command, cwd=directory, check=True, stdout=subprocess.DEVNULL)
        stamp_path.touch()
    library_directory = directory / "install" / "lib"
    site_packages = next(directory.glob(f"install/**/{name}/__init__.py")).parents[1]
    monkeypatch.syspath_prepend(site_packages)
    for variable, path in (("PYTHONPATH", site_packages), ("LD_LIBRARY_PATH", library_directory)):
        monkeypatch.setenv(variable, f"{path}:{os.environ.get(variable, '')}")
    # LD_LIBRARY_PATH is read only at startup, so load each library. Three passes resolve their dependencies.
    for library_path in 3 * sorted(library_directory.glob("*.so")):
        with suppress(OSError):
            ctypes.CDLL(str(library_path), os.RTLD_GLOBAL)
