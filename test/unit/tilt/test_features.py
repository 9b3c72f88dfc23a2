import math

import numpy as np
import torch

from pclenav_ros.tilt.models.features import compute_blur_map, compute_shifted_spectra, encode_blur


def test_compute_shifted_spectra_matches_fft_of_shifted_patches(rng):
    image = rng.random((256, 448), np.float32)
    spectra = torch.complex(*compute_shifted_spectra(torch.from_numpy(image)[None]))[0].numpy()
    assert spectra.shape == (128, 5, 32, 15)
    row = 2 * 32
    column = 5 * 28
    for channel, (down, right) in enumerate([(0, 0), (0, 1), (0, -1), (1, 0), (-1, 0)]):
        patch = image[row + down : row + down + 32, column + right : column + right + 28]
        assert np.allclose(spectra[2 * 16 + 5, channel], np.fft.rfft2(patch, norm="ortho"), atol=1e-4)


def test_compute_blur_map_is_high_in_sharp_region(rng):
    image = torch.from_numpy(rng.random((1, 256, 448), np.float32))
    image[..., 224:] = torch.nn.functional.avg_pool2d(image, 7, 1, 3)[..., 224:]
    values = compute_blur_map(image).reshape(8, 16)
    assert values[:, :8].min() > 0.7 > 0.2 > values[:, 8:].max()


def test_encode_blur_interleaves_sines_and_cosines():
    encoding = encode_blur(torch.tensor([[0.5]]), 192)[0, 0]
    frequency = 10000 ** (-2 / 192)
    assert np.allclose(
        encoding[:4], [math.sin(0.5), math.cos(0.5), math.sin(0.5 * frequency), math.cos(0.5 * frequency)]
    )
