"""The pixels of one DICOM file: decoding, padding and polarity. Also a decoder plugin for pydicom."""

from typing import Any

import imagecodecs
import numpy as np
from pydicom import uid
from pydicom.pixels import get_decoder
from scipy import ndimage

from pclenav_ros.geometry.transforms import Array

# pydicom's own plugins need pylibjpeg for these, whose JPEG decoder is under the GPL.
_CODECS = {
    uid.JPEGExtended12Bit: imagecodecs.jpeg8_decode,
    uid.HTJ2KLossless: imagecodecs.jpeg2k_decode,
    uid.HTJ2KLosslessRPCL: imagecodecs.jpeg2k_decode,
    uid.HTJ2K: imagecodecs.jpeg2k_decode,
}
_PLUGIN_NAME = "imagecodecs"
DECODER_DEPENDENCIES = dict.fromkeys(_CODECS, (_PLUGIN_NAME,))  # pydicom's plugin interface, with the next two


def is_available(transfer_syntax: str) -> bool:
    return transfer_syntax in _CODECS


def decode_frame(encoded: bytes, runner: Any) -> bytes:
    """Return one frame as little-endian samples of BitsAllocated bits."""
    frame = _CODECS[runner.transfer_syntax](encoded)
    return bytes(frame.astype(f"<u{runner.bits_allocated // 8}").tobytes())


def decode_frames(dataset: Any) -> Array:
    """Return the stored values of all frames."""
    dataset.file_meta.setdefault("TransferSyntaxUID", uid.ImplicitVRLittleEndian)
    if is_available(transfer_syntax := dataset.file_meta.TransferSyntaxUID):
        decoder = get_decoder(transfer_syntax)
        if _PLUGIN_NAME not in decoder.available_plugins:
            decoder.add_plugin(_PLUGIN_NAME, (__name__, decode_frame.__name__))
        dataset.pixel_array_options(decoding_plugin=_PLUGIN_NAME)
    return dataset.pixel_array


def find_padding(dataset: Any, frame: Array) -> Array:
    """Return the mask of the pixels that have a stored padding value and are connected to the frame's border."""
    limits = [dataset.PixelPaddingValue, dataset.get("PixelPaddingRangeLimit")]
    # The cast corrects a signed value that was written as unsigned, or the reverse.
    stored_limits = np.array([limit for limit in limits if limit is not None]).astype(frame.dtype)
    has_padding_value = (frame >= stored_limits.min()) & (frame <= stored_limits.max())
    components = ndimage.label(np.pad(has_padding_value, 1, constant_values=True))[0]
    return components[1:-1, 1:-1] == components[0, 0]


def is_air_bright(frame: Array, is_padding: Array) -> bool:
    """Return whether air has higher values than tissue in a MONOCHROME1 frame through the middle of the head.

    MONOCHROME1 only says how to display the values: some files invert them, and others keep Hounsfield units.
    """
    border = frame[~is_padding & ~ndimage.binary_erosion(~is_padding, iterations=2)]
    if not border.size:
        return True
    center = frame[tuple(slice(size // 3, size - size // 3) for size in frame.shape)]
    return bool(np.percentile(border, [10, 90]).mean() > np.median(center))
