"""Mosaics in a procedure's directory. The logbook logs the start of each, and the mosaicker writes its files."""

import itertools
import math
from pathlib import Path
from typing import ClassVar

from pclenav_ros.config import StoredRecord
from pclenav_ros.errors import PclenavError
from pclenav_ros.formats.json_record import read_record, write_record
from pclenav_ros.formats.mosaic_files import MosaicPaths, write_mosaic_files
from pclenav_ros.mosaic.result import MosaicResult, PixelSizeSource
from pclenav_ros.navigation.biopsy import BiopsyPosition
from pclenav_ros.records.biopsies import describe_position
from pclenav_ros.records.event_log import EventLog, read_events
from pclenav_ros.records.navigation_log import count_navigation_events


class MosaicSummary(StoredRecord):
    """The values of the largest mosaic of one scan. `fault` is the cause if the controller disarmed during the scan."""

    record_type: ClassVar[str] = "pclenav mosaic"
    record_version: ClassVar[int] = 1

    frame_count: int
    placed_count: int
    mosaic_count: int
    width_px: int
    height_px: int
    pixel_size_um: float | None
    pixel_size_source: PixelSizeSource
    area_mm2: float | None
    fault: str = ""


def get_mosaic_paths(directory: Path, number: int) -> MosaicPaths:
    return MosaicPaths.from_image_path(directory / f"mosaic-{number:03}.ome.tif")


def log_mosaic_start(log: EventLog, position: BiopsyPosition | PclenavError) -> int:
    """Log the `position` of a scan's center, and return the mosaic's number."""
    directory = log.path.parent
    event_count = count_navigation_events(directory)
    log.open()
    used_numbers = {event["number"] for event in read_events(log.path) if event["event"] == "mosaic"}
    number = next(number for number in itertools.count(1) if number not in used_numbers)
    log.append(
        {"event": "mosaic", "number": number, **describe_position(position), "navigation_event_count": event_count}
    )
    return number


def save_mosaic(directory: Path, number: int, result: MosaicResult, fault: PclenavError | None) -> MosaicSummary:
    mosaic = result.mosaics[0]
    area_mm2 = mosaic.area_mm2
    summary = MosaicSummary(
        frame_count=len(result.frames),
        placed_count=mosaic.frame_count,
        mosaic_count=len(result.mosaics),
        width_px=mosaic.image.shape[1],
        height_px=mosaic.image.shape[0],
        pixel_size_um=mosaic.pixel_size_um,
        pixel_size_source=mosaic.pixel_size_source,
        area_mm2=None if math.isnan(area_mm2) else area_mm2,
        fault=str(fault or ""),
    )
    write_mosaic_files(get_mosaic_paths(directory, number), result, replace=False)
    write_record(_get_summary_path(directory, number), summary, replace=False)
    return summary


def read_mosaic_summary(directory: Path, number: int) -> MosaicSummary | None:
    """Return None if the mosaic was not saved."""
    path = _get_summary_path(directory, number)
    return read_record(path, MosaicSummary) if path.is_file() else None


def _get_summary_path(directory: Path, number: int) -> Path:
    return directory / f"mosaic-{number:03}.json"
