"""Estimate the bundle's transmission, and each frame's shading and sharpness, from the overlaps of placed frames."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from pclenav_ros.geometry.transforms import Array
from pclenav_ros.microscopy.image_shift import make_fov_mask
from pclenav_ros.mosaic.canvas import Canvas, compute_canvas_shape, make_feather
from pclenav_ros.mosaic.texture import shrink_square

MAX_SIDE = 192  # about one pixel for each fiber core

_ITERATION_COUNT = 4
_MIN_TRANSMISSION = 0.1
_VIGNETTING_PRIOR_COUNT = 2  # shrinks the radial profile of a few frames, which is mostly tissue, toward flat
_RING_COUNT = 16
_MIN_DEBRIS_COUNT = 5  # of frames
_DEBRIS_SIGMAS = 2.0  # standard errors of the mean
_MAP_SIDE = 24  # of the shading and sharpness maps
_SHADING_SIGMA = 2.0  # in pixels of a map
_MAX_SHADING_RATIO = 4.0
_SHARPNESS_SIGMAS = (1 / 160, 1 / 50)  # of the field's diameter; finer detail is noise
_SHARPNESS_EXPONENT = 2.0  # on the energy: half of the contrast gets 1/16 of the weight


@dataclass(frozen=True, eq=False)
class Photometry:
    transmission: Array  # (side, side): vignetting, debris and broken cores; its mean is 1
    gains: list[Array]  # for each frame a small map, which matches its brightness to that of its neighbors
    sharpness: list[Array]  # for each frame a small map of blending weights
    peak: float  # the brightness that almost no corrected pixel exceeds


def estimate_photometry(images: Sequence[Array], corners_fields: Array, side: int) -> Photometry:
    """Fit image = gain * transmission * mosaic, by alternating between the three at `side` pixels for each image.

    `corners_fields` are the (N, 2) non-negative positions in field diameters. The tissue cancels from the ratio of an
    image to the mosaic, so a few images suffice where their plain mean would imprint the tissue.
    """
    images = [shrink_square(image, side) for image in images]
    corners_px = corners_fields * side
    mask = make_fov_mask(side, 0.98)
    transmission = _estimate_from_mean(images, mask)
    area = float(mask.sum())
    gains = np.ones(len(images))
    for _ in range(_ITERATION_COUNT):
        observed_sum, expected_sum = np.full((2, side, side), 1e-3, np.float32)
        predictions = _predict_images(_blend_evenly(images, corners_px, gains, transmission), corners_px, side)
        weights = mask * transmission
        for index, (image, prediction) in enumerate(zip(images, predictions, strict=True)):
            level = float(np.vdot(prediction, weights)) / area + 1e-3
            gains[index] = level / (float(np.vdot(image.astype(np.float32), mask)) / area + 1e-3)
            observed_sum += image * np.float32(gains[index] / level)
            expected_sum += prediction / level
        gains /= np.exp(np.log(gains).mean())
        transmission = _normalize_transmission(observed_sum / expected_sum, mask)

    mosaic = _blend_evenly(images, corners_px, gains, transmission)
    weights = mask * compute_confidence(transmission)
    gain_maps = []
    sharpness_maps = []
    for image, gain, prediction in zip(images, gains, _predict_images(mosaic, corners_px, side), strict=True):
        corrected = image * np.float32(gain) / transmission
        shading = (_smooth_to_map(prediction * weights) + 1e-3) / (_smooth_to_map(corrected * weights) + 1e-3)
        shading = shading.clip(1 / _MAX_SHADING_RATIO, _MAX_SHADING_RATIO)
        gain_maps.append(shading * np.float32(gain))
        sharpness_maps.append(_measure_detail_energy(corrected, weights) * shading**2)
    mean_energy = np.mean([energy.mean() for energy in sharpness_maps]) + 1e-9
    sharpness_maps = [(energy / mean_energy + 0.01) ** _SHARPNESS_EXPONENT for energy in sharpness_maps]
    return Photometry(transmission, gain_maps, sharpness_maps, float(np.percentile(mosaic[mosaic > 0], 99.9)))


def compute_confidence(transmission: Array) -> Array:
    """Return blending weights that leave pixels under debris to the other frames."""
    return np.minimum(transmission / 0.8, 1) ** 4


def _estimate_from_mean(images: Sequence[Array], mask: Array) -> Array:
    """Return the radial profile of the mean image, times the mean's significant deviations from it.

    Overlaps cannot replace this: at a constant speed, debris repeats in the mosaic as periodic tissue would.
    """
    mean, mean_square = np.zeros((2, *mask.shape), np.float32)
    for image in images:
        normalized = image / np.float32(np.vdot(image.astype(np.float32), mask) / mask.sum() + 1e-3)
        mean += normalized / len(images)
        mean_square += normalized**2 / len(images)
    radii = np.hypot(*(np.indices(mask.shape) - (len(mask) - 1) / 2)) / (len(mask) / 2)
    ring_indices = np.where(mask > 0, (radii**2 * _RING_COUNT).astype(int), -1)
    rings = [ring_indices == index for index in np.unique(ring_indices[mask > 0])]
    profile = np.interp(radii, [radii[ring].mean() for ring in rings], [np.median(mean[ring]) for ring in rings]) + 1e-3
    transmission = profile ** (len(images) / (len(images) + _VIGNETTING_PRIOR_COUNT))
    if len(images) >= _MIN_DEBRIS_COUNT:
        deviations = mean / profile - 1
        variance = np.median((mean_square - mean**2)[mask > 0]) / (len(images) - 1)
        transmission *= 1 + deviations * np.maximum(1 - _DEBRIS_SIGMAS**2 * variance / (deviations**2 + 1e-9), 0)
    return _normalize_transmission(transmission.astype(np.float32), mask)


def _normalize_transmission(transmission: Array, mask: Array) -> Array:
    """Scale to a mean of 1, and continue the values at the boundary outward, where a later resize reads them."""
    transmission = transmission * np.float32(mask.sum() / (np.vdot(transmission, mask) + 1e-9))
    outside = cv2.blur(transmission * mask, (7, 7)) / np.maximum(cv2.blur(mask, (7, 7)), 1e-3)
    return np.maximum(np.where(mask > 0, transmission, outside), _MIN_TRANSMISSION)


def _blend_evenly(images: Sequence[Array], corners_px: Array, gains: Array, transmission: Array) -> Array:
    side = len(transmission)
    canvas = Canvas(*compute_canvas_shape(corners_px, side))
    weights = np.sqrt(make_feather(side)) * compute_confidence(transmission)
    for image, corner_px, gain in zip(images, corners_px, gains, strict=True):
        canvas.add_image(image * np.float32(gain) / transmission, weights, corner_px)
    return canvas.compute_mean()


def _predict_images(mosaic: Array, corners_px: Array, side: int) -> Iterator[Array]:
    for center_px in corners_px + (side - 1) / 2:
        yield cv2.getRectSubPix(mosaic, (side, side), center_px.tolist())


def _measure_detail_energy(image: Array, weights: Array) -> Array:
    fine, coarse = (
        cv2.GaussianBlur(image * weights, (0, 0), sigma * len(image))
        / np.maximum(cv2.GaussianBlur(weights, (0, 0), sigma * len(image)), 1e-3)
        for sigma in _SHARPNESS_SIGMAS
    )
    return _smooth_to_map((fine - coarse) ** 2 * weights) / np.maximum(_smooth_to_map(weights), 1e-3)


def _smooth_to_map(image: Array) -> Array:
    return cv2.GaussianBlur(shrink_square(image, _MAP_SIDE), (0, 0), _SHADING_SIGMA, borderType=cv2.BORDER_CONSTANT)
