"""Validation of the age of timestamped samples."""

import math

from pclenav_ros.errors import ErrorCode, PclenavError

MAX_CLOCK_SKEW_S = 0.05  # maximum lead of another computer's clock over the local one


def check_timestamp_age(
    source_name: str, stamp_s: float, now_s: float, timeout_s: float, max_clock_skew_s: float = MAX_CLOCK_SKEW_S
) -> None:
    """Raise STALE_INPUT if `stamp_s` is too old, is in the future, or is -inf (no sample has been received)."""
    age_s = now_s - stamp_s
    if age_s == math.inf:
        raise PclenavError(ErrorCode.STALE_INPUT, f"No {source_name} has arrived; check that its publisher runs.")
    if not -max_clock_skew_s <= age_s <= timeout_s:
        raise PclenavError(
            ErrorCode.STALE_INPUT,
            f"The newest {source_name} is {age_s:.2f} s old (limits {-max_clock_skew_s} to {timeout_s:g}); "
            "check its publisher and that publisher's clock.",
        )
