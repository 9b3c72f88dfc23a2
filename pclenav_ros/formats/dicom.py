"""DICOM series. Only geometry and pixels are read, and no message quotes a file's text attributes."""

import warnings
import zlib
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from itertools import groupby, islice
from pathlib import Path
from typing import Any

import numpy as np
import pydicom
from pydicom.filereader import read_dataset, read_preamble

from pclenav_ros.anatomy.volume import MIN_SLICES, Volume, check_decompressed_size, check_voxel_count, stack_slices
from pclenav_ros.errors import ErrorCode, PclenavError
from pclenav_ros.files import suppress_native_output
from pclenav_ros.formats.dicom_pixels import decode_frames, find_padding, is_air_bright
from pclenav_ros.geometry.transforms import Array

MAX_FILES = 200_000
_NON_ANATOMICAL_MODALITIES = ("RTDOSE", "NM", "PT", "US", "XA", "SEG")
_MAX_GRID_DEVIATION_MM = 0.2  # between slices of one series, across the image
_INFLATE_CHUNK_BYTES = 16_384


@dataclass(frozen=True)
class Slice:
    file: Path
    frame_index: int
    origin: Array
    steps: Array  # (2, 3) in mm: from one column to the next, and from one row to the next
    slope: float
    intercept: float


@dataclass(frozen=True)
class Series:
    """Parallel slices of one size."""

    uid: str
    number: int
    modality: str
    shape: tuple[int, int]
    slices: list[Slice]

    def format_summary(self) -> str:
        """Return the modality and the dimensions. SeriesDescription is omitted because it may name the patient."""
        steps = self.slices[0].steps
        normal = np.cross(*steps)
        span_mm = np.ptp([dicom_slice.origin @ normal for dicom_slice in self.slices]) / np.linalg.norm(normal)
        size = f"{self.shape[1]}x{self.shape[0]} at {np.linalg.norm(steps[0]):.2f} mm"
        return f"{self.modality}, {len(self.slices)} slices of {size}, over {span_mm:.0f} mm"


def read_dicom(path: Path, series_name: str | None) -> Volume:
    """Read the series `series_name`, or else the only one that has enough slices."""
    series_by_name = list_series(path)
    volumes = {name: series for name, series in series_by_name.items() if len(series.slices) >= MIN_SLICES}
    if not volumes:
        slice_count = max(len(series.slices) for series in series_by_name.values())
        raise PclenavError(
            ErrorCode.BAD_SERIES,
            f"The longest series in {path} has {slice_count} slices (minimum {MIN_SLICES}); "
            "pass the complete directory.",
        )
    name = series_name or (next(iter(volumes)) if len(volumes) == 1 else None)
    if name not in volumes:
        listing = "; ".join(f"{name} ({series.format_summary()})" for name, series in volumes.items())
        raise PclenavError(ErrorCode.SEVERAL_SERIES, f"{path} contains the series {listing}. Choose one with --series.")
    series = volumes[name]
    origins = np.array([dicom_slice.origin for dicom_slice in series.slices])
    return stack_slices(read_pixels(series), origins, series.slices[0].steps)


def list_series(path: Path) -> dict[str, Series]:
    """Return the series by number. Non-DICOM files, localizers, color images and duplicate instances are skipped."""
    if path.is_file() and path.stem.upper() == "DICOMDIR":  # an index of the files in and below its directory
        path = path.parent
    files = list(islice(path.rglob("*"), MAX_FILES + 1)) if path.is_dir() else [path]
    if len(files) > MAX_FILES:
        raise PclenavError(
            ErrorCode.TOO_LARGE, f"{path} contains over {MAX_FILES:,} files; pass the directory of one study."
        )
    series_list: list[Series] = []
    instances = set()
    errors: list[PclenavError] = []
    with _suppress_diagnostics():
        for file in sorted(filter(Path.is_file, files)):
            try:
                _check_inflated_size(file)
                header = pydicom.dcmread(file, stop_before_pixels=True, force=_is_preamble_missing(file))
                if "LOCALIZER" in header.get("ImageType", ()) or header.get("SamplesPerPixel", 1) != 1:
                    continue
                for dicom_slice in list(_parse_slices(file, header)):
                    instance = (header.get("SOPInstanceUID", file), dicom_slice.frame_index, *dicom_slice.origin)
                    if instance not in instances:
                        instances.add(instance)
                        _add_to_series(series_list, header, dicom_slice)
            except PclenavError as error:
                errors.append(error)
            except Exception:  # not a DICOM image; if it is a damaged slice, the spacing check finds the gap
                continue
    if errors and not any(len(series.slices) >= MIN_SLICES for series in series_list):
        raise errors[0]
    if not series_list:
        raise PclenavError(
            ErrorCode.FILE_UNREADABLE,
            f"{path} contains no DICOM image with a position; pass a CT or MR series, "
            "a NIfTI, NRRD or MetaImage file, or a mesh. Unpack an archive first.",
        )
    counts: Counter[int] = Counter()
    series_by_name = {}
    for series in sorted(series_list, key=lambda series: (series.number, -len(series.slices))):
        counts[series.number] += 1
        series_by_name[f"{series.number}.{counts[series.number]}".removesuffix(".1")] = series
    return series_by_name


def read_pixels(series: Series) -> Array:
    """Return the rescaled (slices, rows, columns) values in the order of `slices`, with air and padding lowest."""
    check_voxel_count(len(series.slices) * series.shape[0] * series.shape[1], "The series")
    is_integer = all(dicom_slice.slope == 1 and dicom_slice.intercept % 1 == 0 for dicom_slice in series.slices)
    voxels = np.empty((len(series.slices), *series.shape), np.int16 if is_integer else np.float32)
    is_padding = np.zeros(voxels.shape, bool)
    is_monochrome1 = False
    try:
        with _suppress_diagnostics():
            for file, indexed_slices in groupby(enumerate(series.slices), lambda pair: pair[1].file):
                dataset = pydicom.dcmread(file, force=True)
                frames = decode_frames(dataset).reshape(-1, *series.shape)
                is_monochrome1 |= dataset.PhotometricInterpretation == "MONOCHROME1"
                for index, dicom_slice in indexed_slices:
                    values = frames[dicom_slice.frame_index] * np.float32(dicom_slice.slope) + np.float32(
                        dicom_slice.intercept
                    )
                    if np.abs(values).max() > np.iinfo(np.int16).max:
                        voxels = voxels.astype(np.float32, copy=False)
                    voxels[index] = values
                    if dataset.get("PixelPaddingValue") is not None:
                        is_padding[index] = find_padding(dataset, frames[dicom_slice.frame_index])
    except Exception:  # each decoder raises its own exception types
        raise PclenavError(
            ErrorCode.FILE_UNREADABLE,
            f"A slice of series {series.number} is truncated, or its compression cannot be decoded; "
            "copy the directory again, or export it uncompressed.",
        ) from None
    if is_monochrome1:
        normal = np.cross(*series.slices[0].steps)
        middle_index = np.argsort([dicom_slice.origin @ normal for dicom_slice in series.slices])[len(voxels) // 2]
        if is_air_bright(voxels[middle_index], is_padding[middle_index]):
            voxels = np.float32(voxels.max(where=~is_padding, initial=voxels.min())) - voxels
    if is_padding.any():
        voxels[is_padding] = voxels.min(where=~is_padding, initial=voxels.max())
    return voxels


def _check_inflated_size(file: Path) -> None:
    """Raise TOO_LARGE for a deflated file over the limit. pydicom inflates all of it even to read the header."""
    with file.open("rb") as stream:
        if read_preamble(stream, force=True) is None:
            return
        file_meta = read_dataset(stream, False, True, stop_when=lambda tag, _vr, _length: tag.group != 2)
        if file_meta.get("TransferSyntaxUID") != pydicom.uid.DeflatedExplicitVRLittleEndian:
            return
        inflater = zlib.decompressobj(-zlib.MAX_WBITS)
        byte_count = 0
        while not inflater.eof and (chunk := stream.read(_INFLATE_CHUNK_BYTES)):
            byte_count += len(inflater.decompress(chunk))
            check_decompressed_size(byte_count, "A deflated DICOM file")


def _is_preamble_missing(file: Path) -> bool:
    with file.open("rb") as stream:
        return stream.read(2) == b"\x08\x00"


def _parse_slices(file: Path, header: Any) -> Iterator[Slice]:
    """Yield a Slice for each frame of the file that has a valid position and orientation."""
    shared_groups = list(header.get("SharedFunctionalGroupsSequence") or ())
    frame_count = int(header.get("NumberOfFrames") or 1)
    per_frame_groups = [[groups] for groups in header.get("PerFrameFunctionalGroupsSequence") or ()]
    is_stack = not per_frame_groups and frame_count > 1
    if is_stack and header.get("Modality") in _NON_ANATOMICAL_MODALITIES:
        return
    check_voxel_count(frame_count * header.Rows * header.Columns, "A DICOM file")
    if frame_count > MAX_FILES:
        raise PclenavError(ErrorCode.TOO_LARGE, f"A DICOM file has {frame_count:,} frames (limit {MAX_FILES:,}).")
    per_frame_groups = per_frame_groups or frame_count * [[]]
    if len(per_frame_groups) != frame_count:
        return
    for frame_index, frame_groups in enumerate(per_frame_groups):
        get_dataset = partial(_get_functional_group, header, frame_groups + shared_groups)
        directions = np.array(get_dataset("PlaneOrientationSequence").ImageOrientationPatient, float).reshape(2, 3)
        pixel_measures = get_dataset("PixelMeasuresSequence")
        spacing = np.array(pixel_measures.PixelSpacing, float)[::-1]  # stored as rows, then columns
        origin = np.array(get_dataset("PlanePositionSequence").ImagePositionPatient, float).reshape(3)
        if is_stack:
            origin += frame_index * _get_frame_spacing_mm(pixel_measures, header) * np.cross(*directions)
        rescale = get_dataset("PixelValueTransformationSequence")
        slope = float(rescale.get("RescaleSlope") or 1)
        intercept = float(rescale.get("RescaleIntercept") or 0)
        dicom_slice = Slice(file, frame_index, origin, directions * spacing[:, None], slope, intercept)
        if np.isfinite(dicom_slice.origin).all() and np.linalg.norm(np.cross(*dicom_slice.steps)) > 0:
            yield dicom_slice


def _get_functional_group(header: Any, groups: list[Any], sequence: str) -> Any:
    """Return the item of `sequence` in an enhanced file's `groups`, or else the top-level `header`."""
    return next((group[sequence][0] for group in groups if sequence in group), header)


def _get_frame_spacing_mm(pixel_measures: Any, header: Any) -> float:
    """Return the signed step along the slice normal, for a file that gives only its first frame's position."""
    spacing_mm = pixel_measures.get("SpacingBetweenSlices") or header.get("SpacingBetweenSlices")
    if not spacing_mm:
        raise PclenavError(
            ErrorCode.BAD_SERIES,
            f"A multi-frame file of {int(header.NumberOfFrames)} frames has neither a position for each frame nor "
            "SpacingBetweenSlices; export it as one file for each slice.",
        )
    return float(spacing_mm)


def _add_to_series(series_list: list[Series], header: Any, dicom_slice: Slice) -> None:
    """Append `dicom_slice` to the series with its UID, shape and orientation, or else start a new one."""
    uid = str(header.get("SeriesInstanceUID", ""))
    shape = (int(header.Rows), int(header.Columns))
    for series in reversed(series_list):
        deviation_mm = np.abs(series.slices[0].steps - dicom_slice.steps).max() * max(shape)
        if (series.uid, series.shape) == (uid, shape) and deviation_mm < _MAX_GRID_DEVIATION_MM:
            series.slices.append(dicom_slice)
            return
    modality = header.get("Modality") if header.get("Modality") in ("CT", "MR") else "other"
    series_list.append(Series(uid, int(header.get("SeriesNumber") or 0), modality, shape, [dicom_slice]))


@contextmanager
def _suppress_diagnostics() -> Iterator[None]:
    with warnings.catch_warnings(), suppress_native_output():  # pydicom's warnings quote attribute values
        warnings.simplefilter("ignore")
        yield
