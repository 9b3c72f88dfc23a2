"""pclenav register."""

import time
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from pclenav_ros.cli.options import ForceOption, JsonOption
from pclenav_ros.cli.output import print_message, print_result
from pclenav_ros.errors import ErrorCode, PclenavError
from pclenav_ros.threads import use_one_thread

if TYPE_CHECKING:
    from pclenav_ros.registration.capture import Capture
    from pclenav_ros.registration.case import Case
    from pclenav_ros.registration.result import RegistrationResult


def run_register(
    case: Annotated[Path, typer.Argument(help="A case file from `pclenav prepare`.")],
    files: Annotated[list[Path], typer.Argument(metavar="POINTS.csv...", help="The measured points, in mm.")],
    max_bound_mm: Annotated[float | None, typer.Option(help="Largest error bound accepted. Default: 4.")] = None,
    guide: Annotated[bool, typer.Option("--guide", help="Suggest a region to trace for accepted fits too.")] = False,
    tfm_path: Annotated[
        Path | None, typer.Option("--tfm", help="Save the transform of one capture for 3D Slicer, if it is accepted.")
    ] = None,
    fiducial_error_mm: Annotated[
        float | None,
        typer.Option(metavar="SIGMA", help="Standard deviation of a fiducial on each axis. Default: estimate it."),
    ] = None,
    leave_one_out: Annotated[
        bool, typer.Option("--leave-one-out", help="Measure each fiducial under the point-based fit of the others.")
    ] = False,
    table_path: Annotated[
        Path | None, typer.Option("--table", help="Save the target errors of one capture as CSV.")
    ] = None,
    force: ForceOption = False,
    as_json: JsonOption = False,
) -> None:
    """Register captured points to a case.

    The exit status is 2 if a file is not a valid capture. A rejected fit is a result, and its exit status is 0.
    """
    for option, output_path in (("--tfm", tfm_path), ("--table", table_path)):
        if output_path and len(files) > 1:
            raise PclenavError(ErrorCode.BAD_PARAMETER, f"{option} takes one capture, but there are {len(files)}.")
    use_one_thread()
    from pclenav_ros.formats.case import read_case
    from pclenav_ros.formats.points import read_capture
    from pclenav_ros.registration.pipeline import register
    from pclenav_ros.registration.result import FIT_REJECTION_CODES, AcceptanceCriteria, RegistrationResult

    options = {"max_bound_mm": max_bound_mm, "fiducial_error_mm": fiducial_error_mm}
    acceptance = AcceptanceCriteria.parse({name: value for name, value in options.items() if value is not None})
    patient_case = read_case(case)
    has_invalid_input = False
    for path in files:
        try:
            capture = read_capture(path, patient_case.landmarks, patient_case.targets)
        except PclenavError as error:
            result = RegistrationResult(error)
            duration_s = 0.0
            message_prefix = ""  # a reader's message names the file
        else:
            start_s = time.perf_counter()
            result = register(patient_case, capture, acceptance, guidance=guide)
            duration_s = time.perf_counter() - start_s
            message_prefix = f"{path}: "
            if leave_one_out and result.stages:
                result = _add_left_out_fiducials(patient_case, capture, result, fiducial_error_mm)
        is_invalid = result.error is not None and result.error.code not in FIT_REJECTION_CODES
        if as_json or not is_invalid:
            record = {"file": str(path), **make_result_record(result), "seconds": duration_s}
            print_result(as_json, record, format_result(str(path), result))
        if is_invalid:
            print_message(f"pclenav: {message_prefix}{result.error}")
            has_invalid_input = True
    if has_invalid_input:
        raise typer.Exit(2)
    if table_path:
        from pclenav_ros.formats.accuracy_table import write_accuracy_table

        write_accuracy_table(table_path, result.target_measurements, force)
    if tfm_path:
        _export_transform(result, tfm_path, force)


def _add_left_out_fiducials(
    case: "Case", capture: "Capture", result: "RegistrationResult", fiducial_error_mm: float | None
) -> "RegistrationResult":
    from pclenav_ros.registration.accuracy_study import measure_left_out_fiducials

    try:
        left_out = measure_left_out_fiducials(case.landmarks, capture.landmarks, fiducial_error_mm)
    except PclenavError as error:
        return replace(result, error=error)
    return replace(result, target_measurements=(*result.target_measurements, *left_out))


def _export_transform(result: "RegistrationResult", path: Path, replace: bool) -> None:
    from pclenav_ros.formats.itk_transform import write_tfm

    if result.error or result.image_from_patient is None:
        raise PclenavError(ErrorCode.WRONG_STEP, f"{path} was not written, because the fit is not accepted.")
    write_tfm(path, result.image_from_patient, replace)


def make_result_record(result: "RegistrationResult") -> dict[str, Any]:
    from pclenav_ros.registration.accuracy_study import compute_mean_tre_by_target, compute_study_statistics

    stage_records = [
        {
            "name": stage.name,
            "image_from_patient": stage.image_from_patient.tolist(),
            "landmark_rms_mm": stage.landmark_rms_mm,
            "surface_mean_mm": stage.surface_mean_mm,
        }
        for stage in result.stages
    ]
    guidance_record = None
    if guidance := result.guidance:
        guidance_record = {
            "region": guidance.region,
            "points_mm": guidance.points.tolist(),
            "expected_bound_mm": guidance.expected_bound_mm,
        }
    verification_record = None
    if verification := result.verification:
        verification_record = {
            "passed": verification.passed,
            "displacement_mm": verification.displacement_mm,
            "residual_mm": verification.residual_mm,
            "p_value": verification.p_value,
            "point_count": verification.point_count,
        }
    return {
        "image_from_patient": None if result.image_from_patient is None else result.image_from_patient.tolist(),
        "accepted": result.accepted,
        "reason": str(result.error or ""),
        "error_bound_mm": result.error_bound_mm,
        "landmark_residual_mm": result.landmark_residual_mm,
        "stages": stage_records,
        "guidance": guidance_record,
        "verification": verification_record,
        "tre_mm": compute_mean_tre_by_target(result.target_measurements),
        "tre_statistics": compute_study_statistics(result.target_measurements),
    }


def format_result(title: str, result: "RegistrationResult") -> str:
    lines = [f"{title}: {'accepted' if result.accepted else f'REFUSED, {result.error}'}"]
    for stage in result.stages:
        lines.append(
            f"  {stage.name:8} landmarks {stage.landmark_rms_mm:5.2f} mm RMS, "
            f"surface {stage.surface_mean_mm:5.2f} mm mean"
        )
    if result.image_from_patient is not None:
        worst_target = max(result.error_bound_mm, key=result.error_bound_mm.__getitem__)
        lines.append(f"  95 % bound {result.error_bound_mm[worst_target]:.2f} mm at the worst target, {worst_target}")
        if guidance := result.guidance:
            lines.append(f"  tracing the {guidance.region} would make that about {guidance.expected_bound_mm:.2f} mm")
        if (verification := result.verification) and verification.passed:
            lines.append(f"  verified by {verification.point_count} points, p = {verification.p_value:.2g}")
        for row in result.target_measurements:
            components = ", ".join(f"{value:+.2f}" for value in row.error_mm)
            lines.append(f"  {row.name}: error {row.tre_mm:.2f} mm ({components}), bound {row.bound_mm:.2f} mm")
        lines.append("  image_from_patient (mm)")
        lines += ["  " + "".join(f"{value:13.6f}" for value in row) for row in result.image_from_patient]
    return "\n".join(lines)
