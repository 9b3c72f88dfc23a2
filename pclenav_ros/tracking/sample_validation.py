"""Reject tracker samples that do not describe a visible tool. Lengths are millimeters."""

import math
from dataclasses import dataclass, replace

import numpy as np

from pclenav_ros.errors import ErrorCode, PclenavError
from pclenav_ros.geometry.transforms import Array
from pclenav_ros.geometry.units import MM_PER_M, NS_PER_S
from pclenav_ros.timestamps import check_timestamp_age
from pclenav_ros.tracking.config import SampleValidationConfig
from pclenav_ros.tracking.lost_poses import is_duplicate_stamp, is_identity, is_repeated_pose, is_sentinel_pose

TRACKING_TIMEOUT_S = 0.25
TIME_JUMP_S = 1.0  # a stamp that goes back this far is a clock jump, as when a bag loops
MAX_RANGE_MM = 20_000.0  # beyond the range of any tracker
REFERENCE_MARKER_FRAME = "pclenav_reference_marker"  # the frame_id of a sample that is relative to the reference

_MAX_CLOCK_OFFSET_S = 2.0  # a stamp further from the node's time is on another clock


@dataclass(frozen=True)
class TrackerSample:
    tool: str
    pose: Array  # NaN if the driver reports the tool as lost
    frame_id: str
    stamp_ns: int
    in_reference_frame: bool = False  # whether `pose` is relative to the reference marker

    @property
    def stamp_s(self) -> float:
        return self.stamp_ns / 1e9


class SampleValidator:
    """Validates the samples of one tool, and counts the lost ones."""

    def __init__(self, tool: str, config: SampleValidationConfig) -> None:
        self._tool = tool
        self._config = config
        self._last_error: PclenavError | None = None
        self._last_measurement: TrackerSample | None = None  # the first sample of the last pose that was no sentinel
        self.latest_sample: TrackerSample | None = None
        self.lost_count = 0

    def validate_sample(self, sample: TrackerSample, now_s: float) -> TrackerSample | None:
        """Return the sample with its effective stamp, or None if it is invalid, a duplicate or out of order."""
        if sample.stamp_ns <= 0 and self._config.trust_zero_stamp:
            sample = replace(sample, stamp_ns=round(now_s * NS_PER_S))
        previous = self._last_measurement
        is_duplicate = False
        is_frozen = False
        if previous and is_repeated_pose(sample.pose, previous.pose):
            if self._config.trust_frozen:
                is_duplicate = sample.stamp_ns == previous.stamp_ns
            else:
                is_duplicate = is_duplicate_stamp(sample.stamp_ns, previous.stamp_ns)
                is_frozen = not is_duplicate
        elif not is_sentinel_pose(sample.pose):
            self._last_measurement = sample
        try:
            self._check_sample(sample, now_s, is_frozen)
        except PclenavError as error:
            self._last_error = error
            self.lost_count += 1
            return None
        interval_s = sample.stamp_s - self.latest_sample.stamp_s if self.latest_sample else math.nan
        if is_duplicate or -TIME_JUMP_S < interval_s <= 0:
            return None
        if interval_s > TRACKING_TIMEOUT_S and not self._last_error:  # a timeout counts as one lost sample
            self.lost_count += 1
        self._last_error = None
        self.latest_sample = sample
        return sample

    def check_visibility(self, now_s: float) -> None:
        """Raise the cause if there was no valid sample within TRACKING_TIMEOUT_S."""
        stamp_s = self.latest_sample.stamp_s if self.latest_sample else -math.inf
        if self._last_error and abs(now_s - stamp_s) > TRACKING_TIMEOUT_S:
            raise self._last_error
        check_timestamp_age(f"{self._tool} sample", stamp_s, now_s, TRACKING_TIMEOUT_S)

    def _check_sample(self, sample: TrackerSample, now_s: float, is_frozen: bool) -> None:
        max_coordinate_mm = np.abs(sample.pose).max()
        if not math.isfinite(max_coordinate_mm):
            raise self._make_lost_error("is marked as lost, or has a zero quaternion or NaN")
        if sample.stamp_ns <= 0:
            raise self._make_lost_error("has a zero stamp", "trust_zero_stamp")
        if is_identity(sample.pose) and not self._config.trust_identity:
            raise self._make_lost_error("is exactly at the identity", "trust_identity")
        # The first repeat is rejected too: paired with a reference that has moved, it would give a wrong point.
        if is_frozen:
            raise self._make_lost_error("repeats its last pose", "trust_frozen")
        if max_coordinate_mm > MAX_RANGE_MM:
            raise PclenavError(
                ErrorCode.WRONG_UNITS,
                f"The {self._tool} is {max_coordinate_mm / MM_PER_M:.0f} m from the tracker (maximum "
                f"{MAX_RANGE_MM / MM_PER_M:.0f} m). Millimeters that are read as meters are 1000 times too far; "
                "publish meters, or set tracker_unit to mm.",
            )
        check_timestamp_age(f"{self._tool} sample", sample.stamp_s, now_s, _MAX_CLOCK_OFFSET_S, _MAX_CLOCK_OFFSET_S)

    def _make_lost_error(self, symptom: str, parameter: str = "") -> PclenavError:
        alternative = f", or set {parameter} if such samples are valid for its driver" if parameter else ""
        return PclenavError(ErrorCode.TOOL_LOST, f"The {self._tool} {symptom}; bring it back into view{alternative}.")
