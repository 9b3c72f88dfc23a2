"""The inspect command."""

from pathlib import Path
from typing import Annotated, Any

import typer

from pclenav_ros.cli.options import JsonOption
from pclenav_ros.cli.output import print_metrics
from pclenav_ros.errors import ErrorCode, PclenavError


def run_inspect(
    path: Annotated[Path, typer.Argument(help="A scan, mesh, case or bag, points, a .tfm, or a tracker's log.")],
    position_mm: Annotated[
        tuple[float, float, float] | None,
        typer.Option(
            "--at", metavar="X Y Z", help="Also give this point's signed distance to each structure of a case."
        ),
    ] = None,
    as_json: JsonOption = False,
) -> None:
    """Show what pclenav reads from a file, in LPS millimeters."""
    for record in _describe_case(path, position_mm) if position_mm else _describe_file(path):
        print_metrics(as_json, record)


def _describe_file(path: Path) -> list[dict[str, Any]]:
    from pclenav_ros.formats.case import is_case
    from pclenav_ros.formats.plus_sequence import is_plus_sequence
    from pclenav_ros.formats.points import is_point_document, is_point_file, read_points
    from pclenav_ros.formats.tracker_logs import is_tracker_log
    from pclenav_ros.messages.bag_files import is_bag

    if path.suffix.lower() == ".tfm":
        from pclenav_ros.formats.itk_transform import read_tfm

        return [{"matrix": read_tfm(path).round(6).tolist()}]
    if is_bag(path):
        return _describe_bag(path)
    if is_case(path):
        return _describe_case(path)
    if is_point_document(path) or path.suffix.lower() in (".csv", ".tsv", ".txt", ".fcsv", ".xlsx", ".xlsm"):
        if not is_point_file(path) and is_tracker_log(path):
            return _describe_trajectories(path)
        return [{"name": name, "place_mm": position_mm.tolist()} for name, position_mm in read_points(path)]
    return _describe_trajectories(path) if is_plus_sequence(path) else _describe_anatomy(path)


def _describe_bag(path: Path) -> list[dict[str, Any]]:
    from pclenav_ros.messages.bag_reader import BagReader

    return [{"topic": topic, "type": type_name} for topic, type_name in BagReader(path).topics.items()]


def _describe_case(path: Path, position_mm: tuple[float, float, float] | None = None) -> list[dict[str, Any]]:
    from pclenav_ros.anatomy.landmarks import MAX_COORDINATE_MM
    from pclenav_ros.anatomy.signed_distance import SignedDistanceQuery
    from pclenav_ros.formats.case import read_case

    if position_mm and not all(abs(value) < MAX_COORDINATE_MM for value in position_mm):
        raise PclenavError(ErrorCode.BAD_PARAMETER, f"--at is {position_mm}; give a position in LPS millimeters.")
    case = read_case(path)
    points_by_type = {"landmark": case.landmarks, "target": case.targets}
    records: list[dict[str, Any]] = [
        {type_name: name, "place_mm": point_mm.round(2).tolist()}
        for type_name, points in points_by_type.items()
        for name, point_mm in points.items()
    ]
    records += [
        {"structure": name, "triangles": len(structure.mesh.triangles), "margin_mm": structure.margin_mm}
        for name, structure in case.structures.items()
    ]
    records += [
        {"trajectory": name, "entry_mm": line.entry_mm.round(2).tolist(), "target_mm": line.target_mm.round(2).tolist()}
        for name, line in case.trajectories.items()
    ]
    if case.name or case.scan_properties:
        records.append({"case": case.name, **(case.scan_properties.model_dump() if case.scan_properties else {})})
    if position_mm:
        distances_mm = {
            name: round(SignedDistanceQuery(structure.mesh).find_closest_point(list(position_mm)).distance_mm, 3)
            for name, structure in case.structures.items()
        }
        records.append({"at_mm": position_mm, "distance_mm": distances_mm})
    return records


def _describe_trajectories(path: Path) -> list[dict[str, Any]]:
    from pclenav_ros.formats.tracker_logs import read_tracks

    return [
        {
            "tool": name,
            "poses": len(trajectory.poses),
            "in_view": len(trajectory.select_valid_poses().poses),
            "seconds": float(trajectory.stamps_s[-1] - trajectory.stamps_s[0]),
        }
        for name, trajectory in read_tracks(path).items()
    ]


def _describe_anatomy(path: Path) -> list[dict[str, Any]]:
    import numpy as np

    from pclenav_ros.anatomy.volume import Volume
    from pclenav_ros.formats.anatomy_input import is_dicom, read_anatomy
    from pclenav_ros.formats.dicom import list_series

    if is_dicom(path):
        return [{"series": name, "holds": series.format_summary()} for name, series in list_series(path).items()]
    if isinstance(anatomy := read_anatomy(path), Volume):
        values = [float(anatomy.voxels.min()), float(anatomy.voxels.max())]
        return [
            {
                "size": anatomy.voxels.shape[::-1],
                "values": values,
                "lps_from_ijk": anatomy.lps_from_ijk.round(4).tolist(),
            }
        ]
    bounds = np.round([anatomy.vertices.min(0), anatomy.vertices.max(0)], 3).tolist()
    return [
        {
            "distinct_vertices": len(np.unique(anatomy.vertices, axis=0)),
            "triangles": len(anatomy.triangles),
            "bounds_mm": bounds,
        }
    ]
