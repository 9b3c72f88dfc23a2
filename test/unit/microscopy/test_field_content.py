from dataclasses import replace

import cv2
import numpy as np
import pytest
from screens import make_screen

from pclenav_ros.errors import ErrorCode
from pclenav_ros.microscopy.field_content import MAX_DENSE_UNIFORM_FRACTION, measure_uniform_fraction
from pclenav_ros.microscopy.field_detection import find_field, track_geometry
from pclenav_ros.sim.probe.optics import TYPICAL_OPTICS, Microscope, Specimen
from pclenav_ros.sim.probe.viewer import ViewerConfig


@pytest.fixture
def estimator(model):
    return model.estimator.fork()


@pytest.mark.parametrize("noise", [2, 5, 8])
def test_estimate_text_on_noisy_screen_without_tissue_is_no_field(estimator, noise):
    estimate = estimator.estimate_tilt(make_screen(12, 12, noise))
    assert estimate.error.code is ErrorCode.NO_FIELD
    assert estimate.fov_image is None


@pytest.mark.parametrize("thickness_px", [1, 2, 4])
def test_estimate_several_text_lines_on_noisy_screen_is_no_field(estimator, rng, thickness_px):
    screen = np.full((480, 720), 12, np.uint8)
    for row in range(70, 480, 90):
        cv2.putText(screen, "DOE, JANE 1970", (230, row), cv2.FONT_HERSHEY_SIMPLEX, 1, 200, thickness_px, cv2.LINE_AA)
    estimate = estimator.estimate_tilt(rng.normal(screen, 2).clip(0, 255).astype(np.uint8))
    assert estimate.error.code is ErrorCode.NO_FIELD


def test_estimate_screen_after_probe_leaves_tissue_keeps_field_and_is_blank(estimator):
    assert estimator.estimate_tilt(make_screen(None, 12, 2)).valid
    field = estimator.geometry.field
    assert estimator.estimate_tilt(make_screen(12, 12, 2)).error.code is ErrorCode.FRAME_BLANK
    assert estimator.geometry.field == field


def assert_crops_have_field(images):
    """Assert that `find_field` accepts each image, and that some are sparse enough to be tested for graphics."""
    assert not any(track_geometry(image).is_detected for image in images)
    assert max(measure_uniform_fraction(image, find_field(image)) for image in images) > 2 * MAX_DENSE_UNIFORM_FRACTION


def test_find_field_accepts_rectangular_crop_of_simulated_sparse_cells(rng):
    texture = np.zeros((448, 448), np.float32)
    for center in rng.integers(0, 448, (100, 2)).tolist():
        cv2.circle(texture, center, 6, 1, cv2.FILLED)
    optics = replace(TYPICAL_OPTICS, viewer=ViewerConfig(crop_aspect=1.4))
    microscope = Microscope(optics, rng)
    images = [microscope.render_image(Specimen(texture, optics, rng), np.zeros(2), gap_um) for gap_um in (0, 10, 25)]
    assert_crops_have_field(images)


def test_estimate_rectangular_crop_of_real_sparse_cells_is_valid(model, shared):
    texture = cv2.imread(str(shared / "data/pcle/textures/cells_sparse.png"), cv2.IMREAD_GRAYSCALE)
    images = [texture[top : top + 200, left : left + 280] for top in (0, 150, 300) for left in (0, 110, 220)]
    assert all(model.estimator.fork().estimate_tilt(image).valid for image in images)
    assert_crops_have_field(images)
