"""A single-threaded executor that costs little for each timer tick and each message."""

import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from rclpy.event_handler import EventHandler
from rclpy.exceptions import InvalidHandle
from rclpy.executors import SingleThreadedExecutor, TimeoutException
from rclpy.impl.implementation_singleton import rclpy_implementation
from rclpy.node import Node
from rclpy.subscription import Subscription
from rclpy.timer import Timer
from rclpy.waitable import NumberOfEntities

from pclenav_ros.geometry.units import NS_PER_S

_FULL_CYCLE_PERIOD_S = 1.0  # for QoS events, which only log a warning and are left out of the cached wait set


class CachingExecutor(SingleThreadedExecutor):
    """Calls timers and subscriptions directly, from a cached wait set. Their callbacks must not be coroutines.

    rclpy's executor builds two wait sets and a task for each callback, which is most of an idle node's CPU time. Here
    its full cycle runs only when a service, a client, an action or a task is ready, or after `wake`. rclpy's
    EventsExecutor is no alternative: in rclpy 7.1.6 it ignores callback groups, and cannot run a coroutine service.
    """

    def __init__(self, node: Node) -> None:
        super().__init__(context=node.context)
        self._node = node
        self._wait_set: _CachedWaitSet | None = None
        self._next_full_cycle_s = 0.0
        self.add_node(node)

    def spin_once(self, timeout_sec: float | None = None) -> None:
        """Wait for at most `timeout_sec`, and run each ready timer and subscription once."""
        timeout_s = _FULL_CYCLE_PERIOD_S if timeout_sec is None or timeout_sec < 0 else timeout_sec
        if time.monotonic() >= self._next_full_cycle_s and self._run_full_cycle():
            timeout_s = 0.0
        if self._wait_set is None:
            self._wait_set = _CachedWaitSet(self._node, self._guard, super().can_execute)
        if self._wait_set.run_ready_callbacks(timeout_s):
            self._run_full_cycle()

    def spin_once_until_future_complete(self, future: Any, timeout_sec: Any = None) -> None:
        self.spin_once(getattr(timeout_sec, "timeout", timeout_sec))

    def can_execute(self, entity: Any) -> bool:
        """Keep timers and subscriptions out of the full cycle."""
        return not isinstance(entity, Timer | Subscription) and super().can_execute(entity)

    def wake(self) -> None:
        """Discard the cached wait set. rclpy calls this when it creates or destroys an entity."""
        self._wait_set = None
        super().wake()

    def _run_full_cycle(self) -> bool:
        """Run rclpy's cycle without blocking, and return whether it completed a task."""
        self._wait_set = None
        self._next_full_cycle_s = 0.0
        has_completed_task = False
        with suppress(TimeoutException):
            while True:
                task, _, _ = self.wait_for_ready_callbacks(timeout_sec=0)
                task()
                task.result()  # raises the callback's exception
                has_completed_task |= task.done()
        if not has_completed_task:  # a completed task may have scheduled or unblocked another
            self._next_full_cycle_s = time.monotonic() + _FULL_CYCLE_PERIOD_S
        return has_completed_task


class _CachedWaitSet:
    """The entities of a node that can execute. It is valid until one is created or destroyed."""

    def __init__(self, node: Node, wake_guard: Any, can_execute: Callable[[Any], bool]) -> None:
        self._timers = list(filter(can_execute, node.timers))
        self._subscriptions = list(filter(can_execute, node.subscriptions))
        self._guards = [wake_guard, *filter(can_execute, node.guards)]
        self._waitables = [item for item in node.waitables if not isinstance(item, EventHandler) and can_execute(item)]
        clients = list(filter(can_execute, node.clients))
        services = list(filter(can_execute, node.services))
        groups = (self._subscriptions, self._guards, self._timers, clients, services)
        counts = NumberOfEntities(*map(len, groups))
        for waitable in self._waitables:
            counts += waitable.get_num_entities()
        wait_set = rclpy_implementation.WaitSet(
            *(counts.num_subscriptions, counts.num_guard_conditions, counts.num_timers),
            *(counts.num_clients, counts.num_services, counts.num_events, node.context.handle),
        )
        add_methods = (
            *(wait_set.add_subscription, wait_set.add_guard_condition, wait_set.add_timer),
            *(wait_set.add_client, wait_set.add_service),
        )
        self._wait_set = wait_set
        self._additions = [
            (add_handle, entity.handle)
            for add_handle, group in zip(add_methods, groups, strict=True)
            for entity in group
        ]
        self._addresses = {entity: entity.handle.pointer for entity in (*self._timers, *self._subscriptions)}

    def run_ready_callbacks(self, timeout_s: float) -> bool:
        """Wait, and run the ready timers and subscriptions. Return whether any other entity is ready."""
        wait_set = self._wait_set
        wait_set.clear_entities()
        for add_handle, handle in self._additions:
            add_handle(handle)
        for waitable in self._waitables:
            waitable.add_to_wait_set(wait_set)
        wait_set.wait(int(timeout_s * NS_PER_S))

        get_ready = wait_set.get_ready_entities
        if ready_guards := get_ready("guard_condition"):
            for guard in self._guards[1:]:
                if guard.handle.pointer in ready_guards:
                    guard.trigger()  # the wait has reset it, and the full cycle must see it
        is_other_ready = bool(ready_guards or get_ready("service") or get_ready("client")) or any(
            waitable.is_ready(wait_set) for waitable in self._waitables
        )
        ready_addresses = get_ready("timer") + get_ready("subscription")
        for entity, address in self._addresses.items():
            if address in ready_addresses and (arguments := _take_arguments(entity)) is not None:
                entity.callback(*arguments)
        return is_other_ready


def _take_arguments(entity: Timer | Subscription) -> tuple[Any, ...] | None:
    """Return the arguments of the entity's callback, or None if an earlier callback has emptied or destroyed it."""
    try:
        with entity.handle:
            if isinstance(entity, Timer):
                if not entity.handle.is_timer_ready():
                    return None
                entity.handle.call_timer()
                return ()
            message_and_info = entity.handle.take_message(entity.msg_type, entity.raw)
    except InvalidHandle:
        return None
    takes_info = entity._callback_type is Subscription.CallbackType.WithMessageInfo
    return message_and_info and message_and_info[: 2 if takes_info else 1]
