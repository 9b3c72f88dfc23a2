"""The services that rclpy gives every node, and that `ros2 param` calls."""

import socket

import cv2
import numpy as np
import pytest
from bags import DEMO_BAG
from rcl_interfaces import srv
from rcl_interfaces.msg import Parameter, ParameterType, ParameterValue
from robot_specs import make_ecm_parameters, make_lab_specs
from type_description_interfaces.srv import GetTypeDescription

from pclenav_ros.bringup.node_specs import NodeSpec, make_simulation_specs
from pclenav_ros.nodes.__main__ import EXECUTABLES

SERVICE_TYPES = {
    "list_parameters": srv.ListParameters,
    "get_parameters": srv.GetParameters,
    "get_parameter_types": srv.GetParameterTypes,
    "describe_parameters": srv.DescribeParameters,
    "set_parameters": srv.SetParameters,
    "set_parameters_atomically": srv.SetParametersAtomically,
    "get_type_description": GetTypeDescription,
}


@pytest.fixture
def specs(ecm, tmp_path):
    """Return a spec for each executable. One that is not listed here needs no parameter."""
    video = cv2.VideoWriter(str(tmp_path / "a.avi"), cv2.VideoWriter.fourcc(*"MJPG"), 1, (128, 128))
    for _ in range(300):
        video.write(np.zeros((128, 128, 3), np.uint8))
    video.release()
    with socket.create_server(("127.0.0.1", 0)) as plus_server:
        configured_specs = [
            *make_simulation_specs(operate=False),
            make_lab_specs(make_ecm_parameters(ecm))[0],
            NodeSpec("frame_source", (), {"video": str(tmp_path / "a.avi")}),
            NodeSpec("igtl_tracker", (), {"port": plus_server.getsockname()[1]}),
            NodeSpec("recorder", (), {"bag": str(tmp_path / "a.mcap")}),
            NodeSpec("bag_player", (), {"bag": str(DEMO_BAG)}),
            NodeSpec("viewers", (), {"igtl_port": 0}),
        ]
        yield {name: NodeSpec(name, (), {}) for name in EXECUTABLES} | {
            spec.executable: spec for spec in configured_specs
        }


def check_services(client, node, process):
    def call_service(name, **fields):
        process.check_running()
        return client.call_service(SERVICE_TYPES[name], f"{node}/{name}", **fields)

    names = call_service("list_parameters").result.names
    assert len(names) > 2
    values = call_service("get_parameters", names=names).values
    assert list(call_service("get_parameter_types", names=names).types) == [value.type for value in values]
    descriptors = call_service("describe_parameters", names=names).descriptors
    assert [descriptor.name for descriptor in descriptors if descriptor.read_only] == names
    for name in ("get_parameters", "get_parameter_types", "describe_parameters"):
        call_service(name, names=["unknown"])

    for value in (ParameterValue(type=ParameterType.PARAMETER_BOOL, bool_value=True), ParameterValue()):
        changes = [Parameter(name=name, value=value) for name in [*names, "unknown"]]
        assert {result.successful for result in call_service("set_parameters", parameters=changes).results} == {False}
        assert not call_service("set_parameters_atomically", parameters=changes[:-1]).result.successful
    assert call_service("get_parameters", names=names).values == values
    assert not call_service("get_type_description", type_name="unknown/msg/Type").successful


@pytest.mark.slow
def test_standard_services_of_every_node_respond_and_reject_parameter_changes(launch_nodes, client, specs):
    # Separate namespaces keep the nodes idle.
    nodes = {name: f"/{name}/{'smarpod_driver' if name == 'sim_smarpod' else name}" for name in specs}
    for node in nodes.values():
        for name, service_type in SERVICE_TYPES.items():
            client.connect_service(service_type, f"{node}/{name}")
    processes = {name: launch_nodes([spec], "-r", f"__ns:=/{name}")[0] for name, spec in specs.items()}
    for name, node in nodes.items():
        check_services(client, node, processes[name])
