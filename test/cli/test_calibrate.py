import numpy as np
from calibration_poses import (
    MARKER_FROM_BASE,
    PIVOT_POINT_MM,
    PIVOT_TIP_MM,
    generate_hand_eye_poses,
    generate_pivot_poses,
)
from helpers import parse_json_lines

from pclenav_ros.formats.json_record import read_record
from pclenav_ros.geometry.transforms import make_transform
from pclenav_ros.replay.tracker_log import write_trajectories
from pclenav_ros.tracking.hand_eye_calibration import BaseCalibration
from pclenav_ros.tracking.pivot_calibration import TipCalibration
from pclenav_ros.tracking.trajectory import Trajectory


def write_pose_bag(path, stamps_s, **poses_by_tool):
    write_trajectories(path, {tool: Trajectory(stamps_s, poses) for tool, poses in poses_by_tool.items()})


def test_calibrate_tip_with_bag_writes_record(pclenav, tmp_path, rng):
    pointer_poses = generate_pivot_poses(rng)
    reference_poses = generate_pivot_poses(rng, noise_mm=9)
    write_pose_bag(tmp_path / "bag", np.arange(200) / 20, pointer=pointer_poses, reference=reference_poses)
    (result,) = parse_json_lines(pclenav("calibrate-tip", "bag", "--out", "tip.json", "--json"))
    assert np.allclose([result["tip_mm"], result["pivot_mm"]], [PIVOT_TIP_MM, PIVOT_POINT_MM], atol=0.3)
    assert 0.3 < result["rms_mm"] < 0.4
    assert list(read_record(tmp_path / "tip.json", TipCalibration).tip_mm) == result["tip_mm"]


def test_calibrate_base_with_tracker_latency_pairs_stationary_poses(pclenav, tmp_path, rng):
    platform_poses, marker_from_tool = (np.repeat(poses, 10, axis=0) for poses in generate_hand_eye_poses(rng, 40))
    marker_poses = np.array([make_transform(None, PIVOT_POINT_MM + rng.normal(0, 0.01, 3)) for _ in platform_poses])
    tool_poses = marker_poses @ np.roll(marker_from_tool, 1, axis=0)  # the tracker lags by one sample
    write_pose_bag(
        tmp_path / "bag", np.arange(400) / 10, smarpod=platform_poses, pointer=tool_poses, probe=marker_poses
    )
    assert pclenav("calibrate-base", "bag").returncode == 2
    assert pclenav("calibrate-base", "bag", "--marker", "probe", "--out", "base.json").returncode == 0
    calibration = read_record(tmp_path / "base.json", BaseCalibration)
    assert np.allclose(calibration.marker_from_base_mm, MARKER_FROM_BASE, atol=0.8)
