import os
import re
import signal
import socket
from pathlib import Path

import numpy as np
import pyigtl
import pytest
from live_surgeon import LiveSurgeon, make_navigation_specs
from patient_fixture import IMAGE_FROM_PATIENT
from pclenav.msg import NavigatedTip, Registration, Tracking, Verification
from sensor_msgs.msg import Joy
from tf2_msgs.msg import TFMessage
from visualization_msgs.msg import Marker, MarkerArray

from pclenav_ros.bringup.node_specs import NodeSpec
from pclenav_ros.geometry.transforms import invert_transform, make_transform, scale_translation
from pclenav_ros.messages.decode import decode_points_mm, decode_transform
from pclenav_ros.ros.convert import message_factory
from pclenav_ros.ros.qos import LATCHED_QOS

KILL_COUNT = int(os.environ.get("PCLENAV_REPEATS", "3"))


def decode_last_tf(messages):
    """Return the last `image_from_patient` in the TFMessages."""
    stamped = [item for message in messages for item in message.transforms if item.child_frame_id == "patient_image"][
        -1
    ]
    assert stamped.header.frame_id == "patient_reference"
    return invert_transform(scale_translation(decode_transform(stamped.transform), 1000))


def list_shared_memory_threads(pid):
    """Return Fast DDS's listener threads. Killing one can leave its port unusable for the next process."""
    names = [path.read_text() for path in Path(f"/proc/{pid}/task").glob("*/comm")]
    return [name for name in names if re.match(r"dds\.shm\.\d", name)]


def assert_viewers_follow_navigation(client, surgeon, igtl_port, image_from_patient):
    """Compare the markers and the OpenIGTLink messages with the registration, before and after a reset."""
    skins = client.collect_messages(Marker, "navigation/skin", LATCHED_QOS)
    marker_arrays = client.collect_messages(MarkerArray, "navigation/markers", LATCHED_QOS)
    tip_markers = client.collect_messages(Marker, "navigation/tip_marker")
    slicer = pyigtl.OpenIGTLinkClient("127.0.0.1", igtl_port)
    received = {}

    def has_slicer_state(status_pattern, is_tip_hidden):
        received.update({message.device_name: message for message in slicer.get_latest_messages()})
        if not received.keys() >= {
            "Status",
            "TipToRas",
            "ReferenceToRas",
            "pointerToRas",
            "Proximity",
        } or not re.fullmatch(status_pattern, received["Status"].string):
            return False
        return (received["TipToRas"].matrix[0, 3] > 999) == is_tip_hidden

    try:
        client.wait_until(lambda: has_slicer_state("Navigating", False) and skins and marker_arrays and tip_markers)
        assert np.allclose(received["ReferenceToRas"].matrix, np.diag([-1, -1, 1, 1]) @ image_from_patient, atol=1e-3)
        assert np.allclose(received["TipToRas"].matrix[:3, 3], surgeon.verification_point * [-1, -1, 1], atol=1)
        assert np.allclose(received["pointerToRas"].matrix[:3, 3], received["TipToRas"].matrix[:3, 3], atol=1)
        closest = surgeon.case.skin.find_closest_points(decode_points_mm(skins[0].points[::50]))
        assert np.abs(closest.signed_distances).max() < 2
        assert {marker.ns for marker in marker_arrays[-1].markers} >= {"landmarks", "trace", "targets"}
        assert surgeon.execute_command("reset").success
        client.wait_until(lambda: has_slicer_state("NOT NAVIGATING.*", True))
    finally:
        slicer.stop()


@pytest.mark.hazard
def test_navigation_node_publishes_registration_only_while_accepted(launch_nodes, client, case):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        igtl_port = listener.getsockname()[1]
    launch_nodes([*make_navigation_specs(), NodeSpec("viewers", (), {"igtl_port": igtl_port})])
    surgeon = LiveSurgeon(client, case)
    tf_messages = client.collect_messages(TFMessage, "/tf")
    pedal_publisher = client.create_publisher(Joy, "pedal", 10)
    surgeon.capture_patient()
    surgeon.hold_tip(surgeon.verification_point)
    assert "unknown_landmark" in surgeon.execute_command("capture_landmark", "chin").message
    assert "wrong_step" in surgeon.execute_command("accept").message
    assert not tf_messages
    first_transform = surgeon.accept_registration()
    client.wait_until(lambda: len(tf_messages) > 1)
    assert np.allclose(decode_last_tf(tf_messages), first_transform)
    assert surgeon.compute_error_mm(first_transform) < 1000 * max(surgeon.registrations[-1].error_bounds)

    surgeon.reference_offset = make_transform(None, [10, 0, 0])
    assert "check_failed" in surgeon.verify_accuracy().message
    client.spin_for(0.2)
    tf_messages.clear()
    assert surgeon.execute_command("reset").success
    surgeon.capture_patient()
    surgeon.hold_tip(surgeon.verification_stroke[0])
    surgeon.wait_for_state("check")
    assert not tf_messages
    verifications = client.collect_messages(Verification, "navigation/verification", LATCHED_QOS)
    surgeon.tap_pedal(pedal_publisher)
    client.wait_until(lambda: verifications and verifications[-1].recording)
    surgeon.move_tip([*surgeon.verification_stroke[::3], surgeon.verification_point])
    for expected_state in ("accept", "navigate"):
        client.spin_for(0.8)
        surgeon.tap_pedal(pedal_publisher)
        surgeon.wait_for_state(expected_state, 5)

    late_tf_messages = client.collect_messages(TFMessage, "/tf")
    tips = client.collect_messages(NavigatedTip, "navigation/tip")
    client.wait_until(lambda: len(late_tf_messages) > 1 and len(tf_messages) > 1 and tips)
    second_transform = decode_last_tf(late_tf_messages)
    assert np.allclose(decode_last_tf(tf_messages), second_transform)
    assert surgeon.compute_error_mm(second_transform, IMAGE_FROM_PATIENT @ surgeon.reference_offset) < 1.5
    tip_error_mm = np.linalg.norm(decode_points_mm([tips[-1].position])[0] - surgeon.verification_point)
    assert tip_error_mm < 1000 * tips[-1].error_bound

    assert_viewers_follow_navigation(client, surgeon, igtl_port, second_transform)
    late_tf_messages.clear()
    tips.clear()
    late_registrations = client.collect_messages(Registration, "navigation/registration", LATCHED_QOS)
    client.spin_for(0.5)
    assert len(late_tf_messages) + len(tips) < 8
    assert late_registrations[-1].state == "landmarks"
    late_tf_messages.clear()
    client.spin_for(0.3)
    assert not late_tf_messages


@pytest.mark.hazard
@pytest.mark.slow
def test_navigation_node_after_kill_resumes_confirmed_captures(launch_nodes, client, case, rng, records):
    """Each kill occurs at a random time during a stroke, except the last, which occurs while navigating."""
    surgeon = LiveSurgeon(client, case)
    registrations = surgeon.registrations
    tf_messages = client.collect_messages(TFMessage, "/tf")
    names = list(surgeon.landmarks)
    (node,) = launch_nodes(make_navigation_specs())

    def restart_node():
        node.process.send_signal(signal.SIGKILL)
        node.process.wait()
        client.reset_service_discovery()
        registrations.clear()
        (new_node,) = launch_nodes(make_navigation_specs())
        client.wait_until(lambda: new_node.check_running() or (registrations and registrations[-1].resumable))
        surgeon.retry_until_success("resume")
        client.wait_until(lambda: not registrations[-1].resumable)
        return new_node

    for name in names:
        surgeon.capture_landmark(name)
    assert list_shared_memory_threads(os.getpid())
    assert not list_shared_memory_threads(node.process.pid)
    for index in range(KILL_COUNT):
        surgeon.capture_landmark(names[index % 4])
        surgeon.trace_stroke(surgeon.strokes[index % len(surgeon.strokes)])
        client.spin_for(0.1)
        confirmed = registrations[-1]
        stroke = surgeon.strokes[-1 - index % 3]
        surgeon.move_tip([stroke[0]] * 6)
        surgeon.retry_until_success("start_trace")
        surgeon.path_mm.extend(stroke[::2])
        client.spin_for(rng.uniform(0, 0.4))
        node = restart_node()
        resumed = registrations[-1]
        assert resumed.landmark_names == confirmed.landmark_names
        assert resumed.landmarks == confirmed.landmarks
        assert resumed.strokes in (confirmed.strokes, confirmed.strokes + 1)
    image_from_patient = surgeon.accept_registration()
    node = restart_node()
    tf_messages.clear()
    assert not surgeon.execute_command("accept").success
    surgeon.wait_for_state("check")
    assert not tf_messages
    assert np.allclose(surgeon.accept_registration(), image_from_patient)
    assert len(list(records.glob("2*"))) == 1


def test_navigation_node_missing_tf_frame_is_named_in_reason(launch_nodes, client):
    launch_nodes(make_navigation_specs(source="tf", pointer="stylos", use_reference=False))
    statuses = client.collect_messages(Tracking, "navigation/tracking")
    publisher = client.create_publisher(TFMessage, "/tf", 10)
    message = message_factory.make_tf(np.eye(4), message_factory.make_header("camera", 1), "stylus")
    client.create_timer(0.05, lambda: publisher.publish(message))
    client.wait_until(lambda: statuses and "camera, stylus" in statuses[-1].reason)
    assert "'stylos' (pointer) never appeared" in statuses[-1].reason
