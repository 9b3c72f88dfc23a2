"""Commissioning of simulated rigs, measured against the ground truth."""

import math

import numpy as np

from pclenav_ros.bench.simulated_labs import BenchmarkSetup, SimulatedLab
from pclenav_ros.progress import ProgressCallback, ignore_progress


def run_commissioning_benchmark(
    setup: BenchmarkSetup, rig_count: int, on_progress: ProgressCallback = ignore_progress
) -> dict[str, float]:
    camera_errors_deg = []
    tip_errors_mm = []
    delay_errors_s = []
    depth_ratios = []
    durations_s = []
    for index in range(rig_count):
        lab = SimulatedLab(setup, index)
        record = lab.commission_rig()
        if record.mount:  # the error of the worse image axis, which is 180 degrees for a wrong mirroring
            cosine = (record.mount.axes * lab.true_mount.axes).sum(1).min()
            camera_errors_deg.append(math.degrees(math.acos(np.clip(cosine, -1, 1))))
        if record.tip_error_mm:
            tip_errors_mm.append(math.dist(record.tip_error_mm, lab.tip_error_mm))
        if record.response:
            delay_errors_s.append(abs(record.response.video_delay_s - setup.scene.video_delay_s))
            depth_ratios.append(record.response.depth_of_focus_um / lab.create_simulator(0).rig.depth_of_focus_um)
            durations_s.append(record.seconds or 0.0)
        on_progress((index + 1) / rig_count, "")
    return {
        "rigs": rig_count,
        "camera_found": len(camera_errors_deg),
        "passed": len(durations_s),
        "with_check": len(durations_s),
        "worst_camera_error_deg": max(camera_errors_deg, default=math.nan),
        "worst_tip_error_mm": max(tip_errors_mm, default=math.nan),
        "worst_delay_error_s": max(delay_errors_s, default=math.nan),
        "median_depth_of_focus_ratio": float(np.median(depth_ratios)) if depth_ratios else math.nan,
        "longest_s": max(durations_s, default=math.nan),
    }
