"""Property tests: each parser returns valid values or raises PclenavError for any mutation of a valid file."""

import json
from contextlib import suppress

import numpy as np
import pytest
from byte_mutation import mutate_bytes
from helpers import assert_raises_code
from hypothesis import given
from hypothesis import strategies as st
from sample_files import encode_mkt
from tracker_log_text import format_matrices, format_motive_export, format_ndi_export, format_plus_sequence

from pclenav_ros.errors import ErrorCode, PclenavError
from pclenav_ros.formats.cells import parse_number
from pclenav_ros.formats.mkt import read_mkt
from pclenav_ros.formats.points import read_points
from pclenav_ros.formats.tilt_dataset import read_labels
from pclenav_ros.formats.tracker_logs import read_tracks
from pclenav_ros.geometry.transforms import is_rigid, make_transform

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")

POSES = np.array([make_transform(translation=[1.5, -2.25, 100 * index]) for index in (1, 2)])
MARKUP = {"coordinateSystem": "RAS", "coordinateUnits": "cm", "controlPoints": [{"label": "a", "position": [1, 2, 3]}]}
POINT_FILES = {
    "table.csv": "# RAS\nname,x (cm),y,z,unit\na,1.5,2,3,cm\n#b,4,5,6,cm\n",
    "bare.txt": "1,5\t2\t3\n4\t5\t6\n",
    "slicer.fcsv": "# CoordinateSystem = 0\n# columns = label,x,y,z,sel,vis\na,1.5,2,3,1,1\n",
    "slicer.json": json.dumps({"markups": [MARKUP]}),
    "mitk.mps": "<a><time_series><point><id>0</id><x>1</x><y>2</y><z>3</z></point></time_series></a>",
}
TRACKER_LOGS = {
    "a.txt": format_matrices,
    "a.mha": format_plus_sequence,
    "ndi.csv": format_ndi_export,
    "motive.csv": format_motive_export,
}


@pytest.fixture(scope="module")
def directory(tmp_path_factory):
    return tmp_path_factory.mktemp("inputs")


@given(st.floats(allow_nan=False), st.sampled_from(".,"))
def test_parse_number_inverts_repr_with_either_decimal_mark(value, mark):
    assert parse_number(repr(value).replace(".", mark)) == value


@given(
    names=st.lists(st.text('#aé ,;"1', min_size=1).map(str.strip).filter(bool), min_size=1, max_size=3),
    position=st.tuples(*3 * [st.floats(-2000, 2000)]),
    delimiter=st.sampled_from(",;\t| "),
    mark=st.sampled_from(".,"),
    line_end=st.sampled_from(["\n", "\r\n", "\r"]),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "cp1252"]),
)
def test_read_points_returns_what_any_dialect_wrote(directory, names, position, delimiter, mark, line_end, encoding):
    numbers = [repr(value).replace(".", mark) for value in position]
    rows = [["name", "x", "y", "z"], *([name.replace('"', '""'), *numbers] for name in names)]
    text = line_end.join(delimiter.join(f'"{cell}"' for cell in row) for row in rows)
    (directory / "dialect.csv").write_bytes(text.encode(encoding))
    points = read_points(directory / "dialect.csv")
    assert [(name, tuple(values)) for name, values in points] == [(name, position) for name in names]


@pytest.mark.parametrize("name", POINT_FILES)
@given(data=st.data())
def test_read_points_returns_finite_points_or_rejects_a_mutated_file(directory, name, data):
    (directory / name).write_bytes(data.draw(mutate_bytes(POINT_FILES[name].encode())))
    with suppress(PclenavError):
        for label, position in read_points(directory / name):
            assert label.encode().decode() == label
            assert position.shape == (3,)
            assert np.isfinite(position).all()


@given(mutate_bytes(b"file,site,tilt_x_deg,tilt_y_deg,gap_um\na.png,c,1.5,,20\n"))
def test_read_labels_returns_bounded_tilts_or_rejects_a_mutated_file(directory, content):
    (directory / "labels.csv").write_bytes(content)
    with suppress(PclenavError):
        for label in read_labels(directory):
            assert np.nanmax(np.abs(label.target[:2])) <= 45


@pytest.mark.parametrize("name", TRACKER_LOGS)
@given(data=st.data())
def test_read_tracks_returns_rigid_poses_or_rejects_a_mutated_log(directory, name, data):
    (directory / name).write_bytes(data.draw(mutate_bytes(TRACKER_LOGS[name](POSES).encode())))
    with suppress(PclenavError):
        for track in read_tracks(directory / name).values():
            assert not np.isinf(track.stamps_s).any()
            assert is_rigid(track.select_valid_poses().poses).all()


@pytest.mark.parametrize("name", ["a.mha", "ndi.csv", "motive.csv"])
def test_read_tracks_rejects_a_log_that_is_truncated_inside_a_position(tmp_path, name):
    text = TRACKER_LOGS[name](
        np.array([make_transform(translation=[1, 2, 3]), make_transform(translation=[1, 2, 777.0])])
    )
    (tmp_path / name).write_text(text[: text.rindex("777") + 2])
    with assert_raises_code(ErrorCode.BAD_TABLE, "truncated"):
        read_tracks(tmp_path / name)


@given(mutate_bytes(encode_mkt([np.ones((4, 4), np.uint8)] * 2, text=b"width=4\n")))
def test_read_mkt_returns_images_or_rejects_a_mutated_file(directory, content):
    (directory / "a.mkt").write_bytes(content)
    with suppress(PclenavError):
        for frame in read_mkt(directory / "a.mkt"):
            assert frame.ndim == 2
            assert frame.dtype == np.uint16
