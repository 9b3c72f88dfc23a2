import csv
from contextlib import closing

import cv2
import numpy as np
import pytest
import tifffile
from helpers import parse_json_lines
from mosaic_scenes import Bundle, compute_max_error_px, make_raster

from pclenav_ros.messages.bag_writer import BagWriter
from pclenav_ros.messages.encode import MessageFactory
from pclenav_ros.tilt.estimate import TiltEstimate

PATH_PX = make_raster(line_count=2)


@pytest.fixture(scope="module")
def frames():
    return list(map(Bundle().render_frame, PATH_PX))


@pytest.fixture
def directory(tmp_path, frames):
    (tmp_path / "frames").mkdir()
    for index, frame in enumerate(frames):
        cv2.imwrite(str(tmp_path / "frames" / f"={index}.png"), frame)
    return tmp_path / "frames"


def read_table(path):
    with path.open(encoding="utf-8-sig") as stream:
        return list(csv.DictReader(stream))


def get_positions_px(lines):
    return np.array([(line["x_px"], line["y_px"]) for line in lines], float)


def test_mosaic_of_directory_with_positions_writes_pyramid_preview_and_table(pclenav, tmp_path, directory):
    rows = "".join(f"={index}.png,{2 * x},{2 * y}\n" for index, (x, y) in enumerate(PATH_PX))
    (tmp_path / "robot.csv").write_text(f"file,x_um,y_um\n{rows}")
    (directory / "=999.png").write_bytes(b"truncated")
    result = pclenav("mosaic", directory, "--out", "a.ome.tif", "--positions", "robot.csv", "--json")
    *lines, unreadable = parse_json_lines(result)
    assert result.returncode == 0
    assert compute_max_error_px(get_positions_px(lines), PATH_PX) < 0.6
    assert unreadable["x_px"] is None
    assert unreadable["reason"].startswith("file_unreadable")
    with tifffile.TiffFile(tmp_path / "a.ome.tif") as tiff:
        pixels = tifffile.xml2dict(tiff.ome_metadata)["OME"]["Image"]["Pixels"]
        levels = [level.asarray() for level in tiff.series[0].levels]
    assert pixels["PhysicalSizeX"] == pixels["PhysicalSizeY"] == pytest.approx(2, rel=0.005)
    assert pixels["PhysicalSizeXUnit"] == "\N{MICRO SIGN}m"
    assert [level.shape[1] for level in levels] == pytest.approx([594, 297, 149], abs=4)
    assert levels[2].mean() == pytest.approx(levels[0].mean(), rel=0.01)
    assert cv2.imread(str(tmp_path / "a.preview.png")).shape[:2] == levels[0].shape
    table = read_table(tmp_path / "a.frames.csv")
    assert table[0]["file"] == "'=0.png"
    assert np.array_equal(get_positions_px(table[:-1]), get_positions_px(lines))
    assert np.isfinite([float(table[5][name]) for name in ("x_um", "tilt_x_deg", "tilt_y_deg", "gap_um")]).all()


def test_mosaic_of_video_lists_duplicates_and_invents_no_pixel_size(pclenav, tmp_path, frames):
    writer = cv2.VideoWriter(str(tmp_path / "DOE.avi"), cv2.VideoWriter_fourcc(*"MJPG"), 24, frames[0].shape, False)
    for frame in np.repeat(frames, 2, axis=0):
        writer.write(frame)
    writer.release()
    result = pclenav("mosaic", "DOE.avi", "--out", "a.ome.tif", "--no-tilt", "--json")
    lines = parse_json_lines(result)
    assert [line["frame"] for line in lines] == list(range(2 * len(frames)))
    assert compute_max_error_px(get_positions_px(lines), PATH_PX.repeat(2, axis=0)) < 0.6
    assert "pixel size is unknown" in result.stderr
    assert b"PhysicalSize" not in (tmp_path / "a.ome.tif").read_bytes()
    assert "DOE" not in (tmp_path / "a.frames.csv").read_text()


def test_mosaic_of_bag_takes_recorded_tilts_and_commissioned_scale(pclenav, tmp_path, frames):
    with closing(BagWriter(tmp_path / "scan.mcap")) as bag:
        factory = MessageFactory(bag.types.make_message)
        state = factory.make_message("pclenav/msg/ControllerState", field_radius=291e-6)
        bag.write("/rig/pivot_controller/state", state, 10**9, True)
        for index, frame in enumerate(frames):
            time_ns = (index + 1) * 10**9
            header = factory.make_header("pcle_optical", time_ns)
            tilt = TiltEstimate(np.array([0.5, -1.0, index]), np.ones(3))
            bag.write("/rig/pcle/image_raw", factory.make_image(frame, header), time_ns, False)
            bag.write("/rig/pcle/tilt", factory.make_tilt_error(tilt, header), time_ns, False)
    lines = parse_json_lines(pclenav("mosaic", "scan.mcap", "--out", "a.ome.tif", "--json"))
    assert compute_max_error_px(get_positions_px(lines), PATH_PX) < 0.6
    assert [line["gap_um"] for line in lines] == list(range(len(frames)))
    assert lines[5]["x_um"] / lines[5]["x_px"] == pytest.approx(291 / 97, rel=0.02)


def test_mosaic_of_two_sites_writes_two_series_and_positions_of_first_only(pclenav, tmp_path, directory):
    for index, position_px in enumerate(PATH_PX[:8]):
        cv2.imwrite(str(directory / f"other-{index}.png"), Bundle().render_frame(position_px, tissue_seed=1))
    lines = parse_json_lines(pclenav("mosaic", directory, "--out", "a.ome.tif", "--no-tilt", "--json"))
    assert [(line["mosaic"], line["x_px"]) for line in lines[-8:]] == [(1, None)] * 8
    assert compute_max_error_px(get_positions_px(read_table(tmp_path / "a.frames.csv")[-8:]), PATH_PX[:8]) < 0.6
    with tifffile.TiffFile(tmp_path / "a.ome.tif") as tiff:
        assert [series.is_pyramidal for series in tiff.series] == [True, True]


@pytest.mark.parametrize(
    ("arguments", "code"),
    [
        (["missing", "--out", "a.ome.tif"], "file_missing"),
        (["frames/=0.png", "--out", "a.ome.tif"], "no_overlap"),
        (["frames", "--out", "a.png"], "output_unwritable"),
        (["frames", "--out", "earlier.ome.tif"], "output_exists"),
        (["frames", "--out", "a.ome.tif", "--positions", "earlier.frames.csv"], "bad_table"),
    ],
)
def test_mosaic_with_bad_input_exits_with_one_message_and_writes_nothing(pclenav, tmp_path, directory, arguments, code):
    (tmp_path / "earlier.frames.csv").write_text("file,x_um,y_um\nother.png,0,0\n")
    result = pclenav("mosaic", *arguments, "--no-tilt")
    assert result.returncode == 2
    assert result.stderr.startswith(f"pclenav: {code}: ")
    assert len(result.stderr.splitlines()) == 1
    assert sorted(path.name for path in tmp_path.iterdir()) == ["earlier.frames.csv", "frames"]
