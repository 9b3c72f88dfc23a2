import copy

import numpy as np
import pytest
from helpers import assert_raises_code
from tilt_training import write_model, write_scaled_labels

from pclenav_ros.errors import ErrorCode
from pclenav_ros.formats.tilt_model import read_tilt_model
from pclenav_ros.sim.probe.datasets import write_simulated_dataset
from pclenav_ros.training.fine_tuning import compare_errors, fine_tune_if_better
from pclenav_ros.training.tilt_trainer import Trainer


@pytest.mark.slow
def test_fine_tune_miscalibrated_model_improves_and_is_written(dataset, tmp_path, model):
    network = copy.deepcopy(model.network)
    network.cells[1].running_mean += 4
    initial_model = write_model(tmp_path / "initial", network)
    result = fine_tune_if_better(dataset, tmp_path / "tuned", initial_model, minutes=10, seed=0, force=False)
    assert result.is_kept
    provenance = read_tilt_model(tmp_path / "tuned").provenance
    assert provenance["validation_error_deg"] == pytest.approx(result.tuned_error_deg, abs=1e-3)


def test_fine_tune_only_scale_differs_is_not_kept(dataset, tmp_path, monkeypatch):
    monkeypatch.setattr(Trainer, "run_step", lambda self, _: setattr(self, "step_count", self.step_count + 1))
    scaled = write_scaled_labels(dataset, tmp_path / "scaled", 2.5, has_gap=True)
    (tmp_path / "tuned").write_text("an earlier model")
    result = fine_tune_if_better(scaled, tmp_path / "tuned", None, minutes=0.01, seed=0, force=True)
    assert not result.is_kept
    assert result.initial_error_deg == pytest.approx(result.tuned_error_deg)
    assert (tmp_path / "tuned").read_text() == "an earlier model"


@pytest.mark.parametrize(
    ("site_errors_deg", "is_kept"),
    [([0.8, 0.8, 1.1], True), ([0.98, 0.98, 0.98], False), ([0.1, 1.1, 1.1], False), ([np.inf, 0.5, 0.5], False)],
)
def test_compare_errors_requires_margin_and_majority_of_sites(site_errors_deg, is_kept):
    tuned_deg = np.c_[site_errors_deg, np.full(3, np.nan)]
    assert compare_errors(np.tile([1, np.nan], (3, 1)), tuned_deg, np.array(list("abc")), 1).is_kept is is_kept


def test_fine_tune_three_sites_raises_bad_dataset(tmp_path):
    write_simulated_dataset(tmp_path / "frames", site_count=3, images_per_site=2, seed=5)
    with assert_raises_code(ErrorCode.BAD_DATASET, "at least 4"):
        fine_tune_if_better(tmp_path / "frames", tmp_path / "tuned", None, minutes=1, seed=0, force=False)
