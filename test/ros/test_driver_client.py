import time

import pytest
from std_srvs.srv import Trigger

from pclenav_ros.bringup.node_specs import NodeSpec
from pclenav_ros.messages.topics import get_driver_service
from pclenav_ros.ros.driver_client import DriverClient
from pclenav_ros.ros.node import PclenavNode, create_node_context
from pclenav_ros.sim.probe.closed_loop import MOUNT


@pytest.mark.hazard
def test_acquire_control_reports_used_depth_until_reset_depth(launch_nodes):
    parameters = {**MOUNT.model_dump(mode="json", include={"tip_mm", "probe_axis"}), "silence_s": 0.5}
    launch_nodes([NodeSpec("sim_smarpod", (), parameters)])
    with create_node_context(lambda: PclenavNode("test_client")) as (node, executor):
        poses = []
        client = DriverClient(node, lambda pose, _: poses.append(pose))
        reset_client = node.create_client(Trigger, get_driver_service("reset_depth"))

        def spin_until(condition, setpoint=None):
            deadline_s = time.monotonic() + 60
            while not condition():
                assert time.monotonic() < deadline_s
                if setpoint is not None:
                    client.check_enabled()
                    client.send_setpoint(setpoint)
                executor.spin_once(timeout_sec=0.01)

        def wait_for_result(future):
            spin_until(future.done)
            return future.result()

        def acquire_used_depth_um():
            return wait_for_result(executor.create_task(client.acquire_control())).used_depth_um

        spin_until(lambda: len(poses) > 50 and reset_client.service_is_ready())
        assert acquire_used_depth_um() == 0
        spin_until(lambda: poses[-1][2, 3] > 39.99e-6, setpoint=MOUNT.retract_pose(poses[-1], -40))
        assert wait_for_result(reset_client.call_async(Trigger.Request())).message.startswith("device_busy")
        wait_for_result(client.release_control())
        assert acquire_used_depth_um() == pytest.approx(40, abs=0.1)
        wait_for_result(client.release_control())
        assert wait_for_result(reset_client.call_async(Trigger.Request())).success
        assert acquire_used_depth_um() == 0
