"""The checks of one site: whether another one is needed, and whether they support the state `aligned`."""

import math
from dataclasses import replace

import numpy as np

from pclenav_ros.control.check import CheckResult
from pclenav_ros.errors import ErrorCode, PclenavError
from pclenav_ros.tilt.metrics import WORKING_RANGE_DEG

_CONFIDENCE_FACTOR = 2.45  # the error of both tilts is within this many standard deviations in 95 % of cases
_MAX_UNVERIFIED_CORRECTION_DEG = 4.0  # a larger one is followed by another check
_TARGET_STDDEV_DEG = 0.4  # a less precise first check is repeated if it was made far from perpendicular
_MIN_REPEAT_CORRECTION_DEG = 1.2
_MAX_CHECK_COUNT = 4


class SiteVerification:
    def __init__(self) -> None:
        self.check_count = 0  # including those that failed
        self.is_featureless = False  # whether single frames of this site have shown no detail
        self.result: CheckResult | None = None  # of the newest check, if it succeeded
        self.error: PclenavError | None = None  # of the newest check, if it failed

    @property
    def is_aligned(self) -> bool:
        """Whether the tilt is within the working range once the newest check's correction has been made."""
        if self.result is None:
            return False
        is_precise = _CONFIDENCE_FACTOR * self.result.stddev[0] <= WORKING_RANGE_DEG
        return is_precise and math.hypot(*self.result.observation[:2]) <= _MAX_UNVERIFIED_CORRECTION_DEG

    @property
    def needs_check(self) -> bool:
        if self.check_count >= _MAX_CHECK_COUNT or (self.error and self.error.code is ErrorCode.NO_DEFOCUS):
            return False
        if self.result is None or not self.is_aligned:
            return True
        is_large_correction = math.hypot(*self.result.observation[:2]) > _MIN_REPEAT_CORRECTION_DEG
        return is_large_correction and self.result.stddev[0] > _TARGET_STDDEV_DEG

    def record_outcome(self, outcome: CheckResult | PclenavError) -> CheckResult | PclenavError:
        """Store and return `outcome`, fused with the previous result, whose correction must have been made."""
        if isinstance(outcome, CheckResult) and self.result:
            outcome = _fuse_with_correction(outcome, self.result.stddev[0])
        self.check_count += 1
        self.result = outcome if isinstance(outcome, CheckResult) else None
        self.error = outcome if isinstance(outcome, PclenavError) else None
        return outcome


def _fuse_with_correction(result: CheckResult, correction_stddev_deg: float) -> CheckResult:
    """Weight `result` against the zero tilt that the previous check predicts, unless the two are inconsistent."""
    stddev_deg = result.stddev[0]
    combined_stddev_deg = math.hypot(stddev_deg, correction_stddev_deg)
    if math.hypot(*result.observation[:2]) > _CONFIDENCE_FACTOR * combined_stddev_deg:
        return result
    weight = (correction_stddev_deg / combined_stddev_deg) ** 2
    # Both checks see the same tissue, so together they are no more precise than the better one.
    fused_stddev_deg = min(stddev_deg, correction_stddev_deg)
    stddev = np.array([fused_stddev_deg, fused_stddev_deg, result.stddev[2]])
    return replace(result, observation=result.observation * [weight, weight, 1], stddev=stddev)
