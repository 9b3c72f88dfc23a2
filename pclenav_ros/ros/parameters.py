"""Validate a node's parameter overrides against a Config class, and declare its parameters as read-only."""

import math
from typing import Any, Literal, get_args, get_origin

from pydantic.fields import FieldInfo
from rcl_interfaces.msg import FloatingPointRange, IntegerRange, ParameterDescriptor, ParameterType
from rclpy.node import Node

from pclenav_ros.config import Config

_RCLPY_PARAMETERS = ("use_sim_time", "start_type_description_service")
_MAX_INTEGER = 2**63 - 1


def lock_clock_source(node: Node) -> None:
    """Make `use_sim_time` read-only, because a change of clock would invalidate every timestamp check."""
    node.set_descriptor("use_sim_time", ParameterDescriptor(type=ParameterType.PARAMETER_BOOL, read_only=True))


def declare_parameters[T: Config](node: Node, config_type: type[T]) -> T:
    """Return the node's overrides as a `config_type`; raise BAD_PARAMETER if one is unknown, missing or invalid."""
    overrides = {
        name: parameter.value
        for name, parameter in node.get_parameters_by_prefix("").items()
        if name not in _RCLPY_PARAMETERS
    }
    config = config_type.parse(overrides)
    for name, value in config.model_dump(mode="json").items():
        if isinstance(value, dict):  # a nested group, whose items rclpy has declared under dotted names
            for item_name in node.get_parameters_by_prefix(name):
                node.set_descriptor(f"{name}.{item_name}", ParameterDescriptor(read_only=True, dynamic_typing=True))
            continue
        if name in overrides:
            node.undeclare_parameter(name)
        node.declare_parameter(
            name, value, make_descriptor(config_type.model_fields[name], value), ignore_override=True
        )
    return config


def make_descriptor(field: FieldInfo, value: Any) -> ParameterDescriptor:
    """Return a read-only descriptor with the field's bounds as an inclusive range, or its choices as text."""
    descriptor = ParameterDescriptor(description=field.description or "", read_only=True, dynamic_typing=value is None)
    if get_origin(field.annotation) is Literal:
        descriptor.additional_constraints = f"One of: {', '.join(map(str, get_args(field.annotation)))}"
    bounds = {
        name: getattr(item, name) for item in field.metadata for name in ("ge", "gt", "le", "lt") if hasattr(item, name)
    }
    types = {field.annotation, *get_args(field.annotation)}
    if bounds and float in types:
        minimum = math.nextafter(bounds["gt"], math.inf) if "gt" in bounds else bounds.get("ge", -math.inf)
        maximum = math.nextafter(bounds["lt"], -math.inf) if "lt" in bounds else bounds.get("le", math.inf)
        descriptor.floating_point_range = [FloatingPointRange(from_value=float(minimum), to_value=float(maximum))]
    elif bounds and int in types:
        minimum = bounds["gt"] + 1 if "gt" in bounds else bounds.get("ge", -_MAX_INTEGER)
        maximum = bounds["lt"] - 1 if "lt" in bounds else bounds.get("le", _MAX_INTEGER)
        descriptor.integer_range = [IntegerRange(from_value=minimum, to_value=maximum, step=1)]
    return descriptor
