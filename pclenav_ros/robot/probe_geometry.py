"""The probe's geometry on the platform, and poses that rotate it about its tip."""

import math
from functools import lru_cache

import numpy as np
from numpy.typing import ArrayLike
from pydantic import Field, model_validator

from pclenav_ros.config import Config, Vector
from pclenav_ros.geometry.transforms import Array, make_rotation_matrix, normalize_vectors, transform_points


class ProbeTip(Config):
    """The probe's tip and axis in the platform frame. An error in either moves the tip against the tissue."""

    tip_mm: Vector = Field(description="The probe's tip on the platform, 1 to 500 mm from its origin.")
    probe_axis: Vector = Field(description="The probe's viewing direction.")

    @model_validator(mode="after")
    def _check_tip(self) -> "ProbeTip":
        if not 1 <= np.linalg.norm(self.tip_mm) <= 500:
            raise ValueError(f"'tip_mm' is {self.tip_mm}, not 1 to 500 mm from the platform; give it in millimeters")
        if not np.linalg.norm(self.probe_axis) > 1e-6:
            raise ValueError(f"'probe_axis' is {self.probe_axis}, and must be non-zero")
        return self

    @property
    def tip_m(self) -> Array:
        return np.array(self.tip_mm) / 1000

    @property
    def forward(self) -> Array:
        """The unit vector along the probe axis, toward the tissue."""
        return np.divide(self.probe_axis, math.hypot(*self.probe_axis))

    def is_same_probe(self, other: "ProbeTip") -> bool:
        return np.allclose(self.tip_m, other.tip_m, atol=1e-6) and np.allclose(self.forward, other.forward, atol=1e-4)

    def offset_pose(
        self, pose: Array, rotation_vector: ArrayLike = (0, 0, 0), translation_m: ArrayLike = (0, 0, 0)
    ) -> Array:
        """Return `pose` rotated about the tip, with the tip then translated. Both are in the platform frame."""
        tip_in_base_m = transform_points(pose, self.tip_m + translation_m)
        rotation = pose[:3, :3] @ make_rotation_matrix(rotation_vector)
        return make_pose_about_tip(rotation, self.tip_m, tip_in_base_m)

    def retract_pose(self, pose: Array, distance_um: float) -> Array:
        return self.offset_pose(pose, translation_m=-self.forward * distance_um * 1e-6)


class ProbeMount(ProbeTip):
    image_right: Vector = Field(description="The direction of the image's x axis, perpendicular to probe_axis.")
    image_mirrored: bool = Field(description="Whether the image is mirrored, as seen along the probe.")

    @model_validator(mode="after")
    def _check_image_axes(self) -> "ProbeMount":
        if np.linalg.norm(np.cross(self.forward, normalize_vectors(np.array(self.image_right)))) < 0.9998:
            raise ValueError(
                f"'probe_axis' {self.probe_axis} and 'image_right' {self.image_right} must be non-zero, "
                "and perpendicular within 1 degree"
            )
        return self

    @property
    def axes(self) -> Array:
        """A (3, 3) array whose rows are the image's x axis (right), its y axis (down) and the viewing direction."""
        return _compute_image_axes(tuple(self.probe_axis), tuple(self.image_right), self.image_mirrored)

    def compute_tissue_normal(self, tilt_deg: Array) -> Array:
        """Return the inward unit normal, in the platform frame, of the tissue plane z = gap + slope . (x, y)."""
        return normalize_vectors(np.append(-np.tan(np.radians(tilt_deg)), 1) @ self.axes)

    def compute_alignment_rotation(self, tilt_deg: Array) -> Array:
        """Return the smallest rotation, as a rotation vector in the platform frame, that cancels `tilt_deg`."""
        slope = np.tan(np.radians(tilt_deg))
        steepness = math.hypot(*slope)
        right, down, _ = self.axes
        axis = (slope[1] * right - slope[0] * down) * (-1 if self.image_mirrored else 1)
        return axis * (math.atan(steepness) / steepness) if steepness else axis


@lru_cache(maxsize=16)  # the controller reads the axes several times in each cycle
def _compute_image_axes(probe_axis: Vector, image_right: Vector, is_mirrored: bool) -> Array:
    forward = normalize_vectors(np.array(probe_axis, float))
    down = normalize_vectors(np.cross(forward, image_right))
    axes = np.array([np.cross(down, forward), -down if is_mirrored else down, forward])
    axes.flags.writeable = False
    return axes


def make_pose_about_tip(rotation: Array, tip_on_platform: Array, tip_in_base: Array) -> Array:
    """Return the `base_from_platform` with the (3, 3) `rotation` that puts the tip at `tip_in_base`: t = tip - R p."""
    pose = np.eye(4)
    pose[:3, :3] = rotation
    pose[:3, 3] = tip_in_base - rotation @ tip_on_platform
    return pose
