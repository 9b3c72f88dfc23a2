"""Intensity normalization: from the voxel values of a CT, an MR or a label map to one threshold for the skin."""

from dataclasses import dataclass

import cv2
import numpy as np
from scipy import ndimage

from pclenav_ros.anatomy.volume import Modality, Volume
from pclenav_ros.errors import ErrorCode, PclenavError
from pclenav_ros.geometry.transforms import Array

AIR_HU = -1000.0
CT_SKIN_HU = -500.0
BINNED_SPACING_MM = 1.3  # binning up to this spacing reduces noise and does not move the skin

_SAMPLE_COUNT = 150_000
_HOUNSFIELD_TOLERANCE_HU = 80.0
_MAX_LABEL_COUNT = 1000
_MIN_GRAY_LEVEL_COUNT = 16
_MIN_LABEL_RUN_MM = 2.5
_MIN_UNIFORM_FRACTION = 0.45  # of the head at the level of soft tissue, in a CT without shading
_BIAS_SIGMA_MM = 25.0
_BIAS_HUBER_WIDTHS = (0.7, 0.5, 0.3, 0.2, 0.1, 0.05, 0.05, 0.03, 0.03, 0.03)  # in log intensity, by iteration
_MAX_RELATIVE_NOISE = 0.04  # of the contrast between tissue and air; a noisier volume is smoothed
_MIN_CONTRAST_TO_NOISE = 5.0


@dataclass(frozen=True)
class NormalizedVolume:
    """A binned volume in which air and soft tissue each have one level throughout."""

    volume: Volume
    modality: Modality
    air_level: float
    tissue_level: float

    @property
    def threshold(self) -> float:
        return (self.air_level + self.tissue_level) / 2


def normalize_volume(volume: Volume) -> NormalizedVolume:
    """Estimate the levels of air and soft tissue, replace padding with air, and divide out a bias field."""
    if _is_label_map(volume):
        return _normalize_label_map(volume)
    volume = _replace_padding(volume.downsample_voxels(BINNED_SPACING_MM))
    samples, stride = _sample_voxels(volume)
    air_level, tissue_level, noise_sigma = _estimate_levels(samples)
    if noise_sigma > _MAX_RELATIVE_NOISE * (tissue_level - air_level):
        volume = _reduce_noise(volume)
        samples, stride = _sample_voxels(volume)
        air_level, tissue_level, noise_sigma = _estimate_levels(samples)
    relative = (samples - air_level) / (tissue_level - air_level)
    if _compute_peak_fraction(relative, 0.06) < _MIN_UNIFORM_FRACTION:
        relative_noise = noise_sigma / (tissue_level - air_level)
        gain = _estimate_bias_field(relative, volume.spacing * stride, relative_noise)
        relative /= gain
        volume = _divide_bias_field(volume, gain, stride, air_level)
    elif max(abs(air_level - AIR_HU), abs(tissue_level)) < _HOUNSFIELD_TOLERANCE_HU:
        air_level = AIR_HU
        tissue_level = 0.0
    has_bright_bone = np.mean(relative[relative > 0.5] > 1.4) > 0.03
    is_ct = air_level < -200 or (has_bright_bone and _compute_peak_fraction(relative, 0.12) > _MIN_UNIFORM_FRACTION)
    return NormalizedVolume(volume, Modality.CT if is_ct else Modality.MR, air_level, tissue_level)


def _sample_voxels(volume: Volume) -> tuple[Array, Array]:
    """Return about _SAMPLE_COUNT voxels on a nearly isotropic grid, and its stride (3,) in voxels."""
    step_mm = (volume.voxels.size * volume.spacing.prod() / _SAMPLE_COUNT) ** (1 / 3)
    stride = np.maximum(1, np.round(step_mm / volume.spacing)).astype(int)
    return volume.voxels[:: stride[0], :: stride[1], :: stride[2]].astype(np.float32), stride


def _reduce_noise(volume: Volume) -> Volume:
    """Return the volume smoothed by a Gaussian of 0.7 voxels or 1.4 mm, whichever is less."""
    sigmas = np.minimum(0.7, 1.4 / volume.spacing)
    return Volume(ndimage.gaussian_filter(volume.voxels, sigmas, output=np.float32), volume.lps_from_ijk)


def _find_mode(values: Array) -> float:
    unique_values, counts = np.unique(values, return_counts=True)
    return float(unique_values[np.argmax(counts)])


def _get_corner_values(voxels: Array) -> Array:
    return voxels[np.ix_([0, -1], [0, -1], [0, -1])]


def _is_label_map(volume: Volume) -> bool:
    """Return whether the volume is piecewise constant. In a gray image, runs of equal values along a row are short."""
    step = max(1, round((volume.voxels.size / _SAMPLE_COUNT) ** 0.5))
    rows = volume.voxels[::step, ::step]
    values, counts = np.unique(rows, return_counts=True)
    if not 2 <= len(values) <= _MAX_LABEL_COUNT or values[0] < -1:
        return False
    if len(values) < _MIN_GRAY_LEVEL_COUNT:
        return True
    is_run_start = rows[..., 1:] != rows[..., :-1]
    run_count = np.count_nonzero(is_run_start)
    single_voxel_run_count = np.count_nonzero(is_run_start[..., 1:] & is_run_start[..., :-1])
    foreground_length_mm = (rows.size - counts.max()) * volume.spacing[2]
    return bool(single_voxel_run_count < 0.45 * run_count and foreground_length_mm > _MIN_LABEL_RUN_MM * run_count)


def _normalize_label_map(volume: Volume) -> NormalizedVolume:
    """Return the smoothed foreground, from 0 to 1. The background is the most frequent label at the corners."""
    is_foreground = volume.voxels != _find_mode(_get_corner_values(volume.voxels))
    binned = Volume(is_foreground.view(np.uint8), volume.lps_from_ijk).downsample_voxels(BINNED_SPACING_MM)
    smoothed = ndimage.gaussian_filter(binned.voxels, 0.7, output=np.float32)
    # Smoothing reduces the staircase. It must not erase a layer or a gap that is one voxel thick.
    smoothed = np.where(binned.voxels > 0.5, smoothed.clip(min=0.55), smoothed.clip(max=0.45))
    return NormalizedVolume(Volume(smoothed, binned.lps_from_ijk), Modality.LABEL_MAP, 0.0, 1.0)


def _replace_padding(volume: Volume) -> Volume:
    """Return the volume with air in place of a constant that surrounds the reconstructed field of view.

    The corners' value is padding if the two layers of samples next to it have one level, well below the center's.
    """
    samples, _ = _sample_voxels(volume)
    if samples.min() < 1.2 * AIR_HU and all(np.mean(np.abs(samples - level) < 100) > 0.03 for level in (AIR_HU, 0)):
        volume = Volume(
            volume.voxels.clip(min=int(AIR_HU) - 24), volume.lps_from_ijk
        )  # also where resampling has blurred it
        samples, _ = _sample_voxels(volume)
    padding_value = _find_mode(_get_corner_values(samples))
    depths = ndimage.distance_transform_cdt(~_find_corner_regions(samples == padding_value), "taxicab")
    if depths.max() < 3:
        return volume
    outer_level, inner_level = (float(np.percentile(samples[depths == depth], 25)) for depth in (1, 2))
    center = samples[tuple(slice(size // 3, size - size // 3) for size in samples.shape)]
    tolerance = 0.05 * (float(np.median(center)) - outer_level)
    if not abs(inner_level - outer_level) < tolerance < abs(padding_value - inner_level):
        return volume
    is_padding = _find_corner_regions(volume.voxels == padding_value)
    return Volume(np.where(is_padding, np.float32(inner_level), volume.voxels), volume.lps_from_ijk)


def _find_corner_regions(mask: Array) -> Array:
    """Return the connected components of `mask` that include a corner of the volume."""
    components = ndimage.label(mask)[0]
    return mask & np.isin(components, _get_corner_values(components))


def _estimate_levels(samples: Array) -> tuple[float, float, float]:
    """Return the level of air, the level of soft tissue, and the standard deviation of air."""
    low, high = map(float, np.percentile(samples, [1, 99]))
    if high <= low:
        raise PclenavError(ErrorCode.NO_SKIN, f"Nearly every voxel of the scan is {low:g}; use a scan of the head.")
    # The square root keeps Otsu's split below soft tissue when bone, metal or fat near a coil is much brighter.
    levels = (255 * np.sqrt(((samples - low) / (high - low)).clip(0, 1))).astype(np.uint8)
    is_air = levels <= cv2.threshold(levels.reshape(1, -1), 0, 255, cv2.THRESH_OTSU)[0]
    air_level = _find_densest_level(samples[is_air])
    tissue_level = _find_densest_level(samples[~is_air])
    median, upper_quartile = np.percentile(samples[is_air], [50, 75])  # scanners clip the lower half
    return air_level, tissue_level, 1.4826 * float(upper_quartile - median)


def _find_densest_level(values: Array) -> float:
    """Return the median of the shortest interval that holds half of `values`."""
    ordered = np.sort(values)
    half_count = len(ordered) // 2
    start = np.argmin(ordered[half_count:] - ordered[: len(ordered) - half_count])
    return float(ordered[start + half_count // 2])


def _compute_peak_fraction(relative: Array, tolerance: float) -> float:
    """Return the fraction of the head within `tolerance` of soft tissue, where air is 0 and soft tissue is 1."""
    return float(np.mean(np.abs(relative[relative > 0.5] - 1) < tolerance))


def _estimate_bias_field(relative: Array, spacing_mm: Array, noise_sigma: float) -> Array:
    """Return the smooth local level of soft tissue, for samples in which air is 0 and soft tissue is about 1.

    Each iteration adds the Huber-weighted local mean of the log residual in the tissue found so far, so the estimate
    extends into dark regions step by step and ends near the local median.
    """
    smoothers = [
        ndimage.gaussian_filter1d(np.eye(size, dtype=np.float32), _BIAS_SIGMA_MM / step_mm, mode="constant")
        for size, step_mm in zip(relative.shape, spacing_mm, strict=True)
    ]
    log_values = np.log(relative.clip(min=1e-6))
    log_gain = np.zeros_like(relative)
    noise_floor = max(3 * noise_sigma, 0.01)
    for huber_width in _BIAS_HUBER_WIDTHS:
        is_tissue = relative > np.maximum(0.4 * np.exp(log_gain), noise_floor)
        residuals = log_values - log_gain
        weights = is_tissue / np.abs(residuals).clip(min=huber_width)
        log_gain += _apply_separable_filter(weights * residuals, smoothers) / (
            _apply_separable_filter(weights, smoothers) + 1e-4
        )
    gain = np.exp(log_gain)
    lowest_gain = float(np.percentile(gain[is_tissue], 1)) if is_tissue.any() else 0.0
    if lowest_gain < _MIN_CONTRAST_TO_NOISE * noise_sigma:
        raise PclenavError(
            ErrorCode.NO_SKIN,
            f"In the darkest part of the head, the contrast between tissue and air is {lowest_gain / noise_sigma:.1f} "
            f"times the noise (minimum {_MIN_CONTRAST_TO_NOISE:g}), so the skin cannot be located; use another series.",
        )
    return gain.clip(min=_MIN_CONTRAST_TO_NOISE * noise_sigma)


def _divide_bias_field(volume: Volume, gain: Array, stride: Array, air_level: float) -> Volume:
    """Return the volume with its contrast to `air_level` divided by `gain`, which has one sample per `stride`."""
    interpolators = []
    for size, sample_count, step in zip(volume.voxels.shape, gain.shape, stride, strict=True):
        positions = np.minimum(np.arange(size) / step, sample_count - 1)
        weights = 1 - np.abs(positions[:, None] - np.arange(sample_count))
        interpolators.append(weights.clip(min=0).astype(np.float32))
    contrast = volume.voxels - np.float32(air_level)
    return Volume(contrast / _apply_separable_filter(gain, interpolators) + np.float32(air_level), volume.lps_from_ijk)


def _apply_separable_filter(values: Array, matrices: list[Array]) -> Array:
    """Apply a separable linear filter: one (output size, input size) matrix for each axis."""
    for matrix in matrices:
        values = np.tensordot(values, matrix, axes=(0, 1))
    return values
