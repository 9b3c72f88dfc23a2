"""Scale a network's outputs to one probe's units, with standard deviations calibrated on held-out errors."""

import numpy as np
from pydantic import Field

from pclenav_ros.config import Config
from pclenav_ros.geometry.transforms import Array

Z_90 = 1.645  # a 90 % interval reaches this many standard deviations to each side


class OutputCalibration(Config):
    """The field names are keys in model files."""

    tilt_scale: float = Field(1.0, gt=0)
    gap_scale: float = Field(1.0, gt=0)
    gap_offset_um: float = 0.0
    tilt_spread: float | None = Field(None, gt=0)  # standard deviation for each unit of the network's expected error
    gap_spread: float | None = Field(None, gt=0)

    def convert_outputs(self, outputs: Array) -> Array:
        """Convert the network's outputs, (..., 2, 3), to predictions and standard deviations of the same shape."""
        stddev_scale = np.array([self.tilt_spread, self.tilt_spread, self.gap_spread], float)
        return outputs * [self._scale, self._scale * stddev_scale] + [self._offset, np.zeros(3)]

    def invert_labels(self, labels: Array) -> Array:
        """Return the network outputs that would give `labels`."""
        return ((labels - self._offset) / self._scale).astype(np.float32)

    def fit_scale(self, outputs: Array, labels: Array) -> "OutputCalibration":
        """Return a copy with scales fitted to labeled images. A scale that the images do not determine is kept.

        `tilt_scale` minimizes the mean absolute error.
        """
        changes = {}
        tilts = outputs[:, 0, :2]
        is_usable = np.isfinite(labels[:, :2] + tilts) & (tilts != 0)
        if is_usable.any():
            ratios = labels[:, :2][is_usable] / tilts[is_usable]
            if (scale := np.quantile(ratios, 0.5, weights=np.abs(tilts[is_usable]), method="inverted_cdf")) > 0:
                changes["tilt_scale"] = float(scale)
        gaps = outputs[:, 0, 2]
        has_gap = np.isfinite(gaps + labels[:, 2])
        if has_gap.sum() > 2 and np.ptp(labels[has_gap, 2]) > 0:
            slope, intercept = np.polyfit(labels[has_gap, 2], gaps[has_gap], 1)
            if slope > 0:
                changes.update(gap_scale=float(1 / slope), gap_offset_um=float(-intercept / slope))
        return self.model_copy(update=changes)

    def compute_tilt_errors(self, outputs: Array, labels: Array) -> Array:
        """Return the absolute tilt errors in degrees, (images, 2), with NaN where an axis has no label."""
        return np.abs(self.convert_outputs(outputs)[:, 0, :2] - labels[:, :2])

    def fit_interval_scale(self, outputs: Array, labels: Array) -> "OutputCalibration":
        """Return a copy whose 90 % intervals cover 90 % of these images' errors."""
        ratios = np.abs(outputs[:, 0] - self.invert_labels(labels)) / outputs[:, 1]
        ratios_by_name = {"tilt_spread": ratios[:, :2], "gap_spread": ratios[:, 2]}
        finite_ratios = {name: values[np.isfinite(values)] for name, values in ratios_by_name.items()}
        return self.model_copy(
            update={
                name: float(np.quantile(values, 0.9) / Z_90) for name, values in finite_ratios.items() if len(values)
            }
        )

    @property
    def _scale(self) -> Array:
        return np.array([self.tilt_scale, self.tilt_scale, self.gap_scale])

    @property
    def _offset(self) -> Array:
        return np.array([0, 0, self.gap_offset_um])
