import numpy as np
import pytest
from bags import DEMO_BAG
from pclenav.msg import Registration, TiltError
from pclenav.srv import Seek

from pclenav_ros.bringup.node_specs import NodeSpec
from pclenav_ros.bringup.replay_specs import make_replay_parameters
from pclenav_ros.messages.decode import decode_image_from_patient_mm
from pclenav_ros.ros.qos import make_transient_local_qos


@pytest.mark.slow
def test_bag_player_repeats_the_registration_on_loop_and_resets_it_on_seek(launch_nodes, client):
    parameters = make_replay_parameters({"bag": str(DEMO_BAG), "loop": "true", "rate": "2"})
    assert set(parameters) == {"bag_player", "tilt_estimator", "logbook", "navigation", "viewers"}
    launch_nodes([NodeSpec(name, (), parameters[name]) for name in ("bag_player", "tilt_estimator", "navigation")])
    states = client.collect_messages(Registration, "navigation/registration", make_transient_local_qos(100))
    tilts = client.collect_messages(TiltError, "pcle/tilt")

    def get_accepted_transforms():
        return {state.procedure: decode_image_from_patient_mm(state) for state in states if state.state == "navigate"}

    client.wait_until(lambda: len(get_accepted_transforms()) == 2, 90)
    assert np.allclose(*get_accepted_transforms().values(), atol=0.3)
    assert sum(tilt.valid for tilt in tilts) > 40
    assert client.count_publishers("/smarpod/servo_cp") == 0
    assert not client.call_service(Seek, "bag_player/seek", offset=999.0).success
    client.wait_until(lambda: 0 < len(states[-1].landmark_names) < 4)
    assert client.call_service(Seek, "bag_player/seek", offset=12.0).success
    client.wait_until(lambda: not states[-1].landmark_names, 2)
