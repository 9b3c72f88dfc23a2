import cv2
import numpy as np
import pytest
from helpers import assert_raises_code, parse_json_lines
from sample_files import write_file

from pclenav_ros.errors import ErrorCode
from pclenav_ros.formats.tilt_dataset import read_labels
from pclenav_ros.sim.probe.datasets import generate_site_images


@pytest.mark.parametrize(
    "text", ["file,site,tilt_y_deg\na.png,1,2.5\n", "file;site;tilt_x_deg;tilt_y_deg\na.png;1;;2,5\n"]
)
def test_read_labels_with_one_axis_returns_nan_for_other(tmp_path, text):
    (tmp_path / "labels.csv").write_text(text)
    assert np.array_equal(read_labels(tmp_path)[0].target, [np.nan, 2.5, np.nan], equal_nan=True)


def test_read_labels_with_axis_in_other_unit_raises_bad_table(tmp_path):
    (tmp_path / "labels.csv").write_text("file,site,tilt_x_deg,Tilt Y (rad)\na.png,1,2.5,0.1\n")
    with assert_raises_code(ErrorCode.BAD_TABLE, "name it 'tilt_y_deg'"):
        read_labels(tmp_path)


@pytest.mark.parametrize("preset", ["field", "compact"])
def test_train_and_evaluate_with_one_labeled_axis_succeed(pclenav, tmp_path, preset):
    rows = ["file,site,tilt_x_deg"]
    for site in range(3):
        for index, (frame, tilt_deg, _) in enumerate(generate_site_images(5, site, 6)):
            cv2.imwrite(str(tmp_path / f"{site}_{index}.png"), frame)
            rows.append(f"{site}_{index}.png,{site},{tilt_deg[0]}")
    (tmp_path / "labels.csv").write_text("\n".join(rows))
    (trained,) = parse_json_lines(
        pclenav("tilt", "train", ".", "--out", "model", "--preset", preset, "--epochs", 1, "--json")
    )
    assert 0 < trained["validation_error_deg"] < (3 if preset == "field" else 20)
    if preset == "field":
        assert parse_json_lines(pclenav("tilt", "evaluate", ".", "--model", "model", "--json"))[0]["error_deg"] < 2


@pytest.mark.parametrize("heading", ["y_tilt_deg", "Y tilt (°)", "tiltY [degrees]"])
def test_read_labels_accepts_a_headings_words_in_any_order(tmp_path, heading):
    write_file(tmp_path, f"file,site,tilt_x_deg,{heading},Gap (µm)\na.png,c,1.5,2,20\n", "labels.csv")
    assert read_labels(tmp_path)[0].target == (1.5, 2, 20)


@pytest.mark.parametrize("heading", ["y_tilt", "angle_y", "pitch", "y_deg", "probe_gap_mm", "standoff"])
def test_read_labels_rejects_an_unread_column_that_resembles_a_label(tmp_path, heading):
    write_file(tmp_path, f"file,site,tilt_x_deg,{heading}\na.png,c,1.5,2\n", "labels.csv")
    with assert_raises_code(ErrorCode.BAD_TABLE, heading):
        read_labels(tmp_path)
