import json
import subprocess
import sys
from xml.etree import ElementTree

import numpy as np
from bags import DEMO_BAG, find_registration_index, list_differing_topics, read_demo_records, write_demo_records
from helpers import assert_raises_code, parse_json_lines
from patient_fixture import TIP_MM, PatientFixture
from rosbags.rosbag2 import StoragePlugin, Writer
from rosbags.typesys import Stores, get_typestore
from tracker_log_text import format_plus_sequence

from pclenav_ros.commissioning.record import CommissioningRecord
from pclenav_ros.control.rig_response import RigResponse
from pclenav_ros.errors import ErrorCode
from pclenav_ros.formats.json_record import write_record
from pclenav_ros.messages.bag_reader import BagReader
from pclenav_ros.messages.losses import MessageLoss
from pclenav_ros.paths import get_shipped_case_path
from pclenav_ros.replay.pipeline import replay_recording


def test_replay_of_demo_bag_without_ros_passes(tmp_path):
    program = "import sys; sys.modules.update(rclpy=None, pclenav=None); from pclenav_ros.cli.main import main; main()"
    command = [sys.executable, "-c", program, "replay", DEMO_BAG, "--junit", tmp_path / "a.xml", "--json"]
    process = subprocess.run(command, capture_output=True, text=True, check=True)
    *_, tilt, servo, registration, tip, summary = parse_json_lines(process)
    assert summary["passed"]
    assert tilt["compared"] > 30
    assert servo["compared"] > 250
    assert registration["compared"] > 0
    assert tip["compared"] > 20
    suite = ElementTree.parse(tmp_path / "a.xml").find("testsuite")
    assert (suite.get("tests"), suite.get("failures"), suite.get("skipped")) == ("4", "0", "0")


def test_replay_with_changed_gain_exits_1_and_names_the_output(pclenav, tmp_path, mount):
    record = CommissioningRecord(rig="", model_sha256="", mount=mount, response=RigResponse(tilt_gain=1.05))
    write_record(tmp_path / "rig", record, False)
    process = pclenav("replay", DEMO_BAG, "--commissioning", "rig", "--junit", "a.xml")
    assert process.returncode == 1
    assert "DIFFERS: smarpod/servo_cp at " in process.stdout
    assert "differs by" in ElementTree.parse(tmp_path / "a.xml").find(".//failure").get("message")


def test_replay_of_bag_with_losses_names_them_as_the_cause(pclenav, tmp_path):
    records = read_demo_records(("/pcle/", "/smarpod/"))
    records = records[: find_registration_index(records, lambda message: message.tracing)]
    first, *lost = [record for record in records if record.topic == "/reference/measured_cp"]
    loss = MessageLoss(topic=first.topic, count=len(lost), after_s=first.time_ns / 1e9)
    write_demo_records(tmp_path / "a.mcap", [record for record in records if record not in lost], [loss])
    process = pclenav("replay", "a.mcap")
    summary = process.stdout.splitlines()[-1]
    assert process.returncode == 1
    assert summary.startswith("INCOMPLETE: navigation/registration")
    assert f"lost {loss.count} messages on {loss.topic}" in summary


def write_sqlite_inputs(directory):
    """Copy the demo's inputs under other topic names to an sqlite3 bag without metadata, as after a crash."""
    source = BagReader(DEMO_BAG)
    new_names = {
        "/pcle/image_raw/compressed": "/cam",
        "/pointer/measured_cp": "/NDI/pointer/local/measured_cp",
        "/reference/measured_cp": "/head",
    }
    with Writer(directory, version=8, storage_plugin=StoragePlugin.SQLITE3) as writer:
        connections = {
            topic: writer.add_connection(name, source.topics[topic], typestore=get_typestore(Stores.ROS2_HUMBLE))
            for topic, name in new_names.items()
        }
        for record in source.read_records(new_names):
            writer.write(connections[record.topic], record.time_ns, record.data)
    (directory / "metadata.yaml").unlink()


def test_replay_of_sqlite_inputs_with_record_writes_a_baseline(pclenav, tmp_path):
    write_sqlite_inputs(tmp_path / "lab")
    with assert_raises_code(ErrorCode.BAD_BAG, "/cam"):
        replay_recording(tmp_path / "lab")

    (tmp_path / "a.yaml").write_text(
        "/**:\n  ros__parameters: {}\n/**/navigation:\n  ros__parameters:\n    pointer_tip_mm: [-12.0, 0.0, 160.0]\n"
    )
    options = ["--topic", "pcle/image_raw:=/cam", "--topic", "/NDI/reference/local/measured_cp:=/head"]
    options += ["--tracker", "saw_ndi", "--params-file", "a.yaml", "--case", get_shipped_case_path()]
    process = pclenav("replay", "lab", *options, "--record", "baseline.mcap", "--json")
    *tilts, registration, summary = parse_json_lines(process)
    assert len(tilts) > 30
    assert len(registration["landmarks_mm"]) == 4
    assert summary["compared"] == 0

    result = replay_recording(tmp_path / "baseline.mcap")
    assert result.comparisons.tilts.compared_count == len(tilts)
    assert result.comparisons.registrations.compared_count > 0
    assert list_differing_topics(result) == []

    (tmp_path / "b.yaml").write_text("navigation:\n  ros__parameters:\n    pointer_tip_mm: [-12.0, 0.0, 161.0]\n")
    result = replay_recording(tmp_path / "baseline.mcap", [tmp_path / "b.yaml"])
    assert list_differing_topics(result) == ["navigation/registration"]


def test_replay_of_plus_log_registers_within_its_bound(pclenav, tmp_path, case):
    patient = PatientFixture(case)
    tips = np.repeat([patient.landmarks["nasion"] * 2, *patient.landmarks.values()], 30, axis=0)
    pointers, references = zip(*(patient.compute_poses(tip, index / 20) for index, tip in enumerate(tips)), strict=True)
    reference_lines = [
        line.replace("Stylus", "Reference")
        for line in format_plus_sequence(references).splitlines()
        if "Stylus" in line
    ]
    (tmp_path / "a.igs.mha").write_text("\n".join([*reference_lines, format_plus_sequence(pointers)]))
    (tmp_path / "a.yaml").write_text(f"navigation:\n  ros__parameters:\n    pointer_tip_mm: {list(TIP_MM)}\n")
    process = pclenav("replay", "a.igs.mha", "--case", get_shipped_case_path(), "--params-file", "a.yaml", "--json")
    registration, _ = parse_json_lines(process)
    error_mm = patient.compute_error_mm(np.array(registration["image_from_patient"]))
    assert error_mm < max(registration["error_bound_mm"].values())


def test_replay_in_two_processes_gives_counts_of_one_process(pclenav):
    lines = map(json.loads, pclenav("replay", DEMO_BAG, "--json").stdout.splitlines())
    counts = {line["output"]: (line["recorded"], line["compared"]) for line in lines if "output" in line}
    comparisons = replay_recording(DEMO_BAG).comparisons
    assert counts == {item.topic: (item.recorded_count, item.compared_count) for item in comparisons}


def test_replay_with_missing_model_reports_error_of_child_process(pclenav):
    result = pclenav("replay", DEMO_BAG, "--model", "missing.safetensors")
    assert result.returncode == 2
    assert "file_missing" in result.stderr
