"""The three files of a mosaic: a pyramidal OME-TIFF, a preview PNG, and a CSV table of its frames."""

import math
import shutil
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import cv2
import numpy as np

from pclenav_ros import __version__
from pclenav_ros.errors import ErrorCode, PclenavError
from pclenav_ros.files import check_output, write_atomically
from pclenav_ros.formats.csv_output import write_csv
from pclenav_ros.formats.images import encode_png
from pclenav_ros.geometry.transforms import Array
from pclenav_ros.mosaic.blending import stretch_to_uint8
from pclenav_ros.mosaic.result import FrameRecord, Mosaic, MosaicResult

_IMAGE_SUFFIXES = (".ome.tif", ".ome.tiff")
_PREVIEW_SUFFIX = ".preview.png"
_TABLE_SUFFIX = ".frames.csv"
_TILE_SIDE = 256
_MAX_CLASSIC_TIFF_BYTES = 1 << 31
_UM_PER_CM = 1e4
_PREVIEW_SIDE = 1200
_PREVIEW_MARGIN = 8


class MosaicPaths(NamedTuple):
    image: Path
    preview: Path
    table: Path

    @classmethod
    def from_image_path(cls, path: Path) -> "MosaicPaths":
        for suffix in _IMAGE_SUFFIXES:
            if path.name.lower().endswith(suffix):
                stem = path.name[: -len(suffix)]
                return cls(path, path.with_name(stem + _PREVIEW_SUFFIX), path.with_name(stem + _TABLE_SUFFIX))
        raise PclenavError(ErrorCode.OUTPUT_UNWRITABLE, f"The output path {path} must end in {_IMAGE_SUFFIXES[0]}.")

    def check_writable(self, replace: bool) -> None:
        for path in self:
            check_output(path, replace)


def is_mosaic_file(path: Path) -> bool:
    """Return whether `path` is a mosaic's preview, or an OME-TIFF that has one next to it."""
    name = path.name.lower()
    is_image = name.endswith(_IMAGE_SUFFIXES) and MosaicPaths.from_image_path(path).preview.exists()
    return is_image or name.endswith(_PREVIEW_SUFFIX)


def write_mosaic_files(paths: MosaicPaths, result: MosaicResult, replace: bool) -> None:
    """Write all three files, readable by their owner only; or none, if one cannot be written."""
    with _write_all_atomically(paths, replace) as temporary:
        _write_ome_tiff(temporary.image, result.mosaics)
        temporary.preview.write_bytes(encode_png(render_preview(result.mosaics)))
        _write_frame_table(temporary.table, result)


def copy_mosaic_files(source: MosaicPaths, paths: MosaicPaths, replace: bool) -> None:
    """Copy a mosaic out of the procedure store. An error names the source, which stays complete."""
    if not all(path.is_file() for path in source):
        raise PclenavError(
            ErrorCode.FILE_MISSING, f"The mosaic is saved as {source.image} on the mosaicker's computer; copy it there."
        )
    try:
        with _write_all_atomically(paths, replace) as temporary:
            for source_path, temporary_path in zip(source, temporary, strict=True):
                shutil.copyfile(source_path, temporary_path)
    except PclenavError as error:
        raise PclenavError(error.code, f"{error.message} The mosaic is saved as {source.image}.") from None


@contextmanager
def _write_all_atomically(paths: MosaicPaths, replace: bool) -> Iterator[MosaicPaths]:
    with ExitStack() as stack:
        yield MosaicPaths(*(stack.enter_context(write_atomically(path, replace, private=True)) for path in paths))


def describe_frame(record: FrameRecord, mosaics: Sequence[Mosaic]) -> dict[str, Any]:
    """Return a frame's values under the names of the table's columns. An unknown number is NaN or None."""
    mosaic = None if record.mosaic_index is None else mosaics[record.mosaic_index]
    pixel_size_um = mosaic.pixel_size_um / mosaic.binning if mosaic and mosaic.pixel_size_um else math.nan
    return {
        "file": record.file,
        "frame": record.frame,
        "stamp_s": round(record.stamp_s, 6),
        "mosaic": record.mosaic_index,
        "x_px": round(record.x_px, 3),
        "y_px": round(record.y_px, 3),
        "x_um": round(record.x_px * pixel_size_um, 3),
        "y_um": round(record.y_px * pixel_size_um, 3),
        "tilt_x_deg": round(record.tilt_x_deg, 3),
        "tilt_y_deg": round(record.tilt_y_deg, 3),
        "gap_um": round(record.gap_um, 2),
        "correlation": round(record.correlation, 3),
        "reason": record.reason,
    }


def render_preview(mosaics: Sequence[Mosaic]) -> Array:
    """Return the mosaics in 8 bits at one scale: in rows from left to right, with a margin between them."""
    area_px = sum(mosaic.image.size for mosaic in mosaics)
    longest_px = max(max(mosaic.image.shape) for mosaic in mosaics)
    scale = min(1.0, _PREVIEW_SIDE / max(longest_px, math.sqrt(2 * area_px) if len(mosaics) > 1 else 0))
    placements = []
    left = top = bottom = right = 0
    for mosaic in mosaics:
        size = [max(1, round(scale * length)) for length in mosaic.image.shape[::-1]]
        if left and left + size[0] > _PREVIEW_SIDE:
            left = 0
            top = bottom + _PREVIEW_MARGIN
        placements.append((top, left, stretch_to_uint8(cv2.resize(mosaic.image, size, interpolation=cv2.INTER_AREA))))
        right = max(right, left + size[0])
        bottom = max(bottom, top + size[1])
        left += size[0] + _PREVIEW_MARGIN
    preview = np.zeros((bottom, right), np.uint8)
    for top, left, image in placements:
        preview[top : top + image.shape[0], left : left + image.shape[1]] = image
    return preview


def _write_ome_tiff(path: Path, mosaics: Sequence[Mosaic]) -> None:
    """Write each mosaic as one series, whose sub-IFDs halve the resolution until a level fits into one tile."""
    import tifffile

    is_big = 4 / 3 * sum(mosaic.image.nbytes for mosaic in mosaics) > _MAX_CLASSIC_TIFF_BYTES
    options: dict[str, Any] = {"tile": (_TILE_SIDE, _TILE_SIDE), "compression": "zlib", "photometric": "minisblack"}
    with tifffile.TiffWriter(path, bigtiff=is_big, ome=True) as writer:
        for index, mosaic in enumerate(mosaics):
            metadata: dict[str, Any] = {
                "axes": "YX",
                "Name": f"mosaic {index}",
                "Creator": f"pclenav {__version__}",
                "Description": f"{mosaic.frame_count} frames; pixel size: {mosaic.pixel_size_source}",
            }
            if mosaic.pixel_size_um:
                for axis in "XY":
                    metadata[f"PhysicalSize{axis}"] = mosaic.pixel_size_um
                    metadata[f"PhysicalSize{axis}Unit"] = "\N{MICRO SIGN}m"
            level = mosaic.image
            level_count = max(1, math.ceil(math.log2(max(level.shape) / _TILE_SIDE)))
            writer.write(level, subifds=level_count, metadata=metadata, **options, **_get_resolution(mosaic, 0))
            for level_index in range(1, level_count + 1):
                size = [(length + 1) // 2 for length in level.shape[::-1]]
                level = cv2.resize(level, size, interpolation=cv2.INTER_AREA)
                writer.write(level, subfiletype=1, metadata=None, **options, **_get_resolution(mosaic, level_index))


def _get_resolution(mosaic: Mosaic, level_index: int) -> dict[str, Any]:
    """Return the plain TIFF tags of the pixel size, for programs that do not read OME-XML."""
    if not mosaic.pixel_size_um:
        return {}
    pixels_per_cm = _UM_PER_CM / mosaic.pixel_size_um / 2**level_index
    return {"resolution": (pixels_per_cm, pixels_per_cm), "resolutionunit": "CENTIMETER"}


def _write_frame_table(path: Path, result: MosaicResult) -> None:
    """Write file names without their directory, and only if there are several: a recording's may name the patient."""
    has_several_files = len({record.file for record in result.frames}) > 1
    rows = (
        describe_frame(record, result.mosaics) | {"file": Path(record.file).name if has_several_files else ""}
        for record in result.frames
    )
    write_csv(path, list(describe_frame(FrameRecord(), [])), rows, replace=False)
