import time

import rclpy
from diagnostic_msgs.msg import DiagnosticArray
from rclpy.executors import SingleThreadedExecutor
from rclpy.node import Node
from rclpy.signals import SignalHandlerOptions
from std_msgs.msg import Header


class Client(Node):
    """The test's own node, with blocking helpers."""

    def __init__(self):
        rclpy.init(args=[], signal_handler_options=SignalHandlerOptions.NO)
        super().__init__("test_client")
        self._test_executor = SingleThreadedExecutor()
        self._test_executor.add_node(self)
        self._service_clients = {}
        self._is_discovered = False

    def close(self):
        self.destroy_node()
        rclpy.try_shutdown()

    def make_header(self, frame_id):
        return Header(stamp=self.get_clock().now().to_msg(), frame_id=frame_id)

    def collect_messages(self, message_type, topic, qos=100):
        messages = []
        self.create_subscription(message_type, topic, messages.append, qos)
        return messages

    def collect_diagnostics(self, node):
        """Return a dict that is updated with the node's latest diagnostic values and its "message"."""
        values = {}

        def on_diagnostics(message):
            for status in message.status:
                if status.name.endswith(f"/{node}"):
                    values.update({pair.key: pair.value for pair in status.values}, message=status.message)

        self.create_subscription(DiagnosticArray, "/diagnostics", on_diagnostics, 50)
        return values

    def wait_until(self, condition, timeout_s=60):
        deadline_s = time.monotonic() + timeout_s
        while not condition():
            assert time.monotonic() < deadline_s, "timed out"
            self.spin_once(0.02)

    def spin_once(self, timeout_s):
        self._test_executor.spin_once(timeout_sec=timeout_s)

    def spin_for(self, duration_s):
        end_s = time.monotonic() + duration_s
        self.wait_until(lambda: time.monotonic() > end_s)

    def connect_service(self, service_type, name):
        """Create the service client early, so that many services share one wait for discovery."""
        if name not in self._service_clients:
            self._service_clients[name] = self.create_client(service_type, name)
            self._is_discovered = False

    def reset_service_discovery(self):
        """Wait for discovery again in the next call, as is needed after a server's restart."""
        self._is_discovered = False

    def call_service(self, service_type, name, /, **fields):
        self.connect_service(service_type, name)
        if not self._is_discovered:
            self.wait_until(self._service_clients[name].service_is_ready)
            self.spin_for(0.3)  # the server must also discover this client
            self._is_discovered = True
        self.wait_until(self._service_clients[name].service_is_ready)
        future = self._service_clients[name].call_async(service_type.Request(**fields))
        self.wait_until(future.done)
        return future.result()
