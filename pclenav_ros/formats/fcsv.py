"""3D Slicer's .fcsv, of any version and under any file name: named points, in LPS millimeters."""

import re

import numpy as np

from pclenav_ros.formats.cells import MAX_HEADER_LINE, DelimitedFile, Record, is_comment, parse_numbers, split_line
from pclenav_ros.formats.coordinate_systems import CoordinateConvention, NamedPoints
from pclenav_ros.formats.space_tags import SpaceTags
from pclenav_ros.formats.tables import split_words

_COLUMNS = split_words("id,x,y,z,ow,ox,oy,oz,vis,sel,lock,label,desc,associatedNodeID")
_SLICER_3_COLUMNS = split_words("label,x,y,z,sel,vis")
_MIN_CELL_COUNT = _COLUMNS.index("label") + 1
_STATUS_PLACED = "2"
_DELIMITERS = ",;\t"  # a spreadsheet may have saved the file again
_SIGNATURE = re.compile(
    r'"?#\s*(?:markups fiducial file|fiducial list file|columns\s*=\s*id\W+x\W+y\W+z)', re.IGNORECASE
)
_PROPERTY = re.compile(r'\s*+"?#\s*+(\w++)\s*+=(.*)')


def is_fcsv(file: DelimitedFile) -> bool:
    return file.path.suffix.lower() == ".fcsv" or any(map(_SIGNATURE.match, file.lines[:MAX_HEADER_LINE]))


def read_fcsv(file: DelimitedFile, convention: CoordinateConvention) -> NamedPoints:
    """Read the points that have a position. Without a tag or a `convention`, they are RAS millimeters."""
    first_row = next((line for line in file.lines if line.strip(' \t,;"\n')[:1] not in ("", "#")), "")
    delimiter = max(_DELIMITERS, key=lambda delimiter: len(split_line(first_row, delimiter)))
    tags = SpaceTags(file)
    columns: list[str] = []
    rows: list[Record] = []
    for record in file.read_records(delimiter):
        property_match = _PROPERTY.match(file.lines[record.line_number - 1])
        if property_match and property_match[1].casefold() == "columns":
            columns = split_words(property_match[2])
        elif property_match or is_comment(record.cells, (1, 2, 3)):
            tags.add_line(record.line_number, is_above_rows=not rows)
        else:
            rows.append(record)
    axes, unit = tags.resolve_convention(convention, default_axes="RAS")

    points: NamedPoints = []
    for line_number, cells in rows:
        try:
            if len(cells) != len(rows[0].cells):
                raise ValueError(
                    f"{len(cells)} values, and {len(rows[0].cells)} in the first row; check for an extra delimiter"
                )
            values = _map_cells(cells, columns or (_SLICER_3_COLUMNS if len(cells) <= 6 else _COLUMNS))
            if values["status"] == _STATUS_PLACED:
                position = np.array(parse_numbers([values[axis] for axis in "xyz"]))
                points.append((values.get("label") or str(len(points) + 1), convention.to_lps_mm(position, axes, unit)))
        except ValueError as error:
            raise file.make_error(line_number, str(error)) from None
    return points


def _map_cells(cells: list[str], columns: list[str]) -> dict[str, str]:
    """Return the cells by column. Slicer 5 appends two unnamed ones: the position status, and an auto-created flag."""
    extra_cells = cells[len(columns) :]
    has_status = len(columns) == len(_COLUMNS) and re.fullmatch("[0-3],[01],*", ",".join(extra_cells))
    if len(cells) < min(len(columns), _MIN_CELL_COUNT) or (any(extra_cells) and not has_status):
        raise ValueError(f"{len(cells)} values under {len(columns)} columns; check for an extra delimiter")
    values = dict(zip(columns, cells, strict=False))
    if not {*"xyz"} <= values.keys():
        raise ValueError("the '# columns' line does not name x, y and z")
    return values | {"status": extra_cells[0] if has_status else _STATUS_PLACED}
