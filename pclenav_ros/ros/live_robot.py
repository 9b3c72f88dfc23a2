"""A short-lived client that gives the commissioning procedures a live robot and its frames."""

import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any

from pclenav_ros.commissioning.session import RobotSession, RobotTask
from pclenav_ros.control.config import ControllerConfig
from pclenav_ros.control.states import ControlOutput
from pclenav_ros.errors import ErrorCode, PclenavError
from pclenav_ros.formats.raw_frames import RawFrameReader
from pclenav_ros.geometry.transforms import Array
from pclenav_ros.messages.decode import estimate_image_tilt, stamp_to_seconds
from pclenav_ros.messages.topics import TILT_TOPIC
from pclenav_ros.robot.config import RobotState
from pclenav_ros.robot.safety_monitor import WorkspaceLimits
from pclenav_ros.ros.driver_client import DriverClient
from pclenav_ros.ros.image_subscriber import ImageSubscriber
from pclenav_ros.ros.node import PclenavNode, create_node_context
from pclenav_ros.ros.tilt_subscriber import TiltSubscriber
from pclenav_ros.tilt.estimate import TiltEstimate

_DISCOVERY_TIMEOUT_S = 10.0
_SPIN_TIMEOUT_S = 0.02
_QUEUE_DRAIN_S = 0.3  # for the messages that arrived while the node was not spinning


class LiveRobot:
    """A RobotLink. Its frames are the estimator's or, with `image_topic`, raw frames without a tilt."""

    workspace: WorkspaceLimits  # of the open session

    def __init__(self, node: PclenavNode, ros_executor: Any, config: ControllerConfig, image_topic: str | None) -> None:
        self.executor = ThreadPoolExecutor(1)
        self._node = node
        self._ros_executor = ros_executor
        self._config = config
        self._task: RobotTask | None = None
        self._driver = DriverClient(node, self._on_pose)
        self._frame_error: PclenavError | None = PclenavError(
            ErrorCode.STALE_INPUT,
            f"No frame arrived on {image_topic or TILT_TOPIC}. Start robot.launch.py and the video.",
        )
        self._raw_frame_reader = RawFrameReader()
        self._tilts = None if image_topic else TiltSubscriber(node, self._on_estimate)
        if image_topic:
            ImageSubscriber(node, self._on_image, image_topic)

    @property
    def model_sha256(self) -> str:
        return self._tilts.model_sha256 if self._tilts else ""

    @property
    def now_s(self) -> float:
        return self._node.get_time_s()

    def wait_for_robot(self) -> RobotState:
        """Return the driver's state once there is a driver and a valid frame."""
        deadline_s = time.monotonic() + _DISCOVERY_TIMEOUT_S
        while time.monotonic() < deadline_s:
            self._ros_executor.spin_once(timeout_sec=_SPIN_TIMEOUT_S)
            with suppress(PclenavError):
                if not self._frame_error and (self.model_sha256 or not self._tilts):
                    return self._driver.get_robot_state()
        robot = self._driver.get_robot_state()
        if self._frame_error:
            raise self._frame_error
        return robot

    @contextmanager
    def open_session(self) -> Iterator[RobotSession]:
        """Enable the driver for the duration of the block."""
        deadline_s = time.monotonic() + _QUEUE_DRAIN_S
        while time.monotonic() < deadline_s:
            self._ros_executor.spin_once(timeout_sec=_SPIN_TIMEOUT_S)
        enabling = self._ros_executor.create_task(self._driver.acquire_control())
        try:
            while not enabling.done():
                self._ros_executor.spin_once(timeout_sec=_SPIN_TIMEOUT_S)
            self.workspace = enabling.result()
            yield RobotSession(self, self._config)
        finally:
            self._task = None
            if disabling := self._driver.release_control():
                self._ros_executor.spin_until_future_complete(disabling, timeout_sec=1.0)

    def run_cycle(self, task: RobotTask) -> ControlOutput:
        self._task = task
        self._ros_executor.spin_once(timeout_sec=_SPIN_TIMEOUT_S)
        self._driver.check_enabled()
        output = task.compute_output(self.now_s)
        self._driver.send_setpoint(output.setpoint)
        return output

    def _on_pose(self, pose: Array, stamp_s: float) -> None:
        if self._task:
            self._task.on_pose(pose, stamp_s)

    def _on_image(self, image: Any) -> bool:
        self._on_estimate(
            estimate_image_tilt(self._raw_frame_reader.read_frame, image), stamp_to_seconds(image.header.stamp)
        )
        return self._frame_error is None

    def _on_estimate(self, estimate: TiltEstimate, stamp_s: float) -> None:
        self._frame_error = estimate.error
        if estimate.valid and estimate.fov_image is None:
            self._frame_error = PclenavError(
                ErrorCode.STALE_INPUT, "The tilts arrive without pcle/field. Publish both."
            )
        if self._task:
            self._task.on_frame(estimate, stamp_s, self.now_s)


@contextmanager
def connect_to_robot(namespace: str, config: ControllerConfig, image_topic: str | None = None) -> Iterator[LiveRobot]:
    # The node does not spin during a prompt, so its diagnostics would report false topic timeouts.
    create_node = partial(PclenavNode, "operator", namespace, publish_diagnostics=False)
    with create_node_context(create_node) as (node, ros_executor):
        robot = LiveRobot(node, ros_executor, config, image_topic)
        with robot.executor:
            yield robot
