"""Inference with one patient's refinement network in NumPy. training/refinement_network.py has its definition."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np
from pydantic import Field
from scipy.spatial.transform import Rotation

from pclenav_ros.config import Config
from pclenav_ros.errors import ErrorCode, PclenavError
from pclenav_ros.geometry.transforms import Array, transform_points

OUTPUT_SCALE = 0.02  # a typical correction, so that the last layer's outputs are of order 1

_WEIGHT_PREFIX = "weights/"
_BATCH_NORM_EPSILON = 1e-5  # torch's default
_INFERENCE_BATCH_SIZE = 500

type _Layer = tuple[Array, Array]  # an (input, output) matrix and a bias


class Architecture(Config):
    """The layer widths of each part, and the number of iterated passes. A case file stores these fields."""

    encoder: tuple[int, int, int, int]
    fusion: tuple[int, ...] = Field(min_length=1)
    regression: tuple[int, ...] = Field(min_length=1)
    dropout: float = Field(ge=0, lt=1)
    passes: int = Field(ge=1, le=16)

    @property
    def level_widths(self) -> tuple[tuple[int, int], ...]:
        """The input and output width of each encoder level.

        The third level also takes the other cloud's pooled feature, and the fourth a skip from the first.
        """
        first, second, third, fourth = self.encoder
        return (3, first), (first, second), (2 * second, third), (third + first, fourth)

    @property
    def fusion_widths(self) -> tuple[int, ...]:
        return 2 * sum(self.encoder) + self.encoder[-1], *self.fusion

    @property
    def regression_widths(self) -> tuple[int, ...]:
        return 2 * self.fusion[-1], *self.regression


@dataclass(frozen=True)
class Refiner:
    """A trained network with its constant inputs."""

    architecture: Architecture
    weights: Mapping[str, Array]  # the state dict, with each name prefixed by `weights/`
    standard_from_image: Array  # a similarity transform into the network's coordinates
    reference_mm: Array  # (M, 3) points on the skin around the landmarks

    @classmethod
    def from_arrays(cls, architecture: Mapping[str, Any], arrays: Mapping[str, Array]) -> "Refiner":
        """Build the refiner from a case file's contents. Raises MODEL_MISMATCH for a missing or misshapen array."""
        weights = {name: array for name, array in arrays.items() if name.startswith(_WEIGHT_PREFIX)}
        try:
            refiner = cls(
                Architecture.parse(architecture), weights, arrays["standard_from_image"], arrays["reference_mm"]
            )
            refiner.predict_corrections(refiner.reference_mm[None, :3])
        except (KeyError, ValueError):
            raise PclenavError(
                ErrorCode.MODEL_MISMATCH, "The case's weights do not match its architecture; prepare it again."
            ) from None
        return refiner

    def to_arrays(self) -> dict[str, Array]:
        return {"reference_mm": self.reference_mm, "standard_from_image": self.standard_from_image, **self.weights}

    @cached_property
    def _network(self) -> "_FusedNetwork":
        return _FusedNetwork(self.architecture, self.weights)

    def predict_corrections(self, fitted_landmarks: Array) -> Array:
        """Return the (K, 4, 4) corrections T_REF for (K, N, 3) landmarks after the point-based fit.

        A prediction that is not finite is replaced by the identity.
        """
        source = transform_points(self.standard_from_image, fitted_landmarks)
        reference = transform_points(self.standard_from_image, self.reference_mm)
        batches = np.split(source, range(_INFERENCE_BATCH_SIZE, len(source), _INFERENCE_BATCH_SIZE))
        with np.errstate(all="ignore"):
            corrections = np.concatenate([self._network.predict_transforms(batch, reference) for batch in batches])
        return np.linalg.inv(self.standard_from_image) @ corrections @ self.standard_from_image


class _FusedNetwork:
    """The network in evaluation mode, with each batch norm fused into the preceding linear layer."""

    def __init__(self, architecture: Architecture, weights: Mapping[str, Array]) -> None:
        state = {name.removeprefix(_WEIGHT_PREFIX): array.astype(np.float32) for name, array in weights.items()}
        self._pass_count = architecture.passes
        self._branches = [
            [
                _fuse_layers(state, f"branches.{branch}.levels.{level}", widths)
                for level, widths in enumerate(architecture.level_widths)
            ]
            for branch in range(2)
        ]
        self._fusions = [_fuse_layers(state, f"fusions.{branch}", architecture.fusion_widths) for branch in range(2)]
        self._regression = _fuse_layers(state, "regression", architecture.regression_widths, architecture.dropout > 0)
        self._output = state["output.weight"].T, state["output.bias"]

    def predict_transforms(self, source: Array, reference: Array) -> Array:
        """Return the (K, 4, 4) transforms after the last pass, for (K, N, 3) and (M, 3) points."""
        transforms = np.tile(np.eye(4), (len(source), 1, 1))
        references = np.broadcast_to(reference, (len(source), *reference.shape))
        for _ in range(self._pass_count):
            points = np.concatenate([source, references], 1, dtype=np.float32)
            features = [
                _apply_layers(fusion, _encode_points(levels, points, source.shape[1]))
                for levels, fusion in zip(self._branches, self._fusions, strict=True)
            ]
            hidden = _apply_layers(self._regression, np.hstack(features))
            output = OUTPUT_SCALE * (hidden @ self._output[0] + self._output[1]).astype(float)
            output[~np.isfinite(output.sum(1))] = 0
            rotations = Rotation.from_quat(output[:, :4] + [0, 0, 0, 1]).as_matrix()
            centroids = source.mean(1, keepdims=True)
            translations = centroids + output[:, None, 4:] - centroids @ rotations.swapaxes(1, 2)
            source = source @ rotations.swapaxes(1, 2) + translations
            transforms[:, :3] = rotations @ transforms[:, :3]
            transforms[:, :3, 3] += translations[:, 0]
        return transforms


def _fuse_layers(
    state: Mapping[str, Array], prefix: str, widths: tuple[int, ...], has_dropout: bool = False
) -> list[_Layer]:
    """Return the layers of the nn.Sequential `prefix`. Raises KeyError or ValueError if `state` lacks one."""
    layers = []
    for layer_index, shape in enumerate(pairwise(widths)):
        module_index = layer_index * (4 if has_dropout else 3)
        matrix = state[f"{prefix}.{module_index}.weight"].T
        if matrix.shape != shape:
            raise ValueError(f"{prefix}.{module_index} has the shape {matrix.shape}, not {shape}")
        norm = f"{prefix}.{module_index + 1}"
        scale = state[f"{norm}.weight"] / np.sqrt(state[f"{norm}.running_var"] + _BATCH_NORM_EPSILON)
        layers.append((matrix * scale, state[f"{norm}.bias"] - scale * state[f"{norm}.running_mean"]))
    return layers


def _apply_layers(layers: list[_Layer], features: Array) -> Array:
    for matrix, bias in layers:
        features = np.maximum(features @ matrix + bias, 0)
    return features


def _encode_points(levels: list[list[_Layer]], points: Array, source_count: int) -> Array:
    """Return the pooled features of (K, source then reference points, 3), as PointEncoder does."""

    def pool_clouds(features: Array) -> list[Array]:
        return [features[:, :source_count].max(1), features[:, source_count:].max(1)]

    first = _apply_layers(levels[0], points)
    second = _apply_layers(levels[1], first)
    pooled_second = pool_clouds(second)
    other_features = np.stack(pooled_second[::-1], 1).repeat([source_count, points.shape[1] - source_count], 1)
    third = _apply_layers(levels[2], np.concatenate([second, other_features], 2))
    source, reference = pool_clouds(_apply_layers(levels[3], np.concatenate([third, first], 2)))
    return np.hstack([*pool_clouds(first), *pooled_second, *pool_clouds(third), source, reference, source - reference])
