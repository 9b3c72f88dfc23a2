"""The nodes of each configuration (simulation, robot and navigation), with their parameters.

The launch files and `pclenav demo` start these. This module imports neither rclpy nor launch.
"""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pclenav_ros.errors import ErrorCode, PclenavError
from pclenav_ros.files import check_output
from pclenav_ros.messages.topics import get_tool_topic
from pclenav_ros.paths import get_share_directory, get_shipped_case_path

_VECTOR_PARAMETERS = ("tip_mm", "probe_axis", "crop")


@dataclass(frozen=True)
class NodeSpec:
    executable: str
    params_files: tuple[Path, ...]  # a later file overrides an earlier one
    overrides: dict[str, Any]  # these override all files


def make_simulation_specs(
    case: Path | None = None,
    texture: Path | None = None,
    model: Path | None = None,
    seed: int | None = None,
    operate: bool | None = None,
    params_file: Path | None = None,
    microscope: Path | None = None,
    commissioning: Path | None = None,
) -> list[NodeSpec]:
    """Return both pipelines and their simulators. An argument that is None does not override its parameter."""
    files = _list_params_files("sim.yaml", params_file)
    case = case or get_shipped_case_path()
    overrides: dict[str, dict[str, Any]] = {
        "sim_smarpod": {},
        "sim_microscope": {"seed": seed, "texture": texture, "microscope": microscope},
        "tilt_estimator": {"model": model},
        "pivot_controller": {"commissioning": commissioning},
        "sim_surgeon": {"seed": seed, "case": case, "operate": operate},
        "navigation": {"case": case},
    }
    return [NodeSpec(executable, files, _make_overrides(values)) for executable, values in overrides.items()]


def make_robot_specs(
    driver_arguments: dict[str, str],
    crop: str = "",
    commissioning: Path | None = None,
    model: Path | None = None,
    video: Path | None = None,
    params_file: Path | None = None,
) -> list[NodeSpec]:
    """Return the probe pipeline for real hardware, with the driver first. An empty argument overrides nothing."""
    files = _list_params_files("robot.yaml", params_file)
    overrides: dict[str, dict[str, Any]] = {
        "smarpod_driver": {name: _parse_argument(name, text) for name, text in driver_arguments.items() if text},
        "tilt_estimator": {"model": model},
        "pivot_controller": {"commissioning": commissioning},
    }
    if video:
        overrides["frame_source"] = {"video": video, "crop": _parse_argument("crop", crop) if crop else None}
    return [NodeSpec(executable, files, _make_overrides(values)) for executable, values in overrides.items()]


def make_navigation_specs(
    case: Path, tracker: str = "", params_file: Path | None = None, tip_calibration: Path | None = None, **tools: str
) -> list[NodeSpec]:
    """Return the navigation node, then `igtl_tracker` for PLUS. `tools` are the driver's names of the tools."""
    files = _list_params_files("navigation.yaml", *get_tracker_preset_files(tracker), params_file)
    overrides = _make_overrides({"case": case, "tip_calibration": tip_calibration})
    specs = [NodeSpec("navigation", files, overrides | get_tool_parameters(tracker, **tools))]
    if tracker == "plus":
        specs.append(NodeSpec("igtl_tracker", files, {tool: name for tool, name in tools.items() if name}))
    return specs


def make_companion_specs(spec: NodeSpec, *executables: str) -> list[NodeSpec]:
    """Return specs for `executables` with the parameter files of `spec`."""
    return [NodeSpec(executable, spec.params_files, {}) for executable in executables]


def make_recorder_specs(bag_path: Path | None) -> list[NodeSpec]:
    """Return the recorder, or no node if `bag_path` is None."""
    if bag_path is None:
        return []
    check_output(bag_path, replace=False)
    return [NodeSpec("recorder", (), _make_overrides({"bag": bag_path}))]


def get_tool_parameters(tracker: str, **tools: str) -> dict[str, str]:
    """Return the navigation node's parameters for the non-empty `tools`. PLUS tools use the default topics."""
    return {tool: get_tool_topic(tool) if tracker == "plus" else name for tool, name in tools.items() if name}


def list_tracker_presets() -> dict[str, Path]:
    return {file.stem: file for file in sorted((get_share_directory() / "config" / "trackers").glob("*.yaml"))}


def get_tracker_preset_files(name: str) -> tuple[Path, ...]:
    """Return the preset's parameter file, or no file if `name` is empty."""
    presets = list_tracker_presets()
    if name and name not in presets:
        raise PclenavError(ErrorCode.BAD_PARAMETER, f"No tracker preset is named {name!r}; use {', '.join(presets)}.")
    return (presets[name],) if name else ()


def _list_params_files(default_name: str, *files: Path | None) -> tuple[Path, ...]:
    return (get_share_directory() / "config" / default_name, *filter(None, files))


def _parse_argument(name: str, text: str) -> str | list[float]:
    if name not in _VECTOR_PARAMETERS:
        return text
    try:
        return [float(part) for part in text.strip("[]() ").split(",")]
    except ValueError:
        raise PclenavError(
            ErrorCode.BAD_PARAMETER, f"'{name}' is {text!r}; it must be a list of numbers, such as [0, 0, 37.4]."
        ) from None


def _make_overrides(values: dict[str, Any]) -> dict[str, Any]:
    """Drop None values, and convert paths to absolute strings."""
    return {
        name: str(value.absolute()) if isinstance(value, Path) else value
        for name, value in values.items()
        if value is not None
    }
