"""The driver's topics with the types of crtk_msgs."""

import importlib

import pytest
from message_packages import use_message_package
from pclenav.msg import DriverState
from robot_specs import make_ecm_parameters, make_lab_specs

from pclenav_ros.ros.qos import LATCHED_QOS


@pytest.mark.slow
@pytest.mark.hazard
def test_crtk_commands_reach_driver_and_start_motion_only_with_current_stamp(
    launch_nodes, client, ecm, pytestconfig, monkeypatch
):
    use_message_package("crtk_msgs", pytestconfig, monkeypatch)
    crtk = importlib.import_module("crtk_msgs.msg")
    launch_nodes(make_lab_specs(make_ecm_parameters(ecm))[:1], "-r", "__ns:=/rig")
    states = client.collect_messages(crtk.OperatingState, "/rig/smarpod/operating_state", LATCHED_QOS)
    publisher = client.create_publisher(crtk.StringStamped, "/rig/smarpod/state_command", 10)
    client.wait_until(lambda: states and publisher.get_subscription_count())

    def send_command(command, age_s=0):
        """Return the driver's state after `command`."""
        header = client.make_header("")
        header.stamp.sec -= age_s
        state_count = len(states)
        publisher.publish(crtk.StringStamped(header=header, string=command))
        client.wait_until(lambda: len(states) > state_count, 5)
        client.spin_for(0.05)
        return states[-1].state

    client.spin_for(0.3)  # the driver must also discover the publisher
    assert send_command("enable", age_s=60) == DriverState.STATE_DISABLED
    assert send_command("unhome") == DriverState.STATE_DISABLED
    assert send_command("home") == DriverState.STATE_DISABLED
    assert states[-1].is_homed
    assert "ref" not in {verb for _, verb in ecm.requests}
    assert send_command("enable") == DriverState.STATE_ENABLED
    assert send_command("pause", age_s=60) == DriverState.STATE_PAUSED
    assert send_command("resume", age_s=60) == DriverState.STATE_PAUSED
    assert send_command("disable", age_s=60) == DriverState.STATE_DISABLED
    publishers = client.get_publishers_info_by_topic("/rig/smarpod/operating_state")
    assert {info.topic_type for info in publishers} == {
        "crtk_msgs/msg/OperatingState",
        "diagnostic_msgs/msg/DiagnosticStatus",
    }
