"""Detect a tip that has passed through intact skin, which shows that the registration has become wrong.

Positions are millimeters in the image frame.
"""

import math
from dataclasses import dataclass

import numpy as np

from pclenav_ros.anatomy.face import FaceModel
from pclenav_ros.anatomy.structures import TrajectoriesByName
from pclenav_ros.geometry.transforms import Array

MAX_INDENTATION_MM = 2.0  # by a tip that rests on skin over bone
OPENING_RADIUS_MM = 20.0
MIN_DURATION_S = 0.3

_MAX_FIRST_DEPTH_MM = 15.0  # a tip that appears deeper has entered while it was not tracked
_MAX_SAMPLE_INTERVAL_S = 0.5
_MIN_NORMAL_COSINE = 0.7  # beyond the mesh's border the offset is tangential, and its sign is undefined
_NOSTRILS_AND_MOUTH_MM = np.array([[0, -10, -12], [0, -36, -14]])  # from the nose tip: left, up and outward


@dataclass
class _Passage:
    """One stay of a tool under the skin."""

    entry_mm: Array | None  # on intact skin; None if the tool came through an opening, or was reported already
    start_s: float
    last_s: float


def list_natural_openings(face: FaceModel) -> list[Array]:
    """Return the estimated centers of the nostrils and of the mouth, or none if the landmarks do not define them."""
    if not (face.has_standard_landmarks and "nose_tip" in face.landmarks):
        return []
    return list(face.landmarks["nose_tip"] + _NOSTRILS_AND_MOUTH_MM @ face.axes)


class SkinMonitor:
    """The skin is intact except near a natural opening, a trajectory's line, or a point in `openings_mm`."""

    def __init__(self, face: FaceModel, trajectories: TrajectoriesByName) -> None:
        self._skin = face.skin
        self._trajectories = list(trajectories.values())
        self.openings_mm = list_natural_openings(face)
        self._passages: dict[str, _Passage] = {}  # by tool

    def detect_passage(self, tool: str, tip_mm: Array, bound_mm: float, stamp_s: float) -> tuple[Array, float] | None:
        """Return the entry point and the depth, once, when the tip has been under intact skin for MIN_DURATION_S."""
        closest = self._skin.find_closest_points(tip_mm[None])
        depth_mm = -float(closest.signed_distances[0])
        passage = self._passages.pop(tool, None)
        if passage and passage.entry_mm is not None and abs(stamp_s - passage.last_s) > _MAX_SAMPLE_INTERVAL_S:
            passage = None
        if depth_mm <= bound_mm + MAX_INDENTATION_MM:
            if passage and passage.entry_mm is None and depth_mm > 0:  # still inside, near a thin wall
                self._passages[tool] = passage
            return None
        if passage is None:
            entry_mm = closest.positions[0]
            is_below = (entry_mm - tip_mm) @ closest.normals[0] >= _MIN_NORMAL_COSINE * depth_mm
            is_intact = is_below and depth_mm < _MAX_FIRST_DEPTH_MM and not self._is_near_opening(entry_mm)
            passage = _Passage(entry_mm if is_intact else None, stamp_s, stamp_s)
        passage.last_s = stamp_s
        self._passages[tool] = passage
        if passage.entry_mm is None or stamp_s - passage.start_s < MIN_DURATION_S:
            return None
        result = passage.entry_mm, depth_mm
        passage.entry_mm = None
        return result

    def _is_near_opening(self, point_mm: Array) -> bool:
        distances_mm = [math.dist(point_mm, opening_mm) for opening_mm in self.openings_mm]
        for line in self._trajectories:  # from the target outward, since the entry may be drawn under the skin
            length_mm = min(0.0, float((point_mm - line.target_mm) @ line.direction))
            distances_mm.append(math.dist(point_mm, line.target_mm + length_mm * line.direction))
        return min(distances_mm, default=math.inf) < OPENING_RADIUS_MM
