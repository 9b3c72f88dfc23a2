"""The result of tilt estimation for one image. Importing this module does not load torch."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from pclenav_ros.errors import ErrorCode, PclenavError
from pclenav_ros.geometry.transforms import Array
from pclenav_ros.microscopy.duplicate_frames import is_same_image


def _make_nan_vector() -> Array:
    return np.full(3, math.nan)


@dataclass(frozen=True)
class TiltEstimate:
    """An unknown value is NaN. With an `error`, all values are."""

    # Tilt in degrees, positive where the gap grows toward the image's right and its bottom; then the gap in um.
    prediction: Array = field(default_factory=_make_nan_vector)
    stddev: Array = field(default_factory=_make_nan_vector)
    fov_image: Array | None = None  # from `crop_field_of_view`
    error: PclenavError | None = None

    @property
    def valid(self) -> bool:
        return self.error is None

    @property
    def is_saturated(self) -> bool:
        return self.error is not None and self.error.code is ErrorCode.FRAME_SATURATED

    @property
    def tilt_deg(self) -> Array:
        return self.prediction[:2]

    @property
    def gap_um(self) -> float:
        return float(self.prediction[2])

    def is_duplicate_of(self, other: "TiltEstimate") -> bool:
        """Return whether both come from identical video frames."""
        return is_same_image(self.fov_image, other.fov_image) or np.array_equal(self.tilt_deg, other.tilt_deg)

    def to_dict(self) -> dict[str, Any]:
        """Return the values under the keys of the --json output and the biopsy records."""
        names = "tilt_x_deg", "tilt_y_deg", "gap_um", "tilt_x_stddev_deg", "tilt_y_stddev_deg", "gap_stddev_um"
        values = dict(zip(names, np.r_[self.prediction, self.stddev].tolist(), strict=True))
        return {**values, "valid": self.valid, "reason": str(self.error or "")}


type EstimateFunction = Callable[[Array], TiltEstimate]  # maps one image to its estimate
