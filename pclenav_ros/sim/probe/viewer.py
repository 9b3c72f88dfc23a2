"""The simulated microscope's video output: contrast, interpolation between cores, cropping and compression."""

import math
from dataclasses import dataclass

import cv2
import numpy as np
from numpy.random import Generator

from pclenav_ros.geometry.transforms import Array

_CROP_DIAGONAL = 0.96  # of the field's diameter
_RAW_BLACK_LEVEL = 6  # gray levels


@dataclass(frozen=True)
class ViewerConfig:
    # The fraction by which the contrast window follows each image: 1 is automatic, 0 fixed, and others lag.
    contrast_rate: float = 1.0
    is_raw: bool = False  # a camera's view of the bundle, with dark cladding between the cores
    crop_aspect: float | None = None  # width over height of a rectangle inside the field
    jpeg_quality: int | None = None

    @classmethod
    def sample_config(cls, rng: Generator) -> "ViewerConfig":
        layout = rng.choice(["round", "raw", "crop"], p=[0.76, 0.12, 0.12])
        return cls(
            contrast_rate=float(rng.choice([1.0, 0.0, rng.uniform(0.12, 0.5)], p=[0.45, 0.25, 0.3])),
            is_raw=bool(layout == "raw"),
            crop_aspect=rng.uniform(1.0, 1.8) if layout == "crop" else None,
            jpeg_quality=int(rng.integers(55, 96)) if rng.random() < 0.4 else None,
        )

    @property
    def visible_fraction(self) -> float:
        """The diameter of the largest circle in the image, as a fraction of the field's."""
        return _CROP_DIAGONAL / math.hypot(1, self.crop_aspect) if self.crop_aspect else 1.0


class Viewer:
    """Converts the cores' photon counts, on their rhombic lattice, to 8-bit images of `size` pixels before cropping."""

    def __init__(
        self, config: ViewerConfig, image_from_lattice: Array, size: int, fill_fraction: float, gamma: float
    ) -> None:
        self._config = config
        self._image_from_lattice = image_from_lattice
        self._size = size
        self._gamma = gamma
        self._window: Array | None = None
        offsets = np.arange(size) - (size - 1) / 2
        self._mask = (np.hypot(offsets, offsets[:, None]) < size * fill_fraction / 2).astype(np.uint8)
        self._crop = (slice(None), slice(None))
        if config.crop_aspect:
            height = size * fill_fraction * config.visible_fraction
            top = math.ceil((size - height) / 2)
            left = math.ceil((size - height * config.crop_aspect) / 2)
            self._crop = (slice(top, size - top), slice(left, size - left))
        self._core_profile = self._compute_core_profile() if config.is_raw else None

    def render_image(self, counts: Array, is_in_field: Array, fixed_white: float) -> Array:
        """Return the image for `counts`. `fixed_white` is the count that a fixed contrast maps to 255."""
        black, white = self._update_window(counts[is_in_field], fixed_white)
        levels = 255 * ((counts - float(black)) / float(white - black)).clip(0, 1) ** self._gamma
        size = (self._size, self._size)
        image = cv2.warpAffine(levels.astype(np.uint8), self._image_from_lattice, size, flags=cv2.INTER_CUBIC)
        image = image * self._mask
        if self._core_profile is not None:
            image = cv2.convertScaleAbs(image * self._core_profile, beta=_RAW_BLACK_LEVEL)
        image = np.ascontiguousarray(image[self._crop])
        if self._config.jpeg_quality:
            encoded = cv2.imencode(".jpg", image, [cv2.IMWRITE_JPEG_QUALITY, self._config.jpeg_quality])[1]
            return np.asarray(cv2.imdecode(encoded, cv2.IMREAD_GRAYSCALE))
        return image

    def _update_window(self, counts: Array, fixed_white: float) -> Array:
        rate = self._config.contrast_rate
        if rate == 0:
            return np.array([0, fixed_white])
        window = np.percentile(counts[::3], [0.1, 99.9])
        if rate < 1 and self._window is not None:
            window = self._window + rate * (window - self._window)
        self._window = window
        return window

    def _compute_core_profile(self) -> Array:
        """Return each pixel's transmission: highest at a core's center, and 0 in the cladding."""
        rows, columns = np.indices((self._size, self._size))
        pixels = np.stack([columns, rows, np.ones_like(rows)], -1)
        u, v = np.moveaxis(2 * np.pi * pixels @ cv2.invertAffineTransform(self._image_from_lattice).T, -1, 0)
        return (0.97 * ((np.cos(u) + np.cos(v) + np.cos(u + v) + 1) / 4).clip(0) ** 0.7).astype(np.float32)
