import cv2
import numpy as np
import pytest
from helpers import assert_raises_code, parse_json_lines
from sample_files import encode_mkt

from pclenav_ros.errors import ErrorCode
from pclenav_ros.formats.recordings import read_recording
from pclenav_ros.sim.probe.datasets import generate_site_images

FRAME_COUNT = 6
MKT_CHUNK_BYTES = 2 * 512 * 512 + 32


@pytest.fixture(scope="module")
def frames():
    return [frame for frame, _, _ in generate_site_images(3, 0, 5)]


@pytest.fixture(scope="module")
def clip(shared):
    return [frame for _, frame in read_recording(shared / "data/pcle/clips/cellvizio_colon.mpeg")]


def write_video(path, codec, rng):
    writer = cv2.VideoWriter(str(path), cv2.VideoWriter_fourcc(*codec), 25, (64, 64))
    for _ in range(FRAME_COUNT):
        writer.write(rng.integers(0, 256, (64, 64, 3), np.uint8))
    writer.release()
    return path


def count_frames(path):
    return sum(1 for _ in read_recording(path))


@pytest.fixture
def mkt_data():
    return encode_mkt([np.full((512, 512), level, np.uint8) for level in (1, 2, 3)])


@pytest.mark.parametrize("name", ["a.mkt", "a.avi", "a.tif"])
def test_read_recording_drops_duplicates_and_keeps_static_frames(tmp_path, frames, rng, name):
    static_frames = [cv2.add(frames[4], rng.integers(0, 16, frames[4].shape, np.uint8)) for _ in range(4)]
    recorded_frames = [
        cv2.resize(frame, (512, 512)) for frame in [*(frames[index // 2] for index in range(8)), *static_frames]
    ]
    if name == "a.mkt":
        (tmp_path / name).write_bytes(encode_mkt(recorded_frames))
    elif name == "a.tif":
        cv2.imwritemulti(str(tmp_path / name), [frame.astype(np.uint16) * 16 for frame in recorded_frames])
    else:
        video = cv2.VideoWriter(str(tmp_path / name), cv2.VideoWriter_fourcc(*"XVID"), 24, (512, 512), isColor=False)
        for frame in recorded_frames:
            video.write(frame)
        video.release()
    assert [number for number, _ in read_recording(tmp_path / name)] == [0, 2, 4, 6, 8, 9, 10, 11]


def test_tilt_estimate_with_mkt_reports_tilts_and_truncation_without_identifiers(pclenav, tmp_path, frames, estimate):
    resized_frames = [cv2.resize(frame, (512, 512)) for frame in frames]
    data = encode_mkt(resized_frames)
    (tmp_path / "a.mkt").write_bytes(data)
    (tmp_path / "truncated.mkt").write_bytes(data[: len(data) * 9 // 10])
    result = pclenav("tilt", "estimate", "a.mkt", "truncated.mkt", "--json")
    assert np.allclose(
        [line["tilt_x_deg"] for line in parse_json_lines(result)[:5]],
        [estimate(image).tilt_deg[0] for image in resized_frames],
        atol=0.2,
    )
    assert result.returncode == 2
    assert "ends within frame 4" in result.stderr
    assert "Doe" not in result.stdout + result.stderr


@pytest.mark.parametrize(
    ("transform_image", "matrix"),
    [(np.fliplr, [[-1, 0], [0, 1]]), (np.flipud, [[1, 0], [0, -1]]), (np.rot90, [[0, -1], [1, 0]])],
)
def test_estimate_on_flipped_or_rotated_real_clip_transforms_tilt(clip, estimate, transform_image, matrix):
    tilts, transformed_tilts = (
        np.array([estimate(np.ascontiguousarray(function(frame))).tilt_deg for frame in clip])
        for function in (np.asarray, transform_image)
    )
    error_deg = np.abs(transformed_tilts - tilts @ matrix).mean()
    magnitude_deg = np.abs(tilts).mean()
    print(f"{np.isfinite(tilts[:, 0]).sum()} valid; tilts of {magnitude_deg:.2f} deg follow within {error_deg:.2f}")
    assert error_deg < magnitude_deg / 4


def test_estimate_on_real_clip_ignores_logo_and_scale_bar(clip, estimate):
    assert len(clip) == 130
    outside = np.hypot(*(np.indices(clip[0].shape[:2]).T - np.array(clip[0].shape[:2]) / 2).T) > 300
    pairs = [[estimate(image).tilt_deg for image in (frame, frame * ~outside[..., None])] for frame in clip[::10]]
    assert np.nanmedian(np.abs(np.diff(pairs, axis=1))) < 0.1


@pytest.mark.parametrize(
    ("name", "codec"),
    [
        ("a.avi", "MJPG"),
        ("a.mp4", "mp4v"),
        ("a.mov", "mp4v"),
        ("a.mkv", "XVID"),
        ("a.webm", "VP80"),
        ("a.wmv", "WMV2"),
        ("a.mpg", "PIM1"),
        ("a.vob", "MPG2"),
        ("a.ts", "MPG2"),
    ],
)
def test_read_recording_accepts_a_complete_video_and_rejects_a_truncated_one(tmp_path, rng, name, codec):
    path = write_video(tmp_path / name, codec, rng)
    if codec == "MPG2":  # MPEG-2 program and transport streams are also named .mpg
        path = path.rename(tmp_path / "a.mpg")
    assert count_frames(path) == FRAME_COUNT
    data = path.read_bytes()
    path.write_bytes(data[: len(data) * 2 // 3 + 99])
    with assert_raises_code(ErrorCode.FILE_UNREADABLE, "truncated"):
        next(read_recording(path))


def test_read_recording_rejects_a_video_with_an_undecodable_frame(tmp_path, rng):
    path = write_video(tmp_path / "a.avi", "MJPG", rng)
    data = bytearray(path.read_bytes())
    start = data.index(b"\xff\xd8\xff", len(data) // 2)
    end = data.index(b"\xff\xd9", start)
    data[start:end] = bytes(end - start)
    path.write_bytes(data)
    with assert_raises_code(ErrorCode.FILE_UNREADABLE, "cannot be decoded"):
        count_frames(path)


def test_read_recording_rejects_a_truncated_jpeg(tmp_path, rng):
    data = cv2.imencode(".jpg", rng.integers(0, 256, (64, 64), np.uint8))[1].tobytes()
    (tmp_path / "a.jpg").write_bytes(data[: len(data) // 2])
    with assert_raises_code(ErrorCode.FILE_UNREADABLE, "truncated"):
        count_frames(tmp_path / "a.jpg")


@pytest.mark.parametrize("end", [2 * MKT_CHUNK_BYTES - 8, 2 * MKT_CHUNK_BYTES, 2 * MKT_CHUNK_BYTES + 5, -20])
def test_read_recording_rejects_an_mkt_that_is_truncated_outside_a_frame(tmp_path, mkt_data, end):
    (tmp_path / "a.mkt").write_bytes(mkt_data[:end])
    with assert_raises_code(ErrorCode.FILE_UNREADABLE, "truncated"):
        count_frames(tmp_path / "a.mkt")


def test_read_recording_rejects_an_mkt_with_a_damaged_frame_header(tmp_path, mkt_data):
    (tmp_path / "a.mkt").write_bytes(mkt_data[:MKT_CHUNK_BYTES] + bytes(16) + mkt_data[MKT_CHUNK_BYTES + 16 :])
    with assert_raises_code(ErrorCode.FILE_UNREADABLE, "header at frame 1"):
        count_frames(tmp_path / "a.mkt")
