import pickle
from dataclasses import replace

import numpy as np
import pytest

from pclenav_ros.bench.reference_slips import run_slip_benchmark
from pclenav_ros.errors import ErrorCode
from pclenav_ros.geometry.polylines import compute_arc_lengths
from pclenav_ros.registration.capture import Capture
from pclenav_ros.registration.pipeline import register
from pclenav_ros.registration.result import AcceptanceCriteria
from pclenav_ros.registration.verification import suggest_verification_stroke, verify_registration
from pclenav_ros.sim.patient.pointer_errors import POINTER_ERROR_PRESETS
from pclenav_ros.sim.patient.trials import RegistrationTrial

CRITERIA = AcceptanceCriteria()


@pytest.fixture
def trial(case, rng):
    return RegistrationTrial(case.face, POINTER_ERROR_PRESETS["phantom"], "entire_face", rng)


@pytest.fixture
def result(case, trial):
    return register(case, trial.capture)


@pytest.fixture
def stroke(case, trial):
    return trial.measure_stroke(suggest_verification_stroke(case.face), 100)


def get_bounds_mm(result):
    return np.array(list(result.error_bound_mm.values()))


@pytest.mark.hazard
def test_verification_rejects_slips_and_accepts_sound_registrations(case):
    metrics = run_slip_benchmark(case, POINTER_ERROR_PRESETS["patient"], repeat_count=3, seed=5)
    assert metrics.pop("none")["accepted"] > 0.9
    assert len(metrics) == 6
    assert max(row["accepted_past_twice_the_bound"] for row in metrics.values()) == 0
    assert min(row["check_failed"] for row in metrics.values()) > 0.7


def test_suggested_stroke_takes_under_10_s_at_30_mm_per_s(case):
    assert 150 < compute_arc_lengths(suggest_verification_stroke(case.face))[-1] < 300


def test_register_with_check_rows_equals_later_verification(case, trial, result, stroke):
    later = verify_registration(case, pickle.loads(pickle.dumps(result)), stroke, CRITERIA)
    together = register(case, replace(trial.capture, check=stroke))
    assert together.verification.passed
    assert together.error_bound_mm == later.error_bound_mm
    assert np.array_equal(together.image_from_patient, result.image_from_patient)


def test_verification_with_fewer_points_widens_bound_more(case, result, stroke):
    generous = AcceptanceCriteria(max_bound_mm=20)
    full, sparse = (verify_registration(case, result, points, generous) for points in (stroke, stroke[::12]))
    assert sparse.accepted
    assert np.all(get_bounds_mm(full) >= get_bounds_mm(result))
    assert get_bounds_mm(full).mean() < 1.2 * get_bounds_mm(result).mean() < get_bounds_mm(sparse).mean()


def test_verification_after_failed_one_equals_first_verification(case, result, stroke):
    failed = verify_registration(case, result, stroke + np.array([3, 0, 0]), CRITERIA)
    assert failed.error.code is ErrorCode.CHECK_FAILED
    assert failed.verification.displacement_mm == pytest.approx(3, abs=1.2)
    assert get_bounds_mm(failed).min() > 3
    repeated = verify_registration(case, failed, stroke, CRITERIA)
    assert repeated.accepted
    assert repeated.error_bound_mm == verify_registration(case, result, stroke, CRITERIA).error_bound_mm


@pytest.mark.parametrize(
    ("corrupt_stroke", "code"),
    [
        (lambda stroke: stroke[:0], ErrorCode.CHECK_INSUFFICIENT),
        (lambda stroke: stroke[:1].repeat(200, 0), ErrorCode.CHECK_INSUFFICIENT),
        (lambda stroke: stroke[:15], ErrorCode.CHECK_INSUFFICIENT),
        (lambda stroke: stroke * np.nan, ErrorCode.CHECK_INSUFFICIENT),
        (lambda stroke: stroke + 200, ErrorCode.CHECK_FAILED),
        (lambda stroke: stroke + np.random.default_rng(0).normal(0, 6, stroke.shape), ErrorCode.CHECK_FAILED),
    ],
    ids=["empty", "one point", "short", "NaN", "distant", "off the skin"],
)
def test_verification_with_invalid_stroke_is_rejected(case, result, stroke, corrupt_stroke, code):
    verified = verify_registration(case, result, corrupt_stroke(stroke), CRITERIA)
    assert verified.error.code is code
    assert not verified.verification.passed


def test_verification_of_rejected_registration_keeps_its_error(case, trial, stroke):
    result = register(case, Capture(trial.capture.landmarks, np.empty((0, 3)), check=stroke))
    assert result.error.code is ErrorCode.BOUND_TOO_LARGE
    assert result.verification is None


@pytest.mark.parametrize(("shift_mm", "is_accepted"), [(0, True), (4, False)])
def test_verification_of_point_based_registration_detects_shift(case, shift_mm, is_accepted):
    stroke = suggest_verification_stroke(case.face) + np.array([shift_mm, 0, 0])
    capture = Capture(case.landmarks, np.empty((0, 3)), check=stroke)
    assert register(case, capture, AcceptanceCriteria(fiducial_error_mm=0.2)).accepted is is_accepted
