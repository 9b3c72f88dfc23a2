"""The baseline for the tilt estimator: an ImageNet ResNet-18 (He et al. 2016), fine-tuned on whole images."""

import time
from pathlib import Path

import cv2
import numpy as np
import torch
from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import Tensor, nn

from pclenav_ros.errors import ErrorCode, PclenavError
from pclenav_ros.geometry.transforms import Array
from pclenav_ros.microscopy.field_of_view import to_gray
from pclenav_ros.progress import ProgressCallback
from pclenav_ros.weights import make_autocast_context

_INPUT_SIDE = 192
_BATCH_SIZE = 32
_LEARNING_RATE = 1e-3
_OUTPUT_SCALE_DEG = 5.0


class _ResidualBlock(nn.Module):
    def __init__(self, in_channels: int, out_channels: int) -> None:
        super().__init__()
        stride = out_channels // in_channels
        self.conv1 = nn.Conv2d(in_channels, out_channels, 3, stride, 1, bias=False)
        self.bn1 = nn.BatchNorm2d(out_channels)
        self.conv2 = nn.Conv2d(out_channels, out_channels, 3, 1, 1, bias=False)
        self.bn2 = nn.BatchNorm2d(out_channels)
        shortcut = (
            (nn.Conv2d(in_channels, out_channels, 1, stride, bias=False), nn.BatchNorm2d(out_channels))
            if stride > 1
            else ()
        )
        self.downsample = nn.Sequential(*shortcut)

    def forward(self, features: Tensor) -> Tensor:
        return (self.bn2(self.conv2(self.bn1(self.conv1(features)).relu_())) + self.downsample(features)).relu_()


class ResNet18(nn.Module):
    """`imagenet_weights` is the state dict of timm's or torchvision's model, whose keys the attribute names match."""

    def __init__(self, imagenet_weights: dict[str, Tensor]) -> None:
        super().__init__()
        self.conv1 = nn.Conv2d(1, 64, 7, 2, 3, bias=False)
        self.bn1 = nn.BatchNorm2d(64)
        self.layer1, self.layer2, self.layer3, self.layer4 = (
            nn.Sequential(_ResidualBlock(max(64, width // 2), width), _ResidualBlock(width, width))
            for width in (64, 128, 256, 512)
        )
        trunk = {name: value for name, value in imagenet_weights.items() if not name.startswith("fc.")}
        trunk["conv1.weight"] = trunk["conv1.weight"].sum(1, keepdim=True)  # gray input: three equal channels
        self.load_state_dict(trunk)
        self.head = nn.Linear(512, 2)
        self.to(memory_format=torch.channels_last)

    def forward(self, images: Tensor) -> Tensor:
        features = self.bn1(self.conv1((images[:, None] / 255 - 0.45) / 0.225)).relu_()
        features = self.layer4(self.layer3(self.layer2(self.layer1(nn.functional.max_pool2d(features, 3, 2, 1)))))
        return _OUTPUT_SCALE_DEG * self.head(features.mean((2, 3))).float()


def load_imagenet_resnet(weights: Path) -> ResNet18:
    torch.manual_seed(0)
    try:
        return ResNet18(load_file(weights))
    except (SafetensorError, KeyError, RuntimeError):
        raise PclenavError(
            ErrorCode.MODEL_MISMATCH, f"{weights} is not a ResNet-18 state dict; give timm's model.safetensors."
        ) from None


def resize_for_resnet(image: Array) -> Array:
    return cv2.resize(to_gray(image), (_INPUT_SIDE, _INPUT_SIDE), interpolation=cv2.INTER_AREA)


def fine_tune_resnet(
    network: ResNet18, images: Array, tilts_deg: Array, cpu_budget_s: float, on_progress: ProgressCallback
) -> None:
    """Train with flips and the L1 loss. The budget is CPU time, so other processes do not reduce it."""
    rng = np.random.default_rng(0)
    start_s = time.process_time()
    step_count = 0
    optimizer = torch.optim.AdamW(network.parameters(), fused=True)
    while (progress := (time.process_time() - start_s) / cpu_budget_s) < 1:
        on_progress(progress, f"{step_count * _BATCH_SIZE / len(images):.1f} epochs")
        optimizer.param_groups[0]["lr"] = _LEARNING_RATE * min(0.1 + 9 * progress, (1 - progress) / 0.9)
        indices = rng.integers(len(images), size=_BATCH_SIZE)
        batch = images[indices]
        signs = rng.choice([-1, 1], (_BATCH_SIZE, 2))
        flipped = np.stack([image[::sign_y, ::sign_x] for image, (sign_x, sign_y) in zip(batch, signs, strict=True)])
        with make_autocast_context(torch.device("cpu")):
            predictions_deg = network(torch.from_numpy(flipped))
        optimizer.zero_grad()
        (predictions_deg - torch.from_numpy(tilts_deg[indices] * signs)).abs().mean().backward()
        optimizer.step()
        step_count += 1
    network.eval()


@torch.inference_mode()
def predict_tilts_deg(network: ResNet18, images: Array) -> Array:
    return torch.cat([network(batch) for batch in torch.from_numpy(images).split(_BATCH_SIZE)]).numpy()
