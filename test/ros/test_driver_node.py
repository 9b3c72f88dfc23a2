"""The smarpod_driver process, on the test doubles of its back ends."""

import signal

import pytest
from diagnostic_msgs.msg import DiagnosticStatus
from geometry_msgs.msg import PoseStamped
from robot_specs import make_ecm_parameters, make_lab_specs, make_library_parameters
from std_msgs.msg import String
from std_srvs.srv import Trigger

from pclenav_ros.geometry.transforms import make_transform
from pclenav_ros.ros.convert import message_factory
from pclenav_ros.ros.qos import LATCHED_QOS


class ExternalController:
    """A lab's own controller, which uses only the driver's topics and services."""

    def __init__(self, client, ecm):
        self._client = client
        self._ecm = ecm
        self.states = client.collect_messages(DiagnosticStatus, "smarpod/operating_state", LATCHED_QOS)
        self._publisher = client.create_publisher(PoseStamped, "smarpod/servo_cp", 5)
        for service in ("enable", "disable", "reset_depth"):
            client.connect_service(Trigger, f"smarpod/{service}")
        client.wait_until(lambda: self.states and self._publisher.get_subscription_count())
        self.call_driver("disable")  # completes the discovery of the services

    def call_driver(self, service):
        return self._client.call_service(Trigger, f"smarpod/{service}")

    def send_step(self, step_um=(10, 0, 0), corrupt_command=None, publisher=None):
        """Command a translation from the stage's true position. `corrupt_command` modifies the message in place."""
        position_m = self._ecm.get_true_pose()[:3]
        goal_m = [start_m + offset_um * 1e-6 for start_m, offset_um in zip(position_m, step_um, strict=True)]
        header = self._client.make_header("smarpod_base")
        command = message_factory.make_pose(make_transform(translation=goal_m), header)
        if corrupt_command:
            corrupt_command(command)
        (publisher or self._publisher).publish(command)
        self._client.spin_for(0.05)

    def wait_for_state(self, state):
        """Return the values on smarpod/operating_state once the driver is in `state`."""
        self._client.wait_until(lambda: self.states[-1].message == state, 5)
        return {pair.key: pair.value for pair in self.states[-1].values}


@pytest.fixture
def driver_node(launch_nodes, ecm):
    return launch_nodes(make_lab_specs(make_ecm_parameters(ecm))[:1])[0]


@pytest.fixture
def controller(driver_node, client, ecm):
    return ExternalController(client, ecm)


def shift_stamp(command, offset_s):
    command.header.stamp.sec += offset_s


@pytest.mark.hazard
def test_driver_node_homes_stage_only_on_request(launch_nodes, client, tmp_path):
    launch_nodes(make_lab_specs(make_library_parameters(tmp_path))[:1])
    poses = client.collect_messages(PoseStamped, "smarpod/measured_cp")
    diagnostics = client.collect_diagnostics("smarpod_driver")
    client.wait_until(lambda: diagnostics.get("state") == "DISABLED, not referenced")
    assert client.call_service(Trigger, "smarpod/enable").message.startswith("not_homed")
    assert not poses

    assert client.call_service(Trigger, "smarpod/home").success
    client.wait_until(lambda: poses)
    assert poses[-1].pose.position.x == pytest.approx(0.0012)
    assert client.call_service(Trigger, "smarpod/enable").success


@pytest.mark.hazard
def test_driver_node_invalid_external_command_latches_fault(controller, ecm):
    controller.send_step()
    assert ecm.count_moves() == 0
    corruptions = {
        "stale_input": lambda command: shift_stamp(command, 1),
        "wrong_frame": lambda command: setattr(command.header, "frame_id", "sim_smarpod_base"),
        "bad_pose": lambda command: setattr(command.pose.orientation, "w", 0.0),
        "step_limit": lambda command: setattr(command.pose.position, "z", 0.1),
    }
    for expected_move_count, (code, corrupt_command) in enumerate(corruptions.items(), 1):
        assert controller.call_driver("enable").success
        controller.send_step()
        controller.send_step(corrupt_command=corrupt_command)
        controller.send_step()
        assert controller.wait_for_state("FAULT")["cause"].startswith(code)
        assert ecm.count_moves() == expected_move_count


@pytest.mark.hazard
def test_driver_node_second_publisher_causes_no_motion(controller, client, ecm):
    controller.call_driver("enable")
    controller.send_step()
    second_publisher = client.create_publisher(PoseStamped, "smarpod/servo_cp", 5)
    controller.send_step(publisher=second_publisher)
    controller.send_step(publisher=second_publisher)
    assert controller.wait_for_state("FAULT")["cause"].startswith("second_commander")
    assert ecm.count_moves() == 1


@pytest.mark.hazard
def test_driver_node_replayed_bag_causes_no_motion(controller, launch_nodes, client, ecm):
    """A bag replays topics with their old stamps, and may replay /clock."""
    state_publisher = client.create_publisher(String, "smarpod/state_command", 5)
    client.wait_until(state_publisher.get_subscription_count)
    for state_command in ("enable", "home", "resume"):
        state_publisher.publish(String(data=state_command))
        controller.send_step()
    assert controller.states[-1].message == "DISABLED"

    controller.call_driver("enable")
    controller.send_step(corrupt_command=lambda command: shift_stamp(command, -60))
    state_publisher.publish(String(data="disable"))
    client.spin_for(0.2)
    assert controller.states[-1].message == "DISABLED"
    assert {verb for _, verb in ecm.requests} == {"stoh"}

    (node,) = launch_nodes(make_lab_specs(make_ecm_parameters(ecm))[:1], "-p", "use_sim_time:=true")
    assert node.process.wait(30) == 2
    assert "use_sim_time" in node.log_path.read_text()


@pytest.mark.hazard
@pytest.mark.parametrize("signal_number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_driver_node_on_signal_stops_stage_and_closes_device(driver_node, controller, ecm, signal_number):
    controller.call_driver("enable")
    controller.send_step()
    driver_node.process.send_signal(signal_number)
    assert driver_node.process.wait(10) == 0
    assert ecm.requests[-1][1] == "stoh"
    assert ecm.count_open_handles() == 0


def test_driver_node_used_depth_carries_over_armings_until_reset_depth(controller):
    def approach_tissue():
        """Approach by 40 um in a new arming, and return used_depth_um at its start."""
        assert controller.call_driver("enable").success
        used_depth_um = float(controller.wait_for_state("ENABLED")["used_depth_um"])
        assert controller.call_driver("reset_depth").message.startswith("device_busy")
        controller.send_step((0, 0, 40))
        return used_depth_um

    for expected_depth_um in (0, 40):
        assert approach_tissue() == pytest.approx(expected_depth_um, abs=0.1)
        controller.call_driver("disable")
        controller.wait_for_state("DISABLED")
    assert approach_tissue() == pytest.approx(80, abs=0.1)
    assert controller.wait_for_state("FAULT")["cause"].startswith("depth_limit")  # max_depth_um is 100

    assert controller.call_driver("reset_depth").success
    assert approach_tissue() == 0
    controller.call_driver("disable")
    controller.wait_for_state("DISABLED")
