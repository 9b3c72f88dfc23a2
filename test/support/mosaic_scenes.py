"""Frames of a fiber bundle at known positions over generated tissue. Lengths are in pixels."""

from functools import cache

import cv2
import numpy as np

FIELD_SIDE = 200
FRAME_SIDE = 224
TISSUE_SIDE = 1600
DEBRIS_REGION = np.s_[70:76, 120:150]

_RADII = np.hypot(*(np.indices((FRAME_SIDE, FRAME_SIDE)) - (FRAME_SIDE - 1) / 2)) / (FIELD_SIDE / 2)


@cache
def make_tissue(seed=0):
    rng = np.random.default_rng(seed)
    noise = rng.standard_normal((TISSUE_SIDE, TISSUE_SIDE), np.float32)
    layers = [cv2.GaussianBlur(noise, (0, 0), sigma) for sigma in (2, 5)]
    return np.exp(sum(0.14 * layer / layer.std() for layer in layers))


def sample_tissue(position_px, shape=(FRAME_SIDE, FRAME_SIDE), seed=0):
    """Return the tissue centered on `position_px`, which is relative to the tissue's center."""
    corner_px = np.add(position_px, (TISSUE_SIDE - np.array(shape[::-1])) / 2)
    return cv2.warpAffine(make_tissue(seed), np.c_[np.eye(2), -corner_px], shape[::-1], flags=cv2.INTER_CUBIC)


class Bundle:
    """Has vignetting, a fixed pattern of cores, one piece of debris, noise and a flickering gain."""

    def __init__(self, pattern_stddev=0.06):
        self._rng = np.random.default_rng(1)
        self._transmission = (_RADII < 1) * (1 - 0.3 * _RADII**2) * self._rng.normal(1, pattern_stddev, _RADII.shape)
        self._transmission[DEBRIS_REGION] *= 0.3

    def render_frame(self, position_px, blur_px=0.0, tissue_seed=0):
        tissue = sample_tissue(position_px, seed=tissue_seed)
        if blur_px:
            tissue = cv2.GaussianBlur(tissue, (0, 0), blur_px)
        noise = self._rng.normal(0, 3, tissue.shape) * (_RADII < 1)
        return (self._rng.uniform(95, 125) * tissue * self._transmission + noise).clip(0, 255).astype(np.uint8)

    def render_field(self, position_px, **options):
        """Return the square that the field fills."""
        margin = (FRAME_SIDE - FIELD_SIDE) // 2 + 4
        return self.render_frame(position_px, **options)[margin:-margin, margin:-margin]


def make_path(corners_px, step_px=23.3):
    corners_px = np.array(corners_px, float)
    lengths_px = np.r_[0, np.cumsum(np.linalg.norm(np.diff(corners_px, axis=0), axis=1))]
    samples_px = np.arange(0, lengths_px[-1], step_px)
    return np.column_stack([np.interp(samples_px, lengths_px, axis) for axis in corners_px.T])


def make_raster(width_px=400, line_count=3, step_px=23.3):
    lines = [[(0, 110.4 * line), (width_px, 110.4 * line)][:: (-1) ** line] for line in range(line_count)]
    return make_path(np.concatenate(lines) - width_px / 2, step_px)


def compute_max_error_px(positions_px, true_positions_px):
    """Return the largest distance between the two, after the best common offset."""
    errors_px = np.subtract(positions_px, true_positions_px)
    return np.linalg.norm(errors_px - errors_px.mean(0), axis=1).max()
