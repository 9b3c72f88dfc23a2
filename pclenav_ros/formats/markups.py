"""3D Slicer's .mrk.json: named points, in LPS millimeters."""

import json
import reprlib
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np

from pclenav_ros.documents import parse_json
from pclenav_ros.files import write_atomically
from pclenav_ros.formats.coordinate_systems import MM_PER_UNIT, CoordinateConvention, NamedPoints
from pclenav_ros.geometry.transforms import Array

_SCHEMA = (
    "https://raw.githubusercontent.com/slicer/slicer/master/Modules/Loadable/Markups/Resources/Schema/"
    "markups-schema-v1.0.3.json#"
)


def parse_markups(text: str, convention: CoordinateConvention) -> NamedPoints:
    """Return the control points whose position is defined."""
    points: NamedPoints = []
    for markup in parse_json(text)["markups"]:
        points += parse_markup_points(markup, convention, len(points) + 1)
    return points


def parse_markup_points(markup: dict[str, Any], convention: CoordinateConvention, first_number: int = 1) -> NamedPoints:
    """Return the defined control points of one markup. Those without a label are numbered from `first_number`."""
    axes = markup.get("coordinateSystem")
    if axes not in (None, "LPS", "RAS"):
        raise ValueError(f"its coordinate system is {reprlib.repr(axes)}, and not RAS or LPS")
    unit = markup.get("coordinateUnits")
    unit = unit[0] if isinstance(unit, list) else unit  # a coded entry: value, scheme and meaning
    if unit and unit not in MM_PER_UNIT:
        raise ValueError(f"its unit is {reprlib.repr(unit)}, and not one of {', '.join(MM_PER_UNIT)}")
    points: NamedPoints = []
    for point in markup.get("controlPoints", ()):
        if point.get("positionStatus", "defined") == "defined":
            position = np.array(point["position"], float).reshape(3)
            name = str(point.get("label") or first_number + len(points))
            name.encode()  # raises for an unpaired surrogate, which is valid in JSON but cannot be encoded
            points.append((name, convention.to_lps_mm(position, axes, unit)))
    return points


def write_markups(path: Path, points: Iterable[tuple[str, Array, str]], replace: bool) -> None:
    """Write `points`, each a label, a position in LPS millimeters and a description."""
    control_points = [
        {"id": str(number), "label": label, "description": description, "position": np.round(position_mm, 3).tolist()}
        for number, (label, position_mm, description) in enumerate(points, 1)
    ]
    markup = {"type": "Fiducial", "coordinateSystem": "LPS", "coordinateUnits": "mm", "controlPoints": control_points}
    with write_atomically(path, replace, private=True) as temporary_path:
        temporary_path.write_text(json.dumps({"@schema": _SCHEMA, "markups": [markup]}, indent=2) + "\n")
