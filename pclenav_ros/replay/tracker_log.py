"""Convert a PLUS, NDI or Motive log to a bag."""

import re
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path

import numpy as np

from pclenav_ros.errors import ErrorCode, PclenavError
from pclenav_ros.formats.ros_parameters import read_parameters
from pclenav_ros.formats.tracker_logs import DEFAULT_POINTER_NAMES, read_tracks, select_tool
from pclenav_ros.geometry.transforms import scale_translation
from pclenav_ros.geometry.units import M_PER_MM, NS_PER_S
from pclenav_ros.messages.bag_writer import BagWriter
from pclenav_ros.messages.encode import MessageFactory
from pclenav_ros.messages.topics import get_tool_topic
from pclenav_ros.tracking.trajectory import Trajectory

_FIRST_STAMP_S = 1000.0  # a log may start at zero, but a zero stamp marks a lost tool
_PLUS_TRANSFORM_NAME = re.compile(r"\w+?To(?P<parent>[A-Z]\w*)")


def convert_tracker_log(
    log_path: Path, bag_path: Path, params_files: Sequence[Path], pointer: str | None, reference: str | None
) -> None:
    """Write the poses of the log's tools `pointer` and `reference` to a new bag, on the default topics."""
    trajectories = read_tracks(log_path)
    names = {"pointer": select_tool(trajectories, pointer, "--pointer", DEFAULT_POINTER_NAMES)}
    if read_parameters(params_files, "navigation").get("use_reference", True):
        candidates = {name: trajectory for name, trajectory in trajectories.items() if name != names["pointer"]}
        option = "--reference, or set use_reference to false"
        names["reference"] = select_tool(candidates, reference, option, ["reference"])
    parent_frames = {match["parent"] for name in names.values() if (match := _PLUS_TRANSFORM_NAME.fullmatch(name))}
    if len(parent_frames) > 1:
        raise PclenavError(
            ErrorCode.WRONG_FRAME,
            f"{' and '.join(names.values())} are in different frames; select two with the same parent frame, "
            "or set use_reference to false if the first is relative to the reference.",
        )
    write_trajectories(bag_path, {tool: trajectories[name] for tool, name in names.items()})


def write_trajectories(bag_path: Path, trajectories: dict[str, Trajectory]) -> None:
    """Write each tool's poses, in millimeters in `trajectories`, to its default topic in a new bag."""
    stamps_s = np.concatenate([trajectory.stamps_s for trajectory in trajectories.values()])
    if not np.isfinite(stamps_s).all():
        raise PclenavError(
            ErrorCode.BAD_TABLE, "A list of matrices has no timestamps; replay a bag, or a PLUS, NDI or Motive log."
        )
    stamps_s = stamps_s - stamps_s.min() + _FIRST_STAMP_S
    samples = [(tool, pose_mm) for tool, trajectory in trajectories.items() for pose_mm in trajectory.poses]
    with closing(BagWriter(bag_path)) as bag:
        factory = MessageFactory(bag.types.make_message)
        for index in np.argsort(stamps_s, kind="stable"):
            tool, pose_mm = samples[index]
            stamp_ns = round(stamps_s[index] * NS_PER_S)
            message = factory.make_pose(scale_translation(pose_mm, M_PER_MM), factory.make_header("tracker", stamp_ns))
            bag.write(f"/{get_tool_topic(tool)}", message, stamp_ns)
