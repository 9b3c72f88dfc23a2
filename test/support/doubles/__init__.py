"""A test double for the device behind each back end, all with the same methods."""

import ctypes
import subprocess
import time
from pathlib import Path

from doubles.ecm_server import EcmServer
from pclenav_ros.errors import ErrorCode, PclenavError
from pclenav_ros.robot.smarpod.ecm import EcmSmarPod
from pclenav_ros.robot.smarpod.interface import Pose
from pclenav_ros.robot.smarpod.library import LibrarySmarPod
from pclenav_ros.sim.probe.hexapod import SimulatedHexapod

SPEED_M_S = 0.003


def compile_library(directory):
    """Compile the double of the vendor's library. Each compiled copy simulates a separate stage."""
    library = directory / "libsmarpod.so"
    source = Path(__file__).with_name("smarpod.c")
    subprocess.run(["gcc", "-shared", "-fPIC", "-O1", "-o", library, source, "-lm", "-lpthread"], check=True)
    return library


class LibraryDouble:
    def __init__(self, directory):
        self.path = str(compile_library(directory))
        self._library = ctypes.CDLL(self.path)
        self.set_blocked = self._library.Double_Block
        self.set_disconnected = self._library.Double_Cut
        self.count_moves = self._library.Double_Moves
        self.count_open_handles = self._library.Double_OpenHandles
        self.rotate_axes = self._library.Double_RotateAxes
        self.enable_acceleration = self._library.Double_EnableAcceleration
        self.get_homing_frequency_hz = self._library.Double_HomingFrequency

    def open_device(self, model=10001, locator="usb:sn:MCS2-1"):
        return LibrarySmarPod(self.path, model, locator, SPEED_M_S)

    def get_true_pose(self):
        self._library.Double_TruePose(pose := (ctypes.c_double * 6)())
        return Pose(*pose)

    def shutdown(self):
        pass


class EcmDouble(EcmServer):
    def open_device(self):
        return EcmSmarPod(self.address, 0, SPEED_M_S)


class SimulatorDouble(SimulatedHexapod):
    """The simulated hexapod, with a connection that can fail and a stage that can be blocked."""

    def __init__(self, clock=time.monotonic, is_homed=False):
        super().__init__(clock, SPEED_M_S, is_homed)
        self._is_blocked = False
        self._is_disconnected = False
        self._handle_count = 0
        self._move_count = 0

    def open_device(self):
        self._check_link()
        self._handle_count += 1
        return self

    def close(self):
        self._handle_count -= 1
        super().close()

    def read_pose(self):
        self._check_link()
        return super().read_pose()

    def move_to(self, pose):
        self._check_link()
        self._move_count += 1
        if not self._is_blocked:
            super().move_to(pose)

    def get_true_pose(self):
        return super().read_pose() if self.is_homed() else Pose()

    def set_blocked(self, is_blocked):
        self._is_blocked = is_blocked

    def set_disconnected(self, is_disconnected):
        self._is_disconnected = is_disconnected

    def count_moves(self):
        return self._move_count

    def count_open_handles(self):
        return self._handle_count

    def shutdown(self):
        pass

    def _check_link(self):
        if self._is_disconnected:
            raise PclenavError(ErrorCode.LINK_LOST, "The test disconnected the device.")
