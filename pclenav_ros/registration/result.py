"""The result of a registration and its acceptance criteria."""

from dataclasses import dataclass, field

import numpy as np
from pydantic import Field

from pclenav_ros.config import Config
from pclenav_ros.errors import ErrorCode, PclenavError
from pclenav_ros.geometry.transforms import Array
from pclenav_ros.geometry.uncertainty import PoseUncertainty
from pclenav_ros.registration.guidance import Guidance
from pclenav_ros.registration.icp import PoseEvidence

# The codes that reject a fit to a valid capture. Any other code means that the input is invalid.
FIT_REJECTION_CODES = (
    ErrorCode.MIRRORED,
    ErrorCode.BAD_LANDMARK,
    ErrorCode.TRACE_OFF_SKIN,
    ErrorCode.HEAD_MOVED,
    ErrorCode.WRONG_SCALE,
    ErrorCode.AMBIGUOUS_FIT,
    ErrorCode.PATCH_TOO_SMALL,
    ErrorCode.BOUND_TOO_LARGE,
    ErrorCode.CHECK_FAILED,
    ErrorCode.CHECK_INSUFFICIENT,
)


class AcceptanceCriteria(Config):
    max_bound_mm: float = Field(4.0, gt=0, le=20, description="Largest 95 % error bound accepted at any target.")
    fiducial_error_mm: float | None = Field(
        None,
        ge=0.001,
        le=10,
        description="The standard deviation of a divot's or a screw's localization on each axis. Unset: estimated.",
    )


@dataclass(frozen=True)
class RegistrationStageResult:
    name: str  # "svd", "network" or "icp"
    image_from_patient: Array  # in millimeters
    landmark_rms_mm: float  # the fiducial registration error
    surface_mean_mm: float  # the trace's mean distance from the skin; NaN without a trace


@dataclass(frozen=True)
class Verification:
    """The statistics of a verification stroke. They are NaN if it has too few points on the skin."""

    passed: bool
    displacement_mm: float  # the largest at a target, by the estimated slip
    residual_mm: float  # RMS distance from the skin under the registration, without lift-offs
    p_value: float  # of the estimated slip, if there was none
    point_count: int  # of distinct points
    prior_uncertainty: PoseUncertainty  # the registration's own, before it was widened


@dataclass(frozen=True)
class TargetMeasurement:
    """One touch of a target, in image coordinates."""

    name: str
    planned_mm: Array
    measured_mm: Array
    bound_mm: float  # of the registration's error at the target
    touch_bound_mm: float  # of the measured error, which includes the touch's own

    @property
    def error_mm(self) -> Array:
        return self.measured_mm - self.planned_mm

    @property
    def tre_mm(self) -> float:
        return float(np.linalg.norm(self.error_mm))

    @property
    def is_within_bound(self) -> bool:
        return self.tre_mm <= self.touch_bound_mm


@dataclass(frozen=True)
class RegistrationResult:
    error: PclenavError | None  # the reason for rejection; None if accepted
    stages: tuple[RegistrationStageResult, ...] = ()  # empty if no transform could be computed
    uncertainty: PoseUncertainty | None = None  # of the last stage
    error_bound_mm: dict[str, float] = field(default_factory=dict)  # by target name
    landmark_residual_mm: dict[str, float] = field(default_factory=dict)  # by landmark name
    guidance: Guidance | None = None
    verification: Verification | None = None
    target_measurements: tuple[TargetMeasurement, ...] = ()
    touch_sigma_mm: float = 0.0  # of one touch on each axis: the stated or estimated fiducial error, or the jitter
    evidence: PoseEvidence | None = field(default=None, repr=False)  # None if rejected before any verification

    @property
    def accepted(self) -> bool:
        return self.error is None

    @property
    def image_from_patient(self) -> Array | None:
        return self.stages[-1].image_from_patient if self.stages else None
