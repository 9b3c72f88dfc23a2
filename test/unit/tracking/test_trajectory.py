import numpy as np
import pytest
from calibration_poses import generate_hand_eye_poses, generate_pivot_poses
from helpers import assert_raises_code
from tracker_log_text import format_matrices, format_motive_export, format_ndi_export, format_plus_sequence

from pclenav_ros.errors import ErrorCode
from pclenav_ros.formats.tracker_logs import read_tracks
from pclenav_ros.tracking.trajectory import Trajectory, pair_hand_eye_poses


@pytest.mark.parametrize(
    ("name", "format_log"),
    [
        ("a.txt", format_matrices),
        ("a.igs.mha", format_plus_sequence),
        ("a.csv", format_ndi_export),
        ("b.csv", format_motive_export),
    ],
)
def test_select_valid_poses_each_log_format_omits_lost_poses(tmp_path, rng, name, format_log):
    poses = generate_pivot_poses(rng, 30)
    (tmp_path / name).write_text(format_log(poses))
    (trajectory,) = read_tracks(tmp_path / name).values()
    assert np.allclose(trajectory.select_valid_poses().poses, poses, atol=1e-5)


@pytest.mark.parametrize(
    "corrupt_text",
    [lambda text: text[: len(text) // 2 + 20], lambda text: text.replace("0,000000;", "5;", 1)],
    ids=["truncated", "not_rigid"],
)
def test_read_tracks_corrupt_matrices_raises_bad_table(tmp_path, rng, corrupt_text):
    (tmp_path / "a.txt").write_text(corrupt_text(format_matrices(generate_pivot_poses(rng, 30))))
    with assert_raises_code(ErrorCode.BAD_TABLE):
        read_tracks(tmp_path / "a.txt")


def test_pair_hand_eye_poses_without_stamps_pairs_by_row(rng):
    platform, tool = (Trajectory(np.full(5, np.nan), poses) for poses in generate_hand_eye_poses(rng, 5))
    tool.poses[0] = np.nan
    assert np.array_equal(pair_hand_eye_poses(platform, tool, None), [platform.poses[1:], tool.poses[1:]])
    with assert_raises_code(ErrorCode.BAD_TABLE, "row counts"):
        pair_hand_eye_poses(platform, tool.select_valid_poses(), None)
