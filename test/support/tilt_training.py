"""Data sets and model files for the tests of tilt training."""

from pclenav_ros.formats.tilt_dataset import read_labels
from pclenav_ros.formats.tilt_model import write_tilt_model
from pclenav_ros.sim.probe.datasets import generate_site_images
from pclenav_ros.tilt.output_calibration import OutputCalibration


def write_scaled_labels(dataset, directory, tilt_factor, has_gap):
    lines = ["file;site;tilt_x_deg;tilt_y_deg" + ";gap_um" * has_gap]
    for label in read_labels(dataset):
        x, y, gap_um = label.target
        lines.append(f"{label.file};{label.site};{x * tilt_factor};{y * tilt_factor}" + f";{3 * gap_um}" * has_gap)
    directory.mkdir()
    (directory / "labels.csv").write_text("\n".join(lines))
    return directory


def write_model(path, network):
    write_tilt_model(
        path, network.eval(), OutputCalibration(), {}, next(generate_site_images(0, 0, 1))[0], replace=False
    )
    return path
