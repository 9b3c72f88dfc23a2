"""The task behind the action smarpod/home."""

from contextlib import suppress

from pclenav_ros.errors import ErrorCode, PclenavError
from pclenav_ros.robot.driver import Driver
from pclenav_ros.ros.goal_server import GoalTask


class HomeTask(GoalTask):
    def __init__(self, driver: Driver) -> None:
        self._driver = driver
        self._earlier_fault = driver.status.fault  # stays latched, and hides a fault of this homing
        driver.home()

    def check_finished(self) -> bool:
        status = self._driver.status
        if status.is_busy:
            return False
        if status.is_homed:
            return True
        if status.fault and status.fault is not self._earlier_fault:
            raise status.fault
        raise PclenavError(ErrorCode.NOT_HOMED, "Homing was stopped before it finished; home the stage again.")

    def stop_motion(self) -> None:
        with suppress(PclenavError):  # the driver latches it as a fault
            self._driver.disable()

    def has_stopped(self) -> bool:
        return not self._driver.status.is_busy
