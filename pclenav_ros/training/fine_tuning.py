"""Fine-tune a tilt model on a lab's data set, and keep the result only if it is better on held-out sites."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from pclenav_ros.files import check_output
from pclenav_ros.geometry.transforms import Array
from pclenav_ros.paths import get_shipped_tilt_model_path
from pclenav_ros.progress import ProgressCallback, ignore_progress
from pclenav_ros.training.tilt_dataset import SiteSplit
from pclenav_ros.training.tilt_run import TrainingConfig, TrainingRun

MIN_IMPROVEMENT = 0.05  # fraction of the initial model's error
MIN_SITE_COUNT = 4
_SPLIT = SiteSplit(validation_fraction=0.3, min_site_count=MIN_SITE_COUNT // 2)


@dataclass(frozen=True)
class FineTuningResult:
    """The errors are mean absolute tilt errors per axis on the held-out sites."""

    initial_error_deg: float  # at the initial model's best output scale on the training sites
    tuned_error_deg: float
    is_kept: bool  # whether the model was written
    held_out_site_count: int
    improved_site_count: int  # of the held-out sites
    step_count: int


def fine_tune_if_better(
    dataset: Path,
    output_path: Path,
    initial_model: Path | None,
    minutes: float,
    seed: int,
    force: bool,
    on_progress: ProgressCallback = ignore_progress,
) -> FineTuningResult:
    """Fine-tune `initial_model` (None: the shipped one) for at most `minutes`, and write it if it is better.

    Better means an error lower by `MIN_IMPROVEMENT`, and lower on more than half of the held-out sites. Those sites
    take no part in training, and the hyperparameters are fixed, so they select nothing else. Raises BAD_DATASET for
    fewer than four sites, and BAD_PARAMETER if `minutes` allows too few steps.
    """
    check_output(output_path, force)
    config = TrainingConfig("field", minutes, None, seed)
    run = TrainingRun(dataset, config, initial_model or get_shipped_tilt_model_path(), _SPLIT, on_progress)
    trainer = run.trainer
    initial_errors_deg = trainer.calibration.compute_tilt_errors(*trainer.predict_frames(run.validation_indices))

    run.train_network(checkpoint_path=None)
    tuned_errors_deg = trainer.calibration.compute_tilt_errors(*trainer.predict_frames(run.validation_indices))

    sites = trainer.dataset.sites[run.validation_indices]
    result = compare_errors(initial_errors_deg, tuned_errors_deg, sites, trainer.step_count)
    if result.is_kept:
        run.write_model(output_path, "Fine-tuned on frames that the robot collected and labeled.", force)
    return result


def compare_errors(initial_deg: Array, tuned_deg: Array, sites: Array, step_count: int) -> FineTuningResult:
    """Compare two models by their absolute errors, (frames, 2) with NaN where an axis has no label."""
    site_names = np.unique(sites)
    improved_site_count = sum(bool(np.nanmean((tuned_deg - initial_deg)[sites == name]) < 0) for name in site_names)
    initial_error_deg = float(np.nanmean(initial_deg))
    tuned_error_deg = float(np.nanmean(tuned_deg))
    is_lower = tuned_error_deg < (1 - MIN_IMPROVEMENT) * initial_error_deg
    return FineTuningResult(
        initial_error_deg=initial_error_deg,
        tuned_error_deg=tuned_error_deg,
        is_kept=is_lower and improved_site_count > len(site_names) / 2,
        held_out_site_count=len(site_names),
        improved_site_count=improved_site_count,
        step_count=step_count,
    )
