"""The optional dependency groups of setup.py that the package itself imports."""

import importlib
import importlib.util
import os
import shlex
import subprocess
import sys

from pclenav_ros.errors import ErrorCode, PclenavError

INSTALLER_VARIABLE = "PCLENAV_EXTRA_INSTALLER"  # set by ./run to a program that takes an extra's name
MODULES_BY_EXTRA = {"train": ("torch", "onnxscript"), "vtk": ("vtkmodules",), "bench": ("skimage",)}


def find_missing_modules(extra: str) -> list[str]:
    return [name for name in MODULES_BY_EXTRA[extra] if importlib.util.find_spec(name) is None]


def require_extra(extra: str, purpose: str) -> None:
    """Make the modules of `extra` importable: install them under ./run, and otherwise raise EXTRA_MISSING.

    `purpose` is the subject of the error message, such as "Training".
    """
    if find_missing_modules(extra) and (installer := os.environ.get(INSTALLER_VARIABLE)):
        subprocess.run([installer, extra], stdin=subprocess.DEVNULL, stdout=2, check=False)
        importlib.invalidate_caches()
    if missing_modules := find_missing_modules(extra):
        raise PclenavError(
            ErrorCode.EXTRA_MISSING,
            f"{purpose} needs {' and '.join(missing_modules)}, from the extra '{extra}'. In a clone of pclenav, run: "
            f"{shlex.quote(sys.executable)} -m pip install '.[{extra}]'",
        )
