"""A simulated optical tracker, with a pointer and a reference marker on a head that sways."""

import math

import numpy as np
from numpy.random import Generator
from scipy.spatial.transform import Rotation

from pclenav_ros.anatomy.face import FaceModel
from pclenav_ros.geometry.transforms import (
    Array,
    invert_transform,
    make_rotation_matrix,
    make_transform,
    transform_points,
)

_ROTATION_JITTER_RAD = 3e-4
_HEAD_MOTION_DURATION_S = 2.0


def sample_rotation(rng: Generator) -> Rotation:
    """Return a uniformly distributed rotation."""
    return Rotation.from_quat(rng.standard_normal(4))


class SimulatedTracker:
    """Gives marker poses in the tracker frame, in millimeters. `patient` is the reference marker's frame."""

    def __init__(self, face: FaceModel, tip_mm: Array, jitter_mm: float, rng: Generator) -> None:
        self._tip_mm = tip_mm
        self._jitter_mm = jitter_mm
        self._rng = rng
        left, up, outward = face.axes
        marker_position = face.origin + 90 * up + 30 * outward + rng.uniform(-40, 40) * left
        self.image_from_patient = make_transform(sample_rotation(rng), marker_position)
        self._tracker_from_initial_image = make_transform(
            sample_rotation(rng), rng.uniform(-200, 200, 3) + np.array([0, 0, 1500])
        )
        self._tool_orientation = sample_rotation(rng).as_matrix()
        self._head_center = face.origin - 60 * outward
        self._motion_start_s = math.inf

    def move_head(self, time_s: float) -> None:
        """Start a head motion of 20 mm and 10 degrees at `time_s`. Later calls have no effect."""
        self._motion_start_s = min(self._motion_start_s, time_s)

    def compute_tracker_from_image(self, time_s: float) -> Array:
        """Return the head's true pose."""
        sway = np.sin(time_s * np.array([0.5, 0.7, 0.3]))
        progress = min(1.0, max(0.0, (time_s - self._motion_start_s) / _HEAD_MOTION_DURATION_S))
        rotation = make_rotation_matrix(0.02 * sway + progress * math.radians(10) * np.array([0.6, 0, 0.8]))
        displacement = 3 * sway[::-1] + progress * 20 * np.array([0.8, 0, -0.6])
        translation = displacement + self._head_center - rotation @ self._head_center
        return self._tracker_from_initial_image @ _make_pose(rotation, translation)

    def sample_probe(self, tip_mm: Array, time_s: float) -> tuple[Array, Array]:
        """Return the marker pose of a probe that is fixed to the table, and its tip's true position in the image."""
        tip_in_tracker = transform_points(self._tracker_from_initial_image, self._head_center)
        marker_pose = _make_pose(self._tool_orientation, tip_in_tracker - self._tool_orientation @ tip_mm)
        tip_in_image = transform_points(invert_transform(self.compute_tracker_from_image(time_s)), tip_in_tracker)
        return self.add_jitter(marker_pose), tip_in_image

    def sample_poses(self, tip_in_image: Array, time_s: float) -> tuple[Array, Array]:
        """Return the measured poses of the pointer's marker and of the reference marker."""
        tracker_from_image = self.compute_tracker_from_image(time_s)
        orientation = self._tool_orientation @ make_rotation_matrix(0.3 * np.sin(time_s * np.array([0.9, 1.3, 0.6])))
        tip_in_tracker = transform_points(tracker_from_image, tip_in_image)
        pointer_pose = _make_pose(orientation, tip_in_tracker - orientation @ self._tip_mm)
        return self.add_jitter(pointer_pose), self.add_jitter(tracker_from_image @ self.image_from_patient)

    def add_jitter(self, pose: Array) -> Array:
        rotation_vector = self._rng.normal(0, _ROTATION_JITTER_RAD, 3)
        translation = self._rng.normal(0, self._jitter_mm / np.sqrt(2), 3)
        return pose @ _make_pose(make_rotation_matrix(rotation_vector), translation)


def _make_pose(rotation_matrix: Array, translation: Array) -> Array:
    pose = make_transform(translation=translation)
    pose[:3, :3] = rotation_matrix
    return pose
