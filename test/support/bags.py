"""The committed bag, and helpers that copy parts of it."""

from contextlib import closing
from pathlib import Path

from pclenav_ros.messages.bag_reader import BagReader
from pclenav_ros.messages.bag_writer import BagWriter
from pclenav_ros.messages.topics import LOSSES_TOPIC

DEMO_BAG = Path(__file__).parents[1] / "data/demo.mcap"


def read_demo_records(excluded_prefixes=()):
    bag = BagReader(DEMO_BAG)
    return list(bag.read_records([topic for topic in bag.topics if not topic.startswith(excluded_prefixes)]))


def write_demo_records(path, records, losses=(), latched=False):
    """Write `records` of the demo bag and the recorder's `losses` to a new bag, and return its path."""
    message_types = BagReader(DEMO_BAG).topics
    with closing(BagWriter(path)) as writer:
        for record in records:
            writer.write_serialized(record.topic, message_types[record.topic], record.data, record.time_ns, latched)
        for loss in losses:
            message = writer.types.make_message("std_msgs/msg/String", data=loss.model_dump_json())
            writer.write(f"/{LOSSES_TOPIC}", message, round(loss.after_s * 1e9))
    return path


def find_registration_index(records, predicate):
    """Return the index of the first Registration message in the demo's `records` that satisfies `predicate`."""
    bag = BagReader(DEMO_BAG)
    return next(
        index
        for index, record in enumerate(records)
        if record.topic == "/navigation/registration" and predicate(bag.decode_record(record))
    )


def list_differing_topics(result):
    return [comparison.topic for comparison in result.comparisons if comparison.first_difference]
