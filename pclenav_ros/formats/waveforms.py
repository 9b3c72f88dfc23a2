"""Recorded breathing and pulse waveforms, which move the simulated tissue."""

from pathlib import Path

import numpy as np

from pclenav_ros.formats.cells import DelimitedFile
from pclenav_ros.formats.tables import MAX_TABLE_MB, Table, find_header, normalize_heading
from pclenav_ros.geometry.transforms import Array

_COLUMNS = ("t_s", "resp", "pulse")
_PULSE_HEADINGS = ("ppg", "abp", "abp_mmhg")


def read_waveform(path: Path) -> Array:
    """Return (N, 3) rows of time in seconds, breathing and pulse. The signals have any unit, and the pulse may be 0."""
    file = DelimitedFile(path, MAX_TABLE_MB)
    header = find_header(file, _COLUMNS[:2], _COLUMNS[2:], _get_column_name)
    if header is None:
        raise file.make_error(1, "no header names the columns 't_s' and 'resp'")
    table = Table(file, header, _COLUMNS)
    rows = np.array(
        [[table.get_number(row, name) if name in header.indices else 0.0 for name in _COLUMNS] for row in table.rows]
    )
    if len(rows) < 2:
        raise file.make_error(table.rows[0].line_number, "a waveform needs at least two rows")
    if len(unordered_indices := np.flatnonzero(np.diff(rows[:, 0]) <= 0)):
        raise file.make_error(table.rows[unordered_indices[0] + 1].line_number, "'t_s' does not increase")
    return rows


def _get_column_name(heading: str) -> str:
    name = normalize_heading(heading)
    return "pulse" if name in _PULSE_HEADINGS else name
