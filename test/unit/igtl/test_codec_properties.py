import math
import struct
from contextlib import suppress

import numpy as np
import pytest
from byte_mutation import mutate_bytes
from fastcrc import crc64
from hypothesis import example, given
from hypothesis import strategies as st

from pclenav_ros.errors import PclenavError
from pclenav_ros.geometry.transforms import make_transform
from pclenav_ros.igtl.codec import TransformDecoder, pack_transform

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")

POSE = make_transform(translation=[1.5, -2.25, 100])


@given(mutate_bytes(2 * pack_transform("Stylus", 1.0, POSE)), st.integers(1, 100))
def test_igtl_decoder_returns_no_altered_matrix_from_a_mutated_stream(stream, chunk_size):
    decoder = TransformDecoder()
    with suppress(PclenavError):
        for start in range(0, len(stream), chunk_size):
            for transform in decoder.decode_bytes(stream[start : start + chunk_size]):
                assert np.array_equal(transform.matrix, POSE)


IGTL_CONTENT = POSE[:3].T.astype(">f4").tobytes()
IGTL_BODY = struct.pack(">HHII", 12, 10, 2, 0) + IGTL_CONTENT + struct.pack(">HHHI", 1, 1, 3, 1) + b"kv"


@given(mutate_bytes(IGTL_BODY))
@example(IGTL_BODY.replace(struct.pack(">f", 1.5), struct.pack(">f", math.nan)))
@example(IGTL_BODY.replace(struct.pack(">f", 1.5), struct.pack(">f", math.inf)))
def test_igtl_decoder_marks_only_finite_transforms_valid_in_a_mutated_body(body):
    header = struct.pack(">H12s20sQQQ", 2, b"TRANSFORM", b"Stylus", 1, len(body), crc64.ecma_182(body))
    with suppress(PclenavError):
        for transform in TransformDecoder().decode_bytes(header + body):
            assert np.isfinite(transform.matrix).all() or not transform.is_valid
