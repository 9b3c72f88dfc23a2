"""The parameters and the state of the driver, as clients read them."""

from dataclasses import dataclass

from pydantic import Field

from pclenav_ros.robot.driver import DriverStatus
from pclenav_ros.robot.probe_geometry import ProbeTip
from pclenav_ros.robot.safety_monitor import SafetyConfig


class RobotConfig(SafetyConfig, ProbeTip):
    """Parameters of the driver only. Clients read them from smarpod/operating_state."""

    base_frame: str = Field("smarpod_base", min_length=1, description="The frame_id of the platform's poses.")
    speed_mm_s: float = Field(3.0, ge=0.1, le=5, description="Speed of the fastest positioner.")


@dataclass(frozen=True)
class RobotState:
    status: DriverStatus
    rig: str
    settings: RobotConfig
    session_id: int  # increases with each enable and each start of the driver
