"""A training run of FF-ViT: its initial weights, time budget, checkpoints and model file."""

import copy
import logging
import math
import pickle
import time
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import torch

from pclenav_ros import __version__
from pclenav_ros.errors import ErrorCode, PclenavError
from pclenav_ros.files import check_input, check_output, check_version, write_atomically
from pclenav_ros.formats.tilt_dataset import read_labels
from pclenav_ros.formats.tilt_model import read_tilt_model, write_tilt_model
from pclenav_ros.progress import ProgressCallback, ignore_progress, scale_progress
from pclenav_ros.sim.probe.datasets import generate_site_images
from pclenav_ros.tilt.models.config import PRESETS, FieldModelConfig, ModelConfig
from pclenav_ros.tilt.models.factory import build_network
from pclenav_ros.tilt.output_calibration import OutputCalibration
from pclenav_ros.training.synthetic_data import SyntheticDataGenerator
from pclenav_ros.training.tilt_dataset import SiteSplit, load_dataset
from pclenav_ros.training.tilt_trainer import Trainer, subsample_indices
from pclenav_ros.weights import select_device

CHECKPOINT_VERSION = 1
CHECKPOINT_PERIOD_S = 30.0
MIN_STEP_COUNT = 30  # for a run that its time limit ends
_MAX_SCALE_FRAMES = 600  # of the training sites, to fit the output scale
_MAX_VALIDATION_FRAMES = 4000
_MAX_REPLAY_FRAMES = 16_000
_MAX_PREPARATION_FRACTION = 0.3  # of the time limit
_INITIAL_WEIGHT_FRACTION = 0.3  # of the fine-tuned weights; lowers the error on tissue that the data set lacks
_READING_PROGRESS = 0.1  # the fraction of the progress bar that reading the frames takes
_PREPARATION_PROGRESS = 0.35  # the fraction reached after the preparation

_logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class TrainingConfig:
    """The field names are keys of a model's provenance."""

    preset: str
    minutes: float | None
    epochs: int | None
    seed: int
    without: str | None = None

    def __post_init__(self) -> None:
        if self.minutes is not None and not 0 < self.minutes < math.inf:
            raise PclenavError(ErrorCode.BAD_PARAMETER, f"--minutes is {self.minutes}; give a number above 0.")

    @property
    def design(self) -> ModelConfig:
        design = PRESETS[self.preset].design
        if self.without and not isinstance(design, FieldModelConfig):
            raise PclenavError(ErrorCode.BAD_PARAMETER, f"--without is for the field preset, not for {self.preset}.")
        return design.model_copy(update={"without": self.without}) if self.without else design

    @property
    def time_limit_s(self) -> float:
        return 60 * self.minutes if self.minutes else math.inf


class TrainingRun:
    """Loads the data set and the initial weights: those of the file `initial_model`, or random ones.

    An initial model gets the output scale that fits the training sites best.
    """

    def __init__(
        self,
        dataset: Path,
        config: TrainingConfig,
        initial_model: Path | None,
        split: SiteSplit,
        on_progress: ProgressCallback,
    ) -> None:
        labels = read_labels(dataset)
        self._initial = read_tilt_model(initial_model) if initial_model else None
        torch.manual_seed(config.seed)
        network = self._initial.network if self._initial else build_network(config.design)
        are_field_designs = isinstance(network.design, FieldModelConfig) and isinstance(config.design, FieldModelConfig)
        if network.design != config.design and not are_field_designs:
            raise PclenavError(
                ErrorCode.MODEL_MISMATCH,
                f"{initial_model} is not of the {config.preset} preset; pass its own --preset.",
            )
        preset = PRESETS[config.preset]
        optimizer_config = preset.fine_tuning if self._initial and preset.fine_tuning else preset.training
        self._uses_replay = optimizer_config is preset.fine_tuning
        if not config.epochs and (not config.minutes or self._uses_replay):
            config = replace(config, epochs=optimizer_config.epochs)
        self._config = config
        self._on_progress = on_progress

        tilt_dataset = load_dataset(
            labels, network, split, config.seed, scale_progress(on_progress, 0, _READING_PROGRESS)
        )
        calibration = self._initial.calibration if self._initial else OutputCalibration()
        self.trainer = Trainer(network, calibration, optimizer_config, tilt_dataset, config.seed)
        self._initial_weights = copy.deepcopy(self.trainer.network.state_dict()) if self._uses_replay else {}
        self.validation_indices = subsample_indices(tilt_dataset.validation_indices, _MAX_VALIDATION_FRAMES)
        self._identity = {
            "design": network.design.model_dump(),
            "seed": config.seed,
            "data": tilt_dataset.compute_sha256(),
            "start": self._initial.sha256 if self._initial else "",
        }
        if self._initial:
            indices = subsample_indices(tilt_dataset.training_indices, _MAX_SCALE_FRAMES)
            self.trainer.calibration = calibration.fit_scale(*self.trainer.predict_frames(indices))
        self._preparation_s = 0.0
        self._optimization_s = 0.0

    def load_checkpoint(self, path: Path, checkpoint: dict[str, Any]) -> None:
        if differing_keys := [key for key, value in self._identity.items() if checkpoint["identity"].get(key) != value]:
            raise PclenavError(
                ErrorCode.CHECKPOINT_MISMATCH,
                f"{path} comes from a run with other {' and '.join(differing_keys)}; repeat that run's arguments.",
            )
        self.trainer.load_state(checkpoint["trainer"])
        self._preparation_s = checkpoint["preparing_s"]
        self._optimization_s = checkpoint["seconds"]

    def train_network(self, checkpoint_path: Path | None) -> None:
        """Train until the epoch or time limit. Raises BAD_PARAMETER if the time allowed too few steps."""
        if self._uses_replay:
            start_s = time.monotonic()
            self._generate_replay_data(start_s + _MAX_PREPARATION_FRACTION * self._config.time_limit_s)
            self._preparation_s = self._preparation_s or time.monotonic() - start_s
        try:
            self._run_steps(checkpoint_path)
        except KeyboardInterrupt:
            if checkpoint_path:
                self._save_checkpoint(checkpoint_path)
                _logger.warning(
                    "Stopped at step %d. Add --resume to continue from %s.", self.trainer.step_count, checkpoint_path
                )
            raise
        if self.trainer.step_count < min(MIN_STEP_COUNT, self._get_max_step_count()):
            if checkpoint_path:
                self._save_checkpoint(checkpoint_path)
            remedy = "Raise --minutes and add --resume." if checkpoint_path else "Raise --minutes."
            raise PclenavError(
                ErrorCode.BAD_PARAMETER,
                f"--minutes {self._config.minutes:g} allowed {self.trainer.step_count} training step(s) (minimum "
                f"{MIN_STEP_COUNT}), so no model was written. {remedy}",
            )
        weights = self.trainer.network.state_dict()
        for name, initial_value in self._initial_weights.items():
            if initial_value.is_floating_point():
                weights[name].lerp_(initial_value, _INITIAL_WEIGHT_FRACTION)

    def write_model(self, output_path: Path, description: str, force: bool) -> dict[str, Any]:
        """Calibrate the intervals on the held-out sites, write the model, and return its provenance."""
        trainer = self.trainer
        outputs, labels = trainer.predict_frames(self.validation_indices)
        error_deg = float(np.nanmean(trainer.calibration.compute_tilt_errors(outputs, labels)))
        provenance = {
            **asdict(self._config),
            "description": description,
            "started_from": self._initial.provenance if self._initial else None,
            "data_sha256": self._identity["data"],
            "training_seconds": round(self._preparation_s + self._optimization_s),
            "pclenav": __version__,
            "torch": str(torch.__version__),
            "device": select_device().type,
            "training_frames": len(trainer.dataset.training_indices),
            "validation_frames": len(trainer.dataset.validation_indices),
            "steps": trainer.step_count,
            "validation_error_deg": round(error_deg, 3),
        }
        zero_error_deg = float(np.nanmean(np.abs(labels[:, :2])))
        if not error_deg < 0.9 * zero_error_deg:
            _logger.warning(
                "Do not use this model: its error is %.2f deg, and a constant 0 gives %.2f.", error_deg, zero_error_deg
            )
        check_frame = next(generate_site_images(0, 0, 1))[0]  # generated, so that the file holds no patient's image
        calibration = trainer.calibration.fit_interval_scale(outputs, labels)
        write_tilt_model(output_path, trainer.network, calibration, provenance, check_frame, force)
        return provenance

    def _get_max_step_count(self) -> float:
        return (self._config.epochs or math.inf) * self.trainer.steps_per_epoch

    def _generate_replay_data(self, deadline_s: float) -> None:
        dataset = self.trainer.dataset
        count = min(_MAX_REPLAY_FRAMES, len(dataset.training_indices) * (self._config.epochs or 1) // 2)
        on_progress = scale_progress(self._on_progress, _READING_PROGRESS, _PREPARATION_PROGRESS)
        generator = SyntheticDataGenerator(dataset, self.trainer.calibration, self._config.seed)
        self.trainer.replay_data = generator.generate_frames(count, deadline_s, on_progress)

    def _run_steps(self, checkpoint_path: Path | None) -> None:
        trainer = self.trainer
        on_progress = scale_progress(self._on_progress, _PREPARATION_PROGRESS, 1)
        time_limit_s = max(self._config.time_limit_s - self._preparation_s, 0.1)
        start_s = time.monotonic() - self._optimization_s
        saved_s = self._optimization_s
        status = ""
        while (
            progress := max(trainer.step_count / self._get_max_step_count(), self._optimization_s / time_limit_s)
        ) < 1:
            on_progress(progress, f"step {trainer.step_count}{status}")
            trainer.run_step(progress)
            self._optimization_s = time.monotonic() - start_s
            if checkpoint_path and self._optimization_s - saved_s >= CHECKPOINT_PERIOD_S:
                self._save_checkpoint(checkpoint_path)
                saved_s = self._optimization_s
                predictions = trainer.predict_frames(subsample_indices(self.validation_indices, 256))
                status = f", held-out error {np.nanmean(trainer.calibration.compute_tilt_errors(*predictions)):.2f} deg"
        on_progress(1, f"step {trainer.step_count}")

    def _save_checkpoint(self, path: Path) -> None:
        checkpoint = {
            "version": CHECKPOINT_VERSION,
            "identity": self._identity,
            "preparing_s": self._preparation_s,
            "seconds": self._optimization_s,
            "trainer": self.trainer.get_state(),
        }
        with write_atomically(path, replace=True) as temporary_path:
            torch.save(checkpoint, temporary_path)


def train_model(
    dataset: Path,
    output_path: Path,
    config: TrainingConfig,
    initial_model: Path | None = None,
    *,
    resume: bool = False,
    force: bool = False,
    description: str = "",
    on_progress: ProgressCallback = ignore_progress,
) -> dict[str, Any]:
    """Train from `initial_model` or from random weights, write the model, and return its provenance."""
    check_output(output_path, force)
    checkpoint_path = output_path.with_name(output_path.name + ".checkpoint")
    if checkpoint_path.exists() and not (resume or force):
        raise PclenavError(
            ErrorCode.OUTPUT_EXISTS,
            f"{checkpoint_path} holds an unfinished run; pass --resume, or --force to discard it.",
        )
    checkpoint = _read_checkpoint(checkpoint_path) if resume else None
    run = TrainingRun(dataset, config, initial_model, SiteSplit(), on_progress)
    if checkpoint:
        run.load_checkpoint(checkpoint_path, checkpoint)
    run.train_network(checkpoint_path)
    provenance = run.write_model(output_path, description, force)
    checkpoint_path.unlink(missing_ok=True)
    return provenance


def _read_checkpoint(path: Path) -> dict[str, Any]:
    check_input(path, limit_mb=2000)
    try:
        checkpoint: dict[str, Any] = torch.load(path, map_location="cpu", weights_only=True)
        check_version(path, checkpoint["version"], CHECKPOINT_VERSION)
    except (RuntimeError, pickle.UnpicklingError, EOFError, KeyError, OSError):
        raise PclenavError(ErrorCode.FILE_UNREADABLE, f"{path} is not a checkpoint; pass --force to restart.") from None
    return checkpoint
