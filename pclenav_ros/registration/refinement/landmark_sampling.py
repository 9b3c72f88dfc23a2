"""The refinement network's data set: landmarks with localization errors (Lee, Choi and Mun 2024, section 2)."""

from dataclasses import dataclass

import numpy as np
from numpy.random import Generator

from pclenav_ros.anatomy.surface import SkinSurface
from pclenav_ros.geometry.transforms import Array, fit_rigid_transform, normalize_vectors, transform_points_batch

REGION_RADIUS_MM = 10.0  # real localization errors are 1 to 5 mm; the paper uses this wider range
_RING_COUNT = 5
_CANDIDATE_COUNT = 20_000  # for each landmark, before those outside its region are dropped
_MEAN_INDENTATION_MM = 0.5
_INDENTATION_SIGMA_MM = 0.6


@dataclass(frozen=True)
class SimulatedLandmarks:
    fitted: Array  # (K, N, 3) after the point-based fit: the network's input
    true_from_fitted: Array  # (K, 4, 4), the inverse of that fit: the label

    def __getitem__(self, indices: Array) -> "SimulatedLandmarks":
        return SimulatedLandmarks(self.fitted[indices], self.true_from_fitted[indices])


class LandmarkSampler:
    """Samples the skin within `radius_mm` of each of the (N, 3) planned landmarks."""

    def __init__(
        self,
        skin: SkinSurface,
        landmarks: Array,
        rng: Generator,
        radius_mm: float = REGION_RADIUS_MM,
        candidate_count: int = _CANDIDATE_COUNT,
    ) -> None:
        self._landmarks = landmarks
        self._regions = []  # for each landmark: its candidates' positions, normals and probabilities
        centers = skin.find_closest_points(landmarks)
        for center, normal in zip(centers.positions, centers.normals, strict=True):
            tangents = normalize_vectors(np.cross(normal, rng.standard_normal((candidate_count, 3))))
            radii_mm = rng.uniform(0, 1.2 * radius_mm, (candidate_count, 1))
            candidates = skin.find_closest_points(center + tangents * radii_mm)
            distances_mm = np.linalg.norm(candidates.positions - center, axis=1)
            ring_indices = (distances_mm * _RING_COUNT // radius_mm).astype(int)
            is_inside = ring_indices < _RING_COUNT
            # The paper's hierarchical sampling: all rings are equally probable, regardless of their areas.
            weights = 1 / np.bincount(ring_indices)[ring_indices[is_inside]]
            probabilities = weights / weights.sum()
            self._regions.append((candidates.positions[is_inside], candidates.normals[is_inside], probabilities))

    def sample_reference_points(self, count_per_landmark: int) -> Array:
        """Return the network's reference cloud, by farthest-point sampling of each region."""
        points = []
        for landmark, (positions, _, _) in zip(self._landmarks, self._regions, strict=True):
            distances_mm = np.full(len(positions), np.inf)
            point = positions[np.argmin(np.linalg.norm(positions - landmark, axis=1))]
            for _ in range(count_per_landmark):
                points.append(point)
                distances_mm = np.minimum(distances_mm, np.linalg.norm(positions - point, axis=1))
                point = positions[np.argmax(distances_mm)]
        return np.array(points)

    def sample_landmarks(self, set_count: int, rng: Generator) -> SimulatedLandmarks:
        """Return `set_count` sets. Each point is a candidate, displaced along the normal by indentation or swelling."""
        samples = []
        for positions, normals, probabilities in self._regions:
            indices = rng.choice(len(positions), set_count, p=probabilities)
            offsets_mm = rng.normal(-_MEAN_INDENTATION_MM, _INDENTATION_SIGMA_MM, (set_count, 1))
            samples.append(positions[indices] + normals[indices] * offsets_mm)
        true_positions = np.stack(samples, axis=1)
        fitted_from_true = fit_rigid_transform(true_positions, self._landmarks)
        fitted_positions = transform_points_batch(fitted_from_true, true_positions)
        return SimulatedLandmarks(fitted_positions, np.linalg.inv(fitted_from_true))


def compute_standardization(vertices: Array) -> Array:
    """Return `standard_from_image`, which aligns the principal axes of `vertices` and scales into the unit sphere."""
    centroid = vertices.mean(0)
    axes = np.linalg.eigh(np.cov(vertices.T))[1].T
    axes[0] *= np.linalg.det(axes)
    transform = np.eye(4)
    transform[:3, :3] = axes / np.linalg.norm(vertices - centroid, axis=1).max()
    transform[:3, 3] = -transform[:3, :3] @ centroid
    return transform
