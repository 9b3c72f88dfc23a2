import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from pclenav_ros.geometry.transforms import UNKNOWN_POSE, make_transform
from pclenav_ros.tracking.config import SampleValidationConfig
from pclenav_ros.tracking.sample_validation import SampleValidator, TrackerSample

POSE = make_transform(Rotation.from_rotvec([0.1, 0.2, 0.3]), [10, 20, 1000])


def validate_poses(poses, stamps_s, arrival_times_s=None, **parameters):
    """Return whether each sample was accepted, and the lost count."""
    validator = SampleValidator("pointer", SampleValidationConfig(**parameters))
    accepted = [
        validator.validate_sample(TrackerSample("pointer", pose, "", round(stamp_s * 1e9)), now_s) is not None
        for pose, stamp_s, now_s in zip(poses, stamps_s, arrival_times_s or stamps_s, strict=True)
    ]
    return accepted, validator.lost_count


@pytest.mark.parametrize(
    ("parameter", "poses", "stamps_s"),
    [
        ("trust_zero_stamp", [POSE, POSE @ POSE], [0, 0]),
        ("trust_identity", [np.eye(4), np.eye(4)], [1, 2]),
        ("trust_frozen", [POSE, POSE], [1, 2]),
    ],
)
def test_validator_suspect_sample_is_accepted_only_with_its_parameter(parameter, poses, stamps_s):
    assert validate_poses(poses, stamps_s, [1, 2], **{parameter: True})[0] == [True, True]
    assert not validate_poses(poses, stamps_s, [1, 2])[0][-1]


def test_validator_duplicate_is_dropped_and_not_counted():
    assert validate_poses([POSE] * 3, [1.0] * 3) == ([True, False, False], 0)


def test_validator_duplicates_with_recomputed_stamps_are_dropped_and_not_counted():
    offsets_s = (0, 37e-6, -21e-6, 900e-6)
    poses = [make_transform(translation=[index, 0, 0]) for index in range(1, 11) for _ in offsets_s]
    stamps_s = [index * 0.05 + offset_s for index in range(1, 11) for offset_s in offsets_s]
    assert validate_poses(poses, stamps_s) == ([True, False, False, False] * 10, 0)


def test_validator_frozen_pose_at_1000_hz_counts_as_lost():
    assert validate_poses([POSE] * 100, [index / 1000 for index in range(1, 101)]) == ([True] + [False] * 99, 95)


def test_validator_frozen_pose_after_sentinel_is_rejected_and_timeout_counts_once():
    poses = [POSE, UNKNOWN_POSE, POSE, POSE @ POSE, POSE]
    assert validate_poses(poses, [1.0, 1.1, 1.2, 1.3, 2.0]) == ([True, False, False, True, True], 3)


def test_validator_frozen_point_after_nan_point_is_rejected():
    poses = [make_transform(translation=[x_mm, 0, 0]) for x_mm in (5.0, np.nan, 5.0)]
    assert validate_poses(poses, [1.0, 1.1, 1.2]) == ([True, False, False], 2)
