"""Detect and remove the honeycomb pattern of fiber cores in a raw camera image. Lengths are in pixels."""

import math

import cv2
import numpy as np

from pclenav_ros.geometry.transforms import Array

_PATCH_SIZE = 96
_MIN_CYCLES_PER_DIAMETER = 70  # a bundle of about 3,300 cores; lower frequencies belong to tissue
_MIN_SAMPLES_PER_DIAMETER = 700  # after decimation; resolves a bundle of 80,000 cores

_WINDOW = cv2.createHanningWindow((_PATCH_SIZE, _PATCH_SIZE), cv2.CV_32F)
_CYCLES = np.fft.fftfreq(_PATCH_SIZE, 1 / _PATCH_SIZE)
_RING_INDICES = np.rint(np.hypot(_CYCLES[: _PATCH_SIZE // 2, None], _CYCLES)).astype(np.intp).ravel()
_RING_SIZES = np.bincount(_RING_INDICES)


def measure_lattice(gray: Array, x: float, y: float, radius: float) -> tuple[float, float]:
    """Return the frequency (cycles per pixel) and the prominence of the strongest ring in the power spectrum.

    The spectrum is that of a patch at the field's center (`x`, `y`). The prominence is the ring's power over the
    minimum at lower frequencies. It is near 1 for tissue, whose power falls with frequency.
    """
    stride = max(1, int(2 * radius / _MIN_SAMPLES_PER_DIAMETER))
    size = _PATCH_SIZE * stride
    top = min(max(0, round(y - size / 2)), gray.shape[0] - size)
    left = min(max(0, round(x - size / 2)), gray.shape[1] - size)
    patch = gray[top : top + size : stride, left : left + size : stride].astype(np.float32)
    spectrum = cv2.dft((patch - patch.mean()) * _WINDOW, flags=cv2.DFT_COMPLEX_OUTPUT)[: _PATCH_SIZE // 2]
    power = spectrum[..., 0] ** 2 + spectrum[..., 1] ** 2
    profile = (np.bincount(_RING_INDICES, power.ravel()) / _RING_SIZES)[2 : _PATCH_SIZE // 2] + 1e-3
    frequencies = np.arange(2, _PATCH_SIZE // 2) / size
    prominences = profile / np.minimum.accumulate(profile) * (frequencies * 2 * radius >= _MIN_CYCLES_PER_DIAMETER)
    peak_index = int(prominences.argmax())
    return float(frequencies[peak_index]), float(prominences[peak_index])


def remove_lattice(gray: Array, frequency: float) -> Array:
    """Low-pass `gray` at half the lattice `frequency` (cycles per pixel), which is the cores' Nyquist limit."""
    sigma = 0.9 / frequency
    half_width = math.ceil(2.2 * sigma)
    offsets = np.arange(-half_width, half_width + 1)
    kernel = np.sinc(frequency * offsets) * np.exp(-0.5 * (offsets / sigma) ** 2)
    kernel /= kernel.sum()
    return cv2.sepFilter2D(gray, -1, kernel, kernel)
