"""The parameters of the alignment controller."""

from typing import Self

from pydantic import Field

from pclenav_ros.control.rig_response import RigResponse
from pclenav_ros.robot.setpoint_interpolator import MotionConfig

_EXPOSURE_MARGIN_S = 0.05  # beyond the measured video delay, for its jitter and the scan of one image


class ControllerConfig(MotionConfig):
    deadband_deg: float = Field(0.25, ge=0.1, le=1.5, description="Tilt below which no rotation starts.")
    working_gap_um: float | None = Field(None, ge=0, le=200, description="Gap to hold. Unset: as commissioned.")
    gap_deadband_um: float = Field(6.0, ge=3, le=100, description="Gap error below which no translation starts.")
    hold_gap: bool = Field(True, description="False keeps the tip at its position at arming.")
    check: bool = Field(True, description="False uses single frames only, including their bias.")
    check_retreat_um: float | None = Field(
        None, ge=5, le=200, description="Retraction of a check. Unset: as commissioned."
    )
    check_every_um: float = Field(
        250.0, ge=50, le=5000, description="Distance between two checks on the way to a goal."
    )
    follow_motion: bool = Field(True, description="False never follows moving tissue, and reports it instead.")
    scan_mm_s: float = Field(2.0, ge=0.05, le=3, description="Maximum speed of an area scan.")
    scan_overlap: float = Field(0.2, ge=0.1, le=0.8, description="Minimum overlap of two lines, in field diameters.")
    input_timeout_s: float = Field(0.5, ge=0.1, le=2, description="Timeout for a pose and for a new valid frame.")

    def extend_settle_time(self, response: RigResponse) -> Self:
        """Return a copy whose `settle_s` is longer than the commissioned video delay."""
        return self.model_copy(update={"settle_s": max(self.settle_s, response.video_delay_s + _EXPOSURE_MARGIN_S)})

    def override_response(self, response: RigResponse) -> RigResponse:
        """Return `response` with `working_gap_um` and `check_retreat_um` replaced where they are set here."""
        overrides = self.model_dump(include={"working_gap_um", "check_retreat_um"}, exclude_none=True)
        return response.model_copy(update=overrides)
