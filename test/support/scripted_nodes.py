"""The nodes' side of the console: scripted messages and responses behind the interface of RosClient."""

import queue
import time
from concurrent.futures import Future
from types import SimpleNamespace

import numpy as np
from geometry_msgs.msg import PoseStamped
from pclenav import msg

from pclenav_ros.messages import topics
from pclenav_ros.ros.convert import message_factory
from pclenav_ros.tilt.estimate import TiltEstimate

STREAM_PERIOD_S = 0.08
STROKE_MM = [[-40, -85, 30], [0, -95, 30], [40, -85, 30], [15, -100, -10]]


class ScriptedGoal:
    def __init__(self, action, fields):
        self.action = action
        self.fields = fields
        self.feedback = None
        self.result = None
        self.is_canceled = False

    def cancel(self):
        self.is_canceled = True


class ScriptedNodes:
    """A test changes the attributes from its own thread. The server's thread delivers the messages."""

    namespace = "/"

    def __init__(self, case_sha256, procedure):
        self._callbacks = {}
        self._queue = queue.SimpleQueue()
        self._case_fields = {"case_sha256": case_sha256, "procedure": procedure}
        self._streamed_s = 0.0
        self._rng = np.random.default_rng(0)
        self._session_id = time.time_ns()
        self.image = self._rng.integers(0, 255, (160, 160), np.uint8)
        self.restore_defaults()

    def restore_defaults(self):
        """Script a homed robot at rest, and an accepted registration."""
        self.requests = []  # (service, fields)
        self.responses = {}  # by service: (success, message), or None for no response
        self.goals = []
        self.silent_nodes = set()
        self.warnings = {}  # by node
        self.tip_mm = [0.0, -40.0, 0.0]
        self.structure_distance_mm = 12.0
        self.has_tip_at_each_poll = False
        self.publish_registration("navigate")
        self.publish_verification(passed=True, age=125.0)
        self.publish_robot_state("DISABLED")
        self.publish_tools("pointer")

    def list_services(self):
        return [service for service, _ in self.requests]

    def publish_message(self, topic, message):
        self._queue.put((topic, message))

    def publish_registration(self, state):
        fields = {"landmark_names": ["nasion", "nose_tip", "left_canthus", "right_canthus"], "strokes": 1}
        message = msg.Registration(state=state, instruction=f"Step {state}.", error_bounds=[0.0016], **fields)
        for name, value in self._case_fields.items():
            setattr(message, name, value)
        self.publish_message(topics.REGISTRATION_TOPIC, message)

    def publish_verification(self, **fields):
        points = message_factory.make_points(np.array(STROKE_MM, float))
        self.publish_message(topics.VERIFICATION_TOPIC, msg.Verification(suggested_points=points, **fields))

    def publish_tools(self, selected):
        tools = [msg.Tool(name=name) for name in ("pointer", "drill")]
        self.publish_message(topics.TOOLS_TOPIC, msg.Tools(tools=tools, selected=selected))

    def publish_robot_state(self, state, **controller_fields):
        self._session_id += 1 if state == "ENABLED" or not self.requests else 0
        driver = msg.DriverState(state=state, is_homed=True, rig="simulation", session_id=self._session_id)
        controller_state = "aligned" if state == "ENABLED" else "disarmed"
        controller = msg.ControllerState(state=controller_state, field_radius=1.2e-4, **controller_fields)
        self.publish_message(topics.DRIVER_STATE_TOPIC, driver)
        self.publish_message(topics.CONTROLLER_STATE_TOPIC, controller)

    def _make_tip_messages(self, header):
        fields = {"header": header, "position": message_factory.make_points(np.array([self.tip_mm]))[0]}
        proximity = msg.Proximity(
            tool="pointer",
            direction=message_factory.make_vector([0.0, 0.94, 0.34]),
            structure_names=["carotid"],
            distances=[self.structure_distance_mm / 1000],
            warnings=[self.structure_distance_mm < 3.6],
            trajectory_names=["approach"],
            lateral_distances=[0.0012],
            angles=[0.07],
            remaining_depths=[0.025],
            **fields,
        )
        tip = msg.NavigatedTip(error_bound=0.0016, **fields)
        return [(topics.NAVIGATED_TIP_TOPIC, tip), (topics.PROXIMITY_TOPIC, proximity)]

    def _publish_streams(self):
        header = message_factory.make_header("", time.time_ns())
        self.image[0, :8] = self._rng.integers(0, 255, 8)
        tilt = TiltEstimate(np.array([0.6, -0.4, 30.0]) + self._rng.normal(0, 0.1, 3), np.full(3, 0.2))
        tracking = msg.Tracking(tools=["pointer", "reference", "probe"], visible=3 * [True], lost_samples=3 * [0])
        messages_by_node = {
            "navigation": [(topics.TRACKING_TOPIC, tracking), *self._make_tip_messages(header)],
            "sim_microscope": [(topics.IMAGE_TOPIC, message_factory.make_image(self.image, header))],
            "tilt_estimator": [(topics.TILT_TOPIC, message_factory.make_tilt_error(tilt, header))],
            "smarpod_driver": [(topics.MEASURED_POSE_TOPIC, PoseStamped())],
        }
        for node, messages in messages_by_node.items():
            if node in self.silent_nodes:
                continue
            status = msg.NodeStatus(node=node, state="running", inputs=[msg.InputStatus(topic="/input", rate=12.0)])
            if warning := self.warnings.get(node):
                status.level = status.LEVEL_WARN
                status.code = "no_field"
                status.text = f"running: no_field: {warning}"
            for topic, message in [*messages, (topics.NODE_STATUS_TOPIC, status)]:
                self.publish_message(topic, message)

    # The interface of RosClient

    def get_time_s(self):
        return time.time()

    def get_publishers(self, topic):
        return []

    def subscribe_topic(self, topic, message_type, callback, *qos_arguments):
        self._callbacks[topic] = callback

    def subscribe_images(self, callback, topic):
        self._callbacks[topic] = callback

    def connect_service(self, name, interface_type):
        pass

    connect_action = connect_service

    def is_action_ready(self, action):
        return True

    def send_goal(self, action, **fields):
        self.goals.append(ScriptedGoal(action, fields))
        return self.goals[-1]

    def call_service(self, service, **fields):
        self.requests.append((service, fields))
        future = Future()
        if response := self.responses.get(service, (True, "done")):
            future.set_result(SimpleNamespace(success=response[0], message=response[1]))
        return future

    def process_pending_messages(self):
        if time.monotonic() - self._streamed_s >= STREAM_PERIOD_S:
            self._streamed_s = time.monotonic()
            self._publish_streams()
        elif self.has_tip_at_each_poll:
            for topic, message in self._make_tip_messages(message_factory.make_header("", time.time_ns())):
                self.publish_message(topic, message)
        while not self._queue.empty():
            topic, message = self._queue.get()
            self._callbacks[topic](message)
