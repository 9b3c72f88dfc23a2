import pytest
from helpers import assert_raises_code
from sample_files import EXPECTED_LPS_MM, LPS_TABLE, read_positions, write_file

from pclenav_ros.errors import ErrorCode
from pclenav_ros.formats.coordinate_systems import CoordinateConvention
from pclenav_ros.formats.points import read_points

RAS_ROW = "lesion,-21.5,20.25,-10.5"
RAS_TABLE = f"name,x,y,z\n{RAS_ROW}\n"
CM_ROW = "lesion,2.15,-2.025,-1.05"
CM_TABLE = f"name,x,y,z\n{CM_ROW}\n"
FCSV_COLUMNS = "# columns = id,x,y,z,ow,ox,oy,oz,vis,sel,lock,label,desc,associatedNodeID\n"
FCSV_HEADER = "# Markups fiducial file version = 4.10\n# CoordinateSystem = 0\n" + FCSV_COLUMNS
FCSV_ROW = "node_0,-21.5,20.25,-10.5,0,0,0,1,1,1,0,lesion,,"


@pytest.mark.parametrize(
    "text",
    [
        "# RAS coordinates\n" + RAS_TABLE,
        "Targets in RAS (mm)\n\n" + RAS_TABLE,
        "CoordinateSystem,RAS,,\n" + RAS_TABLE,
        '"Coordinate system:","ras"\n' + RAS_TABLE,
        "# CoordinateSystem = 0\n" + RAS_TABLE,
        "space: right-anterior-superior\n" + RAS_TABLE,
        ",RAS,,\n" + RAS_TABLE,
        f"name,x,y,z\n# RAS\n{RAS_ROW}\n",
        f"name,R,A,S\n{RAS_ROW}\n",
        f"Label,R (mm),A (mm),S (mm)\n{RAS_ROW}\n",
        f"name,x_ras,y_ras,z_ras\n{RAS_ROW}\n",
        f"name,x,y,z,RAS\n{RAS_ROW}\n",
        f"name,x,y,z,space\n{RAS_ROW},RAS\n",
        f"name,x,y,z,Coordinate System\n{RAS_ROW},ras\n",
        f"name,x,y,z,unit\n{CM_ROW},cm\n",
        f"name,x,y,z,x_unit,y_unit,z_unit\n{CM_ROW},cm,cm,cm\n",
        f"name,x [cm],y [cm],z [cm]\n{CM_ROW}\n",
        f"name,x,y,z\n,(cm),(cm),(cm)\n{CM_ROW}\n",
        "Units;centimetres\n" + CM_TABLE.replace(",", ";"),
        "# all coordinates in cm\n" + CM_TABLE,
        "name,x (µm),y (µm),z (µm)\nlesion,21500,-20250,-10500\n",
        "# RAS, m\nname,x,y,z\nlesion,-0.0215,0.02025,-0.0105\n",
        "# converted from RAS\n# CoordinateSystem = LPS\n" + LPS_TABLE,
        "Patient M, KRAS study, 2 cm lesion, voxel size 0.5 mm\n" + LPS_TABLE,
        "name,x,y,z,radius (cm),cm,note\nlesion,21.5,-20.25,-10.5,1,2,right anterior superior iliac spine\n",
        "name,x,y,z,x_ras,y_ras,z_ras\nlesion,21.5,-20.25,-10.5,-21.5,20.25,-10.5\n",
        FCSV_HEADER + FCSV_ROW,
        FCSV_COLUMNS + FCSV_ROW,
        (FCSV_HEADER + FCSV_ROW).replace(",", ";").replace(".", ","),
        FCSV_HEADER + FCSV_ROW + "\r,2,0\n",
    ],
)
def test_read_points_applies_the_stated_axes_and_unit(tmp_path, text):
    assert read_positions(write_file(tmp_path, text)) == {"lesion": EXPECTED_LPS_MM}


def test_read_points_applies_each_rows_own_axes_and_unit(tmp_path):
    path = write_file(tmp_path, "name,x,y,z,space,unit\na,1,2,3,RAS,cm\nb,1,2,3,LPS,mm\n")
    assert read_positions(path) == {"a": [-10, -20, 30], "b": [1, 2, 3]}


def test_read_points_accepts_a_mention_that_agrees_with_the_option(tmp_path):
    path = write_file(tmp_path, "Planned on Monday, RAS\n" + RAS_TABLE)
    assert read_positions(path, CoordinateConvention("RAS")) == {"lesion": EXPECTED_LPS_MM}


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("# converted from RAS\n" + LPS_TABLE, "line 1: 'RAS' may be"),
        ("Patient: Ras\n" + LPS_TABLE, "'Ras' may be"),
        ("# these are not LPS\n" + RAS_TABLE, "'not LPS'"),
        ("# LAS coordinates\n" + LPS_TABLE, "'LAS'"),
        ("# voxel indices\n" + LPS_TABLE, "'voxel'"),
        ("# x points to the right\n" + RAS_TABLE, "x points to the right"),
        ("# measured in inches\n" + LPS_TABLE, "'inches'"),
        ("# exported in m\n" + LPS_TABLE, "'m' may be the unit"),
        ("# CoordinateSystem = IJK\n" + LPS_TABLE, "'IJK', and not RAS or LPS"),
        ("Units,furlongs\n" + LPS_TABLE, "'furlongs'"),
        (f"# CoordinateSystem = LPS\nname,r,a,s\n{RAS_ROW}\n", "line 1 states LPS"),
        (f"name,x (cm),y (mm),z (mm)\n{CM_ROW}\n", "states cm"),
        (f"name,x (px),y (px),z (px)\n{CM_ROW}\n", r"x \(px\).* lacks x, y, z"),
        (f"name,x,y,z,space\n{RAS_ROW},MNI\n", "line 2.*'MNI'"),
        (f"name,x,y,z,space\n{RAS_ROW},RAS\nb,1,2,3,\n", "line 3"),
        (f"name,x,y,z,Bezug\n{RAS_ROW},RAS\n", "line 2: 'RAS'"),
        (f"name,x,y,z,Einheit\n{CM_ROW},cm\n", "line 2: 'cm'"),
        (LPS_TABLE + "# CoordinateSystem = RAS\n" + RAS_TABLE, "line 3.*above the rows"),
        ("name;x;y;z\na;21,5;-1.208;3\n", "'-1.208' may group thousands"),
        ('name,x,y,z,note\na,1,2,3,"open\nb,4,5,6,\n', "line 2: a quotation mark"),
        ("name,x,y,z\na,1_0,2,3\n", "not a number"),
        ("x,y,z,name\n#-1,2,3,a\n4,5,6,b\n", "line 2"),
        ("1 2 3\n4 5\n", "line 2"),
    ],
)
def test_read_points_rejects_an_ambiguous_table_with_its_cause(tmp_path, text, cause):
    with assert_raises_code(ErrorCode.BAD_TABLE, cause):
        read_points(write_file(tmp_path, text))
