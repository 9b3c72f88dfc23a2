"""The common output of the tracker log parsers."""

import math

from pclenav_ros.formats.cells import parse_number
from pclenav_ros.geometry.transforms import Array

type PoseSamples = dict[str, list[tuple[float, Array]]]  # by tool: (time in s, 4x4 pose in mm)


def parse_timestamp(text: str) -> float:
    if not math.isfinite(value := parse_number(text)):
        raise ValueError(f"a time or a frame number is {value}")
    return value
