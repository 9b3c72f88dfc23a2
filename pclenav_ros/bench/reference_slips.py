"""Verdicts and bounds of the verification when the reference marker slips after the trace, in simulated trials."""

from collections.abc import Iterable

import numpy as np
from numpy.random import Generator

from pclenav_ros.anatomy.landmarks import stack_points
from pclenav_ros.errors import ErrorCode
from pclenav_ros.geometry.transforms import Array, invert_transform, normalize_vectors, transform_points
from pclenav_ros.geometry.uncertainty import compute_motion_transform
from pclenav_ros.registration.case import Case
from pclenav_ros.registration.pipeline import register
from pclenav_ros.registration.result import AcceptanceCriteria, RegistrationResult
from pclenav_ros.registration.verification import suggest_verification_stroke, verify_registration
from pclenav_ros.sim.patient.pointer_errors import TRACE_PATTERNS, PointerErrorConfig
from pclenav_ros.sim.patient.trials import RegistrationTrial

STROKE_POINT_COUNT = 100
_SLIPS = [("none", 0), *((kind, size_mm) for kind in ("shift", "rotation") for size_mm in (3, 5, 10))]
_POST_POSITION_MM = (25.0, 45.0)  # left of and above the face's origin

# An accepted registration, its verification stroke in the patient frame without a slip, and the true transform.
type VerificationTrial = tuple[RegistrationResult, Array, Array]


def run_slip_benchmark(
    case: Case, errors: PointerErrorConfig, repeat_count: int, seed: int
) -> dict[str, dict[str, float]]:
    """Return `evaluate_slips` for the suggested stroke, after each accepted registration of each trace pattern."""
    rng = np.random.default_rng([seed, 3])
    path = suggest_verification_stroke(case.face)
    trials = []
    for pattern_name in [*TRACE_PATTERNS] * repeat_count:
        trial = RegistrationTrial(case.face, errors, pattern_name, rng)
        if (result := register(case, trial.capture)).accepted:
            trials.append((result, trial.measure_stroke(path, STROKE_POINT_COUNT), trial.image_from_patient))
    return evaluate_slips(case, trials, rng)


def evaluate_slips(case: Case, trials: Iterable[VerificationTrial], rng: Generator) -> dict[str, dict[str, float]]:
    """Return, for each kind and size of slip, the fractions of trials with each outcome, and the bound's growth."""
    targets = stack_points(case.targets)
    outcomes: dict[str, list[dict[str, float]]] = {}
    for result, stroke, image_from_patient in trials:
        for kind, size_mm in _SLIPS:
            slip = _sample_slip(case, kind, size_mm, rng)
            patient_from_image = invert_transform(image_from_patient) @ slip
            slipped_stroke = transform_points(patient_from_image @ image_from_patient, stroke)
            verified = verify_registration(case, result, slipped_stroke, AcceptanceCriteria())
            assert verified.image_from_patient is not None
            errors = transform_points(verified.image_from_patient @ patient_from_image, targets) - targets
            bounds_mm = np.array(list(verified.error_bound_mm.values()))
            is_past_twice = bool(np.any(np.linalg.norm(errors, axis=1) > 2 * bounds_mm))
            outcome = {
                "accepted": verified.accepted,
                "check_failed": verified.error is not None and verified.error.code is ErrorCode.CHECK_FAILED,
                "accepted_past_twice_the_bound": verified.accepted and is_past_twice,
                "bound_ratio": bounds_mm.sum() / sum(result.error_bound_mm.values()),
            }
            outcomes.setdefault(f"{kind} of {size_mm} mm" if size_mm else kind, []).append(outcome)
    return {
        name: {key: float(np.mean([row[key] for row in rows])) for key in rows[0]} for name, rows in outcomes.items()
    }


def _sample_slip(case: Case, kind: str, size_mm: float, rng: Generator) -> Array:
    """Return a motion in image coordinates that displaces the targets by `size_mm` on average.

    A rotation is about the marker's post on the forehead: half are about the post's axis, and half tilt it.
    """
    direction = normalize_vectors(rng.standard_normal(3))
    if kind != "rotation":
        return compute_motion_transform(np.r_[0, 0, 0, size_mm * direction], np.zeros(3))
    post = case.skin.find_closest_points((case.face.origin + _POST_POSITION_MM @ case.face.axes[:2])[None])
    axis = direction if rng.random() < 0.5 else rng.choice([-1, 1]) * post.normals[0]
    radius_mm = np.linalg.norm(np.cross(axis, stack_points(case.targets) - post.positions), axis=1).mean()
    return compute_motion_transform(np.r_[axis * size_mm / radius_mm, 0, 0, 0], post.positions[0])
