import itertools
import math

import numpy as np
import pytest
from geometry_msgs.msg import PointStamped
from live_surgeon import LiveSurgeon, make_navigation_specs
from patient_fixture import IMAGE_FROM_PATIENT
from pclenav.msg import Biopsy, ControllerState, Registration
from pclenav.srv import ProbeGoal, StartMosaic, Step
from scipy.spatial.transform import Rotation
from screens import render_tissue
from sensor_msgs.msg import Image, Joy
from tf2_msgs.msg import TFMessage

from pclenav_ros.bringup.node_specs import NodeSpec, make_companion_specs, make_simulation_specs
from pclenav_ros.formats.json_record import write_record
from pclenav_ros.geometry.transforms import invert_transform, make_transform, transform_points
from pclenav_ros.messages.decode import decode_image_from_patient_mm, decode_points_mm, stamp_to_seconds
from pclenav_ros.navigation.commands import SERVICES
from pclenav_ros.records.biopsies import read_biopsies
from pclenav_ros.records.event_log import read_events
from pclenav_ros.records.store import PROBE_LOG
from pclenav_ros.ros.convert import message_factory
from pclenav_ros.ros.qos import LATCHED_QOS
from pclenav_ros.tracking.hand_eye_calibration import BaseCalibration

MARKER_FROM_BASE = make_transform(Rotation.from_rotvec([1, -2, 0.5]), [50, 20, -70])
IMAGE_FROM_BASE = make_transform(Rotation.from_rotvec([0.3, 0.2, -1]), [5, -40, -30])


@pytest.mark.slow
def test_logbook_twenty_biopsies_after_head_motion_are_within_bounds(launch_nodes, client):
    specs = make_simulation_specs(seed=31)
    launch_nodes([*specs, *make_companion_specs(specs[0], "logbook")])
    registrations = client.collect_messages(Registration, "navigation/registration", LATCHED_QOS)
    biopsies = client.collect_messages(Biopsy, "logbook/biopsy", LATCHED_QOS)
    true_tips = client.collect_messages(PointStamped, "sim/probe_place")
    client.wait_until(lambda: registrations and registrations[-1].state == "navigate", 120)
    initial_tip = true_tips[-1].point
    client.spin_for(3)
    assert math.dist(*decode_points_mm([initial_tip, true_tips[-1].point])) > 15
    for _ in range(25):  # a biopsy during a stall has no position
        client.call_service(Step, "logbook/biopsy")
        client.spin_for(0.2)
    located = [biopsy for biopsy in biopsies if not biopsy.reason][:20]
    true_stamps_s = np.array([stamp_to_seconds(tip.header.stamp) for tip in true_tips])
    indices = [np.abs(true_stamps_s - stamp_to_seconds(biopsy.tilt.header.stamp)).argmin() for biopsy in located]
    expected_mm = decode_points_mm([true_tips[index].point for index in indices])
    errors_mm = np.linalg.norm(decode_points_mm([biopsy.position for biopsy in located]) - expected_mm, axis=1)
    bounds_mm = np.array([1000 * biopsy.error_bound for biopsy in located])
    bounded_count = np.sum(errors_mm <= bounds_mm)
    print(f"mean error {errors_mm.mean():.2f} mm; {bounded_count} within their bound of {bounds_mm.mean():.2f} mm")
    assert len(located) == 20
    assert errors_mm.mean() < 2
    assert bounded_count >= 18


def assert_probe_goals_are_lateral(client):
    """Request goals for the simulated robot, whose tip is at z = 37.4 mm. The test takes the controller's role."""
    goals = client.collect_messages(PointStamped, "pivot_controller/tip_goal")
    registrations = client.collect_messages(Registration, "navigation/registration", LATCHED_QOS)
    client.wait_until(lambda: registrations)
    registered_from_true = decode_image_from_patient_mm(registrations[-1]) @ invert_transform(IMAGE_FROM_PATIENT)

    def request_goal(point_in_base_mm, expected_start):
        """Repeat the request, since a stall of the machine makes the poses stale."""
        position = message_factory.make_point(
            transform_points(registered_from_true @ IMAGE_FROM_BASE, np.array(point_in_base_mm)) / 1000
        )
        responses = []

        def is_expected():
            responses.append(client.call_service(ProbeGoal, "logbook/probe_goal", position=position, move=True))
            return responses[-1].message.startswith(expected_start)

        client.wait_until(is_expected, 10)
        return responses[-1]

    request_goal([0.2, 0, 38.4], "disarmed")
    client.create_publisher(ControllerState, "pivot_controller/state", LATCHED_QOS).publish(
        ControllerState(state="aligned")
    )
    response = request_goal([6, 0, 37.4], "unreachable")
    assert decode_points_mm([response.base_translation])[0] == pytest.approx([6, 0, 0], abs=0.1)
    assert not goals
    request_goal([0.2, 0, 38.4], "sent")
    client.wait_until(lambda: goals)
    assert decode_points_mm([goals[0].point])[0] == pytest.approx([0.2, 0, 37.4], abs=0.1)


def test_logbook_pedal_with_base_marker_saves_located_biopsy(launch_nodes, client, case, tmp_path, records, rng):
    fit = {"covariance": np.diag(3 * [0] + 3 * [1.0]).tolist(), "rms_mm": 0, "rms_deg": 0, "poses": 50, "bound_mm": 2.8}
    write_record(tmp_path / "base", BaseCalibration(marker_from_base_mm=MARKER_FROM_BASE.tolist(), **fit), False)
    logbook = NodeSpec("logbook", (), {"calibration": str(tmp_path / "base"), "marker_frame": "base_marker"})
    launch_nodes([*make_navigation_specs(), logbook, *make_simulation_specs()[:2]])
    surgeon = LiveSurgeon(client, case)
    tf_publisher = client.create_publisher(TFMessage, "/tf", 10)
    pedal_publisher = client.create_publisher(Joy, "pedal", 10)
    patient_from_marker = invert_transform(IMAGE_FROM_PATIENT) @ IMAGE_FROM_BASE @ invert_transform(MARKER_FROM_BASE)

    def publish_marker():
        pose_mm = patient_from_marker @ make_transform(None, rng.normal(0, 0.02, 3))
        tf_publisher.publish(message_factory.make_tf(pose_mm, client.make_header("patient_reference"), "base_marker"))

    marker_timer = client.create_timer(0.03, publish_marker)
    biopsies = client.collect_messages(Biopsy, "logbook/biopsy", LATCHED_QOS)
    surgeon.capture_patient()
    assert "no position (wrong_step" in client.call_service(Step, "logbook/biopsy", name="early").message
    surgeon.accept_registration()
    client.spin_for(0.5)
    surgeon.tap_pedal(pedal_publisher)
    client.wait_until(lambda: biopsies and biopsies[-1].number == 2, 5)
    expected_mm = transform_points(IMAGE_FROM_BASE, np.array([0, 0, 37.4]))
    assert math.dist(decode_points_mm([biopsies[-1].position])[0], expected_mm) < 1.5
    assert 2.8 < 1000 * biopsies[-1].error_bound < 4  # includes the base calibration's uncertainty
    mosaic = client.call_service(StartMosaic, "logbook/start_mosaic")
    (mosaic_event,) = [
        event for event in read_events(records / mosaic.procedure / PROBE_LOG) if event["event"] == "mosaic"
    ]
    assert math.dist(mosaic_event["position_mm"], expected_mm) < 1.5
    assert_probe_goals_are_lateral(client)
    marker_timer.cancel()
    client.spin_for(0.5)
    assert "no position (tool_lost" in client.call_service(Step, "logbook/biopsy", name="hidden").message
    saved_biopsies = read_biopsies(records / surgeon.registrations[-1].procedure)
    assert [biopsy["label"] for biopsy in saved_biopsies] == ["early", "", "hidden"]
    assert [bool(biopsy["position_mm"]) for biopsy in saved_biopsies] == [False, True, False]


@pytest.mark.hazard
@pytest.mark.slow
def test_biopsy_with_another_rig_on_tf_has_no_position(launch_nodes, client, case):
    """The nodes run in /a. Another rig publishes the root namespace's frames, and later those of /a."""
    logbook = NodeSpec("logbook", (), {"probe_tip_mm": [0.0, 0.0, 90.0]})
    remappings = [f"{name}:=/{name}" for name in ("pointer/measured_cp", "reference/measured_cp")]
    remappings += [f"navigation/{name}:=/navigation/{name}" for name in (*SERVICES, "registration")]
    arguments = [word for rule in ("__ns:=/a", *remappings) for word in ("-r", rule)]
    launch_nodes([*make_navigation_specs(probe="probe/measured_cp"), logbook], *arguments)
    surgeon = LiveSurgeon(client, case)
    surgeon.capture_patient()
    surgeon.accept_registration()
    assert surgeon.registrations[-1].header.frame_id == "a/patient_reference"
    assert surgeon.registrations[-1].image_frame == "a/patient_image"

    tf_publisher = client.create_publisher(TFMessage, "/tf", 10)
    image_publisher = client.create_publisher(Image, "/a/pcle/image_raw", 1)
    diagnostics = client.collect_diagnostics("navigation")
    images = itertools.cycle([render_tissue(), render_tissue() // 2])
    prefix = ""

    def publish_inputs():
        header = client.make_header(f"{prefix}patient_reference")
        tf_publisher.publish(
            message_factory.make_tf(make_transform(None, [173, 0, 0]), header, f"{prefix}probe_marker")
        )
        image_publisher.publish(message_factory.make_image(next(images), header))

    def is_position_rejected(code):
        client.spin_for(0.1)
        response = client.call_service(Step, "/a/logbook/biopsy")
        assert "within" not in response.message.split("(")[0]
        return f"no position ({code}" in response.message

    client.create_timer(0.05, publish_inputs)
    client.wait_until(lambda: is_position_rejected("tool_lost"))
    prefix = "a/"
    client.wait_until(lambda: "'a/probe_marker' has a second publisher" in diagnostics.get("message", ""))
    client.wait_until(lambda: is_position_rejected("wrong_frame"))
