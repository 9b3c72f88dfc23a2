"""The driver node for the simulated hexapod."""

import threading
from collections.abc import Callable

from pclenav_ros.robot.config import RobotConfig
from pclenav_ros.robot.smarpod.errors import make_device_error
from pclenav_ros.robot.smarpod.interface import SIMULATED_RIG, Pose
from pclenav_ros.ros.driver_node import DriverNode
from pclenav_ros.sim.probe.hexapod import SimulatedHexapod

_HOMING_DURATION_S = 1.0
_STOPPED_STATUS = 514  # the vendor's status for a stopped command


class _SceneHexapod(SimulatedHexapod):
    """Its homing takes time and can be stopped. It ends at zero, where the simulated tissue is in focus."""

    def __init__(self, clock: Callable[[], float], speed_m_s: float) -> None:
        super().__init__(clock, speed_m_s)
        self._stop_event = threading.Event()

    def home(self) -> None:
        self._is_homed = False
        self._stop_event.clear()
        if self._stop_event.wait(_HOMING_DURATION_S):
            raise make_device_error("home", _STOPPED_STATUS)
        super().home()
        self._goal = Pose()

    def stop(self) -> None:
        self._stop_event.set()
        if self._is_homed:
            super().stop()


class SimSmarPod(DriverNode):
    def __init__(self) -> None:
        super().__init__()
        config = self.load_parameters(RobotConfig)
        stage = _SceneHexapod(self.get_time_s, config.speed_mm_s / 1000)
        self.start_driver(lambda: stage, config, SIMULATED_RIG)
