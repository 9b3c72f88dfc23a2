"""Relate a robot's lateral positions to the image's pixels and axes, by comparing its motion with the image's."""

import math
from collections import deque

import numpy as np

from pclenav_ros.geometry.transforms import Array, transform_points
from pclenav_ros.geometry.units import M_PER_UM
from pclenav_ros.mosaic.placer import Placement
from pclenav_ros.robot.probe_geometry import ProbeTip

POSE_TOLERANCE_S = 0.1  # between the stamps of a frame and of its pose

_MIN_BASELINE_FIELDS = 0.3
_MIN_PRIOR_BASELINES = 2
_MIN_SCALE_BASELINES = 5
_MAX_BASELINES = 1024
_MAX_SCALE_DISPERSION = 0.08  # median absolute deviation of the baselines' scales, over their median
_MIN_AGREEMENT = 0.8  # cosine between the robot's and the image's motions, after the best rotation


class RobotPrior:
    """The robot's axes may be rotated and mirrored against the image's. Positions are held as complex numbers."""

    def __init__(self, field_side_px: int) -> None:
        self._min_baseline_px = _MIN_BASELINE_FIELDS * field_side_px
        self._baselines: deque[tuple[complex, complex]] = deque(maxlen=_MAX_BASELINES)  # robot um, and image px
        self._baseline_start: tuple[int, complex, complex] | None = None  # segment, robot um and image px
        self._px_from_um = 0j  # zero while the two motions are not known to agree
        self._is_mirrored = False
        self._robot_um: complex | None = None
        self._prior_px = 0j

    def convert_position(self, robot_um: Array | None) -> Array | None:
        """Return the placer's `prior_px` for the next frame, or None if the position or the relation is unknown."""
        if robot_um is None:
            return None
        previous_um = self._robot_um
        self._robot_um = complex(*robot_um)
        if previous_um is None or not self._px_from_um:
            return None
        step_um = self._robot_um - previous_um
        self._prior_px += self._px_from_um * (step_um.conjugate() if self._is_mirrored else step_um)
        return np.array([self._prior_px.real, self._prior_px.imag])

    def add_placement(self, robot_um: Array | None, placement: Placement) -> None:
        if robot_um is None or placement.position_px is None:
            return
        start = self._baseline_start
        end = (placement.segment, complex(*robot_um), complex(*placement.position_px))
        if start and start[0] == placement.segment:
            if abs(end[2] - start[2]) < self._min_baseline_px:
                return
            self._baselines.append((end[1] - start[1], end[2] - start[2]))
            self._fit_similarity()
        self._baseline_start = end

    def estimate_pixel_size_um(self) -> float | None:
        """Return the median scale of the baselines, or None if they are few or disagree.

        Tissue that sticks to the probe lags at each turn, and moves as far as the robot on the straight parts.
        """
        if len(self._baselines) < _MIN_SCALE_BASELINES or not self._px_from_um:
            return None
        scales_um = [abs(robot_um / image_px) for robot_um, image_px in self._baselines]
        scale_um = float(np.median(scales_um))
        is_consistent = np.median(np.abs(np.subtract(scales_um, scale_um))) < _MAX_SCALE_DISPERSION * scale_um
        return scale_um if is_consistent else None

    def _fit_similarity(self) -> None:
        if len(self._baselines) < _MIN_PRIOR_BASELINES:
            return
        robot_um, image_px = np.array(self._baselines).T
        direct = complex(np.vdot(robot_um, image_px))
        mirrored = complex(np.dot(robot_um, image_px))
        self._is_mirrored = abs(mirrored) > 1.02 * abs(direct)  # the two are equal for motion along one line
        product = mirrored if self._is_mirrored else direct
        robot_norm_um = float(np.linalg.norm(robot_um))
        is_agreeing = abs(product) > _MIN_AGREEMENT * robot_norm_um * np.linalg.norm(image_px)
        self._px_from_um = product / robot_norm_um**2 if is_agreeing else 0j


class TipOdometer:
    """Integrates the probe tip's motion across the probe's axis, which follows a curved surface."""

    def __init__(self, probe: ProbeTip) -> None:
        self._tip_m = probe.tip_m
        self._lateral_axes = np.linalg.svd(probe.forward[None])[2][1:]  # (2, 3), in the platform frame
        self._previous_tip_m: Array | None = None
        self._position_um = np.zeros(2)

    def update_position_um(self, base_from_platform: Array | None) -> Array | None:
        """Return the lateral position at a measured pose, in two fixed axes of the platform; None without a pose."""
        if base_from_platform is None or not math.isfinite(base_from_platform.sum()):
            return None
        tip_m = transform_points(base_from_platform, self._tip_m)
        if self._previous_tip_m is not None:
            step_m = (tip_m - self._previous_tip_m) @ base_from_platform[:3, :3]
            self._position_um = self._position_um + self._lateral_axes @ step_m / M_PER_UM
        self._previous_tip_m = tip_m
        return self._position_um
