"""NIfTI, NRRD and MetaImage volumes, read through ITK, in LPS millimeters."""

import gzip
import math
import os
import re
import zlib
from collections.abc import Callable
from pathlib import Path

import numpy as np
import SimpleITK as sitk

from pclenav_ros.anatomy.volume import MIN_SLICES, Volume, check_decompressed_size, check_voxel_count
from pclenav_ros.errors import ErrorCode, PclenavError
from pclenav_ros.files import suppress_native_output
from pclenav_ros.geometry.transforms import RAS_FROM_LPS, Array, normalize_vectors

IMAGE_IO_BY_SUFFIX = {
    **dict.fromkeys((".nii", ".nii.gz"), "NiftiImageIO"),
    **dict.fromkeys((".nrrd", ".nhdr"), "NrrdImageIO"),
    **dict.fromkeys((".mha", ".mhd"), "MetaImageIO"),
}
_MAX_COMPRESSION_RATIO = 1000  # deflate reaches 1,032 on a constant
_MIN_BLANK_CHECK_BYTES = 100_000_000


def read_volume(path: Path, image_io: str) -> Volume:
    """Read a volume with the ITK reader `image_io`, a value of IMAGE_IO_BY_SUFFIX."""
    layers, lps_from_ijk, _ = _read_layers(path, image_io, _check_scan_header)
    return Volume(layers[0], lps_from_ijk)


def read_label_layers(path: Path, image_io: str) -> tuple[Array, Array, dict[str, str]]:
    """Return a label map's [layer, k, j, i] voxels, its `lps_from_ijk` and its header's fields."""
    return _read_layers(path, image_io, _check_label_header)


def _read_layers(
    path: Path, image_io: str, check_header: Callable[[Path, sitk.ImageFileReader], None]
) -> tuple[Array, Array, dict[str, str]]:
    os.environ["ITK_NIFTI_SFORM_PERMISSIVE"] = "1"  # ITK otherwise rejects a sheared sform
    reader = sitk.ImageFileReader()
    reader.SetImageIO(image_io)
    reader.SetFileName(str(path))
    try:
        with suppress_native_output():
            reader.ReadImageInformation()
            check_header(path, reader)
            _check_orientation(path, reader)
            if image_io == "NiftiImageIO":
                _check_nifti_voxels(path, reader)
            image = reader.Execute()
    except (RuntimeError, EOFError, OSError, zlib.error):
        raise PclenavError(ErrorCode.FILE_UNREADABLE, f"{path} is not a complete volume; export it again.") from None
    dimension = image.GetDimension()
    voxels = sitk.GetArrayFromImage(image).reshape(-1, *image.GetSize()[2::-1], image.GetNumberOfComponentsPerPixel())
    voxels = np.moveaxis(voxels, -1, 0).reshape(-1, *voxels.shape[1:4])
    if voxels.dtype.kind == "f" and not np.isfinite(voxels).all():
        raise _make_not_finite_error(path)
    lps_from_ijk = np.eye(4)
    lps_from_ijk[:3, :3] = np.reshape(image.GetDirection(), (dimension, dimension))[:3, :3] * image.GetSpacing()[:3]
    lps_from_ijk[:3, 3] = image.GetOrigin()[:3]
    sheared_lps_from_ijk = _read_sheared_sform(reader)
    metadata = {key: reader.GetMetaData(key) for key in reader.GetMetaDataKeys()}
    return voxels, lps_from_ijk if sheared_lps_from_ijk is None else sheared_lps_from_ijk, metadata


def _read_sheared_sform(reader: sitk.ImageFileReader) -> Array | None:
    """Return `lps_from_ijk` from a sheared NIfTI sform (a tilted gantry), or None. ITK silently drops the shear."""
    if not reader.HasMetaDataKey("sform_code") or reader.GetMetaData("sform_code") == "0":
        return None
    rows = np.array([reader.GetMetaData(f"srow_{axis}").split() for axis in "xyz"], float)
    directions = normalize_vectors(rows[:, :3].T)
    if np.allclose(directions @ directions.T, np.eye(3), atol=1e-4):
        return None
    mm_per_unit = {1: 1000.0, 3: 0.001}.get(int(reader.GetMetaData("xyzt_units")) & 7, 1.0)
    return RAS_FROM_LPS @ np.vstack([mm_per_unit * rows, [0, 0, 0, 1]])


def _check_scan_header(path: Path, reader: sitk.ImageFileReader) -> None:
    size = reader.GetSize()
    if len(size) < 3 or min(size[:3]) < MIN_SLICES or math.prod(size[3:]) * reader.GetNumberOfComponents() > 1:
        raise PclenavError(
            ErrorCode.FILE_UNREADABLE, f"{path} has the shape {size}; pass one three-dimensional grayscale volume."
        )
    check_voxel_count(math.prod(size), str(path))
    _check_data_size(path, reader)


def _check_label_header(path: Path, reader: sitk.ImageFileReader) -> None:
    """Accept thin and layered volumes, and the compression ratio of a sparse one."""
    size = reader.GetSize()
    if len(size) < 3:
        raise PclenavError(ErrorCode.FILE_UNREADABLE, f"{path} has the shape {size}; pass a three-dimensional volume.")
    check_voxel_count(math.prod(size) * reader.GetNumberOfComponents(), str(path))


def _check_orientation(path: Path, reader: sitk.ImageFileReader) -> None:
    keys = reader.GetMetaDataKeys()
    if "qform_code" in keys:
        has_orientation = reader.GetMetaData("qform_code") != "0" or reader.GetMetaData("sform_code") != "0"
    elif reader.GetImageIO() == "MetaImageIO":
        with path.open("rb") as file:
            header = file.read(1 << 16).partition(b"ElementDataFile")[0]
        has_orientation = bool(re.search(rb"^(TransformMatrix|Orientation|Rotation) *=", header, re.MULTILINE))
    else:
        has_orientation = "NRRD_space" in keys and "superior" in reader.GetMetaData("NRRD_space")
    if not has_orientation:
        raise PclenavError(
            ErrorCode.FILE_UNREADABLE,
            f"{path} has no patient orientation; export it with one.",
        )


def _check_data_size(path: Path, reader: sitk.ImageFileReader) -> None:
    """Reject an oversized or blank volume from its header, before anything is decompressed."""
    byte_count = math.prod(reader.GetSize()) * sitk.Image([1, 1], reader.GetPixelID()).GetSizeOfPixelComponent()
    if reader.HasMetaDataKey("vox_offset"):  # NIfTI, whose scaled voxels ITK converts to another type
        byte_count = math.prod(reader.GetSize()) * int(reader.GetMetaData("bitpix")) // 8
        byte_count += int(float(reader.GetMetaData("vox_offset")))
    check_decompressed_size(byte_count, str(path))
    is_detached_header = path.suffix.lower() in (".nhdr", ".mhd")
    file_size = path.stat().st_size
    if not is_detached_header and byte_count > max(_MIN_BLANK_CHECK_BYTES, _MAX_COMPRESSION_RATIO * file_size):
        raise PclenavError(
            ErrorCode.FILE_UNREADABLE,
            f"{path} declares {byte_count:,} bytes of voxels in a file of {file_size:,} bytes, "
            "so it is blank or truncated; export it again.",
        )


def _check_nifti_voxels(path: Path, reader: sitk.ImageFileReader) -> None:
    """Reject missing and NaN voxels. SimpleITK silently reads both as 0, which is soft tissue in a CT."""
    voxel_bytes = int(reader.GetMetaData("bitpix")) // 8
    is_float = reader.GetMetaData("datatype") in ("16", "64")
    *slice_shape, slice_count = reader.GetSize()[:3]
    slice_bytes = math.prod(slice_shape) * voxel_bytes
    with gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb") as file:
        byte_order = "<" if file.read(1) != b"\0" else ">"  # the header begins with its own size
        file.seek(int(float(reader.GetMetaData("vox_offset"))))
        for _ in range(slice_count):
            data = file.read(slice_bytes)
            if len(data) < slice_bytes:
                raise EOFError
            if is_float and not np.isfinite(np.frombuffer(data, f"{byte_order}f{voxel_bytes}")).all():
                raise _make_not_finite_error(path)
        file.read(1)  # gzip verifies its checksum at the end of the stream


def _make_not_finite_error(path: Path) -> PclenavError:
    return PclenavError(ErrorCode.NOT_FINITE, f"{path} has NaN or infinite voxels; set them to the value of air.")
