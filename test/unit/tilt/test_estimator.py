import subprocess
import sys

import cv2
import numpy as np
import pytest
from helpers import make_gray_disc, parse_json_lines

from pclenav_ros.errors import ErrorCode
from pclenav_ros.formats.tilt_dataset import read_labels
from pclenav_ros.microscopy.field_detection import find_field
from pclenav_ros.sim.probe.datasets import generate_site_images
from pclenav_ros.sim.probe.optics import TYPICAL_OPTICS, Microscope, Specimen
from pclenav_ros.tilt.metrics import compute_tilt_metrics

HELD_OUT_SEED = 4242


@pytest.fixture(scope="module")
def image():
    return cv2.resize(list(generate_site_images(HELD_OUT_SEED, 0, 2))[1][0], (512, 512))


@pytest.fixture
def estimate(model):
    return model.estimator.fork().estimate_tilt


def estimate_valid_tilt_deg(estimate, image):
    result = estimate(image)
    assert result.valid, result.error
    return result.tilt_deg


def test_estimate_held_out_tissue_is_accurate_and_calibrated(estimate):
    images = [item for site in range(50) for item in generate_site_images(HELD_OUT_SEED, site, 4)]
    results = [estimate(image) for image, _, _ in images]
    labels = np.array([[*tilt_deg, gap_um] for _, tilt_deg, gap_um in images])
    metrics = compute_tilt_metrics(
        np.array([result.prediction for result in results]),
        np.array([result.stddev for result in results]),
        labels,
        np.arange(200) // 4,
    )
    assert metrics["valid"] > 0.95
    assert metrics["error_deg"] < 1.1
    assert metrics["gap_error_um"] < 12
    assert 0.83 < metrics["interval_covers"] < 0.96
    assert 0.8 < metrics["gap_interval_covers"] < 0.97


def test_estimate_far_out_of_focus_is_invalid(estimate, rng):
    microscope = Microscope(TYPICAL_OPTICS, rng)
    texture = cv2.GaussianBlur(rng.random((400, 400), np.float32), (0, 0), 2)
    images = [
        microscope.render_image(Specimen(texture, TYPICAL_OPTICS, rng), rng.normal(0, 0.05, 2), 600) for _ in range(10)
    ]
    assert not any(estimate(image).valid for image in images)


def test_estimate_command_writes_no_telemetry_identifier(pclenav, image, tmp_path, monkeypatch):
    pclenav("--version")  # starts the fork server, whose imports write to the home directory
    (home := tmp_path / "home").mkdir()
    cv2.imwrite(str(tmp_path / "image.png"), image)
    for name in ("HOME", "XDG_CACHE_HOME"):
        monkeypatch.setenv(name, str(home))
    monkeypatch.delenv("ORT_DISABLE_TELEMETRY", raising=False)
    assert pclenav("tilt", "estimate", "image.png").returncode == 0
    assert not list(home.iterdir())


def test_estimate_signs_match_independent_simulator(shared, pclenav, tmp_path):
    textures = sorted((shared / "data/pcle/textures").glob("*.png"))
    script = shared / "acceptance/tilt_sweeps.py"
    subprocess.run([sys.executable, script, tmp_path, *textures, "--sites", "10", "--frames", "10"], check=True)
    lines = parse_json_lines(pclenav("tilt", "estimate", tmp_path, "--json"))
    predictions = np.array([[line["tilt_x_deg"], line["tilt_y_deg"]] for line in lines])
    labels = np.array([label.target[:2] for label in read_labels(tmp_path)])
    for axis in (0, 1):
        assert np.mean((predictions * labels > 0)[np.abs(labels[:, axis]) >= 3, axis]) >= 0.85


def test_find_field_off_center_beside_graphics_finds_boundary(image):
    screen = np.full((720, 1280), 16, np.uint8)
    screen[100:612, 600:1112] = np.maximum(image, 16)
    cv2.putText(screen, "20 um", (1120, 700), cv2.FONT_HERSHEY_SIMPLEX, 1.5, 255, 4)
    screen[:40], screen[:, :200] = 200, 90  # a title bar and a side panel
    expected_field = find_field(image)
    field = find_field(screen)
    assert np.allclose([field.x - 600, field.y - 100, field.radius], [256, 256, expected_field.radius], atol=4)


@pytest.mark.parametrize(
    "convert_image",
    [
        lambda image: image.astype(np.uint16) * 257,
        lambda image: image.astype(np.uint16) * 16 + 100,
        lambda image: np.dstack([image] * 3),
        lambda image: np.dstack([0 * image, image, 0 * image, np.full_like(image, 255)]),
        lambda image: cv2.resize(image, (1024, 1024), interpolation=cv2.INTER_CUBIC),
        lambda image: np.pad(image, ((30, 50), (200, 8))),
    ],
    ids=["mono16", "12 bits above a pedestal", "color", "green with alpha", "1024", "padded"],
)
def test_estimate_other_encodings_give_same_tilt(estimate, image, convert_image):
    assert np.allclose(
        estimate_valid_tilt_deg(estimate, convert_image(image)), estimate_valid_tilt_deg(estimate, image), atol=0.7
    )


@pytest.mark.parametrize(
    ("make_image", "code"),
    [
        (lambda image, rng: 0 * image, ErrorCode.FRAME_BLANK),
        (lambda image, rng: make_gray_disc(512, 90), ErrorCode.FRAME_BLANK),
        (lambda image, rng: image // 64, ErrorCode.FRAME_BLANK),
        (
            lambda image, rng: make_gray_disc(512, 1) * rng.poisson(40, (512, 512)).astype(np.uint8),
            ErrorCode.FRAME_BLANK,
        ),
        (lambda image, rng: rng.integers(0, 2**16, (300, 400), np.uint16), ErrorCode.FRAME_BLANK),
        (lambda image, rng: np.full_like(image, 255), ErrorCode.FRAME_SATURATED),
        (lambda image, rng: (image * 8.0).clip(0, 255).astype(np.uint8), ErrorCode.FRAME_SATURATED),
        (lambda image, rng: (image * 128.0).clip(0, 4095).astype(np.uint16), ErrorCode.FRAME_SATURATED),
        (
            lambda image, rng: rng.normal(rng.normal(900, 40, (300, 1)), 20, (300, 400)).astype("u2"),
            ErrorCode.FRAME_BLANK,
        ),
        (lambda image, rng: np.tile(np.repeat(np.arange(8, dtype="u1") * 25, 80), (480, 1)), ErrorCode.FRAME_BLANK),
        (lambda image, rng: cv2.resize(image, (640, 480)), ErrorCode.NO_FIELD),
        (lambda image, rng: image[:50], ErrorCode.BAD_FRAME),
        (lambda image, rng: image.astype(np.float32), ErrorCode.BAD_FRAME),
    ],
)
def test_estimate_unusable_image_is_invalid(estimate, image, rng, make_image, code):
    result = estimate(make_image(image, rng))
    assert not result.valid
    assert result.error.code is code
    assert np.isnan(result.prediction).all()


def test_find_field_tissue_filling_image_gives_inscribed_circle(image):
    field = find_field(image[128:384, 76:436])
    assert np.allclose([field.x, field.y, field.radius], [180, 128, 128])
