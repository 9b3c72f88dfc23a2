"""Morphological operations on three-dimensional binary masks."""

import itertools

import cv2
import numpy as np
from scipy import ndimage

from pclenav_ros.geometry.transforms import Array

_EXTERIOR = 2
_SQUARED_RADIUS = 100  # squared distances along each axis are rounded to whole units of this scale


def find_largest_component(mask: Array) -> Array:
    """Return the mask of the largest connected component, which is empty if `mask` is."""
    components = ndimage.label(mask)[0]
    return components == 1 + np.argmax(np.bincount(components[mask], minlength=2)[1:])


def dilate_mask(mask: Array, spacing_mm: Array, radius_mm: float) -> Array:
    """Dilate `mask` by a ball."""
    limits = (radius_mm / spacing_mm).astype(int)
    costs = [
        np.rint(_SQUARED_RADIUS * (np.arange(limit + 1) * step_mm / radius_mm) ** 2)
        for limit, step_mm in zip(limits, spacing_mm, strict=True)
    ]
    # With a margin and eight voxels to a byte, a shift along the first two axes is an offset into one flat array.
    packed = np.packbits(np.pad(mask, [(limits[0], limits[0]), (limits[1], limits[1]), (0, limits[2])]), axis=2)
    plane_size = packed[0].size
    row_size = packed.shape[2]
    row_dilations = [packed.ravel()]  # by 0, 1, 2 and more voxels along the last axis
    for _ in range(limits[2]):
        previous = row_dilations[-1]
        widened = previous | previous * np.uint8(2) | previous >> 1
        widened[1:] |= previous[:-1] * np.uint8(128)
        widened[:-1] |= previous[1:] >> 7
        row_dilations.append(widened)

    dilated = np.zeros(packed.size, np.uint8)
    start = limits[0] * plane_size + limits[1] * row_size
    stop = packed.size - start
    for k, j in itertools.product(*(range(-limit, limit + 1) for limit in limits[:2])):
        if width := np.count_nonzero(costs[0][abs(k)] + costs[1][abs(j)] + costs[2] <= _SQUARED_RADIUS):
            offset = k * plane_size + j * row_size
            dilated[start:stop] |= row_dilations[width - 1][start + offset : stop + offset]
    interior = dilated.reshape(packed.shape)[limits[0] :, limits[1] :][: mask.shape[0], : mask.shape[1]]
    return np.unpackbits(interior, axis=2, count=mask.shape[2]).view(bool)


def fill_holes_by_slice(mask: Array) -> Array:
    """Fill each voxel that is enclosed within its slice along any axis, which also fills cavities with an opening."""
    filled = np.zeros_like(mask)
    for axis in range(3):
        # In one tall image of padded slices, the padding connects the exteriors of all slices.
        slices = np.pad(np.moveaxis(mask, axis, 0), ((0, 0), (1, 1), (1, 1)))
        slices = np.ascontiguousarray(slices).view(np.uint8)
        cv2.floodFill(slices.reshape(-1, slices.shape[2]), None, (0, 0), (_EXTERIOR,))
        filled |= np.moveaxis(slices[:, 1:-1, 1:-1] != _EXTERIOR, 0, axis)
    return filled
