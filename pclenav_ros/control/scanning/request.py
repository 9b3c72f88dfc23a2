"""What a client asks of an area scan, and what it learns of its progress."""

from dataclasses import dataclass

from pydantic import Field

from pclenav_ros.config import Config
from pclenav_ros.control.scanning.pattern import ScanPattern
from pclenav_ros.errors import PclenavError


class ScanRequest(Config):
    """A rectangle that is centered on the probe's tip."""

    width_mm: float = Field(gt=0, le=20, description="Along the image's x axis.")
    height_mm: float = Field(gt=0, le=20, description="Along the image's y axis.")
    pattern: ScanPattern = ScanPattern.SPIRAL


@dataclass(frozen=True)
class ScanProgress:
    is_active: bool
    path_fraction: float  # of the planned path; holes are revisited after it
    covered_fraction: float  # of the rectangle, by frames whose estimated tilt and gap are in range
    in_range_fraction: float  # of the frames
    area_mm2: float  # covered
    seconds: float
    error: PclenavError | None  # why the scan ended early
