import signal
import subprocess
import sys
import time
from pathlib import Path

import cv2
import pytest
from helpers import parse_json_lines

from pclenav_ros.files import compute_file_sha256
from pclenav_ros.messages.bag_reader import BagReader
from pclenav_ros.paths import get_shipped_case_path


def test_demo_with_ros_aligns_registers_and_records_replayable_bag(pclenav, tmp_path):
    (tmp_path / "pclenav-demo.png").write_text("earlier work")
    result = pclenav("demo", "--seed", 1, "--record", "bag", "--json")
    metrics = parse_json_lines(result)[-1]
    assert result.returncode == 0
    assert metrics["transport"] == "ros"
    assert 5 <= metrics["start_tilt_deg"] <= 9
    assert metrics["final_tilt_deg"] < 1.5
    assert 0 < metrics["tip_drift_um"] < 20
    assert metrics["tre_mm"] < 2
    assert metrics["mosaic_frames"] > 1
    assert cv2.imread(str(tmp_path / metrics["picture"])).std() > 20
    assert (tmp_path / "pclenav-demo.png").read_text() == "earlier work"
    *outputs, outcome = parse_json_lines(pclenav("replay", "bag", "--json"))[1:]
    assert outcome["passed"]
    assert [output["compared"] > 0 for output in outputs] == [True] * 4
    settings = b"".join(record.data for record in BagReader(tmp_path / "bag").read_records(["/pclenav/settings"]))
    assert compute_file_sha256(get_shipped_case_path()).encode() in settings
    assert b".case" not in settings


def is_process_alive(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    except OSError:
        return False


@pytest.mark.parametrize("signal_number", [signal.SIGINT, signal.SIGKILL])
@pytest.mark.slow
def test_demo_after_signal_leaves_no_process_or_file(tmp_path, signal_number):
    program = (
        "import signal; signal.signal(2, signal.default_int_handler); from pclenav_ros.cli.main import main; main()"
    )
    with subprocess.Popen(
        [sys.executable, "-c", program, "demo"], stderr=subprocess.PIPE, text=True, cwd=tmp_path
    ) as demo:
        assert any("probe at" in line for line in demo.stderr)
        children = Path(f"/proc/{demo.pid}/task/{demo.pid}/children").read_text().split()
        demo.send_signal(signal_number)
        assert "Traceback" not in demo.stderr.read()
        assert demo.wait(30) != 0
    deadline_s = time.monotonic() + (30 if signal_number == signal.SIGKILL else 0)
    while any(map(is_process_alive, children)) and time.monotonic() < deadline_s:
        time.sleep(0.2)
    assert len(children) == 7
    assert not any(map(is_process_alive, children))
    assert not list(tmp_path.iterdir())
