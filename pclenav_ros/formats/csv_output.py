"""CSV output that a spreadsheet opens without evaluating any text."""

import csv
import math
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from pclenav_ros.files import write_atomically

_FORMULA_PREFIXES = ("=", "+", "-", "@", "\t", "\r")


def escape_formula(text: str) -> str:
    """Return `text` with a leading apostrophe if a spreadsheet would evaluate it."""
    return f"'{text}" if text.lstrip(" \n").startswith(_FORMULA_PREFIXES) else text


def write_csv(path: Path, columns: Sequence[str], rows: Iterable[Mapping[str, Any]], replace: bool) -> None:
    """Write `rows` to a file that only its owner can read. A missing, None or non-finite value is an empty cell."""
    with (
        write_atomically(path, replace, private=True) as temporary_path,
        # Without the byte order mark, Excel assumes a legacy code page.
        open(temporary_path, "w", newline="", encoding="utf-8-sig", errors="replace") as file,
    ):
        csv.writer(file).writerow(columns)
        writer = csv.writer(file, quoting=csv.QUOTE_STRINGS)  # text with another locale's delimiter stays one cell
        writer.writerows([_format_cell(row.get(column)) for column in columns] for row in rows)


def _format_cell(value: Any) -> Any:
    if isinstance(value, str):
        return escape_formula(value) or None
    if isinstance(value, float):
        return round(value, 6) + 0.0 if math.isfinite(value) else None
    return int(value) if isinstance(value, bool) else value
