"""The tokenizer and the number parser of every delimited file: tables, points, .fcsv and tracker logs."""

import csv
import io
import re
import reprlib
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import chain, islice
from pathlib import Path
from typing import NamedTuple

from pclenav_ros.errors import ErrorCode, PclenavError
from pclenav_ros.files import read_text
from pclenav_ros.formats.workbooks import is_workbook, read_sheets

DELIMITERS = ",;\t| "
MAX_HEADER_LINE = 50
NOTES_LINE = 0  # the line number of a file's `notes`

_MAX_HEADER_LENGTH = 20_000  # characters
_NUMBER = re.compile(
    r"[+\N{MINUS SIGN}-]?(?:(?:\d++(?:[.,]\d*+)?|[.,]\d++)(?:e[+\N{MINUS SIGN}-]?\d++)?|nan|inf(?:inity)?)",
    re.IGNORECASE,
)
_POSSIBLY_GROUPED = re.compile(r"[+-]?[1-9]\d{0,2}([.,])\d{3}")
_CARRIAGE_RETURN_IN_ROW = re.compile(r"\r(?=,)")


class Record(NamedTuple):
    line_number: int  # counted from 1
    cells: list[str]


class DelimitedFile:
    """The lines of a text file, or the rows of a workbook as tab-delimited lines."""

    def __init__(self, path: Path, limit_mb: int) -> None:
        self.path = path
        self.notes: list[str] = []  # the text of a workbook outside `lines`
        if is_workbook(path):
            self.lines, self.notes = _select_sheet(path, read_sheets(path, limit_mb))
            return
        text = read_text(path, limit_mb)
        if "\n" in text:  # Slicer keeps the carriage return of an imported row's last cell, and appends more cells
            text = _CARRIAGE_RETURN_IN_ROW.sub("", text)
        self.lines = io.StringIO(text, newline=None).readlines()

    def find_record(self, predicate: Callable[[list[str]], bool]) -> tuple[Record, str] | None:
        """Return the first record within MAX_HEADER_LINE lines that satisfies `predicate`, and its delimiter."""
        for line_number, line in enumerate(self.lines[:MAX_HEADER_LINE], 1):
            for delimiter in DELIMITERS if len(line) <= _MAX_HEADER_LENGTH else ():
                if predicate(cells := split_line(line, delimiter)):
                    return Record(line_number, cells), delimiter
        return None

    def read_records(self, delimiter: str, first_line_number: int = 1) -> Iterator[Record]:
        """Yield each record that has a non-empty cell. A quoted cell may span lines."""
        line_number = first_line_number
        lines = chain(islice(self.lines, first_line_number - 1, None), ["\n"])  # only an open quote reaches this line
        try:
            for line_count, cells in _tokenize_lines(lines, delimiter):
                if any(cells):
                    if first_line_number + line_count - 1 > len(self.lines):
                        raise self.make_error(line_number, "a quotation mark is never closed")
                    yield Record(line_number, cells)
                line_number = first_line_number + line_count
        except csv.Error as error:
            raise self.make_error(line_number, str(error)) from None

    def make_error(self, line_number: int, message: str, code: ErrorCode = ErrorCode.BAD_TABLE) -> PclenavError:
        location = "a sheet's title or another sheet" if line_number == NOTES_LINE else f"line {line_number}"
        return PclenavError(code, f"{self.path}, {location}: {message}.")


def _select_sheet(path: Path, sheets: dict[str, list[str]]) -> tuple[list[str], list[str]]:
    """Return the lines of the only sheet with a row of three numbers; and its title with the other sheets' lines."""
    titles = [
        title
        for title, lines in sheets.items()
        if any(sum(map(is_number, split_line(line, "\t"))) >= 3 for line in lines)
    ]
    titles = titles or [title for title, lines in sheets.items() if any(map(str.strip, lines))]
    if len(titles) != 1:
        raise PclenavError(ErrorCode.BAD_TABLE, f"{path} has {len(titles)} visible sheets with data; keep exactly one.")
    return sheets[titles[0]], [*titles, *(line for title in sheets if title not in titles for line in sheets[title])]


def split_line(line: str, delimiter: str) -> list[str]:
    """Return the cells of one line, or none if a cell exceeds the csv module's size limit."""
    with suppress(csv.Error):
        return next(_tokenize_lines([line], delimiter))[1]
    return []


def _tokenize_lines(lines: Iterable[str], delimiter: str) -> Iterator[tuple[int, list[str]]]:
    """Yield the count of lines consumed and the stripped cells. The delimiter " " is any run of spaces and tabs."""
    if delimiter == " ":
        lines = (line.replace("\t", " ") for line in lines)
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
    for cells in reader:
        yield reader.line_num, [cell.strip().strip("\0") for cell in cells]


def is_number(text: str) -> bool:
    return _NUMBER.fullmatch(text) is not None


def find_decimal_marks(cells: Iterable[str]) -> set[str]:
    """Return which of "." and "," occur in the numeric cells."""
    marks: set[str] = set()
    for cell in cells:
        for mark in ".,":
            if mark not in marks and mark in cell and is_number(cell):
                marks.add(mark)
    return marks


def parse_number(text: str, decimal_marks: Collection[str] = ()) -> float:
    """Parse a number with a decimal point or comma. NaN and infinity are numbers.

    Raises ValueError otherwise, and for 1,234 or 1.234 if the surrounding numbers have both `decimal_marks`.
    """
    if not is_number(text):
        raise ValueError(f"{reprlib.repr(text)} is not a number")
    text = text.replace("\N{MINUS SIGN}", "-")
    if len(decimal_marks) > 1 and (grouped := _POSSIBLY_GROUPED.fullmatch(text)):
        raise ValueError(
            f"the {grouped[1]!r} in {text!r} may group thousands, since other numbers have a different decimal mark; "
            "use one decimal mark and no grouping"
        )
    return float(text.replace(",", "."))


def parse_numbers(cells: Sequence[str]) -> list[float]:
    """Parse cells that should share one decimal mark."""
    decimal_marks = find_decimal_marks(cells)
    return [parse_number(cell, decimal_marks) for cell in cells]


def is_comment(cells: Sequence[str], number_indices: Iterable[int]) -> bool:
    """A record that starts with # is a comment, unless most of its non-empty cells at `number_indices` are numbers."""
    if not cells[0].startswith("#"):
        return False
    values = [cells[index] for index in number_indices if index < len(cells) and cells[index]]
    return 2 * sum(map(is_number, values)) <= len(values)
