import pytest

from pclenav_ros.messages.losses import LossDetector


@pytest.mark.parametrize(
    ("publisher_count", "events", "expected_counts"),
    [
        (1, [(0, 70), (1, 71), (2, 80)], [8]),
        (2, [(0, 5), (0, 900), (1, 901), (1, 6), (2, 902)], []),
        (2, [(0, 5), (0, 900), (1, 904), (1, 8)], [3, 2]),
        (2, [(0, 5), (9, 6), (10, 50)], [43]),
        (1, [(0, 5), (9, 6), (10, 1), (11, 2)], []),
    ],
    ids=["late join", "two publishers", "both lose", "one is idle", "restart"],
)
def test_loss_detector_counts_gaps_of_each_publisher(publisher_count, events, expected_counts):
    detector = LossDetector("/tf")
    detector.set_publisher_count(publisher_count, 0.0)
    losses = [detector.detect_loss(sequence_number, time_s) for time_s, sequence_number in events]
    assert [loss.count for loss in losses if loss] == expected_counts
