import numpy as np
import pytest
from helpers import assert_raises_code
from sample_files import EXPECTED_LPS_MM, LPS_TABLE, read_positions, write_file

from pclenav_ros.errors import ErrorCode
from pclenav_ros.formats.points import read_capture

CAPTURE_TABLE = "name,x,y,z\nnose_tip,0.5,-22.25,-42\ntrace,1,2,3\n"


def read_capture_text(tmp_path, text):
    (tmp_path / "points.csv").write_bytes(text.encode() if isinstance(text, str) else text)
    return read_capture(tmp_path / "points.csv")


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.csv", "name,x,y,z\n#A,1,2,3\n# checked twice, on day 3,,\n# 2,1,2,3\n"),
        ("a.fcsv", "# color = 0.4,1,1\n#A,-1,-2,3,1,1\n# 2,-1,-2,3,1,1\n"),
    ],
)
def test_read_points_keeps_names_that_start_with_a_hash(tmp_path, name, text):
    assert read_positions(write_file(tmp_path, text, name)) == {"#A": [1, 2, 3], "# 2": [1, 2, 3]}


@pytest.mark.parametrize(
    ("encoding", "name"),
    [
        *((encoding, "Keilbeinhöhle") for encoding in ("cp1252", "utf-16", "utf-16-le", "utf-16-be", "utf-8-sig")),
        ("cp1252", "ÖÄÜß"),
        ("utf-8", "ÖÄÜß"),
        ("utf-8", "где"),
        ("utf-16", "病变"),
    ],
)
def test_read_points_decodes_names_exactly(tmp_path, encoding, name):
    path = write_file(tmp_path, LPS_TABLE.replace("lesion", name).encode(encoding))
    assert read_positions(path) == {name: EXPECTED_LPS_MM}


@pytest.mark.parametrize("delimiter", ["\t", " ", ";", " \t", "; "])
def test_read_points_accepts_bare_decimal_commas(tmp_path, delimiter):
    path = write_file(tmp_path, delimiter.join(["21,5", "-20,25", "-10,5"]))
    assert read_positions(path) == {"1": EXPECTED_LPS_MM}


@pytest.mark.parametrize(
    "text",
    [
        CAPTURE_TABLE,
        "\ufeff" + CAPTURE_TABLE.replace("\n", "\r\n"),
        CAPTURE_TABLE.replace("\n", "\r"),
        CAPTURE_TABLE.replace(",", ";").replace(".", ","),
        CAPTURE_TABLE.replace(",", "\t"),
        CAPTURE_TABLE.replace(",", "   "),
        CAPTURE_TABLE.replace(",", " , ").upper(),
        "Case 7, morning\n\n" + CAPTURE_TABLE.replace("\n", "\n,,,\n\n"),
        'z,Name,note,y,x\n-42,"Nose Tip","soft, red",\N{MINUS SIGN}22.25,"0,5"\n3,Trace,,2,1',
        CAPTURE_TABLE.replace("x,y,z", "X (mm),Y [mm],z_mm"),
    ],
)
def test_read_capture_in_any_dialect_returns_same_points(tmp_path, text):
    capture = read_capture_text(tmp_path, text)
    assert list(capture.landmarks) == ["nose_tip"]
    assert capture.landmarks["nose_tip"].tolist() == [0.5, -22.25, -42]
    assert np.array_equal(capture.trace, [[1, 2, 3]])


@pytest.mark.parametrize(
    ("text", "code", "match"),
    [
        ("", ErrorCode.BAD_TABLE, "header"),
        ("name,x,y,z\n", ErrorCode.BAD_TABLE, "no rows"),
        (CAPTURE_TABLE.replace("x,y,z", "x (in),y (in),z (in)"), ErrorCode.BAD_TABLE, "header"),
        (CAPTURE_TABLE.replace(".", ","), ErrorCode.BAD_TABLE, "line 2"),
        (CAPTURE_TABLE + "trace,1,2\n", ErrorCode.BAD_TABLE, "line 4"),
        (CAPTURE_TABLE + "trace,1,,3\n", ErrorCode.BAD_TABLE, "'y' is empty"),
        (CAPTURE_TABLE + "trace,1,two,3\n", ErrorCode.BAD_TABLE, "not a number"),
        (CAPTURE_TABLE + 'trace,1,"1,234.5",3\n', ErrorCode.BAD_TABLE, "not a number"),
        (CAPTURE_TABLE + 'trace,1,"1,234",3\n', ErrorCode.BAD_TABLE, "decimal mark"),
        (CAPTURE_TABLE + "trace,1,NaN,3\n", ErrorCode.NOT_FINITE, "line 4"),
        (CAPTURE_TABLE + "trace,-3.7e28,0,0\n", ErrorCode.TOO_LARGE, "lost tool"),
        (CAPTURE_TABLE + "Nose-Tip,1,2,3\n", ErrorCode.DUPLICATE_NAME, "nose_tip"),
        (CAPTURE_TABLE.encode("utf-16")[:-1], ErrorCode.FILE_UNREADABLE, "UTF-8"),
    ],
)
def test_read_capture_invalid_table_raises_with_cause(tmp_path, text, code, match):
    with assert_raises_code(code, match):
        read_capture_text(tmp_path, text)
