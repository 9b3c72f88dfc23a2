"""ROS parameter files, for runs without ROS, and the calibration file that a parameter refers to."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

from pclenav_ros.documents import parse_yaml
from pclenav_ros.errors import ErrorCode, PclenavError
from pclenav_ros.files import read_text
from pclenav_ros.formats.json_record import read_record
from pclenav_ros.navigation.config import NavigationConfig
from pclenav_ros.tracking.config import ToolConfig
from pclenav_ros.tracking.pivot_calibration import TipCalibration


def resolve_tip_calibration[T: NavigationConfig](config: T) -> T:
    """Return `config` with each path `tip_calibration` replaced by the values in that record."""
    pointer, *tools = map(_resolve_tool, config.tool_configs.values())
    values = {f"pointer_{name}": getattr(pointer, name) for name in ("tip_mm", "tip_stddev_mm", "direction")}
    return config.model_copy(
        update={**values, "tip_calibration": None, "tools": dict(zip(config.tools, tools, strict=True))}
    )


def _resolve_tool(tool: ToolConfig) -> ToolConfig:
    """A configured direction overrides the record's."""
    if tool.tip_calibration is None:
        return tool
    record = read_record(tool.tip_calibration, TipCalibration)
    values = {
        "tip_mm": record.tip_mm,
        "tip_stddev_mm": record.stddev_mm,
        "direction": tool.direction or record.direction,
    }
    return tool.model_copy(update={**values, "tip_calibration": None})


def read_parameters(paths: Iterable[Path], node_name: str) -> dict[str, Any]:
    """Return the parameters that `paths` set for `node_name` in any namespace. Later files take precedence."""
    values: dict[str, Any] = {}
    for path in paths:
        try:
            values |= _collect_node_parameters(parse_yaml(read_text(path, limit_mb=1)) or {}, node_name)
        except ValueError as error:
            raise PclenavError(ErrorCode.FILE_UNREADABLE, f"{path} is not a ROS parameter file: {error}.") from None
        except (AttributeError, TypeError):
            raise PclenavError(
                ErrorCode.FILE_UNREADABLE,
                f"{path} is not a ROS parameter file, with 'ros__parameters' under each node.",
            ) from None
    return values


def _collect_node_parameters(tree: dict[str, Any], node_name: str) -> dict[str, Any]:
    values: dict[str, Any] = {}
    for name, subtree in tree.items():
        if "ros__parameters" not in subtree:
            values |= _collect_node_parameters(subtree, node_name)
        elif name.rsplit("/", 1)[-1] in (node_name, "*", "**"):
            values |= subtree["ros__parameters"] or {}
    return values
