"""Benchmark the navigation node: ./run python test/performance/rates.py RATE_HZ..., or rates.py trace MINUTES

For each rate, it counts the points of a stroke that reach the trace while the solver runs. It then measures for 20 s
the latency from publishing the first tool's pose to receiving the navigated tip.
"""

import gc
import json
import os
import sys
import tempfile
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "support"))
from pclenav_ros.threads import use_one_thread

use_one_thread()

import numpy as np  # noqa: E402
from client import Client  # noqa: E402
from geometry_msgs.msg import PoseStamped  # noqa: E402
from live_surgeon import LiveSurgeon, make_navigation_specs  # noqa: E402
from pclenav.msg import NavigatedTip  # noqa: E402
from soak import read_resident_mb  # noqa: E402
from tracker_drivers import encode_pose  # noqa: E402

from pclenav_ros.bringup.processes import start_nodes, use_private_domain  # noqa: E402
from pclenav_ros.formats.case import read_case  # noqa: E402
from pclenav_ros.messages.decode import stamp_to_seconds  # noqa: E402
from pclenav_ros.paths import get_shipped_case_path  # noqa: E402

NAVIGATION_DURATION_S = 20


def publish_path(surgeon, path_mm, rate_hz):
    """Publish prebuilt messages on schedule, which keeps this process's CPU load low. Return the achieved rate."""
    surgeon.timer.cancel()
    message_pairs = [
        [PoseStamped(pose=encode_pose(pose)) for pose in surgeon.compute_poses(tip_mm, index / rate_hz)]
        for index, tip_mm in enumerate(path_mm)
    ]
    start_s = time.monotonic()
    for index, messages in enumerate(message_pairs):
        while (remaining_s := start_s + index / rate_hz - time.monotonic()) > 0:
            surgeon.client.spin_once(remaining_s)
        header = surgeon.client.make_header("camera")
        for publisher, message in zip(surgeon.driver.publishers, messages, strict=True):
            message.header = header
            publisher.publish(message)
    surgeon.timer.reset()
    return len(message_pairs) / (time.monotonic() - start_s)


def count_traced_points(surgeon, rate_hz):
    """Trace one long stroke, and return the stored and the expected number of points."""
    surgeon.retry_until_success("clear_trace")
    path_mm = np.vstack([stroke[::4] for stroke in surgeon.strokes] * max(3, round(rate_hz / 40)))
    surgeon.hold_tip(path_mm[0])
    surgeon.retry_until_success("start_trace")
    publish_path(surgeon, path_mm, rate_hz)
    surgeon.hold_tip(path_mm[-1])
    stored_count = int(surgeon.retry_until_success("stop_trace").message.split()[-1])
    expected_mm = [path_mm[0]]
    for tip_mm in path_mm:
        if np.linalg.norm(tip_mm - expected_mm[-1]) >= 2:
            expected_mm.append(tip_mm)
    return [stored_count, len(expected_mm)]


def measure_latency(surgeon, rate_hz):
    point_counts = count_traced_points(surgeon, rate_hz)
    surgeon.accept_registration()
    client = surgeon.client
    latencies_s = []

    def on_tip(tip):
        latencies_s.append(time.time() - stamp_to_seconds(tip.header.stamp))

    subscription = client.create_subscription(NavigatedTip, "navigation/tip", on_tip, 1000)
    client.spin_for(1)
    surgeon.timer.cancel()
    path_mm = [surgeon.verification_point] * round(NAVIGATION_DURATION_S * rate_hz)
    client.spin_for(0.2)
    latencies_s.clear()
    achieved_hz = publish_path(surgeon, path_mm, rate_hz)
    surgeon.timer.cancel()
    client.spin_for(1)
    surgeon.timer.reset()
    client.destroy_subscription(subscription)
    return {
        "rate_hz": round(achieved_hz),
        "traced": point_counts,
        "tips": [len(latencies_s), len(path_mm)],
        "median_and_99th_ms": np.percentile(1000 * np.array(latencies_s), [50, 99]).round(2).tolist(),
    }


def measure_trace_memory(surgeon, node_pid, duration_min):
    path_mm = np.vstack(surgeon.strokes)
    surgeon.retry_until_success("start_trace")
    for minute in range(round(duration_min) + 1):
        solver_pid = Path(f"/proc/{node_pid}/task/{node_pid}/children").read_text().split()[0]
        memory = {"node_mb": read_resident_mb(node_pid), "solver_mb": read_resident_mb(solver_pid)}
        print(json.dumps({"minute": minute, **memory}), flush=True)
        if minute < duration_min:
            publish_path(surgeon, path_mm[np.arange(60 * 120) // 2 % len(path_mm)], 120)
    print(surgeon.retry_until_success("stop_trace").message)


if __name__ == "__main__":
    with (
        tempfile.TemporaryDirectory() as os.environ["PCLENAV_RECORDS"],
        use_private_domain(),
        start_nodes(make_navigation_specs()) as (node,),
    ):
        surgeon = LiveSurgeon(Client(), read_case(get_shipped_case_path()))
        gc.disable()
        for name in surgeon.landmarks:
            surgeon.capture_landmark(name)
        if sys.argv[1] == "trace":
            measure_trace_memory(surgeon, node.process.pid, float(sys.argv[2]))
        else:
            for rate_hz in sys.argv[1:]:
                print(json.dumps(measure_latency(surgeon, float(rate_hz))), flush=True)
        surgeon.client.close()
