import numpy as np
import pytest
from geometry_msgs.msg import PointStamped
from live_surgeon import make_navigation_specs
from pclenav.msg import Registration
from pclenav.srv import Step
from tracker_drivers import PlusDriver

from pclenav_ros.geometry.transforms import make_transform
from pclenav_ros.messages.decode import decode_points_mm
from pclenav_ros.ros.qos import LATCHED_QOS

TIP_MM = np.array([10.0, -20.0, 30.0])


@pytest.fixture
def plus(client):
    driver = PlusDriver(client)
    yield driver
    driver.server.close()


def create_specs(plus):
    specs = make_navigation_specs("plus", pointer_tip_mm=None)
    specs[1].overrides["port"] = plus.port
    return specs


def stream_transforms(client, plus, names):
    rng = np.random.default_rng(0)
    plus.names = names

    def send_frame():
        poses = [make_transform(translation=TIP_MM + rng.normal(0, 0.01, 3)) for _ in names]
        plus.publish_poses(client.make_header(""), poses, [True] * len(names))

    client.create_timer(0.02, send_frame)


def test_plus_stock_tip_transform_is_captured_without_reference(launch_nodes, client, plus):
    stream_transforms(client, plus, ["StylusTipToReference"])
    registrations = client.collect_messages(Registration, "navigation/registration", LATCHED_QOS)
    diagnostics = client.collect_diagnostics("navigation")
    launch_nodes(create_specs(plus))
    client.wait_until(lambda: client.call_service(Step, "navigation/capture_landmark", name="nasion").success)
    client.wait_until(lambda: registrations and registrations[-1].landmark_names)
    assert decode_points_mm(registrations[-1].landmarks)[0] == pytest.approx(TIP_MM, abs=0.05)
    client.spin_for(2.0)
    client.wait_until(lambda: diagnostics["message"] == "tracking", 5)


def test_plus_tip_transform_beside_marker_is_ignored(launch_nodes, client, plus):
    stream_transforms(client, plus, ["StylusTipToReference", "StylusToTracker"])
    points = client.collect_messages(PointStamped, "pointer/point")
    launch_nodes(create_specs(plus)[1:])
    client.wait_until(lambda: plus.connection and client.count_publishers("/pointer/point"))
    client.spin_for(1.0)
    assert points == []


@pytest.mark.parametrize(("names", "expected"), [([], "into view"), (["NeedleToTracker"], "NeedleToTracker")])
def test_plus_without_expected_transforms_stays_connected_and_names_cause(launch_nodes, client, plus, names, expected):
    stream_transforms(client, plus, names)
    diagnostics = client.collect_diagnostics("igtl_tracker")
    launch_nodes(create_specs(plus)[1:])
    client.wait_until(lambda: expected in diagnostics.get("message", ""), 30)
    assert diagnostics["message"].startswith("connected: tool_lost")
