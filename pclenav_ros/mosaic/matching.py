"""The translation between two frames, with its significance. Lengths are in pixels of the texture."""

import math
from dataclasses import dataclass, replace
from functools import cached_property

import cv2
import numpy as np

from pclenav_ros.geometry.transforms import Array
from pclenav_ros.microscopy.image_shift import make_fov_mask, refine_subpixel_peak
from pclenav_ros.mosaic.texture import TEXTURE_SIDE, normalize_contrast, shrink_square

MAX_SHIFT_PX = 62  # leaves a quarter of the field in the overlap
CONCLUSIVE_SIGNIFICANCE = 6.0  # unrelated tissue stays under 5 in a search of all shifts

_MIN_SIGNIFICANCE = 4.0
_MAX_PRIOR_PENALTY = 1.5
_MIN_CORRELATION = 0.3
_MIN_CORRELATION_IF_INCONCLUSIVE = 0.5
_MIN_CORRELATION_AT_REST = 0.55  # the remainder of the fixed pattern gives up to 0.45
_MIN_CORRELATION_AT_UNEXPECTED_REST = 0.75
_PATTERN_RADIUS_PX = 3  # of the fixed pattern's peak around zero shift
_SMOOTHING_SIGMA_PX = 1.4
_SMOOTHED_VARIANCE_FACTOR = 4.0  # smoothed noise has fewer independent samples
_MAX_ITERATIONS = 5
_CONVERGED_STEP_PX = 0.25
_MAX_REFINEMENT_PX = 3.0
_PIXELS_PER_SAMPLE = 8.0  # area over which the filtered noise is correlated
_MIN_COVARIANCE = 0.02**2 * np.eye(2)  # interpolation error

_MASK = make_fov_mask(TEXTURE_SIDE, 0.95)
_MASK_AREA = float(_MASK.sum())


@dataclass(frozen=True, eq=False)
class Match:
    shift_px: Array  # of the field of view over the tissue, toward the right and the bottom
    covariance: Array  # (2, 2), of `shift_px`
    correlation: float  # normalized, in the overlap
    significance: float = 0.0  # of the peak, in standard deviations of the correlation of unrelated tissue

    @property
    def is_conclusive(self) -> bool:
        """Whether the match is credible without an expected shift."""
        return self.significance >= CONCLUSIVE_SIGNIFICANCE and self.correlation >= _MIN_CORRELATION_IF_INCONCLUSIVE


class Texture:
    """A frame's detail, given without the fixed pattern, at uniform contrast."""

    def __init__(self, detail: Array) -> None:
        self.image = normalize_contrast(detail)
        self._detail = detail
        self._spectra: dict[int, tuple[Array, Array]] = {}

    @cached_property
    def smoothed(self) -> "Texture":
        """The coarser detail, which remains where defocus has left only noise at the fine scale."""
        return Texture(cv2.GaussianBlur(self._detail, (0, 0), _SMOOTHING_SIGMA_PX))

    def get_spectra(self, stride: int) -> tuple[Array, Array]:
        """Return the Fourier transforms of the image and of its square, shrunk by `stride` and padded."""
        if stride not in self._spectra:
            side = TEXTURE_SIDE // stride
            padding = (MAX_SHIFT_PX + 2) // stride  # so that no shift is aliased
            padded = cv2.copyMakeBorder(shrink_square(self.image, side), 0, padding, 0, padding, cv2.BORDER_CONSTANT)
            self._spectra[stride] = cv2.dft(padded, nonzeroRows=side), cv2.dft(padded * padded, nonzeroRows=side)
        return self._spectra[stride]


class _PeakSearch:
    """The search of all shifts that are multiples of `stride` pixels."""

    def __init__(self, stride: int) -> None:
        self._stride = stride
        self._radius = MAX_SHIFT_PX // stride
        self._shifts_px = stride * np.arange(-self._radius, self._radius + 1, dtype=np.float32)
        lengths_px = np.hypot(self._shifts_px, self._shifts_px[:, None])
        self._is_searched = (lengths_px < MAX_SHIFT_PX).astype(np.uint8)
        self._is_moving = self._is_searched * (lengths_px > _PATTERN_RADIUS_PX)

    def find_match(self, reference: Texture, texture: Texture, expected_px: Array, stddev_px: float) -> Match | None:
        significances = self._compute_significances(reference, texture)
        scale = 1 / (2 * _MIN_SIGNIFICANCE * stddev_px**2)
        x_terms, y_terms = (scale * (self._shifts_px - value) ** 2 for value in expected_px.tolist())
        scores = significances - np.minimum(x_terms + y_terms[:, None], _MAX_PRIOR_PENALTY)
        _, score, _, peak = cv2.minMaxLoc(scores, self._is_searched)
        if not score >= _MIN_SIGNIFICANCE:
            return None
        if not self._is_moving[peak[::-1]]:
            # The fixed pattern and stationary tissue correlate equally at opposite shifts. Moving tissue does not.
            asymmetry = scores - np.maximum(cv2.flip(significances, -1), 0)
            _, moving_score, _, moving_peak = cv2.minMaxLoc(asymmetry, self._is_moving)
            if moving_score >= _MIN_SIGNIFICANCE:
                peak = moving_peak
        shift_px = self._stride * (_interpolate_peak(significances, *peak) - self._radius)
        significance = float(significances[peak[::-1]])
        if not self._is_moving[peak[::-1]]:
            is_expected = math.hypot(*expected_px.tolist()) < 2 * _PATTERN_RADIUS_PX
            min_correlation = _MIN_CORRELATION_AT_REST if is_expected else _MIN_CORRELATION_AT_UNEXPECTED_REST
        elif significance < CONCLUSIVE_SIGNIFICANCE:
            min_correlation = _MIN_CORRELATION_IF_INCONCLUSIVE
        else:
            min_correlation = _MIN_CORRELATION
        match = refine_match(reference, texture, shift_px, min_correlation)
        return match and replace(match, significance=significance)

    def _compute_significances(self, reference: Texture, texture: Texture) -> Array:
        """Return the cross-correlation at each shift over the standard deviation that unrelated tissue has there.

        That deviation follows the product of the two local energies, so a small overlap or a single blob scores low.
        """
        products, variances = map(
            self._correlate_spectra, reference.get_spectra(self._stride), texture.get_spectra(self._stride)
        )
        scores = products / np.sqrt(np.maximum(variances, 1))
        stddev = math.sqrt(math.pi / 2) * cv2.mean(np.abs(scores), self._is_searched)[0]
        return scores * (1 / max(stddev, 1.0))

    def _correlate_spectra(self, spectrum_a: Array, spectrum_b: Array) -> Array:
        correlation = cv2.idft(cv2.mulSpectrums(spectrum_a, spectrum_b, 0, conjB=True), flags=cv2.DFT_SCALE)
        wrapped = cv2.copyMakeBorder(correlation, self._radius, 0, self._radius, 0, cv2.BORDER_WRAP)
        return wrapped[: len(self._shifts_px), : len(self._shifts_px)]


_COARSE_SEARCH = _PeakSearch(2)
_FINE_SEARCH = _PeakSearch(1)


def match_textures(reference: Texture, texture: Texture, expected_px: Array, stddev_px: float) -> Match | None:
    """Return the shift of `texture` from `reference`, or None if no shift is significant.

    The farther a peak is from `expected_px`, in units of `stddev_px`, the more significant it must be.
    """
    match = _COARSE_SEARCH.find_match(reference, texture, expected_px, stddev_px)
    if match and match.is_conclusive:
        return match
    match = _FINE_SEARCH.find_match(reference, texture, expected_px, stddev_px) or match
    if match and match.is_conclusive:
        return match
    smoothed = _COARSE_SEARCH.find_match(reference.smoothed, texture.smoothed, expected_px, stddev_px)
    if smoothed and (smoothed.is_conclusive or not match):
        return replace(smoothed, covariance=_SMOOTHED_VARIANCE_FACTOR * smoothed.covariance)
    return match


def _interpolate_peak(scores: Array, column: int, row: int) -> Array:
    x_offset = refine_subpixel_peak(scores[row, column - 1 : column + 2])
    y_offset = refine_subpixel_peak(scores[row - 1 : row + 2, column])
    return np.array([column + x_offset, row + y_offset])


def refine_match(reference: Texture, texture: Texture, peak_px: Array, min_correlation: float) -> Match | None:
    """Maximize the correlation of the overlap by Newton's method. Returns None if `peak_px` is near no maximum."""
    shift_px = peak_px
    for _ in range(_MAX_ITERATIONS):
        moments = _compute_overlap_moments(reference.image, texture.image, shift_px)
        gains = 1 / np.sqrt(moments.diagonal()[::3] + 1e-9).repeat(3)
        moments *= gains * gains[:, None]
        # The product of the two images' gradients has no noise term, which would shorten each step.
        hessian = (moments[1:3, 4:6] + moments[4:6, 1:3]) / 2
        (xx, xy), (_, yy) = hessian.tolist()
        if not (xx > 0 and xx * yy > xy * xy):
            return None
        gradient = (moments[1:3, 3] - moments[4:6, 0]) / 2
        inverse_hessian = np.array([[yy, -xy], [-xy, xx]]) / (xx * yy - xy * xy)
        step_px = inverse_hessian @ gradient
        step_length_px = math.hypot(*step_px.tolist())
        shift_px = shift_px + step_px / max(step_length_px, 1.0)
        if step_length_px < _CONVERGED_STEP_PX:
            break
    else:
        return None
    correlation = min(float(moments[0, 3]), 1.0)
    if not correlation >= min_correlation or math.dist(shift_px, peak_px) > _MAX_REFINEMENT_PX:
        return None
    sample_count = compute_overlap_fraction(math.hypot(*shift_px) / TEXTURE_SIDE) * _MASK_AREA / _PIXELS_PER_SAMPLE
    gradient_covariance = (1 - correlation) / sample_count * (moments[1:3, 1:3] + moments[4:6, 4:6] + 2 * hessian) / 2
    covariance = inverse_hessian @ gradient_covariance @ inverse_hessian + _MIN_COVARIANCE
    return Match(shift_px, covariance, correlation)


def compute_overlap_fraction(distance_fields: float) -> float:
    """Return the fraction of a circle that an equal one covers, whose center is `distance_fields` diameters away."""
    distance = min(distance_fields, 1.0)
    return 2 / math.pi * (math.acos(distance) - distance * math.sqrt(1 - distance**2))


def _compute_overlap_moments(reference: Array, image: Array, shift_px: Array) -> Array:
    """Return the (6, 6) inner products, in the overlap, of each image and its x and y derivatives."""
    x_px, y_px = shift_px.tolist()
    size = (TEXTURE_SIDE - int(abs(x_px)), TEXTURE_SIDE - int(abs(y_px)))
    # Each image takes half of the shift, so that interpolation blurs both alike.
    centers = [((TEXTURE_SIDE - 1 + sign * x_px) / 2, (TEXTURE_SIDE - 1 + sign * y_px) / 2) for sign in (1, -1)]
    mask = cv2.getRectSubPix(_MASK, size, centers[0]) * cv2.getRectSubPix(_MASK, size, centers[1])
    layers = np.empty((6, *mask.shape), np.float32)
    for index, source, center in zip((0, 3), (reference, image), centers, strict=True):
        cv2.getRectSubPix(source, size, center, layers[index])
        cv2.Sobel(layers[index], -1, 1, 0, layers[index + 1], ksize=1, scale=0.5)
        cv2.Sobel(layers[index], -1, 0, 1, layers[index + 2], ksize=1, scale=0.5)
    rows = layers.reshape(6, -1)
    return (rows * mask.ravel() @ rows.T).astype(float)
