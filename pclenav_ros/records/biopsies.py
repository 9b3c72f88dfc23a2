"""Optical biopsies in a procedure's directory: an image file and an event in the probe log for each."""

import itertools
from pathlib import Path

import numpy as np

from pclenav_ros.errors import ErrorCode, PclenavError
from pclenav_ros.files import write_atomically
from pclenav_ros.formats.images import encode_png
from pclenav_ros.formats.markups import write_markups
from pclenav_ros.geometry.transforms import Array
from pclenav_ros.navigation.biopsy import BiopsyPosition
from pclenav_ros.navigation.captures import Event
from pclenav_ros.navigation.history import mark_unverified_biopsies
from pclenav_ros.records.event_log import EventLog, read_events
from pclenav_ros.records.navigation_log import count_navigation_events, read_navigation_events
from pclenav_ros.records.store import PROBE_LOG
from pclenav_ros.tilt.estimate import TiltEstimate

MAX_LABEL_LENGTH = 200


def get_biopsy_image_path(directory: Path, number: int) -> Path:
    return directory / f"biopsy-{number:03}.png"


def save_biopsy(
    log: EventLog,
    label: str,
    masked_image: Array,
    stamp_s: float,
    tilt: TiltEstimate,
    position: BiopsyPosition | PclenavError,
) -> int:
    """Save `masked_image`, the result of a FieldMasker, with its event. Returns the biopsy's number."""
    if len(label) > MAX_LABEL_LENGTH:
        raise PclenavError(
            ErrorCode.TOO_LARGE, f"The label has {len(label)} characters; the limit is {MAX_LABEL_LENGTH}."
        )
    directory = log.path.parent
    event_count = count_navigation_events(directory)
    log.open()
    number = next(number for number in itertools.count(1) if not get_biopsy_image_path(directory, number).exists())
    with write_atomically(get_biopsy_image_path(directory, number), replace=False, private=True) as temporary_path:
        temporary_path.write_bytes(encode_png(masked_image))
    event: Event = {"event": "biopsy", "number": number, "label": label, "stamp_s": stamp_s, "tilt": tilt.to_dict()}
    log.append({**event, **describe_position(position), "navigation_event_count": event_count})
    return number


def describe_position(position: BiopsyPosition | PclenavError) -> Event:
    """Return the keys of an event that give its position in the CT, or the reason why it has none."""
    if isinstance(position, PclenavError):
        return {"position_mm": None, "error_bound_mm": None, "reason": str(position)}
    return {"position_mm": position.position_mm.tolist(), "error_bound_mm": position.bound_mm, "reason": ""}


def read_biopsies(directory: Path, event_type: str = "biopsy") -> list[Event]:
    """Return the procedure's biopsies, or its "mosaic" events, in order and each with its `unverified` reason."""
    try:
        return mark_unverified_biopsies(
            read_navigation_events(directory), read_events(directory / PROBE_LOG), event_type
        )
    except (KeyError, TypeError, ValueError):
        raise PclenavError(ErrorCode.FILE_UNREADABLE, f"The logs in {directory} are damaged.") from None


def export_biopsies(directory: Path, output_path: Path, replace: bool) -> tuple[int, int]:
    """Write Slicer markups, and return the numbers of omitted biopsies (without a position) and of unverified ones."""
    biopsies = read_biopsies(directory)
    located = [biopsy for biopsy in biopsies if biopsy["position_mm"]]
    if not located:
        raise PclenavError(ErrorCode.WRONG_STEP, f"{directory} has {len(biopsies)} biopsies, and none has a position.")
    points = []
    for biopsy in located:
        label = f"{biopsy['number']} {biopsy['label']}".strip()
        if biopsy["unverified"]:
            label += " (UNVERIFIED)"  # Slicer's views show the label only
            accuracy = f"unverified: {biopsy['unverified']}"
        else:
            accuracy = f"95 % bound {biopsy['error_bound_mm']:.1f} mm"
        description = f"{accuracy}; {get_biopsy_image_path(directory, biopsy['number']).name}"
        points.append((label, np.array(biopsy["position_mm"]), description))
    write_markups(output_path, points, replace)
    return len(biopsies) - len(located), sum(bool(biopsy["unverified"]) for biopsy in located)
