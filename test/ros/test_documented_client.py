"""The manual's rclpy client, and the robot's tf tree, against the nodes of sim.launch.py."""

import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from geometry_msgs.msg import PointStamped
from pclenav.msg import ControllerState
from robot_specs import select_simulation_specs
from tf2_msgs.msg import TFMessage

from pclenav_ros.messages.decode import decode_transform, decode_vector
from pclenav_ros.ros.qos import make_transient_local_qos

MANUAL_PATH = Path(__file__).parents[2] / "docs/ros.md"


@pytest.mark.slow
def test_documented_client_homes_aligns_scans_and_cancels_with_tip_on_tf(launch_nodes, client):
    launch_nodes(select_simulation_specs("sim_smarpod", "sim_microscope", "tilt_estimator", "pivot_controller"))
    states = client.collect_messages(ControllerState, "pivot_controller/state", make_transient_local_qos(100))
    tips = client.collect_messages(PointStamped, "pivot_controller/tip")
    transforms = {}

    def on_tf(message):
        transforms.update({transform.child_frame_id: transform for transform in message.transforms})

    client.create_subscription(TFMessage, "/tf", on_tf, 10)
    client.create_subscription(TFMessage, "/tf_static", on_tf, make_transient_local_qos(10))
    (program,) = re.findall(r"```python\n(.*?)```", MANUAL_PATH.read_text(), re.DOTALL)
    process = subprocess.Popen([sys.executable, "-c", program], stdout=subprocess.PIPE, text=True)
    try:
        client.wait_until(lambda: process.poll() is not None, 120)
    finally:
        process.kill()
    assert process.returncode == 0
    coverage_line, code_line = process.communicate()[0].splitlines()
    assert int(re.match(r"covered (\d+)%", coverage_line)[1]) >= 90
    assert code_line == "canceled"
    assert [state.scan_count for state in states if state.action == "scan_area"][-1] == 2

    client.wait_until(lambda: states[-1].state == ControllerState.STATE_ALIGNED and not states[-1].action)
    client.spin_for(0.3)
    frame = "pcle_optical"
    base_from_optical = np.eye(4)
    while frame != "smarpod_base":
        base_from_optical = decode_transform(transforms[frame].transform) @ base_from_optical
        frame = transforms[frame].header.frame_id
    assert base_from_optical[:3, 3] == pytest.approx(decode_vector(tips[-1].point), abs=5e-6)
