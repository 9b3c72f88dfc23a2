"""The shift and the relative blur of an image against a reference image of the same site, from their spectra."""

import math
from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import ArrayLike
from scipy import fft

from pclenav_ros.geometry.transforms import Array

_SIDE = 96  # finer detail is noise and the pattern of the cores
_WINDOW_RADII = (0.6, 0.95)  # the window falls from 1 to 0 between these fractions of the field's radius
_BLUR_BANDS = (7.5, 17.0)  # cycles across the field of view
_SHIFT_BAND = 14.0
_BAND_WIDTH = 0.35  # of the log frequency
_SEARCH_RADIUS_PX = 14
_CLIPPED_LEVEL = 250
_DEBRIS_FRACTION = 0.03
_NOISE_BAND = 42.0
_NOISE_BAND_WIDTH = 0.15
_NOISE_DENSITY_RATIO = 3.0  # of the blur's bands to the noise band, where a viewer's interpolation attenuates it
_MIN_CORRELATION = 0.05
_BLUR_NOISE = 0.008  # what a viewer's changing gamma and compression add
_BLUR_NOISE_PER_CLIPPED_FRACTION = 0.2
_WINDOW_AREA_FRACTION = 0.5

_AXIS = (np.arange(_SIDE) + 0.5) * 2 / _SIDE - 1
_TAPER = (_WINDOW_RADII[1] - np.hypot(_AXIS, _AXIS[:, None])) / np.ptp(_WINDOW_RADII)
WINDOW = (np.sin(np.pi / 2 * _TAPER.clip(0, 1)) ** 2).astype(np.float32)
_PIXEL_COUNT = int(np.count_nonzero(WINDOW))
_FREQUENCIES = np.stack(np.meshgrid(fft.rfftfreq(_SIDE), fft.fftfreq(_SIDE)), -1) * _SIDE  # (rows, columns, 2)


def make_band_weights(center_frequencies: ArrayLike, width: float = _BAND_WIDTH) -> Array:
    """Return log-normal weights, (bands, coefficients), for a flattened result of `compute_spectrum`."""
    magnitudes = np.linalg.norm(_FREQUENCIES, axis=-1).ravel() + 1e-3
    return np.exp(-((np.log(magnitudes / np.reshape(center_frequencies, (-1, 1))) / width) ** 2) / 2).astype(np.float32)


_BAND_WEIGHTS = np.vstack([make_band_weights(_BLUR_BANDS), make_band_weights(_NOISE_BAND, _NOISE_BAND_WIDTH)])
_BAND_SAMPLE_COUNTS = 2 * _WINDOW_AREA_FRACTION * _BAND_WEIGHTS.sum(1)
_BAND_WEIGHTS /= _BAND_WEIGHTS.sum(1, keepdims=True)
_SHIFT_WEIGHTS = make_band_weights(_SHIFT_BAND, 0.5).reshape(_FREQUENCIES.shape[:2])


@dataclass(frozen=True, eq=False)
class SiteComparison:
    shift: Array  # of the field of view over the tissue, toward the right and the bottom, in radii of the field
    blur: float  # log attenuation of fine detail relative to coarse detail; 0 for the reference
    noise_correction: float  # the part of `blur` that the image's noise hides in its power spectrum
    blur_stddev: float
    correlation: float  # of the fine detail


def reduce_image(fov_image: Array) -> Array:
    return cv2.resize(fov_image.astype(np.float32), (_SIDE, _SIDE), interpolation=cv2.INTER_AREA)


def compute_spectrum(image: Array, window: Array = WINDOW) -> Array:
    return fft.rfft2((image - np.vdot(image, window) / window.sum()) * window)


class SiteReference:
    """The results do not depend on the viewer's gain or black level."""

    def __init__(self, fov_image: Array) -> None:
        self._image = _suppress_debris(reduce_image(fov_image))
        self._sorted_values = np.sort(self._image[WINDOW > 0])
        self.clipped_fraction = _measure_clipped_fraction(fov_image)

    def compare_image(self, fov_image: Array, expected_shift: ArrayLike = (0, 0)) -> SiteComparison:
        """Compare the two where they overlap at `expected_shift`, which must be within 0.3 radii of the true shift."""
        image = _suppress_debris(reduce_image(fov_image))
        reference = self._image
        # Clipped highlights change the spectrum, so the brightest pixels of both images are clipped alike.
        clipped_fraction = _measure_clipped_fraction(fov_image)
        if clipped_fraction > self.clipped_fraction:
            reference = np.minimum(reference, self._sorted_values[int((1 - clipped_fraction) * (_PIXEL_COUNT - 1))])
        else:
            image = np.minimum(image, np.quantile(image[WINDOW > 0], 1 - self.clipped_fraction))

        offset_px = np.rint(np.asarray(expected_shift, float) * _SIDE / 2)
        window = np.minimum(WINDOW, _translate_image(WINDOW, -offset_px)) + 1e-9
        spectrum = compute_spectrum(image, window)
        reference_spectrum = compute_spectrum(_translate_image(reference, -offset_px), window)
        residual_px, cross_power = _align_cross_power(spectrum * reference_spectrum.conj())

        powers = _BAND_WEIGHTS @ np.abs(spectrum.ravel()) ** 2 + 1e-9
        reference_powers = _BAND_WEIGHTS @ np.abs(reference_spectrum.ravel()) ** 2 + 1e-9
        covariances = _BAND_WEIGHTS @ cross_power.real.ravel()
        correlations = (covariances / np.sqrt(powers * reference_powers)).clip(_MIN_CORRELATION, 1)
        # Deformation and the fixed pattern also lower the correlation, so the finest band limits what counts as noise.
        incoherent_powers = powers * (1 - correlations**2)
        noise_powers = np.minimum(incoherent_powers, _NOISE_DENSITY_RATIO * incoherent_powers[-1])
        noise_correction = _compute_blur(1 - noise_powers / powers)
        stddev = math.hypot(
            *np.sqrt((1 / correlations**2 - 1) / _BAND_SAMPLE_COUNTS)[:2],
            _BLUR_NOISE,
            _BLUR_NOISE_PER_CLIPPED_FRACTION * abs(clipped_fraction - self.clipped_fraction),
        )
        shift = (offset_px + residual_px) * 2 / _SIDE
        blur = _compute_blur(powers / reference_powers) + noise_correction
        return SiteComparison(shift, blur, noise_correction, stddev, float(correlations[1]))


def _compute_blur(power_gains: Array) -> float:
    return math.log(power_gains[0] / power_gains[1]) / 2


def _suppress_debris(image: Array) -> Array:
    """Debris on the probe is dark and always sharp, and on faint tissue it would dominate the fine detail."""
    return np.maximum(image, np.float32(np.quantile(image[WINDOW > 0], _DEBRIS_FRACTION)))


def _measure_clipped_fraction(fov_image: Array) -> float:
    samples = cv2.resize(fov_image, (_SIDE, _SIDE), interpolation=cv2.INTER_NEAREST)
    return float(np.mean(samples[WINDOW > 0] >= _CLIPPED_LEVEL))


def _translate_image(image: Array, shift_px: Array) -> Array:
    return cv2.warpAffine(image, np.c_[np.eye(2), shift_px], (_SIDE, _SIDE), flags=cv2.INTER_NEAREST)


def _align_cross_power(cross_power: Array) -> tuple[Array, Array]:
    """Return the shift in pixels that maximizes the correlation, and `cross_power` without that shift's phase."""
    weighted = cross_power * _SHIFT_WEIGHTS / np.sqrt(np.abs(cross_power) + 1e-9)
    scores = fft.irfft2(weighted.conj())
    offsets = np.arange(-_SEARCH_RADIUS_PX, _SEARCH_RADIUS_PX + 1)
    row, column = np.unravel_index(np.argmax(scores[np.ix_(offsets, offsets)]), (len(offsets),) * 2)
    shift_px = np.array([offsets[column], offsets[row]], float)
    wavenumbers = _FREQUENCIES.reshape(-1, 2) * 2 * np.pi / _SIDE
    for _ in range(2):  # Newton's method on the band-limited correlation
        rotated = weighted.ravel() * _compute_phase_ramp(shift_px).ravel()
        curvature = (wavenumbers.T * rotated.real) @ wavenumbers
        shift_px += (np.linalg.pinv(curvature, hermitian=True) @ (rotated.imag @ wavenumbers)).clip(-0.7, 0.7)
    return shift_px, cross_power * _compute_phase_ramp(shift_px)


def _compute_phase_ramp(shift_px: Array) -> Array:
    phases_x = np.exp(-2j * np.pi / _SIDE * shift_px[0] * _FREQUENCIES[0, :, 0])
    phases_y = np.exp(-2j * np.pi / _SIDE * shift_px[1] * _FREQUENCIES[:, 0, 1])
    return np.outer(phases_y, phases_x)
