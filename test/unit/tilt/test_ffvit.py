import math

import numpy as np
import pytest
import torch

from pclenav_ros.microscopy.field_of_view import FieldOfView
from pclenav_ros.tilt.models.config import PRESETS
from pclenav_ros.tilt.models.factory import build_network
from pclenav_ros.tilt.models.ffvit import Attention, TokenDownsample, compute_pyramid_loss
from pclenav_ros.tilt.models.field_vit import HALF_PLANE, LocalSpectra


def build_preset_network(name):
    return build_network(PRESETS[name].design)


def test_paper_preset_has_published_parameter_count():
    assert sum(parameter.numel() for parameter in build_preset_network("paper").parameters()) == 11_214_935


@pytest.mark.parametrize("name", PRESETS)
def test_compute_loss_gives_gradient_to_every_parameter(name):
    torch.manual_seed(0)
    network = build_preset_network(name)
    inputs = torch.randint(0, 256, (2, *network.input_shape), dtype=torch.uint8)
    network.compute_loss(inputs, torch.tensor([[30.0, 40.0, 20.0], [20.0, 30.0, math.nan]])).backward()
    assert [key for key, parameter in network.named_parameters() if not parameter.grad.abs().sum() > 0] == []


@pytest.mark.parametrize("name", ["field", "compact"])
def test_augment_batch_keeps_labels_consistent_with_images(name, rng):
    network = build_preset_network(name)
    slopes = rng.choice([-1, 1], (32, 2)) * [1.0, 2.0]
    axis = np.arange(512) - 255.5
    images = [(30000 + 30 * (x * axis + y * axis[:, None])).astype(np.uint16) for x, y in slopes]
    inputs = np.array([network.preprocess_image(image, FieldOfView(256, 256, 256)) for image in images])
    labels = np.c_[slopes, np.zeros(32)]
    network.augment_batch(inputs, labels, rng)
    center = inputs[..., 40:-40, 40:-40].astype(float)
    gradients = [np.diff(center, axis=axis).mean((-1, -2)) for axis in (-1, -2)]
    measured_slopes = np.transpose(gradients) if name == "field" else gradients[0]
    assert not np.array_equal(labels[:, :2], slopes)
    assert np.array_equal(np.sign(measured_slopes), np.sign(labels[:, :2]))
    if name == "field":
        assert np.array_equal(np.abs(measured_slopes).argmax(1), np.abs(labels[:, :2]).argmax(1))


def test_local_spectra_peak_at_wave_frequency_and_ignore_offset():
    wave = 0.2 * torch.cos(torch.arange(192) * 2 * math.pi * 2 / 8).expand(1, 1, 192, 192)
    dim, bright = (LocalSpectra()(level + wave)[0, :, 12, 12] for level in (1, 3))
    assert HALF_PLANE[dim[:-1].argmax()] == (0, 2)
    assert torch.allclose(dim[:-1], bright[:-1], atol=0.01)
    assert bright[-1] - dim[-1] == pytest.approx(math.log(9), abs=0.01)


def test_attention_masks_diagonal():
    attention = Attention(16, heads=2, head_size=64)
    pair = torch.randn(1, 2, 16)
    assert attention.log_temperature.exp().item() == pytest.approx(1 / 8)
    assert torch.allclose(attention(pair)[:, 0], attention(pair[:, :1], context=pair[:, 1:])[:, 0], atol=1e-6)


def test_token_downsample_mixes_three_columns_only():
    downsample = TokenDownsample(rows=8, channels=4)
    tokens = torch.zeros(1, 8, 16, 4)
    tokens[0, 3, 7] = 1
    change = (downsample(tokens.flatten(1, 2)) - downsample(0 * tokens.flatten(1, 2))).reshape(4, 14, 4)
    assert change.abs().sum((0, 2)).nonzero().ravel().tolist() == [5, 6, 7]


def test_compute_pyramid_loss_halves_weight_at_each_scale():
    assert compute_pyramid_loss(torch.ones(1, 3, 2), torch.zeros(1)).item() == pytest.approx(2 * (1 + 0.5 + 0.25) / 6)
