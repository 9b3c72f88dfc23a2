"""Tool names, and the parameters that describe a tracker and its driver."""

import math
import re
from pathlib import Path
from typing import Literal, Self

from pydantic import ConfigDict, Field, model_validator

from pclenav_ros.config import Config, Direction, Vector
from pclenav_ros.geometry.transforms import Array

POINTER = "pointer"  # the marker on the pointer
TIP = "tip"  # the pointer's tip, from a driver that applies the tip calibration itself
REFERENCE = "reference"  # the marker on the patient
PROBE = "probe"  # the marker on the probe or on the robot's base

_TOOL_NAME = re.compile(r"[a-z][a-z0-9]*(_[a-z0-9]+)*")  # valid in a topic's name
_MAX_TOOL_NAME_LENGTH = 15  # OpenIGTLink has 20 characters for NAMEToRas


def get_navigated_tool(sample_tool: str) -> str:
    """Return the tool that a sample locates. A TIP sample locates the pointer."""
    return POINTER if sample_tool == TIP else sample_tool


class ToolConfig(Config):
    """A navigated tool other than the pointer."""

    model_config = ConfigDict(coerce_numbers_to_str=True)

    marker: str = Field(min_length=1, description="The driver's name for the tool's marker, as in `pointer`.")
    tip_calibration: Path | None = Field(None, description="The tool's record from `pclenav calibrate-tip`.")
    tip_mm: Vector | None = Field(None, description="The tip in its marker's frame, instead of a record.")
    tip_stddev_mm: float = Field(0.2, ge=0, le=2, description="The standard deviation of tip_mm.")
    direction: Direction | None = Field(None, description="The shaft toward the tip, in its marker's frame.")

    @model_validator(mode="after")
    def _check_single_tip(self) -> Self:
        if self.tip_calibration and self.tip_mm:
            raise ValueError("'tip_calibration' and 'tip_mm' are both set; keep one")
        return self


class SampleValidationConfig(Config):
    """Each flag accepts a kind of sample that otherwise indicates a lost tool."""

    trust_zero_stamp: bool = Field(False, description="Accept a zero stamp, and replace it with the arrival time.")
    trust_identity: bool = Field(False, description="Accept a pose that is exactly the identity.")
    trust_frozen: bool = Field(False, description="Accept exactly repeated poses, as from a noise-free simulator.")


class TrackerInputConfig(SampleValidationConfig):
    """Where a driver publishes its tools. Each is named by a topic, a tf frame, or a name or id in an array."""

    model_config = ConfigDict(coerce_numbers_to_str=True)

    source: Literal["pose", "transform", "tf", "array"] = Field("pose", description="What the driver publishes.")
    pointer: str = Field("pointer/measured_cp", min_length=1, description="The pointer's marker.")
    reference: str = Field("reference/measured_cp", min_length=1, description="The marker on the patient.")
    probe: str | None = Field(None, description="A marker on the probe or the robot's base, to publish on /tf.")
    tools: dict[str, ToolConfig] = Field({}, description="Further navigated tools, by name.")
    use_reference: bool = Field(True, description="False only if the head is fixed in the frame of the pointer's data.")
    array_topic: str | None = Field(None, description="The topic, if source is array.")
    array_type: str | None = Field(None, description="The type of array_topic, such as ndi_msgs/msg/RigidArray.")
    tracker_unit: Literal["m", "mm"] = Field("m", description="The unit of the driver's positions.")

    @model_validator(mode="after")
    def _check_tools(self) -> Self:
        if self.source == "array" and not (self.array_topic and self.array_type):
            raise ValueError("source 'array' needs 'array_topic' and 'array_type'")
        for name in self.tools:
            if name in (POINTER, TIP, REFERENCE, PROBE) or not (
                _TOOL_NAME.fullmatch(name) and len(name) <= _MAX_TOOL_NAME_LENGTH
            ):
                raise ValueError(
                    f"the tool name {name!r} is reserved or invalid; use up to {_MAX_TOOL_NAME_LENGTH} lowercase "
                    "letters, digits and underscores"
                )
        if len(set(self.marker_names.values())) < len(self.marker_names):
            raise ValueError("'pointer', 'reference', 'probe' and each tool's 'marker' must name different tools")
        return self

    @property
    def marker_names(self) -> dict[str, str]:
        """The driver's name for each tool that is in use."""
        names = {POINTER: self.pointer, REFERENCE: self.use_reference and self.reference, PROBE: self.probe}
        names |= {name: tool.marker for name, tool in self.tools.items()}
        return {tool: name for tool, name in names.items() if name}


class TrackerNoiseConfig(Config):
    marker_error_mm: float = Field(0.25, ge=0, le=5, description="Standard deviation of a marker's position, per axis.")
    marker_error_deg: float = Field(
        0.05, ge=0, le=2, description="Standard deviation of a marker's orientation, per axis."
    )

    def compute_point_variance_mm2(self, *lever_arms_mm: Array) -> float:
        """Return the variance per axis of a tracked point, given its (3,) offset from each marker that locates it."""
        angle_variance = math.radians(self.marker_error_deg) ** 2
        return sum(self.marker_error_mm**2 + 2 / 3 * angle_variance * float(arm @ arm) for arm in lever_arms_mm)
