"""4x4 pose matrices as text, in row-major order."""

import re

import numpy as np

from pclenav_ros.errors import ErrorCode, PclenavError
from pclenav_ros.formats.cells import DELIMITERS, DelimitedFile, is_number, parse_numbers, split_line
from pclenav_ros.formats.coordinate_systems import MM_PER_UNIT
from pclenav_ros.formats.pose_samples import PoseSamples
from pclenav_ros.formats.space_tags import SpaceTags, TagProperty
from pclenav_ros.geometry.transforms import UNKNOWN_POSE, is_rigid

_MATRIX_CELL_COUNTS = (4, 16)
_TITLE = re.compile(r'[\s"]*+(?!nan|inf)(?:[^\W\d]|#)', re.IGNORECASE)


def starts_with_matrix(file: DelimitedFile) -> bool:
    """Return whether the first line that is not a title has 4 or 16 numbers."""
    return bool(_split_matrix_line(next(filter(_is_matrix_line, file.lines), "")))


def _is_matrix_line(line: str) -> bool:
    """Return False for a blank line, and for a title or comment, which starts with a word or #."""
    return bool(line.strip(DELIMITERS + '"\n')) and not _TITLE.match(line)


def _split_matrix_line(line: str) -> list[str]:
    """Return the 4 or 16 numeric cells of a line, or none."""
    for delimiter in (delimiter for delimiter in DELIMITERS if delimiter in line):
        cells = [cell for cell in split_line(line.replace('"', ""), delimiter) if cell]
        if len(cells) in _MATRIX_CELL_COUNTS and all(map(is_number, cells)):
            return cells
    return []


def read_matrices(file: DelimitedFile) -> PoseSamples:
    """Read 4x4 matrices by rows, in millimeters unless a title states another unit."""
    tags = SpaceTags(file)
    numbers: list[float] = []
    for line_number, line in enumerate(file.lines, 1):
        if not _is_matrix_line(line):
            tags.add_line(line_number, is_above_rows=not numbers)
        elif cells := _split_matrix_line(line):
            numbers += parse_numbers(cells)
        else:
            raise ValueError(f"line {line_number} is not 4 or 16 numbers")
    if len(numbers) % 16:
        raise ValueError("its last matrix is truncated")
    poses = np.reshape(numbers, (-1, 4, 4))
    is_invalid = np.isfinite(poses).all((1, 2)) & poses.any((1, 2)) & ~is_rigid(poses)
    if is_invalid.any():
        raise PclenavError(
            ErrorCode.BAD_TABLE,
            f"Matrix {is_invalid.argmax() + 1} in {file.path} is not a rigid transform; "
            "write each by rows, ending in 0 0 0 1.",
        )
    if not len(poses):
        return {}
    poses[:, :3, 3] *= MM_PER_UNIT[tags.resolve_property(TagProperty.UNIT, "mm")]
    return {"tool": [(np.nan, pose if pose.any() else UNKNOWN_POSE) for pose in poses]}
