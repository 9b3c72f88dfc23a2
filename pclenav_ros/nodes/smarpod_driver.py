"""The driver node for SmarPod hardware."""

from typing import Literal

from pydantic import Field, model_validator

from pclenav_ros.errors import ErrorCode, PclenavError
from pclenav_ros.robot.config import RobotConfig
from pclenav_ros.robot.smarpod.ecm import EcmSmarPod
from pclenav_ros.robot.smarpod.interface import MAX_FREQUENCY_HZ, SmarPod
from pclenav_ros.robot.smarpod.library import LibrarySmarPod
from pclenav_ros.ros.driver_node import DriverNode


class SmarPodDriverParameters(RobotConfig):
    backend: Literal["library", "ecm"] = Field(description="The vendor's library (MCS, MCS2), or an ECM over TCP.")
    address: str = Field(min_length=1, description="The library's locator, or the ECM's HOST or HOST:PORT.")
    smarpod_model: int | None = Field(None, ge=1, le=2**31, description="The stage's model number, for the library.")
    library: str = Field("libsmarpod.so", min_length=1, description="Name or path of the vendor's library.")
    ecm_unit: int = Field(0, ge=0, le=255, description="The stage's unit on the ECM.")
    max_frequency_hz: int = Field(
        MAX_FREQUENCY_HZ, ge=50, le=MAX_FREQUENCY_HZ, description="Maximum drive frequency of the positioners."
    )

    @model_validator(mode="after")
    def _check_smarpod_model(self) -> "SmarPodDriverParameters":
        if self.backend == "library" and self.smarpod_model is None:
            raise ValueError("'smarpod_model' has no default and must be set for the library (10001 for a 110.45 S)")
        return self

    @property
    def rig(self) -> str:
        return f"{self.backend} {self.address} {self.ecm_unit if self.backend == 'ecm' else self.smarpod_model}"

    def open_device(self) -> SmarPod:
        if self.backend == "library" and self.smarpod_model:
            return LibrarySmarPod(
                self.library, self.smarpod_model, self.address, self.speed_mm_s / 1000, self.max_frequency_hz
            )
        return EcmSmarPod(self.address, self.ecm_unit, self.speed_mm_s / 1000, self.max_frequency_hz)


class SmarPodDriver(DriverNode):
    def __init__(self) -> None:
        super().__init__()
        parameters = self.load_parameters(SmarPodDriverParameters)
        if self.get_parameter("use_sim_time").value:
            raise PclenavError(
                ErrorCode.BAD_PARAMETER, "'use_sim_time' is true, so replayed commands would pass as current; unset it."
            )
        self.start_driver(parameters.open_device, parameters, parameters.rig)
