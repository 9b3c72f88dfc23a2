import subprocess
import sys

import numpy as np
import pytest
import SimpleITK as sitk
from helpers import make_phantom_image, parse_json_lines, write_points

from pclenav_ros.anatomy.landmarks import stack_points
from pclenav_ros.formats.anatomy_input import read_anatomy, read_anatomy_input
from pclenav_ros.formats.archive import read_archive, write_archive
from pclenav_ros.formats.case import read_case
from pclenav_ros.formats.meshes import write_mesh
from pclenav_ros.formats.points import read_landmarks
from pclenav_ros.paths import get_shipped_case_path
from pclenav_ros.sim.patient.pointer_errors import POINTER_ERROR_PRESETS
from pclenav_ros.sim.patient.trials import RegistrationTrial


@pytest.mark.slow
def test_commands_from_scan_to_registration_meet_error_bound(pclenav, tmp_path, case, rng):
    image = make_phantom_image()
    image.SetMetaData("PatientName", "Doe^Jane")
    sitk.WriteImage(image, tmp_path / "scan.nrrd")
    write_points(tmp_path / "landmarks.csv", case.landmarks)
    write_points(tmp_path / "targets.csv", {"Sella Turcica": (0, -20, -10)})

    assert pclenav("skin", "scan.nrrd", "--out", "skin.ply").returncode == 0
    assert len(read_anatomy(tmp_path / "skin.ply").triangles) == len(case.skin.mesh.triangles)
    unconfirmed = pclenav("prepare", "scan.nrrd", "--out", "case", "--json")
    proposed = read_landmarks(tmp_path / parse_json_lines(unconfirmed)[0]["landmarks"])
    assert unconfirmed.returncode == 2
    assert not (tmp_path / "case").exists()
    assert np.abs(stack_points(proposed) - stack_points(case.landmarks)).max() < 6
    file_options = "--landmarks", "landmarks.csv", "--targets", "targets.csv", "--out", "case"
    (prepared,) = parse_json_lines(pclenav("prepare", "scan.nrrd", *file_options, "--epochs", 2, "--json"))
    assert prepared["network_mm"] < 0.9 * prepared["svd_mm"]
    assert b"Doe" not in (tmp_path / "case").read_bytes()

    trial = RegistrationTrial(case.face, POINTER_ERROR_PRESETS["phantom"], "entire_face", rng)
    write_points(tmp_path / "traced.csv", trial.capture.landmarks, trial.capture.trace)
    write_points(tmp_path / "untraced.csv", trial.capture.landmarks)
    result = pclenav("register", "case", "traced.csv", "untraced.csv", "--json")
    with_trace, without_trace = parse_json_lines(result)
    assert result.returncode == 0
    assert with_trace["accepted"]
    assert not without_trace["accepted"]
    assert "bound_too_large" in without_trace["reason"]
    targets = stack_points(read_case(tmp_path / "case").targets)
    tre_mm = trial.compute_tre_mm(np.array(with_trace["image_from_patient"]), targets)[0]
    assert tre_mm < with_trace["error_bound_mm"]["Sella Turcica"]
    assert "REFUSED" in pclenav("register", "case", "untraced.csv").stdout


def test_register_with_one_missing_file_prints_line_for_each_file(pclenav, tmp_path, case):
    write_points(tmp_path / "valid.csv", case.landmarks)
    result = pclenav("register", get_shipped_case_path(), "missing.csv", "valid.csv", "--json")
    assert result.returncode == 2
    assert [line["image_from_patient"] is None for line in parse_json_lines(result)] == [True, False]


@pytest.mark.parametrize(
    ("arguments", "code"),
    [
        (["skin", "missing.nii.gz", "--out", "new.ply"], "file_missing"),
        (["skin", "skin.ply", "--out", "skin.ply"], "output_exists"),
        (["prepare", "skin.ply", "--landmarks", "two.csv", "--out", "new"], "too_few_landmarks"),
        (["prepare", "skin.ply", "--landmarks", "nan.csv", "--out", "two.csv/new"], "output_unwritable"),
        (["register", get_shipped_case_path(), "nan.csv"], "not_finite"),
        (["register", get_shipped_case_path(), "two.csv"], "too_few_landmarks"),
        (["register", get_shipped_case_path(), "two.csv", "--max-bound-mm", "nan"], "bad_parameter"),
        (["register", "skin.ply", "two.csv"], "file_unreadable"),
        (["tilt", "estimate", "two.csv"], "file_unreadable"),
        (["tilt", "train", ".", "--out", "new"], "file_missing"),
        (["demo", "--texture", "two.csv"], "file_unreadable"),
    ],
)
def test_command_with_invalid_input_prints_one_error_and_changes_no_file(pclenav, tmp_path, case, arguments, code):
    write_mesh(tmp_path / "skin.ply", case.skin.mesh, replace=False)
    write_points(tmp_path / "two.csv", dict(list(case.landmarks.items())[:2]))
    write_points(tmp_path / "nan.csv", {**case.landmarks, "nasion": (np.nan, 0, 0)})
    original_contents = {path: path.read_bytes() for path in tmp_path.iterdir()}
    result = pclenav(*arguments)
    assert result.returncode == 2
    assert result.stdout == ""
    assert len(result.stderr.splitlines()) == 1
    assert code in result.stderr
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == original_contents


@pytest.mark.slow
def test_bench_with_faults_prints_every_method_and_simulation_label(pclenav):
    text = pclenav("bench", "--repeats", 2, "--faults").stdout
    for expected in ("Simulation", "Open3D point-to-point", "depth_110", "Tukey", "guided", "sag", "Biopsies"):
        assert expected in text


@pytest.mark.slow
def test_register_on_independent_simulator_has_lower_tre_than_open3d(shared, pclenav, tmp_path):
    head = shared / "data/heads/cranium_ct"
    script = [sys.executable, shared / "acceptance/registration_trials.py"]
    subprocess.run([*script, "make", head, tmp_path, "--skin", "patient", "--seed", "3"], check=True)
    file_options = "--landmarks", head / "landmarks.csv", "--targets", "targets.csv", "--out", "case"
    assert pclenav("prepare", head / "scan.nii.gz", *file_options, "--epochs", 2).returncode == 0
    (tmp_path / "results").write_text(pclenav("register", "case", *tmp_path.glob("trials/*.csv"), "--json").stdout)
    scored = subprocess.run([*script, "score", head, tmp_path, tmp_path / "results"], capture_output=True, check=True)
    *baselines, score = parse_json_lines(scored)
    assert score["mean_tre"] < 0.75 * min(baseline["mean_tre"] for baseline in baselines)
    assert score["bound_covers"] > 0.8


def test_demo_without_rclpy_runs_offline(tmp_path):
    program = "import sys; sys.modules.update(rclpy=None); from pclenav_ros.cli.main import main; main()"
    result = subprocess.run(
        [sys.executable, "-c", program, "demo", "--json"], capture_output=True, text=True, cwd=tmp_path
    )
    (metrics,) = parse_json_lines(result)
    assert metrics["transport"] == "offline"
    assert metrics["final_tilt_deg"] < 1.5
    assert metrics["mosaic_area_mm2"] > 0.64
    assert metrics["tre_mm"] < 2


def test_read_case_of_version_1_opens_without_volume(tmp_path, case):
    header, arrays = read_archive(get_shipped_case_path(), "pclenav case", 2)
    write_archive(
        tmp_path / "old", "pclenav case", 1, header, {k: v for k, v in arrays.items() if "scan" not in k}, False
    )
    assert np.array_equal(stack_points(read_case(tmp_path / "old").targets), stack_points(case.targets))
    assert read_anatomy_input(tmp_path / "old").display_volume is None
    assert read_anatomy_input(get_shipped_case_path()).display_volume.voxels.max() > 200
