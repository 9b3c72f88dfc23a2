import itertools
import json
import math
import signal
import subprocess
import sys

import numpy as np
import pytest
import tifffile
from mosaic_scenes import Bundle
from pclenav.action import ScanArea
from pclenav.msg import ControllerState, Mosaic
from rclpy.action import ActionServer, CancelResponse
from rclpy.task import Future
from sensor_msgs.msg import CompressedImage, Image

from pclenav_ros.bringup.node_specs import NodeSpec
from pclenav_ros.records.mosaics import read_mosaic_summary
from pclenav_ros.ros.convert import message_factory
from pclenav_ros.ros.qos import LATCHED_QOS
from pclenav_ros.visualization.report import render_report_html

FRAME_COUNT = 12


class ScriptedController:
    """Serves the scan action and publishes a video. Any two of its frames overlap, so dropped ones do no harm."""

    def __init__(self, client):
        self._client = client
        self._state = ControllerState(field_radius=291e-6)
        self._state_publisher = client.create_publisher(ControllerState, "pivot_controller/state", LATCHED_QOS)
        self._outcome = None
        self.goal = None
        image_publisher = client.create_publisher(Image, "pcle/image_raw", 1)
        bundle = Bundle()
        frames = itertools.cycle([bundle.render_frame((40 * math.cos(a), 40 * math.sin(a))) for a in np.arange(13) / 2])
        client.create_timer(
            0.05, lambda: image_publisher.publish(message_factory.make_image(next(frames), client.make_header("")))
        )
        ActionServer(
            client,
            ScanArea,
            "pivot_controller/scan_area",
            self._run_scan,
            cancel_callback=lambda _: CancelResponse.ACCEPT,
        )
        self.publish_state(state="aligned")

    def publish_state(self, **fields):
        for name, value in fields.items():
            setattr(self._state, name, value)
        self._state_publisher.publish(self._state)

    def end_scan(self, code="", state="aligned"):
        self.publish_state(state=state, action="", code=code if state == "disarmed" else "", message="Scripted.")
        self._outcome.set_result(code)
        self._client.executor.wake()

    async def _run_scan(self, goal):
        self.goal = goal
        self._outcome = Future(executor=self._client.executor)
        self.publish_state(state="scanning", action="scan_area", scan_count=self._state.scan_count + 1)
        goal.publish_feedback(ScanArea.Feedback(progress=0.5, covered_fraction=0.4))
        code = await self._outcome
        goal.abort() if code else goal.succeed()
        return ScanArea.Result(success=not code, code=code, area=2e-6, duration=4.0, in_range_fraction=0.9)


@pytest.mark.slow
def test_scan_completed_canceled_or_faulted_keeps_its_mosaic(launch_nodes, client, tmp_path, records):
    mosaicker, _ = launch_nodes([NodeSpec("mosaicker", (), {}), NodeSpec("logbook", (), {})])
    controller = ScriptedController(client)
    mosaics = client.collect_messages(Mosaic, "mosaicker/mosaic", LATCHED_QOS)
    previews = client.collect_messages(CompressedImage, "mosaicker/preview/compressed", LATCHED_QOS)
    client.wait_until(
        lambda: client.count_publishers("mosaicker/mosaic") and client.count_services("logbook/start_mosaic")
    )

    def start_command(name, *options):
        command = [sys.executable, "-m", "pclenav_ros", "scan", "--size-mm", "2", "1", "--out", name, "--json"]
        streams = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        return subprocess.Popen([*command, *options], cwd=tmp_path, text=True, **streams)

    def finish_command(process):
        client.wait_until(lambda: process.poll() is not None)
        return process.returncode, *process.communicate()

    def wait_for_frames(scan_count):
        client.wait_until(
            lambda: mosaics and mosaics[-1].scan_count == scan_count and mosaics[-1].placed_count >= FRAME_COUNT
        )

    status, _, message = finish_command(start_command("unconfirmed.ome.tif"))
    assert (status, controller.goal) == (2, None)
    assert "not confirmed" in message

    process = start_command("whole.ome.tif", "--yes", "--pattern", "raster")
    wait_for_frames(1)
    client.wait_until(lambda: previews)
    assert controller.goal.request == ScanArea.Goal(width=2e-3, height=1e-3, pattern="raster")
    controller.end_scan()
    status, output, _ = finish_command(process)
    result = json.loads(output)
    assert (status, result["area_mm2"], result["seconds"], result["in_range_fraction"]) == (0, 2, 4, 0.9)
    assert result["pixel_size_um"] == pytest.approx(291 / 97, rel=0.02)
    assert max(tifffile.imread(tmp_path / "whole.ome.tif").shape) > 230

    process = start_command("canceled.ome.tif", "--yes")
    wait_for_frames(2)
    process.send_signal(signal.SIGINT)
    client.wait_until(lambda: controller.goal.is_cancel_requested)
    controller.end_scan("canceled")
    status, output, _ = finish_command(process)
    assert (status, json.loads(output)["completed"]) == (1, False)
    assert (tmp_path / "canceled.frames.csv").is_file()

    process = start_command("faulted.ome.tif", "--yes")
    wait_for_frames(3)
    controller.end_scan("depth_limit", "disarmed")
    assert finish_command(process)[0] == 1
    assert (tmp_path / "faulted.ome.tif").is_file()
    directory = records / result["procedure"]
    assert read_mosaic_summary(directory, 3).fault == "depth_limit: Scripted."
    assert render_report_html(directory).count('alt="Mosaic ') == 3

    status, _, message = finish_command(start_command("disarmed.ome.tif", "--yes"))
    assert status == 2
    assert "not armed" in message

    controller.publish_state(state="scanning", action="scan_area", scan_count=4)
    wait_for_frames(4)
    mosaicker.process.terminate()
    assert mosaicker.process.wait(60) == 0
    assert "mosaicker was stopped" in read_mosaic_summary(directory, 4).fault
