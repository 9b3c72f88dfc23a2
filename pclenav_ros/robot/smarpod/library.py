"""A SmarPod on an MCS or MCS2 controller, through the vendor's C library."""

import ctypes
import threading
from ctypes import POINTER, byref, c_char_p, c_double, c_int, c_uint
from typing import Any

from pclenav_ros.errors import ErrorCode, PclenavError
from pclenav_ros.robot.smarpod.errors import make_device_error
from pclenav_ros.robot.smarpod.interface import HOMING_FREQUENCY_HZ, MAX_FREQUENCY_HZ, DeviceSettings, Pose

_CPose = c_double * 6
_CVector = c_double * 3
_SIGNATURES: dict[str, list[Any]] = {
    "Open": [POINTER(c_uint), c_uint, c_char_p, c_char_p],
    "Close": [c_uint],
    "SetSensorMode": [c_uint, c_uint],
    "SetSpeed": [c_uint, c_int, c_double],
    "GetSpeed": [c_uint, POINTER(c_int), POINTER(c_double)],
    "SetAcceleration": [c_uint, c_int, c_double],
    "GetAcceleration": [c_uint, POINTER(c_int), POINTER(c_double)],
    "SetMaxFrequency": [c_uint, c_uint],
    "GetMaxFrequency": [c_uint, POINTER(c_uint)],
    "Set_ui": [c_uint, c_uint, c_uint],
    "SetPivot": [c_uint, POINTER(_CVector)],
    "GetPivot": [c_uint, POINTER(_CVector)],
    "IsReferenced": [c_uint, POINTER(c_int)],
    "FindReferenceMarks": [c_uint],
    "IsPoseReachable": [c_uint, POINTER(_CPose), POINTER(c_int)],
    "Move": [c_uint, POINTER(_CPose), c_uint, c_int],
    "GetPose": [c_uint, POINTER(_CPose)],
    "Stop": [c_uint],
    "StopAndHold": [c_uint, c_uint],
}
# Older libraries, such as 1.5, have neither these functions nor the settings behind them.
_OPTIONAL_SIGNATURES: dict[str, list[Any]] = {
    "SetCoordinateSystem": [c_uint, POINTER(_CPose)],
    "GetCoordinateSystem": [c_uint, POINTER(_CPose)],
    "SetAxesOrientation": [c_uint, *[c_double] * 3],
    "GetAxesOrientation": [c_uint, *[POINTER(c_double)] * 3],
}
_HOMING_FREQUENCY_PROPERTY = 1020
_PIVOT_MODE_PROPERTY = 1010
_PIVOT_MODE_RELATIVE = 0
_SENSORS_ON = 1
_HOLD_INDEFINITELY = 60000
_CONFIGURATION_MISMATCH_STATUS = 512  # Open fails with this status, but leaves the handle open


class LibrarySmarPod:
    def __init__(
        self, library: str, model: int, locator: str, speed_m_s: float, max_frequency_hz: int = MAX_FREQUENCY_HZ
    ) -> None:
        self.expected_settings = DeviceSettings(speed_m_s, max_frequency_hz)
        try:
            shared_library = ctypes.CDLL(library)
            optional_signatures = {
                name: types
                for name, types in _OPTIONAL_SIGNATURES.items()
                if hasattr(shared_library, f"Smarpod_{name}")
            }
            signatures = _SIGNATURES | optional_signatures
            self._functions = {name: getattr(shared_library, f"Smarpod_{name}") for name in signatures}
        except (OSError, AttributeError) as error:
            raise PclenavError(
                ErrorCode.FILE_UNREADABLE,
                f"Cannot load the SmarPod library ({error}); install the vendor's library, or set 'library'.",
            ) from None
        for name, function in self._functions.items():
            function.argtypes = signatures[name]
            function.restype = c_uint
        self._handle = c_uint()
        self._homing_lock = threading.Lock()
        if status := self._functions["Open"](byref(self._handle), model, locator.encode(), b""):
            if status == _CONFIGURATION_MISMATCH_STATUS:
                self.close()
            raise make_device_error("Open", status)
        try:
            self._call_function("SetSensorMode", _SENSORS_ON)
            self._call_function("SetSpeed", 1, speed_m_s)
            self._call_function("SetAcceleration", 0, 0.0)
            self._call_function("SetMaxFrequency", max_frequency_hz)
            self._call_function("Set_ui", _HOMING_FREQUENCY_PROPERTY, min(HOMING_FREQUENCY_HZ, max_frequency_hz))
        except PclenavError:
            self.close()
            raise

    def read_settings(self) -> DeviceSettings:
        self._call_function("GetMaxFrequency", frequency_hz := c_uint())
        return DeviceSettings(
            speed_m_s=self._read_if_enabled("GetSpeed"),
            max_frequency_hz=frequency_hz.value,
            acceleration_m_s2=self._read_if_enabled("GetAcceleration"),
            coordinate_system=self._read_coordinate_system(),
            axes_orientation_deg=self._read_axes_orientation(),
        )

    def zero_coordinate_system(self) -> None:
        """Zero whichever is set: the library accepts each of the two calls only while the other setting is zero."""
        if any(self._read_axes_orientation()):
            self._call_function("SetAxesOrientation", 0.0, 0.0, 0.0)
        if any(self._read_coordinate_system()):
            self._call_function("SetCoordinateSystem", _CPose())

    def zero_pivot(self) -> None:
        self._call_function("Set_ui", _PIVOT_MODE_PROPERTY, _PIVOT_MODE_RELATIVE)
        self._call_function("SetPivot", _CVector())

    def read_pivot(self) -> tuple[float, ...]:
        self._call_function("GetPivot", pivot := _CVector())
        return tuple(pivot)

    def is_homed(self) -> bool:
        self._call_function("IsReferenced", is_referenced := c_int())
        return bool(is_referenced.value)

    def home(self) -> None:
        with self._homing_lock:
            self._call_function("FindReferenceMarks")

    def read_pose(self) -> Pose:
        self._call_function("GetPose", pose := _CPose())
        return Pose(*pose)

    def is_reachable(self, pose: Pose) -> bool:
        self._call_function("IsPoseReachable", _CPose(*pose), is_reachable := c_int())
        return bool(is_reachable.value)

    def move_to(self, pose: Pose) -> None:
        self._call_function("Move", _CPose(*pose), _HOLD_INDEFINITELY, 0)

    def stop(self) -> None:
        if self._homing_lock.locked():  # there is no pose to hold yet
            self._call_function("Stop")
        else:
            self._call_function("StopAndHold", _HOLD_INDEFINITELY)

    def close(self) -> None:
        with self._homing_lock:  # the handle must outlive a call that uses it
            self._functions["Close"](self._handle)

    def _read_if_enabled(self, getter_name: str) -> float:
        self._call_function(getter_name, is_enabled := c_int(), value := c_double())
        return value.value if is_enabled.value else 0.0

    def _read_coordinate_system(self) -> tuple[float, ...]:
        pose = _CPose()
        if "GetCoordinateSystem" in self._functions:
            self._call_function("GetCoordinateSystem", pose)
        return tuple(pose)

    def _read_axes_orientation(self) -> tuple[float, ...]:
        angles_deg = [c_double() for _ in range(3)]
        if "GetAxesOrientation" in self._functions:
            self._call_function("GetAxesOrientation", *angles_deg)
        return tuple(angle.value for angle in angles_deg)

    def _call_function(self, name: str, *arguments: Any) -> None:
        if status := self._functions[name](self._handle, *arguments):
            raise make_device_error(name, status)
