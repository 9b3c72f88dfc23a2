"""The navigation node for a real tracker, with markers for RViz and a server for 3D Slicer."""

from pathlib import Path
from typing import Any

from pclenav_ros.bringup.launch_plan import (
    COMMON_ARGUMENTS,
    ArgumentValues,
    LaunchArgument,
    LaunchPlan,
    get_path_argument,
    make_launch_plan,
    make_optional_arguments,
)
from pclenav_ros.bringup.node_specs import list_tracker_presets, make_companion_specs, make_navigation_specs
from pclenav_ros.messages.topics import PEDAL_TOPIC, POINT_TOPIC

TOOL_ARGUMENTS = {
    "pointer": "The pointer's marker: its topic, frame, id or transform. Default: the preset's.",
    "reference": "The marker on the patient. Default: the preset's.",
    "probe": "A marker on the probe or the robot's base, for biopsies. Default: none.",
}
ARGUMENTS = [
    LaunchArgument("case", "The patient's case, from `pclenav prepare`.", default=None),
    *COMMON_ARGUMENTS,
    LaunchArgument("tracker", "A preset in config/trackers/.", choices=("", *list_tracker_presets())),
    *make_optional_arguments(TOOL_ARGUMENTS),
    LaunchArgument("tip_calibration", "The pointer's record from `pclenav calibrate-tip`."),
    LaunchArgument("point_topic", "Topic of the pointer's tip (PointStamped).", POINT_TOPIC),
    LaunchArgument("pedal_topic", "Topic of the pedal (Joy).", PEDAL_TOPIC),
]


def plan_launch(values: ArgumentValues) -> LaunchPlan:
    paths = {name: get_path_argument(values, name) for name in ("params_file", "tip_calibration")}
    tools = {tool: values[tool] for tool in TOOL_ARGUMENTS}
    specs = make_navigation_specs(get_path_argument(values, "case") or Path(), values["tracker"], **paths, **tools)
    remappings = {POINT_TOPIC: values["point_topic"], PEDAL_TOPIC: values["pedal_topic"]}
    return make_launch_plan(values, [*specs, *make_companion_specs(specs[0], "viewers")], remappings)


def generate_launch_description() -> Any:
    from pclenav_ros.bringup.launch_actions import make_launch_description

    return make_launch_description(ARGUMENTS, plan_launch)
