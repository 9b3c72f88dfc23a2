"""Excel workbooks as lines of text, so that they take the same path as delimited files."""

import csv
import io
import warnings
import zipfile
from contextlib import closing
from pathlib import Path
from typing import Any

from pclenav_ros.errors import ErrorCode, PclenavError
from pclenav_ros.files import check_input
from pclenav_ros.geometry.units import BYTES_PER_MB


def is_workbook(path: Path) -> bool:
    return path.suffix.lower() in (".xlsx", ".xlsm")


def read_sheets(path: Path, limit_mb: int) -> dict[str, list[str]]:
    """Return one tab-delimited line per row of each visible sheet, by its title. A formula gives its stored value."""
    import openpyxl

    check_input(path, limit_mb)
    try:
        with zipfile.ZipFile(path) as archive:
            size_mb = sum(member.file_size for member in archive.infolist()) / BYTES_PER_MB
        if size_mb > limit_mb:
            raise PclenavError(
                ErrorCode.TOO_LARGE, f"{path} decompresses to {size_mb:.0f} MB; the limit is {limit_mb} MB."
            )
        with (
            warnings.catch_warnings(action="ignore"),  # about styles and extensions, which are not read
            closing(openpyxl.load_workbook(path, read_only=True, data_only=True)) as workbook,
        ):
            return {sheet.title: _read_lines(sheet) for sheet in workbook.worksheets if sheet.sheet_state == "visible"}
    except PclenavError:
        raise
    except Exception:  # the ZIP, XML and cell decoders each raise their own types
        raise PclenavError(ErrorCode.FILE_UNREADABLE, f"{path} is not an .xlsx workbook, or it is damaged.") from None


def _read_lines(sheet: Any) -> list[str]:
    sheet.reset_dimensions()  # some writers store a wrong range, which would drop rows
    output = io.StringIO()
    writer = csv.writer(output, delimiter="\t", lineterminator="\n")
    for row in sheet.iter_rows(values_only=True):
        cells = ["" if value is None else " ".join(str(value).splitlines()) for value in row]
        writer.writerow(cells if any(cells) else [])
    output.seek(0)
    return output.readlines()
