import numpy as np
from sample_files import write_file

from pclenav_ros.formats.tracker_logs import read_tracks


def test_read_tracks_applies_the_unit_in_a_matrix_files_title(tmp_path):
    path = write_file(tmp_path, "# Units: m\n1 0 0 0,1\n0 1 0 0,2\n0 0 1 -1,5\n0 0 0 1\n".encode("utf-16"))
    assert np.allclose(read_tracks(path)["tool"].poses[0, :3, 3], [100, 200, -1500])
