"""The tilt_estimator process, with images that the test publishes."""

import array
import signal

import cv2
import numpy as np
import pytest
from pclenav.msg import TiltError
from robot_specs import select_simulation_specs
from sensor_msgs.msg import CompressedImage, Image
from std_msgs.msg import Header

from pclenav_ros.ros.convert import message_factory
from pclenav_ros.ros.qos import make_sensor_qos
from pclenav_ros.sim.probe.datasets import generate_site_images


@pytest.fixture(scope="module")
def image():
    return next(generate_site_images(7, 0, 1))[0]


def test_estimator_node_copies_image_header_and_skips_to_newest_image(launch_nodes, client, model, image):
    (node,) = launch_nodes(select_simulation_specs("tilt_estimator"))
    publisher = client.create_publisher(Image, "pcle/image_raw", make_sensor_qos(50))
    tilts = client.collect_messages(TiltError, "pcle/tilt")

    def send_image(stamp_s, pixels, encoding="mono8"):
        """Publish `pixels`, and return whether the newest tilt has its stamp."""
        message = message_factory.make_image(pixels, Header(frame_id="probe"))
        message.header.stamp.sec = stamp_s
        message.encoding = encoding
        publisher.publish(message)
        client.spin_for(0.05)
        return bool(tilts) and tilts[-1].header.stamp.sec == stamp_s

    def request_tilt(*arguments):
        client.wait_until(lambda: send_image(*arguments))
        return tilts[-1]

    tilt = request_tilt(1, image)
    expected = model.estimator.fork().estimate_tilt(image)  # without the field of view from an earlier test
    assert tilt.valid
    assert tilt.header.frame_id == "probe"
    assert np.degrees([tilt.tilt_x, tilt.tilt_y]) == pytest.approx(expected.tilt_deg, abs=1e-3)
    assert [tilt.gap, tilt.gap_stddev] == pytest.approx([expected.gap_um * 1e-6, expected.stddev[2] * 1e-6])

    for stamp_s, pixels, encoding, code in ((2, 0 * image, "mono8", "frame_blank"), (3, image, "h264", "bad_frame")):
        tilt = request_tilt(stamp_s, pixels, encoding)
        assert not tilt.valid
        assert tilt.reason.startswith(code)

    node.process.send_signal(signal.SIGSTOP)
    for stamp_s in range(10, 20):
        send_image(stamp_s, np.ascontiguousarray(image[::2, ::2]))
    node.process.send_signal(signal.SIGCONT)
    client.spin_for(1)
    assert 1 <= sum(tilt.header.stamp.sec >= 10 for tilt in tilts) < 10


def test_estimator_node_receives_large_images_from_reliable_publisher(launch_nodes, client, image):
    launch_nodes(select_simulation_specs("tilt_estimator"))
    pixels = cv2.resize(image, (1024, 1024)).astype("<u2") * 16
    message = Image(height=1024, width=1024, encoding="mono16", step=2048, data=array.array("B", pixels.tobytes()))
    publisher = client.create_publisher(Image, "pcle/image_raw", 1)
    tilts = client.collect_messages(TiltError, "pcle/tilt")
    client.create_timer(0.2, lambda: publisher.publish(message))
    client.wait_until(lambda: len(tilts) >= 5)
    assert all(tilt.valid for tilt in tilts)


@pytest.mark.parametrize("is_reliable", [True, False])
def test_estimator_node_reports_timed_out_topic_and_receives_compressed_images(
    launch_nodes, client, image, is_reliable
):
    launch_nodes(select_simulation_specs("tilt_estimator"), "-r", "pcle/image_raw:=/scope/image")
    tilts = client.collect_messages(TiltError, "pcle/tilt")
    diagnostics = client.collect_diagnostics("tilt_estimator")
    client.wait_until(lambda: "no messages on /scope/image" in diagnostics.get("message", ""))

    data = array.array("B", cv2.imencode(".jpg", image)[1].tobytes())
    publisher = client.create_publisher(CompressedImage, "scope/image/compressed", make_sensor_qos(1, is_reliable))
    client.create_timer(
        0.05, lambda: publisher.publish(CompressedImage(header=client.make_header(""), format="jpeg", data=data))
    )
    client.wait_until(lambda: float(diagnostics.get("/scope/image/compressed rate_hz", 0)) > 10)
    assert tilts
    assert all(tilt.valid for tilt in tilts)
    assert diagnostics["message"] == "estimating"
    assert 0 < float(diagnostics["/scope/image/compressed age_s"]) < 1
