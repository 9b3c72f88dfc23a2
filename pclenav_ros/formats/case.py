"""Case files: the skin, the plan, the scan's volumes and an optional refinement network, and no DICOM metadata."""

import dataclasses
import os
from pathlib import Path
from typing import Any

import numpy as np

from pclenav_ros.anatomy.face import FaceModel
from pclenav_ros.anatomy.landmarks import PointsByName, stack_points
from pclenav_ros.anatomy.structures import PlannedTrajectory, Structure, StructuresByName, TrajectoriesByName
from pclenav_ros.anatomy.surface import Mesh, SkinSurface
from pclenav_ros.anatomy.volume import Volume
from pclenav_ros.formats.archive import read_archive, write_archive
from pclenav_ros.geometry.transforms import Array
from pclenav_ros.registration.case import Case, check_plan, make_default_targets
from pclenav_ros.registration.plan_checks import check_names
from pclenav_ros.registration.refinement.refiner import Refiner
from pclenav_ros.registration.skin_uncertainty import ScanProperties

KIND = "pclenav case"
VERSION = 3

_DISPLAY_VOLUME = "scan"
_INTENSITY_VOLUME = "intensities"  # the largest array by far, so it is read only on request


def is_case(path: Path) -> bool:
    """Identify a case by its first bytes, since it may have any file name."""
    if not (path.is_file() and os.access(path, os.R_OK)):
        return False
    with path.open("rb") as file:
        return file.read(24)[8:] == b'{"__metadata__":'


def read_case(path: Path) -> Case:
    return _unpack_case(*read_archive(path, KIND, VERSION))


def read_face(path: Path) -> tuple[FaceModel, PointsByName]:
    """Return the face model and the targets."""
    return _unpack_face(*read_archive(path, KIND, VERSION))


def read_display_volume(path: Path) -> Volume | None:
    """Return the 8-bit volume, or None for a case of version 1 or one that was prepared from a mesh."""
    return _unpack_volume(read_archive(path, KIND, VERSION)[1], _DISPLAY_VOLUME)


def read_intensity_volume(path: Path) -> Volume | None:
    """Return the scan's own values, or None for a case before version 3 or one that was prepared from a mesh."""
    return _unpack_volume(read_archive(path, KIND, VERSION, include_deferred=True)[1], _INTENSITY_VOLUME)


def write_case(
    path: Path,
    case: Case,
    provenance: dict[str, Any],
    replace: bool,
    display_volume: Volume | None = None,
    intensity_volume: Volume | None = None,
) -> None:
    header = {
        "name": case.name,
        "landmarks": list(case.landmarks),
        "targets": list(case.targets),
        "structures": [
            {"name": name, "margin_mm": structure.margin_mm, "color": structure.color}
            for name, structure in case.structures.items()
        ],
        "trajectories": list(case.trajectories),
        "scan_properties": case.scan_properties.model_dump() if case.scan_properties else None,
        "architecture": case.refiner.architecture.model_dump() if case.refiner else None,
        "provenance": provenance,
    }
    end_points_mm = [(trajectory.entry_mm, trajectory.target_mm) for trajectory in case.trajectories.values()]
    arrays = {
        **_pack_mesh(case.skin.mesh, ""),
        "landmarks_mm": stack_points(case.landmarks),
        "targets_mm": stack_points(case.targets),
        "trajectories_mm": np.array(end_points_mm, float).reshape(-1, 2, 3),
        **(case.refiner.to_arrays() if case.refiner else {}),
    }
    for index, structure in enumerate(case.structures.values()):
        arrays |= _pack_mesh(structure.mesh, f"structures/{index}/")
    for key, volume in ((_DISPLAY_VOLUME, display_volume), (_INTENSITY_VOLUME, intensity_volume)):
        if volume:
            arrays |= {key: volume.voxels, f"{key}_lps_from_ijk": volume.lps_from_ijk}
    write_archive(path, KIND, VERSION, header, arrays, replace, private=True, deferred_names=[_INTENSITY_VOLUME])


def edit_case(
    source_path: Path,
    output_path: Path,
    *,
    targets: PointsByName | None = None,
    structures: StructuresByName | None = None,
    trajectories: TrajectoriesByName | None = None,
    name: str | None = None,
    replace: bool = False,
) -> Case:
    """Write a copy of a case in which each argument that is not None replaces that part, and return it.

    Empty `targets` become the default targets. The skin and the landmarks are kept, so a registration to the source
    is valid for the copy. Raises PclenavError for an invalid plan.
    """
    header, arrays = read_archive(source_path, KIND, VERSION, include_deferred=True)
    case = _unpack_case(header, arrays)
    if targets is not None:
        check_names(targets, "target")
        targets = targets or make_default_targets(case.face)
    edits: dict[str, Any] = {"targets": targets, "structures": structures, "trajectories": trajectories, "name": name}
    case = dataclasses.replace(case, **{key: value for key, value in edits.items() if value is not None})
    check_plan(case)
    volumes = (_unpack_volume(arrays, key) for key in (_DISPLAY_VOLUME, _INTENSITY_VOLUME))
    write_case(output_path, case, header["provenance"], replace, *volumes)
    return case


def _pack_mesh(mesh: Mesh, prefix: str) -> dict[str, Array]:
    return {
        f"{prefix}vertices_mm": mesh.vertices.astype(np.float32),
        f"{prefix}triangles": mesh.triangles.astype(np.int32),
    }


def _unpack_mesh(arrays: dict[str, Array], prefix: str) -> Mesh:
    return Mesh(arrays[f"{prefix}vertices_mm"].astype(float), arrays[f"{prefix}triangles"])


def _unpack_volume(arrays: dict[str, Array], key: str) -> Volume | None:
    return Volume(arrays[key], arrays[f"{key}_lps_from_ijk"]) if key in arrays else None


def _unpack_face(header: dict[str, Any], arrays: dict[str, Array]) -> tuple[FaceModel, PointsByName]:
    landmarks, targets = (dict(zip(header[key], arrays[f"{key}_mm"], strict=True)) for key in ("landmarks", "targets"))
    return FaceModel(SkinSurface(_unpack_mesh(arrays, "")), landmarks), targets


def _unpack_case(header: dict[str, Any], arrays: dict[str, Array]) -> Case:
    """Return the case of any version. Those before version 3 have a network, and no structures or trajectories."""
    scan_properties = header.get("scan_properties")
    return Case(
        *_unpack_face(header, arrays),
        refiner=Refiner.from_arrays(header["architecture"], arrays) if header.get("architecture") else None,
        scan_properties=ScanProperties.parse(scan_properties) if scan_properties else None,
        structures={
            item["name"]: Structure(
                _unpack_mesh(arrays, f"structures/{index}/"), item["margin_mm"], tuple(item["color"])
            )
            for index, item in enumerate(header.get("structures", ()))
        },
        trajectories={
            name: PlannedTrajectory(*arrays["trajectories_mm"][index])
            for index, name in enumerate(header.get("trajectories", ()))
        },
        name=header.get("name", ""),
    )
