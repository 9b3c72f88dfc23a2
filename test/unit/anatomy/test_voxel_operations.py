import itertools

import numpy as np
import pytest
from scipy import ndimage

from pclenav_ros.anatomy.morphology import dilate_mask, fill_holes_by_slice
from pclenav_ros.anatomy.visibility import count_unoccluded_directions


@pytest.mark.parametrize("shape", [(5, 6, 7), (9, 4, 4)])
def test_count_unoccluded_directions_equals_ray_marching(rng, shape):
    is_empty = rng.random(shape) > 0.2
    expected = np.zeros(shape, int)
    for start, direction in itertools.product(np.ndindex(shape), itertools.product((-1, 0, 1), repeat=3)):
        ray = start + np.arange(max(shape))[:, None] * direction
        ray = ray[((ray >= 0) & (ray < shape)).all(1)]
        expected[start] += any(direction) and is_empty[tuple(ray.T)].all()
    assert np.array_equal(count_unoccluded_directions(is_empty), expected)


@pytest.mark.parametrize("column_count", [15, 16, 21])
@pytest.mark.parametrize(("spacing_mm", "radius_mm"), [((2, 2, 2), 6), ((5, 1, 1), 4), ((1, 2, 5), 4)])
def test_dilate_mask_equals_thresholded_distance_transform(rng, spacing_mm, radius_mm, column_count):
    mask = rng.random((12, 14, column_count)) < 0.005
    mask[3, 5, -1] = mask[8, 0, 0] = True
    expected = ndimage.distance_transform_edt(~mask, sampling=spacing_mm) <= radius_mm
    assert np.array_equal(dilate_mask(mask, np.array(spacing_mm, float), radius_mm), expected)


def test_fill_holes_by_slice_equals_union_of_filled_slices(rng):
    mask = rng.random((9, 10, 11)) < 0.4
    expected = np.zeros_like(mask)
    for axis in range(3):
        expected |= np.stack([ndimage.binary_fill_holes(plane) for plane in np.moveaxis(mask, axis, 0)], axis)
    assert np.array_equal(fill_holes_by_slice(mask), expected)
