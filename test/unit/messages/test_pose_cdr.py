import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.spatial.transform import Rotation

from pclenav_ros.geometry.transforms import UNKNOWN_POSE, make_transform
from pclenav_ros.messages.decode import decode_pose, stamp_to_nanoseconds
from pclenav_ros.messages.encode import MessageFactory
from pclenav_ros.messages.pose_cdr import deserialize_pose, serialize_pose
from pclenav_ros.messages.typestore import MessageTypeStore

POSE = make_transform(Rotation.from_rotvec([0.3, -2.0, 1.0]), [0.1, -0.2, 0.3])
STAMP_NS = 1_799_413_565_396_468_531


@pytest.fixture(scope="module")
def store():
    return MessageTypeStore()


@pytest.mark.parametrize("frame_id", [*("a" * length for length in range(9)), "räum/base"])
def test_pose_serialization_equals_that_of_rosbags(store, frame_id):
    factory = MessageFactory(store.make_message)
    data = store.serialize_message(factory.make_pose(POSE, factory.make_header(frame_id, STAMP_NS)))
    assert serialize_pose(POSE, frame_id, STAMP_NS) == data
    message = deserialize_pose(data)
    assert message.header.frame_id == frame_id
    assert stamp_to_nanoseconds(message.header.stamp) == STAMP_NS
    assert_allclose(decode_pose(message.pose), POSE, atol=1e-12)


def test_serialize_pose_that_is_not_finite_decodes_as_unknown():
    assert np.isnan(decode_pose(deserialize_pose(serialize_pose(UNKNOWN_POSE, "a", 0)).pose)).all()


def test_deserialize_pose_of_truncated_or_big_endian_data_is_none():
    data = serialize_pose(POSE, "base", STAMP_NS)
    assert {deserialize_pose(data[:length]) for length in range(len(data))} == {None}
    assert deserialize_pose(b"\0\0" + data[2:]) is None
