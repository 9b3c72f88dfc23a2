import csv
from dataclasses import replace

import numpy as np
import pytest
from helpers import assert_raises_code, parse_json_lines
from plus_phantom import PHANTOM_LANDMARKS_MM, detect_stylus_dwells

from pclenav_ros.anatomy.face import FaceModel
from pclenav_ros.anatomy.landmarks import stack_points
from pclenav_ros.errors import ErrorCode
from pclenav_ros.formats.accuracy_table import write_accuracy_table
from pclenav_ros.geometry.transforms import fit_rigid_transform, transform_points, transform_points_batch
from pclenav_ros.paths import get_shipped_case_path
from pclenav_ros.registration.accuracy_study import compute_study_statistics, measure_left_out_fiducials
from pclenav_ros.registration.capture import Capture
from pclenav_ros.registration.pipeline import register
from pclenav_ros.registration.point_based import Correspondences
from pclenav_ros.registration.result import AcceptanceCriteria
from pclenav_ros.registration.verification import suggest_verification_stroke
from pclenav_ros.sim.patient.pointer_errors import POINTER_ERROR_PRESETS
from pclenav_ros.sim.patient.trials import RegistrationTrial

EMPTY_TRACE = np.empty((0, 3))


def measure_fiducials(case, sigma_mm, rng):
    return {name: position + rng.normal(0, sigma_mm, 3) for name, position in case.landmarks.items()}


def compute_fit_errors_mm(case, measured):
    targets = stack_points(case.targets)
    poses = fit_rigid_transform(measured, stack_points(case.landmarks))
    return np.linalg.norm(transform_points_batch(poses, targets) - targets, axis=2)


@pytest.mark.parametrize("count", [3, 4, 8])
def test_point_based_bound_with_stated_error_agrees_with_monte_carlo(case, rng, count):
    extra_points = [(name, stroke[10]) for name, stroke in case.face.regions.items()]
    case = replace(case, face=FaceModel(case.skin, dict([*case.landmarks.items(), *extra_points][:count])))
    capture = Capture(measure_fiducials(case, 0.3, rng), EMPTY_TRACE)
    result = register(case, capture, AcceptanceCriteria(fiducial_error_mm=0.3))
    errors_mm = compute_fit_errors_mm(case, stack_points(case.landmarks) + rng.normal(0, 0.3, (20_000, count, 3)))
    ratios = list(result.error_bound_mm.values()) / np.percentile(errors_mm, 95, axis=0)
    print(f"{count} fiducials: bound / Monte Carlo {ratios.round(3)}")
    assert result.accepted
    assert np.allclose(ratios, 1, atol=0.03)


def test_point_based_bound_with_estimated_error_covers_95_percent(case, rng):
    planned = stack_points(case.landmarks)
    measured = planned + rng.normal(0, 0.15, (1500, *planned.shape))
    uncertainties = (Correspondences((*case.landmarks,), points, planned).estimate_uncertainty() for points in measured)
    bounds_mm = [uncertainty.bound_mm(stack_points(case.targets)) for uncertainty in uncertainties]
    assert np.mean(compute_fit_errors_mm(case, measured) <= bounds_mm) == pytest.approx(0.95, abs=0.015)


def test_register_four_precise_points_without_stated_error_is_accepted(case, rng):
    result = register(case, Capture(measure_fiducials(case, 0.1, rng), EMPTY_TRACE))
    assert result.accepted
    assert max(result.error_bound_mm.values()) < 1


def test_register_with_residuals_above_stated_error_is_rejected(case, rng):
    capture = Capture(measure_fiducials(case, 1.0, rng), EMPTY_TRACE)
    assert register(case, capture, AcceptanceCriteria(fiducial_error_mm=0.1)).error.code is ErrorCode.BAD_LANDMARK


def test_register_with_stated_error_and_trace_uses_fiducials_above_skin(case, rng):
    trial = RegistrationTrial(case.face, POINTER_ERROR_PRESETS["patient"], "forehead", rng)
    screws = {name: position + 4 * case.face.axes[2] for name, position in case.landmarks.items()}
    case = replace(case, face=FaceModel(case.skin, screws))
    capture = Capture(
        measure_fiducials(case, 0.1, rng), transform_points(trial.image_from_patient, trial.capture.trace)
    )
    result = register(case, capture, AcceptanceCriteria(fiducial_error_mm=0.1))
    assert result.accepted
    assert np.allclose(transform_points(result.image_from_patient, case.face.origin), case.face.origin, atol=0.25)


def test_register_with_touched_target_measures_it_without_fitting_it(case, rng):
    landmarks = measure_fiducials(case, 0.1, rng)
    touch = case.targets["behind_nasion"] + np.array([0, 30, 0])
    result = register(case, Capture({**landmarks, "Behind Nasion": touch}, EMPTY_TRACE))
    (measurement,) = result.target_measurements
    assert np.array_equal(result.image_from_patient, register(case, Capture(landmarks, EMPTY_TRACE)).image_from_patient)
    assert np.allclose(measurement.error_mm, [0, 30, 0], atol=0.6)
    assert measurement.bound_mm == pytest.approx(result.error_bound_mm["behind_nasion"])
    assert not measurement.is_within_bound


def test_register_command_reports_check_and_repeated_targets_and_writes_table(case, rng, pclenav, tmp_path):
    rows = list(measure_fiducials(case, 0.01, rng).items())
    rows += [("Check", point) for point in suggest_verification_stroke(case.face)[::3]]
    rows += [("behind_nasion", case.targets["behind_nasion"] + np.array([offset, 0, 0])) for offset in (1, 3)]
    (tmp_path / "a.csv").write_text("name,x,y,z\n" + "".join(f"{name},{x},{y},{z}\n" for name, (x, y, z) in rows))
    options = "--fiducial-error-mm", 0.2, "--table", "table.csv", "--leave-one-out", "--json"
    (record,) = parse_json_lines(pclenav("register", get_shipped_case_path(), "a.csv", *options))
    assert record["accepted"]
    assert record["verification"]["passed"]
    assert record["tre_mm"] == pytest.approx({"behind_nasion": 2, **dict.fromkeys(case.landmarks, 0)}, abs=0.15)
    table = list(csv.DictReader((tmp_path / "table.csv").open()))
    assert [float(row["error_x_mm"]) for row in table[:2]] == pytest.approx([1, 3], abs=0.1)
    assert [row["row_type"] for row in table] == 6 * ["touch"] + 6 * ["statistic"]
    assert float(table[6]["tre_mm"]) == pytest.approx(record["tre_statistics"]["mean_mm"], abs=1e-3)


def test_accuracy_table_keeps_formula_like_name_as_text(case, rng, tmp_path):
    measurements = measure_left_out_fiducials(case.landmarks, measure_fiducials(case, 0.1, rng))
    write_accuracy_table(tmp_path / "table.csv", [replace(measurements[0], name='=1+1,"a"')], replace=False)
    assert next(csv.DictReader((tmp_path / "table.csv").open()))["name"] == '\'=1+1,"a"'


def test_leave_one_out_of_three_fiducials_raises_too_few_landmarks(case):
    with assert_raises_code(ErrorCode.TOO_FEW_LANDMARKS):
        measure_left_out_fiducials(case.landmarks, dict(list(case.landmarks.items())[:3]))


def read_pelvis_fiducials(shared):
    names = "pelvis_cropped_ct_fiducial_markers.txt", "Tracker_Fiducial_Markers.txt"
    return [np.loadtxt(shared / "data/tracker/pelvis_phantom" / name) for name in names]


@pytest.mark.parametrize(
    ("read_fiducials", "max_tre_mm"),
    [(read_pelvis_fiducials, 3), (lambda shared: (PHANTOM_LANDMARKS_MM, detect_stylus_dwells(shared)), 1)],
    ids=["pelvis", "PLUS"],
)
def test_leave_one_out_on_real_recording_is_within_bounds(shared, tmp_path, read_fiducials, max_tre_mm):
    planned, measured = ({str(index + 1): row for index, row in enumerate(rows)} for rows in read_fiducials(shared))
    measurements = measure_left_out_fiducials(planned, measured)
    write_accuracy_table(tmp_path / "table.csv", measurements, replace=False)
    print(f"\n{(tmp_path / 'table.csv').read_text()}")
    statistics = compute_study_statistics(measurements)
    assert statistics["count"] == len(planned)
    assert statistics["max_mm"] < max_tre_mm
    assert statistics["within_bound"] >= 0.75
