"""Files that earlier versions wrote open with all of their values."""

import json
import shutil

import numpy as np
import pytest
import torch
from helpers import parse_json_lines
from numpy.testing import assert_allclose

from pclenav_ros.anatomy.landmarks import stack_points
from pclenav_ros.commissioning.record import CommissioningRecord
from pclenav_ros.files import compute_file_sha256
from pclenav_ros.formats.case import read_case, read_display_volume
from pclenav_ros.formats.images import read_image
from pclenav_ros.formats.itk_transform import read_tfm
from pclenav_ros.formats.json_record import read_record
from pclenav_ros.formats.points import read_points
from pclenav_ros.formats.tilt_model import read_tilt_model
from pclenav_ros.messages.bag_reader import BagReader
from pclenav_ros.messages.journal import decode_json_message
from pclenav_ros.navigation.config import NavigationConfig
from pclenav_ros.records.biopsies import read_biopsies
from pclenav_ros.records.navigation_session import NavigationSession
from pclenav_ros.records.store import store_case
from pclenav_ros.tilt.models.config import PRESETS, CropModelConfig
from pclenav_ros.tracking.hand_eye_calibration import BaseCalibration
from pclenav_ros.tracking.pivot_calibration import TipCalibration
from pclenav_ros.training.collection.manual import SweepRecord
from pclenav_ros.training.tilt_run import TrainingConfig, train_model
from pclenav_ros.visualization.report import render_report_html

POINTER_TIP_MM = [-12, 0, 160]


def read_stored_fields(path):
    content = json.loads(path.read_text())
    return {key: value for key, value in content.items() if key not in ("kind", "version")}


def read_stored_events(directory, event_type):
    events = map(json.loads, (directory / "navigation.jsonl").read_text().splitlines())
    return [event for event in events if event["event"] == event_type]


def assert_points_equal(points, expected_points):
    assert list(points) == list(expected_points)
    assert_allclose(stack_points(points), list(expected_points.values()), atol=1e-5)


@pytest.fixture
def procedure_directory(data_directory, records):
    store_case(data_directory / "version_2.case")
    return shutil.copytree(data_directory / "procedure", records / "20270108-075419-faae")


@pytest.mark.parametrize("name", ["version_1.case", "version_2.case"])
def test_read_case_released_file_returns_mesh_points_and_network(data_directory, expected_values, name):
    expected = expected_values[name]
    case = read_case(data_directory / name)
    assert_allclose(case.skin.mesh.vertices.sum(0), expected["vertex_sum_mm"], atol=1e-5)
    assert case.skin.mesh.triangles.sum(0).tolist() == expected["triangle_index_sum"]
    assert_points_equal(case.landmarks, expected["landmarks_mm"])
    assert_points_equal(case.targets, expected["targets_mm"])
    displaced_mm = stack_points(case.landmarks) + np.array([1, -2, 3])
    assert_allclose(case.refiner.predict_corrections(displaced_mm[None])[0], expected["correction"], atol=1e-4)


def test_read_display_volume_released_cases_returns_voxels_of_version_2_only(data_directory, expected_values):
    expected = expected_values["display_volume"]
    volume = read_display_volume(data_directory / "version_2.case")
    assert list(volume.voxels.shape) == expected["shape"]
    assert volume.voxels.sum() == expected["sum"]
    assert volume.lps_from_ijk.tolist() == expected["lps_from_ijk"]
    assert read_display_volume(data_directory / "version_1.case") is None


@pytest.mark.parametrize(("name", "seed"), [("tilt_model_1.safetensors", 1), ("tilt_model_2.safetensors", 0)])
def test_read_tilt_model_released_file_reproduces_estimate(data_directory, expected_values, name, seed):
    model = read_tilt_model(data_directory / name)
    estimate = model.estimator.estimate_tilt(read_image(data_directory / "dataset/1_0.png"))
    assert_allclose(estimate.prediction, expected_values[name]["prediction"], atol=0.005)
    assert_allclose(estimate.stddev, expected_values[name]["stddev"], atol=0.005)
    assert model.provenance == {"seed": seed}


@pytest.mark.parametrize(
    ("name", "record_class"),
    [
        ("tip_calibration.json", TipCalibration),
        ("base_calibration.json", BaseCalibration),
        ("unfinished.json", SweepRecord),
    ],
)
def test_read_record_released_file_returns_every_field(data_directory, name, record_class):
    stored = read_stored_fields(data_directory / name)
    record = read_record(data_directory / name, record_class)
    assert record.model_dump(mode="json", include=set(stored)) == stored


def test_read_record_commissioning_version_1_keeps_fields_and_derives_depth_of_focus(data_directory):
    stored = read_stored_fields(data_directory / "commissioning.json")
    stored_response = stored.pop("response")
    record = read_record(data_directory / "commissioning.json", CommissioningRecord)
    assert record.model_dump(mode="json", include=set(stored)) == stored
    mount, response = record.get_calibration()
    assert response.model_dump(include=set(stored_response)) == stored_response
    assert_allclose(mount.tip_mm, [0.02, -0.03, 37.45])
    assert response.depth_of_focus_um == pytest.approx(45.1, abs=0.1)
    record.check_setup("ecm 1", compute_file_sha256(data_directory / "tilt_model_2.safetensors"), record.mount)


def test_read_biopsies_released_logs_returns_positions_and_reasons(procedure_directory):
    located, unlocated = read_biopsies(procedure_directory)
    assert located["position_mm"] == [1.5, -20.25, 30]
    assert located["error_bound_mm"] == 1.8
    assert located["tilt"]["gap_um"] == pytest.approx(9.11, abs=0.01)
    assert not located["unverified"]
    assert unlocated["position_mm"] is None
    assert unlocated["reason"].startswith("tool_lost")


def test_report_and_export_released_logs_contain_transform_and_biopsies(pclenav, procedure_directory, tmp_path):
    (acceptance,) = read_stored_events(procedure_directory, "accept")
    page = render_report_html(procedure_directory)
    assert page.count("<figure>") >= 2
    assert f"{acceptance['image_from_patient'][0][3]:.5f}" in page
    assert pclenav("export", "--out", "a.tfm").returncode == 0
    assert_allclose(np.linalg.inv(read_tfm(tmp_path / "a.tfm")), acceptance["image_from_patient"], atol=1e-6)
    assert pclenav("export", "--out", "a.mrk.json").returncode == 0
    assert_points_equal(dict(read_points(tmp_path / "a.mrk.json")), {"1 lesion": [1.5, -20.25, 30]})


def test_resume_released_log_restores_captures(data_directory, procedure_directory):
    config = NavigationConfig(pointer_tip_mm=POINTER_TIP_MM)
    session = NavigationSession(data_directory / "version_2.case", config, 0.0, lambda _: None)
    session.execute_command("resume", "")
    capture = session.navigator.procedure.captures.to_capture()
    landmarks = {event["name"]: event["place_mm"] for event in read_stored_events(procedure_directory, "landmark")}
    (stroke,) = read_stored_events(procedure_directory, "stroke")
    points_mm = [event["place_mm"] for event in read_stored_events(procedure_directory, "point")]
    assert_points_equal(capture.landmarks, landmarks)
    assert_allclose(capture.trace, stroke["points_mm"] + points_mm)


def test_decode_json_message_released_bag_returns_settings_and_journal(data_directory):
    path = data_directory / "journal.mcap"
    bag = BagReader(path)
    records = bag.read_records(["/pclenav/settings", "/pclenav/journal"])
    settings, journal, *_ = (decode_json_message(bag.decode_record(record), path) for record in records)
    case_sha256 = compute_file_sha256(data_directory / "version_2.case")
    assert settings["sha256"] == {"case": case_sha256}
    config = NavigationConfig.parse(settings["settings"])
    assert config.model_dump(mode="json", include=set(settings["settings"])) == settings["settings"]
    assert journal["entries"] == [["start", 1000.0, case_sha256, ""]]


def test_replay_released_bag_reproduces_landmarks_and_registration(pclenav, data_directory):
    store_case(data_directory / "version_2.case")
    lines = parse_json_lines(pclenav("replay", data_directory / "journal.mcap", "--json"))
    events = read_stored_events(data_directory / "procedure", "landmark")  # the log of the same run
    assert_points_equal(lines[0]["landmarks_mm"], {event["name"]: event["place_mm"] for event in events})
    assert lines[-1]["passed"], lines[-1]


@pytest.mark.parametrize("additional_step_count", [0, 1])
def test_train_model_released_checkpoint_resumes_from_its_weights(
    data_directory, tmp_path, monkeypatch, additional_step_count
):
    checkpoint = torch.load(shutil.copy(data_directory / "training_checkpoint.pt", tmp_path / "model.checkpoint"))
    design = CropModelConfig.parse(checkpoint["identity"]["design"])
    monkeypatch.setitem(PRESETS, "compact", PRESETS["compact"].model_copy(update={"design": design}))
    step_count = 2 + additional_step_count  # an epoch of this dataset is one step
    config = TrainingConfig("compact", None, step_count, 0)
    provenance = train_model(data_directory / "dataset", tmp_path / "model", config, resume=True)
    assert provenance["steps"] == step_count
    parameters = read_tilt_model(tmp_path / "model").network.named_parameters()
    stored = checkpoint["trainer"]["network"]
    max_change = max((value.cpu() - stored[name].half()).abs().max().item() for name, value in parameters)
    assert (max_change > 0) == bool(additional_step_count)
    assert max_change < 0.01
