"""Training of the shipped refinement network on simulated landmarks of random synthetic faces."""

import itertools
from pathlib import Path

import numpy as np
import torch
from numpy.random import Generator
from safetensors.numpy import save

from pclenav_ros.anatomy.face import FaceModel
from pclenav_ros.anatomy.landmarks import MIN_AXIS_DISTANCE_MM, stack_points
from pclenav_ros.files import write_atomically
from pclenav_ros.geometry.transforms import Array, transform_points_batch
from pclenav_ros.progress import ProgressCallback, ignore_progress
from pclenav_ros.registration.refinement.general_network import LAYER_SHAPES, SkinPatches, refine_landmarks
from pclenav_ros.registration.refinement.general_refiner import fit_skin_patches
from pclenav_ros.registration.refinement.landmark_sampling import LandmarkSampler
from pclenav_ros.sim.patient.head import make_random_face

_LANDMARK_COUNTS = (4, 3, 4, 6)  # by face, in turn; the first kind has the standard landmarks
_SETS_PER_FACE = 400
_CANDIDATE_COUNT = 1500
_REGION_RADII_MM = (5.0, 10.0)  # the range of the largest localization error
_TARGET_DEPTHS_MM = (30.0, 110.0)
_BATCH_SIZE = 256
_LEARNING_RATE = 5e-3


def train_general_refiner(
    face_count: int, step_count: int, seed: int, on_progress: ProgressCallback = ignore_progress
) -> dict[str, Array]:
    """Return the weights in half precision. The loss is the mean target registration error."""
    rng = np.random.default_rng(seed)
    torch.manual_seed(seed)
    groups: dict[int, list[list[Array]]] = {}
    for index, count in zip(range(face_count), itertools.cycle(_LANDMARK_COUNTS)):
        face = make_random_face(rng)
        landmarks = _sample_planned_landmarks(face, count, rng) if index % 4 else stack_points(face.landmarks)
        groups.setdefault(count, []).append(_simulate_examples(face, landmarks, rng))
        on_progress(0.25 * index / face_count, "simulating")
    datasets = {
        count: [torch.tensor(np.concatenate(arrays), dtype=torch.float32) for arrays in zip(*examples, strict=True)]
        for count, examples in groups.items()
    }

    weights = _initialize_weights()
    optimizer = torch.optim.AdamW(weights.values(), _LEARNING_RATE)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, _LEARNING_RATE, total_steps=step_count)
    for step, count in zip(range(step_count), itertools.cycle(_LANDMARK_COUNTS[:face_count])):
        indices = torch.randint(len(datasets[count][0]), (_BATCH_SIZE,))
        fitted, targets, true_targets, *patches = (tensor[indices] for tensor in datasets[count])
        rotation, translation = refine_landmarks(torch, weights, SkinPatches(*patches), fitted)[-1]
        optimizer.zero_grad()
        (targets @ rotation.mT + translation - true_targets).norm(dim=-1).mean().backward()
        torch.nn.utils.clip_grad_norm_(weights.values(), 1.0)
        optimizer.step()
        schedule.step()
        on_progress(0.25 + 0.75 * (step + 1) / step_count, "training")
    return {name: tensor.detach().half().numpy() for name, tensor in weights.items()}


def write_general_refiner(path: Path, weights: dict[str, Array], replace: bool) -> None:
    with write_atomically(path, replace) as temporary_path:
        temporary_path.write_bytes(save(weights))


def _initialize_weights() -> dict[str, torch.Tensor]:
    """Return random weights with a zero output layer, so that the untrained network is an anisotropic rigid fit."""
    weights = {}
    for name, (input_width, output_width) in LAYER_SHAPES.items():
        sigma = 0.0 if name == "output" else input_width**-0.5
        weights[f"{name}.weight"] = (sigma * torch.randn(input_width, output_width)).requires_grad_()
        weights[f"{name}.bias"] = torch.zeros(output_width, requires_grad=True)
    return weights


def _sample_planned_landmarks(face: FaceModel, count: int, rng: Generator) -> Array:
    """Return `count` points on the face that are far from collinear. Some are standard landmarks."""
    while True:
        frontal_points = face.origin + rng.uniform(-50, 50, (count, 2)) @ face.axes[:2]
        candidates = np.vstack([face.skin.find_closest_points(frontal_points).positions, *face.landmarks.values()])
        landmarks = rng.permutation(candidates)[:count]
        if np.linalg.svd(landmarks - landmarks.mean(0), compute_uv=False)[1] > 4 * MIN_AXIS_DISTANCE_MM * count**0.5:
            return landmarks


def _simulate_examples(face: FaceModel, landmarks: Array, rng: Generator) -> list[Array]:
    """Return, for _SETS_PER_FACE sets: the fitted landmarks, targets, their true positions, and the patches' arrays."""
    sampler = LandmarkSampler(face.skin, landmarks, rng, rng.uniform(*_REGION_RADII_MM), _CANDIDATE_COUNT)
    dataset = sampler.sample_landmarks(_SETS_PER_FACE, rng)
    offsets_mm = rng.uniform((-40, -60, -_TARGET_DEPTHS_MM[1]), (40, 60, -_TARGET_DEPTHS_MM[0]), (_SETS_PER_FACE, 4, 3))
    targets = face.origin + offsets_mm @ face.axes
    patches = (
        np.broadcast_to(array, (_SETS_PER_FACE, *array.shape)) for array in fit_skin_patches(face.skin, landmarks)
    )
    return [dataset.fitted, targets, transform_points_batch(dataset.true_from_fitted, targets), *patches]
