"""Real nodes in separate processes, on loopback and in a private domain."""

import importlib.util
import os
from contextlib import ExitStack

import pytest
from doubles.ecm_server import EcmServer

from pclenav_ros.bringup.processes import start_nodes, use_private_domain


def pytest_collect_file():
    if not importlib.util.find_spec("rclpy"):
        if os.environ.get("PCLENAV_REQUIRE_ROS"):
            pytest.exit("rclpy is missing, and PCLENAV_REQUIRE_ROS is set", returncode=1)
        pytest.skip("the ROS tests did not run: rclpy is missing")


@pytest.fixture
def launch_nodes(monkeypatch):
    """Return a function that starts nodes, which are stopped after the test."""
    monkeypatch.setenv("ROS_PYTHON_CHECK_FIELDS", "1")
    with ExitStack() as stack:
        stack.enter_context(use_private_domain())
        yield lambda specs, *arguments: stack.enter_context(start_nodes(specs, arguments))


@pytest.fixture
def ecm():
    server = EcmServer(is_homed=True)
    yield server
    server.shutdown()


@pytest.fixture
def client(launch_nodes):
    from client import Client

    client = Client()
    yield client
    client.close()
