"""What a launch file would start, evaluated without the `launch` package."""

import runpy

from pclenav_ros.paths import get_share_directory

LAUNCH_NAMES = ("navigation", "replay", "robot", "sim")


def get_launch_path(name):
    return get_share_directory() / "launch" / f"{name}.launch.py"


def load_launch_file(name):
    return runpy.run_path(str(get_launch_path(name)))


def plan_launch_file(name, **values):
    launch_file = load_launch_file(name)
    defaults = {argument.name: argument.default for argument in launch_file["ARGUMENTS"]}
    assert values.keys() <= defaults.keys()
    return launch_file["plan_launch"](defaults | {name: str(value) for name, value in values.items()})
