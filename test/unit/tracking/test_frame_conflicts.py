import pytest

from pclenav_ros.errors import ErrorCode
from pclenav_ros.tracking.frame_conflicts import CONFLICT_TIMEOUT_S, FrameConflictDetector, FrameUpdate


def make_update(sequence_number, parent="tracker", static_value=None):
    return FrameUpdate("tool", parent, 0, static_value, sequence_number)


@pytest.mark.parametrize(
    ("first", "second", "interval_s", "is_conflict"),
    [
        pytest.param(make_update(7), make_update(9), 0.02, False, id="one_publisher"),
        pytest.param(make_update(7), make_update(1), 2.0, False, id="restart"),
        pytest.param(make_update(7), make_update(3), 0.02, True, id="interleaved"),
        pytest.param(make_update(7), make_update(7), 0.02, True, id="equal_counts"),
        pytest.param(make_update(None), make_update(None, "other"), 0.02, True, id="two_parents"),
        pytest.param(make_update(1, static_value=(1,)), make_update(5), 60.0, True, id="static_and_dynamic"),
        pytest.param(make_update(1, static_value=(1,)), make_update(1, static_value=(2,)), 60.0, True, id="two_static"),
        pytest.param(
            make_update(1, static_value=(1,)), make_update(1, static_value=(1,)), 60.0, False, id="static_restart"
        ),
        pytest.param(
            make_update(1, static_value=(1,)), make_update(2, static_value=(2,)), 60.0, False, id="static_update"
        ),
    ],
)
def test_detector_reports_second_publisher_of_used_frame(first, second, interval_s, is_conflict):
    detector = FrameConflictDetector()
    detector.add_updates([first], 0.0)
    detector.add_updates([second], interval_s)
    assert bool(detector.find_conflict(["tool"], interval_s)) == is_conflict
    assert detector.find_conflict(["other"], interval_s) is None


def test_detector_reports_foreign_transform_to_own_frame_until_timeout():
    detector = FrameConflictDetector(["image"])
    detector.record_publication("image", 5)
    detector.add_updates([FrameUpdate("image", "patient", 5)], 0.0)
    assert detector.find_conflict([], 0.0) is None
    detector.add_updates([FrameUpdate("image", "patient", 6)], 1.0)
    assert detector.find_conflict([], 1.0).code is ErrorCode.WRONG_FRAME
    assert detector.find_conflict([], 1.0 + CONFLICT_TIMEOUT_S) is None
