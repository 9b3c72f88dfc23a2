"""One simulated registration: a capture and its ground truth."""

import numpy as np
from numpy.random import Generator

from pclenav_ros.anatomy.face import FaceModel
from pclenav_ros.geometry.polylines import resample_polyline, subsample_points
from pclenav_ros.geometry.transforms import Array, invert_transform, make_transform, transform_points
from pclenav_ros.registration.capture import Capture
from pclenav_ros.sim.patient.pointer_errors import PointerErrorConfig, PointerErrorModel
from pclenav_ros.sim.patient.tracker import sample_rotation

_DEFAULT_POINT_COUNT = 215  # the mean trace length of Lee, Choi and Mun (2024)


class RegistrationTrial:
    """`capture` is in the patient frame, and `image_from_patient` is the true transform."""

    def __init__(
        self,
        face: FaceModel,
        errors: PointerErrorConfig,
        pattern_name: str,
        rng: Generator,
        point_count: int = _DEFAULT_POINT_COUNT,
    ) -> None:
        self._pointer = PointerErrorModel(face, errors, rng)
        self._jitter_mm = errors.jitter_mm
        self._rng = rng
        self.image_from_patient = make_transform(sample_rotation(rng), rng.uniform(-200, 200, 3))
        landmarks = {name: self._track_points(point) for name, point in self._pointer.measure_landmarks().items()}
        trace = subsample_points(np.vstack(self._pointer.trace_pattern(pattern_name)), point_count)
        self.capture = Capture(landmarks, self._track_points(trace))

    def make_extended_capture(self, path: Array, point_count: int) -> Capture:
        """Return the capture with `point_count` more points along `path`, which is in image coordinates."""
        return Capture(self.capture.landmarks, np.vstack([self.capture.trace, self.measure_stroke(path, point_count)]))

    def measure_stroke(self, path: Array, point_count: int) -> Array:
        """Return `point_count` points in the patient frame along `path`, which is in image coordinates."""
        stroke = subsample_points(self._pointer.trace_path(resample_polyline(path, spacing=1.0)), point_count)
        return self._track_points(stroke)

    def compute_tre_mm(self, image_from_patient: Array, targets: Array) -> Array:
        """Return the target registration error of an estimated transform at each of the (N, 3) `targets`."""
        error_transform = image_from_patient @ invert_transform(self.image_from_patient)
        return np.linalg.norm(transform_points(error_transform, targets) - targets, axis=1)

    def _track_points(self, points: Array) -> Array:
        """Add tracker jitter to `points` in image coordinates, and return them in the patient frame."""
        noisy_points = points + self._rng.normal(0, self._jitter_mm, points.shape)
        return transform_points(invert_transform(self.image_from_patient), noisy_points)
