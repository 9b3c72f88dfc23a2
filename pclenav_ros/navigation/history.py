"""Queries on a procedure's logged events. Events are ordered by their position in a log, never by wall time."""

import math
from collections.abc import Sequence
from itertools import pairwise

from pclenav_ros.navigation.captures import Event

WITHDRAWAL = "withdrawal"  # replaces an event that ended navigation and could not be stored

_NEUTRAL_EVENTS = (
    *("run", "fit", "case", "spot_check", "check_request"),
    *("tool_calibration", "select_tool", "target", "undo_target"),
)


def is_withdrawing(event: Event) -> bool:
    """Return whether `event` ends an earlier acceptance, as a changed capture or a failed check does."""
    return not (event["event"] in _NEUTRAL_EVENTS or event.get("passed"))


def find_current_acceptance(events: Sequence[Event]) -> Event | None:
    """Return the last `accept` event, or None if there is none or a later event withdrew it."""
    last_event = next(filter(is_withdrawing, reversed(events)), None)
    return last_event if last_event and last_event["event"] == "accept" else None


def find_last_bounds(events: Sequence[Event]) -> dict[str, float]:
    """Return the bounds by target that last applied to the last accepted registration, or none without one.

    A later verification or a later plan changes them.
    """
    bounds_mm: dict[str, float] = {}
    is_navigating = False
    for event in events:
        if is_withdrawing(event):
            is_navigating = event["event"] == "accept"
        if is_navigating:
            bounds_mm = event.get("error_bound_mm", bounds_mm)
    return bounds_mm


def find_last_case(events: Sequence[Event]) -> str | None:
    """Return the hash of the case that the last `update_case` loaded, or None if there was none."""
    return next((event["case_sha256"] for event in reversed(events) if event["event"] == "case"), None)


def mark_unverified_biopsies(
    navigation_events: Sequence[Event], probe_events: Sequence[Event], event_type: str = "biopsy"
) -> list[Event]:
    """Return the biopsies in `probe_events`, each with `unverified`: why its position is unreliable, or "".

    A position is unverified if the first check after the biopsy failed. It then has no `error_bound_mm`.
    With the `event_type` "mosaic", the same holds for mosaics.
    """
    reasons = _list_unverified_reasons(navigation_events)
    has_clock_step = any(later["time_s"] < earlier["time_s"] for earlier, later in pairwise(probe_events))
    biopsies = []
    for event in probe_events:
        if event["event"] != event_type:
            continue
        reason = ""
        if event["position_mm"]:
            indices = _find_candidate_indices(event, navigation_events, has_clock_step)
            reason = next((reasons[index] for index in indices if reasons[index]), "")
        biopsies.append({**event, "unverified": reason, **({"error_bound_mm": None} if reason else {})})
    return biopsies


def compute_elapsed_times_s(*logs: Sequence[Event]) -> list[list[float]]:
    """Return the seconds from the start of the procedure to each event of each log.

    Uses `steady_s`. Logs that lack it or span a reboot use `time_s`, without its backward steps.
    """
    times_s = [[event.get("steady_s", math.nan) for event in log] for log in logs]
    if not all(earlier <= later for times in times_s for earlier, later in pairwise([0.0, *times])):
        times_s = [_remove_backward_steps([event["time_s"] for event in log]) for log in logs]
    start_s = min(times[0] for times in times_s if times)
    return [[time_s - start_s for time_s in times] for times in times_s]


def _remove_backward_steps(times_s: list[float]) -> list[float]:
    corrected_s = times_s[:1]
    for earlier_s, later_s in pairwise(times_s):
        corrected_s.append(corrected_s[-1] + max(0.0, later_s - earlier_s))
    return corrected_s


def _list_unverified_reasons(events: Sequence[Event]) -> list[str]:
    """Return at index i the `unverified` value of a biopsy that was taken after the first i events."""
    reasons = [""]
    for event in reversed(events):
        if event["event"] == WITHDRAWAL:
            reasons.append("the registration was withdrawn before the next check was stored")
        elif event["event"] == "check":
            reasons.append("" if event["passed"] else _describe_failed_check(event))
        else:
            reasons.append(reasons[-1])
    return reasons[::-1]


def _describe_failed_check(event: Event) -> str:
    """A stroke that is far from the skin has no `miss_mm`."""
    return "the next check failed" + ("" if event["miss_mm"] is None else f", {event['miss_mm']:.1f} mm off")


def _find_candidate_indices(biopsy: Event, events: Sequence[Event], has_clock_step: bool) -> list[int]:
    """Return each number of navigation events that may have preceded `biopsy`, which has a position.

    A biopsy without `navigation_event_count` is located by wall time, which a clock step makes ambiguous.
    """
    event_count = biopsy.get("navigation_event_count")
    time_s = biopsy["time_s"]
    navigating_indices = []
    is_navigating = False
    for index, event in enumerate(events, 1):
        if is_withdrawing(event):
            is_navigating = event["event"] == "accept"
        if is_navigating:
            navigating_indices.append(index)
    if event_count:
        # The withdrawal may have been stored while the biopsy was being saved.
        return [index for index in navigating_indices if index <= event_count][-1:]
    if has_clock_step:
        return navigating_indices

    def is_consistent(index: int) -> bool:
        start_s = events[index - 1]["time_s"]
        end_s = events[index]["time_s"] if index < len(events) else math.inf
        return bool(start_s <= time_s <= end_s if start_s <= end_s else not end_s < time_s < start_s)

    return list(filter(is_consistent, navigating_indices)) or navigating_indices
