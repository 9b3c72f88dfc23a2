import os
import subprocess
import sys

import pytest

PROGRAM = """
import os, sys
from pclenav_ros.cli.main import main
assert "numpy" not in sys.modules, "NumPy started its thread pool before the command could configure it"
try:
    main()
except SystemExit:
    print(os.environ.get("OMP_NUM_THREADS"), os.environ.get("OMP_WAIT_POLICY"))
"""


@pytest.mark.parametrize(("preset", "expected"), [("compact", "1 PASSIVE"), ("paper", "None PASSIVE")])
def test_prepare_by_default_starts_no_spinning_thread_pool(tmp_path, preset, expected):
    environment = {name: value for name, value in os.environ.items() if not name.startswith("OMP_")}
    arguments = ["prepare", tmp_path / "missing.ply", "--out", tmp_path / "a.case", "--preset", preset]
    result = subprocess.run(
        [sys.executable, "-c", PROGRAM, *arguments], env=environment, capture_output=True, text=True
    )
    assert result.stdout.strip() == expected, result.stderr
