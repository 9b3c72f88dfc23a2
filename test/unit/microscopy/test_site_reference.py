import cv2
import numpy as np
import pytest

from pclenav_ros.microscopy.site_reference import SiteReference


@pytest.fixture
def render_site(rng):
    tissue = cv2.GaussianBlur(rng.normal(0, 1, (400, 400)).astype(np.float32), (0, 0), 1.5)
    tissue /= tissue.std()

    def render_image(shift_px=(0, 0), sigma_px=0.01, gain=25):
        warp = np.c_[np.eye(2), -100 - np.array(shift_px)].astype(np.float32)
        image = cv2.warpAffine(cv2.GaussianBlur(tissue, (0, 0), sigma_px), warp, (192, 192), flags=cv2.INTER_CUBIC)
        return (4 * gain + gain * image).clip(0, 255).astype(np.uint8)

    return render_image


@pytest.mark.parametrize(("shift_px", "expected_shift"), [((3.3, -7.6), (0, 0)), ((-38.5, 12.2), (-0.35, 0.1))])
def test_compare_image_finds_the_shift_without_blur(render_site, shift_px, expected_shift):
    comparison = SiteReference(render_site()).compare_image(render_site(shift_px), expected_shift)
    assert comparison.shift * 96 == pytest.approx(shift_px, abs=0.15)
    assert abs(comparison.blur) < 0.02


def test_compare_image_measures_blur_at_any_gain(render_site):
    reference = SiteReference(render_site())
    blurs = [reference.compare_image(render_site(sigma_px=2, gain=gain)).blur for gain in (10, 25, 50)]
    assert min(blurs) > 0.2
    assert np.ptp(blurs) < 0.04
    assert reference.compare_image(render_site(sigma_px=3)).blur > 1.5 * blurs[1]


def test_compare_image_does_not_mistake_noise_for_detail(render_site, rng):
    reference = SiteReference(render_site())
    blurred = render_site(sigma_px=2)
    noisy = (blurred + rng.normal(0, 30, blurred.shape)).clip(0, 255).astype(np.uint8)
    comparison = reference.compare_image(noisy)
    assert comparison.noise_correction > 0.05
    assert comparison.blur == pytest.approx(reference.compare_image(blurred).blur, abs=comparison.noise_correction / 2)
