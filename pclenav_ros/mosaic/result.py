"""Finished mosaics, and what became of each frame."""

import math
from dataclasses import dataclass, field
from enum import StrEnum, auto

import numpy as np

from pclenav_ros.geometry.transforms import Array


class PixelSizeSource(StrEnum):
    """The origin of a mosaic's pixel size. The values are public: see docs/mosaics.md."""

    GIVEN = auto()
    COMMISSIONING = auto()
    ROBOT_MOTION = auto()
    UNKNOWN = auto()


@dataclass(slots=True)
class FrameRecord:
    """One input frame. An unknown value is NaN."""

    file: str = ""
    frame: int = 0  # the index in that file
    stamp_s: float = math.nan
    tilt_x_deg: float = math.nan
    tilt_y_deg: float = math.nan
    gap_um: float = math.nan
    mosaic_index: int | None = None  # None if the frame is in no mosaic
    x_px: float = math.nan  # of the field's center in that mosaic, in the frame's pixels
    y_px: float = math.nan
    correlation: float = math.nan  # with the keyframe that it was registered to
    reason: str = ""  # "code: message" if the frame is in no mosaic

    def set_tilt(self, prediction: Array) -> None:
        self.tilt_x_deg, self.tilt_y_deg, self.gap_um = prediction.tolist()


@dataclass(frozen=True, eq=False)
class Mosaic:
    image: Array  # (H, W) of the frames' type; 0 where nothing was imaged
    frame_count: int
    pixel_size_um: float | None  # of `image`
    pixel_size_source: PixelSizeSource
    binning: float = 1.0  # frame pixels in one pixel of `image`; above 1 only for a very large mosaic

    @property
    def area_mm2(self) -> float:
        """The imaged area, or NaN if the pixel size is unknown."""
        return np.count_nonzero(self.image) * ((self.pixel_size_um or math.nan) / 1000) ** 2


@dataclass(frozen=True, eq=False)
class MosaicResult:
    """`mosaics` has the largest first. There are several if groups of frames share no tissue."""

    mosaics: list[Mosaic] = field(default_factory=list)
    frames: list[FrameRecord] = field(default_factory=list)
