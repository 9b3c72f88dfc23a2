"""FF-ViT over the whole field of view: it predicts a map of the gap, and fits a plane to that map."""

import math

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor, nn
from torch.nn import functional

from pclenav_ros.geometry.transforms import Array
from pclenav_ros.tilt.models.base import TiltNetwork
from pclenav_ros.tilt.models.config import FieldModelConfig
from pclenav_ros.tilt.models.features import compute_sharpness, to_patches
from pclenav_ros.tilt.models.ffvit import TransformerBlock

# Spatial frequencies in cycles per window, as (vertical, horizontal).
HALF_PLANE = [(v, u) for v in range(-3, 4) for u in range(4) if u > 0 or v > 0]
_FREQUENCY_COUNT = len(HALF_PLANE)
_WINDOW_SIDE = 8
_TOKENS_PER_SIDE = 12
_HEAD_SIZE = 32
# The map is in depths of focus. These scale its plane to deg and um, for a 600 um probe whose signal halves at 35 um.
_PREDICTION_FROM_PLANE = (math.degrees(35 / 291), math.degrees(35 / 291), 35.0)
_LOSS_WEIGHTS = (0.5, 0.5, 0.25)
_MAP_LOSS_WEIGHT = 0.3
_UNCERTAINTY_LOSS_WEIGHT = 0.02


class LocalSpectra(nn.Module):
    """Computes for each 8 x 8 cell the log power at 24 frequencies and the log brightness.

    The windows overlap and are tapered, since a hard edge would leak into the high frequencies that defocus removes.
    """

    kernels: Tensor

    def __init__(self) -> None:
        super().__init__()
        taper = torch.hann_window(_WINDOW_SIDE + 2, periodic=False)[1:-1]
        taper = taper[:, None] * taper
        offsets = torch.arange(_WINDOW_SIDE) - (_WINDOW_SIDE - 1) / 2
        phases = torch.stack([2 * math.pi * (v * offsets[:, None] + u * offsets) / _WINDOW_SIDE for v, u in HALF_PLANE])
        kernels = torch.cat([phases.cos(), phases.sin()]) * taper
        kernels -= kernels.sum((1, 2), keepdim=True) * taper / taper.sum()
        self.register_buffer("kernels", kernels[:, None] / taper.norm(), persistent=False)

    def forward(self, images: Tensor) -> Tensor:
        responses = functional.conv2d(images, self.kernels, stride=_WINDOW_SIDE // 2, padding=_WINDOW_SIDE // 4)
        responses = functional.avg_pool2d(responses * responses, 2)
        brightness = functional.avg_pool2d(images, _WINDOW_SIDE).to(responses.dtype)
        power = torch.cat(
            [responses[:, :_FREQUENCY_COUNT] + responses[:, _FREQUENCY_COUNT:], brightness * brightness], 1
        )
        return (power + 1e-4).log()


def _make_conv_layer(in_channels: int, out_channels: int, kernel_size: int = 1, stride: int = 1) -> nn.Sequential:
    convolution = nn.Conv2d(in_channels, out_channels, kernel_size, stride, (kernel_size - stride) // 2, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(out_channels), nn.ReLU(inplace=True))


class FieldViT(TiltNetwork):
    """The submodules' names are state-dict keys."""

    token_indices: Tensor
    positions: Tensor
    plane_from_map: Tensor
    prediction_from_plane: Tensor

    def __init__(self, design: FieldModelConfig) -> None:
        super().__init__()
        self.design: FieldModelConfig = design
        channels = design.channels
        feature_count = _FREQUENCY_COUNT + 1
        self.cells = (
            nn.Sequential(
                _make_conv_layer(1, 2 * _FREQUENCY_COUNT, _WINDOW_SIDE, 4),
                _make_conv_layer(2 * _FREQUENCY_COUNT, feature_count, 2, 2),
            )
            if design.without == "fourier"
            else nn.Sequential(LocalSpectra(), nn.BatchNorm2d(feature_count, affine=False))
        )
        self.embed = nn.Sequential(
            _make_conv_layer(feature_count, channels),
            _make_conv_layer(channels, channels),
            _make_conv_layer(channels, channels, 4, 2),
        )
        self.position = nn.Linear(3, channels)
        self.blur = None if design.without == "blur" else nn.Linear(1, channels, bias=False)
        heads = 0 if design.without == "attention" else channels // _HEAD_SIZE
        self.trunk = nn.Sequential(*(TransformerBlock(channels, heads, _HEAD_SIZE) for _ in range(design.depth)))
        self.to_gap = nn.Linear(channels, 1)
        self.norm = nn.LayerNorm(channels)
        self.to_spread = nn.Sequential(nn.Linear(channels, channels), nn.ReLU(), nn.Linear(channels, 3))

        axis = (torch.arange(_TOKENS_PER_SIDE) + 0.5) * 2 / _TOKENS_PER_SIDE - 1
        positions = torch.cartesian_prod(axis, axis).flip(1)
        token_indices = (positions.norm(dim=1) < 0.95).nonzero()[:, 0]
        positions = functional.pad(positions[token_indices], (0, 1), value=1.0)
        constants = {
            "token_indices": token_indices,
            "positions": positions,
            "plane_from_map": torch.linalg.pinv(positions),
            "prediction_from_plane": torch.tensor(_PREDICTION_FROM_PLANE),
        }
        for name, value in constants.items():
            self.register_buffer(name, value, persistent=False)
        self.to(memory_format=torch.channels_last)

    def forward(self, inputs: Tensor) -> Tensor:
        gaps, log_error = self._predict_gap_map(inputs)
        return torch.stack([gaps @ self.plane_from_map.T, log_error.exp()], 1) * self.prediction_from_plane

    def compute_loss(self, inputs: Tensor, labels: Tensor) -> Tensor:
        gaps, log_error = self._predict_gap_map(inputs)
        predicted_plane = gaps @ self.plane_from_map.T
        target_plane = labels / self.prediction_from_plane
        has_label = target_plane.isfinite()
        target_plane = torch.where(has_label, target_plane, predicted_plane.detach())
        residuals = (predicted_plane - target_plane).abs()
        # Without these weights, uninformative images would dominate the loss.
        sample_weights = (-0.5 * log_error.detach()[:, :2].mean(1)).exp()
        error = residuals @ residuals.new_tensor(_LOSS_WEIGHTS) + _MAP_LOSS_WEIGHT * (
            gaps - target_plane @ self.positions.T
        ).abs().mean(1)
        laplace_nll = has_label * (log_error + residuals.detach() * (-log_error).exp())
        return (error * sample_weights).sum() / sample_weights.sum() + _UNCERTAINTY_LOSS_WEIGHT * laplace_nll.mean()

    def augment_batch(self, inputs: Array, labels: Array, rng: Generator) -> None:
        """Apply one of the eight symmetries of the square to each image."""
        flip_x, flip_y, transpose = rng.random((3, len(inputs))) < 0.5
        inputs[flip_x] = inputs[flip_x, :, ::-1]
        inputs[flip_y] = inputs[flip_y, ::-1]
        labels[:, :2] *= np.where(np.c_[flip_x, flip_y], -1, 1)
        inputs[transpose] = inputs[transpose].swapaxes(1, 2)
        labels[transpose] = labels[transpose][:, [1, 0, 2]]

    def _predict_gap_map(self, inputs: Tensor) -> tuple[Tensor, Tensor]:
        """Return the gap at each token, (batch, tokens), and the log of the plane's expected error, (batch, 3)."""
        images = inputs[:, None].float()
        images = images / (images.mean((2, 3), keepdim=True) + 1e-3)
        cells = self.cells(images).contiguous(memory_format=torch.channels_last)
        tokens = self.embed(cells).flatten(2).transpose(1, 2)[:, self.token_indices]
        xy = self.positions[:, :2]
        tokens = tokens + self.position(2 * torch.cat([xy, (xy * xy).sum(1, keepdim=True)], 1))
        if self.blur:
            sharpness = compute_sharpness(
                to_patches(images, (_TOKENS_PER_SIDE, _TOKENS_PER_SIDE))[:, self.token_indices, 0]
            )
            tokens = tokens + self.blur(0.3 * (sharpness[..., None] / 8 + 0.01).log())
        tokens = self.trunk(tokens).float()
        with torch.autocast(tokens.device.type, enabled=False):
            return self.to_gap(tokens)[..., 0], self.to_spread(self.norm(tokens).mean(1)) - 2
