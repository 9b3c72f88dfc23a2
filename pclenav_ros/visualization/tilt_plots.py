"""Plots of a tilt model's errors on a labeled data set."""

from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from pclenav_ros.geometry.transforms import Array
from pclenav_ros.tilt.metrics import WORKING_RANGE_DEG
from pclenav_ros.tilt.output_calibration import Z_90
from pclenav_ros.visualization.plots import save_figure


def save_tilt_plots(path: Path, predictions: Array, stddev: Array, labels: Array, sites: Array, replace: bool) -> None:
    """Write four plots to one image file. The arrays are those of `compute_tilt_metrics`."""
    figure = Figure(figsize=(15, 4), layout="constrained")
    tilt_axes, error_axes, site_axes, gap_axes = figure.subplots(1, 4)
    is_valid = np.isfinite(predictions[:, 0])
    errors_deg = np.abs(predictions - labels)[is_valid, :2]
    _plot_tilts(tilt_axes, predictions, labels)
    _plot_errors_by_tilt(error_axes, errors_deg, stddev[is_valid, :2], labels[is_valid, :2])
    _plot_errors_by_site(site_axes, errors_deg, sites[is_valid])
    _plot_gaps(gap_axes, predictions[:, 2], labels[:, 2])
    for axes in (tilt_axes, gap_axes):
        axes.axline((0, 0), slope=1, color="black", linewidth=0.5)
    save_figure(path, figure, replace)


def _plot_tilts(axes: Axes, predictions: Array, labels: Array) -> None:
    for index, axis_name in enumerate("xy"):
        axes.plot(labels[:, index], predictions[:, index], ".", markersize=2, alpha=0.5, label=axis_name)
    axes.set(xlabel="true tilt (°)", ylabel="estimated tilt (°)")
    axes.legend(markerscale=5)


def _plot_errors_by_tilt(axes: Axes, errors_deg: Array, stddev_deg: Array, labels_deg: Array) -> None:
    rounded_deg = np.round(labels_deg)
    bins_deg = np.unique(rounded_deg[np.isfinite(rounded_deg)])
    for values, label in ((errors_deg, "mean error"), (Z_90 * stddev_deg, "90 % interval, half width")):
        axes.plot(bins_deg, [values[rounded_deg == bin_deg].mean() for bin_deg in bins_deg], label=label)
    axes.axhline(WORKING_RANGE_DEG, color="tab:green", linestyle=":", label="working range")
    axes.set(xlabel="true tilt (°)", ylabel="°", ylim=(0, None))
    axes.legend()


def _plot_errors_by_site(axes: Axes, errors_deg: Array, sites: Array) -> None:
    axes.hist([np.nanmean(errors_deg[sites == site]) for site in np.unique(sites)], bins=20)
    axes.set(xlabel="mean error of a site (°)", ylabel="sites")


def _plot_gaps(axes: Axes, predictions_um: Array, labels_um: Array) -> None:
    axes.plot(labels_um, predictions_um, ".", markersize=2, alpha=0.5)
    axes.set(xlabel="true gap (µm)", ylabel="estimated gap (µm)")
