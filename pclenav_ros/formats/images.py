"""Image files, including multi-page TIFF."""

import warnings
from collections.abc import Iterator
from pathlib import Path

import cv2
import numpy as np
from PIL import Image

from pclenav_ros.errors import ErrorCode, PclenavError
from pclenav_ros.files import check_input
from pclenav_ros.geometry.transforms import Array

IMAGE_SUFFIXES = (".png", ".tif", ".tiff", ".jpg", ".jpeg", ".bmp", ".pgm")
MAX_IMAGE_MB = 500
MAX_IMAGE_SIDE = 12_000

_BATCH_BYTES = 1 << 26
_MIN_TEXTURE_SIDE = 32


def read_image(path: Path) -> Array:
    """Return the first page, with its stored bit depth and channels."""
    return next(read_pages(path))


def read_pages(path: Path) -> Iterator[Array]:
    check_input(path, MAX_IMAGE_MB)
    page_index = 0
    batch_size = 1
    page_count = _count_pages(path)
    while page_index < page_count:
        try:
            is_decoded, batch = cv2.imreadmulti(str(path), page_index, batch_size, flags=cv2.IMREAD_UNCHANGED)
        except cv2.error:
            is_decoded = False
        if not (is_decoded and batch):
            raise PclenavError(
                ErrorCode.FILE_UNREADABLE, f"{path} is not a complete image; pass one of {', '.join(IMAGE_SUFFIXES)}."
            )
        yield from batch
        page_index += len(batch)
        batch_size = max(1, _BATCH_BYTES // batch[0].nbytes)


def _count_pages(path: Path) -> int:
    """Return the page count from the header. Rejects an oversized image before decoding, and a truncated one."""
    size_error = PclenavError(ErrorCode.TOO_LARGE, f"{path} is over {MAX_IMAGE_SIDE} pixels across; crop it.")
    with warnings.catch_warnings(action="ignore"):
        try:
            image = Image.open(path)
        except Image.DecompressionBombError:
            raise size_error from None
        except Exception:  # OpenCV may support the format nevertheless
            return 1
        with image:
            if max(image.size) > MAX_IMAGE_SIDE:
                raise size_error
            try:
                if image.format == "JPEG":  # OpenCV fills the missing rows of a truncated one with gray
                    image.load()
                return getattr(image, "n_frames", 1)
            except Exception:  # each of Pillow's decoders raises its own types
                raise PclenavError(
                    ErrorCode.FILE_UNREADABLE, f"{path} is truncated or damaged; copy it again."
                ) from None


def read_texture(path: Path) -> Array:
    """Read an image as a non-negative (H, W) float32 tissue texture for the simulator."""
    image = read_image(path).astype(np.float32)
    gray = image[..., :3].mean(2) if image.ndim == 3 else image
    if not (min(gray.shape) >= _MIN_TEXTURE_SIDE and np.isfinite(gray).all() and np.ptp(gray) > 0):
        raise PclenavError(
            ErrorCode.BAD_FRAME,
            f"The texture {path} must be finite, non-constant and at least {_MIN_TEXTURE_SIDE} pixels on each side.",
        )
    return gray - min(0.0, float(gray.min()))


def encode_png(image: Array) -> bytes:
    return cv2.imencode(".png", image)[1].tobytes()
