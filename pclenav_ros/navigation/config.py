"""The navigation node's parameters, which a replay needs too."""

from pathlib import Path
from typing import Self

from pydantic import Field, model_validator

from pclenav_ros.config import Direction, Vector
from pclenav_ros.registration.result import AcceptanceCriteria
from pclenav_ros.tracking.config import POINTER, ToolConfig, TrackerInputConfig, TrackerNoiseConfig
from pclenav_ros.tracking.pivot_calibration import TipCalibration

PATIENT_FRAME = "patient_reference"
IMAGE_FRAME = "patient_image"
PROBE_FRAME = "probe_marker"


def resolve_frame(frame: str, namespace: str) -> str:
    """Return the tf name of `frame`: a default name is prefixed with `namespace`, unless it has a leading slash."""
    is_default = frame in (PATIENT_FRAME, IMAGE_FRAME, PROBE_FRAME)
    return (f"{namespace}/{frame}" if is_default else frame).lstrip("/")


def get_tip_frame(tool: str, namespace: str) -> str:
    return f"{namespace}/{tool}_tip".lstrip("/")


class ProcedureConfig(AcceptanceCriteria):
    check_point: str | None = Field(
        None, description="The default point of `check`: a landmark, or a target on the skin. Unset: left_canthus."
    )
    max_check_mm: float = Field(4.0, gt=0, le=10, description="The maximum error at that point.")
    single_point_check: bool = Field(
        False, description="Whether `check` at one point verifies a registration. It misses most slips of the marker."
    )
    hands_free: bool = Field(
        True, description="Whether holding the tip still captures a landmark, and starts and ends a verification."
    )


class NavigationConfig(TrackerInputConfig, ProcedureConfig, TrackerNoiseConfig):
    tip_calibration: Path | None = Field(None, description="The pointer's record from `pclenav calibrate-tip`.")
    pointer_tip_mm: Vector | None = Field(None, description="The tip in its marker's frame, instead of a record.")
    pointer_tip_stddev_mm: float = Field(0.2, ge=0, le=2, description="The standard deviation of pointer_tip_mm.")
    pointer_direction: Direction | None = Field(None, description="The shaft toward the tip, in its marker's frame.")
    patient_frame: str | None = Field(
        None,
        description="The registration's parent frame on /tf. Unset: patient_reference, or a tf source's reference.",
    )
    image_frame: str = Field(IMAGE_FRAME, min_length=1, description="The registration's child frame on /tf.")

    @model_validator(mode="after")
    def _check_single_tip(self) -> Self:
        if self.tip_calibration and self.pointer_tip_mm:
            raise ValueError("'tip_calibration' and 'pointer_tip_mm' are both set; keep one")
        return self

    @property
    def parent_frame(self) -> str:
        return (self.patient_frame or self._default_patient_frame).lstrip("/")

    @property
    def _default_patient_frame(self) -> str:
        """A tf source's `reference` belongs to its driver, and is never prefixed."""
        return f"/{self.reference}" if self.source == "tf" and self.use_reference else PATIENT_FRAME

    @property
    def tool_configs(self) -> dict[str, ToolConfig]:
        """Every navigated tool by name, the pointer first."""
        pointer = ToolConfig.model_construct(
            marker=self.pointer,
            tip_calibration=self.tip_calibration,
            tip_mm=self.pointer_tip_mm,
            tip_stddev_mm=self.pointer_tip_stddev_mm,
            direction=self.pointer_direction,
        )
        return {POINTER: pointer, **self.tools}

    def list_tool_calibrations(self) -> dict[str, TipCalibration | None]:
        """Return each navigated tool's calibration, or None. Records must have been resolved to values."""
        return {
            name: tool.tip_mm
            and TipCalibration(tip_mm=tool.tip_mm, stddev_mm=tool.tip_stddev_mm, direction=tool.direction)
            for name, tool in self.tool_configs.items()
        }

    def resolve_frames(self, namespace: str) -> Self:
        """Return a copy with the `patient_frame` and `image_frame` of a node in `namespace`."""
        frames = {"patient_frame": self.patient_frame or self._default_patient_frame, "image_frame": self.image_frame}
        return self.model_copy(update={key: resolve_frame(frame, namespace) for key, frame in frames.items()})
