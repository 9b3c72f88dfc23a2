import importlib.util

import numpy as np
import pytest

from pclenav_ros.bringup.node_specs import get_tracker_preset_files
from pclenav_ros.formats.ros_parameters import read_parameters
from pclenav_ros.geometry.transforms import make_transform
from pclenav_ros.messages.encode import MessageFactory
from pclenav_ros.messages.tracker_inputs import TrackerDecoder
from pclenav_ros.messages.typestore import MessageTypeStore
from pclenav_ros.tracking.config import TrackerInputConfig


def create_mocap_input(**parameters):
    config = TrackerInputConfig.parse(
        read_parameters(get_tracker_preset_files("mocap4ros2"), "navigation") | parameters
    )
    return TrackerDecoder(config).inputs["/rigid_bodies"]


def create_mocap_message(package, list_field, body_definition, bodies):
    types = MessageTypeStore()
    types.register_type(f"{package}/msg/RigidBody", f"{body_definition}\ngeometry_msgs/Pose pose")
    types.register_type(f"{package}/msg/RigidBodies", f"std_msgs/Header header\nRigidBody[] {list_field}")
    factory = MessageFactory(types.make_message)
    pose = factory.make_pose(make_transform(translation=[0.1, 0.2, 0.3]), factory.make_header("mocap", 1))
    fields = {list_field: [types.make_message(f"{package}/msg/RigidBody", pose=pose.pose, **body) for body in bodies]}
    return types.make_message(f"{package}/msg/RigidBodies", header=pose.header, **fields)


@pytest.mark.parametrize("names", [{}, {"pointer": "stylus", "reference": "head"}])
def test_mocap4ros2_version_2_selects_by_id_or_name_and_honors_tracking_valid(names):
    bodies = [{"id": 2, "name": "head", "tracking_valid": False}, {"id": 1, "name": "stylus", "tracking_valid": True}]
    message = create_mocap_message(
        "mocap4r2_interfaces", "rigid_bodies", "int32 id\nstring name\nbool tracking_valid", bodies
    )
    pointer, reference = create_mocap_input(**names).decode(message)
    assert pointer.pose[:3, 3] == pytest.approx([100, 200, 300])
    assert np.isnan(reference.pose[:3]).all()


def test_mocap4ros2_preset_with_only_version_1_installed_reads_it(monkeypatch):
    message = create_mocap_message("mocap4r2_msgs", "rigidbodies", "string rigid_body_name", [{"rigid_body_name": "1"}])
    monkeypatch.setattr(importlib.util, "find_spec", lambda name: name == "mocap4r2_msgs")
    tracker_input = create_mocap_input()
    assert tracker_input.message_type == "mocap4r2_msgs/msg/RigidBodies"
    assert tracker_input.decode(message)[0].pose[:3, 3] == pytest.approx([100, 200, 300])
