import os
from pathlib import Path

import psutil
import pytest
from live_surgeon import make_navigation_specs
from node_restarts import NodeRestarter
from robot_specs import select_simulation_specs

from pclenav_ros.bringup.node_specs import make_recorder_specs
from pclenav_ros.ros.network import configure_network, select_port_offset


@pytest.mark.parametrize("executable", ["recorder", "navigation"])
def test_node_with_localhost_range_listens_on_loopback_only(executable, launch_nodes, client, tmp_path):
    diagnostics = client.collect_diagnostics(executable)
    (node,) = launch_nodes(
        make_navigation_specs() if executable == "navigation" else make_recorder_specs(tmp_path / "a.mcap")
    )
    client.wait_until(lambda: diagnostics)
    addresses = {connection.laddr.ip for connection in psutil.Process(node.process.pid).net_connections()}
    assert addresses == {"127.0.0.1"}


def test_configure_network_by_default_selects_loopback_profile(monkeypatch):
    monkeypatch.delenv("ROS_AUTOMATIC_DISCOVERY_RANGE", raising=False)
    monkeypatch.delenv("FASTRTPS_DEFAULT_PROFILES_FILE", raising=False)
    with configure_network(uses_shared_memory=True):
        assert "<address>127.0.0.1</address>" in Path(os.environ["FASTRTPS_DEFAULT_PROFILES_FILE"]).read_text()


def test_select_port_offset_avoids_ports_left_behind_and_then_takes_oldest(tmp_path, monkeypatch):
    monkeypatch.setenv("ROS_DOMAIN_ID", "2")
    offsets = []
    for index in range(100):
        offsets.append(select_port_offset(tmp_path))
        (path := tmp_path / f"fastrtps_port{7900 + offsets[-1]}").touch()
        os.utime(path, (index + 1, index + 1))
    assert len(set(offsets)) == 100
    assert select_port_offset(tmp_path) == offsets[0]


def test_killed_nodes_receive_again_and_driver_maps_no_shared_memory(launch_nodes, client):
    driver, *others = select_simulation_specs("sim_smarpod", "sim_microscope")
    started = []

    def start_and_record(specs):
        started.extend(nodes := launch_nodes(specs))
        return nodes

    restarter = NodeRestarter(client, start_and_record, [driver, *others])
    restarter.restart_nodes(others)
    restarter.restart_nodes([driver])
    for node, expects_port in ((started[-2], True), (started[-1], False)):
        assert any("_port" in item.path for item in psutil.Process(node.process.pid).memory_maps()) == expects_port
