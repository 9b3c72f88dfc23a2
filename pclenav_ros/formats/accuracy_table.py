"""The CSV table of an accuracy study: one row for each touch, then one for each statistic. Lengths are millimeters."""

import csv
import math
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np

from pclenav_ros.errors import ErrorCode, PclenavError
from pclenav_ros.files import write_atomically
from pclenav_ros.formats.csv_output import escape_formula
from pclenav_ros.registration.accuracy_study import STATISTIC_NAMES, compute_column_statistics
from pclenav_ros.registration.result import TargetMeasurement

_POSITION_COLUMNS = [f"{source}_{axis}_mm" for source in ("planned", "measured") for axis in "xyz"]
_ERROR_COLUMNS = ["error_x_mm", "error_y_mm", "error_z_mm", "tre_mm", "bound_mm", "touch_bound_mm"]


def write_accuracy_table(path: Path, measurements: Sequence[TargetMeasurement], replace: bool) -> None:
    """Write `measurements` along the image's LPS axes. Raises WRONG_STEP if there are none."""
    if not measurements:
        raise PclenavError(ErrorCode.WRONG_STEP, f"{path} was not written, because no target was measured.")
    errors = np.array([[*row.error_mm, row.tre_mm, row.bound_mm, row.touch_bound_mm] for row in measurements])
    statistics = [compute_column_statistics(column) for column in errors.T]
    with (
        write_atomically(path, replace, private=True) as temporary_path,
        open(temporary_path, "w", newline="", encoding="utf-8") as file,
    ):
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow(["name", "row_type", *_POSITION_COLUMNS, *_ERROR_COLUMNS, "within_bound"])
        for row, row_errors in zip(measurements, errors, strict=True):
            numbers = _format_numbers([*row.planned_mm, *row.measured_mm, *row_errors])
            writer.writerow([escape_formula(row.name), "touch", *numbers, int(row.is_within_bound)])
        for name in STATISTIC_NAMES:
            numbers = _format_numbers(column[name] for column in statistics)
            writer.writerow([name, "statistic", *[""] * len(_POSITION_COLUMNS), *numbers, ""])


def _format_numbers(values: Iterable[float]) -> list[str]:
    return ["" if math.isnan(value) else f"{value:z.3f}" for value in values]
