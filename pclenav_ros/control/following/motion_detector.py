"""Detects tissue motion: a shift or a change of blur that the probe's own motion does not explain."""

import math
from collections import deque
from dataclasses import dataclass

from pclenav_ros.control.rig_response import RigResponse
from pclenav_ros.geometry.transforms import Array, compute_rotation_angle, transform_points
from pclenav_ros.microscopy.site_reference import SiteComparison, SiteReference
from pclenav_ros.robot.probe_geometry import ProbeMount

_WINDOW_S = 2.0
_CONFIRMING_FRAME_COUNT = 2
_SITE_RADIUS = 0.03  # radii of the field; a longer lateral move of the probe starts another site
_MIN_CORRELATION = 0.5
_MIN_CORRELATION_LOSS = 0.5  # of the logarithm
_MIN_SHIFT = 0.005  # radii of the field; on faint tissue the bundle's fixed pattern hides most of a shift
_TIP_ERROR_UM = 60.0  # a rotation about a tip that is wrong by this much shifts the image
_MAX_TILT_RAD = 0.15  # an axial move of a probe that is tilted by this much may shift it too
_MIN_BLUR_CHANGE = 0.04
_BLUR_SIGNIFICANCE = 1.5  # standard deviations
# Over one depth of focus. The blur can also fall, as on tissue with less detail than the bundle's fixed pattern.
_MAX_BLUR_SLOPE = 1.2
_ROTATION_LEVER = 0.25  # radii; a rotation changes the blur at most as much as the gap at this distance from the center


@dataclass(frozen=True, eq=False)
class _Sample:
    time_s: float
    fov_image: Array
    pose: Array
    tip_um: Array  # toward the image's right, its bottom and the tissue, from the reference's pose
    comparison: SiteComparison


class MotionDetector:
    def __init__(self, mount: ProbeMount, response: RigResponse, threshold_factor: float = 1.0) -> None:
        self._threshold_factor = threshold_factor
        self._mount = mount
        self._response = response
        self._reference: tuple[SiteReference, Array] | None = None  # with the pose of its exposure
        self._samples: deque[_Sample] = deque()
        self._moving_frame_count = 0

    @property
    def is_moving(self) -> bool:
        return self._moving_frame_count >= _CONFIRMING_FRAME_COUNT

    def get_sharpest_images(self, count: int) -> list[tuple[Array, Array, float]]:
        """Return the sharpest recent images in the order of their exposure, each with its pose and time."""
        samples = sorted(
            self._samples, key=lambda sample: sample.comparison.blur - math.log(sample.comparison.correlation)
        )
        samples = sorted(samples[:count], key=lambda sample: sample.time_s)
        return [(sample.fov_image, sample.pose, sample.time_s) for sample in samples]

    def on_image(self, fov_image: Array, pose: Array, time_s: float) -> None:
        """`pose` and `time_s` are those of the exposure."""
        if self._reference is None or math.hypot(*self._locate_tip(pose)[:2]) > _SITE_RADIUS * self._response.radius_um:
            self._reference = SiteReference(fov_image), pose
            self._samples.clear()
            self._moving_frame_count = 0
            return
        comparison = self._reference[0].compare_image(fov_image)
        sample = _Sample(time_s, fov_image, pose, self._locate_tip(pose), comparison)
        unexplained_count = sum(self._is_change_unexplained(earlier, sample) for earlier in self._samples)
        self._moving_frame_count = self._moving_frame_count + 1 if unexplained_count >= _CONFIRMING_FRAME_COUNT else 0
        if comparison.correlation >= _MIN_CORRELATION:
            self._samples.append(sample)
            while self._samples[0].time_s < time_s - _WINDOW_S:
                self._samples.popleft()
        elif not self._samples or time_s - self._samples[-1].time_s > _WINDOW_S:
            self._reference = None

    def _locate_tip(self, pose: Array) -> Array:
        assert self._reference is not None
        reference_pose = self._reference[1]
        tip_m = self._mount.tip_m
        displacement_m = transform_points(pose, tip_m) - transform_points(reference_pose, tip_m)
        return self._mount.axes @ (displacement_m @ pose[:3, :3]) * 1e6

    def _is_change_unexplained(self, earlier: _Sample, later: _Sample) -> bool:
        radius_um = self._response.radius_um
        rotation_rad = compute_rotation_angle(earlier.pose, later.pose)
        tip_change_um = later.tip_um - earlier.tip_um
        lever_um = _ROTATION_LEVER * radius_um * rotation_rad
        explained_change = _MAX_BLUR_SLOPE * (lever_um + abs(tip_change_um[2])) / self._response.depth_of_focus_um
        if later.comparison.correlation < _MIN_CORRELATION:  # its shift and its blur are unreliable
            correlation_loss = math.log(earlier.comparison.correlation / later.comparison.correlation)
            return correlation_loss > explained_change + self._threshold_factor * _MIN_CORRELATION_LOSS
        shift_um = (later.comparison.shift - earlier.comparison.shift) * radius_um
        explained_um = _TIP_ERROR_UM * rotation_rad + _MAX_TILT_RAD * abs(tip_change_um[2])
        if math.dist(shift_um, tip_change_um[:2]) > self._threshold_factor * _MIN_SHIFT * radius_um + explained_um:
            return True
        stddev = math.hypot(earlier.comparison.blur_stddev, later.comparison.blur_stddev)
        margin = self._threshold_factor * max(_MIN_BLUR_CHANGE, _BLUR_SIGNIFICANCE * stddev)
        return abs(later.comparison.blur - earlier.comparison.blur) > explained_change + margin
