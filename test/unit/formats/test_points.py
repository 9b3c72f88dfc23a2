import numpy as np
import pytest
from helpers import assert_raises_code
from sample_files import write_file

from pclenav_ros.errors import ErrorCode
from pclenav_ros.formats.coordinate_systems import CoordinateConvention
from pclenav_ros.formats.points import read_landmarks, read_points

SLICER_COLUMNS = "id,x,y,z,ow,ox,oy,oz,vis,sel,lock,label,desc,associatedNodeID"
FCSV_TEMPLATE = f"# Markups fiducial file version = 5.2\n# CoordinateSystem = {{}}\n# columns = {SLICER_COLUMNS}\n"
FCSV_ROWS_TEMPLATE = '1,{},0,0,0,1,1,1,0,Nose Tip,"a, b",,2,0\n2,0,0,0,0,0,0,1,1,1,0,unplaced,,,0,0\n'
MARKUPS_TEMPLATE = (
    '{{"markups": [{{{} "controlPoints": [{{"label": "NoseTip", "position": [{}]}}, '
    '{{"positionStatus": "undefined"}}]}}]}}'
)


@pytest.mark.parametrize(
    ("name", "text", "convention"),
    [
        ("a.fcsv", FCSV_TEMPLATE.format("LPS") + FCSV_ROWS_TEMPLATE.format("1,2,3"), CoordinateConvention("RAS")),
        ("a.fcsv", FCSV_TEMPLATE.format("1") + FCSV_ROWS_TEMPLATE.format("1,2,3"), CoordinateConvention()),
        ("a.FCSV", FCSV_TEMPLATE.format("RAS") + FCSV_ROWS_TEMPLATE.format("-1,-2,3"), CoordinateConvention()),
        ("a.fcsv", "# name = old\nnose-tip,-1,-2,3,1,1\n", CoordinateConvention()),
        ("a.fcsv", "nose-tip,1,2,3,1,1\n", CoordinateConvention("LPS")),
        ("a.mrk.json", MARKUPS_TEMPLATE.format('"coordinateSystem": "RAS",', "-1, -2, 3"), CoordinateConvention()),
        ("a.mrk.json", MARKUPS_TEMPLATE.format('"coordinateUnits": "um",', "1000, 2000, 3000"), CoordinateConvention()),
        ("a.csv", "label,r,a,s,defined\nnose tip,-1,-2,3,1\n", CoordinateConvention()),
        ("a.csv", "# CoordinateSystem = RAS\nname,x,y,z\nnose tip,-1,-2,3\n", CoordinateConvention()),
        ("a.csv", "name,x,y,z\nNOSETIP,1,2,3\n", CoordinateConvention()),
        ("a.csv", "name,x,y,z\nnose tip,-0.001,-0.002,0.003\n", CoordinateConvention("RAS", "m")),
    ],
)
def test_read_landmarks_in_any_format_returns_same_point(tmp_path, name, text, convention):
    (tmp_path / name).write_text(text)
    ((actual_name, position),) = read_landmarks(tmp_path / name, convention).items()
    assert actual_name == "nose_tip"
    assert np.allclose(position, [1, 2, 3])


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.fcsv", FCSV_TEMPLATE.format("2") + FCSV_ROWS_TEMPLATE.format("1,2,3")),
        ("a.fcsv", FCSV_TEMPLATE.format("LPS") + FCSV_ROWS_TEMPLATE.format("1,5,2,5,3,5")),
        ("a.fcsv", FCSV_TEMPLATE.format("LPS") + "1,1,2"),
        ("a.fcsv", FCSV_TEMPLATE.format("LPS") + "1,1,2,3,0,0,0,1,1,1,0,tumour,left, deep,volume\n"),
        ("a.csv", "name,x,y,z\na,1,2,3\nb,4,5,6\nTotal,5,7,9\n"),
        ("a.txt", "1,5 2,5\n3,5 4,5\n"),
        ("a.fcsv", "nose,1,5,2,5,3,5,1,1"),
        ("a.mrk.json", MARKUPS_TEMPLATE.format('"coordinateSystem": "IJK",', "1, 2, 3")),
        ("a.mrk.json", "[]"),
        ("a.mps", "<point_set_file>"),
    ],
)
def test_read_points_ambiguous_file_raises_bad_table(tmp_path, name, text):
    (tmp_path / name).write_text(text)
    with assert_raises_code(ErrorCode.BAD_TABLE):
        read_points(tmp_path / name)


@pytest.mark.parametrize(
    ("text", "names"), [("1 2 3\n\n4e0 5 6\n", ["1", "2"]), ("name,x,y,z\n# a note\n#1,1,2,3\n#2,4,5,6", ["#1", "#2"])]
)
def test_read_points_with_numbered_or_unnamed_rows_keeps_numbers(tmp_path, text, names):
    (tmp_path / "a.txt").write_text(text)
    assert {name: position.tolist() for name, position in read_points(tmp_path / "a.txt")} == dict(
        zip(names, [[1, 2, 3], [4, 5, 6]], strict=True)
    )


@pytest.mark.parametrize(
    ("name", "text", "code"),
    [
        ("a.txt", "1" * 40_000, ErrorCode.BAD_TABLE),
        ("a.txt", "1" * 400_000, ErrorCode.BAD_TABLE),
        ("a.txt", "1 2 " + "9" * 400, ErrorCode.NOT_FINITE),
        ("a.csv", "name,x,y,z\na,1,2," + "9" * 40_000, ErrorCode.NOT_FINITE),
        ("a.fcsv", "#" + " " * 40_000 + "a" + " ," * 20_000, ErrorCode.BAD_TABLE),
        ("a.fcsv", "a,1,2,1e300,1,1", ErrorCode.TOO_LARGE),
        ("a.json", "[" * 200_000, ErrorCode.BAD_TABLE),
        ("a.json", '{"markups": [{"controlPoints": [{"position": [1, 2, ' + "9" * 400 + "]}]}]}", ErrorCode.BAD_TABLE),
        ("a.mps", "<a>" * 20_000 + "</a>" * 20_000, ErrorCode.BAD_TABLE),
    ],
    ids=lambda value: value[:20],
)
def test_read_points_rejects_oversized_values_with_a_short_message(tmp_path, name, text, code):
    with assert_raises_code(code, "^.{1,500}$"):
        read_points(write_file(tmp_path, text, name))
