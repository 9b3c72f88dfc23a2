"""A simulated surgeon who operates a live navigation node through one of the tracker drivers."""

from collections import deque

import numpy as np
from patient_fixture import TIP_MM, PatientFixture
from pclenav.msg import Registration
from pclenav.srv import Step
from sensor_msgs.msg import Joy
from std_srvs.srv import Trigger
from tracker_drivers import DRIVERS, TopicDriver

from pclenav_ros.bringup import node_specs
from pclenav_ros.bringup.node_specs import NodeSpec
from pclenav_ros.messages.decode import decode_image_from_patient_mm
from pclenav_ros.navigation.commands import SERVICES
from pclenav_ros.paths import get_shipped_case_path
from pclenav_ros.ros.qos import LATCHED_QOS

_MAX_COMMAND_ATTEMPTS = 150


def make_navigation_specs(preset="", **parameters):
    """Return the navigation node's spec, followed by those of the preset's other nodes. None unsets a parameter."""
    navigation, *other_specs = node_specs.make_navigation_specs(get_shipped_case_path(), preset)
    values = {"pointer_tip_mm": TIP_MM, "hands_free": False, **navigation.overrides, **parameters}
    overrides = {name: value for name, value in values.items() if value is not None}
    return [NodeSpec("navigation", navigation.params_files, overrides), *other_specs]


class LiveSurgeon(PatientFixture):
    """With `hide_tools`, each tool is hidden in a fifth of its samples."""

    def __init__(self, client, case, driver_name=None, rate_hz=100, hide_tools=False):
        super().__init__(case)
        self.client = client
        self._rate_hz = rate_hz
        self._hide_tools = hide_tools
        self._sample_count = 0
        self._path_start_count = 0
        if driver_name:
            self.driver = DRIVERS[driver_name].create_driver(client)
        else:
            self.driver = TopicDriver(client, ["pointer/measured_cp", "reference/measured_cp"], "zeros")
        self.path_mm = deque([self.landmarks["nasion"]])  # the tip stays at the last position
        self.reference_offset = np.eye(4)  # of a reference marker that has slipped
        self.registrations = client.collect_messages(Registration, "navigation/registration", LATCHED_QOS)
        self.timer = client.create_timer(1 / rate_hz, self._publish_sample)
        for command, takes_name in SERVICES.items():
            client.connect_service(Step if takes_name else Trigger, f"navigation/{command}")

    def _publish_sample(self):
        self._sample_count += 1
        tip_mm = self.path_mm.popleft() if len(self.path_mm) > 1 else self.path_mm[0]
        pointer, reference = self.compute_poses(tip_mm, self._sample_count / self._rate_hz)
        path_index = self._sample_count - self._path_start_count
        visibility = [not self._hide_tools or (path_index + phase) % 5 > 0 for phase in (0, 2)]
        self.driver.send_poses([pointer, reference @ self.reference_offset], visibility)

    def execute_command(self, command, name=""):
        fields = {"name": name} if SERVICES[command] else {}
        return self.client.call_service(Step if fields else Trigger, f"navigation/{command}", **fields)

    def retry_until_success(self, command, name=""):
        """Repeat the command while the node is starting, solving or stalled, and return the response."""
        for _ in range(_MAX_COMMAND_ATTEMPTS):
            response = self.execute_command(command, name)
            if response.success:
                break
            self.client.spin_for(0.1)
        assert response.success, response.message
        return response

    def move_tip(self, positions_mm):
        self.path_mm = deque([*positions_mm, positions_mm[-1]])
        self._path_start_count = self._sample_count
        self.client.wait_until(lambda: len(self.path_mm) == 1)

    def hold_tip(self, position_mm):
        self.move_tip([position_mm] * round(0.35 * self._rate_hz))

    def capture_landmark(self, name):
        self.hold_tip(self.landmarks[name])
        self.retry_until_success("capture_landmark", name)

    def trace_stroke(self, stroke):
        """Trace every third point of `stroke`."""
        positions_mm = stroke[::3]
        self.move_tip([positions_mm[0]] * 6)
        self.retry_until_success("start_trace")
        self.move_tip([*positions_mm, *[positions_mm[-1]] * 6])
        self.retry_until_success("stop_trace")

    def capture_patient(self):
        for name in self.landmarks:
            self.capture_landmark(name)
        for stroke in self.strokes:
            self.trace_stroke(stroke)

    def verify_accuracy(self):
        """Draw the verification stroke, and return the response to its end."""
        positions_mm = self.verification_stroke[::3]
        self.move_tip([positions_mm[0]] * 6)
        self.retry_until_success("start_check")
        self.move_tip([*positions_mm, *[positions_mm[-1]] * 6])
        return self.execute_command("stop_check")

    def accept_registration(self):
        """Verify and accept the registration, and return `image_from_patient`."""
        response = self.verify_accuracy()
        assert response.success, response.message
        self.move_tip([self.verification_point] * 6)
        self.retry_until_success("accept")
        self.wait_for_state("navigate")
        return decode_image_from_patient_mm(self.registrations[-1])

    def wait_for_state(self, state, timeout_s=60):
        self.client.wait_until(lambda: self.registrations and self.registrations[-1].state == state, timeout_s)

    def tap_pedal(self, pedal_publisher):
        """Deliver a press and its release together, as after a stall of the node. Only their stamps show a tap."""
        messages = []
        for value in (1, 0):
            messages.append(Joy(header=self.client.make_header(""), buttons=[value]))
            self.client.spin_for(0.05)
        for message in messages:
            pedal_publisher.publish(message)
