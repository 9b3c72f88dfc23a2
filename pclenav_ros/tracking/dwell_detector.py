"""Detect a stationary pointer tip, for captures on request and hands-free captures. Lengths are millimeters."""

import math
from collections import deque
from dataclasses import dataclass

import numpy as np

from pclenav_ros.errors import ErrorCode, PclenavError
from pclenav_ros.geometry.transforms import Array, compute_rotation_angle

CAPTURE_WINDOW_S = 0.3
MIN_CAPTURE_SAMPLES = 3
MAX_DEVIATION_MM = 1.5  # of a stationary tip from its median position
DWELL_TIME_S = 1.0
MIN_DWELL_DISTANCE_MM = 15.0  # the tip must move this far between two dwell events
MIN_HANDHELD_ROTATION_DEG = 0.5  # between thirds of DWELL_TIME_S; a pointer that lies on a table rotates less

_MAX_SAMPLE_INTERVAL_S = 0.3
_DETECTION_PERIOD_S = 0.05


@dataclass(frozen=True)
class TipSample:
    position_mm: Array
    stamp_s: float
    marker_pose: Array | None  # None if the driver gives only the tip


class DwellDetector:
    def __init__(self) -> None:
        self._samples: deque[TipSample] = deque()
        self._blocked_position_mm: Array | None = None  # no dwell event is reported until the tip has left it

    def add_sample(self, sample: TipSample) -> None:
        samples = self._samples
        if self._blocked_position_mm is None and not samples:
            self._blocked_position_mm = sample.position_mm
        if samples and not 0 < sample.stamp_s - samples[-1].stamp_s <= _MAX_SAMPLE_INTERVAL_S:
            samples.clear()
        samples.append(sample)
        while len(samples) > 1 and sample.stamp_s - samples[1].stamp_s >= DWELL_TIME_S:
            samples.popleft()
        blocked_mm = self._blocked_position_mm
        if blocked_mm is not None and math.dist(sample.position_mm, blocked_mm) > MIN_DWELL_DISTANCE_MM:
            self._blocked_position_mm = None

    def capture_position(self) -> Array:
        """Return the tip's median position over CAPTURE_WINDOW_S. Raises TOOL_LOST or TIP_MOVING."""
        window = [sample for sample in self._samples if self._samples[-1].stamp_s - sample.stamp_s <= CAPTURE_WINDOW_S]
        if len(window) < MIN_CAPTURE_SAMPLES:
            raise PclenavError(
                ErrorCode.TOOL_LOST,
                f"The last {CAPTURE_WINDOW_S} s have {len(window)} valid samples (minimum {MIN_CAPTURE_SAMPLES}); "
                "keep both tools in view.",
            )
        median_mm, deviation_mm = _compute_median_and_deviation(window)
        if deviation_mm > MAX_DEVIATION_MM:
            raise PclenavError(
                ErrorCode.TIP_MOVING,
                f"The tip moved {deviation_mm:.1f} mm in {CAPTURE_WINDOW_S} s (maximum {MAX_DEVIATION_MM} mm); "
                "hold it still.",
            )
        self._blocked_position_mm = median_mm
        return median_mm

    def block_current_position(self) -> None:
        """Report no dwell event until the tip has moved by MIN_DWELL_DISTANCE_MM."""
        if self._samples:
            self._blocked_position_mm = self._samples[-1].position_mm

    def detect_dwell(self) -> Array | None:
        """Return the tip's position once for each dwell of a handheld pointer. Call it after each `add_sample`."""
        samples = self._samples
        if self._blocked_position_mm is not None or samples[-1].stamp_s - samples[0].stamp_s < DWELL_TIME_S:
            return None
        if samples[-1].stamp_s // _DETECTION_PERIOD_S == samples[-2].stamp_s // _DETECTION_PERIOD_S:
            return None
        median_mm, deviation_mm = _compute_median_and_deviation(list(samples))
        if deviation_mm > MAX_DEVIATION_MM or not self._is_handheld():
            return None
        self._blocked_position_mm = median_mm
        return median_mm

    def _is_handheld(self) -> bool:
        """Compare the median orientations of three thirds, so that neither noise nor one brief rotation counts."""
        rotations = [sample.marker_pose[:3, :3] for sample in self._samples if sample.marker_pose is not None]
        if not rotations:
            return True
        first, middle, last = (np.median(third, axis=0) for third in np.array_split(rotations, 3))
        angle_rad = min(compute_rotation_angle(first, middle), compute_rotation_angle(middle, last))
        return math.degrees(angle_rad) > MIN_HANDHELD_ROTATION_DEG


def _compute_median_and_deviation(samples: list[TipSample]) -> tuple[Array, float]:
    """Return the median position, and the largest distance of a sample from it."""
    positions_mm = np.array([sample.position_mm for sample in samples])
    median_mm = np.median(positions_mm, axis=0)
    return median_mm, float(np.linalg.norm(positions_mm - median_mm, axis=1).max())
