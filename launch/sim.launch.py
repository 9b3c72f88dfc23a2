"""The probe and navigation pipelines, with simulated hardware and a simulated surgeon."""

from typing import Any

from pclenav_ros.bringup.launch_plan import (
    COMMON_ARGUMENTS,
    ArgumentValues,
    LaunchArgument,
    LaunchPlan,
    get_path_argument,
    make_launch_plan,
)
from pclenav_ros.bringup.node_specs import make_companion_specs, make_simulation_specs
from pclenav_ros.errors import ErrorCode, PclenavError

ARGUMENTS = [
    *COMMON_ARGUMENTS,
    LaunchArgument("case", "A prepared case. Default: the generated head."),
    LaunchArgument("texture", "A tissue image. Default: generated."),
    LaunchArgument("model", "A tilt model. Default: the shipped one."),
    LaunchArgument("seed", "Seed of the simulation. Default: 0."),
    LaunchArgument(
        "operate",
        "Whether the simulated surgeon sends commands, or only moves the pointer. Default: true.",
        choices=("", "true", "false"),
    ),
]


def plan_launch(values: ArgumentValues) -> LaunchPlan:
    paths = {name: get_path_argument(values, name) for name in ("case", "texture", "model", "params_file")}
    seed = values["seed"]
    operate = values["operate"]
    if seed and not seed.isdecimal():
        raise PclenavError(ErrorCode.BAD_PARAMETER, f"'seed' is {seed!r}; it must be a non-negative integer.")
    specs = make_simulation_specs(
        **paths, seed=int(seed) if seed else None, operate=operate == "true" if operate else None
    )
    return make_launch_plan(values, [*specs, *make_companion_specs(specs[0], "logbook", "mosaicker", "viewers")])


def generate_launch_description() -> Any:
    from pclenav_ros.bringup.launch_actions import make_launch_description

    return make_launch_description(ARGUMENTS, plan_launch)
