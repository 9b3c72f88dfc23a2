"""A tilt network's optimizer, one step at a time, so that the caller owns the clock and the checkpoints."""

import math
from typing import Any

import numpy as np
import torch

from pclenav_ros.geometry.transforms import Array
from pclenav_ros.tilt.models.base import TiltNetwork
from pclenav_ros.tilt.models.config import OptimizerConfig
from pclenav_ros.tilt.output_calibration import OutputCalibration
from pclenav_ros.training.tilt_dataset import TiltDataset
from pclenav_ros.weights import make_autocast_context, select_device

_CHUNK_PIXELS = 2_000_000  # in memory at once; larger batches accumulate their gradients
_WARMUP_FRACTION = 0.1


class Trainer:
    def __init__(
        self,
        network: TiltNetwork,
        calibration: OutputCalibration,
        optimizer_config: OptimizerConfig,
        dataset: TiltDataset,
        seed: int,
    ) -> None:
        self._device = select_device()
        self.network = network.to(self._device)
        self.calibration = calibration
        self.dataset = dataset
        self._optimizer_config = optimizer_config
        self._seed = seed
        self._batch_size = min(optimizer_config.batch_size, len(dataset.training_indices))
        self._chunk_size = max(1, _CHUNK_PIXELS // math.prod(network.input_shape))
        self._optimizer = torch.optim.AdamW(network.parameters(), weight_decay=0.01, fused=True)
        self._epoch = -1
        self._order = dataset.training_indices
        self.steps_per_epoch = len(dataset.training_indices) // self._batch_size
        self.step_count = 0
        # Synthetic inputs, with labels in the network's own units. They are added to every batch.
        self.replay_data: tuple[Array, Array] | None = None

    def run_step(self, progress: float) -> float:
        """Train on the next batch, at `progress` (0 to 1) of the learning-rate schedule, and return the loss."""
        inputs, labels = self._make_batch()
        for group in self._optimizer.param_groups:
            group["lr"] = self._get_learning_rate(progress)
        self.network.train()
        self._optimizer.zero_grad()
        total_loss = 0.0
        for chunk, chunk_labels in zip(inputs.split(self._chunk_size), labels.split(self._chunk_size), strict=True):
            with make_autocast_context(self._device):
                loss = self.network.compute_loss(chunk, chunk_labels) * len(chunk) / len(inputs)
            loss.backward()
            total_loss += loss.item()
        torch.nn.utils.clip_grad_norm_(self.network.parameters(), 5.0)
        self._optimizer.step()
        self.step_count += 1
        return total_loss

    @torch.inference_mode()
    def predict_frames(self, indices: Array) -> tuple[Array, Array]:
        """Return the network's uncalibrated outputs, (frames, 2, 3), and the labels of the frames at `indices`."""
        self.network.eval()
        chunks = np.array_split(indices, math.ceil(len(indices) / self._chunk_size))
        outputs = [self.network(torch.from_numpy(self.dataset.inputs[chunk]).to(self._device)) for chunk in chunks]
        return torch.cat(outputs).cpu().numpy(), self.dataset.labels[indices]

    def get_state(self) -> dict[str, Any]:
        return {
            "network": self.network.state_dict(),
            "optimiser": self._optimizer.state_dict(),
            "steps": self.step_count,
        }

    def load_state(self, state: dict[str, Any]) -> None:
        self.network.load_state_dict(state["network"])
        self._optimizer.load_state_dict(state["optimiser"])
        self.step_count = state["steps"]

    def _get_learning_rate(self, progress: float) -> float:
        if progress < _WARMUP_FRACTION:
            return self._optimizer_config.learning_rate * (0.1 + 0.9 * progress / _WARMUP_FRACTION)
        return self._optimizer_config.learning_rate * (
            (1 - progress) / (1 - _WARMUP_FRACTION) if self._optimizer_config.anneal else 1
        )

    def _make_batch(self) -> tuple[torch.Tensor, torch.Tensor]:
        """Return a batch that depends on the seed and the step alone, so that a resumed run sees the same ones."""
        epoch, batch_index = divmod(self.step_count, self.steps_per_epoch)
        if epoch != self._epoch:
            self._epoch = epoch
            self._order = np.random.default_rng([self._seed, epoch]).permutation(self.dataset.training_indices)
        indices = self._order[batch_index * self._batch_size : (batch_index + 1) * self._batch_size]
        inputs = self.dataset.inputs[indices]
        labels = self.calibration.invert_labels(self.dataset.labels[indices])
        rng = np.random.default_rng([self._seed, epoch, batch_index])
        if self.replay_data:
            replay_inputs, replay_labels = self.replay_data
            replay_indices = rng.integers(len(replay_inputs), size=len(indices))
            inputs = np.r_[inputs, replay_inputs[replay_indices]]
            labels = np.r_[labels, replay_labels[replay_indices]]
        if self._optimizer_config.augment:
            self.network.augment_batch(inputs, labels, rng)
        return torch.from_numpy(inputs).to(self._device), torch.from_numpy(labels).to(self._device)


def subsample_indices(indices: Array, max_count: int) -> Array:
    """Return a fixed random subset of `indices`, in ascending order."""
    return np.sort(np.random.default_rng(0).permutation(indices)[:max_count])
