"""The input of ICP, and its linearization at a pose. Lengths are in millimeters."""

from dataclasses import dataclass, replace

import numpy as np

from pclenav_ros.anatomy.landmarks import MAX_COORDINATE_MM
from pclenav_ros.anatomy.surface import SkinSurface
from pclenav_ros.geometry.polylines import compute_arc_lengths, subsample_points
from pclenav_ros.geometry.transforms import Array, transform_points
from pclenav_ros.geometry.uncertainty import compute_distance_jacobian, compute_motion_jacobian
from pclenav_ros.registration.error_model import LANDMARK_SIGMA_MM, LIFT_OFF_ARC_LENGTH_MM
from pclenav_ros.registration.least_squares import LinearSystem
from pclenav_ros.registration.plane_grid import get_plane_grid, project_onto_skin
from pclenav_ros.registration.skin_uncertainty import SkinError

MAX_TRACE_RANGE_MM = 400.0  # from the landmarks' centroid; a more distant point cannot be on the head

_MAX_FIT_POINTS = 250  # denser points have correlated errors, so they would add time and no information
_VOXEL_SIZE_MM = 1.5
_LANDMARK_DEGREES_OF_FREEDOM = 12.0  # of the Student t distribution of a landmark's tangential error
_LANDMARK_EXPONENT = _LANDMARK_DEGREES_OF_FREEDOM + 2
_NO_SKIN_ERROR = SkinError()


@dataclass(frozen=True)
class IcpProblem:
    skin: SkinSurface
    planned: Array  # (L, 3) landmarks in image coordinates
    points: Array  # (L + N, 3) in the patient frame: the measured landmarks, then the trace
    arc_lengths: Array  # (L + N,) of the pointer's path up to each point
    skin_error: SkinError = _NO_SKIN_ERROR
    fiducial_sigma_mm: float | None = None  # stated, on all three axes; None for landmarks on the skin

    @classmethod
    def from_points(cls, skin: SkinSurface, planned: Array, measured: Array, trace: Array) -> "IcpProblem":
        """Build the problem for corresponding landmarks and a raw trace, which is filtered and downsampled."""
        trace = downsample_trace(trace[find_points_in_range(measured, trace)])
        landmark_arc_lengths = LIFT_OFF_ARC_LENGTH_MM * np.arange(-len(measured), 0)
        arc_lengths = np.concatenate([landmark_arc_lengths, compute_arc_lengths(trace)])
        return cls(skin, planned, np.concatenate([measured, trace]), arc_lengths)

    @property
    def trace(self) -> Array:
        return self.points[len(self.planned) :]

    def select_trace_points(self, trace_indices: Array) -> "IcpProblem":
        """Return the problem with all landmarks, and only these points of the trace."""
        indices = np.concatenate([np.arange(len(self.planned)), len(self.planned) + trace_indices])
        return replace(self, points=self.points[indices], arc_lengths=self.arc_lengths[indices])

    def replace_points(self, measured: Array, trace: Array) -> "IcpProblem":
        """Return the problem with other positions for the same landmarks and trace points."""
        return replace(self, points=np.concatenate([measured, trace]))

    def compute_pose_distance_mm(self, first_pose: Array, second_pose: Array) -> float:
        """Return the largest distance between the positions that the two poses give to any point."""
        differences = transform_points(first_pose, self.points) - transform_points(second_pose, self.points)
        return float(np.linalg.norm(differences, axis=1).max())


def find_points_in_range(measured_landmarks: Array, trace: Array) -> Array:
    """Return the mask of trace points within MAX_TRACE_RANGE_MM of the landmarks."""
    offsets = trace - measured_landmarks.sum(0) / len(measured_landmarks)
    return np.einsum("ij,ij->i", offsets, offsets) < MAX_TRACE_RANGE_MM**2


def downsample_trace(trace: Array) -> Array:
    """Keep the first point in each voxel, so that a stationary tip adds no weight, and at most _MAX_FIT_POINTS."""
    voxels = np.floor((trace - trace[:1]) / _VOXEL_SIZE_MM).astype(np.int64)
    first_indices = np.sort(np.unique(voxels @ np.array([1, 2**20, 2**40]), return_index=True)[1])
    points = trace[first_indices]
    return subsample_points(points, _MAX_FIT_POINTS) if len(points) > _MAX_FIT_POINTS else points


class LinearizedProblem:
    """The residuals at one pose, and their derivatives by a step: a rotation vector about `center`, a translation.

    Every point has a residual along the skin's normal. Each landmark also has a robustly weighted tangential one.
    Unless `is_exact`, the skin is approximated by its PlaneGrid, whose queries are several times faster.
    """

    def __init__(self, problem: IcpProblem, pose: Array, is_exact: bool = False) -> None:
        positions = transform_points(pose, problem.points)
        if not np.abs(positions).max() < MAX_COORDINATE_MM:
            raise np.linalg.LinAlgError(f"ICP diverged: a coordinate exceeds {MAX_COORDINATE_MM:g} mm")
        if is_exact:
            self.closest = project_onto_skin(problem.skin, positions)
        else:
            self.closest = get_plane_grid(problem.skin).find_closest_points(positions)
        self.center = np.ones(len(positions)) @ positions / len(positions)
        self._lever_arms = positions - self.center
        self.jacobian = compute_distance_jacobian(self._lever_arms, self.closest.normals)

        count = len(problem.planned)
        errors = positions[:count] - problem.planned
        jacobian = compute_motion_jacobian(self._lever_arms[:count])
        if not problem.fiducial_sigma_mm:
            normals = self.closest.normals[:count]
            errors -= normals * np.einsum("ij,ij->i", errors, normals)[:, None]
            jacobian -= normals[:, :, None] * self.jacobian[:count, None]
        variance = (problem.fiducial_sigma_mm or LANDMARK_SIGMA_MM) ** 2
        self._weights = _LANDMARK_EXPONENT / (
            _LANDMARK_DEGREES_OF_FREEDOM * variance + np.einsum("ij,ij->i", errors, errors)
        )
        weighted_jacobian = (jacobian * self._weights[:, None, None]).reshape(-1, 6).T
        self._landmark_information = weighted_jacobian @ jacobian.reshape(-1, 6)
        self._landmark_gradient = weighted_jacobian @ errors.ravel()

    @property
    def landmark_deviance(self) -> float:
        return -_LANDMARK_EXPONENT * float(np.log(self._weights).sum())

    def make_system(self, indentation_mm: float) -> LinearSystem:
        """Return the signed distances' residuals for a mean `indentation_mm`, with the landmarks as the prior."""
        residuals = self.closest.signed_distances + indentation_mm
        return LinearSystem(self.jacobian, residuals, self._landmark_information, self._landmark_gradient)

    def compute_max_displacement_mm(self, step: Array) -> float:
        x, y, z = step[:3].tolist()
        displacements = self._lever_arms @ np.array([[0, z, -y], [-z, 0, x], [y, -x, 0]]) + step[3:]
        return float(np.einsum("ij,ij->i", displacements, displacements).max()) ** 0.5
