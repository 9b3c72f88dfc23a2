"""Benchmark the latency from image to tilt, of a model and of the published network in the same run."""

import time

import cv2
import numpy as np
import torch

from pclenav_ros.formats.tilt_graphs import get_shipped_graph_path
from pclenav_ros.sim.probe.datasets import generate_site_images
from pclenav_ros.tilt.estimate import EstimateFunction
from pclenav_ros.tilt.estimator import Estimator
from pclenav_ros.tilt.models.config import PRESETS
from pclenav_ros.tilt.models.export import create_eager_runtime
from pclenav_ros.tilt.models.factory import build_network
from pclenav_ros.tilt.output_calibration import OutputCalibration
from pclenav_ros.tilt.runtime import OnnxRuntime
from pclenav_ros.weights import export_weights, select_device

_ROUND_COUNT = 5
_PAUSE_S = 0.3  # lets the previous estimator's threads stop spinning


def run_speed_benchmark(estimate: EstimateFunction, image_side: int, image_count: int = 24) -> dict[str, float]:
    """Return median latencies and speedups. The published network has random weights, which run equally fast."""
    design = PRESETS["paper"].design
    paper_network = build_network(design).to(select_device())
    onnx_runtime = OnnxRuntime(design, get_shipped_graph_path("paper").read_bytes(), export_weights(paper_network))
    estimate_functions = {
        "model": estimate,
        "paper_eager": Estimator(design, OutputCalibration(), create_eager_runtime(paper_network)).estimate_tilt,
        "paper_fast": Estimator(design, OutputCalibration(), onnx_runtime).estimate_tilt,
    }
    images = [
        cv2.resize(image, (image_side, image_side))
        for site in range(image_count)
        for image, _, _ in generate_site_images(7, site, 1)
    ]
    latencies_ms: dict[str, list[float]] = {name: [] for name in estimate_functions}
    for _ in range(_ROUND_COUNT):
        for name, estimate_function in estimate_functions.items():
            time.sleep(_PAUSE_S)
            for image in images:
                start_s = time.perf_counter()
                estimate_function(image)
                latencies_ms[name].append(1000 * (time.perf_counter() - start_s))
    median_ms = {name: float(np.median(values)) for name, values in latencies_ms.items()}
    return {
        "threads": torch.get_num_threads(),
        **{f"{name}_ms": value for name, value in median_ms.items()},
        "model_speedup": median_ms["paper_eager"] / median_ms["model"],
        "paper_speedup": median_ms["paper_eager"] / median_ms["paper_fast"],
    }
