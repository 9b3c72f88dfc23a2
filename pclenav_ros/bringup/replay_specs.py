"""The nodes that replay.launch.py starts for a bag, with their parameters. As a program, it reads and prints JSON."""

import json
import sys
from pathlib import Path
from typing import Any

from pclenav_ros.bringup.node_specs import get_tracker_preset_files
from pclenav_ros.errors import ErrorCode, PclenavError
from pclenav_ros.messages.bag_reader import BagReader
from pclenav_ros.records.store import find_case
from pclenav_ros.replay.config import ReplayConfig, parse_topic_remappings

_PATH_ARGUMENTS = ("bag", "case", "model", "params_file")
_PLAYER_ARGUMENTS = ("topics", "loop", "rate", "start_s")


def make_replay_parameters(launch_arguments: dict[str, str]) -> dict[str, dict[str, Any]]:
    """Return the parameters of each node by executable name. An empty launch argument counts as unset."""
    arguments = {name: text for name, text in launch_arguments.items() if text}
    paths = {name: str(Path(arguments[name]).absolute()) for name in _PATH_ARGUMENTS if name in arguments}
    params_files = list(get_tracker_preset_files(arguments.get("tracker", "")))
    if "params_file" in paths:
        params_files.append(Path(paths["params_file"]))
    remappings = parse_topic_remappings(arguments.get("topics", "").split())
    config = ReplayConfig(BagReader(Path(paths["bag"])), params_files, remappings)

    nodes: dict[str, dict[str, Any]] = {}
    if config.image_topic:
        model = {"model": paths["model"]} if "model" in paths else {}
        nodes["tilt_estimator"] = config.get_parameters("tilt_estimator") | model
        nodes["logbook"] = config.get_parameters("logbook")
    if config.tracker_topics:
        case = paths.get("case") or str(_find_recorded_case(config))
        values = config.navigation.model_dump(mode="json", exclude_none=True)
        for tool, tool_values in values.pop("tools").items():  # a ROS parameter cannot be a mapping
            values |= {f"tools.{tool}.{name}": value for name, value in tool_values.items()}
        nodes["navigation"] = values | {"case": case}
        nodes["viewers"] = config.get_parameters("viewers")

    player: dict[str, Any] = {name: arguments[name] for name in _PLAYER_ARGUMENTS if name in arguments}
    player["bag"] = paths["bag"]
    if params_files:
        player["params_files"] = [str(file) for file in params_files]
    return {"bag_player": player, **{name: {**values, "use_sim_time": True} for name, values in nodes.items()}}


def _find_recorded_case(config: ReplayConfig) -> Path:
    sha256 = config.get_file_sha256("navigation", "case")
    if not sha256:
        raise PclenavError(ErrorCode.BAD_PARAMETER, "The bag's tracker samples need the patient's case; set case:=.")
    return find_case(str(sha256))


if __name__ == "__main__":
    try:
        print(json.dumps(make_replay_parameters(json.loads(sys.argv[1]))))
    except PclenavError as error:
        print(f"replay: {error}", file=sys.stderr)
        sys.exit(2)
