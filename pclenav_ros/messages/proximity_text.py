"""Proximity and Verification messages as text for a viewer, in millimeters and degrees."""

import math
from typing import Any

from pclenav_ros.geometry.units import MM_PER_M

_MAX_LISTED_ITEMS = 5


def format_proximity(message: Any) -> str:
    """Return the nearest structures, the warnings first, and the deviation from the nearest trajectory."""
    structures = sorted(
        zip(message.structure_names, message.distances, message.warnings, strict=True),
        key=lambda item: (not item[2], item[1]),
    )
    parts = [
        f"{'WARNING ' if is_warning else ''}{name} {distance * MM_PER_M:.1f} mm"
        for name, distance, is_warning in structures[:_MAX_LISTED_ITEMS]
    ]
    if len(message.trajectory_names):
        lateral_distance, angle, depth, name = min(
            zip(
                message.lateral_distances,
                message.angles,
                message.remaining_depths,
                message.trajectory_names,
                strict=True,
            ),
            key=lambda item: item[0],
        )
        angle_text = "" if math.isnan(angle) else f", {math.degrees(angle):.1f} deg"
        parts.append(
            f"{name} {lateral_distance * MM_PER_M:.1f} mm off line{angle_text}, {depth * MM_PER_M:.1f} mm to go"
        )
    return "; ".join([f"{message.tool}: within {message.error_bound * MM_PER_M:.1f} mm", *parts])


def format_verification(message: Any) -> str:
    if message.requested:
        return f"VERIFY NOW: {message.reason}"
    return (
        f"Verified {message.age // 60:.0f} min {message.age % 60 // 1:.0f} s ago" if message.passed else "Not verified"
    )
