"""The errors of a hand-held pointer on a face that has deformed since the scan, in image coordinates (mm)."""

from dataclasses import dataclass

import numpy as np
from numpy.random import Generator
from scipy.signal import lfilter

from pclenav_ros.anatomy.face import REGION_POLYLINES, FaceModel
from pclenav_ros.anatomy.landmarks import PointsByName, stack_points
from pclenav_ros.geometry.transforms import Array, normalize_vectors
from pclenav_ros.geometry.units import MM_PER_M

_FOREHEAD = ("lower forehead", "upper forehead")
_ORBITS = ("left orbit", "right orbit")
# The regions of the five trace patterns of Lee, Choi and Mun (2024).
TRACE_PATTERNS = {
    "forehead_nose": (*_FOREHEAD, "nose"),
    "entire_face": (*_FOREHEAD, "nose", *_ORBITS, "left cheek", "right cheek"),
    "borderline": ("left temple", "right temple"),
    "forehead": _FOREHEAD,
    "above_lip": (*_FOREHEAD, "nose", *_ORBITS),
}
_FORCE_CORRELATION_LENGTH_MM = 15.0  # in arc length
_DEFORMATION_KERNEL_COUNT = 30
_FREEHAND_SIGMA_MM = 1.5  # of each vertex of a region's polyline


@dataclass(frozen=True)
class PointerErrorConfig:
    localization_range_mm: tuple[float, float]  # minimum and maximum tangential error at a landmark
    indentation_mm: float  # mean depth of the tip below the skin
    deformation_mm: float  # RMS change of the face since the scan
    tip_error_mm: float  # RMS error of the tip calibration
    jitter_mm: float  # of the tracker, on each axis
    lift_offs_per_m: float  # of trace


POINTER_ERROR_PRESETS = {
    "phantom": PointerErrorConfig(
        (1, 5), indentation_mm=0.25, deformation_mm=0.25, tip_error_mm=0.3, jitter_mm=0.15, lift_offs_per_m=2
    ),
    "patient": PointerErrorConfig(
        (1, 8), indentation_mm=0.7, deformation_mm=0.55, tip_error_mm=0.4, jitter_mm=0.2, lift_offs_per_m=4
    ),
}


class PointerErrorModel:
    """Simulates measured tip positions, without the tracker's jitter. One instance is one patient and calibration."""

    def __init__(self, face: FaceModel, config: PointerErrorConfig, rng: Generator) -> None:
        self._face = face
        self._config = config
        self._rng = rng
        self._tip_error_mm = rng.normal(0, config.tip_error_mm / np.sqrt(3), 3)
        frontal_points = face.origin + rng.uniform(-80, 80, (_DEFORMATION_KERNEL_COUNT, 2)) @ face.axes[:2]
        self._kernel_centers = face.skin.find_closest_points(frontal_points).positions
        self._kernel_widths_mm = rng.uniform(15, 45, _DEFORMATION_KERNEL_COUNT)
        self._kernel_heights_mm = rng.standard_normal(_DEFORMATION_KERNEL_COUNT)
        unscaled_rms_mm = np.sqrt(np.mean(self._compute_deformation_mm(self._kernel_centers) ** 2))
        self._kernel_heights_mm *= config.deformation_mm / unscaled_rms_mm

    def measure_landmarks(self) -> PointsByName:
        positions = self.measure_points(stack_points(self._face.landmarks), self._config.localization_range_mm)
        return dict(zip(self._face.landmarks, positions, strict=True))

    def measure_points(self, positions: Array, localization_range_mm: tuple[float, float]) -> Array:
        """Return measurements of the (N, 3) `positions`, with tangential errors in `localization_range_mm`."""
        count = len(positions)
        closest = self._face.skin.find_closest_points(positions)
        tangents = normalize_vectors(np.cross(closest.normals, self._rng.standard_normal((count, 3))))
        contact_points = closest.positions + tangents * self._rng.uniform(*localization_range_mm, (count, 1))
        return self._apply_contact_errors(contact_points, self._rng.standard_normal(count), 0.0)

    def trace_pattern(self, pattern_name: str) -> list[Array]:
        """Return a freehand stroke for each region of a pattern; without standard landmarks, around each landmark."""
        if not self._face.has_standard_landmarks:
            return [self.trace_path(stroke) for stroke in self._face.regions.values()]
        strokes = []
        for region in TRACE_PATTERNS[pattern_name]:
            if region in self._face.regions:
                vertices = np.array(REGION_POLYLINES[region])
                vertices = vertices + self._rng.normal(0, _FREEHAND_SIGMA_MM, vertices.shape)
                strokes.append(self.trace_path(self._face.project_polyline(vertices)))
        return strokes

    def trace_path(self, path: Array) -> Array:
        """Return measurements along the (N, 3) `path` on the skin, whose points are 1 mm apart."""
        rng = self._rng
        count = len(path)
        decay = np.exp(-1 / _FORCE_CORRELATION_LENGTH_MM)  # of a first-order autoregressive process
        forces = lfilter([np.sqrt(1 - decay**2)], [1, -decay], rng.standard_normal(count), zi=[rng.standard_normal()])[
            0
        ]
        lift_offs_mm = np.zeros(count)
        for _ in range(rng.poisson(self._config.lift_offs_per_m * count / MM_PER_M)):
            relative_offsets = (np.arange(count) - rng.uniform(0, count)) / rng.uniform(4, 12)
            lift_offs_mm += rng.uniform(1, 7) * (1 - relative_offsets**2).clip(0)
        return self._apply_contact_errors(path, forces, lift_offs_mm)

    def _apply_contact_errors(self, points: Array, forces: Array, lift_offs_mm: Array | float) -> Array:
        """Add deformation, indentation, lift-off and the tip error. `forces` are standard normal values."""
        closest = self._face.skin.find_closest_points(points)
        indentations_mm = self._config.indentation_mm * np.exp(0.4 * forces - 0.08)  # log-normal with that mean
        offsets_mm = self._compute_deformation_mm(closest.positions) - indentations_mm + lift_offs_mm
        return closest.positions + offsets_mm[:, None] * closest.normals + self._tip_error_mm

    def _compute_deformation_mm(self, positions: Array) -> Array:
        distances_mm = np.linalg.norm(positions[:, None] - self._kernel_centers, axis=2)
        return np.exp(-((distances_mm / self._kernel_widths_mm) ** 2)) @ self._kernel_heights_mm
