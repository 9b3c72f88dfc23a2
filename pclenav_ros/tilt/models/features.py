"""FF-ViT's fixed features: patch spectra and the blur map."""

import math

import torch
from torch import Tensor
from torch.nn import functional

from pclenav_ros.tilt.models.config import PATCH_GRID

_BOX_TAPS = 9


def to_patches(images: Tensor, grid: tuple[int, int] = PATCH_GRID) -> Tensor:
    """Split (batch, channels, height, width) into (batch, patches in row order, channels, rows, columns)."""
    batch, channels, height, width = images.shape
    rows, columns = grid
    tiles = images.reshape(batch, channels, rows, height // rows, columns, width // columns)
    return tiles.permute(0, 2, 4, 1, 3, 5).flatten(1, 2)


def compute_shifted_spectra(images: Tensor) -> tuple[Tensor, Tensor]:
    """Return the real and imaginary parts of each patch's orthonormal real FFT, in the image and 4 shifts by a pixel.

    At this size matrix products are as fast as an FFT, and every runtime supports them.
    """
    padded = functional.pad(images, (1, 1, 1, 1))
    shifts = [padded[:, 1:-1, 2:], padded[:, 1:-1, :-2], padded[:, 2:, 1:-1], padded[:, :-2, 1:-1]]
    patches = to_patches(torch.stack([images, *shifts], 1))
    height, width = map(int, patches.shape[-2:])
    bin_count = width // 2 + 1
    row_spectra = patches @ torch.cat([part[:, :bin_count] for part in _make_dft_matrices(width)], 1).to(images.device)
    products = torch.cat(_make_dft_matrices(height)).to(images.device) @ row_spectra
    cosine_products = products[..., :height, :]
    sine_products = products[..., height:, :]
    return cosine_products[..., :bin_count] - sine_products[..., bin_count:], cosine_products[
        ..., bin_count:
    ] + sine_products[..., :bin_count]


def _make_dft_matrices(size: int) -> tuple[Tensor, Tensor]:
    """Return the real and imaginary parts of the orthonormal DFT matrix."""
    index = torch.arange(size)
    phases = (index[:, None] * index % size) * (-2 * math.pi / size)
    return phases.cos() / math.sqrt(size), phases.sin() / math.sqrt(size)


def compute_sharpness(patches: Tensor) -> Tensor:
    """Return the edge strength that a box filter removes from each patch, in the direction where it removes more.

    This is Crete's measure without its division by the total variation, as in the authors' model.
    """
    return torch.maximum(_compute_edge_loss(patches), _compute_edge_loss(patches.transpose(-1, -2)))


def compute_blur_map(images: Tensor) -> Tensor:
    """Return the sharpness of each patch, (batch, patches), normalized to 0..1 in each image."""
    values = compute_sharpness(to_patches(images[:, None])[:, :, 0])
    values = values - values.amin(1, keepdim=True)
    return values / values.amax(1, keepdim=True).clamp_min(1e-6)


def _compute_edge_loss(patches: Tensor) -> Tensor:
    index = torch.arange(patches.shape[-1], device=patches.device)
    box_filter = ((index[:, None] - index).abs() <= _BOX_TAPS // 2).to(patches.dtype) / _BOX_TAPS
    # Differences between neighbors, in the patch and in its blurred copy, without the border.
    difference_matrices = [
        part[:, 1:-1] - part[:, :-2] for part in ((index[:, None] == index).to(patches.dtype), box_filter)
    ]
    sharp, blurred = ((patches[..., 1:-1, :] @ matrix).abs() for matrix in difference_matrices)
    return (sharp - blurred).relu().sum((-1, -2))


def encode_blur(values: Tensor, channels: int) -> Tensor:
    """Return each value as interleaved sines and cosines, (batch, patches, channels)."""
    frequencies = 10000.0 ** (-torch.arange(0, channels, 2, device=values.device) / channels)
    phases = values[..., None] * frequencies
    return torch.stack([phases.sin(), phases.cos()], -1).flatten(-2)
