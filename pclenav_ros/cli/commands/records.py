"""The report and export commands, which read a stored procedure."""

from pathlib import Path
from typing import Annotated

import typer

from pclenav_ros.cli.options import ForceOption, JsonOption
from pclenav_ros.cli.output import print_message, print_result
from pclenav_ros.errors import ErrorCode, PclenavError
from pclenav_ros.files import check_output, find_unused_path, write_atomically

ProcedureArgument = Annotated[Path | None, typer.Argument(help="A procedure's directory. Default: the newest.")]


def run_report(
    procedure: ProcedureArgument = None,
    output_path: Annotated[
        Path | None, typer.Option("--out", help="Default: pclenav-report.html, numbered if it exists.")
    ] = None,
    table_path: Annotated[
        Path | None, typer.Option("--table", help="Also write the touched targets' errors to this CSV file.")
    ] = None,
    force: ForceOption = False,
    as_json: JsonOption = False,
) -> None:
    """Write one self-contained HTML page about a procedure."""
    from pclenav_ros.records.store import find_procedure_directory
    from pclenav_ros.visualization.report import render_report_html

    output_path = find_unused_path(output_path, "pclenav-report.html", force)
    directory = find_procedure_directory(procedure)
    page = render_report_html(directory)
    if table_path:
        from pclenav_ros.formats.accuracy_table import write_accuracy_table
        from pclenav_ros.navigation.target_study import list_target_touches
        from pclenav_ros.records.navigation_log import read_navigation_events

        check_output(output_path, force)
        touches = list_target_touches(read_navigation_events(directory))
        write_accuracy_table(table_path, [touch.measurement for touch in touches], force)
    with write_atomically(output_path, force, private=True) as temporary_path:
        temporary_path.write_text(page, encoding="utf-8")
    print_result(
        as_json, {"procedure": str(directory), "report": str(output_path)}, f"Wrote {output_path}, for {directory}."
    )


def run_export(
    output_path: Annotated[
        Path,
        typer.Option(
            "--out", help="NAME.csv for all samples, NAME.mrk.json for the biopsies, or NAME.tfm for the registration."
        ),
    ],
    procedure: Annotated[
        Path | None,
        typer.Argument(
            metavar="[BAG_OR_PROCEDURE]",
            help="A procedure's directory, or for CSV also a bag. Default: the newest procedure.",
        ),
    ] = None,
    force: ForceOption = False,
    as_json: JsonOption = False,
) -> None:
    """Export frames and samples as CSV, or a procedure's biopsies or accepted registration for 3D Slicer."""
    from pclenav_ros.records.store import find_procedure_directory

    check_output(output_path, force)
    if output_path.suffix.lower() == ".csv":
        _export_csv(procedure, output_path, force, as_json)
        return
    directory = find_procedure_directory(procedure)
    if output_path.name.endswith(".mrk.json"):
        from pclenav_ros.records.biopsies import export_biopsies

        omitted_count, unverified_count = export_biopsies(directory, output_path, force)
        if omitted_count:
            print_message(f"{omitted_count} biopsies have no position, and are left out.")
        if unverified_count:
            print_message(f"{unverified_count} biopsies are marked UNVERIFIED: their registration was withdrawn.")
    elif output_path.suffix == ".tfm":
        import numpy as np

        from pclenav_ros.formats.itk_transform import write_tfm
        from pclenav_ros.navigation.history import find_current_acceptance
        from pclenav_ros.records.navigation_log import read_navigation_events

        if (acceptance := find_current_acceptance(read_navigation_events(directory))) is None:
            raise PclenavError(ErrorCode.WRONG_STEP, f"{directory} does not end with an accepted registration.")
        write_tfm(output_path, np.array(acceptance["image_from_patient"]), force)
    else:
        raise PclenavError(
            ErrorCode.OUTPUT_UNWRITABLE,
            f"{output_path} must end in .csv for samples, in .mrk.json for biopsies, or in .tfm for the registration.",
        )
    print_result(
        as_json, {"procedure": str(directory), "file": str(output_path)}, f"Wrote {output_path}, from {directory}."
    )


def _export_csv(input_path: Path | None, output_path: Path, force: bool, as_json: bool) -> None:
    from pclenav_ros.records.samples import export_samples

    summary = export_samples(input_path, output_path, force)
    if summary.is_truncated:
        print_message(f"{summary.path} is truncated; it was read up to its last complete chunk.")
    counts = ", ".join(f"{count} {kind}" for kind, count in summary.row_counts.items())
    record = {"procedure": str(summary.path), "file": str(output_path), "rows": summary.row_counts}
    print_result(as_json, record, f"Wrote {output_path}, from {summary.path}. Rows: {counts}.")
