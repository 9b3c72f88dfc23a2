"""Structures from 3D Slicer segmentations, label maps and meshes, in LPS millimeters."""

import re
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

import numpy as np

from pclenav_ros.anatomy.structures import DEFAULT_COLOR, Structure, extract_label_surface
from pclenav_ros.anatomy.volume import MAX_VOLUME_MB
from pclenav_ros.config import Vector
from pclenav_ros.errors import ErrorCode, PclenavError
from pclenav_ros.files import check_input
from pclenav_ros.formats.coordinate_systems import UNSPECIFIED_CONVENTION, CoordinateConvention
from pclenav_ros.formats.meshes import MESH_SUFFIXES, read_mesh
from pclenav_ros.formats.volumes import IMAGE_IO_BY_SUFFIX, read_label_layers
from pclenav_ros.geometry.transforms import Array
from pclenav_ros.registration.plan_checks import MAX_STRUCTURES, check_names

type _Segment = tuple[str, Array, Vector]  # the name, the boolean mask and the color

_SEGMENT_KEY = re.compile(r"Segment(\d+)_(?:ID|Name)")
_REPRESENTATION_KEYS = ("Segmentation_SourceRepresentation", "Segmentation_MasterRepresentation")


def read_structures(
    paths: Iterable[Path], convention: CoordinateConvention = UNSPECIFIED_CONVENTION
) -> dict[str, Structure]:
    """Return the structures of all `paths` by name, with the default margin. `convention` applies to untagged meshes.

    A segment keeps its name. A mesh or a label map is named after its file, with the label's value if it has several.
    """
    named_structures = [item for path in paths for item in _read_file(path, convention)]
    check_names([name for name, _ in named_structures], "structure")
    return dict(named_structures)


def _read_file(path: Path, convention: CoordinateConvention) -> list[tuple[str, Structure]]:
    if path.name.lower().endswith(MESH_SUFFIXES):
        return [(path.stem, Structure(read_mesh(path, convention)))]
    check_input(path, MAX_VOLUME_MB)
    suffix = next((suffix for suffix in IMAGE_IO_BY_SUFFIX if path.name.lower().endswith(suffix)), None)
    if suffix is None:
        raise PclenavError(
            ErrorCode.FILE_UNREADABLE,
            f"{path} is not a segmentation, a label map or a mesh; its name must end in one of "
            f"{', '.join([*IMAGE_IO_BY_SUFFIX, *MESH_SUFFIXES])}.",
        )
    layers, lps_from_ijk, metadata = read_label_layers(path, IMAGE_IO_BY_SUFFIX[suffix])
    segment_numbers = sorted({int(match[1]) for match in map(_SEGMENT_KEY.fullmatch, metadata) if match})
    if segment_numbers:
        segments = _iterate_segments(path, layers, metadata, segment_numbers)
    else:
        segments = _iterate_labels(path, layers, path.name[: -len(suffix)].removesuffix(".seg"))
    structures = [
        (name, Structure(extract_label_surface(mask, lps_from_ijk), color=color))
        for name, mask, color in segments
        if mask.any()
    ]
    if not structures:
        raise PclenavError(ErrorCode.FILE_UNREADABLE, f"{path} has no labeled voxel; segment a structure, or omit it.")
    return structures


def _iterate_segments(path: Path, layers: Array, metadata: Mapping[str, str], numbers: list[int]) -> Iterator[_Segment]:
    """Yield a Slicer segmentation's segments. Before Slicer 4.11, each had its own layer and no label value."""
    _check_label_count(path, len(numbers))
    if any(metadata.get(key) == "Fractional labelmap" for key in _REPRESENTATION_KEYS):
        raise PclenavError(ErrorCode.FILE_UNREADABLE, f"{path} holds fractional labels; save it as a binary labelmap.")
    for number in numbers:
        prefix = f"Segment{number}_"
        fields = {key.removeprefix(prefix): value for key, value in metadata.items() if key.startswith(prefix)}
        try:
            layer = layers[int(fields.get("Layer", 0 if "LabelValue" in fields and len(layers) == 1 else number))]
            mask = layer == int(fields["LabelValue"]) if "LabelValue" in fields else layer > 0
            red, green, blue = np.array(fields.get("Color", "").split() or DEFAULT_COLOR, float).clip(0, 1).tolist()
        except (ValueError, IndexError):
            raise PclenavError(
                ErrorCode.FILE_UNREADABLE,
                f"{path} has an invalid {prefix}Layer, {prefix}LabelValue or {prefix}Color; save it again.",
            ) from None
        name = fields.get("Name") or fields.get("ID", "")
        yield name.encode(errors="replace").decode().strip(), mask, (red, green, blue)


def _iterate_labels(path: Path, layers: Array, stem: str) -> Iterator[_Segment]:
    values = np.unique(layers[layers != 0])
    if len(layers) > 1 or (values < 0).any() or (values % 1).any():
        raise PclenavError(
            ErrorCode.FILE_UNREADABLE,
            f"{path} is not a label map, whose voxels each hold one whole number and are 0 in the background; "
            "threshold it, or export a segmentation.",
        )
    _check_label_count(path, len(values))
    for value in values:
        yield stem if len(values) == 1 else f"{stem}_{int(value)}", layers[0] == value, DEFAULT_COLOR


def _check_label_count(path: Path, label_count: int) -> None:
    if label_count > MAX_STRUCTURES:
        raise PclenavError(
            ErrorCode.TOO_LARGE,
            f"{path} has {label_count:,} labels (maximum {MAX_STRUCTURES}); export only the structures to warn about.",
        )
