import subprocess
import sys

from helpers import parse_json_lines
from live_surgeon import LiveSurgeon
from tracker_drivers import TopicDriver


def test_doctor_with_millimeter_poses_and_no_microscope_reports_both(launch_nodes, client, case, tmp_path):
    surgeon = LiveSurgeon(client, case)
    surgeon.driver = TopicDriver(client, ["/vicon/stylus/stylus", "/vicon/head/head"], "zeros")
    send_poses = surgeon.driver.send_poses
    surgeon.driver.send_poses = lambda poses, visible: send_poses([poses[0] * [1, 1, 1, 1000], poses[1]], visible)
    command = [sys.executable, "-m", "pclenav_ros", "doctor", "--tracker", "vicon", "--seconds", "1", "--json"]
    command += ["--pointer", "/vicon/stylus/stylus", "--reference", "/vicon/head/head"]
    with (tmp_path / "stdout").open("w") as output_file, subprocess.Popen(command, stdout=output_file) as doctor:
        client.wait_until(lambda: doctor.poll() is not None)
    doctor.stdout = (tmp_path / "stdout").read_text()
    findings = {line["subject"]: line for line in parse_json_lines(doctor)}
    assert doctor.returncode == 1
    assert [name for name, line in findings.items() if line["verdict"] == "fix"] == ["pointer"]
    assert "tracker_unit" in findings["pointer"]["text"]
    assert "Nothing publishes" in findings["frames"]["text"]
