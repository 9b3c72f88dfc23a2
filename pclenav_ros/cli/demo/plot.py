"""The figure that the demo saves."""

from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from pclenav_ros.anatomy.face import FaceModel
from pclenav_ros.cli.demo.observer import DemoObserver
from pclenav_ros.cli.demo.scan import DemoMosaic
from pclenav_ros.geometry.transforms import Array, transform_points
from pclenav_ros.tilt.metrics import WORKING_RANGE_DEG
from pclenav_ros.visualization.plots import plot_face, save_figure


def save_demo_figure(
    path: Path, observer: DemoObserver, face: FaceModel, metrics: dict[str, float], replace: bool
) -> None:
    """Save the first and last probe images, the tilt over time, the captured points on the face, and the mosaic."""
    assert observer.image_from_patient is not None
    figure = Figure(figsize=(17, 4), layout="constrained")
    before_axes, after_axes, tilt_axes, face_axes, mosaic_axes = figure.subplots(1, 5, width_ratios=(1, 1, 1.3, 1, 1.1))
    _plot_probe_image(before_axes, observer.first_image, f"Before: {metrics['start_tilt_deg']:.1f}°")
    _plot_probe_image(after_axes, observer.last_image, f"After: {metrics['final_tilt_deg']:.2f}°")
    _plot_tilts(tilt_axes, np.array(observer.true_tilts), np.reshape(observer.estimated_tilts, (-1, 2)))
    tilt_axes.set_title(f"Tip drift {metrics['tip_drift_um']:.2f} µm")
    point_sets = {
        label: transform_points(observer.image_from_patient, points_mm)
        for label, points_mm in observer.captured_points_mm.items()
    }
    plot_face(face_axes, face, {}, point_sets)
    face_axes.set_title(f"Target error {metrics['tre_mm']:.2f} mm")
    if isinstance(mosaic := observer.mosaic, DemoMosaic):
        _plot_probe_image(mosaic_axes, mosaic.preview, f"Mosaic of {mosaic.frame_count} frames")
    else:
        _plot_probe_image(mosaic_axes, None, "No mosaic")
    figure.suptitle("pclenav in simulation, measured against ground truth")
    save_figure(path, figure, replace)


def _plot_probe_image(axes: Axes, image: Array | None, title: str) -> None:
    if image is not None:
        axes.imshow(image, cmap="gray")
    axes.set_title(title)
    axes.set_axis_off()


def _plot_tilts(axes: Axes, true_tilts: Array, estimates: Array) -> None:
    """Plot two (N, 2) arrays of time in seconds and tilt in degrees."""
    start_s = true_tilts[0, 0]
    axes.axhspan(0, WORKING_RANGE_DEG, color="tab:green", alpha=0.15, label="working range")
    axes.plot(estimates[:, 0] - start_s, estimates[:, 1], ".", color="tab:orange", markersize=3, label="FF-ViT")
    axes.plot(true_tilts[:, 0] - start_s, true_tilts[:, 1], color="tab:blue", label="true")
    axes.set(xlabel="time (s)", ylabel="tilt (°)", ylim=(0, None))
    axes.legend()
