"""Kill and restart each node of the simulation: ./run python test/performance/restarts.py [KILL_COUNT]

Half of the nodes are killed at a time, so that each one's publishers survive. The script fails if a node does not
receive again within 60 s.
"""

import json
import os
import random
import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "support"))

import numpy as np
from client import Client
from launch_plans import plan_launch_file
from node_restarts import NodeRestarter

from pclenav_ros.bringup.node_specs import make_recorder_specs
from pclenav_ros.bringup.processes import start_nodes, use_private_domain
from pclenav_ros.paths import RECORDS_VARIABLE

FIRST_HALF = ("sim_smarpod", "tilt_estimator", "navigation", "logbook", "mosaicker")


def main(kill_count):
    with ExitStack() as stack:
        directory = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        os.environ[RECORDS_VARIABLE] = str(directory)
        stack.enter_context(use_private_domain())
        client = Client()
        stack.callback(client.close)
        specs = plan_launch_file("sim", operate="false").specs
        restarter = NodeRestarter(
            client,
            lambda specs: stack.enter_context(start_nodes(specs)),
            specs + make_recorder_specs(directory / "first.mcap"),
        )
        durations_s = {}
        for index in range(kill_count):
            all_specs = specs + make_recorder_specs(directory / f"{index}.mcap")
            for is_first in (True, False):
                client.spin_for(random.uniform(0, 0.1))
                half = [spec for spec in all_specs if (spec.executable in FIRST_HALF) == is_first]
                for executable, duration_s in restarter.restart_nodes(half).items():
                    durations_s.setdefault(executable, []).append(duration_s)
            print(f"round {index + 1} of {kill_count}", file=sys.stderr)
    for executable, values in durations_s.items():
        median_s, max_s = np.percentile(values, [50, 100]).round(1)
        print(json.dumps({"node": executable, "kills": len(values), "median_s": median_s, "max_s": max_s}))


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 20)
