import json

import numpy as np
import pytest

from pclenav_ros.formats.markups import write_markups
from pclenav_ros.formats.points import read_points


def test_write_markups_output_reads_back_unchanged(tmp_path):
    write_markups(tmp_path / "a.mrk.json", [('"<b>", é', np.array([1, 2, 3.5]), "")], replace=False)
    assert [(name, position.tolist()) for name, position in read_points(tmp_path / "a.mrk.json")] == [
        ('"<b>", é', [1, 2, 3.5])
    ]
    assert json.loads((tmp_path / "a.mrk.json").read_text())["markups"][0]["coordinateSystem"] == "LPS"


@pytest.mark.parametrize(
    ("name", "count", "first_ras"),
    [
        ("slicer/markups/slicer_L1.fcsv", 2, (43.3769, 23.1343, 0)),
        ("slicer/markups/slicer3.fcsv", 56, (12.5, -93.5, 7.5)),
        ("slicer/markups/plus_FcsvReaderTest1.fcsv", 18, (-209.934, -223.544, 77)),
        ("slicer/markups/afids_cs0.fcsv", 32, (-0.231, 2.93275, -4.899)),
        ("slicer/markups/afids.mrk.json", 32, (-0.231, 2.93275, -4.899)),
        ("tracker/pelvis_phantom/pelvis_cropped_ct_fiducial_markers.mps", 4, (-310.870235, -75.634174, 195.412347)),
    ],
)
def test_read_points_real_markups_returns_known_coordinates(shared, name, count, first_ras):
    points = read_points(shared / "data" / name)
    assert len(points) == count
    assert np.allclose(points[0][1] * [-1, -1, 1], first_ras)
