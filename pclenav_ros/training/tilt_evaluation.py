"""Run a tilt model on a labeled data set."""

import numpy as np

from pclenav_ros.formats.images import read_image
from pclenav_ros.formats.tilt_dataset import Label
from pclenav_ros.geometry.transforms import Array
from pclenav_ros.progress import ProgressCallback
from pclenav_ros.tilt.estimator import Estimator


def predict_dataset(estimator: Estimator, labels: list[Label], on_progress: ProgressCallback) -> tuple[Array, Array]:
    """Return the predictions and their standard deviations, each (N, 3), with NaN for an invalid image."""
    results = np.empty((len(labels), 2, 3))
    for index, label in enumerate(labels):
        estimate = estimator.estimate_tilt(read_image(label.file))
        results[index] = estimate.prediction, estimate.stddev
        on_progress((index + 1) / len(labels), "")
    return results[:, 0], results[:, 1]
