"""Training of one patient's refinement network on simulated landmarks."""

from dataclasses import dataclass, replace

import numpy as np
import torch

from pclenav_ros.anatomy.surface import SkinSurface
from pclenav_ros.config import Config
from pclenav_ros.geometry.transforms import Array, transform_points, transform_points_batch
from pclenav_ros.progress import ProgressCallback, ignore_progress
from pclenav_ros.registration.refinement.general_refiner import GeneralRefiner
from pclenav_ros.registration.refinement.landmark_sampling import (
    LandmarkSampler,
    SimulatedLandmarks,
    compute_standardization,
)
from pclenav_ros.registration.refinement.refiner import Architecture, Refiner
from pclenav_ros.training.refinement_network import RefinementNetwork, compute_refinement_loss
from pclenav_ros.weights import export_weights, select_device


class RefinerTrainingConfig(Config):
    architecture: Architecture
    reference_points_per_landmark: int
    set_count: int  # of simulated landmarks, split 8:1:1 into training, validation and test
    epochs: int
    batch_size: int
    learning_rate: float
    decay_count: int  # evenly spaced divisions of the learning rate by 10


REFINER_PRESETS = {
    "paper": RefinerTrainingConfig(
        architecture=Architecture(
            encoder=(64, 128, 256, 512),
            fusion=(2048, 2048, 1024),
            regression=(2048, 1024, 512, 256),
            dropout=0.1,
            passes=4,
        ),
        reference_points_per_landmark=64,
        set_count=5000,
        epochs=500,
        batch_size=50,
        learning_rate=1e-3,
        decay_count=4,
    ),
    "compact": RefinerTrainingConfig(
        architecture=Architecture(encoder=(32, 32, 32, 32), fusion=(64,), regression=(128, 64), dropout=0, passes=2),
        reference_points_per_landmark=4,
        set_count=40_000,
        epochs=6,
        batch_size=128,
        learning_rate=3e-3,
        decay_count=1,
    ),
}


@dataclass(frozen=True)
class RefinerMetrics:
    """The mean target registration error (TRE) before and after the network."""

    svd_mm: float
    network_mm: float


def train_refiner(
    skin: SkinSurface,
    landmarks: Array,
    targets: Array,
    config: RefinerTrainingConfig,
    seed: int,
    on_progress: ProgressCallback = ignore_progress,
) -> tuple[Refiner, RefinerMetrics]:
    """Simulate a data set and train on it. Return the refiner, and its metrics on the test split."""
    rng = np.random.default_rng(seed)
    sampler = LandmarkSampler(skin, landmarks, rng)
    training_set = sampler.sample_landmarks(config.set_count * 8 // 10, rng)
    validation_set = sampler.sample_landmarks(config.set_count // 10, rng)
    test_set = sampler.sample_landmarks(config.set_count // 10, rng)
    refiner = fit_refiner(skin, sampler, training_set, validation_set, targets, config, seed, on_progress)
    return refiner, evaluate_refiner(refiner, test_set, targets)


def fit_refiner(
    skin: SkinSurface,
    sampler: LandmarkSampler,
    training_set: SimulatedLandmarks,
    validation_set: SimulatedLandmarks,
    targets: Array,
    config: RefinerTrainingConfig,
    seed: int,
    on_progress: ProgressCallback = ignore_progress,
) -> Refiner:
    """Return the refiner of the epoch with the lowest validation TRE, rounded as a case stores it."""
    torch.manual_seed(seed)
    device = select_device()
    network = RefinementNetwork(config.architecture).to(device)
    standard_from_image = compute_standardization(skin.mesh.vertices)
    reference_mm = sampler.sample_reference_points(config.reference_points_per_landmark)
    best_refiner = Refiner(config.architecture, export_weights(network), standard_from_image, reference_mm)
    inputs, reference, labels = (
        torch.tensor(array, dtype=torch.float32, device=device)
        for array in (
            transform_points(standard_from_image, training_set.fitted),
            transform_points(standard_from_image, reference_mm),
            standard_from_image @ training_set.true_from_fitted @ np.linalg.inv(standard_from_image),
        )
    )

    optimizer = torch.optim.Adam(network.parameters(), config.learning_rate, weight_decay=1e-4, fused=True)
    batch_count = len(inputs) // config.batch_size
    best_tre_mm = _compute_mean_tre_mm(np.eye(4), validation_set, targets)
    for epoch in range(config.epochs):
        decay_index = epoch * (config.decay_count + 1) // config.epochs
        optimizer.param_groups[0]["lr"] = config.learning_rate * 0.1**decay_index
        for batch_index, batch in enumerate(torch.randperm(len(inputs)).split(config.batch_size)[:batch_count]):
            optimizer.zero_grad()
            compute_refinement_loss(network(inputs[batch], reference), inputs[batch], labels[batch]).backward()
            optimizer.step()
            on_progress((epoch + (batch_index + 1) / batch_count) / config.epochs, f"epoch {epoch + 1}")
        refiner = replace(best_refiner, weights=export_weights(network))
        tre_mm = evaluate_refiner(refiner, validation_set, targets).network_mm
        if tre_mm < best_tre_mm:
            best_tre_mm = tre_mm
            best_refiner = refiner
    return best_refiner


def evaluate_refiner(refiner: Refiner | GeneralRefiner, dataset: SimulatedLandmarks, targets: Array) -> RefinerMetrics:
    return RefinerMetrics(
        svd_mm=_compute_mean_tre_mm(np.eye(4), dataset, targets),
        network_mm=_compute_mean_tre_mm(refiner.predict_corrections(dataset.fitted), dataset, targets),
    )


def _compute_mean_tre_mm(corrections: Array, dataset: SimulatedLandmarks, targets: Array) -> float:
    estimated_targets = transform_points_batch(corrections @ np.linalg.inv(dataset.true_from_fitted), targets)
    return float(np.linalg.norm(estimated_targets - targets, axis=2).mean())
