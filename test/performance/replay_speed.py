"""Time `pclenav replay` on simulated bags: ./run python test/performance/replay_speed.py SECONDS..."""

import json
import os
import subprocess
import sys
import tempfile
import time
from contextlib import closing
from multiprocessing import Process
from pathlib import Path


def record_bag(path, duration_s):
    from pclenav_ros.files import compute_file_sha256
    from pclenav_ros.formats.case import read_case
    from pclenav_ros.formats.tilt_model import read_tilt_model
    from pclenav_ros.messages.bag_writer import BagWriter
    from pclenav_ros.messages.encode import MessageFactory
    from pclenav_ros.paths import get_shipped_case_path
    from pclenav_ros.sim.offline_system import START_S, OfflineNavigationSystem, OfflineProbeSystem
    from pclenav_ros.sim.patient.surgeon import SurgeonConfig
    from pclenav_ros.sim.probe.scene import Scene

    with closing(BagWriter(path)) as bag:

        def write_message(topic, *arguments):
            bag.write(f"/{topic.lstrip('/')}", *arguments)

        factory = MessageFactory(bag.types.make_message)
        surgeon_config = SurgeonConfig(pointer_tip_mm=(-12, 0, 160))
        probe = OfflineProbeSystem(read_tilt_model(), Scene(), None, factory, write_message)
        navigation = OfflineNavigationSystem(
            read_case(get_shipped_case_path()),
            compute_file_sha256(get_shipped_case_path()),
            surgeon_config,
            factory,
            write_message,
        )
        while navigation.now_s < START_S + duration_s:
            (probe if probe.now_s < navigation.now_s else navigation).run_cycle()
        probe.flush()


def measure_replay(path):
    start_s = time.perf_counter()
    process = subprocess.Popen([sys.executable, "-m", "pclenav_ros", "replay", path, "--json"], stdout=subprocess.PIPE)
    summary = json.loads(process.stdout.readlines()[-1])
    peak_kb = os.wait4(process.pid, 0)[2].ru_maxrss
    duration_s = summary["bag_seconds"]
    return {
        "bag_s": round(duration_s),
        "passed": summary["passed"],
        "times_real": round(duration_s / summary["seconds"], 1),
        "with_start_up": round(duration_s / (time.perf_counter() - start_s), 1),
        "peak_mb": peak_kb // 1000,
    }


if __name__ == "__main__":
    for argument in sys.argv[1:]:
        with tempfile.TemporaryDirectory() as directory:
            # Use a separate process, because a child's peak memory starts at its parent's size.
            recording = Process(target=record_bag, args=(Path(directory, "a.mcap"), float(argument)))
            recording.start()
            recording.join()
            print(json.dumps(measure_replay(Path(directory, "a.mcap"))), flush=True)
