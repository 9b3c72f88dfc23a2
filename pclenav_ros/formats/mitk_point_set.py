"""MITK's .mps: numbered points, in LPS millimeters."""

from xml.etree import ElementTree

import numpy as np

from pclenav_ros.formats.coordinate_systems import CoordinateConvention, NamedPoints


def parse_point_set(text: str, convention: CoordinateConvention) -> NamedPoints:
    """Return the points, named by their ids and mapped through the set's index-to-world transform."""
    time_steps = ElementTree.fromstring(text).findall(".//time_series")
    if len(time_steps) != 1:
        raise ValueError(f"it has {len(time_steps)} point sets or time steps, and exactly one is required")
    matrix = np.eye(3)
    translation = np.zeros(3)
    if (element := time_steps[0].find("Geometry3D/IndexToWorld")) is not None:
        matrix = np.array([[float(element.attrib[f"m_{row}_{column}"]) for column in range(3)] for row in range(3)])
    if (element := time_steps[0].find("Geometry3D/Offset")) is not None:
        translation = np.array([float(element.attrib[axis]) for axis in "xyz"])
    points: NamedPoints = []
    for point in time_steps[0].findall("point"):
        position = matrix @ [float(point.findtext(axis, "")) for axis in "xyz"] + translation
        points.append((point.findtext("id", "").strip(), convention.to_lps_mm(position)))
    return points
