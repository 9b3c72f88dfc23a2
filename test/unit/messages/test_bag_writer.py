from bags import read_demo_records, write_demo_records
from mcap.reader import make_reader
from rosbags.highlevel import AnyReader


def test_bag_writer_directory_is_readable_by_rosbags_and_mcap(tmp_path):
    directory = write_demo_records(tmp_path / "copy", read_demo_records(), latched=True)
    with AnyReader([directory]) as reader, (directory / "copy_0.mcap").open("rb") as file:
        tips = [
            reader.deserialize(data, connection.msgtype)
            for connection, _, data in reader.messages()
            if connection.topic == "/navigation/tip"
        ]
        assert 0 < tips[-1].error_bound < 0.003
        assert make_reader(file).get_summary().statistics.message_count == reader.message_count
