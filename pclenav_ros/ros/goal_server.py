"""Serves a node's actions from a timer, one goal at a time, so that no goal blocks the node's other callbacks."""

import time
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

from rclpy.action import ActionServer, CancelResponse
from rclpy.action.server import ServerGoalHandle
from rclpy.task import Future

from pclenav_ros.errors import ErrorCode, PclenavError
from pclenav_ros.messages.encode import get_error_fields
from pclenav_ros.ros.node import PclenavNode

_POLL_PERIOD_S = 0.1


class GoalTask(ABC):
    """The work of one goal. No method may block.

    The constructor starts the motion in place of the previous goal's. If it raises PclenavError, it changes nothing.
    """

    @abstractmethod
    def check_finished(self) -> bool:
        """Return whether the goal is reached. Raises PclenavError if it has failed."""

    @abstractmethod
    def stop_motion(self) -> None: ...

    def has_stopped(self) -> bool:
        """Return whether `stop_motion` has taken effect."""
        return True

    def get_feedback_fields(self) -> dict[str, Any]:
        """Return the feedback's fields other than `elapsed`."""
        return {}

    def get_result_fields(self) -> dict[str, Any]:
        """Return the result's fields other than `success`, `code` and `message`."""
        return {}


@dataclass
class _Goal:
    name: str
    action_type: Any
    handle: ServerGoalHandle
    result: Future
    start_s: float  # on the steady clock


class GoalServer:
    """Accepts every goal, since a rejection cannot carry a reason. A goal that starts preempts the active one."""

    def __init__(self, node: PclenavNode, on_change: Callable[[], None] = lambda: None) -> None:
        self._node = node
        self._on_change = on_change
        self._active: tuple[_Goal, GoalTask] | None = None
        self._timer = node.create_steady_timer(_POLL_PERIOD_S, self.poll_goal)
        self._timer.cancel()

    @property
    def active_action(self) -> str:
        """The last part of the name of the action whose goal is executing, or an empty string."""
        return self._active[0].name.rpartition("/")[2] if self._active else ""

    def add_action(self, action_type: Any, name: str, start_task: Callable[[Any], GoalTask]) -> None:
        on_goal = partial(self._on_goal, name, action_type, start_task)
        ActionServer(
            self._node,
            action_type,
            name,
            lambda _: None,  # each goal gets its own callback in `_on_goal`
            handle_accepted_callback=on_goal,
            cancel_callback=self._on_cancel,
        )

    def replace_goal[T](self, start_motion: Callable[[], T], source: str) -> T:
        """Call `start_motion`, and preempt the active goal unless that raises an error."""
        result_fields = self._active[1].get_result_fields() if self._active else {}
        started = start_motion()
        self._finish_active_goal(PclenavError(ErrorCode.PREEMPTED, f"A goal on {source} replaced it."), result_fields)
        return started

    def poll_goal(self) -> None:
        """Finish the active goal if it has ended, or else publish its feedback."""
        if not self._active:
            return
        goal, task = self._active
        error = None
        if goal.handle.is_cancel_requested:
            is_finished = task.has_stopped()
            error = PclenavError(ErrorCode.CANCELED, "The goal was canceled.")
        else:
            try:
                is_finished = task.check_finished()
            except PclenavError as failure:
                is_finished = True
                error = failure
        if is_finished:
            self._finish_active_goal(error, task.get_result_fields())
        else:
            elapsed_s = time.monotonic() - goal.start_s
            goal.handle.publish_feedback(goal.action_type.Feedback(elapsed=elapsed_s, **task.get_feedback_fields()))

    def _on_goal(
        self, name: str, action_type: Any, start_task: Callable[[Any], GoalTask], handle: ServerGoalHandle
    ) -> None:
        goal = _Goal(name, action_type, handle, Future(executor=self._node.executor), time.monotonic())

        async def wait_for_result(_: ServerGoalHandle) -> Any:
            return await goal.result

        handle.execute(wait_for_result)
        try:
            task = self.replace_goal(partial(start_task, handle.request), name)
        except PclenavError as error:
            self._send_result(goal, error, {})
            return
        self._active = goal, task
        self._timer.reset()
        self._on_change()

    def _on_cancel(self, handle: ServerGoalHandle) -> CancelResponse:
        if not self._active or self._active[0].handle is not handle:
            return CancelResponse.REJECT
        self._active[1].stop_motion()
        return CancelResponse.ACCEPT

    def _finish_active_goal(self, error: PclenavError | None, result_fields: dict[str, Any]) -> None:
        if self._active:
            goal, _ = self._active
            self._active = None
            self._timer.cancel()
            self._on_change()
            self._send_result(goal, error, result_fields)

    def _send_result(self, goal: _Goal, error: PclenavError | None, result_fields: dict[str, Any]) -> None:
        if error is None:
            goal.handle.succeed()
        elif goal.handle.is_cancel_requested:
            goal.handle.canceled()
        else:
            goal.handle.abort()
        self._node.get_logger().info(f"{goal.name}: {error or 'succeeded'}")
        goal.result.set_result(goal.action_type.Result(success=not error, **get_error_fields(error), **result_fields))
        self._node.executor.wake()  # resumes `wait_for_result`
