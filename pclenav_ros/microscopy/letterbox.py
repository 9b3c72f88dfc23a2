"""Detect the uniform bars that a video grabber adds around the active area (letterbox, pillarbox)."""

import numpy as np

from pclenav_ros.geometry.transforms import Array

_MAX_BAR_NOISE = 0.03  # RMS, as a fraction of the image's intensity range
_MAX_SINGLE_BAR_NOISE = 0.004  # in the same unit; a noisier bar with none opposite to it is dark tissue
_MIN_EDGE_STEP = 0.01  # in the same unit
_MIN_EDGE_RATIO = 3.0  # RMS deviation just inside the active area over that just inside the bar
_EDGE_WIDTH = 2  # lines over which scaling and compression may spread the bar's edge


def find_active_area(image: Array) -> tuple[slice, slice]:
    """Return the row and column slices of `image` that lie between its bars."""
    values = image.astype(np.float32)
    intensity_range = float(np.ptp(values))
    rows = _find_extent(values, intensity_range)
    columns = _find_extent(values[rows].T, intensity_range)
    # Side bars of another gray level make every row non-uniform until they are removed.
    return _find_extent(values[:, columns], intensity_range), columns


def _find_extent(lines: Array, intensity_range: float) -> slice:
    start = _count_bar_lines(lines, intensity_range)
    stop = len(lines) - _count_bar_lines(lines[::-1], intensity_range)
    is_single_bar = (start == 0) != (stop == len(lines))
    is_noisy = lines[0 if start else -1].std() > _MAX_SINGLE_BAR_NOISE * intensity_range
    if stop - start < len(lines) / 4 or (is_single_bar and is_noisy):
        return slice(0, len(lines))
    return slice(start, stop)


def _count_bar_lines(lines: Array, intensity_range: float) -> int:
    """Count the leading uniform lines, or return 0 if they fade into the image, as dark tissue does."""
    if lines[0].std() > _MAX_BAR_NOISE * intensity_range:
        return 0
    deviations = np.sqrt(np.mean((lines - lines[0].mean()) ** 2, axis=1))
    threshold = 1.5 * deviations[0] + _MIN_EDGE_STEP * intensity_range
    edge_index = int(np.argmax(deviations > threshold))
    if not 0 < edge_index < len(lines) - _EDGE_WIDTH:
        return 0
    active_deviation = deviations[edge_index + _EDGE_WIDTH]
    bar_deviation = deviations[max(0, edge_index - _EDGE_WIDTH - 1)]
    return edge_index + 1 if active_deviation >= max(_MIN_EDGE_RATIO * bar_deviation, 1.5 * threshold) else 0
