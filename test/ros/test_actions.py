"""The actions and the typed states of the driver and the controller."""

import math

import pytest
from action_msgs.msg import GoalStatus
from doubles.ecm_server import EcmServer
from geometry_msgs.msg import Point, PointStamped
from live_controller import LiveController
from pclenav.action import Align, Home, MoveTip
from pclenav.msg import ControllerState, DriverState
from pclenav.srv import Enable
from rcl_interfaces.srv import DescribeParameters
from rclpy.action import ActionClient
from robot_specs import make_ecm_parameters, make_lab_specs, select_simulation_specs
from std_srvs.srv import Trigger

from pclenav_ros.ros.qos import make_transient_local_qos


class SentGoal:
    def __init__(self, client, action_client, request):
        self._client = client
        self.feedback = []
        client.wait_until(action_client.server_is_ready)
        self._handle = self._wait_for(
            action_client.send_goal_async(request, lambda item: self.feedback.append(item.feedback))
        )
        self._result = self._handle.get_result_async()

    def wait_for_feedback(self, condition=lambda _: True):
        self._client.wait_until(lambda: self._result.done() or any(map(condition, self.feedback[-1:])))
        assert not self._result.done(), self._result.result()

    def cancel(self):
        self._handle.cancel_goal_async()
        return self.wait_for_result(GoalStatus.STATUS_CANCELED, "canceled")

    def wait_for_result(self, expected_status=GoalStatus.STATUS_SUCCEEDED, expected_code=""):
        response = self._wait_for(self._result)
        assert (response.status, response.result.code) == (expected_status, expected_code), response.result.message
        assert response.result.success == (expected_status == GoalStatus.STATUS_SUCCEEDED)
        return response.result

    def wait_for_failure(self, expected_code):
        return self.wait_for_result(GoalStatus.STATUS_ABORTED, expected_code)

    def _wait_for(self, future):
        self._client.wait_until(future.done)
        return future.result()


@pytest.mark.hazard
def test_home_action_cancel_or_disable_stops_homing(launch_nodes, client, monkeypatch, request):
    monkeypatch.setattr("doubles.ecm_server.HOMING_DURATION_S", 60)
    ecm = EcmServer(is_homed=False)
    request.addfinalizer(ecm.shutdown)
    launch_nodes(make_lab_specs(make_ecm_parameters(ecm))[:1])
    states = client.collect_messages(DriverState, "smarpod/state", make_transient_local_qos(20))
    home_client = ActionClient(client, Home, "smarpod/home")
    assert client.call_service(Enable, "smarpod/enable_session").code == "not_homed"

    goal = SentGoal(client, home_client, Home.Goal())
    goal.wait_for_feedback()
    SentGoal(client, home_client, Home.Goal()).wait_for_failure("device_busy")
    goal.cancel()
    goal = SentGoal(client, home_client, Home.Goal())
    goal.wait_for_feedback()
    client.call_service(Trigger, "smarpod/disable")
    goal.wait_for_failure("not_homed")
    assert not ecm.stage.is_homed()

    monkeypatch.setattr("doubles.ecm_server.HOMING_DURATION_S", 0.1)
    SentGoal(client, home_client, Home.Goal()).wait_for_result()
    response = client.call_service(Enable, "smarpod/enable_session")
    assert response.state.state == DriverState.STATE_ENABLED
    client.wait_until(lambda: states[-1].session_id == response.state.session_id)
    assert [state.is_busy for state in states[:7]] == [False, True, False, True, False, True, False]

    names = ["max_step_um", "ecm_unit", "backend"]
    step, unit, backend = client.call_service(
        DescribeParameters, "smarpod_driver/describe_parameters", names=names
    ).descriptors
    assert step.floating_point_range[0].to_value == 100
    assert unit.integer_range[0].to_value == 255
    assert backend.additional_constraints == "One of: library, ecm"


@pytest.mark.slow
@pytest.mark.hazard
def test_controller_goal_canceled_or_preempted_stops_its_motion(launch_nodes, client):
    specs = select_simulation_specs("sim_smarpod", "sim_microscope", "tilt_estimator", "pivot_controller")
    launch_nodes(specs, "-r", "__ns:=/rig")
    controller = LiveController(client, "/rig")
    states = client.collect_messages(ControllerState, "/rig/pivot_controller/state", make_transient_local_qos(50))
    driver_states = client.collect_messages(DriverState, "/rig/smarpod/state", make_transient_local_qos(50))
    tips = client.collect_messages(PointStamped, "/rig/pivot_controller/tip")
    align_client = ActionClient(client, Align, "/rig/pivot_controller/align")
    move_client = ActionClient(client, MoveTip, "/rig/pivot_controller/move_tip")
    controller.wait_for_inputs()

    def send_move(x_m, frame_id="rig/smarpod_base"):
        target = PointStamped(header=client.make_header(frame_id), point=Point(x=x_m, z=0.0374))
        return SentGoal(client, move_client, MoveTip.Goal(target=target))

    def assert_driver_disabled():
        client.wait_until(lambda: driver_states[-1].state != DriverState.STATE_ENABLED, 5)
        assert driver_states[-1].state == DriverState.STATE_DISABLED

    send_move(100e-6).wait_for_failure("disarmed")
    SentGoal(client, align_client, Align.Goal(timeout=math.nan)).wait_for_failure("bad_parameter")
    SentGoal(client, align_client, Align.Goal(timeout=0.3)).wait_for_failure("timed_out")
    assert_driver_disabled()
    goal = SentGoal(client, align_client, Align.Goal())
    goal.wait_for_feedback(lambda feedback: feedback.state == ControllerState.STATE_MOVING)
    assert states[-1].action == ControllerState.ACTION_ALIGN
    goal.cancel()
    assert_driver_disabled()

    assert SentGoal(client, align_client, Align.Goal()).wait_for_result().estimate.valid
    assert math.degrees(controller.wait_for_truth().tilt) < 1

    first_goal = send_move(-450e-6)
    send_move(1.0).wait_for_failure("excursion_limit")
    send_move(0.0, "map").wait_for_failure("wrong_frame")
    first_goal.wait_for_feedback()
    second_goal = send_move(450e-6)
    first_goal.wait_for_failure("preempted")
    second_goal.wait_for_feedback(lambda feedback: feedback.tip.point.x > 0)
    stop_x_m = second_goal.cancel().tip.point.x
    client.wait_until(lambda: states[-1].state == ControllerState.STATE_ALIGNED)
    assert stop_x_m < 400e-6
    assert tips[-1].point.x == pytest.approx(stop_x_m, abs=30e-6)

    assert send_move(stop_x_m + 50e-6).wait_for_result().tip.point.x == pytest.approx(stop_x_m + 50e-6, abs=15e-6)
    goal = send_move(-450e-6)
    goal.wait_for_feedback()
    controller.disarm_controller()
    goal.wait_for_failure("disarmed")
