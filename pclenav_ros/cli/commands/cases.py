"""The preoperative commands: pclenav skin, prepare and phantom."""

import dataclasses
from contextlib import nullcontext
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, NoReturn

import typer

from pclenav_ros.cli.options import (
    EpochsOption,
    ForceOption,
    JsonOption,
    RefinerPresetName,
    SeedOption,
    SeriesOption,
    ThresholdOption,
)
from pclenav_ros.cli.output import print_result, show_progress
from pclenav_ros.errors import ErrorCode, PclenavError
from pclenav_ros.files import check_output, find_unused_path
from pclenav_ros.names import find_name
from pclenav_ros.progress import ignore_progress
from pclenav_ros.threads import use_one_thread

if TYPE_CHECKING:
    from pclenav_ros.anatomy.face import FaceModel
    from pclenav_ros.anatomy.structures import StructuresByName
    from pclenav_ros.anatomy.surface import SkinSurface
    from pclenav_ros.formats.coordinate_systems import CoordinateConvention

_PROGRESS_TITLE = "Training the refinement network"


class AxesName(StrEnum):
    LPS = "LPS"
    RAS = "RAS"


class UnitName(StrEnum):
    mm = "mm"
    cm = "cm"
    m = "m"


AnatomyArgument = Annotated[
    Path,
    typer.Argument(
        metavar="SCAN_OR_MESH", help="A DICOM directory, a NIfTI, NRRD or MetaImage file, a mesh or an existing case."
    ),
]
AxesOption = Annotated[
    AxesName | None, typer.Option(case_sensitive=False, help="Axes of such a file if it states none. Default: LPS.")
]
UnitOption = Annotated[UnitName | None, typer.Option(help="Unit of such a file if it states none. Default: mm.")]
CaseOutputOption = Annotated[Path, typer.Option("--out", help="The case file to write.")]


def run_skin(
    source: AnatomyArgument,
    output_path: Annotated[Path, typer.Option("--out", help="The PLY file to write, in LPS millimeters.")],
    series: SeriesOption = None,
    threshold: ThresholdOption = None,
    mesh_axes: AxesOption = None,
    mesh_unit: UnitOption = None,
    force: ForceOption = False,
    as_json: JsonOption = False,
) -> None:
    """Extract the outer skin of a scan or a mesh."""
    from pclenav_ros.formats.anatomy_input import read_anatomy_input
    from pclenav_ros.formats.meshes import check_mesh_suffix, write_mesh

    check_mesh_suffix(output_path)
    check_output(output_path, force)
    anatomy = read_anatomy_input(source, series, threshold, _make_convention(mesh_axes, mesh_unit))
    write_mesh(output_path, anatomy.mesh, force)

    vertex_count = len(anatomy.mesh.vertices)
    record = {"skin": str(output_path), "vertices": vertex_count, "threshold": anatomy.threshold}
    threshold_text = "" if anatomy.threshold is None else f", at the threshold {anatomy.threshold:.4g}"
    print_result(as_json, record, f"Wrote {output_path}: {vertex_count:,} vertices{threshold_text}.")


def run_prepare(
    source: AnatomyArgument,
    output_path: CaseOutputOption,
    more_structure_paths: Annotated[list[Path] | None, typer.Argument(hidden=True, metavar="")] = None,
    landmarks_path: Annotated[
        Path | None, typer.Option("--landmarks", help="Named points on the skin. Default: detect them, and stop.")
    ] = None,
    targets_path: Annotated[
        Path | None, typer.Option("--targets", help="Named points. Default: 70 mm behind each landmark.")
    ] = None,
    structure_paths: Annotated[
        list[Path] | None,
        typer.Option("--structures", metavar="FILE...", help="Slicer segmentations, label maps or meshes."),
    ] = None,
    margins: Annotated[
        list[str] | None,
        typer.Option(
            "--margin-mm", metavar="[NAME=]MM", help="The warning margin of all structures, or of one. Default: 2."
        ),
    ] = None,
    trajectory_paths: Annotated[
        list[Path] | None, typer.Option("--trajectories", help="Slicer lines, each from its entry to its target.")
    ] = None,
    name: Annotated[str | None, typer.Option(help="A name to display for the case. Use no patient identifier.")] = None,
    series: SeriesOption = None,
    threshold: ThresholdOption = None,
    points_axes: AxesOption = None,
    points_unit: UnitOption = None,
    mesh_axes: AxesOption = None,
    mesh_unit: UnitOption = None,
    structures_axes: AxesOption = None,
    structures_unit: UnitOption = None,
    preset: Annotated[
        RefinerPresetName | None, typer.Option(help="Train a network for this patient. Default: use the shipped one.")
    ] = None,
    epochs: EpochsOption = None,
    seed: SeedOption = 0,
    force: ForceOption = False,
    as_json: JsonOption = False,
) -> None:
    """Create a patient's case file, and an image of its skin with the landmarks."""
    if preset is not RefinerPresetName.paper:  # its operations are too small to gain from a thread pool
        use_one_thread()
    from pclenav_ros.anatomy.face import FaceModel
    from pclenav_ros.anatomy.landmarks import stack_points
    from pclenav_ros.formats.anatomy_input import read_anatomy_input
    from pclenav_ros.formats.points import read_landmarks, read_targets
    from pclenav_ros.formats.structures import read_structures
    from pclenav_ros.formats.trajectories import read_trajectories
    from pclenav_ros.training.case_preparation import prepare_case

    if more_structure_paths and not structure_paths:  # an option takes one value, so the others arrive as arguments
        raise PclenavError(
            ErrorCode.BAD_PARAMETER,
            f"The argument {more_structure_paths[0]} is unexpected; only --structures takes several files.",
        )
    check_output(output_path, force)
    points_convention = _make_convention(points_axes, points_unit)
    landmarks = read_landmarks(landmarks_path, points_convention) if landmarks_path else {}
    targets = read_targets(targets_path, points_convention) if targets_path else {}
    trajectories = read_trajectories(trajectory_paths or (), points_convention)
    structure_paths = [*(structure_paths or ()), *(more_structure_paths or ())]
    structures = read_structures(structure_paths, _make_convention(structures_axes, structures_unit))
    landmarks_mm = stack_points(landmarks) if landmarks else None
    anatomy = read_anatomy_input(source, series, threshold, _make_convention(mesh_axes, mesh_unit), landmarks_mm)
    # An existing case supplies the points that the options do not replace.
    landmarks = landmarks or anatomy.landmarks
    targets = targets or anatomy.targets
    if not landmarks:
        _propose_landmarks_and_raise(anatomy.skin, output_path, as_json)

    parts = anatomy.load_case_parts(landmarks)
    parts["structures"] = _apply_margins(structures or parts.get("structures", {}), margins or [])
    parts["trajectories"] = trajectories or parts.get("trajectories", {})
    parts["name"] = parts.get("name", "") if name is None else name.strip()
    with show_progress(_PROGRESS_TITLE) if preset or epochs else nullcontext(ignore_progress) as on_progress:
        provenance = prepare_case(
            output_path,
            anatomy.mesh,
            landmarks,
            targets,
            anatomy.display_volume,
            **parts,
            preset_name=preset.value if preset else None,
            epochs=epochs,
            seed=seed,
            replace=force,
            on_progress=on_progress,
        )
    figure_path = _save_figure(
        FaceModel(anatomy.skin, landmarks),
        output_path.with_name(f"{output_path.name}.png"),
        "Planned landmarks; L and R are the patient's",
    )
    record = {"case": str(output_path), **provenance, "picture": str(figure_path), "threshold": anatomy.threshold}
    margins_mm = {name: structure.margin_mm for name, structure in parts["structures"].items()}
    lines = [
        _format_summary(output_path, provenance),
        *(f"Structure {name}: margin {margin_mm:g} mm" for name, margin_mm in margins_mm.items()),
        *(f"Trajectory {name}" for name in parts["trajectories"]),
        f"Inspect the skin and the landmarks in {figure_path}.",
    ]
    record |= {"margin_mm": margins_mm, "trajectories": list(parts["trajectories"])}
    print_result(as_json, record, "\n".join(lines))


def run_phantom(
    output_path: CaseOutputOption, seed: SeedOption = 0, force: ForceOption = False, as_json: JsonOption = False
) -> None:
    """Create the case file of the synthetic head, which the demo uses."""
    use_one_thread()
    from pclenav_ros.anatomy.intensity import CT_SKIN_HU
    from pclenav_ros.anatomy.intensity_volume import make_intensity_volume
    from pclenav_ros.anatomy.skin_extraction import make_display_volume
    from pclenav_ros.anatomy.volume import Modality
    from pclenav_ros.registration.skin_uncertainty import ScanProperties
    from pclenav_ros.sim.patient.head import make_phantom_face, make_phantom_volume
    from pclenav_ros.training.case_preparation import prepare_case

    check_output(output_path, force)
    face = make_phantom_face()
    volume = make_phantom_volume()
    display_volume = make_display_volume(volume, CT_SKIN_HU)
    provenance = prepare_case(
        output_path,
        face.skin.mesh,
        face.landmarks,
        display_volume=display_volume,
        intensity_volume=make_intensity_volume(volume, display_volume),
        scan_properties=ScanProperties.from_volume(volume, Modality.CT),
        name="Synthetic head",
        seed=seed,
        replace=force,
    )
    print_result(as_json, {"case": str(output_path), **provenance}, _format_summary(output_path, provenance))


def _apply_margins(structures: "StructuresByName", margins: list[str]) -> "StructuresByName":
    """Return `structures` with the values of --margin-mm. One that names a structure overrides one that does not."""
    structures = dict(structures)
    for text in sorted(margins, key=lambda text: "=" in text):
        name, _, value = text.rpartition("=")
        names = [find_name(name, structures)] if name else list(structures)
        if not (names and all(names)):
            raise PclenavError(
                ErrorCode.BAD_PARAMETER,
                f"--margin-mm {text} matches no structure; the structures are: {', '.join(structures) or 'none'}.",
            )
        try:
            structures |= {name: dataclasses.replace(structures[name], margin_mm=float(value)) for name in names}
        except ValueError:
            raise PclenavError(
                ErrorCode.BAD_PARAMETER, f"--margin-mm is {text!r}; give millimeters, such as 3 or carotid=3."
            ) from None
    return structures


def _make_convention(axes: AxesName | None, unit: UnitName | None) -> "CoordinateConvention":
    from pclenav_ros.formats.coordinate_systems import CoordinateConvention

    return CoordinateConvention(axes.value if axes else None, unit.value if unit else None)


def _save_figure(face: "FaceModel", default_path: Path, title: str) -> Path:
    """Save the landmark figure at `default_path`, or at a numbered variant if that exists, and return the path."""
    from pclenav_ros.visualization.plots import save_landmark_figure

    path = find_unused_path(None, default_path, replace=False)
    save_landmark_figure(path, face, title, replace=False)
    return path


def _propose_landmarks_and_raise(skin: "SkinSurface", case_path: Path, as_json: bool) -> NoReturn:
    """Save detected landmarks and their figure beside `case_path`, then raise UNCONFIRMED."""
    from pclenav_ros.anatomy.face import FaceModel
    from pclenav_ros.anatomy.landmark_detection import detect_landmarks
    from pclenav_ros.formats.points import write_points

    landmarks = detect_landmarks(skin)
    table_path = find_unused_path(None, case_path.with_name(f"{case_path.name}.proposed.csv"), replace=False)
    write_points(table_path, landmarks)
    figure_path = _save_figure(
        FaceModel(skin, landmarks), table_path.with_suffix(".png"), "Proposed landmarks, not yet confirmed"
    )
    if as_json:
        positions_mm = {name: position.tolist() for name, position in landmarks.items()}
        print_result(True, {"landmarks": str(table_path), "picture": str(figure_path), "proposed_mm": positions_mm}, "")
    raise PclenavError(
        ErrorCode.UNCONFIRMED,
        f"Detected landmarks need confirmation, so no case was written. Inspect them in {figure_path}, correct them "
        f"in {table_path}, and run this command again with --landmarks {table_path}.",
    )


def _format_summary(case_path: Path, provenance: dict[str, Any]) -> str:
    if provenance["network_mm"] is None:
        return f"Wrote {case_path}."
    return (
        f"Wrote {case_path}. On held-out simulated landmarks, the network changes the mean target registration error "
        f"from {provenance['svd_mm']:.2f} to {provenance['network_mm']:.2f} mm."
    )
