import shutil

import pytest
import zstandard
from bags import DEMO_BAG
from helpers import assert_raises_code
from rosbags.rosbag2 import CompressionFormat, CompressionMode, StoragePlugin, Writer
from rosbags.typesys import Stores, get_typestore

from pclenav_ros.errors import ErrorCode
from pclenav_ros.messages.bag_files import is_bag
from pclenav_ros.messages.bag_reader import BagReader

TYPESTORE = get_typestore(Stores.ROS2_JAZZY)


def write_bag(directory, topic, message, storage=StoragePlugin.MCAP, compression=None):
    """Write one message, and return the storage file."""
    writer = Writer(directory, version=9, storage_plugin=storage)
    if compression:
        writer.set_compression(compression, CompressionFormat.ZSTD)
    with writer:
        connection = writer.add_connection(topic, message.__msgtype__, typestore=TYPESTORE)
        writer.write(connection, 10**9, TYPESTORE.serialize_cdr(message, message.__msgtype__))
    return next(file for file in directory.iterdir() if file.name != "metadata.yaml")


def write_integer_bag(directory, value, **options):
    return write_bag(directory, "/value", TYPESTORE.types["std_msgs/msg/Int32"](value), **options)


def write_splits(directory, names):
    (directory / "bag").mkdir()
    for index, name in enumerate(names):
        shutil.move(write_integer_bag(directory / str(index), index), directory / "bag" / name)
    return directory / "bag"


def read_values(path):
    bag = BagReader(path)
    return [bag.decode_record(record).data for record in bag.read_records(bag.topics)]


@pytest.mark.parametrize("pattern", ["run_2_{index}.mcap", "{index}_run_2_2027_01_08-10_{minute}_00.mcap"])
def test_bag_reader_reads_splits_in_index_order(tmp_path, pattern):
    names = [pattern.format(index=index, minute=59 - index) for index in (8, 9, 10, 11)]
    assert read_values(write_splits(tmp_path, names)) == [0, 1, 2, 3]


@pytest.mark.parametrize(
    ("names", "expected_message"),
    [
        (["run_0.mcap", "run_2.mcap"], "lacks split 1"),
        (["0_run_2027_01_08-10_00_00.mcap", "0_run_2027_01_09-10_00_00.mcap"], "not one bag"),
        (["0_a_2027_01_08-10_00_00.mcap", "1_b_2027_01_08-10_01_00.mcap"], "not one bag"),
    ],
)
def test_bag_reader_rejects_splits_that_are_not_one_recording(tmp_path, names, expected_message):
    with assert_raises_code(ErrorCode.BAD_BAG, expected_message):
        BagReader(write_splits(tmp_path, names))


def test_bag_reader_rejects_a_directory_without_its_last_split(tmp_path):
    directory = write_splits(tmp_path, ["run_0.mcap"])
    metadata = "rosbag2_bagfile_information: {relative_file_paths: [run_0.mcap, run_1.mcap]}"
    (directory / "metadata.yaml").write_text(metadata)
    with assert_raises_code(ErrorCode.BAD_BAG, "1 of the 2 files"):
        BagReader(directory)


@pytest.mark.parametrize("storage", [StoragePlugin.MCAP, StoragePlugin.SQLITE3])
@pytest.mark.parametrize("compression", [CompressionMode.FILE, CompressionMode.MESSAGE])
def test_bag_reader_reads_a_compressed_file_directly_or_by_its_directory(tmp_path, storage, compression):
    file = write_integer_bag(tmp_path / "bag", 7, storage=storage, compression=compression)
    assert is_bag(file)
    assert read_values(file) == [7]
    assert read_values(file.parent) == [7]


def test_bag_reader_reads_the_original_when_a_crash_interrupted_compression(tmp_path):
    directory = write_splits(tmp_path, ["run_0.mcap"])
    (directory / "run_0.mcap.zstd").write_bytes(zstandard.compress((directory / "run_0.mcap").read_bytes())[:20])
    assert read_values(directory) == [0]


def test_bag_reader_deletes_its_decompressed_copy(tmp_path, monkeypatch):
    file = write_integer_bag(tmp_path / "bag", 7, compression=CompressionMode.FILE)
    (tmp_path / "temporary").mkdir()
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path / "temporary"))
    bag = BagReader(file)
    assert any((tmp_path / "temporary").iterdir())
    del bag
    assert not any((tmp_path / "temporary").iterdir())


@pytest.mark.parametrize(
    "corrupt_data",
    [
        lambda data: b"invalid" * 99,
        lambda data: data[:9000] + bytes(99) + data[9099:],
        lambda data: data[:9000] + bytes(99) + data[9099:-9999],
    ],
    ids=["not MCAP", "corrupt chunk", "corrupt chunk and truncated"],
)
def test_bag_reader_rejects_a_corrupt_file(tmp_path, corrupt_data):
    (tmp_path / "a.mcap").write_bytes(corrupt_data(DEMO_BAG.read_bytes()))
    with assert_raises_code(ErrorCode.BAD_BAG):
        bag = BagReader(tmp_path / "a.mcap")
        list(bag.read_records(bag.topics))
