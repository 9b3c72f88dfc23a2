"""Turn a point of the scan into a goal for the probe. Lengths are millimeters in the robot's base frame.

The point's error bound is millimeters and the probe's gap is micrometers. A goal is therefore only lateral: the
controller follows the tissue to it, and the images alone set the depth.
"""

from dataclasses import dataclass

import numpy as np

from pclenav_ros.errors import ErrorCode, PclenavError
from pclenav_ros.geometry.transforms import Array

_USABLE_EXCURSION_FRACTION = 0.9  # the rest is for following the tissue along the probe's axis
_LPS_DIRECTIONS = (("right", "left"), ("anterior", "posterior"), ("inferior", "superior"))


@dataclass(frozen=True)
class ProbeReach:
    tip_mm: Array
    center_mm: Array  # the tip at arming, or the current tip if the robot is not armed
    axis: Array  # the unit vector toward the tissue, at the same time
    max_excursion_mm: float


@dataclass(frozen=True)
class LocatedPoint:
    position_mm: Array
    bound_mm: float  # 95 % error bound
    image_from_base: Array


@dataclass(frozen=True)
class ProbeGoal:
    goal_mm: Array  # on the line along the probe's axis through the point, at the tip's depth
    depth_mm: float  # of the point beyond the tip
    base_translation_mm: Array  # zero if the point is in reach
    base_translation_in_image_mm: Array
    error: PclenavError | None  # UNREACHABLE, with the advice


def plan_probe_goal(point: LocatedPoint, reach: ProbeReach) -> ProbeGoal:
    """Return the goal for `point`, or the translation of the base that brings it into reach.

    A point is in reach if the stage can move over it, and its depth is zero within its error bound. The translation
    never brings the tip nearer to the point along the axis than that bound.
    """
    depth_mm = float((point.position_mm - reach.tip_mm) @ reach.axis)
    goal_mm = point.position_mm - depth_mm * reach.axis
    offset_mm = goal_mm - reach.center_mm
    excursion_mm = float(np.linalg.norm(offset_mm - (offset_mm @ reach.axis) * reach.axis))
    max_lateral_mm = _USABLE_EXCURSION_FRACTION * reach.max_excursion_mm
    is_at_depth = abs(depth_mm) <= point.bound_mm
    if is_at_depth and excursion_mm <= max_lateral_mm:
        return ProbeGoal(goal_mm, depth_mm, np.zeros(3), np.zeros(3), None)

    translation_mm = goal_mm - reach.tip_mm + (0.0 if is_at_depth else depth_mm - point.bound_mm) * reach.axis
    translation_in_image_mm = point.image_from_base[:3, :3] @ translation_mm
    directions = ", ".join(
        f"{abs(value):.1f} mm {names[bool(value > 0)]}"
        for value, names in zip(translation_in_image_mm, _LPS_DIRECTIONS, strict=True)
    )
    error = PclenavError(
        ErrorCode.UNREACHABLE,
        f"The point is {excursion_mm:.2f} mm to the side (limit {max_lateral_mm:.2f} mm, from max_excursion_um) and "
        f"{depth_mm:.1f} mm beyond the tip (limit: its error bound, {point.bound_mm:.1f} mm). Disarm, lift the probe "
        f"off the tissue, and move the base by {np.linalg.norm(translation_mm):.1f} mm in all: {directions}, in the "
        "patient's directions. Make the final approach by the microscope's image.",
    )
    return ProbeGoal(goal_mm, depth_mm, translation_mm, translation_in_image_mm, error)
