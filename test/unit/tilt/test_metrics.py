import numpy as np
import pytest

from pclenav_ros.tilt.metrics import compute_tilt_metrics


def test_compute_tilt_metrics_matches_paper_definitions():
    labels = np.array([[0, 2, 10], [-4, 4, 10], [1, 1, 10], [3, 3, 10.0]])
    predictions = labels + np.array([[1, -3, 2], [1, 1, 20], [0, 0, 2], [np.nan] * 3])
    assert compute_tilt_metrics(
        predictions, np.ones((4, 3)) * [1, 1, 2], labels, np.array(list("aabb"))
    ) == pytest.approx(
        {
            "frames": 4,
            "valid": 0.75,
            "error_deg": 1.0,
            "site_sigma_deg": 0.75,
            "direction": 0.8,
            "within_range": 5 / 6,
            "interval_covers": 5 / 6,
            "gap_error_um": 8,
            "gap_interval_covers": 2 / 3,
        }
    )
