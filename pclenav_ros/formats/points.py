"""Named points in LPS millimeters, from a table or from a 3D Slicer or MITK file."""

import re
import reprlib
from collections.abc import Collection
from functools import cache
from pathlib import Path
from xml.etree.ElementTree import ParseError

import numpy as np

from pclenav_ros.anatomy.landmarks import MAX_COORDINATE_MM, PointsByName
from pclenav_ros.errors import ErrorCode, PclenavError
from pclenav_ros.files import read_text, write_atomically
from pclenav_ros.formats.cells import DelimitedFile
from pclenav_ros.formats.coordinate_systems import UNSPECIFIED_CONVENTION, CoordinateConvention, NamedPoints
from pclenav_ros.formats.fcsv import is_fcsv, read_fcsv
from pclenav_ros.formats.markups import parse_markups
from pclenav_ros.formats.mitk_point_set import parse_point_set
from pclenav_ros.formats.point_tables import COLUMNS, is_point_table, read_point_table
from pclenav_ros.formats.tables import MAX_TABLE_MB
from pclenav_ros.geometry.transforms import Array
from pclenav_ros.names import STANDARD_LANDMARKS, match_name
from pclenav_ros.registration.capture import CHECK_NAME, TRACE_NAME, Capture

_TRACE_POINT_NAME = re.compile(rf"{TRACE_NAME}([\s_-]\d+)?", re.IGNORECASE)  # Slicer numbers the points of a list
_CHECK_POINT_NAME = re.compile(rf"{CHECK_NAME}([\s_-]\d+)?", re.IGNORECASE)
_DOCUMENT_PARSERS = {".json": parse_markups, ".mps": parse_point_set}


def read_points(path: Path, convention: CoordinateConvention = UNSPECIFIED_CONVENTION) -> NamedPoints:
    """Read the defined points of any supported file. `convention` applies where the file states no axes or no unit."""
    if is_point_document(path):
        points = _read_point_document(path, convention)
    else:
        file = DelimitedFile(path, MAX_TABLE_MB)
        points = read_fcsv(file, convention) if is_fcsv(file) else read_point_table(file, convention)
    _check_points(path, points)
    return points


def is_point_file(path: Path) -> bool:
    if is_point_document(path):
        return True
    file = DelimitedFile(path, MAX_TABLE_MB)
    return is_fcsv(file) or is_point_table(file)


def is_point_document(path: Path) -> bool:
    """Return whether `path` has the suffix of a JSON or XML point format."""
    return path.suffix.lower() in _DOCUMENT_PARSERS


def _read_point_document(path: Path, convention: CoordinateConvention) -> NamedPoints:
    text = read_text(path, MAX_TABLE_MB)
    try:
        with np.errstate(over="ignore", invalid="ignore"):  # _check_points rejects NaN and infinity
            return _DOCUMENT_PARSERS[path.suffix.lower()](text, convention)
    except (ValueError, LookupError, TypeError, AttributeError, ParseError) as error:
        raise PclenavError(
            ErrorCode.BAD_TABLE, f"{path} is not a valid {path.suffix} file of points ({error!s:.200}); save it again."
        ) from None


def _check_points(path: Path, points: NamedPoints) -> None:
    if not points:
        raise PclenavError(ErrorCode.BAD_TABLE, f"{path} contains no point with a defined position.")
    magnitudes_mm = np.abs([position for _, position in points]).max(axis=1)
    index = int(magnitudes_mm.argmax())  # the first NaN, if there is one
    subject = f"{path}: point {index + 1}, {reprlib.repr(points[index][0])},"
    if not np.isfinite(magnitudes_mm[index]):
        raise PclenavError(ErrorCode.NOT_FINITE, f"{subject} is NaN or infinite; correct or remove it.")
    if magnitudes_mm[index] >= MAX_COORDINATE_MM:
        raise PclenavError(
            ErrorCode.TOO_LARGE,
            f"{subject} has a coordinate of {magnitudes_mm[index]:g} mm (limit {MAX_COORDINATE_MM:g}); "
            "if that is a tracker's value for a lost tool, remove the point.",
        )


def read_landmarks(path: Path, convention: CoordinateConvention = UNSPECIFIED_CONVENTION) -> PointsByName:
    """Return the points by normalized name."""
    return _index_by_name(path, read_points(path, convention), normalize=True)


def read_targets(path: Path, convention: CoordinateConvention = UNSPECIFIED_CONVENTION) -> PointsByName:
    """Return the points by their unmodified names, which appear in results."""
    return _index_by_name(path, read_points(path, convention), normalize=False)


def read_capture(path: Path, landmark_names: Collection[str] = (), target_names: Collection[str] = ()) -> Capture:
    """Read measured points. Those named `trace` are the surface trace, and those named `check` the verification.

    The others are landmarks, or touches of the case's `target_names`, which may repeat. A case's `landmark_names` and
    then its `target_names` take precedence over `check`.
    """
    landmarks: NamedPoints = []
    trace: NamedPoints = []
    check: NamedPoints = []
    touches: NamedPoints = []

    @cache
    def select_group(name: str) -> NamedPoints:
        if _TRACE_POINT_NAME.fullmatch(name):
            return trace
        if match_name(name, landmark_names) in landmark_names:
            return landmarks
        if match_name(name, target_names) in target_names:
            return touches
        return check if _CHECK_POINT_NAME.fullmatch(name) else landmarks

    for point in read_points(path):
        select_group(point[0]).append(point)
    trace_mm, check_mm = (np.reshape([position for _, position in group], (-1, 3)) for group in (trace, check))
    return Capture(_index_by_name(path, landmarks, normalize=True), trace_mm, check_mm, tuple(touches))


def write_points(path: Path, points: PointsByName) -> None:
    """Write a CSV table. The names are not quoted, so they must not contain delimiters."""
    rows = [",".join(COLUMNS), *(f"{name},{x:.2f},{y:.2f},{z:.2f}" for name, (x, y, z) in points.items())]
    with write_atomically(path, replace=False) as temporary_path:
        temporary_path.write_text("\n".join(rows) + "\n")


def _index_by_name(path: Path, named_points: NamedPoints, normalize: bool) -> PointsByName:
    points: dict[str, Array] = {}
    for raw_name, position in named_points:
        name = match_name(raw_name, STANDARD_LANDMARKS) if normalize else raw_name
        if name in points:
            raise PclenavError(ErrorCode.DUPLICATE_NAME, f"{path} has {name!r} twice; keep one.")
        points[name] = position
    return points
