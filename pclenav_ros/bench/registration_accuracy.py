"""Target registration error (TRE) by the protocol of Lee, Choi and Mun (2024): five trace patterns and 27 targets."""

import time
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import stats

from pclenav_ros.anatomy.face import FaceModel
from pclenav_ros.anatomy.landmarks import stack_points
from pclenav_ros.bench.registration_methods import (
    PCLENAV_NAME,
    POINT_TO_PLANE_NAME,
    POINT_TO_POINT_NAME,
    RegistrationMethod,
    make_registration_methods,
)
from pclenav_ros.geometry.transforms import Array, transform_points
from pclenav_ros.geometry.units import MS_PER_S
from pclenav_ros.progress import ProgressCallback, ignore_progress
from pclenav_ros.registration.case import Case
from pclenav_ros.registration.guidance import GUIDANCE_POINT_COUNT
from pclenav_ros.registration.pipeline import register
from pclenav_ros.sim.patient.pointer_errors import TRACE_PATTERNS, PointerErrorConfig
from pclenav_ros.sim.patient.trials import RegistrationTrial

_TARGET_DEPTHS_MM = (30, 70, 110)
_TARGET_OFFSETS_MM = (-35, 0, 35)
_BASELINE_NAMES = (POINT_TO_POINT_NAME, POINT_TO_PLANE_NAME)


@dataclass(frozen=True)
class _MethodResults:
    tres_mm: Array  # (pattern, repeat, depth, target)
    surface_means_mm: Array  # (trial,)
    durations_s: Array  # (trial,)


def replace_targets_with_grid(case: Case) -> Case:
    """Return `case` with the protocol's targets: a 3 x 3 grid at each of three depths behind the face."""
    grid = [
        (left, up, -depth) for depth in _TARGET_DEPTHS_MM for left in _TARGET_OFFSETS_MM for up in _TARGET_OFFSETS_MM
    ]
    positions = case.face.origin + np.array(grid) @ case.face.axes
    return replace(case, targets={f"grid{index:02}": position for index, position in enumerate(positions)})


def run_registration_benchmark(
    case: Case,
    errors: PointerErrorConfig,
    repeat_count: int,
    seed: int,
    on_progress: ProgressCallback = ignore_progress,
) -> list[dict[str, Any]]:
    """Run every method on the same `repeat_count` trials of each pattern, and return one record for each method."""
    case = replace_targets_with_grid(case)
    rng = np.random.default_rng(seed)
    trials = [RegistrationTrial(case.face, errors, name, rng) for name in TRACE_PATTERNS for _ in range(repeat_count)]
    methods = make_registration_methods(case)
    results = {}
    for index, (name, method) in enumerate(methods.items()):
        on_progress(index / len(methods), name)
        results[name] = _evaluate_method(method, case, trials)
    on_progress(1, "")

    records = {name: _summarize_method(name, method_results) for name, method_results in results.items()}
    registrations = [register(case, trial.capture) for trial in trials]
    tres_mm = results[PCLENAV_NAME].tres_mm
    bounds_mm = np.reshape([list(result.error_bound_mm.values()) for result in registrations], tres_mm.shape)
    records[PCLENAV_NAME] |= {
        "bound_covers": float(np.mean(tres_mm <= bounds_mm)),
        "mean_bound_mm": float(bounds_mm.mean()),
        "accepted": float(np.mean([result.accepted for result in registrations])),
        "significance": _compute_p_values(results),
    }
    return list(records.values())


def _evaluate_method(method: RegistrationMethod, case: Case, trials: list[RegistrationTrial]) -> _MethodResults:
    targets = stack_points(case.targets)
    tres_mm = []
    surface_means_mm = []
    durations_s = []
    for trial in trials:
        start_s = time.perf_counter()
        pose = method(trial.capture)
        durations_s.append(time.perf_counter() - start_s)
        assert pose is not None  # a simulated capture always has its landmarks
        tres_mm.append(trial.compute_tre_mm(pose, targets))
        closest = case.skin.find_closest_points(transform_points(pose, trial.capture.trace))
        surface_means_mm.append(np.abs(closest.signed_distances).mean())
    shape = len(TRACE_PATTERNS), -1, len(_TARGET_DEPTHS_MM), len(_TARGET_OFFSETS_MM) ** 2
    return _MethodResults(np.reshape(tres_mm, shape), np.array(surface_means_mm), np.array(durations_s))


def _group_tres(tres_mm: Array) -> dict[str, Array]:
    """Return each trial's mean TRE: overall, by pattern and by depth."""
    by_pattern = {name: tres_mm[index].mean((1, 2)) for index, name in enumerate(TRACE_PATTERNS)}
    by_depth = {f"depth_{depth}": tres_mm[:, :, index].mean(2).ravel() for index, depth in enumerate(_TARGET_DEPTHS_MM)}
    return {"overall": tres_mm.mean((2, 3)).ravel(), **by_pattern, **by_depth}


def _summarize_method(name: str, results: _MethodResults) -> dict[str, Any]:
    return {
        "method": name,
        "tre_mm": {group: float(values.mean()) for group, values in _group_tres(results.tres_mm).items()},
        "tre_sd_mm": float(results.tres_mm.std()),
        "surface_mm": float(results.surface_means_mm.mean()),
        "median_ms": float(np.median(results.durations_s) * MS_PER_S),
    }


def _compute_p_values(results: dict[str, _MethodResults]) -> dict[str, dict[str, float]]:
    """Return, for each group, the p-value of a one-way ANOVA and of Tukey's test against each baseline.

    The sampling unit is the trial. The paper counts every target, but the 27 of one trial share one pose error.
    """
    groups_by_method = [
        {**_group_tres(results[name].tres_mm), "surface": results[name].surface_means_mm}
        for name in (PCLENAV_NAME, *_BASELINE_NAMES)
    ]
    p_values = {}
    for group in groups_by_method[0]:
        samples = [groups[group] for groups in groups_by_method]
        tukey_p_values = dict(zip(_BASELINE_NAMES, stats.tukey_hsd(*samples).pvalue[0, 1:].tolist(), strict=True))
        p_values[group] = {"anova": float(stats.f_oneway(*samples).pvalue), **tukey_p_values}
    return p_values


def run_guidance_benchmark(case: Case, errors: PointerErrorConfig, trial_count: int, seed: int) -> dict[str, float]:
    """Return the mean TRE of a forehead trace alone, with a guided stroke, and with an equally long random one."""
    case = replace_targets_with_grid(case)
    rng = np.random.default_rng([seed, 1])
    targets = stack_points(case.targets)
    tres_mm = []
    for _ in range(trial_count):
        trial = RegistrationTrial(case.face, errors, "forehead", rng)
        initial = register(case, trial.capture, guidance=True)
        if initial.guidance is None:
            continue
        guided_path = initial.guidance.points
        length_mm = float(np.linalg.norm(np.diff(guided_path, axis=0), axis=1).sum())
        random_path = _sample_random_stroke(case.face, length_mm, rng)
        captures = [trial.make_extended_capture(path, GUIDANCE_POINT_COUNT) for path in (guided_path, random_path)]
        poses = [initial.image_from_patient, *(register(case, capture).image_from_patient for capture in captures)]
        tres_mm.append([trial.compute_tre_mm(pose, targets).mean() for pose in poses if pose is not None])
    names = "forehead_mm", "guided_mm", "random_mm"
    return dict(zip(names, np.mean(tres_mm, axis=0).tolist(), strict=True)) if tres_mm else {}


def _sample_random_stroke(face: FaceModel, length_mm: float, rng: np.random.Generator) -> Array:
    """Return a polyline through random points on the face, truncated to `length_mm`."""
    vertices = rng.uniform((-55, -42), (55, 55), (12, 2))
    return face.project_polyline(vertices)[: round(length_mm)]
