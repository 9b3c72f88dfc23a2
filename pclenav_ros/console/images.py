"""Encode the microscope's images and the mosaics for the page."""

from pathlib import Path
from typing import Any

import cv2

from pclenav_ros.errors import ErrorCode, PclenavError
from pclenav_ros.messages.decode import decode_image_message
from pclenav_ros.microscopy.field_of_view import to_gray
from pclenav_ros.mosaic.blending import stretch_to_uint8

_MAX_PROBE_IMAGE_PX = 600
_MAX_MOSAIC_PIXELS = 40_000_000


def encode_probe_jpeg(image_message: Any) -> bytes:
    """Return the image as 8-bit gray. An image with more bits is scaled to its own maximum."""
    image = to_gray(decode_image_message(image_message))
    scale = _MAX_PROBE_IMAGE_PX / max(image.shape)
    if scale < 1:
        image = cv2.resize(image, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
    if image.itemsize > 1:
        image = cv2.convertScaleAbs(image, alpha=255 / max(1, int(image.max())))
    return cv2.imencode(".jpg", image)[1].tobytes()


def encode_mosaic_jpeg(path: Path) -> bytes:
    """Return the largest mosaic of an OME-TIFF, at the finest level of its pyramid that a browser can hold."""
    import tifffile

    try:
        with tifffile.TiffFile(path) as file:
            levels = file.series[0].levels
            image = next((level for level in levels if level.size <= _MAX_MOSAIC_PIXELS), levels[-1]).asarray()
    except (OSError, ValueError, IndexError):
        raise PclenavError(ErrorCode.FILE_UNREADABLE, f"The mosaic {path} is missing or damaged.") from None
    return cv2.imencode(".jpg", stretch_to_uint8(image))[1].tobytes()
