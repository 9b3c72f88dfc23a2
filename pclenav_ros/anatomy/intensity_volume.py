"""The scan's own intensities around the head, for a viewer that sets a window."""

import numpy as np
from scipy import ndimage

from pclenav_ros.anatomy.morphology import fill_holes_by_slice
from pclenav_ros.anatomy.volume import Volume
from pclenav_ros.geometry.transforms import make_transform

MAX_STORED_VOXELS = 64_000_000

_BINNING_STEP = 1.25


def make_intensity_volume(scan: Volume, display_volume: Volume) -> Volume:
    """Return `scan` cropped to the head, with air around it, where a patient name may be burned in.

    `display_volume` is on a binned grid of `scan`, and is zero around the head. The values are unchanged unless the
    result must be binned to fit MAX_STORED_VOXELS.
    """
    is_head = fill_holes_by_slice(display_volume.voxels > 0)
    coarse_from_fine = np.linalg.inv(display_volume.lps_from_ijk) @ scan.lps_from_ijk
    scales = np.diag(coarse_from_fine)[2::-1]
    offsets = coarse_from_fine[2::-1, 3]
    (coarse_box,) = ndimage.find_objects(is_head.view(np.uint8))
    box = []
    coarse_indices = []
    for size, coarse_size, scale, offset, coarse_range in zip(
        scan.voxels.shape, is_head.shape, scales, offsets, coarse_box, strict=True
    ):
        indices = np.rint(scale * np.arange(size) + offset).astype(int).clip(0, coarse_size - 1)
        box.append(slice(*np.searchsorted(indices, [coarse_range.start, coarse_range.stop])))
        coarse_indices.append(indices[box[-1]])
    for axis in (2, 1, 0):
        is_head = is_head.take(coarse_indices[axis], axis)
    voxels = scan.voxels[tuple(box)]
    background = voxels[::2, ::2, ::2][~is_head[::2, ::2, ::2]]
    air_value = np.percentile(background, 50, method="lower") if background.size else voxels.min()
    scan_from_cropped = make_transform(translation=np.array([axis.start for axis in box[::-1]], float))
    return _limit_size(Volume(np.where(is_head, voxels, air_value), scan.lps_from_ijk @ scan_from_cropped))


def _limit_size(volume: Volume) -> Volume:
    """Return at most MAX_STORED_VOXELS voxels, as int16 if the values of `volume` fit that, or else as float32."""
    with np.errstate(invalid="ignore"):
        is_int16 = np.array_equal(volume.voxels.astype(np.int16), volume.voxels)
    binned = volume
    spacing_mm = float(volume.spacing.min())
    while binned.voxels.size > MAX_STORED_VOXELS:
        spacing_mm *= _BINNING_STEP
        binned = volume.downsample_voxels(spacing_mm)
    voxels = binned.voxels.round().astype(np.int16) if is_int16 else binned.voxels.astype(np.float32)
    return Volume(voxels, binned.lps_from_ijk)
