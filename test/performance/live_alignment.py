"""Benchmark of commissioning and alignment with real nodes on the ECM double, under CPU load.

Usage: ./run python test/performance/live_alignment.py MICROSCOPE.py TEXTURE... [--count N] [--busy-processes N]

The camera is rotated and mirrored, the video is delayed, and the nodes have their default parameters. The rig is
commissioned on one site. Each arming then starts on another site of the same probe, with the next texture.
One line is printed for each arming, and a JSON summary last. The exit status is 1 if commissioning fails.
"""

import argparse
import json
import math
import os
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from typing import NamedTuple

sys.path.insert(0, str(Path(__file__).parents[1] / "support"))
from pclenav_ros.threads import use_one_thread

use_one_thread()

from client import Client  # noqa: E402
from doubles.ecm_server import EcmServer  # noqa: E402
from live_controller import LiveController, select_messages_since  # noqa: E402
from robot_specs import make_ecm_parameters, make_lab_specs  # noqa: E402
from std_srvs.srv import Trigger  # noqa: E402

from pclenav_ros.bringup.processes import start_nodes, use_private_domain  # noqa: E402
from pclenav_ros.robot.smarpod.interface import Pose  # noqa: E402

PROBE_SEED = 1
VIDEO_DELAY_S = 0.12
IMAGE_RIGHT = [-0.6, 0.8, 0.0]  # a rotation of 127 degrees
COMMISSIONING_TILT_DEG = [2.0, 2.0]
ARMING_TILT_DEG = [5.0, 10.0]
MAX_ALIGNED_TILT_DEG = 1.5
ARMING_TIMEOUT_S = 60.0


class ArmingResult(NamedTuple):
    state: str  # the controller's final state, "rejected" if it did not arm, or "timeout"
    message: str
    duration_s: float
    start_tilt_deg: float
    final_tilt_deg: float
    min_gap_um: float


@contextmanager
def start_busy_processes(process_count):
    """Keep `process_count` processes in a busy loop. They also exit if this process is killed."""
    program = f"import os\nwhile os.getppid() == {os.getpid()}: sum(range(100_000))"
    with ExitStack() as stack:
        for _ in range(process_count):
            process = stack.enter_context(subprocess.Popen([sys.executable, "-c", program]))
            stack.callback(process.kill)
        yield


@contextmanager
def start_microscope(controller, ecm, options, site_index, start_tilt_deg):
    """Start sim_microscope on one site, and wait until its images give tilts."""
    *_, spec = make_lab_specs(
        make_ecm_parameters(ecm),
        microscope=str(options.microscope.absolute()),
        texture=str(options.textures[site_index % len(options.textures)].absolute()),
        probe_seed=PROBE_SEED,
        seed=site_index,
        start_tilt_deg=start_tilt_deg,
        image_right=IMAGE_RIGHT,
        image_mirrored=True,
        video_delay_s=VIDEO_DELAY_S,
    )
    controller.tilts.clear()
    controller.truths.clear()
    with start_nodes([spec]) as (node,):
        try:
            controller.wait_for_inputs(tilt_count=24)
        finally:
            node.check_running()  # its error message explains a timeout
        yield


def run_commissioning(record_path):
    """Run `pclenav commission`, and return its result and its duration, including the command's start-up."""
    command = [sys.executable, "-m", "pclenav_ros", "commission", "--out", record_path, "--yes", "--json"]
    start_s = time.monotonic()
    process = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True)
    duration_s = round(time.monotonic() - start_s, 1)
    record = json.loads(record_path.read_text()) if record_path.exists() else {"fault": process.stderr.strip()}
    return {
        "passed": process.returncode == 0,
        "fault": record.get("fault"),
        "duration_s": duration_s,
        "video_delay_s": (record.get("response") or {}).get("video_delay_s"),
    }


def reset_stage(client, ecm):
    """Reset the used depth, and move the stage to zero. The driver rejects the reset until it is disabled."""
    client.wait_until(lambda: client.call_service(Trigger, "smarpod/reset_depth").success)
    ecm.stage.move_to(Pose())
    client.wait_until(lambda: ecm.get_arrival_time_s() < time.monotonic())


def run_arming(client, controller):
    """Arm once, wait for a final state or the timeout, and disarm."""
    start_truth = controller.wait_for_truth()
    start_s = controller.get_time_s()
    response = controller.request_arming()
    if response.success:
        deadline_s = time.monotonic() + ARMING_TIMEOUT_S
        client.wait_until(lambda: controller.find_final_status() or time.monotonic() > deadline_s, math.inf)
        end_s, state, message = controller.find_final_status() or (controller.get_time_s(), "timeout", "timeout")
    else:
        end_s, state, message = controller.get_time_s(), "rejected", f"rejected: {response.message}"
    controller.disarm_controller()
    final_truth = controller.wait_for_truth(VIDEO_DELAY_S)
    return ArmingResult(
        state=state,
        message=message,
        duration_s=end_s - start_s,
        start_tilt_deg=math.degrees(start_truth.tilt),
        final_tilt_deg=math.degrees(final_truth.tilt),
        min_gap_um=1e6 * min(truth.gap for truth in select_messages_since(controller.truths, start_s)),
    )


def format_result(site_index, result):
    return (
        f"site {site_index}: {result.start_tilt_deg:.1f} to {result.final_tilt_deg:.2f} deg in "
        f"{result.duration_s:.1f} s, minimum gap {result.min_gap_um:.1f} um, {result.message}"
    )


def summarize_results(results):
    """Return the metrics. The tilt and the gap cover all armings, and the time those that ended `aligned`."""
    aligned = [result for result in results if result.state == "aligned"]
    return {
        "armings": len(results),
        "aligned": len(aligned),
        "aligned_within_tolerance": sum(result.final_tilt_deg <= MAX_ALIGNED_TILT_DEG for result in aligned),
        "tolerance_deg": MAX_ALIGNED_TILT_DEG,
        "mean_tilt_deg": round(statistics.mean(result.final_tilt_deg for result in results), 2),
        "median_time_s": round(statistics.median(result.duration_s for result in aligned), 1) if aligned else None,
        "min_gap_um": round(min(result.min_gap_um for result in results), 1),
        "disarm_causes": [result.message for result in results if result.state == "disarmed"],
        "other_failures": [result.message for result in results if result.state not in ("aligned", "disarmed")],
    }


def run_benchmark(options):
    """Return the summary, which has no metrics of armings if commissioning failed."""
    with ExitStack() as stack:
        record_path = Path(stack.enter_context(tempfile.TemporaryDirectory())) / "commissioning.json"
        ecm = EcmServer(is_homed=True)
        stack.callback(ecm.shutdown)
        stack.enter_context(use_private_domain())
        stack.enter_context(start_busy_processes(options.busy_processes))
        stack.enter_context(start_nodes(make_lab_specs(make_ecm_parameters(ecm), record_path)[:-1]))
        client = stack.enter_context(closing(Client()))
        controller = LiveController(client)

        with start_microscope(controller, ecm, options, 0, COMMISSIONING_TILT_DEG):
            commissioning = run_commissioning(record_path)
        if not commissioning["passed"]:
            return {"commissioning": commissioning}
        results = []
        for site_index in range(1, options.count + 1):
            reset_stage(client, ecm)
            with start_microscope(controller, ecm, options, site_index, ARMING_TILT_DEG):
                results.append(run_arming(client, controller))
            print(format_result(site_index, results[-1]), flush=True)
    return {"commissioning": commissioning, **summarize_results(results)}


def parse_options():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("microscope", type=Path, help="a Python file that defines create_microscope")
    parser.add_argument("textures", type=Path, nargs="+", help="images of tissue, used in rotation")
    parser.add_argument("--count", type=int, default=20, help="number of armings (default: 20)")
    parser.add_argument("--busy-processes", type=int, default=2, help="number of busy loops (default: 2)")
    options = parser.parse_args()
    if options.count < 1:
        parser.error(f"--count is {options.count} (minimum 1)")
    return options


if __name__ == "__main__":
    summary = run_benchmark(parse_options())
    print(json.dumps(summary))
    sys.exit(0 if summary["commissioning"]["passed"] else 1)
