"""What the controller returns in each cycle."""

from dataclasses import dataclass
from enum import StrEnum

from pclenav_ros.errors import PclenavError
from pclenav_ros.geometry.transforms import Array


class ControllerState(StrEnum):
    DISARMED = "disarmed"
    HOLDING = "holding"
    MEASURING = "measuring"
    MOVING = "moving"
    CHECKING = "checking"
    SCANNING = "scanning"
    ALIGNED = "aligned"
    UNVERIFIED = "unverified"
    RETRACTING = "retracting"


@dataclass(frozen=True)
class ControlOutput:
    state: ControllerState
    setpoint: Array  # base_from_platform in meters; send it even if it has not changed
    warning: PclenavError | None = None

    @property
    def is_resting(self) -> bool:
        """Whether the probe rests on the tissue, which may itself be moving."""
        return self.state in (ControllerState.ALIGNED, ControllerState.UNVERIFIED)
