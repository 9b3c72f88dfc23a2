"""Runs each launch file under launch_testing, with and without a namespace: launch_test test/launch/launch_files.py"""

import atexit
import os
import sys
import tempfile
import unittest
from contextlib import ExitStack
from itertools import product
from pathlib import Path

TEST_DIRECTORY = Path(__file__).resolve().parents[1]
sys.path.insert(0, str(TEST_DIRECTORY / "support"))

import launch_testing  # noqa: E402
from client import Client  # noqa: E402
from doubles.ecm_server import EcmServer  # noqa: E402
from launch.actions import IncludeLaunchDescription  # noqa: E402
from launch_plans import LAUNCH_NAMES, get_launch_path, plan_launch_file  # noqa: E402
from launch_testing.actions import ReadyToTest  # noqa: E402
from node_restarts import get_node_name  # noqa: E402
from robot_specs import PROBE, make_ecm_parameters  # noqa: E402

from launch import LaunchDescription  # noqa: E402
from pclenav_ros.bringup.processes import use_private_domain  # noqa: E402
from pclenav_ros.messages import topics  # noqa: E402
from pclenav_ros.paths import RECORDS_VARIABLE, get_shipped_case_path  # noqa: E402
from pclenav_ros.ros.convert import import_message_type  # noqa: E402
from pclenav_ros.ros.qos import make_sensor_qos, make_transient_local_qos  # noqa: E402

OUTPUT_TOPICS = {
    "sim": (topics.TILT_TOPIC, topics.TRACKING_TOPIC, topics.ESTIMATE_TOPIC),
    "robot": (topics.MEASURED_POSE_TOPIC,),
    "navigation": (topics.TRACKING_TOPIC,),
    "replay": (topics.TILT_TOPIC, topics.TRACKING_TOPIC),
}

resources = ExitStack()
atexit.register(resources.close)
resources.enter_context(use_private_domain())
os.environ[RECORDS_VARIABLE] = resources.enter_context(tempfile.TemporaryDirectory())
parameter_path = Path(os.environ[RECORDS_VARIABLE], "parameters.yaml")
parameter_path.write_text("/**/viewers:\n  ros__parameters:\n    igtl_port: 0\n")


def make_launch_arguments(name):
    case_argument = {"case": str(get_shipped_case_path())}
    if name == "robot":
        ecm = EcmServer(is_homed=True)
        resources.callback(ecm.shutdown)
        return PROBE | make_ecm_parameters(ecm)
    if name == "replay":
        return case_argument | {"bag": str(TEST_DIRECTORY / "data" / "demo.mcap"), "loop": "true"}
    return case_argument


@launch_testing.parametrize("name, namespace", product(LAUNCH_NAMES, ("", "rig")))
def generate_test_description(name, namespace):
    arguments = make_launch_arguments(name) | {"namespace": namespace, "params_file": str(parameter_path)}
    launch_file = IncludeLaunchDescription(str(get_launch_path(name)), launch_arguments=arguments.items())
    return LaunchDescription([launch_file, ReadyToTest()]), {"arguments": arguments}


class TestRunningLaunch(unittest.TestCase):
    def test_launch_starts_planned_nodes_and_publishes_outputs(self, name, namespace, arguments):
        client = Client()
        self.addCleanup(client.close)

        def collect_messages(topic, qos):
            message_type = import_message_type(topics.TOPIC_TYPES[topic])
            return client.collect_messages(message_type, f"/{namespace}/{topic}".replace("//", "/"), qos)

        statuses = collect_messages(topics.NODE_STATUS_TOPIC, make_transient_local_qos(100))
        outputs = [collect_messages(topic, make_sensor_qos()) for topic in OUTPUT_TOPICS[name]]
        executables = {spec.executable for spec in plan_launch_file(name, **arguments).specs}
        expected_nodes = {get_node_name(executable) for executable in executables}
        client.wait_until(lambda: all(outputs) and len({status.node for status in statuses}) >= len(expected_nodes))
        self.assertEqual({status.node for status in statuses}, expected_nodes)


@launch_testing.post_shutdown_test()
class TestShutdown(unittest.TestCase):
    def test_nodes_exit_with_status_0(self, proc_info):
        launch_testing.asserts.assertExitCodes(proc_info)
