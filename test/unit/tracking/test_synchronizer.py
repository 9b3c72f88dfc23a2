import pytest
from helpers import assert_raises_code

from pclenav_ros.errors import ErrorCode
from pclenav_ros.geometry.transforms import make_transform
from pclenav_ros.tracking.config import SampleValidationConfig
from pclenav_ros.tracking.sample_validation import TrackerSample
from pclenav_ros.tracking.synchronizer import ReferenceSynchronizer


@pytest.fixture
def synchronizer():
    return ReferenceSynchronizer(SampleValidationConfig(), use_reference=True)


def add_sample(synchronizer, tool, x_mm, stamp_s, frame_id="tracker", now_s=None):
    """Return the x coordinate of each synchronized sample."""
    sample = TrackerSample(tool, make_transform(translation=[x_mm, 0, 0]), frame_id, round(stamp_s * 1e9))
    return [output.pose[0, 3] for output in synchronizer.on_sample(sample, now_s or stamp_s)]


@pytest.mark.parametrize("tool_order", [("pointer", "reference"), ("reference", "pointer")])
def test_synchronizer_camera_frames_1_ms_apart_pair_equal_stamps_in_either_order(synchronizer, tool_order):
    outputs_mm = []
    for index in (1, 2, 3):
        for tool in tool_order:
            outputs_mm += add_sample(synchronizer, tool, index + (10 if tool == "pointer" else 0), 1 + index / 1000)
    assert outputs_mm == [10, 10, 10]


@pytest.mark.parametrize(
    ("pointer_s", "next_reference_s", "expected_mm"),
    [
        pytest.param(1.01, 1.04, [18], id="interpolated"),
        pytest.param(1.01, 1.2, [19], id="nearest"),
        pytest.param(1.05, 1.1, [], id="unpaired"),
    ],
)
def test_synchronizer_pointer_between_references_depends_on_intervals(
    synchronizer, pointer_s, next_reference_s, expected_mm
):
    add_sample(synchronizer, "reference", 1, 1.0)
    assert add_sample(synchronizer, "pointer", 20, pointer_s) == []
    assert add_sample(synchronizer, "reference", 5, next_reference_s) == pytest.approx(expected_mm)


def test_synchronizer_other_frame_or_clock_raises(synchronizer):
    assert add_sample(synchronizer, "pointer", 1, 1.0, "a") == []
    assert add_sample(synchronizer, "reference", 1, 1.0, "b") == []
    with assert_raises_code(ErrorCode.WRONG_FRAME):
        synchronizer.check_tool_tracked("pointer", 1)
    assert add_sample(synchronizer, "pointer", 2, 1.0, "b", now_s=500) == []
    with assert_raises_code(ErrorCode.STALE_INPUT, "clock"):
        synchronizer.check_tool_tracked("pointer", 500)
