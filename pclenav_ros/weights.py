"""Conversion of network weights to and from half-precision arrays, and the choice of device and precision."""

import numpy as np
import torch
from torch import nn

from pclenav_ros.geometry.transforms import Array

WEIGHT_PREFIX = "weights/"


def export_weights(network: nn.Module) -> dict[str, Array]:
    """Return the state dict as arrays, with each name prefixed by `weights/`."""
    state = {name: value.detach().cpu().clone() for name, value in network.state_dict().items()}
    # Batch norm's variances may lie outside the range of half precision.
    return {
        WEIGHT_PREFIX + name: (value if "running" in name or not value.is_floating_point() else value.half()).numpy()
        for name, value in state.items()
    }


def import_weights(network: nn.Module, arrays: dict[str, Array]) -> None:
    """Load `arrays` and set evaluation mode. Raises RuntimeError for a missing, extra or wrongly shaped weight."""
    names = [name for name in arrays if name.startswith(WEIGHT_PREFIX)]
    network.load_state_dict(
        {name.removeprefix(WEIGHT_PREFIX): torch.from_numpy(np.array(arrays[name])) for name in names}
    )
    network.eval()


def select_device() -> torch.device:
    return torch.device("cuda" if torch.cuda.is_available() else "cpu")


def make_autocast_context(device: torch.device) -> torch.autocast:
    """Return a context that uses bfloat16 if `device` supports it natively. Emulation is slower than float32."""
    if device.type == "cuda":
        is_native = torch.cuda.is_bf16_supported(including_emulation=False)
    else:
        is_native = bool(torch.cpu.get_capabilities().get("avx512_bf16"))
    return torch.autocast(device.type, torch.bfloat16, enabled=is_native)
