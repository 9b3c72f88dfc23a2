"""Named points from a table with a header, or from three numbers per line, in LPS millimeters."""

from collections import defaultdict
from collections.abc import Iterator

import numpy as np

from pclenav_ros.errors import ErrorCode, PclenavError
from pclenav_ros.formats.cells import (
    DELIMITERS,
    DelimitedFile,
    Record,
    find_decimal_marks,
    is_number,
    parse_number,
    split_line,
)
from pclenav_ros.formats.coordinate_systems import CoordinateConvention, NamedPoints
from pclenav_ros.formats.space_tags import SpaceTags, TagProperty, get_key_property, is_tag_word, parse_value
from pclenav_ros.formats.tables import Table, TableHeader, find_header, normalize_heading, split_words

COLUMNS = ("name", "x", "y", "z")
_HEADER_COLUMNS = [(name, *axes) for axes in ("xyz", "lps", "ras") for name in ("name", "label")]
_SUMMARY_NAMES = ("total", "sum", "mean", "average")


def is_point_table(file: DelimitedFile) -> bool:
    return bool(_find_point_header(file) or _find_headerless_layout(file))


def read_point_table(file: DelimitedFile, convention: CoordinateConvention) -> NamedPoints:
    """Read the points. `convention` applies where the file states no axes or no unit."""
    if header := _find_point_header(file):
        return _read_named_points(file, header, convention)
    if layout := _find_headerless_layout(file):
        return _read_headerless_points(file, *layout, convention)
    raise _make_header_error(file)


def _get_column_name(heading: str) -> str:
    """Return the heading without its axes and unit: 'X (mm)' and 'ras_x' are both 'x'."""
    return "_".join(word for word in split_words(heading.replace(" in ", " ")) if not is_tag_word(word))


def _find_point_header(file: DelimitedFile) -> TableHeader | None:
    headers = (find_header(file, columns, get_column_name=_get_column_name) for columns in _HEADER_COLUMNS)
    return next(filter(None, headers), None)


def _make_header_error(file: DelimitedFile) -> PclenavError:
    remedy = f"name the columns {','.join(COLUMNS)}, in um, mm, cm or m"
    match = file.find_record(lambda cells: sum(bool({*COLUMNS} & {*split_words(cell)[:1]}) for cell in cells) > 1)
    if match is None:
        return PclenavError(ErrorCode.BAD_TABLE, f"{file.path} has no header line; add one, and {remedy}.")
    record = match[0]
    missing = [column for column in COLUMNS if column not in map(_get_column_name, record.cells)]
    headings = ", ".join(record.cells)[:200]
    return file.make_error(record.line_number, f"the header {headings!r} lacks {', '.join(missing)}; {remedy}")


def _read_named_points(file: DelimitedFile, header: TableHeader, convention: CoordinateConvention) -> NamedPoints:
    name_column, *axis_columns = header.indices
    table = Table(file, header, axis_columns)
    rows = table.rows
    tags = SpaceTags(file)
    unit_cells = [rows[0].cells[header.indices[column]] for column in axis_columns]
    if len(rows) > 1 and all(parse_value(TagProperty.UNIT, cell) for cell in unit_cells):
        tags.add_words(rows[0].line_number, " ".join(unit_cells))
        rows = rows[1:]
    tag_columns = _collect_tags(tags, table, rows)
    if len(rows) > 2 and normalize_heading(table.get_text(rows[-1], name_column)) in _SUMMARY_NAMES:
        raise file.make_error(rows[-1].line_number, "this row summarizes the rows above; remove it")

    positions = np.array([[table.get_number(row, column) for column in axis_columns] for row in rows])
    row_groups = defaultdict(list)  # the indices of the rows that have the same tag cells
    for row_index, row in enumerate(rows):
        row_groups[tuple(_get_cell(row, index) for index in tag_columns.values())].append(row_index)
    for tag_cells, row_indices in row_groups.items():
        line_number = rows[row_indices[0]].line_number
        row_tags = {name: (line_number, cell) for name, cell in zip(tag_columns, tag_cells, strict=True)}
        axes, unit = tags.resolve_convention(convention, row_tags=row_tags)
        positions[row_indices] = convention.to_lps_mm(positions[row_indices], axes, unit)
    return [(table.get_text(row, name_column), position) for row, position in zip(rows, positions, strict=True)]


def _collect_tags(tags: SpaceTags, table: Table, rows: list[Record]) -> dict[TagProperty, int]:
    """Add all text outside the names and the coordinates to `tags`, and return the index of each per-row tag column."""
    header = table.header
    header_line = header.record.line_number
    for line_number in range(1, header_line):
        tags.add_line(line_number)
    for comment in table.comments:
        tags.add_line(comment.line_number, is_above_rows=comment.line_number < rows[0].line_number)
    tags.add_words(header_line, "".join(list(header.indices)[1:]))  # columns r, a, s spell their own axes

    tag_columns: dict[TagProperty, int] = {}
    for index, heading in enumerate(header.record.cells):
        name = get_key_property(heading)
        has_values = any(_get_cell(row, index) for row in rows)
        if index in header.indices.values():
            tags.add_words(header_line, heading)
        elif name and has_values:
            first_index = tag_columns.setdefault(name, index)
            for row in rows:
                if _get_cell(row, index) != _get_cell(row, first_index):
                    raise table.file.make_error(row.line_number, f"two columns state a different {name}; keep one")
        elif _get_column_name(heading) not in header.indices:  # x_ras beside x is a second set of coordinates
            tags.add_heading(header_line, heading, has_values)
            for line_number, cell in _get_text_cells(rows, index):
                tags.add_mentions(line_number, cell)
    return tag_columns


def _get_cell(row: Record, index: int) -> str:
    return row.cells[index] if index < len(row.cells) else ""


def _get_text_cells(rows: list[Record], index: int) -> Iterator[tuple[int, str]]:
    return ((row.line_number, cell) for row in rows if (cell := _get_cell(row, index)) and not is_number(cell))


def _find_headerless_layout(file: DelimitedFile) -> tuple[str, list[int]] | None:
    """Return the delimiter and the cell indices, if the first non-empty line is three numbers."""
    first_line = next((line for line in file.lines if line.strip(DELIMITERS + "\n")), "")
    for delimiter in DELIMITERS:
        cells = split_line(first_line, delimiter)
        indices = _get_filled_indices(cells)
        if len(indices) == 3 and all(is_number(cells[index]) for index in indices):
            return (" ", [0, 1, 2]) if delimiter.isspace() else (delimiter, indices)
    return None


def _get_filled_indices(cells: list[str]) -> list[int]:
    return [index for index, cell in enumerate(cells) if cell]


def _read_headerless_points(
    file: DelimitedFile, delimiter: str, indices: list[int], convention: CoordinateConvention
) -> NamedPoints:
    """Read three numbers per line. The points are named 1, 2, 3 and so on."""
    rows = list(file.read_records(delimiter))
    decimal_marks = find_decimal_marks(cell for row in rows for cell in row.cells)
    positions = []
    for row in rows:
        if _get_filled_indices(row.cells) != indices:
            message = (
                f"a file without a header needs three numbers on each line; correct it, or add {','.join(COLUMNS)}"
            )
            raise file.make_error(row.line_number, message)
        try:
            positions.append([parse_number(row.cells[index], decimal_marks) for index in indices])
        except ValueError as error:
            raise file.make_error(row.line_number, str(error)) from None
    axes, unit = SpaceTags(file).resolve_convention(convention)
    positions_mm = convention.to_lps_mm(np.array(positions), axes, unit)
    return [(str(number), position_mm) for number, position_mm in enumerate(positions_mm, 1)]
