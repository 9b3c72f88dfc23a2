"""Kills nodes while they receive, starts them again, and measures the time until they receive again."""

import time

from geometry_msgs.msg import PoseStamped
from pclenav.msg import NodeStatus
from rcl_interfaces.srv import ListParameters

from pclenav_ros.messages.topics import NODE_STATUS_TOPIC, SERVO_TOPIC


def get_node_name(executable):
    return executable.replace("sim_smarpod", "smarpod_driver")


class NodeRestarter:
    def __init__(self, client, launch_nodes, specs):
        self._client = client
        self._launch_nodes = launch_nodes
        self._nodes = {node.executable: node for node in launch_nodes(specs)}
        self._statuses = {}
        client.create_subscription(NodeStatus, NODE_STATUS_TOPIC, self._on_status, 100)
        # The driver's only input topic. It drops these commands, since it is disabled.
        publisher = client.create_publisher(PoseStamped, SERVO_TOPIC, 1)
        client.create_timer(0.02, lambda: publisher.publish(PoseStamped()))
        self._wait_until_receiving(self._nodes, 0)

    def restart_nodes(self, specs):
        """Return each node's time in seconds from the kill until it has received on its topics and answered a call."""
        for spec in specs:
            self._nodes[spec.executable].process.kill()
            self._nodes[spec.executable].process.wait()
        killed_ns = time.time_ns()
        self._nodes |= {node.executable: node for node in self._launch_nodes(specs)}
        return self._wait_until_receiving([spec.executable for spec in specs], killed_ns)

    def _wait_until_receiving(self, executables, killed_ns):
        durations_s = {}
        for executable in executables:
            node = get_node_name(executable)
            self._client.wait_until(lambda: self._has_received_topics(executable, killed_ns), 60)  # noqa: B023
            self._call_until_answered(f"{node}/list_parameters")
            durations_s[executable] = (time.time_ns() - killed_ns) / 1e9
        return durations_s

    def _has_received_topics(self, executable, killed_ns):
        """Return whether a status since the kill shows messages on some input, and no input that has timed out."""
        self._nodes[executable].check_running()
        status = self._statuses.get(get_node_name(executable))
        if not status or status.header.stamp.sec * 10**9 + status.header.stamp.nanosec < killed_ns:
            return False
        if executable in ("recorder", "sim_surgeon", "mosaicker"):  # these report no input topic
            return True
        return any(item.rate > 0 for item in status.inputs) and not any(item.timed_out for item in status.inputs)

    def _call_until_answered(self, service):
        """Repeat the request, since one that precedes the discovery of the new server is lost."""
        service_client = self._client.create_client(ListParameters, service)
        futures = []
        timer = self._client.create_timer(
            0.1, lambda: futures.append(service_client.call_async(ListParameters.Request()))
        )
        self._client.wait_until(lambda: any(future.done() for future in futures), 60)
        self._client.destroy_timer(timer)
        self._client.destroy_client(service_client)

    def _on_status(self, status):
        self._statuses[status.node] = status
