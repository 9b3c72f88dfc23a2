import time

import numpy as np

from pclenav_ros.formats.tilt_dataset import read_labels
from pclenav_ros.progress import ignore_progress
from pclenav_ros.tilt.output_calibration import OutputCalibration
from pclenav_ros.training.synthetic_data import SyntheticDataGenerator
from pclenav_ros.training.tilt_dataset import SiteSplit, load_dataset


def test_generate_frames_past_deadline_returns_one_site(dataset, model):
    tilt_dataset = load_dataset(read_labels(dataset), model.network, SiteSplit(), 0, ignore_progress)
    generator = SyntheticDataGenerator(tilt_dataset, OutputCalibration(), seed=0)
    fov_images, labels = generator.generate_frames(16_000, time.monotonic(), ignore_progress)
    assert fov_images.shape == (24, 192, 192)
    assert np.isfinite(labels).all()
