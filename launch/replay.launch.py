"""Play a bag's inputs into the live nodes, on simulated time. No driver and no controller is started."""

import json
import subprocess
import sys
from typing import Any

from pclenav_ros.bringup.launch_plan import (
    COMMON_ARGUMENTS,
    NODE_PYTHON,
    ArgumentValues,
    LaunchArgument,
    LaunchPlan,
    get_path_argument,
    make_launch_plan,
    make_optional_arguments,
)
from pclenav_ros.bringup.node_specs import NodeSpec

OPTIONAL_ARGUMENTS = {
    "case": "A case that replaces the recorded one.",
    "model": "A tilt model. Default: the shipped one.",
    "tracker": "A tracker preset, for a bag without settings.",
    "topics": "Space-separated remappings to the bag's topics, such as 'pcle/image_raw:=/cam/image'.",
    "loop": "true restarts playback at the end of the bag.",
    "rate": "Playback speed relative to real time. Default: 1.",
    "start_s": "Start offset in seconds. Default: 0.",
}
ARGUMENTS = [
    LaunchArgument("bag", "The directory or a file of an MCAP or sqlite3 bag.", default=None),
    *COMMON_ARGUMENTS,
    *make_optional_arguments(OPTIONAL_ARGUMENTS),
]


def plan_launch(values: ArgumentValues) -> LaunchPlan:
    arguments = {name: values[name] for name in OPTIONAL_ARGUMENTS}
    arguments |= {name: str(get_path_argument(values, name) or "") for name in ("bag", "case", "model", "params_file")}
    # Reading a bag needs libraries that the interpreter of `ros2 launch` may lack.
    process = subprocess.run(
        [NODE_PYTHON, "-m", "pclenav_ros.bringup.replay_specs", json.dumps(arguments)], stdout=subprocess.PIPE
    )
    if process.returncode:
        sys.exit(process.returncode)
    return make_launch_plan(
        values, [NodeSpec(name, (), overrides) for name, overrides in json.loads(process.stdout).items()]
    )


def generate_launch_description() -> Any:
    from pclenav_ros.bringup.launch_actions import make_launch_description

    return make_launch_description(ARGUMENTS, plan_launch)
