import cv2
import numpy as np
import pytest
from sensor_msgs.msg import Image

from pclenav_ros.bringup.node_specs import NodeSpec
from pclenav_ros.messages.decode import stamp_to_seconds


def test_frame_source_publishes_cropped_video_at_its_frame_rate(launch_nodes, client, tmp_path):
    video_path = str(tmp_path / "clip.avi")
    writer = cv2.VideoWriter(video_path, cv2.VideoWriter.fourcc(*"MJPG"), 12, (400, 300))
    for index in range(120):
        writer.write(np.full((300, 400, 3), index, np.uint8))  # the gray level is the index
    writer.release()
    images = client.collect_messages(Image, "pcle/image_raw")
    launch_nodes([NodeSpec("frame_source", (), {"video": video_path, "crop": [10, 20, 200, 150]})])
    client.wait_until(lambda: len(images) > 24)

    frame_count = images[-1].data[0] - images[0].data[0]
    duration_s = stamp_to_seconds(images[-1].header.stamp) - stamp_to_seconds(images[0].header.stamp)
    assert (images[-1].width, images[-1].height) == (200, 150)
    assert frame_count / duration_s == pytest.approx(12, rel=0.15)
