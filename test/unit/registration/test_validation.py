from dataclasses import replace

import numpy as np
import pytest
from helpers import assert_raises_code
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from pclenav_ros.anatomy.face import FaceModel
from pclenav_ros.anatomy.landmarks import stack_points
from pclenav_ros.anatomy.surface import Mesh, SkinSurface
from pclenav_ros.errors import ErrorCode
from pclenav_ros.geometry.transforms import (
    make_transform,
    transform_points,
)
from pclenav_ros.registration.capture import MAX_TRACE_POINTS, Capture
from pclenav_ros.registration.icp import run_icp
from pclenav_ros.registration.icp_problem import IcpProblem
from pclenav_ros.registration.pipeline import register
from pclenav_ros.registration.result import AcceptanceCriteria
from pclenav_ros.registration.validation import check_fit_is_unique
from pclenav_ros.sim.patient.pointer_errors import POINTER_ERROR_PRESETS
from pclenav_ros.sim.patient.trials import RegistrationTrial

EMPTY_TRACE = np.empty((0, 3))
MIRROR = (-1, 1, 1)
THREE_NAMES = ("nasion", "left_canthus", "right_canthus")


@pytest.fixture
def trial(case, rng):
    return RegistrationTrial(case.face, POINTER_ERROR_PRESETS["phantom"], "entire_face", rng)


@pytest.fixture
def landmarks(trial):
    """The trial's landmarks in image coordinates, so that the true transform is the identity."""
    return transform_points(trial.image_from_patient, stack_points(trial.capture.landmarks))


@pytest.fixture
def trace(trial):
    return transform_points(trial.image_from_patient, trial.capture.trace)


def make_capture(names, landmarks, trace):
    return Capture(dict(zip(names, landmarks, strict=True)), trace)


def assert_rejected(case, landmarks, trace, expected_code, names=None):
    """Assert that the result has `expected_code` and still a proper transform and bounds, and return it."""
    result = register(case, make_capture(names or case.landmarks, landmarks, trace))
    assert not result.accepted
    assert result.error.code is expected_code, result.error
    assert np.linalg.det(result.image_from_patient) == pytest.approx(1)
    assert result.error_bound_mm.keys() == case.targets.keys()
    return result


def assert_bound_covers_error(case, result):
    targets = stack_points(case.targets)
    tres_mm = np.linalg.norm(transform_points(result.image_from_patient, targets) - targets, axis=1)
    assert np.all(tres_mm < list(result.error_bound_mm.values()))


@pytest.mark.parametrize("factor", [1000, 0.001, 0.1])
def test_register_in_wrong_units_is_rejected_with_ratio(case, landmarks, trace, factor):
    message = assert_rejected(case, landmarks * factor, trace * factor, ErrorCode.WRONG_UNITS).error.message
    assert float(message.split("span ")[1].split()[0]) == pytest.approx(factor, rel=0.1)


def test_register_in_mirrored_frame_is_rejected(case, landmarks, trace):
    assert_rejected(case, landmarks * MIRROR, trace * MIRROR, ErrorCode.MIRRORED)


def test_register_with_swapped_sides_is_rejected(case, landmarks, trace):
    result = assert_rejected(case, landmarks[[0, 1, 3, 2]], trace, ErrorCode.MIRRORED)
    assert_bound_covers_error(case, result)


def test_register_with_three_swapped_landmarks_is_ambiguous_until_traced(case, landmarks, trace):
    swapped = landmarks[[0, 3, 2]]
    result = assert_rejected(case, swapped, EMPTY_TRACE, ErrorCode.AMBIGUOUS_FIT, THREE_NAMES)
    assert_bound_covers_error(case, result)
    assert_rejected(case, swapped, trace, ErrorCode.MIRRORED, THREE_NAMES)


def test_register_in_mirrored_frame_with_swapped_sides_is_rejected(case, landmarks, trace):
    assert_rejected(case, landmarks[[0, 1, 3, 2]] * MIRROR, trace * MIRROR, ErrorCode.MIRRORED)


def test_register_in_mirrored_frame_with_three_landmarks_is_rejected(case, landmarks, trace):
    assert_rejected(case, landmarks[[0, 2, 3]] * MIRROR, trace * MIRROR, ErrorCode.MIRRORED, THREE_NAMES)


@pytest.mark.parametrize("factor", [0.95, 1.05])
def test_register_with_scale_error_is_rejected_with_estimate(case, landmarks, trace, factor):
    message = assert_rejected(case, landmarks * factor, trace * factor, ErrorCode.WRONG_SCALE).error.message
    assert float(message.split()[4].rstrip("%")) == pytest.approx(100 * (factor - 1), abs=2)


def test_register_typical_landmarks_without_trace_rarely_reports_bad_landmark(case, rng):
    trials = [RegistrationTrial(case.face, POINTER_ERROR_PRESETS["patient"], "forehead", rng) for _ in range(30)]
    codes = [register(case, Capture(trial.capture.landmarks, EMPTY_TRACE)).error.code for trial in trials]
    assert codes.count(ErrorCode.BAD_LANDMARK) <= 1


def test_register_with_few_distant_outliers_gives_same_transform(case, landmarks, trace):
    expected = register(case, make_capture(case.landmarks, landmarks, trace))
    result = register(case, make_capture(case.landmarks, landmarks, np.insert(trace, [9, 99], 9e7, axis=0)))
    assert result.accepted
    assert np.array_equal(result.image_from_patient, expected.image_from_patient)


@given(st.integers(0, 2**32 - 1), st.floats(-3, 6), st.floats(0, 500), st.integers(1, 3))
def test_register_random_trace_is_rejected_with_finite_result(case, seed, log_size, offset_mm, rank):
    rng = np.random.default_rng(seed)
    points = 10**log_size * rng.standard_normal((200, rank)) @ rng.standard_normal((rank, 3))
    landmarks = stack_points(case.landmarks) + 2 * np.eye(4, 3)  # exact ones would register without any trace
    trace = points + case.face.origin + offset_mm * rng.uniform(-1, 1, 3)
    result = register(case, make_capture(case.landmarks, landmarks, trace))
    assert not result.accepted
    assert np.isfinite([*result.error_bound_mm.values(), *result.image_from_patient.flat]).all()


def test_register_with_nearly_collinear_landmarks_is_rejected(case, trace):
    collinear = np.array([[0, 0, 0], [45, 2, 0], [-45, 2, 0.0]])
    assert_rejected(case, collinear, trace, ErrorCode.COLLINEAR_LANDMARKS, THREE_NAMES)


@pytest.mark.parametrize("has_trace", [True, False])
def test_register_with_one_outlier_of_five_landmarks_names_only_that_one(case, trace, has_trace):
    brow = case.face.regions["upper forehead"][20]
    case = replace(case, face=FaceModel(case.skin, {**case.landmarks, "brow": brow}))
    positions = stack_points(case.landmarks)
    positions[2] += [0, 0, 15]
    result = assert_rejected(case, positions, trace if has_trace else EMPTY_TRACE, ErrorCode.BAD_LANDMARK)
    assert [name for name in case.landmarks if name in result.error.message] == ["left_canthus"]
    assert result.landmark_residual_mm["left_canthus"] == pytest.approx(15, abs=1.5)
    assert register(case, Capture(case.landmarks, trace)).accepted


@pytest.mark.parametrize(
    "perturb_trace",
    [
        lambda trace, rng: trace + np.array([0, -25, 0]),
        lambda trace, rng: trace + np.array([400, 0, 0]),
        lambda trace, rng: trace + np.outer(12 * np.sin(np.arange(len(trace)) / 9) ** 2, [0, -1, 0]),
        lambda trace, rng: trace.mean(0) + rng.normal(0, 30, trace.shape),
    ],
    ids=["constant offset", "out of range", "oscillating offset", "noise"],
)
def test_register_with_trace_off_skin_is_rejected(case, landmarks, trace, rng, perturb_trace):
    result = assert_rejected(case, landmarks, perturb_trace(trace, rng), ErrorCode.TRACE_OFF_SKIN)
    assert_bound_covers_error(case, result)


@pytest.mark.parametrize(
    ("point_count", "radius_mm", "code"),
    [(0, 0, ErrorCode.BOUND_TOO_LARGE), (100, 0, ErrorCode.BOUND_TOO_LARGE), (100, 5, ErrorCode.PATCH_TOO_SMALL)],
)
def test_register_with_small_patch_is_rejected_with_guidance(case, landmarks, rng, point_count, radius_mm, code):
    points = case.face.regions["upper forehead"][40] + rng.normal(0, radius_mm, (100, 3))
    result = assert_rejected(case, landmarks, case.skin.find_closest_points(points).positions[:point_count], code)
    assert result.guidance.region in result.error.message
    assert_bound_covers_error(case, result)


@pytest.mark.parametrize("start_fraction", [0.35, 0.7])
def test_register_with_head_motion_during_trace_is_rejected(case, landmarks, trace, start_fraction):
    start_index = int(start_fraction * len(trace))
    motion = make_transform(Rotation.from_euler("z", 2, degrees=True), [2, 3, 2])
    trace[start_index:] = transform_points(motion, trace[start_index:])
    assert_rejected(case, landmarks, trace, ErrorCode.HEAD_MOVED)


def test_register_with_common_landmark_offset_is_rejected(case, trace):
    shifted = stack_points(case.landmarks) + np.array([0, 0, 7])
    assert "head moved" in assert_rejected(case, shifted, trace, ErrorCode.TRACE_OFF_SKIN).error.message


def test_check_fit_is_unique_with_two_equal_minima_raises_ambiguous_fit(rng):
    """On a corrugated surface, with the landmarks offset by half a period, two local minima fit equally well."""
    x, y = np.meshgrid(*2 * [np.arange(-60.0, 61)], indexing="ij")
    corner_indices = (121 * np.arange(120)[:, None] + np.arange(120)).ravel()[:, None]
    mesh = Mesh(
        np.c_[x.ravel(), y.ravel(), (3 * np.cos(x * np.pi / 8) + y**2 / 80).ravel()],
        np.vstack([corner_indices + np.array([0, 121, 1]), corner_indices + np.array([1, 121, 122])]),
    )
    skin = SkinSurface(mesh)
    points = skin.find_closest_points(rng.uniform(-35, 35, (204, 3)) * [1, 1, 0]).positions
    problem = IcpProblem.from_points(skin, points[:4] + np.array([8, 0, 0]), points[:4], points[4:])
    fits = [run_icp(problem, make_transform(translation=[offset_mm, 0, 0])) for offset_mm in (0, 16)]
    with assert_raises_code(ErrorCode.AMBIGUOUS_FIT, "16 mm apart"):
        check_fit_is_unique(problem, fits[0], fits[1:])
    check_fit_is_unique(problem, fits[0], fits[:1])


@pytest.mark.parametrize(
    ("corrupt_capture", "code"),
    [
        (lambda landmarks, trace: (dict(list(landmarks.items())[:2]), trace), ErrorCode.TOO_FEW_LANDMARKS),
        (lambda landmarks, trace: ({**landmarks, "chin": np.zeros(3)}, trace), ErrorCode.UNKNOWN_LANDMARK),
        (lambda landmarks, trace: (dict.fromkeys(landmarks, np.ones(3)), trace), ErrorCode.COLLINEAR_LANDMARKS),
        (lambda landmarks, trace: ({**landmarks, "nasion": np.full(3, np.nan)}, trace), ErrorCode.NOT_FINITE),
        (lambda landmarks, trace: (landmarks, np.vstack([trace, [np.inf, 0, 0]])), ErrorCode.NOT_FINITE),
        (lambda landmarks, trace: (landmarks, np.zeros((MAX_TRACE_POINTS + 1, 3))), ErrorCode.TOO_LARGE),
    ],
)
def test_register_invalid_capture_gives_no_transform(case, trial, corrupt_capture, code):
    result = register(case, Capture(*corrupt_capture(trial.capture.landmarks, trial.capture.trace)))
    assert result.error.code is code
    assert result.image_from_patient is None


def test_register_accepts_only_bounds_within_max_bound_mm(case, trial):
    bound_mm = max(register(case, trial.capture).error_bound_mm.values())
    assert not register(case, trial.capture, AcceptanceCriteria(max_bound_mm=0.99 * bound_mm)).accepted
    assert register(case, trial.capture, AcceptanceCriteria(max_bound_mm=1.01 * bound_mm)).accepted
