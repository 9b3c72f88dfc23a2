"""A launch file's arguments, and what it starts for them. It imports no `launch`, so tests need none either."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from pclenav_ros.bringup.node_specs import NodeSpec, make_recorder_specs

NODE_PYTHON = "python3"  # the nodes' interpreter, found on PATH; it may differ from that of `ros2 launch`

type ArgumentValues = Mapping[str, str]


@dataclass(frozen=True)
class LaunchArgument:
    name: str
    description: str
    default: str | None = ""  # None: the argument is required
    choices: tuple[str, ...] | None = None


@dataclass(frozen=True)
class LaunchPlan:
    specs: list[NodeSpec]
    remappings: dict[str, str]


COMMON_ARGUMENTS = (
    LaunchArgument("namespace", "Namespace of every node and topic."),
    LaunchArgument("params_file", "A YAML file of parameters, which override those in config/."),
    LaunchArgument("record", "Path of a new bag: NAME.mcap, or a directory."),
    LaunchArgument("console", "Whether to serve the browser console.", "false", ("true", "false")),
    LaunchArgument(
        "discovery_range",
        "LOCALHOST: this computer only. Otherwise any computer in range can call every service.",
        "LOCALHOST",
        ("LOCALHOST", "SUBNET", "SYSTEM_DEFAULT"),
    ),
)


def make_optional_arguments(descriptions: Mapping[str, str]) -> list[LaunchArgument]:
    return [LaunchArgument(name, description) for name, description in descriptions.items()]


def get_path_argument(values: ArgumentValues, name: str) -> Path | None:
    return Path(values[name]).expanduser() if values[name] else None


def make_launch_plan(
    values: ArgumentValues, specs: list[NodeSpec], remappings: dict[str, str] | None = None
) -> LaunchPlan:
    """Return a plan that starts `specs`, after the recorder if the argument `record` is set."""
    return LaunchPlan([*make_recorder_specs(get_path_argument(values, "record")), *specs], remappings or {})
