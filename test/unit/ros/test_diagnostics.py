import pytest

diagnostics = pytest.importorskip("pclenav_ros.ros.diagnostics")


@pytest.mark.parametrize(
    ("publisher_count", "sequence_numbers", "expected_count"),
    [
        (1, [70, 71, 75], 3),
        (2, [5, 900, 6, 901, 7, 902], 0),
        (2, [5, 900, 8, 901, 9, 903], 3),
    ],
    ids=["one publisher", "two publishers", "two publishers with gaps"],
)
def test_topic_statistics_counts_the_gaps_of_each_publisher(publisher_count, sequence_numbers, expected_count):
    statistics = diagnostics.TopicStatistics("/tf", True, 0.0, lambda: publisher_count)
    for index, sequence_number in enumerate(sequence_numbers):
        statistics.record_message(0.1 * index, 0.0, sequence_number, True)
    assert diagnostics.format_input_values([statistics.collect_status(1.0)])["/tf dropped"] == expected_count
