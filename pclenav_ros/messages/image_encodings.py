"""The pixels of a sensor_msgs/Image, for each encoding that pclenav accepts."""

from typing import Any, NamedTuple

import cv2
import numpy as np

from pclenav_ros.errors import ErrorCode, PclenavError
from pclenav_ros.geometry.transforms import Array


class _Layout(NamedTuple):
    sample_bytes: int
    samples_per_pixel: int
    gray_index: int | None = None  # of the one sample of each pixel that is kept
    rows_per_image_row: float = 1  # above 1 where chroma planes follow the luma plane
    demosaic_code: int | None = None


_BAYER_CODES = {
    "rggb": cv2.COLOR_BayerRGGB2BGR,
    "bggr": cv2.COLOR_BayerBGGR2BGR,
    "gbrg": cv2.COLOR_BayerGBRG2BGR,
    "grbg": cv2.COLOR_BayerGRBG2BGR,
}
_MIN_BAYER_SIDE = 3
_LAYOUTS = {
    **dict.fromkeys(("mono8", "8UC1"), _Layout(1, 1, gray_index=0)),
    **dict.fromkeys(("mono16", "16UC1"), _Layout(2, 1, gray_index=0)),
    **dict.fromkeys(("rgb8", "bgr8", "8UC3"), _Layout(1, 3)),
    **dict.fromkeys(("rgba8", "bgra8", "8UC4"), _Layout(1, 4)),
    **dict.fromkeys(("rgb16", "bgr16", "16UC3"), _Layout(2, 3)),
    **dict.fromkeys(("rgba16", "bgra16", "16UC4"), _Layout(2, 4)),
    **dict.fromkeys(("yuyv", "yuv422_yuy2"), _Layout(1, 2, gray_index=0)),
    **dict.fromkeys(("uyvy", "yuv422"), _Layout(1, 2, gray_index=1)),
    **dict.fromkeys(("nv12", "nv21"), _Layout(1, 1, gray_index=0, rows_per_image_row=1.5)),
    "nv24": _Layout(1, 1, gray_index=0, rows_per_image_row=3),
    **{
        f"bayer_{pattern}{8 * sample_bytes}": _Layout(sample_bytes, 1, gray_index=0, demosaic_code=code)
        for pattern, code in _BAYER_CODES.items()
        for sample_bytes in (1, 2)
    },
}


def decode_raw_image(image: Any) -> Array:
    """Return (H, W) for gray and for the luma of YUV, else (H, W, C); in native byte order, without row padding."""
    layout = _LAYOUTS.get(image.encoding)
    if layout is None:
        raise PclenavError(
            ErrorCode.BAD_FRAME, f"The encoding is {image.encoding!r}; publish one of {', '.join(_LAYOUTS)}."
        )
    pixel_bytes = layout.samples_per_pixel * layout.sample_bytes
    expected_bytes = image.height * layout.rows_per_image_row * image.step
    min_side = 1 if layout.demosaic_code is None else _MIN_BAYER_SIDE
    is_consistent = image.step >= image.width * pixel_bytes and len(image.data) == expected_bytes
    if not is_consistent or min(image.width, image.height) < min_side:
        raise PclenavError(
            ErrorCode.BAD_FRAME,
            f"{len(image.data)} bytes in rows of {image.step} are not a {image.width}x{image.height} {image.encoding} "
            "image; check the publisher's step and data.",
        )
    stored_type = np.dtype(f"{'>' if image.is_bigendian else '<'}u{layout.sample_bytes}")
    shape = (image.height, image.width, layout.samples_per_pixel)
    samples = np.ndarray(shape, stored_type, image.data, strides=(image.step, pixel_bytes, layout.sample_bytes))
    pixels = (samples if layout.gray_index is None else samples[..., layout.gray_index]).astype(
        f"u{layout.sample_bytes}"
    )
    return pixels if layout.demosaic_code is None else cv2.cvtColor(pixels, layout.demosaic_code)
