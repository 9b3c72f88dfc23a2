"""Run nodes as child processes in a private DDS domain, without the launch package."""

import importlib.util
import json
import os
import random
import signal
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from pclenav_ros.bringup.node_specs import NodeSpec
from pclenav_ros.errors import ErrorCode, PclenavError

PARENT_VARIABLE = "PCLENAV_PARENT_PID"  # if set, a node exits when that process is no longer its parent
_DOMAIN_IDS = range(30, 100)  # above the commonly used IDs, with ports below Linux's ephemeral ports
_SHUTDOWN_TIMEOUT_S = 3.0


def find_missing_ros_package() -> str | None:
    """Return the first package that the nodes need and this interpreter lacks."""
    return next((name for name in ("rclpy", "pclenav", "tf2_msgs") if not importlib.util.find_spec(name)), None)


def require_ros() -> None:
    if missing := find_missing_ros_package():
        raise PclenavError(
            ErrorCode.ROS_MISSING, f"{sys.executable} cannot import {missing}; run the command through ./run."
        )


@contextmanager
def use_private_domain() -> Iterator[None]:
    """Restrict this process and its children to loopback, in a DDS domain that no other process uses."""
    previous_environment = dict(os.environ)
    with socket.socket(socket.AF_UNIX) as lock, tempfile.TemporaryDirectory(prefix="pclenav-") as log_directory:
        domain_id = _reserve_domain(lock)
        for name in ("ROS_STATIC_PEERS", "ROS_DISCOVERY_SERVER"):
            os.environ.pop(name, None)
        os.environ.update(
            ROS_DOMAIN_ID=str(domain_id), ROS_AUTOMATIC_DISCOVERY_RANGE="LOCALHOST", ROS_LOG_DIR=log_directory
        )
        try:
            yield
        finally:
            os.environ.clear()
            os.environ.update(previous_environment)


def _reserve_domain(lock: socket.socket) -> int:
    """Return an unused domain ID, and bind `lock` to its abstract socket name, which is released when it closes."""
    for domain_id in random.sample(_DOMAIN_IDS, len(_DOMAIN_IDS)):
        with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as test_socket, suppress(OSError):
            test_socket.bind(("127.0.0.1", 7410 + 250 * domain_id))  # the first participant's port (RTPS 9.6.1)
            lock.bind(f"\0pclenav-domain-{domain_id}")
            return domain_id
    raise PclenavError(
        ErrorCode.DEMO_FAILED, f"DDS domains {_DOMAIN_IDS[0]} to {_DOMAIN_IDS[-1]} are all in use; free one."
    )


class NodeProcess:
    def __init__(self, spec: NodeSpec, ros_arguments: Sequence[str]) -> None:
        self.executable = spec.executable
        command = [sys.executable, "-m", "pclenav_ros.nodes", spec.executable, "--ros-args", *ros_arguments]
        for file in spec.params_files:
            command += ["--params-file", str(file)]
        for name, value in spec.overrides.items():
            command += ["--param", f"{name}:={json.dumps(value, ensure_ascii=False)}"]
        descriptor, log_name = tempfile.mkstemp(prefix=f"pclenav-{spec.executable}-", suffix=".log")
        self.log_path = Path(log_name)
        # A new session keeps the terminal's SIGINT from the child. PARENT_VARIABLE makes it exit if this process dies.
        self.process = subprocess.Popen(
            command,
            stdin=subprocess.DEVNULL,
            stdout=descriptor,
            stderr=descriptor,
            env={**os.environ, PARENT_VARIABLE: str(os.getpid())},
            start_new_session=True,
        )
        os.close(descriptor)

    def check_running(self) -> None:
        if (status := self.process.poll()) is not None:
            last_log_line = (self.log_path.read_text(errors="replace").strip().splitlines() or ["no message"])[-1]
            raise PclenavError(
                ErrorCode.NODE_FAILED, f"{self.executable} exited with status {status} ({last_log_line})"
            )


@contextmanager
def start_nodes(specs: Sequence[NodeSpec], ros_arguments: Sequence[str] = ()) -> Iterator[list[NodeProcess]]:
    """Start the nodes. On exit, terminate them, and kill those that exceed the shutdown timeout."""
    nodes: list[NodeProcess] = []
    try:
        for spec in specs:
            nodes.append(NodeProcess(spec, ros_arguments))
        yield nodes
    finally:
        previous_handler = signal.signal(signal.SIGINT, signal.SIG_IGN)
        for node in nodes:
            node.process.terminate()
        deadline_s = time.monotonic() + _SHUTDOWN_TIMEOUT_S
        for node in nodes:
            with suppress(subprocess.TimeoutExpired):
                node.process.wait(max(0.0, deadline_s - time.monotonic()))
            node.process.kill()
            node.process.wait()
            node.log_path.unlink()
        signal.signal(signal.SIGINT, previous_handler)
