import tracemalloc

import cv2
import numpy as np
import pytest
from helpers import assert_raises_code
from mosaic_scenes import Bundle, compute_max_error_px, make_path, make_raster, sample_tissue
from scipy.spatial.transform import Rotation

from pclenav_ros.errors import ErrorCode, PclenavError
from pclenav_ros.formats.recordings import open_recording
from pclenav_ros.geometry.transforms import make_transform
from pclenav_ros.mosaic import blending
from pclenav_ros.mosaic.builder import MosaicBuilder, MosaicScale, build_mosaic
from pclenav_ros.mosaic.result import PixelSizeSource
from pclenav_ros.mosaic.stream import StreamMosaicker

PATH_PX = make_raster()


@pytest.fixture(scope="module")
def frames():
    return list(map(Bundle().render_frame, PATH_PX))


def get_positions_px(result):
    return np.array([(record.x_px, record.y_px) for record in result.frames])


def compare_with_tissue(result, true_first_position_px):
    """Return the first mosaic and the true tissue at the same pixels, and a mask of the mosaic's interior."""
    image = result.mosaics[0].image.astype(np.float32)
    center_px = (np.array(image.shape[::-1]) - 1) / 2
    tissue = sample_tissue(true_first_position_px + center_px - get_positions_px(result)[0], image.shape)
    return image, tissue, cv2.erode((image > 0).astype(np.uint8), np.ones((25, 25)), borderValue=0) > 0


def test_mosaic_shows_tissue_without_pattern_debris_vignetting_or_seams(frames):
    result = build_mosaic(frames)
    image, tissue, is_inside = compare_with_tissue(result, PATH_PX[0])
    log_ratios = np.log((cv2.blur(image, (3, 3)) + 1e-3) / cv2.blur(tissue, (3, 3)))
    trend = cv2.GaussianBlur(log_ratios * is_inside, (0, 0), 30) / cv2.GaussianBlur(is_inside + 1e-9, (0, 0), 30)
    residuals = (log_ratios - trend)[is_inside]  # a trend over several fields cannot be told from the frames' gains
    assert compute_max_error_px(get_positions_px(result), PATH_PX) < 0.6
    assert residuals.std() < 0.035
    assert np.percentile(np.abs(residuals), 99.5) < 0.12  # debris covers 2 % of the mosaic


def test_mosaic_of_sharp_and_blurred_pass_keeps_sharp_detail():
    bundle = Bundle()
    blurred = [bundle.render_frame(position_px, blur_px=3) for position_px in make_path([(0, 0), (400, 0), (400, 50)])]
    sharp = [bundle.render_frame(position_px) for position_px in make_path([(400, 50), (0, 50)])]
    image, tissue, _ = compare_with_tissue(build_mosaic(blurred + sharp), np.zeros(2))
    details = [
        np.log(cv2.GaussianBlur(x, (0, 0), 1) + 1e-3) - np.log(cv2.GaussianBlur(x, (0, 0), 2) + 1e-3)
        for x in (image, tissue)
    ]
    between_passes = np.s_[110:135, 150:450]
    mosaic_detail, true_detail = (detail[between_passes].ravel() for detail in details)
    assert mosaic_detail @ true_detail / (true_detail @ true_detail) > 0.85


def test_mosaic_blended_in_strips_equals_mosaic_blended_whole(frames, monkeypatch):
    expected = build_mosaic(frames).mosaics[0].image
    monkeypatch.setattr(blending, "_STRIP_PIXELS", 1)
    assert np.abs(build_mosaic(frames).mosaics[0].image.astype(int) - expected).max() <= 1


def test_mosaic_of_16_bit_frames_keeps_their_range(frames):
    image = build_mosaic(frame.astype(np.uint16) * 16 for frame in frames[:10]).mosaics[0].image
    assert image.dtype == np.uint16
    assert 1200 < np.median(image[image > 0]) < 2000


def test_mosaic_leaves_out_and_explains_unusable_frames(frames):
    unusable = [np.zeros_like(frames[0]), Bundle().render_frame((0, 0), tissue_seed=1), np.zeros((9, 9), np.uint8)]
    result = build_mosaic([*frames[:10], *unusable, *frames[10:]])
    assert [record.reason.split(":")[0] for record in result.frames[10:13]] == [
        "frame_blank",
        "no_overlap",
        "bad_frame",
    ]
    assert np.isnan(get_positions_px(result)[10:13]).all()
    assert compute_max_error_px(np.delete(get_positions_px(result), [10, 11, 12], 0), PATH_PX) < 0.6


@pytest.mark.parametrize("second_scale", [1, 2])
def test_mosaic_of_two_sites_or_cameras_gives_two_mosaics_with_largest_first(frames, second_scale):
    other = [Bundle().render_frame(position_px, tissue_seed=1) for position_px in PATH_PX[:8]]
    result = build_mosaic([*(cv2.resize(frame, None, fx=second_scale, fy=second_scale) for frame in other), *frames])
    assert [record.mosaic_index for record in result.frames] == [1] * 8 + [0] * len(frames)


def test_mosaic_without_matching_frames_raises_with_their_reason(frames):
    with assert_raises_code(ErrorCode.NO_OVERLAP, "3 frame_blank"):
        build_mosaic([np.full_like(frames[0], value) for value in (1, 2, 3)])


@pytest.mark.parametrize("robot_from_image", [np.eye(2), [[0.6, -0.8], [0.8, 0.6]], [[0, 1], [1, 0]]])
def test_pixel_size_from_robot_in_any_orientation_is_measured(frames, robot_from_image):
    mosaic = build_mosaic(frames, 2.5 * PATH_PX @ robot_from_image).mosaics[0]
    assert mosaic.pixel_size_um == pytest.approx(2.5, rel=0.005)
    assert mosaic.pixel_size_source is PixelSizeSource.ROBOT_MOTION


@pytest.mark.parametrize("robot_um", [None, 0 * PATH_PX, np.random.default_rng(0).permutation(PATH_PX)])
def test_pixel_size_without_agreeing_robot_is_unknown(frames, robot_um):
    result = build_mosaic(frames, robot_um)
    assert result.mosaics[0].pixel_size_um is None
    assert np.isnan(result.mosaics[0].area_mm2)
    assert compute_max_error_px(get_positions_px(result), PATH_PX) < 0.6


@pytest.mark.parametrize("pixel_size_um", [0, -1, np.nan, 1e4])
def test_scale_outside_limits_is_rejected(pixel_size_um):
    with assert_raises_code(ErrorCode.BAD_PARAMETER):
        MosaicScale(pixel_size_um)


def test_builder_memory_after_revisits_grows_by_records_only(frames):
    builder = MosaicBuilder()
    tracemalloc.start()
    sizes = []
    for _ in range(4):
        for frame in [*frames[:20], *frames[20:0:-1]]:
            builder.add_frame(frame)
        sizes.append(tracemalloc.get_traced_memory()[0])
    tracemalloc.stop()
    assert builder.placed_count == 160
    assert (sizes[-1] - sizes[1]) / 80 < frames[0].nbytes / 20


def test_stream_matches_poses_and_tilts_by_stamp(frames, mount):
    def raise_bad_frame():
        raise PclenavError(ErrorCode.BAD_FRAME, "truncated")

    stream = StreamMosaicker(mount)
    rotation = Rotation.from_rotvec([0.1, 0.2, 0.3])
    for index, (frame, position_px) in enumerate(zip(frames, PATH_PX, strict=True)):
        stream.poses.add_pose(index, make_transform(rotation, rotation.apply(3e-6 * position_px @ mount.axes[:2])))
        stream.add_frame(index, frame.copy)
        stream.add_frame(index + 0.5, frame.copy)
        stream.add_tilt(index, np.array([0.5, 1.0, index]))
    stream.add_frame(1000, raise_bad_frame)
    result = stream.finish_mosaics(MosaicScale())
    assert [record.gap_um for record in result.frames[:-1]] == list(range(len(frames)))
    assert result.frames[-1].reason == "bad_frame: truncated"
    assert result.mosaics[0].pixel_size_um == pytest.approx(3, rel=0.005)
    assert stream.builder.render_preview().std() > 20


def test_real_bundle_sweep_gives_one_unbroken_mosaic(shared):
    result = build_mosaic(open_recording(shared / "data/pcle/raw/bundle_sweep.mp4")[0])
    assert [record.mosaic_index for record in result.frames] == [0] * 100
    assert min(result.mosaics[0].image.shape) > 1200
