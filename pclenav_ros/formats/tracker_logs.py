"""Recorded tool poses in millimeters, from a bag, a PLUS sequence, an NDI or Motive export, or text matrices."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from pathlib import Path

import numpy as np

from pclenav_ros.errors import ErrorCode, PclenavError
from pclenav_ros.formats.cells import DelimitedFile
from pclenav_ros.formats.motive_export import parse_motive_export
from pclenav_ros.formats.ndi_export import parse_ndi_export
from pclenav_ros.formats.plus_sequence import is_plus_sequence, read_plus_sequence
from pclenav_ros.formats.pose_matrices import read_matrices, starts_with_matrix
from pclenav_ros.formats.pose_samples import PoseSamples
from pclenav_ros.geometry.transforms import UNKNOWN_POSE, scale_translation
from pclenav_ros.geometry.units import MM_PER_M, NS_PER_S
from pclenav_ros.names import normalize_name
from pclenav_ros.tracking.trajectory import Trajectory

MAX_LOG_MB = 500
DEFAULT_POINTER_NAMES = ("pointer", "stylus")
_EXPORT_FIRST_CELLS = ("tools", "format version")  # of NDI's and of Motive's export


def read_tracks(path: Path) -> dict[str, Trajectory]:
    """Return each tool's trajectory, by its name in the file."""
    from pclenav_ros.messages.bag_files import is_bag

    read_samples: Callable[[Path], PoseSamples] = _read_bag_poses if is_bag(path) else _read_text_log
    try:
        samples = read_plus_sequence(path) if is_plus_sequence(path) else read_samples(path)
    except KeyError as error:
        raise PclenavError(
            ErrorCode.BAD_TABLE, f"{path} lacks the tracker log field {error}; export it again."
        ) from None
    except (ValueError, IndexError) as error:
        raise PclenavError(
            ErrorCode.BAD_TABLE, f"{path} is not a valid tracker log ({error!s:.200}); export it again."
        ) from None
    if not samples:
        raise PclenavError(
            ErrorCode.BAD_TABLE, f"{path} contains no poses; pass a bag, a PLUS, NDI or Motive log, or 4x4 matrices."
        )
    return {name: Trajectory(*map(np.array, zip(*pairs, strict=True))) for name, pairs in samples.items()}


def select_tool(
    trajectories: dict[str, Trajectory], requested_name: str | None, option: str, default_names: Iterable[str] = ()
) -> str:
    """Return the one tool name that equals, or else contains, `requested_name`.

    Without `requested_name`, return the only tool, or the one that matches one of `default_names`.
    """
    if len(trajectories) == 1 and not requested_name:
        return next(iter(trajectories))
    queries = [normalize_name(name) for name in ([requested_name] if requested_name else default_names)]
    exact_names = {query.lstrip("/") for query in queries}
    matches = [name for name in trajectories if normalize_name(name).lstrip("/") in exact_names]
    matches = matches or [name for name in trajectories if any(query in normalize_name(name) for query in queries)]
    if len(matches) != 1:
        raise PclenavError(
            ErrorCode.BAD_PARAMETER,
            f"The recording has {', '.join(map(repr, trajectories)) or 'no other tool'}; name one with {option}.",
        )
    return matches[0]


def _read_bag_poses(path: Path) -> PoseSamples:
    from pclenav_ros.messages.bag_reader import BagReader
    from pclenav_ros.messages.tracker_inputs import POSE_TYPE_SUFFIXES, decode_poses

    bag = BagReader(path)
    samples = defaultdict(list)
    for record in bag.read_records(
        [topic for topic, message_type in bag.topics.items() if message_type.endswith(POSE_TYPE_SUFFIXES)]
    ):
        for name, stamp_ns, pose in decode_poses(bag.decode_record(record)):
            label = f"{record.topic}:{name}" if name else record.topic
            samples[label].append(
                (stamp_ns / NS_PER_S, scale_translation(pose, MM_PER_M) if stamp_ns > 0 else UNKNOWN_POSE)
            )
    return samples


def is_tracker_log(path: Path) -> bool:
    """Return whether a delimited file has the header of an NDI or Motive export, or a matrix row."""
    file = DelimitedFile(path, MAX_LOG_MB)
    return bool(file.find_record(_is_export_header)) or starts_with_matrix(file)


def _is_export_header(cells: list[str]) -> bool:
    return len(cells) > 1 and cells[0].casefold() in _EXPORT_FIRST_CELLS


def _read_text_log(path: Path) -> PoseSamples:
    file = DelimitedFile(path, MAX_LOG_MB)
    match = file.find_record(_is_export_header)
    if match is None or match[1] == " ":  # a title may start with "Tools"
        return read_matrices(file)
    header, delimiter = match
    table = [record.cells for record in file.read_records(delimiter, header.line_number)]
    return parse_ndi_export(table) if header.cells[0].casefold() == "tools" else parse_motive_export(table)
