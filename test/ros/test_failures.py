"""Each process is killed or suspended, and the ECM is disconnected, during a move.

PCLENAV_REPEATS sets the number of trials for each failure.
"""

import os
import signal
import time

import numpy as np
import pytest
from live_controller import LiveController
from robot_specs import make_ecm_parameters, make_lab_specs, write_typical_record

from pclenav_ros.control.config import ControllerConfig
from pclenav_ros.robot.safety_monitor import SafetyConfig
from pclenav_ros.robot.smarpod.interface import Pose

TRIAL_COUNT = int(os.environ.get("PCLENAV_REPEATS", "1"))
MAX_OVERRUN_MS = 100
TIMEOUTS_S = {  # by the component that fails; 0 where no stop request can reach the stage
    "smarpod_driver": 0.0,
    "link": 0.0,
    "pivot_controller": SafetyConfig().silence_s,
    "tilt_estimator": ControllerConfig().input_timeout_s,
    "sim_microscope": ControllerConfig().input_timeout_s,
}


class FailureInjector:
    """Starts the nodes of `specs`, and makes one of them, or the link to the ECM, fail and recover."""

    def __init__(self, launch_nodes, specs, ecm):
        self._launch_nodes = launch_nodes
        self._ecm = ecm
        self._specs = {spec.executable: spec for spec in specs}
        self._nodes = {node.executable: node for node in launch_nodes(specs)}

    def inject_failure(self, component, is_killed):
        if component == "link":
            self._ecm.set_disconnected(True, keep_socket_open=not is_killed)
        else:
            self._nodes[component].process.send_signal(signal.SIGKILL if is_killed else signal.SIGSTOP)

    def restore_component(self, component, is_killed):
        if component == "link":
            self._ecm.set_disconnected(False)
        elif is_killed:
            (self._nodes[component],) = self._launch_nodes([self._specs[component]])
        else:
            self._nodes[component].process.send_signal(signal.SIGCONT)


def start_motion(client, controller, ecm):
    """Return the stage to zero, and arm the controller until the stage moves."""

    def try_arming():
        initial_count = ecm.count_moves()
        if controller.request_arming().success:
            deadline_s = time.monotonic() + 1
            client.wait_until(lambda: ecm.count_moves() > initial_count + 1 or time.monotonic() > deadline_s)
        return ecm.count_moves() > initial_count + 1

    ecm.stage.move_to(Pose())
    client.wait_until(lambda: ecm.get_arrival_time_s() < time.monotonic())
    controller.wait_for_inputs(tilt_count=6)
    client.wait_until(try_arming)


def measure_overrun_ms(ecm, failure_s, timeout_s):
    """Return the time from the timeout to standstill, or None if the stage had been stopped before the failure."""
    earlier_verbs = [verb for time_s, verb in ecm.requests if time_s <= failure_s]
    if earlier_verbs[-1] != "mov":
        return None
    standstill_s = ecm.get_arrival_time_s()
    if timeout_s:  # the driver still reaches the stage, so it must also have sent a stop request
        stop_times_s = [time_s for time_s, verb in ecm.requests if verb == "stoh" and time_s > failure_s]
        standstill_s = max(standstill_s, min(stop_times_s, default=np.inf))
    return 1000 * (standstill_s - failure_s - timeout_s)


@pytest.mark.hazard
@pytest.mark.slow
def test_loop_after_process_or_link_failure_stops_and_stays_disarmed(launch_nodes, client, ecm, model, tmp_path, rng):
    record_path = write_typical_record(tmp_path / "record", f"ecm {ecm.address} 0", model)
    specs = make_lab_specs(make_ecm_parameters(ecm), record_path, start_tilt_deg=[8.0, 8.0])
    injector = FailureInjector(launch_nodes, specs, ecm)
    controller = LiveController(client)
    diagnostics = client.collect_diagnostics("pivot_controller")

    def run_trial(component, is_killed):
        start_motion(client, controller, ecm)
        client.spin_for(rng.uniform(0, 0.15))
        failure_s = time.monotonic()
        injector.inject_failure(component, is_killed)
        client.spin_for(TIMEOUTS_S[component] + 0.35)
        overrun_ms = measure_overrun_ms(ecm, failure_s, TIMEOUTS_S[component])
        if overrun_ms is None:
            print(f"The trial is repeated, since the stage had already stopped: {diagnostics['message']}")
        move_count = ecm.count_moves()
        pose = ecm.get_true_pose()

        injector.restore_component(component, is_killed)
        diagnostics.clear()
        controller.wait_for_inputs(tilt_count=6)
        client.wait_until(lambda: diagnostics.get("state") == "disarmed")
        assert ecm.count_moves() == move_count, component
        assert ecm.get_true_pose() == pose, component
        return overrun_ms

    for component in TIMEOUTS_S:
        for is_killed in (False, True):
            overruns_ms = []
            while len(overruns_ms) < TRIAL_COUNT:
                if (overrun_ms := run_trial(component, is_killed)) is not None:
                    overruns_ms.append(overrun_ms)
            failure = f"{component} {'killed' if is_killed else 'suspended'}"
            print(f"{failure}: standstill {max(overruns_ms):.0f} ms after the timeout")
            assert max(overruns_ms) < MAX_OVERRUN_MS, failure
