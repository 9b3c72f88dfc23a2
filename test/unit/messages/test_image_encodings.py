from types import SimpleNamespace

import cv2
import numpy as np
import pytest
from helpers import assert_raises_code

from pclenav_ros.errors import ErrorCode
from pclenav_ros.messages.decode import decode_image_message

LUMA = np.arange(48, dtype=np.uint8).reshape(6, 8) + 16
PADDING = 4


def make_message(encoding, rows, is_bigendian=False):
    """Return an Image of LUMA's size whose data is `rows`, each with PADDING more samples."""
    padded = np.pad(rows, ((0, 0), (0, PADDING)))
    height, width = LUMA.shape
    fields = {"step": padded[0].nbytes, "data": padded.tobytes(), "is_bigendian": is_bigendian}
    return SimpleNamespace(encoding=encoding, height=height, width=width, **fields)


@pytest.mark.parametrize(
    ("encoding", "code"),
    [
        ("yuv422_yuy2", cv2.COLOR_YUV2GRAY_YUY2),
        ("yuyv", cv2.COLOR_YUV2GRAY_YUY2),
        ("yuv422", cv2.COLOR_YUV2GRAY_UYVY),
        ("uyvy", cv2.COLOR_YUV2GRAY_UYVY),
    ],
)
def test_decode_image_returns_the_luma_of_packed_yuv(rng, encoding, code):
    samples = rng.integers(0, 256, (*LUMA.shape, 2), np.uint8)
    assert np.array_equal(
        decode_image_message(make_message(encoding, samples.reshape(6, 16))), cv2.cvtColor(samples, code)
    )


@pytest.mark.parametrize(("encoding", "chroma_rows"), [("nv12", 3), ("nv21", 3), ("nv24", 12)])
def test_decode_image_returns_the_luma_of_planar_yuv(encoding, chroma_rows):
    rows = np.vstack([LUMA, np.full((chroma_rows, 8), 128, np.uint8)])
    assert np.array_equal(decode_image_message(make_message(encoding, rows)), LUMA)


@pytest.mark.parametrize("pattern", ["rggb", "bggr", "gbrg", "grbg"])
@pytest.mark.parametrize(("bits", "dtype"), [(8, "u1"), (16, "<u2"), (16, ">u2")])
def test_decode_image_demosaics_bayer_to_its_color(pattern, bits, dtype):
    levels = {"b": 10, "g": 200, "r": 60}
    mosaic = np.tile(np.reshape([levels[color] for color in pattern], (2, 2)), (3, 4)).astype(dtype)
    pixels = decode_image_message(make_message(f"bayer_{pattern}{bits}", mosaic, is_bigendian=dtype == ">u2"))
    assert np.array_equal(pixels, np.broadcast_to([10, 200, 60], (6, 8, 3)))


@pytest.mark.parametrize("encoding", ["yuyv", "nv21", "bayer_rggb16"])
def test_decode_image_rejects_data_that_is_too_short_for_its_encoding(encoding):
    with assert_raises_code(ErrorCode.BAD_FRAME, "step and data"):
        decode_image_message(make_message(encoding, LUMA))


def test_decode_image_reads_padded_big_endian_rows(rng):
    pixels = rng.integers(0, 2**16, LUMA.shape, np.uint16)
    message = make_message("mono16", pixels, is_bigendian=True)
    message.data = np.frombuffer(message.data, np.uint16).astype(">u2").tobytes()
    assert np.array_equal(decode_image_message(message), pixels)
    message.height += 1
    with assert_raises_code(ErrorCode.BAD_FRAME, "step"):
        decode_image_message(message)
