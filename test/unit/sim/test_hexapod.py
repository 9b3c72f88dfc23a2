import numpy as np
from helpers import assert_raises_code

from pclenav_ros.errors import ErrorCode
from pclenav_ros.robot.smarpod.interface import Pose
from pclenav_ros.sim.probe.hexapod import SimulatedHexapod


def test_hexapod_stop_holds_pose_at_set_speed_and_move_beyond_travel_raises():
    clock = [0.0]
    stage = SimulatedHexapod(lambda: clock[0], speed_m_s=0.001)
    stage.move_to(Pose(x_m=0.004))
    clock[0] = 1.5
    stage.stop()
    clock[0] = 9
    assert np.allclose(stage.read_pose(), Pose(x_m=0.0015))
    for pose in (Pose(z_m=0.006), Pose(ry_deg=-10.5), Pose(x_m=np.nan)):
        with assert_raises_code(ErrorCode.UNREACHABLE):
            stage.move_to(pose)
