import numpy as np
import pytest

from pclenav_ros.microscopy.field_of_view import FieldOfView
from pclenav_ros.tilt.models.config import PRESETS
from pclenav_ros.tilt.models.crops import extract_axis_crops


@pytest.mark.parametrize("preset", ["compact", "paper"])
def test_extract_axis_crops_puts_positive_side_on_right(preset):
    ramp = np.tile(np.arange(512, dtype=np.uint16), (512, 1))
    design = PRESETS[preset].design
    for axis, image in enumerate((ramp, ramp.T)):
        crop = extract_axis_crops(image, FieldOfView(256, 256, 256), design)[axis]
        assert crop.shape == (design.height, design.width)
        assert crop[:, :10].max() < 10
        assert crop[:, -10:].min() > 245
