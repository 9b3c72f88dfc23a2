"""Image volumes on a regular grid, and their assembly from slices. Positions are in LPS millimeters."""

from dataclasses import dataclass
from enum import Enum, auto

import cv2
import numpy as np

from pclenav_ros.errors import ErrorCode, PclenavError
from pclenav_ros.geometry.transforms import Array
from pclenav_ros.geometry.units import BYTES_PER_MB

MAX_VOXELS = 600_000_000
MIN_SLICES = 4
MAX_VOLUME_MB = 4000  # of a file, and of its data after decompression
MAX_SLICE_SPACING_MM = 8.0
MAX_SLICE_GAP_MM = 4.0  # where slices are missing

_POSITION_TOLERANCE_MM = 0.05
_RESAMPLED_SPACING_MM = 1.0  # for a series with nonuniform spacing


class Modality(Enum):
    CT = auto()
    MR = auto()
    LABEL_MAP = auto()


@dataclass(frozen=True)
class Volume:
    voxels: Array  # indexed [k, j, i]
    lps_from_ijk: Array  # 4x4 affine; sheared if the gantry was tilted

    @property
    def spacing(self) -> Array:
        """The voxel size in millimeters, in k, j, i order."""
        return np.linalg.norm(self.lps_from_ijk[:3, :3], axis=0)[::-1]

    def downsample_voxels(self, max_spacing_mm: float) -> "Volume":
        """Average blocks of voxels no larger than `max_spacing_mm`. Incomplete blocks at the far ends are dropped."""
        factors = np.clip((max_spacing_mm / self.spacing).astype(int), 1, np.array(self.voxels.shape) // MIN_SLICES)
        if (factors <= 1).all():
            return self
        depth, height, width = np.array(self.voxels.shape) // factors
        voxels = np.empty((depth, height, width), np.float32)
        for k, slab in enumerate(self.voxels[: depth * factors[0]].reshape(depth, factors[0], *self.voxels.shape[1:])):
            mean_slice = slab[:, : height * factors[1], : width * factors[2]].mean(0, dtype=np.float32)
            voxels[k] = cv2.resize(mean_slice, (int(width), int(height)), interpolation=cv2.INTER_AREA)
        fine_from_coarse = np.diag([*factors[::-1], 1.0])
        fine_from_coarse[:3, 3] = (factors[::-1] - 1) / 2
        return Volume(voxels, self.lps_from_ijk @ fine_from_coarse)


def check_voxel_count(voxel_count: int, source_name: str) -> None:
    if voxel_count > MAX_VOXELS:
        raise PclenavError(
            ErrorCode.TOO_LARGE,
            f"{source_name} has {voxel_count:,} voxels (limit {MAX_VOXELS:,}); crop it to the head.",
        )


def check_decompressed_size(byte_count: int, source_name: str) -> None:
    size_mb = byte_count / BYTES_PER_MB
    if size_mb > MAX_VOLUME_MB:
        raise PclenavError(
            ErrorCode.TOO_LARGE,
            f"{source_name} decompresses to at least {size_mb:,.0f} MB (limit {MAX_VOLUME_MB:,} MB); "
            "crop it to the head, or save it with 16-bit voxels.",
        )


def stack_slices(slices: Array, origins: Array, pixel_steps: Array) -> Volume:
    """Assemble (K, rows, columns) parallel `slices` in any order into a volume. `slices` may be overwritten.

    `origins` (K, 3) is the position of each slice's first pixel. `pixel_steps` (2, 3) is the displacement to the next
    column and to the next row.
    """
    normal = np.cross(*pixel_steps) / np.linalg.norm(np.cross(*pixel_steps))
    order = np.argsort(origins @ normal)
    origins = origins[order]
    offsets_mm = (origins - origins[0]) @ normal
    _check_slice_spacing(np.diff(offsets_mm), origins)
    is_uniform = np.abs(offsets_mm - np.linspace(0, offsets_mm[-1], len(order))).max() < _POSITION_TOLERANCE_MM
    slice_count = len(order) if is_uniform else 1 + int(np.ceil(offsets_mm[-1] / _RESAMPLED_SPACING_MM))
    lps_from_ijk = np.eye(4)
    lps_from_ijk[:3] = np.column_stack([*pixel_steps, (origins[-1] - origins[0]) / (slice_count - 1), origins[0]])

    # Slices are shifted in their plane if the table did not move along one line.
    in_plane_offsets_mm = origins - origins[0] - np.outer(offsets_mm / offsets_mm[-1], origins[-1] - origins[0])
    for index, shift_px in zip(order, in_plane_offsets_mm @ np.linalg.pinv(pixel_steps), strict=True):
        if np.linalg.norm(shift_px @ pixel_steps) > _POSITION_TOLERANCE_MM:
            affine = np.c_[np.eye(2), shift_px]
            slices[index] = cv2.warpAffine(slices[index], affine, slices.shape[:0:-1], borderMode=cv2.BORDER_REPLICATE)
    voxels = slices[order] if is_uniform else _resample_slices(slices, order, offsets_mm, slice_count)
    return Volume(voxels, lps_from_ijk)


def _resample_slices(slices: Array, order: Array, offsets_mm: Array, slice_count: int) -> Array:
    """Interpolate `slice_count` uniformly spaced slices. `offsets_mm` are the positions of `slices[order]`."""
    check_voxel_count(slice_count * slices[0].size, "After resampling, the series")
    voxels = np.empty((slice_count, *slices.shape[1:]), slices.dtype)
    fractional_indices = np.interp(np.linspace(0, offsets_mm[-1], slice_count), offsets_mm, np.arange(len(order)))
    for k, fractional_index in enumerate(fractional_indices):
        lower_index = min(int(fractional_index), len(order) - 2)
        weight = float(fractional_index - lower_index)
        voxels[k] = cv2.addWeighted(slices[order[lower_index]], 1 - weight, slices[order[lower_index + 1]], weight, 0)
    return voxels


def _check_slice_spacing(spacings_mm: Array, origins: Array) -> None:
    """Raise BAD_SERIES for duplicate slice positions, or for a gap that would distort the surface."""
    for index, spacing_mm in enumerate(spacings_mm):
        location = f"at LPS {np.round(origins[index]).astype(int).tolist()}"
        if spacing_mm < 0.01:
            raise PclenavError(
                ErrorCode.BAD_SERIES,
                f"Two slices lie {location}, so the series contains several phases or echoes; export one.",
            )
        neighborhoods = spacings_mm[max(0, index - 5) : index], spacings_mm[index + 1 : index + 6]
        local_spacing_mm = max(float(np.median(neighbors)) for neighbors in neighborhoods if len(neighbors))
        limit_mm = min(MAX_SLICE_SPACING_MM, max(MAX_SLICE_GAP_MM, 1.5 * local_spacing_mm))
        if spacing_mm > limit_mm + _POSITION_TOLERANCE_MM:
            raise PclenavError(
                ErrorCode.BAD_SERIES,
                f"The slices {location} are {spacing_mm:.1f} mm apart (limit {limit_mm:.1f} mm, local spacing "
                f"{local_spacing_mm:.1f} mm), which would distort the face; copy the missing files, or use a series "
                "with thinner slices.",
            )
