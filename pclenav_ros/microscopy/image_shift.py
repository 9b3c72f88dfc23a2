"""Registration of two square images of the circular field of view. Lengths are in pixels."""

import math
from dataclasses import dataclass
from functools import cache

import cv2
import numpy as np

from pclenav_ros.geometry.transforms import Array

_FINE_SIGMA_PX = 1.5  # finer detail is noise and the pattern of the cores
_COARSE_SIGMA_PX = 6.0  # coarser detail is shading
_SEARCH_FRACTION = 0.2  # the largest shift on each axis, as a fraction of the image's side
_ECC_CRITERIA = (cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 40, 1e-5)


@dataclass(frozen=True)
class ImageShift:
    shift_px: Array  # of the field of view over the tissue, toward the right and the bottom
    correlation: float  # normalized, at that shift


@cache
def make_fov_mask(side: int, radius_fraction: float = 1.0) -> Array:
    """Return a float32 mask of the centered circle. The result is cached, so do not modify it."""
    axis = (np.arange(side) + 0.5) * 2 / side - 1
    return (np.hypot(axis, axis[:, None]) < radius_fraction).astype(np.float32)


def apply_bandpass(image: Array, fine_sigma_px: float, coarse_sigma_px: float) -> Array:
    """Return a difference of Gaussians, normalized so that the boundary of the field of view leaves no edge."""
    layers = np.dstack([image, make_fov_mask(len(image))]).astype(np.float32)
    fine, coarse = (
        cv2.GaussianBlur(layers, (0, 0), sigma_px, borderType=cv2.BORDER_CONSTANT)
        for sigma_px in (fine_sigma_px, coarse_sigma_px)
    )
    return fine[..., 0] / fine[..., 1].clip(1e-3) - coarse[..., 0] / coarse[..., 1].clip(1e-3)


def extract_texture(image: Array) -> Array:
    """Return the image's detail at uniform local contrast, so that debris or one bright cell does not dominate."""
    detail = apply_bandpass(image, _FINE_SIGMA_PX, _COARSE_SIGMA_PX)
    energy = cv2.GaussianBlur(detail * detail, (0, 0), _COARSE_SIGMA_PX)
    texture = detail / np.sqrt(energy + 0.3 * np.median(energy) + 1e-6)
    return (texture * make_fov_mask(len(image), 0.97)).astype(np.float32)


def estimate_image_shift(reference_texture: Array, texture: Array) -> ImageShift:
    """Return the translation between two results of `extract_texture`, by cross-correlation."""
    margin = int(len(texture) * _SEARCH_FRACTION)
    scores = cv2.matchTemplate(reference_texture, texture[margin:-margin, margin:-margin], cv2.TM_CCORR_NORMED)
    interior = scores[1:-1, 1:-1]
    row, column = np.add(np.unravel_index(np.argmax(interior), interior.shape), 1)
    shift_x = column - margin + refine_subpixel_peak(scores[row, column - 1 : column + 2])
    shift_y = row - margin + refine_subpixel_peak(scores[row - 1 : row + 2, column])
    return ImageShift(np.array([shift_x, shift_y]), float(scores[row, column]))


def estimate_center_shift(reference_texture: Array, texture: Array) -> ImageShift:
    """Return the shift of the image's center where the image may also have rotated by a few degrees."""
    initial = estimate_image_shift(reference_texture, texture)
    margin = int(len(texture) * _SEARCH_FRACTION)
    template = np.ascontiguousarray(texture[margin:-margin, margin:-margin])
    initial_warp = np.c_[np.eye(2), initial.shift_px + margin].astype(np.float32)
    try:
        correlation, warp = cv2.findTransformECC(
            template, reference_texture, initial_warp, cv2.MOTION_EUCLIDEAN, _ECC_CRITERIA
        )
    except cv2.error:  # the iteration diverged
        return ImageShift(initial.shift_px, 0.0)
    center = (len(template) - 1) / 2
    return ImageShift(warp @ [center, center, 1] - center - margin, float(correlation))


def separate_fixed_pattern(textures: Array, shifts_px: Array) -> Array:
    """Return the part of the (N, side, side) `textures` that does not move with their (N, 2) `shifts_px`."""
    tissue = np.mean([_translate_image(*pair) for pair in zip(textures, shifts_px, strict=True)], 0)
    return textures.mean(0) - np.mean([_translate_image(tissue, -shift_px) for shift_px in shifts_px], 0)


def _translate_image(image: Array, shift_px: Array) -> Array:
    return cv2.warpAffine(image, np.c_[np.eye(2), shift_px], image.shape[::-1], flags=cv2.INTER_CUBIC)


def refine_subpixel_peak(scores: Array) -> float:
    """Return the offset of the vertex of the parabola through three scores."""
    left, peak, right = map(float, scores)
    offset = (right - left) / max(2 * (2 * peak - left - right), 1e-9)
    return math.copysign(min(abs(offset), 1.0), offset)
