"""The processor time of each node of sim.launch.py, once the probe is aligned and the patient is registered.

./run python test/performance/idle_cpu.py [SECONDS]
"""

import json
import os
import sys
import tempfile
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "support"))

import psutil
from launch_plans import plan_launch_file

from pclenav_ros.bringup.processes import start_nodes, use_private_domain
from pclenav_ros.paths import RECORDS_VARIABLE

FINAL_STATES = {"sim_surgeon": "finished", "pivot_controller": "aligned"}
STARTUP_TIMEOUT_S = 120


def has_final_state(node):
    """Read the state from the node's log, since a subscriber would add to the load."""
    node.check_running()
    return node.executable not in FINAL_STATES or node.log_path.read_text().strip().endswith(
        FINAL_STATES[node.executable]
    )


def read_cpu_times_s(nodes):
    return {node.executable: sum(psutil.Process(node.process.pid).cpu_times()[:2]) for node in nodes}


def main(duration_s):
    with tempfile.TemporaryDirectory() as records, use_private_domain():
        os.environ[RECORDS_VARIABLE] = records
        with start_nodes(plan_launch_file("sim", seed=1).specs) as nodes:
            deadline_s = time.monotonic() + STARTUP_TIMEOUT_S
            while not all(map(has_final_state, nodes)):
                assert time.monotonic() < deadline_s, "the simulation did not finish its procedure"
                time.sleep(0.5)
            before_s = read_cpu_times_s(nodes)
            time.sleep(duration_s)
            after_s = read_cpu_times_s(nodes)
            assert all(map(has_final_state, nodes)), "the controller left the state aligned"
    cores = {name: (after_s[name] - before_s[name]) / duration_s for name in after_s}
    print(json.dumps({name: round(value, 3) for name, value in (cores | {"total": sum(cores.values())}).items()}))


if __name__ == "__main__":
    main(float(sys.argv[1]) if len(sys.argv) > 1 else 20)
