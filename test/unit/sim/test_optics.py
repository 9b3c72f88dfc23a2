from dataclasses import replace

import cv2
import numpy as np
import pytest

from pclenav_ros.microscopy.field_detection import track_geometry
from pclenav_ros.sim.probe.optics import TYPICAL_OPTICS, Microscope, Optics, Specimen
from pclenav_ros.sim.probe.viewer import ViewerConfig


@pytest.mark.parametrize("axis", [0, 1])
def test_render_image_side_with_wider_gap_is_dimmer_and_more_blurred(rng, axis):
    optics = replace(Optics.sample_basic_probe(rng), photons=1e6, core_gain_stddev=0, blemish_count=0, image_side=400)
    specimen = Specimen(cv2.GaussianBlur(rng.random((400, 400), np.float32), (0, 0), 0.8), optics, rng)
    image = Microscope(optics, rng).render_image(specimen, 0.1 * np.eye(2)[axis], optics.half_signal_um).astype(float)
    image = image.T if axis else image
    near = image[140:260, 50:130]
    far = image[140:260, 270:350]
    assert near.mean() > 1.5 * far.mean()
    assert np.diff(near).std() / near.std() > 1.3 * np.diff(far).std() / far.std()


def render_images(gaps_um, **overrides):
    """Return untilted images of a fine texture as floats, without noise unless `overrides` sets `photons`."""
    rng = np.random.default_rng(3)
    optics = replace(
        TYPICAL_OPTICS, **{"photons": 1e7, "core_gain_stddev": 0, "blemish_count": 0, "haze": 0, **overrides}
    )
    specimen = Specimen(cv2.GaussianBlur(rng.random((400, 400), np.float32), (0, 0), 0.8), optics, rng)
    microscope = Microscope(optics, rng)
    return [microscope.render_image(specimen, np.zeros(2), gap_um).astype(float) for gap_um in gaps_um]


FIXED_CONTRAST = ViewerConfig(contrast_rate=0)
CENTER = (slice(130, 380), slice(130, 380))


@pytest.mark.parametrize(("thickness", "focus_distance"), [(0, 0), (2, 0), (0, 0.8), (1.5, 0.6)])
def test_render_image_at_half_signal_gap_has_half_the_mean(thickness, focus_distance):
    contact, far = render_images([0, 35], thickness=thickness, focus_distance=focus_distance, viewer=FIXED_CONTRAST)
    assert far.mean() / contact.mean() == pytest.approx(0.5, abs=0.05)


def test_render_image_focal_plane_beyond_face_is_sharpest_at_positive_gap():
    images = render_images([0, 12, 30], focus_distance=0.8, viewer=FIXED_CONTRAST)
    assert np.argmax([np.diff(image[CENTER]).std() / image[CENTER].mean() for image in images]) == 1


def test_render_image_thick_tissue_has_less_contrast_in_contact():
    thin, thick = (render_images([0], thickness=value, viewer=FIXED_CONTRAST)[0][CENTER] for value in (0, 2))
    assert thick.std() / thick.mean() < 0.85 * thin.std() / thin.mean()


def test_render_image_line_scan_blurs_more_along_rows():
    image = render_images([50], is_line_scan=True)[0][CENTER]
    assert np.diff(image, axis=1).std() < 0.9 * np.diff(image, axis=0).std()


def test_render_image_lagging_contrast_recovers_after_gap_step():
    means = [image.mean() for image in render_images([0] + 12 * [30], viewer=ViewerConfig(contrast_rate=0.3))]
    assert means[1] < 0.5 * means[-1]


def test_render_image_coarse_grain_has_higher_neighbor_correlation():
    images = [render_images([350], photons=300, haze=0.3, grain_sigma=sigma)[0][CENTER] for sigma in (0, 0.7)]
    fine, coarse = (np.corrcoef(image[:, 3:].ravel(), image[:, :-3].ravel())[0, 1] for image in images)
    assert coarse > fine + 0.2


def test_render_image_raw_viewer_shows_lattice_at_core_pitch():
    image = render_images([10], image_side=740, viewer=ViewerConfig(is_raw=True))[0].astype(np.uint8)
    pitch_px = 740 * TYPICAL_OPTICS.fill_fraction / TYPICAL_OPTICS.cores_across
    assert track_geometry(image).lattice_frequency == pytest.approx(2 / np.sqrt(3) / pitch_px, rel=0.05)


def test_render_image_crop_has_aspect_and_no_boundary():
    image = render_images([10], viewer=ViewerConfig(crop_aspect=1.7, jpeg_quality=70))[0].astype(np.uint8)
    assert image.shape[1] / image.shape[0] == pytest.approx(1.7, abs=0.02)
    assert not track_geometry(image).is_detected
