"""Assertions and small input builders that many tests share."""

import json
from contextlib import contextmanager

import numpy as np
import pytest
import SimpleITK as sitk

from pclenav_ros.errors import PclenavError
from pclenav_ros.sim.patient.head import make_phantom_volume


@contextmanager
def assert_raises_code(code, match=""):
    with pytest.raises(PclenavError, match=match or None) as exception_info:
        yield
    assert exception_info.value.code is code


def write_points(path, landmarks, trace=()):
    rows = [*landmarks.items(), *(("trace", point) for point in trace)]
    path.write_text("name,x,y,z\n" + "".join(f"{name},{x:.4f},{y:.4f},{z:.4f}\n" for name, (x, y, z) in rows))
    return path


def parse_json_lines(result):
    return [json.loads(line) for line in result.stdout.splitlines()]


def make_gray_disc(size, value):
    axis = np.arange(size) - size / 2 + 0.5
    return (value * (np.hypot(axis, axis[:, None]) < size / 2)).astype(np.uint8)


def make_phantom_image(spacing_mm=2.0):
    volume = make_phantom_volume(spacing_mm)
    image = sitk.GetImageFromArray(volume.voxels)
    image.SetSpacing(3 * [spacing_mm])
    image.SetOrigin(volume.lps_from_ijk[:3, 3].tolist())
    return image
