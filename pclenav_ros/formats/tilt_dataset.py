"""A tilt dataset: a directory of images with labels.csv."""

import csv
import math
import re
import reprlib
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from pclenav_ros.errors import ErrorCode, PclenavError
from pclenav_ros.files import read_text, write_atomically
from pclenav_ros.formats.cells import DelimitedFile
from pclenav_ros.formats.tables import MAX_TABLE_MB, Table, TableHeader, find_header, split_words

LABELS_FILE_NAME = "labels.csv"
MAX_TILT_DEG = 45.0
_COLUMNS = ("file", "site", "tilt_x_deg", "tilt_y_deg", "gap_um")
_NUMBER_COLUMNS = _COLUMNS[2:]
_UNIT_SPELLINGS = {"degree": "deg", "degrees": "deg", "\N{GREEK SMALL LETTER MU}m": "um"}
# These search a heading's words in alphabetical order. An angle of the other axis is no match.
_ANGLE = r"(?:tilt|angle|theta|pitch|roll|\brot|\bdeg\b|\brad\b|\br[xy]\b)"
_SIMILAR_HEADINGS = {
    "tilt_x_deg": rf"^(?!.*\b(?:[yz]|yaw)\b).*{_ANGLE}",
    "tilt_y_deg": rf"^(?!.*\b(?:[xz]|yaw)\b).*{_ANGLE}",
    "gap_um": r"gap|standoff",
}


@dataclass(frozen=True)
class Label:
    file: Path
    site: str
    target: tuple[float, float, float]  # tilt x and y in degrees, and the gap in um; NaN where there is no label


def read_labels(directory: Path) -> list[Label]:
    file = DelimitedFile(directory / LABELS_FILE_NAME, MAX_TABLE_MB)
    header = find_header(file, _COLUMNS[:2], _NUMBER_COLUMNS, _get_column_name)
    if header is None:
        raise PclenavError(
            ErrorCode.BAD_TABLE, f"{file.path} has no header line; add one that names {','.join(_COLUMNS)}."
        )
    _check_extra_headings(file, header)
    table = Table(file, header, _NUMBER_COLUMNS)
    labels = []
    for row in table.rows:
        x_deg, y_deg, gap_um = (
            table.get_number(row, column) if table.has_value(row, column) else math.nan for column in _NUMBER_COLUMNS
        )
        if math.isnan(x_deg) and math.isnan(y_deg):
            raise file.make_error(row.line_number, "neither tilt_x_deg nor tilt_y_deg is given; give one or both")
        if abs(x_deg) > MAX_TILT_DEG or abs(y_deg) > MAX_TILT_DEG:
            message = f"the tilt {x_deg, y_deg} exceeds {MAX_TILT_DEG:g} degrees"
            raise file.make_error(row.line_number, message, ErrorCode.BAD_DATASET)
        labels.append(
            Label(directory / table.get_text(row, "file"), table.get_text(row, "site"), (x_deg, y_deg, gap_um))
        )
    return labels


def _split_heading(heading: str) -> set[str]:
    """Return the words of a heading, also of one in camel case, with units in their canonical spelling."""
    words = split_words(re.sub(r"(?<=[a-z])(?=[A-Z])", " ", heading).replace("\N{DEGREE SIGN}", " deg "))
    return {_UNIT_SPELLINGS.get(word, word) for word in words}


def _get_column_name(heading: str) -> str:
    """Return the column whose words `heading` has in any order, as 'Y tilt (deg)' has those of tilt_y_deg."""
    words = _split_heading(heading)
    return next((column for column in _COLUMNS if words == {*column.split("_")}), heading)


def _check_extra_headings(file: DelimitedFile, header: TableHeader) -> None:
    """Reject an unread column that may hold a label whose own column is absent: ignoring it would lose that label."""
    for index, heading in enumerate(header.record.cells):
        for column, pattern in _SIMILAR_HEADINGS.items():
            is_candidate = column not in header.indices and index not in header.indices.values()
            if is_candidate and re.search(pattern, " ".join(sorted(_split_heading(heading)))):
                message = f"the column {reprlib.repr(heading)} is not read; name it '{column}', in that unit"
                raise file.make_error(header.record.line_number, f"{message}, or remove it")


def append_labels(directory: Path, labels: Iterable[Label]) -> None:
    """Append to a labels.csv that has pclenav's own header, or create one. Existing rows are not changed."""
    path = directory / LABELS_FILE_NAME
    header = ",".join(_COLUMNS)
    existing_lines = read_text(path, MAX_TABLE_MB).splitlines() if path.exists() else [header]
    if existing_lines[:1] != [header]:
        raise PclenavError(ErrorCode.BAD_TABLE, f"{path} does not begin with {header}; collect into another directory.")
    with (
        write_atomically(path, replace=True) as temporary_path,
        open(temporary_path, "w", newline="", encoding="utf-8") as file,
    ):
        file.write("\n".join(existing_lines) + "\n")
        writer = csv.writer(file, lineterminator="\n")
        for label in labels:
            numbers = ("" if math.isnan(value) else round(float(value), 3) + 0.0 for value in label.target)
            writer.writerow([label.file.relative_to(directory).as_posix(), label.site, *numbers])
