import json
from contextlib import closing
from dataclasses import replace

import cv2
import numpy as np
import pytest

from pclenav_ros.errors import ErrorCode
from pclenav_ros.formats.recordings import read_recording
from pclenav_ros.messages.bag_reader import BagReader
from pclenav_ros.messages.bag_writer import BagWriter
from pclenav_ros.messages.encode import MessageFactory
from pclenav_ros.messages.journal import encode_journal
from pclenav_ros.microscopy.field_detection import VideoGeometry, track_geometry
from pclenav_ros.replay.config import ReplayConfig
from pclenav_ros.replay.runner import ReplayRunner
from pclenav_ros.sim.probe.optics import TYPICAL_OPTICS, Microscope, Specimen
from pclenav_ros.sim.probe.tissue import generate_tissue

FIELD_RADIUS = TYPICAL_OPTICS.image_side * TYPICAL_OPTICS.fill_fraction / 2


@pytest.fixture
def estimator(model):
    return model.estimator.fork()


def render_images(gaps_um, blur_px=0, optics=TYPICAL_OPTICS):
    rng = np.random.default_rng(11)
    texture = generate_tissue(rng)
    specimen = Specimen(cv2.GaussianBlur(texture, (0, 0), blur_px) if blur_px else texture, optics, rng)
    microscope = Microscope(optics, rng)
    return [microscope.render_image(specimen, np.array([0.09, -0.03]), gap_um) for gap_um in gaps_um]


@pytest.fixture(scope="module")
def frame():
    return render_images([25])[0]


def compress_jpeg(frame):
    return cv2.imdecode(cv2.imencode(".jpg", frame, [cv2.IMWRITE_JPEG_QUALITY, 70])[1], cv2.IMREAD_GRAYSCALE)


def add_noise(image, mean, stddev):
    return (image + np.random.default_rng(0).normal(mean, stddev, image.shape)).clip(0, 255).astype(np.uint8)


def add_honeycomb(frame, size, cores_across):
    columns, rows = np.meshgrid(np.arange(size), np.arange(size))
    wavenumber = 4 * np.pi / np.sqrt(3) * cores_across / size
    angles = 0.5 + np.arange(3) * np.pi / 3
    waves = np.sum([np.cos(wavenumber * (columns * np.cos(a) + rows * np.sin(a))) for a in angles], axis=0)
    return add_noise(cv2.resize(frame, (size, size), interpolation=cv2.INTER_CUBIC) * (waves + 1.5) / 4.5, 6, 1)


@pytest.mark.parametrize(("size", "cores_across"), [(700, 190), (1000, 150), (1600, 180)])
def test_estimate_raw_honeycomb_matches_smooth_frame(estimator, frame, size, cores_across):
    estimate = estimator.fork().estimate_tilt(add_honeycomb(frame, size, cores_across))
    assert estimate.tilt_deg == pytest.approx(estimator.estimate_tilt(frame).tilt_deg, abs=1.0)


def test_track_geometry_smooth_frame_is_not_filtered(frame):
    assert track_geometry(frame).filter_image(frame) is frame


@pytest.mark.parametrize("grain_sigma_px", [0.6, 1.0, 1.2])
def test_estimate_coarse_grain_over_faint_blur_is_no_focus(estimator, rng, grain_sigma_px):
    blur = cv2.resize(rng.standard_normal((3, 4)), (440, 300), interpolation=cv2.INTER_CUBIC)
    grain = cv2.GaussianBlur(rng.standard_normal(blur.shape), (0, 0), grain_sigma_px)
    estimate = estimator.estimate_tilt((110 + 12 * blur + 10 * grain / grain.std()).astype(np.uint8))
    assert estimate.error.code is ErrorCode.NO_FOCUS
    assert estimate.fov_image is not None


def test_estimate_low_detail_tissue_near_focus_is_valid(estimator):
    assert all(estimator.estimate_tilt(frame).valid for frame in render_images([-10, 10, 35, 50], blur_px=7))


def test_track_geometry_compressed_video_across_gaps_keeps_one_field(estimator):
    frames = [
        compress_jpeg(frame)
        for frame in render_images([0, 20, 40, 90], optics=replace(TYPICAL_OPTICS, fill_fraction=0.9))
    ]
    assert len({track_geometry(frame).field for frame in frames}) > 1
    fields = set()
    for frame in frames:
        estimator.estimate_tilt(frame)
        fields.add(estimator.geometry.field)
    assert len(fields) == 1


@pytest.mark.parametrize("offset_px", [12, 80])
def test_track_geometry_moved_field_is_detected_again(frame, offset_px):
    previous = track_geometry(np.pad(frame, ((0, 0), (0, 100))))
    current = track_geometry(np.pad(frame, ((0, 0), (offset_px, 100 - offset_px))), previous)
    assert current.field.x == pytest.approx(256 + offset_px, abs=1.5)


def test_track_geometry_tissue_fills_frame_after_round_field_drops_boundary(frame):
    current = track_geometry(cv2.resize(frame[100:400, 100:400], frame.shape), track_geometry(frame))
    assert not current.is_detected


def test_video_geometry_json_round_trip_is_equal(frame):
    geometry = track_geometry(frame)
    assert VideoGeometry.from_list(json.loads(json.dumps(geometry.to_list()))) == geometry


@pytest.mark.parametrize("has_journal", [True, False])
def test_replay_field_from_before_recording_needs_journal(estimator, frame, tmp_path, has_journal):
    estimator.estimate_tilt(np.roll(frame, 2, axis=1))
    estimate = estimator.estimate_tilt(frame)
    with closing(BagWriter(tmp_path / "late.mcap")) as bag:
        message_factory = MessageFactory(bag.types.make_message)
        header = message_factory.make_header("pcle_optical", 10**9)
        bag.write("/pcle/image_raw", message_factory.make_image(frame, header), 10**9, latched=False)
        bag.write("/pcle/tilt", message_factory.make_tilt_error(estimate, header), 10**9, latched=False)
        if has_journal:
            text = encode_journal("tilt_estimator", [["geometry", 1.0, estimator.geometry.to_list()]])
            bag.write(
                "/pclenav/journal", message_factory.make_message("std_msgs/msg/String", data=text), 10**9, latched=False
            )
    runner = ReplayRunner(ReplayConfig(BagReader(tmp_path / "late.mcap"), [], {}), None, None, None)
    comparison = runner.replay_bag().comparisons.tilts
    assert comparison.compared_count == 1
    assert (comparison.max_errors["tilt_deg"] < 1e-4) is has_journal


@pytest.mark.parametrize(("gain", "code"), [(0, ErrorCode.FRAME_BLANK), (20, ErrorCode.FRAME_SATURATED)])
def test_estimate_invalid_frame_after_valid_one_has_fov_image(estimator, frame, gain, code):
    estimator.estimate_tilt(frame)
    estimate = estimator.estimate_tilt(cv2.convertScaleAbs(frame, alpha=gain))
    assert estimate.error.code is code
    assert estimate.fov_image is not None


def test_estimate_blank_first_frame_has_no_fov_image(estimator, frame):
    assert estimator.estimate_tilt(0 * frame).fov_image is None


@pytest.mark.parametrize("degrade_image", [lambda image: image, compress_jpeg, lambda image: add_noise(image, 2, 1.5)])
@pytest.mark.parametrize("bar_level", [0, 16, 128])
@pytest.mark.parametrize("padding", [((0, 0), (150, 150)), ((70, 70), (0, 0)), ((40, 40), (90, 90))])
def test_track_geometry_bars_around_active_area_finds_field(frame, padding, bar_level, degrade_image):
    active_area = cv2.convertScaleAbs(frame, alpha=219 / 255, beta=16)
    geometry = track_geometry(degrade_image(np.pad(active_area, padding, constant_values=bar_level)))
    expected = (256 + padding[1][0], 256 + padding[0][0], FIELD_RADIUS)
    assert geometry.is_detected
    assert (geometry.field.x, geometry.field.y, geometry.field.radius) == pytest.approx(expected, abs=5)


@pytest.mark.parametrize("degrade_image", [lambda image: image, compress_jpeg])
def test_estimate_rectangular_crop_between_bars_uses_active_area_only(estimator, frame, degrade_image):
    assert estimator.estimate_tilt(degrade_image(np.pad(frame[128:384, 56:456], ((72, 72), (20, 20))))).valid
    field = estimator.geometry.field
    assert not estimator.geometry.is_detected
    assert (field.x, field.y, field.radius) == pytest.approx((220, 200, 126), abs=3)


def test_track_geometry_field_cut_by_bars_stays_inside_active_area(frame):
    geometry = track_geometry(np.pad(frame[70:-70], ((70, 70), (0, 0))))
    assert geometry.boundary_radius == pytest.approx(FIELD_RADIUS, abs=3)
    assert 0.97 * geometry.field.radius <= 256 - 70


@pytest.mark.parametrize(("name", "radius"), [("raw/bundle_sweep.mp4", 337), ("clips/cellvizio_colon.mpeg", 289)])
def test_estimate_real_video_is_valid_with_one_field(estimator, shared, name, radius):
    fields = set()
    for index, (_, frame) in enumerate(read_recording(shared / "data/pcle" / name)):
        if index % 5 == 0:
            assert estimator.estimate_tilt(frame).valid
            fields.add(estimator.geometry.field)
    assert [field.radius for field in fields] == pytest.approx([radius], abs=4)
