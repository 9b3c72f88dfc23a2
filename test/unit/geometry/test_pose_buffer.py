import pytest

from pclenav_ros.geometry.pose_buffer import PoseBuffer
from pclenav_ros.geometry.transforms import make_transform


def make_buffer(stamps_s, capacity=10):
    """Return a buffer in which each pose's x equals its stamp."""
    buffer = PoseBuffer(capacity)
    for stamp_s in stamps_s:
        buffer.add_pose(stamp_s, make_transform(translation=[stamp_s, 0, 0]))
    return buffer


def get_x(pose):
    return None if pose is None else pose[0, 3]


@pytest.mark.parametrize(
    ("stamp_s", "previous", "nearest", "interpolated"),
    [(0.0, 1, None, None), (1.0, 1, 1, 1), (1.75, 1, 2, 1.75), (3.0, 2, None, None), (5.25, 5, 5, None)],
)
def test_pose_buffer_queries_respect_tolerance_and_span(stamp_s, previous, nearest, interpolated):
    buffer = make_buffer([1.0, 2.0, 5.0])
    assert get_x(buffer.find_previous_pose(stamp_s)) == previous
    assert get_x(buffer.find_nearest_pose(stamp_s, tolerance_s=0.5)) == nearest
    assert get_x(buffer.interpolate_pose(stamp_s, max_span_s=2.0)) == interpolated


@pytest.mark.parametrize(("stamps_s", "expected"), [([1, 2, 3, 4], [2, 3, 4]), ([1, 5, 6, 2], [1, 2])])
def test_add_pose_at_capacity_or_after_clock_jump_discards_poses(stamps_s, expected):
    assert [entry.stamp_s for entry in make_buffer(stamps_s, capacity=3).select_interval(0, 9)] == expected


def test_find_nearest_pose_in_other_frame_returns_none():
    assert make_buffer([1.0]).find_nearest_pose(1.0, 0.5, "other") is None
