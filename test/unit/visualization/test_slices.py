import numpy as np
import pytest
from scipy.spatial.transform import Rotation
from shapes import make_sphere

from pclenav_ros.anatomy.volume import Volume
from pclenav_ros.visualization.skin import OrthographicCamera
from pclenav_ros.visualization.slices import draw_outline, sample_slice

GRADIENT = np.array([3.0, -5.0, 7.0])
AXIAL = np.array([[1.0, 0, 0], [0, -1, 0], [0, 0, -1]])
SAGITTAL = np.array([[0.0, 1, 0], [0, 0, 1], [1, 0, 0]])
OBLIQUE = Rotation.from_rotvec([0.3, 0.5, -0.2]).as_matrix()


@pytest.mark.parametrize("axes", [AXIAL, SAGITTAL, OBLIQUE])
@pytest.mark.parametrize("shear", [0, 0.4])
def test_slice_of_linear_field_has_values_at_pixel_centers(axes, shear):
    lps_from_ijk = np.array([[-1.0, 0, 0, 30], [0, 1.5, shear, -50], [0, 0, 2, -40], [0, 0, 0, 1]])
    positions_mm = np.indices((40, 60, 60))[::-1].transpose(1, 2, 3, 0) @ lps_from_ijk[:3, :3].T + lps_from_ijk[:3, 3]
    camera = OrthographicCamera(np.array([1.3, 2.1, -0.7]), axes, 10.0)
    values = sample_slice(Volume(positions_mm @ GRADIENT, lps_from_ijk), camera, (40, 20), np.nan)
    down_mm, right_mm = 0.5 * (np.indices((20, 40)) - [[[9.5]], [[19.5]]])
    expected = (camera.center_mm + right_mm[..., None] * axes[0] - down_mm[..., None] * axes[1]) @ GRADIENT
    assert np.abs(values - expected).max() < 0.3  # OpenCV interpolates in steps of 1/32 voxel


def test_outline_of_sphere_is_circle_at_its_position():
    image = np.zeros((100, 200), np.uint8)
    draw_outline(image, make_sphere([10, -4, 6], 10), OrthographicCamera(np.zeros(3), AXIAL, 25.0), (255,))
    rows, columns = np.nonzero(image)
    assert np.abs(np.hypot(columns - 139.5, rows - 33.5) - 32).max() < 2
    assert len(rows) > 2 * np.pi * 32
