"""Measure how fast the console's slices follow the tip and a scroll, on a real CT in headless Chromium.

Usage: ./run python test/performance/console_latency.py SCAN LANDMARKS

The server is real and the nodes are scripted, with a tip at each poll. A latency starts at the tip's motion or at the
wheel event, and ends when the axial slice at that position has been drawn. Chromium then runs six times slower, and
the script reports how far the page's state and its slice are behind. Each result is in ms.
"""

import json
import os
import sys
import tempfile
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "support"))

import numpy as np
from browser import get_page_point, open_browser_page, wait_until, wait_until_live
from scripted_console import serve_scripted_console

from pclenav_ros.formats.anatomy_input import read_anatomy_input
from pclenav_ros.formats.points import read_points
from pclenav_ros.paths import RECORDS_VARIABLE
from pclenav_ros.records.store import store_case
from pclenav_ros.training.case_preparation import prepare_case

SAMPLE_COUNT = 60
SLOWED_DURATION_S = 15
OBSERVE_PAGE = """async () => {
  const { state, getAgeS } = await import("/static/api.js");
  const canvas = document.querySelector("#navigate-axial canvas");
  Object.assign(window, { slices: [], stateAgesS: [] });
  const recordSlice = () => slices.push([Date.now() / 1000, -canvas.dataset.offsetMm]);
  new MutationObserver(recordSlice).observe(canvas, { attributeFilter: ["data-offset-mm"] });
  const getEventTimeS = (event) => (Date.now() - performance.now() + event.timeStamp) / 1000;
  canvas.addEventListener("wheel", (event) => (window.wheelS = getEventTimeS(event)));
  setInterval(() => stateAgesS.push(getAgeS(state.sent_s)), 50);
}"""


def print_latencies(name, latencies_s):
    percentiles = np.percentile(1000 * np.array(latencies_s), [50, 95, 100]).round().tolist()
    result = {"measure": name, "count": len(latencies_s), **dict(zip(("p50", "p95", "max"), percentiles, strict=True))}
    print(json.dumps({**result, "load_average": round(os.getloadavg()[0], 1)}), flush=True)


def wait_for_slice(page, is_expected):
    """Return the time at which the page drew a slice whose z coordinate satisfies `is_expected`."""
    time.sleep(0.1)
    wait_until(page, lambda: any(is_expected(z_mm) for _, z_mm in page.evaluate("slices")))
    return next(drawn_s for drawn_s, z_mm in page.evaluate("slices.splice(0)") if is_expected(z_mm))


def measure_tip_latency(page, nodes, center_mm, index):
    tip_mm = center_mm + 2 * (index % 20 - 10)  # all three slices change
    start_s = time.time()
    nodes.tip_mm = tip_mm.tolist()
    return wait_for_slice(page, lambda z_mm: abs(z_mm - tip_mm[2]) < 0.2) - start_s


def measure_scroll_latency(page, index):
    page.mouse.wheel(0, 100 if index % 40 < 20 else -100)
    return wait_for_slice(page, lambda _: True) - page.evaluate("wheelS")


def measure_slowed_page(page, nodes, center_mm):
    """Move the tip steadily upward, so that a slice's position gives the time of its tip."""
    speed_mm_s = 4
    start_mm = center_mm - speed_mm_s * SLOWED_DURATION_S / 2
    nodes.tip_mm = start_mm.tolist()
    page.get_by_role("button", name="Back to the tip").click()
    wait_for_slice(page, lambda z_mm: abs(z_mm - start_mm[2]) < 0.2)
    page.context.new_cdp_session(page).send("Emulation.setCPUThrottlingRate", {"rate": 6})
    page.evaluate("stateAgesS.length = 0")
    start_s = time.time()
    while (elapsed_s := time.time() - start_s) < SLOWED_DURATION_S:
        nodes.tip_mm = (start_mm + speed_mm_s * elapsed_s).tolist()
        time.sleep(0.01)
    drawn_s, z_mm = np.transpose(page.evaluate("slices"))
    tip_times_s = start_s + (z_mm - start_mm[2]) / speed_mm_s
    print_latencies("slowed: age of the state", page.evaluate("stateAgesS"))
    print_latencies("slowed: age of a slice when it is replaced", drawn_s[1:] - tip_times_s[:-1])


def main(scan_path, landmarks_path):
    with tempfile.TemporaryDirectory() as directory:
        os.environ[RECORDS_VARIABLE] = directory
        anatomy = read_anatomy_input(scan_path)
        landmarks = dict(read_points(landmarks_path))
        path = Path(directory, "head.case")
        prepare_case(path, anatomy.mesh, landmarks, None, anatomy.display_volume, **anatomy.load_case_parts(landmarks))
        center_mm = anatomy.mesh.vertices.mean(0)
        with serve_scripted_console(store_case(path)) as console, open_browser_page() as page:
            console.nodes.has_tip_at_each_poll = True
            page.set_viewport_size({"width": 1366, "height": 768})
            page.goto(console.url)
            wait_until_live(page, "#navigate-skin")
            page.evaluate(OBSERVE_PAGE)
            indices = range(SAMPLE_COUNT)
            print_latencies("tip", [measure_tip_latency(page, console.nodes, center_mm, index) for index in indices])
            page.mouse.move(*get_page_point(page, "#navigate-axial"))
            print_latencies("scroll", [measure_scroll_latency(page, index) for index in indices])
            measure_slowed_page(page, console.nodes, center_mm)


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
