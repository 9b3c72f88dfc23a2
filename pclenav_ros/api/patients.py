"""Case preparation and registration. Positions are in millimeters, and those in the image are in LPS."""

import os
from collections.abc import Mapping
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from pclenav_ros.anatomy.landmarks import PointsByName, stack_points
from pclenav_ros.api import PathLike
from pclenav_ros.errors import ErrorCode, PclenavError
from pclenav_ros.files import check_output
from pclenav_ros.formats import case as case_files
from pclenav_ros.formats.points import read_capture, read_landmarks, read_targets
from pclenav_ros.names import STANDARD_LANDMARKS, match_name
from pclenav_ros.registration import pipeline
from pclenav_ros.registration.capture import Capture
from pclenav_ros.registration.case import Case
from pclenav_ros.registration.result import AcceptanceCriteria, RegistrationResult

type Points = PathLike | Mapping[str, ArrayLike]  # a point file, or a position for each name


def prepare_case(
    source: PathLike,
    output_path: PathLike,
    landmarks: Points,
    targets: Points | None = None,
    *,
    series: str | None = None,
    threshold: float | None = None,
    replace: bool = False,
) -> Case:
    """Extract the skin of the scan or mesh `source`, write a case to `output_path`, and return that case.

    `series` and `threshold` are the options of `pclenav prepare`. Without `targets`, there is one behind each landmark.
    """
    from pclenav_ros.formats.anatomy_input import read_anatomy_input  # imports the readers of all formats
    from pclenav_ros.training import case_preparation

    output_path = Path(output_path)
    check_output(output_path, replace)
    landmarks_mm = _convert_points(landmarks, is_landmarks=True)
    targets_mm = None if targets is None else _convert_points(targets, is_landmarks=False)
    anatomy = read_anatomy_input(Path(source), series, threshold, landmarks=stack_points(landmarks_mm))
    case_preparation.prepare_case(
        output_path,
        anatomy.mesh,
        landmarks_mm,
        targets_mm or anatomy.targets,
        anatomy.display_volume,
        **anatomy.load_case_parts(landmarks_mm),
        replace=replace,
    )
    return read_case(output_path)


def read_case(path: PathLike) -> Case:
    """Read a file from `prepare_case` or `pclenav prepare`."""
    return case_files.read_case(Path(path))


def register(
    case: Case | PathLike,
    points: Points,
    trace: ArrayLike | None = None,
    *,
    max_bound_mm: float | None = None,
    fiducial_error_mm: float | None = None,
    guidance: bool = False,
) -> RegistrationResult:
    """Register measured points to `case`. Use the result's transform only if its `accepted` is true.

    `points` is a capture file, or the measured landmarks by name. The (N, 3) surface `trace` goes with the latter.
    The keyword arguments are the options of `pclenav register`.
    """
    options = {"max_bound_mm": max_bound_mm, "fiducial_error_mm": fiducial_error_mm}
    acceptance = AcceptanceCriteria.parse({name: value for name, value in options.items() if value is not None})
    case = case if isinstance(case, Case) else read_case(case)
    if not isinstance(points, str | os.PathLike):
        trace_mm = np.empty((0, 3)) if trace is None else _convert_positions(trace, "trace", 2)
        capture = Capture(_convert_points(points, is_landmarks=True), trace_mm)
    elif trace is None:
        capture = read_capture(Path(points), case.landmarks, case.targets)
    else:
        raise PclenavError(ErrorCode.BAD_PARAMETER, f"The capture file {points} holds the trace; omit `trace`.")
    return pipeline.register(case, capture, acceptance, guidance)


def _convert_points(points: Points, is_landmarks: bool) -> PointsByName:
    if isinstance(points, str | os.PathLike):
        return (read_landmarks if is_landmarks else read_targets)(Path(points))
    positions = {
        match_name(name, STANDARD_LANDMARKS) if is_landmarks else name: _convert_positions(position, name, 1)
        for name, position in points.items()
    }
    if len(positions) < len(points):
        raise PclenavError(ErrorCode.DUPLICATE_NAME, f"Two of {', '.join(points)} name the same landmark; keep one.")
    if is_landmarks and not positions:
        raise PclenavError(ErrorCode.TOO_FEW_LANDMARKS, "There are no landmarks; pass a position for each name.")
    return positions


def _convert_positions(values: ArrayLike, name: str, dimension_count: int) -> np.ndarray:
    positions = np.array(values, float)
    if positions.ndim != dimension_count or positions.shape[-1] != 3:
        expected_shape = "(3,)" if dimension_count == 1 else "(N, 3)"
        raise PclenavError(ErrorCode.BAD_PARAMETER, f"{name!r} has the shape {positions.shape}; pass {expected_shape}.")
    if not np.isfinite(positions).all():
        raise PclenavError(ErrorCode.NOT_FINITE, f"{name!r} has a NaN or infinite coordinate; remove that point.")
    return positions
