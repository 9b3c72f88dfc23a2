"""One frame of a check, with its known pose relative to the start of that check."""

from dataclasses import dataclass
from functools import cached_property

from pclenav_ros.control.plane_fit import ImagePair
from pclenav_ros.geometry.transforms import Array
from pclenav_ros.microscopy.shading import CellImage, measure_shading
from pclenav_ros.tilt.estimate import TiltEstimate


@dataclass(frozen=True, eq=False)
class CheckFrame:
    """The image processing is deferred to the first access, so that it runs in the background."""

    estimate: TiltEstimate
    offset: Array  # (tilt_x_deg, tilt_y_deg, gap_um) less those at the start of the check
    previous: "CheckFrame | None"

    @property
    def fov_image(self) -> Array:
        assert self.estimate.fov_image is not None
        return self.estimate.fov_image

    @property
    def gap_offset_um(self) -> float:
        return float(self.offset[2])

    @cached_property
    def cell_image(self) -> CellImage:
        return CellImage.from_fov_image(self.fov_image)

    @cached_property
    def pair_with_previous(self) -> ImagePair:
        assert self.previous is not None
        near, far = sorted([self.previous, self], key=lambda frame: round(frame.gap_offset_um, 1))
        return ImagePair(measure_shading(near.cell_image, far.cell_image), near.offset, far.offset)
