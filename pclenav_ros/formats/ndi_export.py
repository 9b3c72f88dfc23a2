"""The CSV export of NDI Track, with quaternions."""

from collections import defaultdict
from itertools import pairwise

from pclenav_ros.formats.cells import parse_number, parse_numbers
from pclenav_ros.formats.pose_samples import PoseSamples, parse_timestamp
from pclenav_ros.geometry.transforms import UNKNOWN_POSE, Array, from_quaternion

_FRAME_RATE_HZ = 60.0  # of a Polaris's frame counter
_MIN_MISSING_MAGNITUDE = 1e20  # a missing value is written as -3.697314E28


def parse_ndi_export(table: list[list[str]]) -> PoseSamples:
    """Parse the header and the data rows. Raises ValueError or KeyError if they are malformed."""
    if "q0" not in map(str.casefold, table[0]):
        raise ValueError("its rotations are not quaternions")
    header_blocks = _split_tool_blocks(table[0])
    samples = defaultdict(list)
    for row in table[1:]:
        row_blocks = _split_tool_blocks(row)
        if len(row_blocks) != len(header_blocks):
            raise ValueError(f"a row has {len(row_blocks)} tools, and the header has {len(header_blocks)}")
        for headings, cells in zip(header_blocks, row_blocks, strict=True):
            samples[" ".join(headings[0].split())].append(_parse_tool_block(headings, cells))
    return samples


def _split_tool_blocks(row: list[str]) -> list[list[str]]:
    """Return each tool's cells, from its port name on. The width depends on that row's marker count."""
    starts = [index for index, cell in enumerate(row) if cell.casefold().startswith("port ")]
    return [row[start:end] for start, end in pairwise([*starts, len(row)])]


def _parse_tool_block(headings: list[str], cells: list[str]) -> tuple[float, Array]:
    # The first State and Tx are the tool's, and the later ones are its markers'.
    fields = dict(reversed(list(zip(map(str.casefold, headings), cells, strict=False))))
    has_time = "time [sec]" in fields
    time_s = parse_timestamp(fields["time [sec]"]) if has_time else parse_timestamp(fields["frame"]) / _FRAME_RATE_HZ
    if not (fields["state"].casefold() == "ok" and abs(parse_number(fields["tx"])) < _MIN_MISSING_MAGNITUDE):
        return time_s, UNKNOWN_POSE
    if "Error" in headings and "error" not in fields:
        raise ValueError("a row is truncated")
    values = parse_numbers([fields[name] for name in ("qx", "qy", "qz", "q0", "tx", "ty", "tz")])
    return time_s, from_quaternion(values[:4], values[4:])
