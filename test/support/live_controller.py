"""A client of a running pivot_controller: it arms the node, and observes its state and the simulator's ground truth."""

import math
from typing import NamedTuple

from diagnostic_msgs.msg import DiagnosticArray
from pclenav.msg import SimTruth, TiltError
from std_srvs.srv import SetBool

from pclenav_ros.messages.decode import stamp_to_seconds

FINAL_STATES = ("aligned", "unverified", "disarmed")


class ControllerStatus(NamedTuple):
    stamp_s: float
    state: str
    message: str


class LiveController:
    def __init__(self, client, namespace=""):
        self._client = client
        self._arm_service = f"{namespace}/pivot_controller/arm"
        self._statuses = []
        self.armed_s = math.inf  # when the response to the last arming request arrived
        self.tilts = client.collect_messages(TiltError, f"{namespace}/pcle/tilt")
        self.truths = client.collect_messages(SimTruth, f"{namespace}/sim/probe_truth")
        client.create_subscription(DiagnosticArray, "/diagnostics", self._on_diagnostics, 50)
        client.connect_service(SetBool, self._arm_service)

    def get_time_s(self):
        return self._client.get_clock().now().nanoseconds * 1e-9

    def wait_for_inputs(self, tilt_count=12):
        """Wait for the node's diagnostics, and then for `tilt_count` tilts and a ground truth with later stamps."""
        self._client.wait_until(lambda: self._statuses)
        start_s = self.get_time_s()
        self._client.wait_until(lambda: len(select_messages_since(self.tilts[-tilt_count:], start_s)) == tilt_count)
        self.wait_for_truth()

    def request_arming(self):
        response = self._client.call_service(SetBool, self._arm_service, data=True)
        self.armed_s = self.get_time_s()
        return response

    def arm_controller(self):
        response = self.request_arming()
        assert response.success, response.message

    def disarm_controller(self):
        assert self._client.call_service(SetBool, self._arm_service, data=False).success

    def find_final_status(self):
        """Return the first status since arming whose state is in FINAL_STATES, or None."""
        statuses = (status for status in self._statuses if status.stamp_s >= self.armed_s)
        return next((status for status in statuses if status.state in FINAL_STATES), None)

    def wait_until_aligned(self, timeout_s=30):
        """Fail with the controller's message as soon as it is disarmed or unverified."""
        self._client.wait_until(self.find_final_status, timeout_s)
        status = self.find_final_status()
        assert status.state == "aligned", status.message

    def wait_for_truth(self, video_delay_s=0.0):
        """Return the ground truth of an image that is exposed after this call."""
        min_stamp_s = self.get_time_s() + video_delay_s
        self._client.wait_until(lambda: select_messages_since(self.truths[-1:], min_stamp_s))
        return self.truths[-1]

    def _on_diagnostics(self, message):
        for status in message.status:
            if status.name.endswith("/pivot_controller"):
                state = next(pair.value for pair in status.values if pair.key == "state")
                self._statuses.append(ControllerStatus(stamp_to_seconds(message.header.stamp), state, status.message))


def select_messages_since(messages, min_stamp_s):
    return [message for message in messages if stamp_to_seconds(message.header.stamp) >= min_stamp_s]
