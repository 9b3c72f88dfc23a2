"""Soak test of the control loop on the ECM double.

Usage: ./run python test/performance/soak.py MINUTES [PIXELS RATE_HZ] [--console | --served]

The tissue breathes, so the controller corrects continuously. With PIXELS, this process replaces the microscope and
replays mono16 images of that size, rendered in advance at a range of gaps, since the simulator is too slow for them.
With --console, Chromium displays the probe meanwhile. With --served, the same stream is received but not displayed.
"""

import array
import asyncio
import json
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, nullcontext, suppress
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "support"))
from pclenav_ros.threads import use_one_thread

use_one_thread()

import aiohttp  # noqa: E402
import cv2  # noqa: E402
import numpy as np  # noqa: E402
from browser import open_browser_page, start_console  # noqa: E402
from client import Client  # noqa: E402
from doubles.ecm_server import EcmServer  # noqa: E402
from geometry_msgs.msg import PoseStamped  # noqa: E402
from pclenav.msg import TiltError  # noqa: E402
from robot_specs import make_ecm_parameters, make_lab_specs, write_typical_record  # noqa: E402
from sensor_msgs.msg import Image  # noqa: E402
from std_srvs.srv import SetBool  # noqa: E402

from pclenav_ros.bringup.processes import start_nodes, use_private_domain  # noqa: E402
from pclenav_ros.formats.tilt_model import read_tilt_model  # noqa: E402
from pclenav_ros.geometry.transforms import make_transform  # noqa: E402
from pclenav_ros.messages.decode import stamp_to_seconds  # noqa: E402
from pclenav_ros.sim.probe.closed_loop import MOUNT  # noqa: E402
from pclenav_ros.sim.probe.scene import Rig, Scene  # noqa: E402


def publish_large_images(client, ecm, pixels, rate_hz):
    rig = Rig(MOUNT, Scene(seed=2, start_tilt_deg=(0, 0)))
    depths_um = np.arange(-40, 41, 2)
    images = []
    for depth_um in np.repeat(depths_um, 4):
        frame = cv2.resize(rig.render_image(make_transform(translation=[0, 0, depth_um * 1e-6])), (pixels, pixels))
        data = array.array("B", (frame.astype("<u2") * 16).tobytes())
        images.append(Image(height=pixels, width=pixels, encoding="mono16", step=2 * pixels, data=data))
    publisher = client.create_publisher(Image, "pcle/image_raw", 1)
    rng = np.random.default_rng(0)

    def publish_image():
        depth_um = ecm.get_true_pose().z_m * 1e6 + 15 * np.sin(time.monotonic() * np.pi / 2)
        # Choose at random, since an estimator that drops frames could otherwise receive duplicates only.
        image = images[4 * np.abs(depths_um - depth_um).argmin() + rng.integers(4)]
        image.header = client.make_header("pcle_optical")
        publisher.publish(image)

    client.create_timer(1 / rate_hz, publish_image)


def read_resident_mb(pid):
    return int(Path(f"/proc/{pid}/statm").read_text().split()[1]) * 4096 // 10**6


def run_soak_test(minutes, pixels=0, rate_hz=12, console_context=nullcontext):
    ecm = EcmServer(is_homed=True)
    model = read_tilt_model()
    with tempfile.TemporaryDirectory() as directory, use_private_domain():
        record = write_typical_record(Path(directory) / "record", f"ecm {ecm.address} 0", model)
        specs = make_lab_specs(make_ecm_parameters(ecm), record, breathing_um=15.0, start_tilt_deg=[4.0, 4.0])
        specs[2].overrides.update({"check": False, "deadband_deg": 1.5} if pixels else {})  # a replay cannot tilt
        with start_nodes(specs[:3] if pixels else specs) as nodes:
            client = Client()
            if pixels:
                publish_large_images(client, ecm, int(pixels), rate_hz)
            with console_context():
                measure_latency(client, nodes[:3], minutes)
            client.close()


@contextmanager
def display_console():
    with start_console() as (_, address), open_browser_page() as page:
        page.goto(address)
        page.click("[data-tab=probe]")
        page.wait_for_selector("body[data-frames]")
        first_count = int(page.get_attribute("body", "data-frames"))
        start_s = time.monotonic()
        yield
        displayed_count = int(page.get_attribute("body", "data-frames")) - first_count
        print(json.dumps({"console_frames_per_s": round(displayed_count / (time.monotonic() - start_s), 2)}))


@contextmanager
def receive_console_stream():
    async def measure_stream_rate(address):
        async with aiohttp.ClientSession() as http, http.ws_connect(address.replace("#", "api/live?token=")) as stream:
            arrivals_s = []
            for request in ("state", "image"):
                await stream.send_str(request)
            async for message in stream:
                is_image = message.type == aiohttp.WSMsgType.BINARY
                arrivals_s += is_image * [time.monotonic()]
                with suppress(ConnectionError):
                    await stream.send_str("image" if is_image else "state")
        return (len(arrivals_s) - 1) / np.ptp(arrivals_s)

    with ThreadPoolExecutor(1) as pool, start_console() as (_, address):
        rate = pool.submit(asyncio.run, measure_stream_rate(address))
        time.sleep(2)
        yield
    print(json.dumps({"console_frames_per_s": round(rate.result(), 2)}))


def measure_latency(client, nodes, minutes):
    """Print one JSON line for each fifth of the run, and one for all of it."""
    tilts = []  # image stamp and arrival time
    fields = {}  # publication time by image stamp
    commands = []  # stamp and acceptance time

    def on_field(field, info):
        fields[stamp_to_seconds(field.header.stamp)] = info["source_timestamp"] * 1e-9

    def on_tilt(tilt):
        tilts.append((stamp_to_seconds(tilt.header.stamp), time.time()))

    def on_command(command, info):
        commands.append((stamp_to_seconds(command.header.stamp), info["source_timestamp"] * 1e-9))

    client.create_subscription(TiltError, "pcle/tilt", on_tilt, 100)
    client.create_subscription(Image, "pcle/field", on_field, 100)
    client.create_subscription(PoseStamped, "smarpod/setpoint_cp", on_command, 100)
    status = client.collect_diagnostics("pivot_controller")
    estimator = client.collect_diagnostics("tilt_estimator")
    client.wait_until(lambda: len(tilts) > 24)
    while not (response := client.call_service(SetBool, "pivot_controller/arm", data=True)).success:
        print(response.message, file=sys.stderr)
        client.spin_for(1)
    tilts.clear()

    def print_metrics(name, frames, duration_s):
        stamps, arrivals = np.transpose(frames)
        sent_s, accepted_s = np.transpose(commands)
        # The latency ends when the driver accepts the first command sent after the image's pcle/field message.
        pairs = [(stamp, np.searchsorted(sent_s, fields[stamp])) for stamp in stamps if stamp in fields]
        delays_s = [accepted_s[index] - stamp for stamp, index in pairs if index < len(sent_s)]
        metrics = {
            "part": name,
            "frames_per_s": round(len(frames) / duration_s, 1),
            "dropped": estimator["/pcle/image_raw dropped"],
            "to_tilt_ms": np.percentile(1000 * (arrivals - stamps), [50, 99]).round(1).tolist(),
            "to_command_ms": np.percentile(1000 * np.array(delays_s), [50, 99]).round(1).tolist(),
            "megabytes": {node.executable: read_resident_mb(node.process.pid) for node in nodes},
            "controller": status["message"],
        }
        print(json.dumps(metrics), flush=True)

    for part in range(1, 6):
        first_index = len(tilts)
        end_s = time.monotonic() + 12 * minutes
        client.wait_until(lambda: time.monotonic() > end_s, 12 * minutes + 10)  # noqa: B023
        assert status["state"] != "disarmed", status["message"]
        print_metrics(part, tilts[first_index:], 12 * minutes)
    print_metrics("all", tilts, 60 * minutes)


if __name__ == "__main__":
    option = {"--console": display_console, "--served": receive_console_stream}.get(sys.argv[-1])
    run_soak_test(*map(float, sys.argv[1 : -1 if option else None]), console_context=option or nullcontext)
