"""`pclenav commission` and `pclenav tilt collect` on running nodes and the ECM test double."""

import math
import os
import shutil
import signal
import subprocess
import sys

import cv2
import numpy as np
import pytest
from helpers import parse_json_lines
from live_controller import LiveController
from robot_specs import make_ecm_parameters, make_lab_specs
from sensor_msgs.msg import Image

from pclenav_ros.bringup.node_specs import make_recorder_specs
from pclenav_ros.formats.tilt_dataset import read_labels

VIDEO_DELAY_S = 0.12


@pytest.mark.hazard
@pytest.mark.slow
def test_controller_node_on_hardware_arms_only_after_commissioning(launch_nodes, client, ecm, pclenav, tmp_path):
    lab_specs = make_lab_specs(
        make_ecm_parameters(ecm),
        tmp_path / "rig.json",
        image_right=[0.0, -1.0, 0.0],
        image_mirrored=True,
        start_tilt_deg=[2.0, 2.0],
        video_delay_s=VIDEO_DELAY_S,
    )
    nodes = launch_nodes([*make_recorder_specs(tmp_path / "run.mcap"), *lab_specs])
    controller = LiveController(client)
    controller.wait_for_inputs()
    client.wait_until(lambda: "rig.json" in controller.request_arming().message)

    unconfirmed = pclenav("commission", "--out", "rig.json")
    assert unconfirmed.returncode == 2
    assert "--yes" in unconfirmed.stderr
    assert ecm.count_moves() == 0

    commissioning = pclenav("commission", "--out", "rig.json", "--yes", "--json")
    assert commissioning.returncode == 0, commissioning.stdout + commissioning.stderr
    (record,) = parse_json_lines(commissioning)
    assert record["passed"]
    assert record["mount"]["image_mirrored"]
    assert record["mount"]["image_right"] == pytest.approx([0, -1, 0], abs=0.05)
    assert record["response"]["video_delay_s"] == pytest.approx(VIDEO_DELAY_S, abs=0.025)

    controller.wait_for_inputs()
    shutil.copy(tmp_path / "run.mcap", tmp_path / "unarmed.mcap")
    controller.arm_controller()
    controller.wait_until_aligned()
    assert math.degrees(controller.wait_for_truth(VIDEO_DELAY_S).tilt) < 1

    for node in nodes:  # free the CPU for the replay
        node.process.terminate()
    replay = pclenav("replay", "unarmed.mcap")  # its only commands are those of commissioning
    assert replay.returncode == 0, replay.stdout + replay.stderr
    assert "pivot_controller was never armed" in replay.stderr


@pytest.mark.slow
def test_tilt_collect_resumes_after_interruption_and_skips_unreachable_poses(
    launch_nodes, client, ecm, pclenav, model, tmp_path
):
    driver_spec, _, _, microscope_spec = make_lab_specs(
        make_ecm_parameters(ecm), image_right=[0.0, 1.0, 0.0], start_tilt_deg=[0.0, 0.0]
    )
    ecm.stage.is_reachable = lambda pose: pose.rx_deg < 2.2
    launch_nodes([driver_spec, microscope_spec])
    image_messages = client.collect_messages(Image, "pcle/image_raw", 1)
    client.wait_until(lambda: image_messages)
    site_directory = tmp_path / "sweeps/site000"
    arguments = ["tilt", "collect", "sweeps", "--max-deg", "3", "--settle-s", "0.02", "--yes", "--json"]

    command = [sys.executable, "-m", "pclenav_ros", *arguments]
    with subprocess.Popen(command, cwd=tmp_path, stderr=subprocess.PIPE, text=True) as process:
        try:
            client.wait_until(lambda: (site_directory / "x+01.0.png").exists() or process.poll() is not None)
            assert process.poll() is None, process.stderr.read()
        finally:
            process.send_signal(signal.SIGTERM)
            process.communicate()
    saved_files = {path: path.read_bytes() for path in site_directory.glob("*.png")}
    assert pclenav("tilt", "collect", "other", "--image-topic", "a-b").returncode == 2
    assert "--resume" in pclenav(*arguments).stderr

    resumed = pclenav(*arguments, "--resume")
    assert resumed.returncode == 0, resumed.stderr
    expected_frame_count = 16 + 2 * 13 - 2  # retractions, and tilts about two axes without the two unreachable ones
    assert parse_json_lines(resumed)[0]["frames"] == expected_frame_count
    assert len(saved_files) < expected_frame_count
    assert all(path.read_bytes() == content for path, content in saved_files.items())
    assert np.allclose(ecm.get_true_pose(), 0, atol=1e-6)

    labels = read_labels(tmp_path / "sweeps")
    estimator = model.estimator.fork()
    images = [cv2.imread(str(label.file), cv2.IMREAD_UNCHANGED) for label in labels]
    predictions = [estimator.estimate_tilt(image).prediction for image in images]
    targets = [label.target for label in labels]
    for predicted, target in zip(np.transpose(predictions), np.transpose(targets), strict=True):
        assert np.corrcoef(predicted, target)[0, 1] > 0.8


def test_tilt_collect_with_delayed_confirmation_logs_no_topic_timeout(launch_nodes, client, ecm, tmp_path):
    driver_spec, _, _, microscope_spec = make_lab_specs(make_ecm_parameters(ecm), start_tilt_deg=[0.0, 0.0])
    launch_nodes([driver_spec, microscope_spec])
    image_messages = client.collect_messages(Image, "pcle/image_raw", 1)
    client.wait_until(lambda: image_messages)
    log_path = tmp_path / "stderr.log"
    command = [sys.executable, "-m", "pclenav_ros", "tilt", "collect", "sweeps"]

    master_descriptor, slave_descriptor = os.openpty()
    with (
        open(master_descriptor, "wb", buffering=0) as terminal,
        open(slave_descriptor, "rb") as stdin,
        log_path.open("w") as stderr,
        subprocess.Popen(command, cwd=tmp_path, stdin=stdin, stderr=stderr) as process,
    ):
        try:
            client.wait_until(lambda: "test sample" in log_path.read_text() or process.poll() is not None)
            client.spin_for(3.0)  # longer than the 2 s timeout of a topic
            assert ecm.count_moves() == 0
            terminal.write(b"y\n")
            client.wait_until(lambda: ecm.count_moves() > 0 or process.poll() is not None)
            assert process.poll() is None, log_path.read_text()
        finally:
            process.terminate()
    assert "no messages" not in log_path.read_text()
