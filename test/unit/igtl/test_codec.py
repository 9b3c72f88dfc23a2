import numpy as np
import pytest
from helpers import assert_raises_code
from scipy.spatial.transform import Rotation

from pclenav_ros.errors import ErrorCode
from pclenav_ros.geometry.transforms import make_transform
from pclenav_ros.igtl.codec import TransformDecoder, pack_transform

CRC_OFFSET = 50


@pytest.mark.parametrize("name", ["transform.bin", "transformFormat2.bin"])
def test_decoder_reference_message_decodes_and_detects_each_bit_error(shared, name):
    message = (shared / "data/tracker/openigtlink" / name).read_bytes()
    decoder = TransformDecoder()
    (transform,) = (decoded for byte in message for decoded in decoder.decode_bytes(bytes([byte])))
    assert transform.name == "DeviceName"
    assert np.allclose(transform.matrix[:3, 3], [46.0531, 19.4709, 46.0531])
    for bit_index in range(CRC_OFFSET * 8, len(message) * 8):
        corrupted = bytearray(message)
        corrupted[bit_index // 8] ^= 1 << bit_index % 8
        with assert_raises_code(ErrorCode.BAD_MESSAGE, "CRC"):
            list(TransformDecoder().decode_bytes(bytes(corrupted)))


def test_decoder_image_message_is_skipped():
    pose = make_transform(Rotation.from_rotvec([0.1, 0.2, 0.3]), [10, 20, 1000])
    message = pack_transform("A", 1.5, pose)
    image = message[:2] + b"IMAGE".ljust(12, b"\0") + message[14:42] + (10**6).to_bytes(8, "big") + bytes(8 + 10**6)
    (transform,) = TransformDecoder().decode_bytes(image + message)
    assert transform.stamp_s == 1.5
    assert np.allclose(transform.matrix, pose, atol=1e-4)


def test_decoder_other_protocol_raises_bad_message():
    with assert_raises_code(ErrorCode.BAD_MESSAGE):
        list(TransformDecoder().decode_bytes(b"HTTP/1.1 400 Bad Request\r\n" * 4))
