"""Visibility of voxels from outside a volume, along the 26 directions of its lattice."""

import itertools
from collections.abc import Iterable

import numpy as np

from pclenav_ros.geometry.transforms import Array


def count_unoccluded_directions(is_empty: Array) -> Array:
    """Return, for each voxel of the mask `is_empty`, in how many directions a ray meets only empty voxels.

    A ray includes its own voxel, so the count is zero outside the mask.
    """
    is_empty = np.ascontiguousarray(is_empty)
    counts = _count_rays(is_empty, itertools.product((-1, 0, 1), repeat=2))
    counts += _count_rays(is_empty.swapaxes(0, 1).copy(), [(0, -1), (0, 0), (0, 1)]).swapaxes(0, 1)

    # Along a row, the first and the last occupied voxel are faster to find than a sweep over strided planes.
    column_count = is_empty.shape[2]
    is_before = np.tri(column_count + 1, column_count, -1, np.uint8)  # row n has n leading ones
    is_empty_row = is_empty.all(2)
    for step in (1, -1):
        run_lengths = np.where(is_empty_row, column_count, is_empty[..., ::step].argmin(2))
        counts += is_before[:, ::step].take(run_lengths, axis=0)
    return counts


def _count_rays(is_empty: Array, drifts: Iterable[tuple[int, ...]]) -> Array:
    """Count the unoccluded rays that cross the planes in either order and move by a drift (rows, columns) per plane."""
    plane_count, _, column_count = is_empty.shape
    planes = is_empty.view(np.uint8).reshape(plane_count, -1)
    counts = np.zeros_like(planes)
    for (row_drift, column_drift), step in itertools.product(drifts, (1, -1)):
        # One element for each ray. The window of the rays that cross the current plane moves against the drift.
        shift = row_drift * column_count + column_drift
        is_unoccluded = np.ones(planes.shape[1] + plane_count * abs(shift), np.uint8)
        start = plane_count * max(shift, 0)
        for plane_counts, plane in zip(counts[::step], planes[::step], strict=True):
            window = is_unoccluded[start : start + len(plane)]
            if column_drift:  # a ray that left through one side has wrapped around to the other, and is a new ray there
                window[0 if column_drift > 0 else column_count - 1 :: column_count] = 1
            window &= plane
            plane_counts += window
            start -= shift
    return counts.reshape(is_empty.shape)
