"""Tables with a header of named columns, in any column order, letter case and delimiter."""

import math
import re
import reprlib
import unicodedata
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from pclenav_ros.errors import ErrorCode
from pclenav_ros.formats.cells import DelimitedFile, Record, find_decimal_marks, is_comment, parse_number

MAX_TABLE_MB = 100

_WORD = re.compile(r"[^\W_]+")


@dataclass(frozen=True)
class TableHeader:
    record: Record
    delimiter: str
    indices: dict[str, int]  # of the cell of each column that is read


def split_words(text: str) -> list[str]:
    """Return the lower-case words of `text`, without punctuation: 'Tilt X (deg)' gives tilt, x and deg."""
    return _WORD.findall(unicodedata.normalize("NFKC", text).casefold())


def normalize_heading(heading: str) -> str:
    return "_".join(split_words(heading))


def find_header(
    file: DelimitedFile,
    columns: Sequence[str],
    optional_columns: Sequence[str] = (),
    get_column_name: Callable[[str], str] = normalize_heading,
) -> TableHeader | None:
    """Find the first line that names all `columns`, in any order, case and delimiter.

    A heading that equals a column's name takes precedence over one that `get_column_name` maps to it.
    """
    match = file.find_record(lambda cells: len(cells) >= len(columns) and {*columns} <= {*map(get_column_name, cells)})
    if match is None:
        return None
    record, delimiter = match
    indices = {}
    for column in (*columns, *optional_columns):
        matches = [index for index, cell in enumerate(record.cells) if get_column_name(cell) == column]
        matches = [index for index in matches if normalize_heading(record.cells[index]) == column] or matches
        if len(matches) > 1:
            raise file.make_error(record.line_number, f"two columns are named '{column}'; keep one")
        if matches:
            indices[column] = matches[0]
    return TableHeader(record, delimiter, indices)


class Table:
    """The records under a header, split into `rows` and `comments`. Every row has a cell in each column."""

    def __init__(self, file: DelimitedFile, header: TableHeader, number_columns: Sequence[str]) -> None:
        self.file = file
        self.header = header
        self.rows: list[Record] = []
        self.comments: list[Record] = []
        number_indices = [header.indices[column] for column in number_columns if column in header.indices]
        headings = [cell.casefold().lstrip("# ") for cell in header.record.cells]
        column_count = max(index for index, heading in enumerate(headings) if heading) + 1
        last_index = max(header.indices.values())
        for record in file.read_records(header.delimiter, header.record.line_number + 1):
            cells = record.cells
            if [cell.casefold() for cell in cells] == headings:  # concatenated files repeat the header
                continue
            if is_comment(cells, number_indices):
                self.comments.append(record)
            elif len(cells) <= last_index or any(cells[column_count:]):
                raise file.make_error(
                    record.line_number,
                    f"{len(cells)} values under {column_count} columns; give one value for each column, "
                    "and no decimal commas between delimiting commas",
                )
            else:
                self.rows.append(record)
        if not self.rows:
            raise file.make_error(header.record.line_number, "the table has a header and no rows")
        self._decimal_marks = find_decimal_marks(row.cells[index] for row in self.rows for index in number_indices)

    def has_value(self, row: Record, column: str) -> bool:
        return column in self.header.indices and bool(row.cells[self.header.indices[column]])

    def get_text(self, row: Record, column: str) -> str:
        if not self.has_value(row, column):
            raise self.file.make_error(row.line_number, f"'{column}' is empty; fill it in")
        return row.cells[self.header.indices[column]]

    def get_number(self, row: Record, column: str) -> float:
        text = self.get_text(row, column)
        try:
            value = parse_number(text, self._decimal_marks)
        except ValueError as error:
            raise self.file.make_error(row.line_number, f"in column '{column}', {error}") from None
        if not math.isfinite(value):
            message = f"'{column}' is {reprlib.repr(text)}, which is not finite; correct or remove that row"
            raise self.file.make_error(row.line_number, message, ErrorCode.NOT_FINITE)
        return value
