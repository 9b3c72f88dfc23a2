import signal
import time

import pytest
from geometry_msgs.msg import PoseStamped
from rclpy.qos import qos_profile_sensor_data

from pclenav_ros.bringup.node_specs import make_recorder_specs
from pclenav_ros.messages.bag_reader import BagReader
from pclenav_ros.messages.losses import parse_loss
from pclenav_ros.messages.topics import LOSSES_TOPIC

TOPICS = ("/pointer/measured_cp", "/reference/measured_cp", "/probe/measured_cp")


def publish_poses(publishers, pose_count, rate_hz):
    message = PoseStamped()
    start_s = time.monotonic()
    for index in range(pose_count):
        time.sleep(max(0.0, start_s + index / rate_hz - time.monotonic()))
        for publisher in publishers:
            publisher.publish(message)


@pytest.fixture
def recording(launch_nodes, client, tmp_path):
    """Return the recorder's process, its diagnostics, and best-effort publishers that it has subscribed to."""
    publishers = [client.create_publisher(PoseStamped, topic, qos_profile_sensor_data) for topic in TOPICS]
    diagnostics = client.collect_diagnostics("recorder")
    (node,) = launch_nodes(make_recorder_specs(tmp_path / "poses.mcap"))
    client.wait_until(lambda: all(publisher.get_subscription_count() for publisher in publishers))
    client.spin_for(0.3)
    return node.process, diagnostics, publishers


def stop_and_open_bag(process, tmp_path):
    time.sleep(0.2)
    process.terminate()
    assert process.wait(10) == 0
    return BagReader(tmp_path / "poses.mcap")


def test_recorder_at_1000_hz_per_tool_keeps_every_pose(recording, tmp_path):
    process, _, publishers = recording
    publish_poses(publishers, 2000, 1000)
    bag = stop_and_open_bag(process, tmp_path)
    assert [len(list(bag.read_records([topic]))) for topic in TOPICS] == [2000] * 3
    assert bag.find_topic(LOSSES_TOPIC) is None


def test_recorder_after_stall_counts_every_lost_pose(recording, client, tmp_path):
    process, diagnostics, publishers = recording
    publish_poses(publishers[:1], 20, 100)
    process.send_signal(signal.SIGSTOP)
    publish_poses(publishers[:1], 8000, 20_000)
    process.send_signal(signal.SIGCONT)
    publish_poses(publishers[:1], 100, 100)
    client.wait_until(lambda: int(diagnostics.get("lost_messages", 0)))
    bag = stop_and_open_bag(process, tmp_path)
    losses = [
        parse_loss(bag.decode_record(record), bag.path) for record in bag.read_records([bag.find_topic(LOSSES_TOPIC)])
    ]
    lost_count = sum(loss.count for loss in losses if loss.topic == TOPICS[0])
    assert lost_count == 8120 - len(list(bag.read_records(TOPICS)))
    assert "messages_lost" in diagnostics["message"]
    assert TOPICS[0] in diagnostics["message"]
