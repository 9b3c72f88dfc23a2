"""FF-ViT (Xu, Roddan, Giannarou et al., IJCARS 2024): one signed angle from the blur across a crop."""

import math

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor, nn

from pclenav_ros.geometry.transforms import Array
from pclenav_ros.tilt.models.base import TiltNetwork
from pclenav_ros.tilt.models.config import PATCH_GRID, CropModelConfig
from pclenav_ros.tilt.models.features import compute_blur_map, compute_shifted_spectra, encode_blur

_SCALE_COUNT = 3
_ATTENTION_MASK_VALUE = 1e9  # subtracted from a score, it gives a softmax weight of exactly zero


class FourierEmbedding(nn.Module):
    """Embeds patch spectra as tokens, with a leading cls token and learned position embeddings."""

    def __init__(self, design: CropModelConfig) -> None:
        super().__init__()
        self.is_complex = design.spectrum == "complex"
        channels = design.channels
        bin_count = 5 * (design.height // PATCH_GRID[0]) * (design.width // PATCH_GRID[1] // 2 + 1)
        self.project = nn.Sequential(
            nn.Linear(2 * bin_count if self.is_complex else bin_count, channels), nn.ReLU(), nn.LayerNorm(channels)
        )
        self.cls = nn.Parameter(torch.randn(1, 1, channels))
        self.position = nn.Parameter(torch.randn(1, 1 + PATCH_GRID[0] * PATCH_GRID[1], channels))

    def forward(self, images: Tensor) -> Tensor:
        with torch.autocast(images.device.type, enabled=False):
            real, imaginary = compute_shifted_spectra(images)
        if self.is_complex:
            features = torch.cat([real, imaginary], 2)
        else:  # blur changes the log spectrum's slope and dimming its offset, independently of the phase
            features = 0.25 * (real * real + imaginary * imaginary + 1e-5).log() + 1.5
        tokens = self.project(features.flatten(2))
        return torch.cat([self.cls.expand(tokens.shape[0], -1, -1), tokens], 1) + self.position


class Attention(nn.Module):
    """Attention with a learned temperature. In self-attention, the diagonal is masked."""

    def __init__(self, channels: int, heads: int, head_size: int) -> None:
        super().__init__()
        self.heads = heads
        self.query = nn.Linear(channels, heads * head_size, bias=False)
        self.key_value = nn.Linear(channels, 2 * heads * head_size, bias=False)
        self.out = nn.Linear(heads * head_size, channels)
        self.log_temperature = nn.Parameter(torch.tensor(-0.5 * math.log(head_size)))

    def forward(self, tokens: Tensor, context: Tensor | None = None) -> Tensor:
        query = self.query(tokens) * self.log_temperature.exp()
        key, value = self.key_value(tokens if context is None else context).chunk(2, -1)
        query, key, value = (part.unflatten(-1, (self.heads, -1)).transpose(1, 2) for part in (query, key, value))
        scores = query @ key.transpose(-1, -2)  # on a CPU, at 129 tokens, this is faster than torch's fused kernel
        if context is None:
            scores = scores - _ATTENTION_MASK_VALUE * torch.eye(
                int(scores.shape[-1]), dtype=scores.dtype, device=scores.device
            )
        return self.out((scores.softmax(-1) @ value).transpose(1, 2).flatten(2))


class TransformerBlock(nn.Module):
    """A pre-norm transformer block. With `heads` 0, it has only the MLP."""

    def __init__(self, channels: int, heads: int, head_size: int) -> None:
        super().__init__()
        self.attend = nn.Sequential(nn.LayerNorm(channels), Attention(channels, heads, head_size)) if heads else None
        self.mlp = nn.Sequential(
            nn.LayerNorm(channels), nn.Linear(channels, 4 * channels), nn.GELU(), nn.Linear(4 * channels, channels)
        )

    def forward(self, tokens: Tensor) -> Tensor:
        if self.attend:
            tokens = tokens + self.attend(tokens)
        return tokens + self.mlp(tokens)


class TokenDownsample(nn.Module):
    """Halves the token grid's rows and removes two of its columns."""

    def __init__(self, rows: int, channels: int) -> None:
        super().__init__()
        self.rows = rows
        self.halve = nn.Linear(rows * channels, rows * channels // 2)  # a 1x1 convolution along the columns

    def forward(self, tokens: Tensor) -> Tensor:
        columns = tokens.unflatten(1, (self.rows, -1)).transpose(1, 2).flatten(2)
        halved = self.halve((columns[:, :-2] + columns[:, 1:-1] + columns[:, 2:]) / 3)
        return halved.unflatten(2, (self.rows // 2, -1)).transpose(1, 2).flatten(1, 2)


class PyramidReduction(nn.Module):
    """Downsamples the tokens and the blur encoding from one pyramid scale to the next."""

    def __init__(self, rows: int, channels: int, heads: int, head_size: int) -> None:
        super().__init__()
        self.patches = TokenDownsample(rows, channels)
        self.blur = TokenDownsample(rows, channels)
        self.attend = Attention(channels, heads, head_size)

    def forward(self, tokens: Tensor, blur: Tensor) -> tuple[Tensor, Tensor]:
        tokens = torch.cat([tokens[:, :1], self.patches(tokens[:, 1:])], 1)
        return tokens + self.attend(tokens), self.blur(blur)


class PyramidStage(nn.Module):
    """Cross-attends to the blur map, then regresses one angle from the patch tokens and one from the cls token."""

    def __init__(self, rows: int, channels: int, heads: int, head_size: int) -> None:
        super().__init__()
        self.rows = rows
        self.attend = Attention(channels, heads, head_size)
        self.from_patches = nn.Sequential(nn.LayerNorm(2 * rows * channels), nn.Linear(2 * rows * channels, 1))
        self.from_cls = nn.Sequential(nn.LayerNorm(channels), nn.Linear(channels, 1))

    def forward(self, tokens: Tensor, blur: Tensor) -> tuple[Tensor, Tensor]:
        tokens = tokens + self.attend(tokens, blur)
        half_rows = tokens[:, 1:].unflatten(1, (2 * self.rows, -1)).mean(2)
        return tokens, torch.cat([self.from_patches(half_rows.flatten(1)), self.from_cls(tokens[:, 0])], 1)


class FFViT(TiltNetwork):
    """Predicts no gap, and a constant expected error. The attribute names are state-dict keys."""

    def __init__(self, design: CropModelConfig) -> None:
        super().__init__()
        self.design: CropModelConfig = design
        channels = design.channels
        head_size = design.head_size
        self.embed = FourierEmbedding(design)
        self.trunk = nn.Sequential(
            *(TransformerBlock(channels, design.trunk_heads, head_size) for _ in range(design.depth))
        )
        stage_arguments = [
            (PATCH_GRID[0] >> scale, channels, design.pyramid_heads, head_size) for scale in range(_SCALE_COUNT)
        ]
        self.scales = nn.ModuleList(PyramidStage(*arguments) for arguments in stage_arguments)
        self.reductions = nn.ModuleList(PyramidReduction(*arguments) for arguments in stage_arguments[:-1])

    def forward(self, inputs: Tensor) -> Tensor:
        angles = self.predict_pyramid(inputs.flatten(0, 1))[:, -1, 1].reshape(-1, 1, 2)  # cls at the last scale
        return nn.functional.pad(torch.cat([angles, torch.ones_like(angles)], 1), (0, 1), value=math.nan)

    def compute_loss(self, inputs: Tensor, labels: Tensor) -> Tensor:
        return compute_pyramid_loss(self.predict_pyramid(inputs.flatten(0, 1)), labels[:, :2].flatten())

    def augment_batch(self, inputs: Array, labels: Array, rng: Generator) -> None:
        """Flip each crop independently."""
        flip_x, flip_y = rng.random((2, len(inputs), 2)) < 0.5
        inputs[flip_x] = inputs[flip_x][:, :, ::-1]
        inputs[flip_y] = inputs[flip_y][:, ::-1]
        labels[:, :2] *= np.where(flip_x, -1, 1)

    def predict_pyramid(self, crops: Tensor) -> Tensor:
        """Return degrees, (batch, scale, patch or cls head), for uint8 `crops` of shape (batch, height, width)."""
        images = crops.float() / 255
        with torch.autocast(images.device.type, enabled=False):
            blur = encode_blur(compute_blur_map(images), self.design.channels)
        tokens = self.trunk(self.embed(images))
        angles = []
        for index, scale in enumerate(self.scales):
            if index:
                tokens, blur = self.reductions[index - 1](tokens, blur)
            tokens, stage_angles = scale(tokens, blur)
            angles.append(stage_angles)
        return torch.stack(angles, 1).float()


def compute_pyramid_loss(angles: Tensor, labels_deg: Tensor) -> Tensor:
    """Return the mean absolute error of all six outputs. Each scale has half the weight of the previous one."""
    weights = 0.5 ** torch.arange(_SCALE_COUNT, device=angles.device)
    has_label = labels_deg.isfinite()
    return ((angles[has_label] - labels_deg[has_label, None, None]).abs() * weights[:, None]).mean()
