"""Acceptance rate and bound coverage under errors beyond the random ones, added to simulated trials."""

from collections.abc import Callable
from functools import partial

import numpy as np
from numpy.random import Generator
from scipy.spatial.transform import Rotation

from pclenav_ros.anatomy.face import FaceModel
from pclenav_ros.anatomy.landmarks import stack_points
from pclenav_ros.geometry.transforms import Array, make_transform, normalize_vectors, transform_points
from pclenav_ros.registration.capture import Capture
from pclenav_ros.registration.case import Case
from pclenav_ros.registration.pipeline import register
from pclenav_ros.sim.patient.pointer_errors import TRACE_PATTERNS, PointerErrorConfig
from pclenav_ros.sim.patient.trials import RegistrationTrial

# Maps the (N, 3) points, in acquisition order and in image coordinates, to the same points with the error.
type Perturbation = Callable[[Array, FaceModel, Generator], Array]


def _add_swelling(points: Array, face: FaceModel, rng: Generator) -> Array:
    distances_mm = np.linalg.norm(points - rng.choice(points), axis=1, keepdims=True)
    return points + 2.5 * np.exp(-0.5 * (distances_mm / 15) ** 2) * face.skin.find_closest_points(points).normals


def _add_sag(points: Array, face: FaceModel, rng: Generator) -> Array:
    left_mm, up_mm, _ = face.axes @ (points - face.origin).T
    weights = np.clip((left_mm / 80) ** 2 + np.clip(-up_mm / 50, 0, None), 0, 1)
    return points - 2 * weights[:, None] * normalize_vectors(face.axes[2] + face.axes[1] / 2)


def _add_tip_drift(points: Array, face: FaceModel, rng: Generator) -> Array:
    return points + np.linspace(0, 1.5, len(points))[:, None] * normalize_vectors(rng.standard_normal(3))


def _add_scale_error(points: Array, face: FaceModel, rng: Generator) -> Array:
    return points + rng.choice([-0.05, 0.05]) * (points - points.mean(0))


def _add_head_motion(points: Array, face: FaceModel, rng: Generator, magnitude_mm: float) -> Array:
    """Displace the points before a random index, since the head's final pose is the ground truth."""
    axis, direction = normalize_vectors(rng.standard_normal((2, 3)))
    motion = make_transform(Rotation.from_rotvec(axis * magnitude_mm / 150), 0.8 * magnitude_mm * direction)
    center = face.origin - 80 * face.axes[2]
    is_before_motion = np.arange(len(points)) < rng.uniform(0.25, 0.75) * len(points)
    return np.where(is_before_motion[:, None], transform_points(motion, points - center) + center, points)


PERTURBATIONS: dict[str, Perturbation] = {
    "none": lambda points, face, rng: points,
    "swelling of 2.5 mm": _add_swelling,
    "sag of up to 2 mm": _add_sag,
    "tip drifts 1.5 mm": _add_tip_drift,
    "scale off by 5 %": _add_scale_error,
    "head moves 3 mm": partial(_add_head_motion, magnitude_mm=3),
    "head moves 10 mm": partial(_add_head_motion, magnitude_mm=10),
}


def run_unmodeled_error_benchmark(
    case: Case, errors: PointerErrorConfig, repeat_count: int, seed: int
) -> dict[str, dict[str, float]]:
    """Return, for each error, the fraction of trials accepted, and their TRE and bound coverage."""
    rng = np.random.default_rng([seed, 2])
    targets = stack_points(case.targets)
    trials = [RegistrationTrial(case.face, errors, name, rng) for name in TRACE_PATTERNS for _ in range(repeat_count)]
    metrics = {}
    for name, perturb_points in PERTURBATIONS.items():
        tres_mm = []
        bounds_mm = []
        for trial in trials:
            measured = np.vstack([stack_points(trial.capture.landmarks), trial.capture.trace])
            points = perturb_points(transform_points(trial.image_from_patient, measured), case.face, rng)
            landmarks, trace = np.split(points, [len(case.landmarks)])
            result = register(case, Capture(dict(zip(case.landmarks, landmarks, strict=True)), trace))
            if result.accepted and result.image_from_patient is not None:
                tres_mm.append(np.linalg.norm(transform_points(result.image_from_patient, targets) - targets, axis=1))
                bounds_mm.append(list(result.error_bound_mm.values()))
        ratios = np.reshape(np.divide(tres_mm, bounds_mm), (-1, len(targets)))
        metrics[name] = {
            "accepted": len(tres_mm) / len(trials),
            "tre_mm": float(np.mean(tres_mm)) if tres_mm else np.nan,
            "bound_covers": float(np.mean(ratios <= 1)) if tres_mm else np.nan,
            "accepted_past_twice_the_bound": float(np.sum(ratios.max(1) > 2) / len(trials)),
        }
    return metrics
