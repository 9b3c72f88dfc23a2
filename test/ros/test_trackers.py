"""The navigation node with each tracker driver. These include reliable and best-effort publishers."""

import pytest
from live_surgeon import LiveSurgeon, make_navigation_specs
from message_packages import use_message_package
from patient_fixture import NavigatorFixture
from pclenav.msg import Tracking
from tracker_drivers import DRIVERS

from pclenav_ros.bringup.node_specs import list_tracker_presets

# Together the drivers take minutes, so the default selection has one.
DRIVER_PARAMETERS = [pytest.param(name, marks=[] if name == "plus" else pytest.mark.slow) for name in DRIVERS]
MESSAGE_PACKAGES = {"ndisys": "ndi_msgs", "mocap4ros2": "mocap4r2_interfaces"}


@pytest.fixture(scope="module")
def lossless_registration(case):
    """The result of LiveSurgeon's captures when no sample is lost."""
    fixture = NavigatorFixture(case)
    fixture.strokes = [stroke[::3] for stroke in fixture.strokes]
    return fixture.register_patient()


@pytest.fixture
def driver_name(request, monkeypatch):
    if package := MESSAGE_PACKAGES.get(request.param):
        use_message_package(package, request.config, monkeypatch)
    return request.param


def assert_plus_reconnects(client, surgeon, tracking_messages):
    """Send a damaged message, and then close the connection."""
    driver = surgeon.driver
    diagnostics = client.collect_diagnostics("igtl_tracker")
    driver.corrupt_next_crc = True
    client.wait_until(lambda: diagnostics.get("damaged_messages") == "1" and diagnostics["state"] == "connected")
    client.wait_until(lambda: tracking_messages[-1].visible[0] and driver.connection)
    driver.connection.close()
    client.wait_until(lambda: diagnostics["state"] == "reconnecting")
    surgeon.retry_until_success("check")
    driver.server.close()


def test_tracker_presets_all_have_test_drivers():
    assert set(list_tracker_presets()) <= set(DRIVERS)


@pytest.mark.parametrize("driver_name", DRIVER_PARAMETERS, indirect=True)
def test_tracker_with_lost_samples_and_head_motion_gives_same_registration(
    driver_name, launch_nodes, client, case, lossless_registration
):
    setup = DRIVERS[driver_name]
    surgeon = LiveSurgeon(client, case, driver_name, hide_tools=True)
    specs = make_navigation_specs(setup.preset, **setup.parameters)
    if driver_name == "plus":
        specs[1].overrides["port"] = surgeon.driver.port
    launch_nodes(specs)
    tracking_messages = client.collect_messages(Tracking, "navigation/tracking")
    surgeon.capture_patient()
    difference_mm = surgeon.compute_error_mm(surgeon.accept_registration(), lossless_registration)
    lost_counts = list(tracking_messages[-1].lost_samples)
    print(f"{difference_mm:.3f} mm from the lossless registration; lost {lost_counts}")
    assert difference_mm < 0.2
    assert list(tracking_messages[-1].visible) == [True, True]
    if driver_name not in ("mocap_optitrack", "transform"):  # these publish nothing for a hidden tool
        assert min(lost_counts) > 50
    if driver_name == "plus":
        assert_plus_reconnects(client, surgeon, tracking_messages)
    surgeon.timer.cancel()
    client.wait_until(lambda: tracking_messages[-1].reason and not any(tracking_messages[-1].visible))
