"""The launch files and the manual's commands under upstream's `ros2`, which only a sourced ROS 2 provides."""

import importlib.util
import shlex
import signal
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import pytest
from geometry_msgs.msg import PointStamped
from live_controller import LiveController
from robot_specs import select_simulation_specs

from pclenav_ros.paths import get_share_directory, get_shipped_case_path

pytestmark = pytest.mark.skipif(not importlib.util.find_spec("ros2launch"), reason="ros2 launch is not installed")

PROBE_MANUAL_PATH = Path(__file__).parents[2] / "docs/probe.md"


@contextmanager
def start_ros2_command(*arguments):
    program = "import sys; from ros2cli.cli import main; sys.exit(main())"
    with subprocess.Popen([sys.executable, "-c", program, *arguments]) as process:
        try:
            yield process
        finally:
            process.send_signal(signal.SIGINT)


def start_navigation_launch(*arguments):
    launch_file = get_share_directory() / "launch/navigation.launch.py"
    return start_ros2_command("launch", "--noninteractive", launch_file, f"case:={get_shipped_case_path()}", *arguments)


def run_documented_command(client, prefix):
    """Run the one command in docs/probe.md that begins with `prefix`."""
    lines = PROBE_MANUAL_PATH.read_text().replace("\\\n", "").splitlines()
    (command,) = (line for line in lines if line.startswith(prefix))
    with start_ros2_command(*shlex.split(command)[1:]) as process:
        client.wait_until(lambda: process.poll() is not None)
    assert process.returncode == 0


def write_parameters(path, node, line):
    path.write_text(f"/**/{node}:\n  ros__parameters:\n    {line}\n")
    return f"params_file:={path}"


@pytest.mark.slow
def test_launch_files_pass_launch_testing():
    pytest.importorskip("launch_testing")
    test_path = Path(__file__).parents[1] / "launch" / "launch_files.py"
    assert subprocess.run([sys.executable, "-m", "launch_testing.launch_test", test_path]).returncode == 0


def test_launch_with_rejected_parameter_exits_1(launch_nodes, tmp_path):
    with start_navigation_launch(write_parameters(tmp_path / "a.yaml", "navigation", "unknown: 1")) as process:
        assert process.wait(60) == 1


@pytest.mark.parametrize(("line", "expected_status"), [("igtl_port: 0", 0), ("unknown: 1", 1)])
def test_launch_outlives_optional_node_and_exits_with_its_failure(client, tmp_path, line, expected_status):
    diagnostics = client.collect_diagnostics("navigation")
    with start_navigation_launch(write_parameters(tmp_path / "a.yaml", "viewers", line)) as process:
        client.wait_until(lambda: diagnostics)
        client.spin_for(2.0)
        assert process.poll() is None
    assert process.returncode == expected_status


@pytest.mark.slow
def test_documented_ros2_commands_arm_controller_and_scan_to_goal(launch_nodes, client):
    launch_nodes(select_simulation_specs("sim_smarpod", "sim_microscope", "tilt_estimator", "pivot_controller"))
    controller = LiveController(client)
    diagnostics = client.collect_diagnostics("pivot_controller")
    tips = client.collect_messages(PointStamped, "pivot_controller/tip")

    def is_aligned():
        assert diagnostics["state"] not in ("disarmed", "unverified"), diagnostics["message"]
        return diagnostics["state"] == "aligned"

    controller.wait_for_inputs()
    run_documented_command(client, "ros2 service call")
    client.wait_until(lambda: tips and diagnostics["state"] != "disarmed")
    client.wait_until(is_aligned)
    run_documented_command(client, "ros2 topic pub")
    client.wait_until(lambda: is_aligned() and tips[-1].point.x == pytest.approx(400e-6, abs=5e-6))
