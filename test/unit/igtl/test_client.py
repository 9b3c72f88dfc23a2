import pytest

from pclenav_ros.igtl.client import ClockOffsetEstimator


@pytest.mark.parametrize(
    ("stamp_s", "now_s", "expected_s"),
    [
        pytest.param(10.0, 100.5, 100.0, id="same_camera_frame"),
        pytest.param(11.0, 100.9, 100.9, id="lower_latency"),
        pytest.param(11.0, 104.0, 101.001, id="backlog"),
        pytest.param(5.0, 101.0, 101.0, id="clock_set_back"),
        pytest.param(0.0, 101.0, 0.0, id="zero_stamp"),
    ],
)
def test_convert_stamp_second_message_uses_lowest_latency(stamp_s, now_s, expected_s):
    clock = ClockOffsetEstimator()
    assert clock.convert_stamp(10.0, 100.0) == 100.0
    assert clock.convert_stamp(stamp_s, now_s) == pytest.approx(expected_s)
