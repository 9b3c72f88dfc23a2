"""Run an area scan on the running nodes, and wait for its mosaic."""

import math
import time
from collections.abc import Callable
from typing import Any

from pclenav.msg import ControllerState, Mosaic

from pclenav_ros.errors import ErrorCode, PclenavError
from pclenav_ros.geometry.units import M_PER_MM
from pclenav_ros.messages import topics
from pclenav_ros.messages.decode import decode_error
from pclenav_ros.progress import ProgressCallback
from pclenav_ros.ros.client import PublisherInfo, RosClient

_DISCOVERY_TIMEOUT_S = 10.0
_CANCEL_TIMEOUT_S = 10.0
_SAVE_TIMEOUT_S = 600.0
_POLL_PERIOD_S = 0.1
_STATE_DEPTH = 4


class ScanClient:
    def __init__(self, ros: RosClient) -> None:
        self._ros = ros
        self._state: ControllerState | None = None
        self._mosaic: Mosaic | None = None  # of the scan that `run_scan` started
        self._scan_count: int | None = None
        ros.connect_action(topics.SCAN_AREA_ACTION, "ScanArea")
        for topic, callback, is_latched in (
            (topics.CONTROLLER_STATE_TOPIC, self._on_state, True),
            (topics.MOSAIC_TOPIC, self._on_mosaic, False),  # a latched one is of an earlier scan
        ):
            publisher = PublisherInfo(topics.TOPIC_TYPES[topic], is_reliable=True, is_latched=is_latched)
            ros.subscribe_topic(topic, publisher.message_type, callback, _STATE_DEPTH, publisher)

    def check_ready(self) -> None:
        """Wait for discovery. Raises STALE_INPUT without a controller or a mosaicker, and DISARMED unless armed."""
        conditions = {
            "pivot_controller": lambda: self._state is not None and self._ros.is_action_ready(topics.SCAN_AREA_ACTION),
            "mosaicker": lambda: self._has_publisher(topics.MOSAIC_TOPIC),
        }
        for node_name, is_ready in conditions.items():
            if not self._wait_until(is_ready, _DISCOVERY_TIMEOUT_S):
                raise PclenavError(
                    ErrorCode.STALE_INPUT,
                    f"No {node_name} node runs in the namespace {self._ros.namespace}; start robot.launch.py or "
                    "sim.launch.py, and check --namespace and ROS_DOMAIN_ID.",
                )
        self._ros.process_pending_messages()
        assert self._state is not None
        if self._state.state == ControllerState.STATE_DISARMED:
            raise PclenavError(
                ErrorCode.DISARMED,
                f"The controller is not armed. Align the probe with the action {topics.ALIGN_ACTION}, or the console.",
            )

    def run_scan(
        self,
        size_mm: tuple[float, float],
        pattern: str,
        on_progress: ProgressCallback,
        is_canceled: Callable[[], bool] = lambda: False,
    ) -> Any:
        """Return the action's result, also after a cancellation or a fault. Raises if the scan did not start."""
        self._ros.process_pending_messages()
        assert self._state is not None
        self._scan_count = self._state.scan_count + 1
        width_m, height_m = (length_mm * M_PER_MM for length_mm in size_mm)
        goal = self._ros.send_goal(topics.SCAN_AREA_ACTION, width=width_m, height=height_m, pattern=pattern)

        def has_ended() -> bool:
            if feedback := goal.feedback:
                on_progress(min(feedback.progress, 0.99), f"{feedback.covered_fraction:.0%} covered")
            return goal.result is not None or not self._has_publisher(topics.CONTROLLER_STATE_TOPIC)

        self._wait_until(lambda: has_ended() or is_canceled(), math.inf)
        if goal.result is None:
            goal.cancel()
            self._wait_until(has_ended, _CANCEL_TIMEOUT_S)
        if goal.result is None:
            raise PclenavError(
                ErrorCode.NODE_FAILED,
                "The controller did not report the scan's end. Check that the robot has stopped; the mosaicker saves "
                "what was scanned in the procedure's directory.",
            )
        if (error := decode_error(goal.result)) and not goal.result.duration > 0:
            raise error
        on_progress(1 if goal.result.success else 0, f"{goal.result.covered_fraction:.0%} covered")
        return goal.result

    def wait_for_mosaic(self, is_canceled: Callable[[], bool] = lambda: False) -> Mosaic:
        """Return the scan's saved mosaic, or raise the reason why there is none."""

        def has_ended() -> bool:
            is_final = self._mosaic is not None and self._mosaic.state != Mosaic.STATE_BUILDING
            return is_final or is_canceled() or not self._has_publisher(topics.MOSAIC_TOPIC)

        if self._wait_until(lambda: self._mosaic is not None, _DISCOVERY_TIMEOUT_S):
            self._wait_until(has_ended, _SAVE_TIMEOUT_S)
        if self._mosaic and self._mosaic.state == Mosaic.STATE_SAVED:
            return self._mosaic
        raise (self._mosaic and decode_error(self._mosaic)) or PclenavError(
            ErrorCode.NODE_FAILED, "The mosaicker has not saved this scan yet; see its log and `pclenav report`."
        )

    def _on_state(self, message: ControllerState) -> None:
        self._state = message

    def _on_mosaic(self, message: Mosaic) -> None:
        if message.scan_count == self._scan_count:
            self._mosaic = message

    def _has_publisher(self, topic: str) -> bool:
        return bool(self._ros.get_publishers(topic))

    def _wait_until(self, condition: Callable[[], bool], timeout_s: float) -> bool:
        deadline_s = time.monotonic() + timeout_s
        while not condition():
            if time.monotonic() > deadline_s:
                return False
            self._ros.spin_once(_POLL_PERIOD_S)
        return True
