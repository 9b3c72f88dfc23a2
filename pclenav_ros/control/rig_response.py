"""How one probe, camera and tilt model respond to known motion, as commissioning measures it."""

import numpy as np
from pydantic import Field

from pclenav_ros.config import Config
from pclenav_ros.geometry.transforms import Array
from pclenav_ros.tilt.estimate import TiltEstimate

TYPICAL_RADIUS_UM = 291.0
TYPICAL_DEPTH_OF_FOCUS_UM = 35.0
_DEFAULT_STDDEV = np.array([0.5, 0.5, 15.0])  # degrees, degrees, micrometers; for an estimator that states none
_MAX_STDDEV = 1e3


class RigResponse(Config):
    """The defaults are those of the simulator's typical probe with the shipped model."""

    tilt_gain: float = Field(1.0, gt=0, description="Single-frame tilt estimate divided by the true tilt.")
    tilt_spread: float = Field(1.0, gt=0, description="Factor on the single-frame standard deviation of the tilt.")
    gap_gain: float | None = Field(1.0, gt=0, description="Slope of the gap estimate. None: that estimate is not used.")
    gap_offset_um: float = Field(0.0, description="Single-frame gap estimate in contact.")
    gap_spread: float = Field(1.0, gt=0, description="Factor on the single-frame standard deviation of the gap.")
    blur_per_um: float | None = Field(0.039, gt=0, description="Growth of the blur with the gap, in pcle/field pixels.")
    radius_um: float = Field(TYPICAL_RADIUS_UM, gt=0, description="Radius of the pcle/field image.")
    depth_of_focus_um: float = Field(TYPICAL_DEPTH_OF_FOCUS_UM, gt=0, description="Gap at which the signal halves.")
    working_gap_um: float = Field(20.0, ge=0, description="Gap to hold.")
    check_retreat_um: float = Field(25.0, gt=0, description="Retraction of a check that starts near contact.")
    video_delay_s: float = Field(0.0, ge=0, description="Time from an exposure to the stamp of its image.")

    def calibrate_estimate(self, estimate: TiltEstimate) -> tuple[Array, Array]:
        """Return (tilt_x_deg, tilt_y_deg, gap_um) on this rig and their standard deviations. An unknown gap is NaN."""
        gains = np.array([self.tilt_gain, self.tilt_gain, self.gap_gain], float)
        observation = (estimate.prediction - [0, 0, self.gap_offset_um]) / gains
        stddev = estimate.stddev / gains * [self.tilt_spread, self.tilt_spread, self.gap_spread]
        return observation, np.where(stddev > 0, np.minimum(stddev, _MAX_STDDEV), _DEFAULT_STDDEV)
