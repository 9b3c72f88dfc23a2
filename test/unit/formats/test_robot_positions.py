from pathlib import Path

import pytest
from helpers import assert_raises_code

from pclenav_ros.errors import ErrorCode
from pclenav_ros.formats.robot_positions import read_robot_positions


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        ("file,x_um,y_um\na.png,0,0\nb.png,1.5,-20\n", "utf-8"),
        ("Scan 3\n\nY (µm);File name;X (µm)\n0;C:\\scans\\A.PNG;0\n;;\n-20;C:\\scans\\B.PNG;1,5\n", "cp1252"),
        ("frame\tx_mm\ty_mm\r\n0\t0\t0\r\n1\t0.0015\t-0.02\r\n2\t\t\r\n", "utf-16"),
        ("frame,file,x_m,y_m\n0,a,0,0\n1,b,1.5e-6,-2e-5\n", "utf-8-sig"),
    ],
)
def test_robot_positions_in_any_spelling_give_same_micrometers(tmp_path, text, encoding):
    (tmp_path / "robot.csv").write_text(text, encoding, newline="")
    positions = read_robot_positions(tmp_path / "robot.csv")
    assert positions.find_position_um(Path("frames/b.png"), 0, 1) == pytest.approx([1.5, -20])
    assert positions.find_position_um(Path("frames/c.png"), 0, 2) is None


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("file,x,y\na.png,0,0\n", "with their unit"),
        ("x_um,y_um\n0,0\n", "'file' or 'frame'"),
        ("file,x_um,y_um\na.png,0,0\na.png,1,0\n", "another position"),
        ("file,x_um,y_um\na.png,0,\n", "'y_um' is empty"),
        ("frame,x_um,y_um\n1.5,0,0\n", "index"),
    ],
)
def test_robot_positions_with_ambiguous_table_name_cause(tmp_path, text, cause):
    (tmp_path / "robot.csv").write_text(text)
    with assert_raises_code(ErrorCode.BAD_TABLE, cause):
        read_robot_positions(tmp_path / "robot.csv")
