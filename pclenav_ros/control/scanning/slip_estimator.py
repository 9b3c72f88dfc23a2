"""How far the probe has dragged the tissue along: the robot's position less the frame's position in the mosaic."""

import math

import numpy as np

from pclenav_ros.geometry.transforms import Array
from pclenav_ros.microscopy.field_of_view import FOV_IMAGE_SIDE
from pclenav_ros.mosaic.placer import FramePlacer

_MAX_SLIP = 1.0  # radii of the field
_GAIN = 0.5  # for each frame
_PEAK_DECAY = 0.99


class SlipEstimator:
    def __init__(self, radius_um: float) -> None:
        self._radius_um = radius_um
        self._um_per_px = radius_um / (FOV_IMAGE_SIDE / 2)
        self._placer = FramePlacer()
        self._segment_origins_um: dict[int, Array] = {}
        self.slip_um = np.zeros(2)  # smoothed
        self.peak_change_um = 0.0  # from one frame to the next, recently

    def locate_frame(self, fov_image: Array, robot_position_um: Array) -> Array | None:
        """Return the frame's position on the tissue, or None if it cannot be placed in the mosaic."""
        placement = self._placer.place_frame(fov_image, robot_position_um / self._um_per_px)
        if placement.position_px is None:
            return None
        mosaic_position_um = placement.position_px * self._um_per_px
        origin_um = self._segment_origins_um.setdefault(
            placement.segment, robot_position_um - self.slip_um - mosaic_position_um
        )
        slip_um = robot_position_um - origin_um - mosaic_position_um
        slip_um *= min(1.0, _MAX_SLIP * self._radius_um / max(math.hypot(*slip_um), 1e-9))
        self.peak_change_um = max(math.dist(slip_um, self.slip_um), _PEAK_DECAY * self.peak_change_um)
        self.slip_um = self.slip_um + _GAIN * (slip_um - self.slip_um)
        return robot_position_um - slip_um
