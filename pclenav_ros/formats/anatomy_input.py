"""The anatomy that a case is planned on: a volume, a mesh or an existing case."""

from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from pclenav_ros.anatomy.face import FaceModel
from pclenav_ros.anatomy.intensity_volume import make_intensity_volume
from pclenav_ros.anatomy.landmarks import PointsByName, stack_points
from pclenav_ros.anatomy.outer_surface import extract_outer_surface
from pclenav_ros.anatomy.skin_extraction import (
    extract_skin,
    extract_skin_at_threshold,
    make_display_volume,
)
from pclenav_ros.anatomy.surface import Mesh, SkinSurface
from pclenav_ros.anatomy.volume import MAX_VOLUME_MB, Volume
from pclenav_ros.errors import ErrorCode, PclenavError
from pclenav_ros.files import check_input
from pclenav_ros.formats.case import is_case, read_case, read_display_volume, read_intensity_volume
from pclenav_ros.formats.coordinate_systems import UNSPECIFIED_CONVENTION, CoordinateConvention
from pclenav_ros.formats.meshes import MESH_SUFFIXES, read_mesh
from pclenav_ros.formats.volumes import IMAGE_IO_BY_SUFFIX, read_volume
from pclenav_ros.geometry.transforms import Array
from pclenav_ros.registration.case import Case
from pclenav_ros.registration.skin_uncertainty import ScanProperties


@dataclass(frozen=True)
class AnatomyInput:
    path: Path
    mesh: Mesh  # the outer skin
    volume: Volume | None = None
    threshold: float | None = None  # None if `volume` is a case's display volume
    series: str | None = None
    landmarks: PointsByName = field(default_factory=dict)
    targets: PointsByName = field(default_factory=dict)
    requested_threshold: float | None = None  # from --threshold; it applies to the voxels before normalization
    scan: Volume | None = None  # as read from `path`; None for a mesh or a case
    scan_properties: ScanProperties | None = None
    case: Case | None = None  # if `path` is one

    @cached_property
    def skin(self) -> SkinSurface:
        return self.case.skin if self.case else SkinSurface(self.mesh)

    @cached_property
    def face(self) -> FaceModel:
        return FaceModel(self.skin, self.landmarks)

    @cached_property
    def display_volume(self) -> Volume | None:
        if self.volume and self.threshold is not None:
            return make_display_volume(self.volume, self.threshold)
        return self.volume

    def load_case_parts(self, landmarks: PointsByName) -> dict[str, Any]:
        """Return the keyword arguments of `prepare_case` that this input supplies for a case with `landmarks`."""
        parts: dict[str, Any] = {"scan_properties": self.scan_properties}
        if self.scan and self.display_volume:
            parts["intensity_volume"] = make_intensity_volume(self.scan, self.display_volume)
        if case := self.case:
            has_same_landmarks = np.array_equal(stack_points(landmarks), stack_points(case.landmarks))
            parts.update(
                intensity_volume=read_intensity_volume(self.path),
                structures=case.structures,
                trajectories=case.trajectories,
                name=case.name,
                refiner=case.refiner if has_same_landmarks else None,
            )
        return parts


def read_anatomy_input(
    path: Path,
    series: str | None = None,
    threshold: float | None = None,
    convention: CoordinateConvention = UNSPECIFIED_CONVENTION,
    landmarks: Array | None = None,
) -> AnatomyInput:
    """Read `path` and extract its skin. A mesh component that has one of the (N, 3) `landmarks` is kept."""
    anatomy = None if is_case(path) else read_anatomy(path, series, convention)
    if isinstance(anatomy, Volume):
        if threshold is not None:
            mesh = extract_skin_at_threshold(anatomy, threshold)
            properties = ScanProperties.from_volume(anatomy, None)
            return AnatomyInput(
                path,
                mesh,
                anatomy,
                threshold,
                series,
                requested_threshold=threshold,
                scan=anatomy,
                scan_properties=properties,
            )
        extracted = extract_skin(anatomy)
        properties = ScanProperties.from_volume(anatomy, extracted.modality)
        return AnatomyInput(
            path,
            extracted.mesh,
            extracted.volume,
            extracted.threshold,
            series,
            scan=anatomy,
            scan_properties=properties,
        )
    if threshold is not None:
        raise PclenavError(ErrorCode.BAD_PARAMETER, f"--threshold applies to scans only; omit it for {path}.")
    if anatomy:
        return AnatomyInput(path, extract_outer_surface(anatomy, landmarks))
    case = read_case(path)
    return AnatomyInput(
        path,
        case.skin.mesh,
        read_display_volume(path),
        landmarks=case.landmarks,
        targets=case.targets,
        scan_properties=case.scan_properties,
        case=case,
    )


def is_dicom(path: Path) -> bool:
    """Return whether `path` is read as DICOM: a directory, or a file without the suffix of a mesh or a volume."""
    return path.is_dir() or (path.is_file() and not path.name.lower().endswith((*MESH_SUFFIXES, *IMAGE_IO_BY_SUFFIX)))


def read_anatomy(
    path: Path, series: str | None = None, convention: CoordinateConvention = UNSPECIFIED_CONVENTION
) -> Volume | Mesh:
    """Read a volume or a mesh in LPS millimeters. `series` applies to DICOM, and `convention` to a mesh."""
    name = path.name.lower()
    if name.endswith(MESH_SUFFIXES) and not path.is_dir():
        return read_mesh(path, convention)
    if convention != UNSPECIFIED_CONVENTION:
        raise PclenavError(
            ErrorCode.BAD_PARAMETER, f"--mesh-axes and --mesh-unit apply to meshes only; omit them for {path}."
        )
    if not path.is_dir():
        check_input(path, MAX_VOLUME_MB)
    if is_dicom(path):
        from pclenav_ros.formats.dicom import read_dicom

        return read_dicom(path, series)
    return read_volume(path, next(image_io for suffix, image_io in IMAGE_IO_BY_SUFFIX.items() if name.endswith(suffix)))
