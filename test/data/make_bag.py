"""Generate the bag that the replay tests use.

Usage: ./run python test/data/make_bag.py test/data/demo.mcap

It records the offline demo with small JPEG images. The probe's pipeline stops once the controller is aligned.
"""

import sys
from contextlib import closing
from functools import partial
from pathlib import Path

import cv2

from pclenav_ros.files import compute_file_sha256
from pclenav_ros.formats.case import read_case
from pclenav_ros.formats.tilt_model import read_tilt_model
from pclenav_ros.messages.bag_writer import BagWriter
from pclenav_ros.messages.encode import MessageFactory
from pclenav_ros.messages.topics import COMPRESSED_IMAGE_TOPIC, IMAGE_TOPIC
from pclenav_ros.paths import get_shipped_case_path
from pclenav_ros.sim.offline_system import OfflineNavigationSystem, OfflineProbeSystem
from pclenav_ros.sim.patient.surgeon import SurgeonConfig
from pclenav_ros.sim.probe.scene import Scene

IMAGE_SIDE_PX = 256
JPEG_QUALITY = 80
FINAL_CYCLE_COUNT = 30  # of navigation, after the surgeon has finished


def write_message(bag, topic, message, time_ns):
    """Write `message` to the bag, unless it is the simulator's ground truth."""
    if not topic.startswith("sim/"):
        name = COMPRESSED_IMAGE_TOPIC if topic == IMAGE_TOPIC else topic.lstrip("/")
        bag.write(f"/{name}", message, time_ns, latched=topic.startswith("pclenav/"))


def compress_image(message_factory, image, header):
    """Return a CompressedImage message, and the image that it decodes to."""
    resized = cv2.resize(image, (IMAGE_SIDE_PX, IMAGE_SIDE_PX), interpolation=cv2.INTER_AREA)
    data = cv2.imencode(".jpg", resized, [cv2.IMWRITE_JPEG_QUALITY, JPEG_QUALITY])[1].ravel()
    message = message_factory.make_message("sensor_msgs/msg/CompressedImage", header=header, format="jpeg", data=data)
    return message, cv2.imdecode(data, cv2.IMREAD_UNCHANGED)


def record_demo(bag):
    message_factory = MessageFactory(bag.types.make_message)
    publish_message = partial(write_message, bag)
    probe = OfflineProbeSystem(read_tilt_model(), Scene(seed=0), None, message_factory, publish_message)
    probe.camera = partial(compress_image, message_factory)
    case_path = get_shipped_case_path()
    surgeon_config = SurgeonConfig(pointer_tip_mm=(-12, 0, 160))
    navigation = OfflineNavigationSystem(
        read_case(case_path), compute_file_sha256(case_path), surgeon_config, message_factory, publish_message
    )

    while navigation.surgeon.status != "finished":
        is_probe_due = probe.now_s < navigation.now_s and probe.status != "aligned"
        (probe if is_probe_due else navigation).run_cycle()
        if probe.status == "aligned":
            probe.flush()
    for _ in range(FINAL_CYCLE_COUNT):
        navigation.run_cycle()
    if probe.status != "aligned":
        sys.exit(f"The controller's final state is {probe.status!r}, expected 'aligned'.")


if __name__ == "__main__":
    with closing(BagWriter(Path(sys.argv[1]))) as bag_writer:
        record_demo(bag_writer)
