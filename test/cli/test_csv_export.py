import csv
from contextlib import closing

import numpy as np
import pytest
from bags import DEMO_BAG
from helpers import parse_json_lines
from logged_procedure import LoggedProcedure

from pclenav_ros import read_bag
from pclenav_ros.messages.bag_writer import BagWriter
from pclenav_ros.messages.journal import encode_settings
from pclenav_ros.navigation.biopsy import BiopsyPosition
from pclenav_ros.navigation.config import NavigationConfig
from pclenav_ros.records.biopsies import save_biopsy
from pclenav_ros.tilt.estimate import TiltEstimate

LABELS = ['=HYPERLINK("x")', " +1", "@a", 'Läsion; "links",\nunten']


def read_rows(path, **filters):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return [row for row in csv.DictReader(file) if filters.items() <= row.items()]


def test_export_csv_of_bag_has_a_row_for_each_frame_and_sample(pclenav, tmp_path):
    counts = parse_json_lines(pclenav("export", DEMO_BAG, "--out", "a.csv", "--json"))[0]["rows"]
    bag = read_bag(DEMO_BAG)
    tilts = [message for _, message in bag.read_messages("pcle/tilt")]
    frames = read_rows(tmp_path / "a.csv", kind="frame")
    assert counts["frame"] == len(tilts)
    assert "tilt" not in counts
    assert [float(row["tilt_y_deg"]) for row in frames] == pytest.approx(
        np.degrees([t.tilt_y for t in tilts]), abs=1e-6
    )
    poses = [message.pose for _, message in bag.read_messages("pointer/measured_cp")]
    rows = read_rows(tmp_path / "a.csv", source="/pointer/measured_cp")
    assert [float(row["z_mm"]) for row in rows] == pytest.approx([1000 * pose.position.z for pose in poses], abs=1e-6)
    assert [float(row["qw"]) for row in rows] == pytest.approx([abs(pose.orientation.w) for pose in poses], abs=1e-6)
    assert pclenav("export", DEMO_BAG, "--out", "a.csv").returncode == 2


def test_export_csv_of_millimeter_tracker_keeps_unit_and_marks_lost_pose(pclenav, tmp_path):
    with closing(BagWriter(tmp_path / "a.mcap")) as bag:
        make = bag.types.make_message
        settings = encode_settings("navigation", NavigationConfig(tracker_unit="mm"), {"pointer/measured_cp": "/tool"})
        bag.write("/pclenav/settings", make("std_msgs/msg/String", data=settings), 1)
        for w in (1.0, 0.0):
            message = make("geometry_msgs/msg/PoseStamped")
            message.pose.position.x = 250.0
            message.pose.orientation.w = w
            bag.write("/tool", message, 2)
    assert pclenav("export", "a.mcap", "--out", "a.csv").returncode == 0
    assert [(row["valid"], row["x_mm"]) for row in read_rows(tmp_path / "a.csv")] == [("1", "250.0"), ("0", "")]


def test_export_csv_of_procedure_keeps_labels_as_text_and_marks_unverified(pclenav, tmp_path):
    procedure = LoggedProcedure()
    procedure.save_acceptance()
    position = BiopsyPosition(np.array([-1.5, 2.0, 3.0]), 1.8)
    for label in LABELS:
        save_biopsy(procedure.probe_log, label, np.zeros((128, 128), np.uint8), 0.0, TiltEstimate(), position)
    assert pclenav("export", "--out", "a.csv").returncode == 0
    rows = read_rows(tmp_path / "a.csv", kind="biopsy", valid="1", x_mm="-1.5", error_bound_mm="1.8")
    assert [row["name"] for row in rows] == [*(f"'{label}" for label in LABELS[:3]), LABELS[3]]
    assert len(read_rows(tmp_path / "a.csv", kind="landmark", name="nasion")) == 1

    procedure.save_verification(passed=False)
    assert pclenav("export", procedure.directory, "--out", "b.csv").returncode == 0
    assert len(read_rows(tmp_path / "b.csv", kind="biopsy", valid="0", error_bound_mm="")) == len(LABELS)


@pytest.mark.parametrize(("name", "code"), [("missing", "file_missing"), ("text.mcap", "bad_bag")])
def test_export_csv_of_invalid_input_writes_nothing(pclenav, tmp_path, name, code):
    (tmp_path / "text.mcap").write_text("text")
    assert code in pclenav("export", name, "--out", "a.csv").stderr
    assert not (tmp_path / "a.csv").exists()


def test_tilt_estimate_of_bag_reproduces_recorded_tilts(pclenav):
    lines = parse_json_lines(pclenav("tilt", "estimate", DEMO_BAG, "--json"))
    frames = [row for row in read_bag(DEMO_BAG).read_samples() if row["kind"] == "frame"]
    assert [line["stamp_s"] for line in lines] == [row["time_s"] for row in frames]
    assert [line["tilt_x_deg"] for line in lines] == pytest.approx([row["tilt_x_deg"] for row in frames], abs=0.05)
    assert pclenav("tilt", "estimate", DEMO_BAG, "--image-topic", "/other").returncode == 2
