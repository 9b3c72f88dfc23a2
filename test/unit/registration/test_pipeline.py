from dataclasses import replace

import numpy as np
import pytest

from pclenav_ros.anatomy.landmarks import stack_points
from pclenav_ros.bench.registration_accuracy import run_registration_benchmark
from pclenav_ros.bench.unmodeled_errors import PERTURBATIONS
from pclenav_ros.geometry.transforms import (
    invert_transform,
    transform_points,
)
from pclenav_ros.registration.capture import Capture
from pclenav_ros.registration.pipeline import register
from pclenav_ros.registration.skin_uncertainty import ScanProperties
from pclenav_ros.sim.patient.pointer_errors import POINTER_ERROR_PRESETS, TRACE_PATTERNS
from pclenav_ros.sim.patient.trials import RegistrationTrial


@pytest.fixture
def trial(case, rng):
    return RegistrationTrial(case.face, POINTER_ERROR_PRESETS["phantom"], "entire_face", rng)


def test_register_valid_capture_runs_three_stages_and_meets_bound(case, trial):
    result = register(case, trial.capture)
    assert result.accepted
    assert [stage.name for stage in result.stages] == ["svd", "network", "icp"]
    assert result.stages[2].surface_mean_mm < result.stages[1].surface_mean_mm <= result.stages[0].surface_mean_mm
    assert np.allclose(result.image_from_patient @ invert_transform(result.image_from_patient), np.eye(4), atol=1e-9)
    tres_mm = trial.compute_tre_mm(result.image_from_patient, stack_points(case.targets))
    assert np.all(tres_mm < list(result.error_bound_mm.values()))


def test_register_with_reversed_landmark_order_gives_same_transform(case, trial):
    reordered = Capture(dict(reversed(trial.capture.landmarks.items())), trial.capture.trace)
    assert np.array_equal(
        register(case, reordered).image_from_patient, register(case, trial.capture).image_from_patient
    )


def test_register_with_three_of_four_landmarks_is_accepted(case, trial):
    landmarks = {name: position for name, position in trial.capture.landmarks.items() if name != "nose_tip"}
    result = register(case, Capture(landmarks, trial.capture.trace))
    assert result.accepted
    assert trial.compute_tre_mm(result.image_from_patient, stack_points(case.targets)).max() < 1.5


def test_register_with_dense_trace_or_stationary_tip_gives_similar_bound(case, rng):
    trial = RegistrationTrial(case.face, POINTER_ERROR_PRESETS["patient"], "above_lip", rng, point_count=20_000)
    dense = trial.capture.trace
    stationary = np.vstack([dense[::90], dense[-1] + rng.normal(0, 0.1, (20_000, 3))])
    results = [register(case, Capture(trial.capture.landmarks, trace)) for trace in (dense[::90], dense, stationary)]
    sparse_mm, dense_mm, stationary_mm = (np.mean(list(result.error_bound_mm.values())) for result in results)
    assert all(result.accepted for result in results)
    assert 0.75 < dense_mm / sparse_mm < 1.5
    assert 0.75 < stationary_mm / sparse_mm < 1.5


@pytest.mark.slow
@pytest.mark.parametrize(("preset_name", "max_tre_ratio"), [("phantom", 0.95), ("patient", 0.8)])
def test_register_in_monte_carlo_has_lower_tre_than_open3d_and_valid_bound(case, preset_name, max_tre_ratio):
    records = run_registration_benchmark(case, POINTER_ERROR_PRESETS[preset_name], repeat_count=12, seed=11)
    records_by_method = {record["method"]: record for record in records}
    pclenav = records_by_method["pclenav"]
    baseline = records_by_method["Open3D robust point-to-plane"]
    assert pclenav["tre_mm"]["overall"] < max_tre_ratio * baseline["tre_mm"]["overall"]
    assert pclenav["bound_covers"] > 0.93
    assert pclenav["mean_bound_mm"] < 2.5 * pclenav["tre_mm"]["overall"]
    assert pclenav["significance"]["overall"]["anova"] < 0.01


@pytest.mark.parametrize("error_name", ["sag of up to 2 mm", "tip drifts 1.5 mm", "swelling of 2.5 mm"])
def test_register_with_systematic_error_has_bound_that_covers_90_percent(case, rng, error_name):
    targets = stack_points(case.targets)
    is_covered = []
    for pattern_name in 10 * [*TRACE_PATTERNS]:
        trial = RegistrationTrial(case.face, POINTER_ERROR_PRESETS["patient"], pattern_name, rng)
        points = np.vstack([*trial.capture.landmarks.values(), trial.capture.trace])
        points = PERTURBATIONS[error_name](transform_points(trial.image_from_patient, points), case.face, rng)
        result = register(case, Capture(dict(zip(case.landmarks, points[:4], strict=True)), points[4:]))
        tres_mm = np.linalg.norm(transform_points(result.image_from_patient, targets) - targets, axis=1)
        is_covered.append(tres_mm <= list(result.error_bound_mm.values()))
    assert np.mean(is_covered) >= 0.9


def test_register_bound_grows_with_voxel_size_and_for_mr(case, trial):
    scans = [("CT", 0.5), ("CT", 3), ("MR", 3)]
    properties = [ScanProperties(modality=modality, voxel_size_mm=(0.5, 0.5, size)) for modality, size in scans]
    results = [register(replace(case, scan_properties=scan), trial.capture) for scan in (None, *properties)]
    mesh_mm, fine_mm, coarse_mm, mr_mm = (max(result.error_bound_mm.values()) for result in results)
    assert mesh_mm == fine_mm < coarse_mm < mr_mm


@pytest.mark.parametrize("output_bias", [8.0, np.nan])
def test_register_with_invalid_network_prediction_uses_point_based_fit(case, trial, output_bias):
    weights = {**case.refiner.weights, "weights/output.bias": np.full(7, output_bias)}
    result = register(replace(case, refiner=replace(case.refiner, weights=weights)), trial.capture)
    assert result.accepted
    assert np.allclose(result.stages[1].image_from_patient, result.stages[0].image_from_patient)
