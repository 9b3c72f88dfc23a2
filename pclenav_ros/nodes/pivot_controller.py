"""The alignment controller's node: it subscribes to pcle/tilt and pcle/field, and publishes smarpod/servo_cp."""

import math
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from pathlib import Path

from geometry_msgs.msg import PointStamped
from pclenav.action import Align, MoveTip, ScanArea
from pclenav.msg import TiltError
from pydantic import Field
from rclpy.callback_groups import ReentrantCallbackGroup
from rclpy.task import Future
from std_srvs.srv import SetBool

from pclenav_ros.commissioning.record import CommissioningRecord
from pclenav_ros.config import Vector
from pclenav_ros.control.config import ControllerConfig
from pclenav_ros.control.rig_response import RigResponse
from pclenav_ros.control.runner import start_controller
from pclenav_ros.control.states import ControllerState
from pclenav_ros.errors import ErrorCode, PclenavError
from pclenav_ros.formats.json_record import read_record
from pclenav_ros.geometry.transforms import Array
from pclenav_ros.messages.decode import stamp_to_seconds
from pclenav_ros.messages.topics import (
    ALIGN_ACTION,
    ARM_SERVICE,
    ESTIMATE_TOPIC,
    MOVE_TIP_ACTION,
    PROBE_TIP_TOPIC,
    SCAN_AREA_ACTION,
    TIP_GOAL_TOPIC,
)
from pclenav_ros.robot.config import RobotState
from pclenav_ros.robot.probe_geometry import ProbeMount
from pclenav_ros.robot.smarpod.interface import SIMULATED_RIG
from pclenav_ros.ros.controller_actions import AlignTask, MoveTipTask, ScanAreaTask
from pclenav_ros.ros.controller_arming import Arming, make_estimate_message
from pclenav_ros.ros.controller_state import ControllerStatePublisher
from pclenav_ros.ros.driver_client import DriverClient
from pclenav_ros.ros.goal_server import GoalServer
from pclenav_ros.ros.node import JournalPublisher, PclenavNode
from pclenav_ros.ros.qos import make_sensor_qos
from pclenav_ros.ros.tilt_subscriber import TiltSubscriber
from pclenav_ros.tilt.estimate import TiltEstimate
from pclenav_ros.timestamps import check_timestamp_age

_WATCHDOG_PERIOD_S = 0.05
_REPORT_PERIOD_S = 0.1
_CALIBRATION_POLL_PERIOD_S = 1.0
_JOURNAL_PERIOD_S = 0.2


class PivotControllerParameters(ControllerConfig):
    commissioning: Path | None = Field(None, description="The record from `pclenav commission`; read at each arming.")
    image_right: Vector | None = Field(None, description="In simulation without a record: the image's right.")
    image_mirrored: bool = Field(False, description="In simulation without a record: whether the image is mirrored.")


class PivotControllerNode(PclenavNode):
    def __init__(self) -> None:
        super().__init__("pivot_controller")
        self._config = self.load_parameters(PivotControllerParameters)
        self._check_executor = ThreadPoolExecutor(1)
        self.arming: Arming | None = None
        self._pending_arming: Future | None = None  # resolves to the Arming, or to the error that prevented it
        self._pending_disarm_cause: PclenavError | None = None  # of a request to disarm during a pending arming
        self._last_cycle_s = -math.inf
        self._last_report_s = -math.inf
        self._last_tilt_stamp_s = -math.inf
        self._estimate_values: dict[str, float] = {}
        self._driver = DriverClient(self, self._on_pose)
        self._tilt_subscriber = TiltSubscriber(self, self._on_estimate)
        self._state_publisher = ControllerStatePublisher(self)
        self._tip_publisher = self.create_publisher(PointStamped, PROBE_TIP_TOPIC, 10)
        self._estimate_publisher = self.create_publisher(TiltError, ESTIMATE_TOPIC, 10)
        self.create_monitored_subscription(
            PointStamped, TIP_GOAL_TOPIC, self._on_goal, make_sensor_qos(), expected=False
        )
        # A reentrant group lets the driver's response, and a request to disarm, arrive while `_on_arm` awaits.
        self.create_service(SetBool, ARM_SERVICE, self._on_arm, callback_group=ReentrantCallbackGroup())
        self._goals: GoalServer = GoalServer(self, lambda: self._state_publisher.set_action(self._goals.active_action))
        self._goals.add_action(Align, ALIGN_ACTION, partial(AlignTask, self, self))
        self._goals.add_action(MoveTip, MOVE_TIP_ACTION, lambda goal: MoveTipTask(self._get_arming(), goal))
        self._goals.add_action(ScanArea, SCAN_AREA_ACTION, lambda goal: ScanAreaTask(self._get_arming(), goal))
        self._watchdog_timer = self.create_steady_timer(_WATCHDOG_PERIOD_S, self._on_watchdog_timer)
        self._calibration_timer = self.create_steady_timer(_CALIBRATION_POLL_PERIOD_S, self._poll_calibration)
        self._journal = JournalPublisher(self)
        self._journal.record_entry(["start", self.get_time_s()])
        self.create_steady_timer(_JOURNAL_PERIOD_S, self._journal.flush)
        self.publish_settings(self._config, {})
        self.disarm_controller(PclenavError(ErrorCode.DISARMED, "Call the arm service to start."))

    def destroy_node(self) -> None:
        self.disarm_controller(PclenavError(ErrorCode.DISARMED, "The node has shut down."))
        self._journal.flush()
        self._check_executor.shutdown(wait=False)
        super().destroy_node()

    async def arm_controller(self) -> Arming:
        """Enable the driver and start a controller, unless one is running. Concurrent calls share one attempt."""
        if self.arming:
            return self.arming
        if self._pending_arming is None:
            self._pending_disarm_cause = None
            self._pending_arming = self.executor.create_task(self._try_start_arming)
        outcome: Arming | PclenavError = await self._pending_arming
        if isinstance(outcome, PclenavError):
            raise outcome
        return outcome

    def disarm_controller(self, cause: PclenavError) -> None:
        if self.arming:
            self.arming.disarm_cause = cause
        self.arming = None
        if self._pending_arming:
            self._pending_disarm_cause = cause
        else:
            self._driver.release_control()
        self._watchdog_timer.cancel()
        self._estimate_values = {}
        self._publish_state(ControllerState.DISARMED, cause)

    async def _on_arm(self, request: SetBool.Request, response: SetBool.Response) -> SetBool.Response:
        try:
            if request.data:
                await self.arm_controller()
            else:
                self.disarm_controller(PclenavError(ErrorCode.DISARMED, "Disarmed on request."))
            response.success = True
            response.message = "armed" if request.data else "disarmed"
        except PclenavError as error:
            response.success = False
            response.message = str(error)
        return response

    async def _try_start_arming(self) -> Arming | PclenavError:
        try:
            self.arming = await self._start_arming()
        except PclenavError as error:
            self._driver.release_control()
            return error
        finally:
            self._pending_arming = None
        self._watchdog_timer.reset()
        self._publish_state(ControllerState.MEASURING, None)
        return self.arming

    async def _start_arming(self) -> Arming:
        """Raises PclenavError without a recent tilt or a calibration, or after a request to disarm."""
        robot = self._driver.get_robot_state()
        check_timestamp_age("tilt", self._last_tilt_stamp_s, self.get_time_s(), self._config.input_timeout_s)
        mount, rig_response = self._load_calibration(robot)
        self._state_publisher.set_calibration(robot.settings, mount, rig_response)
        workspace = await self._driver.acquire_control()
        if self._pending_disarm_cause:
            raise self._pending_disarm_cause
        runner = start_controller(
            mount,
            rig_response,
            self._config,
            workspace,
            self.get_time_s(),
            self._check_executor,
            self._journal.record_entry,
        )
        return Arming(self, runner, robot, workspace, workspace.arming_pose)

    def _get_arming(self) -> Arming:
        if not self.arming:
            raise PclenavError(ErrorCode.DISARMED, "Arm the controller first.")
        return self.arming

    def _poll_calibration(self) -> None:
        """Publish the calibration once it is available, so that pcle_optical is on tf before the first arming."""
        with suppress(PclenavError):
            robot = self._driver.get_robot_state()
            self._state_publisher.set_calibration(robot.settings, *self._load_calibration(robot))
            self._calibration_timer.cancel()

    def _load_calibration(self, robot: RobotState) -> tuple[ProbeMount, RigResponse]:
        """Return the commissioned calibration. Only a simulated rig may use the parameters instead."""
        if path := self._config.commissioning:
            record = read_record(path, CommissioningRecord)
            record.check_setup(robot.rig, self._tilt_subscriber.model_sha256, robot.settings)
            return record.get_calibration()
        if robot.rig != SIMULATED_RIG or self._config.image_right is None:
            raise PclenavError(
                ErrorCode.NOT_COMMISSIONED,
                "'commissioning' is not set; run pclenav commission, and launch with its record.",
            )
        probe_fields = robot.settings.model_dump(include={"tip_mm", "probe_axis"})
        image_fields = self._config.model_dump(include={"image_right", "image_mirrored"})
        return ProbeMount.parse(probe_fields | image_fields), RigResponse()

    def _on_estimate(self, estimate: TiltEstimate, stamp_s: float) -> None:
        self._last_tilt_stamp_s = stamp_s
        if self.arming:
            self.arming.runner.on_frame(estimate, stamp_s, self.get_time_s())
            self._run_control_cycle(force_send=True)

    def _on_pose(self, pose: Array, stamp_s: float) -> None:
        if self.arming:
            self.arming.measured_pose = pose
            self.arming.runner.on_pose(pose, stamp_s)
            self._run_control_cycle()

    def _on_goal(self, goal: PointStamped) -> bool:
        try:
            arming = self._get_arming()
            stamp_s = stamp_to_seconds(goal.header.stamp)
            check_timestamp_age("goal", stamp_s, self.get_time_s(), self._config.input_timeout_s)
            self._goals.replace_goal(partial(arming.set_goal, goal), TIP_GOAL_TOPIC)
        except PclenavError as error:
            self.get_logger().warning(f"tip_goal ignored: {error}", throttle_duration_sec=1.0)
            return False
        return True

    def _on_watchdog_timer(self) -> None:
        """Run a cycle if no pose or tilt has triggered one, so that the input timeouts are still enforced."""
        if abs(self.get_time_s() - self._last_cycle_s) >= _WATCHDOG_PERIOD_S:
            self._run_control_cycle()

    def _run_control_cycle(self, force_send: bool = False) -> None:
        """Compute and send a setpoint, or disarm on an error. `force_send` also repeats an unchanged setpoint."""
        if not (arming := self.arming):
            return
        now_s = self.get_time_s()
        self._last_cycle_s = now_s
        try:
            self._driver.check_enabled()
            output = arming.runner.compute_output(now_s)
        except PclenavError as error:
            self.disarm_controller(error)
            return
        self._driver.send_setpoint(output.setpoint, force_send)
        arming.output = output
        if abs(now_s - self._last_report_s) >= _REPORT_PERIOD_S:
            self._last_report_s = now_s
            self._publish_tip_and_estimate(arming)
        self._publish_state(output.state, output.warning)

    def _publish_tip_and_estimate(self, arming: Arming) -> None:
        estimate = arming.get_estimate()
        self._tip_publisher.publish(arming.make_tip_message())
        self._estimate_publisher.publish(make_estimate_message(self, estimate))
        self._estimate_values = {
            "tilt_x_deg": round(estimate.prediction[0], 2),
            "tilt_y_deg": round(estimate.prediction[1], 2),
            "tilt_stddev_deg": round(estimate.stddev[:2].max(), 2),
            "gap_um": round(estimate.gap_um, 1),
            "gap_stddev_um": round(estimate.stddev[2], 1),
        }

    def _publish_state(self, state: ControllerState, error: PclenavError | None) -> None:
        self._state_publisher.set_state(state.value, error)
        self.set_diagnostic_status(state.value, error, False, **self._estimate_values)
