from contextlib import closing, suppress

import numpy as np
import pytest
from byte_mutation import mutate_bytes
from doubles import EcmDouble
from hypothesis import example, given

from pclenav_ros.errors import PclenavError

pytestmark = [pytest.mark.filterwarnings("error::RuntimeWarning"), pytest.mark.realtime]


class ScriptedEcm(EcmDouble):
    pose_reply = ""

    def _handle_pos_query(self):
        return self.pose_reply


@pytest.fixture(scope="module")
def ecm_server():
    server = ScriptedEcm(is_homed=True)
    yield server
    server.shutdown()


@given(mutate_bytes(b"0.001 0 -0.002 0 1.5 0") | mutate_bytes(b'!550 "not referenced"'))
@example(b"nan 0 0 0 0 inf")
@example(b"!" + b"9" * 4400)
def test_ecm_pose_is_finite_or_rejected_for_a_mutated_reply(ecm_server, reply):
    ecm_server.pose_reply = reply.decode("latin-1")
    with closing(ecm_server.open_device()) as device, suppress(PclenavError):
        assert np.isfinite(device.read_pose()).all()
