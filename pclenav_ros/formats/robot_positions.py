"""A table of the robot's lateral position at each frame, as `pclenav mosaic --positions` reads it."""

from dataclasses import dataclass
from pathlib import Path, PureWindowsPath

import numpy as np

from pclenav_ros.errors import ErrorCode, PclenavError
from pclenav_ros.formats.cells import DelimitedFile, Record
from pclenav_ros.formats.tables import MAX_TABLE_MB, Table, find_header, split_words
from pclenav_ros.geometry.transforms import Array

_UM_PER_UNIT = {"um": 1.0, "mm": 1e3, "m": 1e6}
_KEY_COLUMNS = ("file", "frame")
_SPELLINGS = {
    "\N{GREEK SMALL LETTER MU}m": "um",
    "micron": "um",
    "microns": "um",
    "filename": "file",
    "image": "file",
}

type _Key = tuple[str, int | None]  # the file's name or "", and the frame's index or None


@dataclass(frozen=True)
class RobotPositions:
    path: Path
    positions_um: dict[_Key, Array]

    def find_position_um(self, file: Path, frame_index: int, sequence_index: int) -> Array | None:
        """Return the position of the frame at `frame_index` in `file`, which is at `sequence_index` in the input."""
        names = file.name.casefold(), file.stem.casefold()
        keys: list[_Key] = [(name, index) for name in names for index in (frame_index, None, sequence_index)]
        return next((self.positions_um[key] for key in [*keys, ("", sequence_index)] if key in self.positions_um), None)


def read_robot_positions(path: Path) -> RobotPositions:
    """Read the columns x_um and y_um (or _mm, or _m), with `file`, `frame` or both. A row may have no position."""
    file = DelimitedFile(path, MAX_TABLE_MB)
    for unit, um_per_unit in _UM_PER_UNIT.items():
        columns = f"x_{unit}", f"y_{unit}"
        header = find_header(file, columns, _KEY_COLUMNS, _get_column_name)
        if header and header.indices.keys() & _KEY_COLUMNS:
            return RobotPositions(path, _read_rows(Table(file, header, columns), columns, um_per_unit))
    raise PclenavError(
        ErrorCode.BAD_TABLE,
        f"{path} has no header line with 'file' or 'frame', and x and y with their unit; add one like file,x_um,y_um.",
    )


def _get_column_name(heading: str) -> str:
    return "_".join(_SPELLINGS.get(word, word) for word in split_words(heading) if word not in ("name", "index"))


def _read_rows(table: Table, columns: tuple[str, str], um_per_unit: float) -> dict[_Key, Array]:
    positions_um: dict[_Key, Array] = {}
    for row in table.rows:
        if any(table.has_value(row, column) for column in columns):
            position_um = um_per_unit * np.array([table.get_number(row, column) for column in columns])
            if not np.array_equal(positions_um.setdefault(_read_key(table, row), position_um), position_um):
                raise table.file.make_error(row.line_number, "an earlier row gives this frame another position")
    return positions_um


def _read_key(table: Table, row: Record) -> _Key:
    name = PureWindowsPath(table.get_text(row, "file")).name.casefold() if table.has_value(row, "file") else ""
    if not table.has_value(row, "frame"):
        if not name:
            raise table.file.make_error(row.line_number, "neither 'file' nor 'frame' is given; fill one in")
        return name, None
    index = table.get_number(row, "frame")
    if index < 0 or not index.is_integer():
        raise table.file.make_error(row.line_number, f"'frame' is {index:g}; give the frame's index, from 0")
    return name, int(index)
