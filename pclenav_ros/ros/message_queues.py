"""Reads whole subscription queues. The executor takes only one message from each queue in a cycle."""

from collections.abc import Iterable
from functools import partial
from itertools import islice
from typing import Any

from rclpy.callback_groups import CallbackGroup
from rclpy.subscription import Subscription


class PolledGroup(CallbackGroup):
    """Keeps subscriptions out of the executor, so that their messages wake no thread of the node until it polls."""

    def can_execute(self, entity: Any) -> bool:
        return False

    def beginning_execution(self, entity: Any) -> bool:
        return False

    def ending_execution(self, entity: Any) -> None:
        pass


def take_queued_messages(subscription: Subscription) -> list[tuple[Any, dict[str, Any]]]:
    """Return the queued messages with their message info, up to the queue's depth."""
    with subscription.handle:
        take_message = partial(subscription.handle.take_message, subscription.msg_type, subscription.raw)
        return list(islice(iter(take_message, None), subscription.qos_profile.depth))


def process_queued_messages(subscriptions: Iterable[Subscription]) -> None:
    """Pass each queued message and its info to its subscription's callback, in the order of their arrival."""
    queued = [
        (subscription.callback, message, info)
        for subscription in subscriptions
        for message, info in take_queued_messages(subscription)
    ]
    for callback, message, info in sorted(queued, key=lambda entry: entry[2]["received_timestamp"]):
        callback(message, info)
