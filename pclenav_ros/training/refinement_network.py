"""The refinement network of Lee, Choi and Mun (Bioengineering 11:941, 2024), in standardized coordinates.

From the landmarks after the point-based fit, it predicts the transform to their true positions on the skin.
This definition is only for training; registration/refinement/refiner.py runs the trained weights.
"""

from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional

from pclenav_ros.registration.refinement.refiner import OUTPUT_SCALE, Architecture

_ROTATION_LOSS_WEIGHT = 0.3
_CHAMFER_LOSS_WEIGHT = 0.1


def _build_mlp(widths: tuple[int, ...], dropout: float = 0.0) -> nn.Sequential:
    """Return the paper's point-wise convolutions, as linear layers over rows."""
    layers: list[nn.Module] = []
    for in_features, out_features in pairwise(widths):
        layers += [nn.Linear(in_features, out_features, bias=False), nn.BatchNorm1d(out_features), nn.ReLU()]
        layers += [nn.Dropout(dropout)] if dropout else []
    return nn.Sequential(*layers)


class PointEncoder(nn.Module):
    """Encodes the source and the reference cloud with shared weights, and max-pools each level."""

    def __init__(self, architecture: Architecture) -> None:
        super().__init__()
        self.levels = nn.ModuleList(_build_mlp(pair) for pair in architecture.level_widths)

    def forward(self, points: Tensor, cloud_sizes: list[int]) -> Tensor:
        """Map (batch, source then reference points, 3) to (batch, 2 * sum(widths) + widths[-1]) features."""

        def encode_level(index: int, features: Tensor) -> tuple[Tensor, list[Tensor]]:
            encoded = self.levels[index](features.flatten(0, 1)).unflatten(0, points.shape[:2])
            return encoded, [cloud.amax(1) for cloud in encoded.split(cloud_sizes, 1)]

        first, pooled_first = encode_level(0, points)
        second, pooled_second = encode_level(1, first)
        # Feature interaction: the other cloud's global feature is appended to each point.
        other_features = [
            pooled[:, None].expand(-1, size, -1) for pooled, size in zip(pooled_second[::-1], cloud_sizes, strict=True)
        ]
        third, pooled_third = encode_level(2, torch.cat([second, torch.cat(other_features, 1)], 2))
        _, (source, reference) = encode_level(3, torch.cat([third, first], 2))
        # Only pooled features follow the last level, so its interaction is their difference.
        return torch.cat([*pooled_first, *pooled_second, *pooled_third, source, reference, source - reference], 1)


class RefinementNetwork(nn.Module):
    def __init__(self, architecture: Architecture) -> None:
        super().__init__()
        self.architecture = architecture
        self.branches = nn.ModuleList(PointEncoder(architecture) for _ in ("rotation", "translation"))
        self.fusions = nn.ModuleList(_build_mlp(architecture.fusion_widths) for _ in self.branches)
        self.regression = _build_mlp(architecture.regression_widths, architecture.dropout)
        self.output = nn.Linear(architecture.regression[-1], 7)
        nn.init.zeros_(self.output.weight)  # the untrained network predicts the identity
        nn.init.zeros_(self.output.bias)

    def forward(self, source: Tensor, reference: Tensor) -> list[tuple[Tensor, Tensor]]:
        """Return the cumulative rotation and translation after each pass, for (batch, N, 3) and (M, 3) points."""
        rotation = torch.eye(3, device=source.device).expand(len(source), 3, 3)
        centroid = source.mean(1)
        lever_arms = source - centroid[:, None]
        offset = torch.zeros_like(centroid)
        estimates = []
        for _ in range(self.architecture.passes):
            transformed = lever_arms @ rotation.mT + (centroid + offset)[:, None]
            rotation_step, offset_step = self._predict_step(transformed.detach(), reference)
            rotation = rotation_step @ rotation
            offset = offset + offset_step
            estimates.append((rotation, centroid + offset - (rotation @ centroid[..., None])[..., 0]))
        return estimates

    def _predict_step(self, source: Tensor, reference: Tensor) -> tuple[Tensor, Tensor]:
        """Return a rotation about the source's centroid, and a translation of that centroid."""
        points = torch.cat([source, reference.expand(len(source), -1, -1)], 1)
        cloud_sizes = [source.shape[1], len(reference)]
        features = [
            fusion(branch(points, cloud_sizes)) for branch, fusion in zip(self.branches, self.fusions, strict=True)
        ]
        output = OUTPUT_SCALE * self.output(self.regression(torch.cat(features, 1)))
        quaternion = functional.normalize(output[:, :4] + output.new_tensor([0, 0, 0, 1]), dim=1)
        return _compute_rotation_matrix(quaternion), output[:, 4:]


def _compute_rotation_matrix(quaternion: Tensor) -> Tensor:
    identity = torch.eye(3, device=quaternion.device)
    cross_matrix = torch.linalg.cross(identity[None], quaternion[:, None, :3])
    return identity + 2 * quaternion[:, 3, None, None] * cross_matrix + 2 * cross_matrix @ cross_matrix


def _compute_euler_angles(rotation: Tensor) -> Tensor:
    """Return the (batch, 3) extrinsic x, y, z angles in radians."""
    x_angle = torch.atan2(rotation[:, 2, 1], rotation[:, 2, 2])
    y_angle = -rotation[:, 2, 0].clamp(-0.999, 0.999).asin()
    z_angle = torch.atan2(rotation[:, 1, 0], rotation[:, 0, 0])
    return torch.stack([x_angle, y_angle, z_angle], 1)


def compute_refinement_loss(estimates: list[tuple[Tensor, Tensor]], source: Tensor, labels: Tensor) -> Tensor:
    """Sum the squared Euler angle error, the squared translation error and the Chamfer distance over all passes.

    `labels` are (batch, 4, 4) transforms. In the unit sphere, a radian and a unit of length displace a target about
    equally.
    """
    true_rotation = labels[:, :3, :3]
    true_translation = labels[:, :3, 3]
    true_positions = source @ true_rotation.mT + true_translation[:, None]
    true_angles = _compute_euler_angles(true_rotation)
    loss = source.new_zeros(())
    for rotation, translation in estimates:
        positions = source @ rotation.mT + translation[:, None]
        squared_distances = (positions[:, :, None] - true_positions[:, None]).square().sum(-1)
        chamfer_distance = squared_distances.amin(1).mean() + squared_distances.amin(2).mean()
        loss = loss + _ROTATION_LOSS_WEIGHT * functional.mse_loss(_compute_euler_angles(rotation), true_angles)
        loss = loss + functional.mse_loss(translation, true_translation) + _CHAMFER_LOSS_WEIGHT * chamfer_distance
    return loss / OUTPUT_SCALE**2
