"""The pivot_controller process in the closed loop."""

import math

import pytest
from geometry_msgs.msg import Point, PointStamped
from live_controller import LiveController
from rcl_interfaces.msg import Parameter, ParameterType, ParameterValue
from rcl_interfaces.srv import SetParameters
from robot_specs import (
    make_ecm_parameters,
    make_lab_specs,
    make_library_parameters,
    select_simulation_specs,
    write_typical_record,
)


def assert_probe_aligned(controller):
    controller.wait_until_aligned()
    truth = controller.wait_for_truth()
    assert math.degrees(truth.tilt) < 1
    assert truth.tip_drift_max < 20e-6


@pytest.mark.parametrize("backend", ["library", "ecm"])
@pytest.mark.slow
def test_controller_node_with_each_backend_aligns_probe(
    launch_nodes, client, ecm, model, tmp_path, monkeypatch, backend
):
    monkeypatch.setenv("SMARPOD_DOUBLE_REFERENCED", "1")
    if backend == "ecm":
        driver_parameters = make_ecm_parameters(ecm)
        rig = f"ecm {ecm.address} 0"
    else:
        driver_parameters = make_library_parameters(tmp_path)
        rig = "library usb:ix:0 10001"
    record_path = write_typical_record(tmp_path / "record", rig, model)
    launch_nodes(make_lab_specs(driver_parameters, record_path, start_tilt_deg=[6.0, 6.0]))
    controller = LiveController(client)
    controller.wait_for_inputs()
    assert math.degrees(controller.truths[-1].tilt) > 3

    controller.arm_controller()
    assert_probe_aligned(controller)


def test_controller_node_in_namespace_waits_for_arming_aligns_and_scans_to_goal(launch_nodes, client):
    specs = select_simulation_specs("sim_smarpod", "sim_microscope", "tilt_estimator", "pivot_controller")
    launch_nodes(specs, "-r", "__ns:=/rig")
    controller = LiveController(client, "/rig")
    tips = client.collect_messages(PointStamped, "rig/pivot_controller/tip")
    diagnostics = client.collect_diagnostics("pivot_controller")
    goal_publisher = client.create_publisher(PointStamped, "rig/pivot_controller/tip_goal", 1)

    def send_goal(x_m):
        goal_publisher.publish(PointStamped(header=client.make_header("sim_smarpod_base"), point=Point(x=x_m)))
        client.spin_for(0.5)

    def is_tip_at_goal():
        assert diagnostics["state"] != "disarmed", diagnostics["message"]
        return tips[-1].point.x == pytest.approx(300e-6, abs=5e-6)

    controller.wait_for_inputs()
    assert controller.truths[-1].tilt == controller.truths[0].tilt
    assert client.count_publishers("/rig/smarpod/servo_cp") == 0

    value = ParameterValue(type=ParameterType.PARAMETER_DOUBLE, double_value=0.5)
    parameters = [Parameter(name="max_step_deg", value=value)]
    response = client.call_service(SetParameters, "rig/smarpod_driver/set_parameters", parameters=parameters)
    assert not response.results[0].successful

    controller.arm_controller()
    assert_probe_aligned(controller)
    assert abs(tips[-1].point.x) < 20e-6

    send_goal(3000e-6)  # exceeds max_excursion_um
    assert abs(tips[-1].point.x) < 20e-6
    send_goal(300e-6)
    client.wait_until(is_tip_at_goal)
    assert diagnostics["/rig/pivot_controller/tip_goal dropped"] == "1"
