"""Validate the pixels inside the field of view: exposure, structure, focus and drawn graphics."""

import cv2
import numpy as np

from pclenav_ros.errors import ErrorCode, PclenavError
from pclenav_ros.geometry.transforms import Array
from pclenav_ros.microscopy.field_of_view import FieldOfView, crop_square, decimate_image

_INSCRIBED_HALF_SIDE = 0.68  # of the square inside the field, in field radii
_MAX_SATURATED_FRACTION = 0.25
_MIN_CONTRAST = {"uint8": 8, "uint16": 64}  # gray levels between the 1st and the 99th percentile
_MIN_AUTOCORRELATION = 0.1  # at a lag of a few fiber cores; noise has none
_MAX_FLAT_FRACTION = 0.5  # of the foreground pixels

_THUMBNAIL_SIDE = 48
_MAX_UNIFORM_CONTRAST = 0.03  # local intensity range over the global one
MAX_DENSE_UNIFORM_FRACTION = 0.1  # above this, an image shows sparse tissue or graphics on a background
_MAX_SPARSE_UNIFORM_FRACTION = 0.9
# Text exceeds both of these, and sparse cells at most one.
_MAX_PLATEAU_FRACTION = 0.42  # of the foreground, near its peak contrast
_MAX_SHARP_EDGE_RATIO = 0.3  # pixels at a step of half the peak contrast, for each foreground pixel

# Bounds on the amplitude ratios of the Laplacian pyramid's levels in an image that shows only grain.
# White noise halves from level to level, and tissue does not fall at all.
_MAX_GRAIN_DETAIL = 0.64  # level 2 over level 1
_MAX_GRAIN_COARSENESS = 0.6  # level 2 over level 0; fine-grained tissue exceeds it
_MAX_GRAIN_SHADING = 0.75  # level 3 over level 1; tissue with large features only exceeds it


def check_content(gray: Array, field: FieldOfView) -> None:
    """Raise FRAME_SATURATED or FRAME_BLANK unless the square inscribed in `field` shows structure."""
    image, stride = decimate_image(gray)
    column, row = (round((position - 0.5 - stride // 2) / stride) for position in (field.x, field.y))
    half_side = max(4, int(field.radius / stride * _INSCRIBED_HALF_SIDE))
    square = image[max(0, row - half_side) : row + half_side, max(0, column - half_side) : column + half_side]
    _check_exposure(square)
    _check_autocorrelation(square, lag=max(1, round(field.radius / stride / 40)))
    _check_flat_pixels(square)


def has_content(gray: Array, field: FieldOfView) -> bool:
    try:
        check_content(gray, field)
    except PclenavError:
        return False
    return True


def check_focus(fov_image: Array) -> None:
    """Raise NO_FOCUS if the spectrum of `fov_image` is that of grain over a faint blur."""
    amplitudes = _measure_band_amplitudes(fov_image)
    detail = amplitudes[2] / amplitudes[1]
    if (
        detail < _MAX_GRAIN_DETAIL
        and amplitudes[2] < _MAX_GRAIN_COARSENESS * amplitudes[0]
        and amplitudes[3] < _MAX_GRAIN_SHADING * amplitudes[1]
    ):
        raise PclenavError(
            ErrorCode.NO_FOCUS,
            f"The field shows only grain: its detail is {detail:.2f} of its noise (minimum {_MAX_GRAIN_DETAIL}). "
            "The probe is out of focus or the tissue is unstained.",
        )


def check_no_graphics(gray: Array, field: FieldOfView) -> None:
    """Raise NO_FIELD if the square around `field` shows drawn graphics, such as text, on a uniform background."""
    uniform_fraction = measure_uniform_fraction(gray, field)
    if uniform_fraction > _MAX_SPARSE_UNIFORM_FRACTION or (
        uniform_fraction > MAX_DENSE_UNIFORM_FRACTION and _has_drawn_foreground(crop_square(gray, field, field.radius))
    ):
        raise PclenavError(
            ErrorCode.NO_FIELD,
            f"No round field was found, and the image shows graphics on a background that is {uniform_fraction:.0%} "
            "uniform; bring the probe to stained tissue, or crop the image to the field.",
        )


def measure_uniform_fraction(gray: Array, field: FieldOfView) -> float:
    """Return the fraction of the square around `field` that is uniform after averaging out a video grabber's noise."""
    square = crop_square(gray, field, field.radius).astype(np.float32)
    thumbnail = cv2.resize(square, (_THUMBNAIL_SIDE, _THUMBNAIL_SIDE), interpolation=cv2.INTER_AREA)
    local_ranges = cv2.morphologyEx(thumbnail, cv2.MORPH_GRADIENT, np.ones((7, 7), np.uint8))
    return float(np.mean(local_ranges <= _MAX_UNIFORM_CONTRAST * np.ptp(square)))


def measure_flat_fraction(image: Array) -> float:
    """Return the fraction of `image` in patches of one value. Compression flattens single pixels of tissue too."""
    return measure_patch_fraction(_find_flat_pixels(image))


def measure_patch_fraction(mask: Array) -> float:
    """Return the fraction of pixels whose whole 7 x 7 neighborhood is set in the Boolean `mask`."""
    return float(cv2.erode(mask.astype(np.uint8), np.ones((7, 7), np.uint8)).mean())


def _has_drawn_foreground(square: Array) -> bool:
    """Return whether the foreground has one intensity, and sharper edges than a fiber bundle resolves."""
    contrasts = np.abs(square - np.float32(np.median(square[::4, ::4])))
    peak_contrast = contrasts.max()
    foreground_count = np.sum(contrasts > 0.25 * peak_contrast)
    plateau_count = np.sum(contrasts > 0.75 * peak_contrast)
    edge_count = np.sum(cv2.morphologyEx(square, cv2.MORPH_GRADIENT, np.ones((3, 3), np.uint8)) > 0.5 * peak_contrast)
    has_plateau = plateau_count > _MAX_PLATEAU_FRACTION * foreground_count
    return bool(has_plateau and edge_count > _MAX_SHARP_EDGE_RATIO * foreground_count)


def _find_flat_pixels(image: Array) -> Array:
    """Return a mask of the pixels that equal their left and upper neighbors, as in drawn graphics."""
    return (image[1:, 1:] == image[1:, :-1]) & (image[1:, 1:] == image[:-1, 1:])


def _check_exposure(square: Array) -> None:
    dark_level, bright_level = np.percentile(square[::2, ::2], [1, 99])
    contrast = bright_level - dark_level
    min_contrast = _MIN_CONTRAST[square.dtype.name]
    # Cameras of 10 to 14 bits clip below the dtype's maximum, so saturation is a plateau at the top of the histogram.
    saturated_fraction = float(np.mean(square >= bright_level - 0.04 * contrast))
    is_full_scale = int(bright_level) & (int(bright_level) + 1) == 0  # 2**n - 1
    is_clipped = bright_level >= 230 and (contrast >= min_contrast or is_full_scale)
    if is_clipped and saturated_fraction > _MAX_SATURATED_FRACTION:
        raise PclenavError(
            ErrorCode.FRAME_SATURATED,
            f"{saturated_fraction:.0%} of the field is saturated (maximum {_MAX_SATURATED_FRACTION:.0%}); "
            "lower the laser power or gain.",
        )
    if contrast < min_contrast:
        raise PclenavError(
            ErrorCode.FRAME_BLANK,
            f"The field spans {contrast:.0f} gray levels (minimum {min_contrast}); "
            "turn the laser on and bring the probe to stained tissue.",
        )


def _check_autocorrelation(square: Array, lag: int) -> None:
    centered = square.astype(np.float32) - np.float32(square.mean())
    # Use the smaller of both directions, since a sensor's noise may be correlated along its rows or columns.
    covariance = min(np.mean(centered[lag:] * centered[:-lag]), np.mean(centered[:, lag:] * centered[:, :-lag]))
    autocorrelation = float(covariance / np.mean(centered**2))
    if autocorrelation < _MIN_AUTOCORRELATION:
        raise PclenavError(
            ErrorCode.FRAME_BLANK,
            f"The field shows only noise (autocorrelation {autocorrelation:.2f}, minimum {_MIN_AUTOCORRELATION}); "
            "bring the probe to stained tissue.",
        )


def _check_flat_pixels(square: Array) -> None:
    is_foreground = square[1:, 1:] > square.min()
    flat_fraction = np.sum(_find_flat_pixels(square) & is_foreground) / max(1, is_foreground.sum())
    if flat_fraction > _MAX_FLAT_FRACTION:
        raise PclenavError(
            ErrorCode.FRAME_BLANK,
            f"{flat_fraction:.0%} of the field is flat color (maximum {_MAX_FLAT_FRACTION:.0%}), "
            "as in a test pattern; check the video source.",
        )


def _measure_band_amplitudes(fov_image: Array) -> list[float]:
    """Return the 80th percentile of the magnitude in four Laplacian pyramid levels, finest first.

    At this percentile sparse cells count, and blemishes do not.
    """
    margin = len(fov_image) // 8
    image: Array = fov_image[margin:-margin, margin:-margin].astype(np.float32)
    amplitudes = []
    for stride in (3, 1, 1, 1):
        reduced = cv2.pyrDown(image)
        magnitudes = cv2.absdiff(image, cv2.pyrUp(reduced))[1:-1:stride, 1:-1:stride].ravel()
        index = int(0.8 * len(magnitudes))
        amplitudes.append(max(float(np.partition(magnitudes, index)[index]), 1e-6))
        image = reduced
    return amplitudes
