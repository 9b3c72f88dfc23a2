import pytest
from phantom_skin import compute_distances_mm

from pclenav_ros.bench.registration_accuracy import run_guidance_benchmark
from pclenav_ros.registration.pipeline import register
from pclenav_ros.sim.patient.pointer_errors import POINTER_ERROR_PRESETS
from pclenav_ros.sim.patient.trials import RegistrationTrial


def test_guided_stroke_after_forehead_trace_gives_lower_tre_than_random_stroke(case):
    metrics = run_guidance_benchmark(case, POINTER_ERROR_PRESETS["patient"], trial_count=100, seed=11)
    assert metrics["guided_mm"] < metrics["random_mm"] < metrics["forehead_mm"]


def test_guidance_after_forehead_trace_suggests_other_region_and_predicts_bound(case, rng):
    trial = RegistrationTrial(case.face, POINTER_ERROR_PRESETS["patient"], "forehead", rng)
    guidance = register(case, trial.capture, guidance=True).guidance
    assert "forehead" not in guidance.region
    assert compute_distances_mm(case.skin, guidance.points).max() < 0.01
    extended_result = register(case, trial.make_extended_capture(guidance.points, 50))
    assert max(extended_result.error_bound_mm.values()) == pytest.approx(guidance.expected_bound_mm, rel=0.25)
