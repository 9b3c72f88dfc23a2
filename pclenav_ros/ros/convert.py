"""Look up rclpy message classes by name, and create their messages."""

import importlib
from functools import cache
from typing import Any

from pclenav_ros.errors import ErrorCode, PclenavError
from pclenav_ros.messages.encode import MessageFactory


@cache
def import_message_type(name: str) -> Any:
    """Return the class named 'package/msg/Type' or 'package/Type'."""
    parts = name.split("/")
    try:
        return getattr(importlib.import_module(f"{parts[0]}.msg"), parts[-1])
    except (ImportError, AttributeError, ValueError, TypeError):
        raise PclenavError(
            ErrorCode.BAD_PARAMETER, f"The message type {name!r} is not installed; source the workspace that builds it."
        ) from None


message_factory = MessageFactory(lambda type_name, /, **fields: import_message_type(type_name)(**fields))
