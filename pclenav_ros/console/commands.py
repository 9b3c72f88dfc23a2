"""The page's commands: service calls, and the long operations of the robot."""

import asyncio
import time
from collections.abc import Callable, Coroutine
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING, Any

from pclenav_ros.console.topic_cache import TopicCache
from pclenav_ros.console.workers import run_in_worker
from pclenav_ros.errors import ErrorCode, PclenavError
from pclenav_ros.files import replace_nan_with_none
from pclenav_ros.geometry.units import M_PER_MM
from pclenav_ros.messages import topics
from pclenav_ros.navigation.commands import SERVICES

if TYPE_CHECKING:
    from pclenav_ros.ros.client import ActionGoal, RosClient

type Response = dict[str, Any]  # with "success" and "message"

# For each command: the service, its type, and the constant fields of its request.
_SERVICES: dict[str, tuple[str, str, dict[str, Any]]] = {
    **{
        command: (topics.get_navigation_service(command), "Step" if takes_name else "Trigger", {})
        for command, takes_name in SERVICES.items()
    },
    "biopsy": (topics.BIOPSY_SERVICE, "Step", {}),
    "arm": (topics.ARM_SERVICE, "SetBool", {"data": True}),
    "disarm": (topics.ARM_SERVICE, "SetBool", {"data": False}),
    "disable": (topics.get_driver_service("disable"), "Trigger", {}),
}
_CASE_COMMANDS = ("load_case", "update_case")  # these name a file, so the page cannot send them
_SERVICE_TIMEOUT_S = 3.0
_CASE_TIMEOUT_S = 30.0
_ACTION_SERVER_TIMEOUT_S = 3.0
_POLL_PERIOD_S = 0.01
_STOP_MESSAGE = "Stopped by the operator."


class CommandRunner:
    def __init__(self, ros: "RosClient | None", topic_cache: TopicCache) -> None:
        self._ros = ros
        self._topics = topic_cache
        self._operation: dict[str, Any] | None = None  # the running or the last one
        self._task: asyncio.Task[None] | None = None
        self._goal: ActionGoal | None = None
        self._stopped_session_id: int | None = None  # the driver's, when the operator stopped it
        if ros:
            for service, service_type in {(service, service_type) for service, service_type, _ in _SERVICES.values()}:
                ros.connect_service(service, service_type)
            ros.connect_action(topics.HOME_ACTION, "Home")
            ros.connect_action(topics.SCAN_AREA_ACTION, "ScanArea")

    def get_snapshot(self) -> dict[str, Any]:
        robot = self._topics.latest.get("robot")
        is_stopped = bool(robot and robot.session_id == self._stopped_session_id and robot.state != robot.STATE_ENABLED)
        return {"operation": self._operation, "stop_cause": _STOP_MESSAGE if is_stopped else ""}

    async def execute_command(self, request: dict[str, Any]) -> Response:
        """Execute a request of the page. Raises KeyError for an unknown command."""
        match command := request["command"]:
            case "stop":
                return await self.stop_robot()
            case "home":
                self._start_operation(command, partial(self._run_goal, topics.HOME_ACTION))
            case "scan":
                size_m = {name: M_PER_MM * float(request[f"{name}_mm"]) for name in ("width", "height")}
                self._start_operation(command, partial(self._run_goal, topics.SCAN_AREA_ACTION, **size_m))
            case "commission":
                self._start_operation(command, self._commission_rig)
            case "cancel" if self._goal:
                self._goal.cancel()
            case "cancel":  # a killed commissioning worker would leave the driver enabled
                return await self.stop_robot()
            case _ if command in _CASE_COMMANDS:
                raise KeyError(command)
            case _:
                return await self._call_service(command, str(request.get("name", "")))
        return {"success": True, "message": ""}

    async def stop_robot(self) -> Response:
        """Disable the driver directly, which works in every state of the controller."""
        try:
            future = self._send_request("disable")
        finally:  # so that nothing that is about to start can enable the driver again
            self.cancel_operation()
            with suppress(PclenavError):
                self._send_request("disarm")
        response = await _wait_for_response(future, "stop", _SERVICE_TIMEOUT_S)
        if not response["success"]:
            return response
        robot = self._topics.latest.get("robot")
        self._stopped_session_id = robot and robot.session_id
        return {"success": True, "message": _STOP_MESSAGE}

    async def activate_case(self, path: str) -> Response:
        """Give a case to the navigation node. The registration is kept if the skin and the landmarks are unchanged."""
        response = await self._call_service("update_case", path, _CASE_TIMEOUT_S)
        if response["message"].startswith(f"{ErrorCode.WRONG_STEP.value}:"):
            return await self._call_service("load_case", path, _CASE_TIMEOUT_S)
        return response

    def cancel_operation(self) -> None:
        if self._goal:
            self._goal.cancel()
        elif self._task and not self._task.done():
            self._task.cancel()

    def _get_client(self) -> "RosClient":
        if self._ros is None:
            raise PclenavError(ErrorCode.ROS_MISSING, "This console runs without ROS 2; start it through ./run.")
        return self._ros

    def _send_request(self, command: str, name: str = "") -> Any:
        service, service_type, fields = _SERVICES[command]
        return self._get_client().call_service(service, **({"name": name} if service_type == "Step" else fields))

    async def _call_service(self, command: str, name: str, timeout_s: float = _SERVICE_TIMEOUT_S) -> Response:
        return await _wait_for_response(self._send_request(command, name), command, timeout_s)

    def _start_operation(self, name: str, run_operation: Callable[[], Coroutine[Any, Any, Response]]) -> None:
        self._get_client()
        if self._operation and self._operation["is_running"]:
            raise PclenavError(ErrorCode.WRONG_STEP, f"The operation {self._operation['name']} is running; cancel it.")
        self._operation = {"name": name, "is_running": True, "progress": None}
        self._stopped_session_id = None

        async def record_result() -> None:
            try:
                self._update_operation(**await run_operation())
            except PclenavError as error:
                self._update_operation(success=False, message=str(error))

        self._task = asyncio.create_task(record_result())
        self._task.add_done_callback(self._on_operation_done)

    def _on_operation_done(self, task: asyncio.Task[None]) -> None:
        if task.cancelled():
            self._update_operation(success=False, message=_STOP_MESSAGE)
        self._update_operation(is_running=False)

    def _update_operation(self, **fields: Any) -> None:
        self._operation = {**(self._operation or {}), **replace_nan_with_none(fields)}

    async def _run_goal(self, action: str, **fields: Any) -> Response:
        ros = self._get_client()
        goal = ros.send_goal(action, **fields)
        self._goal = goal
        ready_s = time.monotonic()
        try:
            while goal.result is None:
                if ros.is_action_ready(action):
                    ready_s = time.monotonic()
                elif time.monotonic() - ready_s > _ACTION_SERVER_TIMEOUT_S:
                    raise PclenavError(ErrorCode.NODE_FAILED, f"The server of {action} has exited; restart its node.")
                if goal.feedback:
                    self._update_operation(**_get_message_fields(goal.feedback))
                await asyncio.sleep(5 * _POLL_PERIOD_S)
        finally:
            self._goal = None
        return _get_message_fields(goal.result)

    async def _commission_rig(self) -> Response:
        from pclenav_ros.console.commissioning import commission_and_save

        record = await run_in_worker(
            partial(commission_and_save, self._get_client().namespace),
            lambda progress, step: self._update_operation(progress=progress, step=step),
        )
        return {"success": not record["fault"], "message": record["fault"] or "", "record": record}


def _get_message_fields(message: Any) -> dict[str, Any]:
    return {name: getattr(message, name) for name in message.get_fields_and_field_types()}


async def _wait_for_response(future: Any, command: str, timeout_s: float) -> Response:
    deadline_s = time.monotonic() + timeout_s
    while not future.done():
        if time.monotonic() > deadline_s:
            raise PclenavError(
                ErrorCode.STALE_INPUT,
                f"No response to {command} within {timeout_s:g} s; check the state before you repeat it.",
            )
        await asyncio.sleep(_POLL_PERIOD_S)
    return {"success": future.result().success, "message": future.result().message}
