"""The vendor's status codes, which the library and the ECM share, as errors."""

from pclenav_ros.errors import ErrorCode, PclenavError

_UNKNOWN_COMMAND_STATUS = 10003
_CONNECTION_REMEDY = "check the controller's power, its cable and the address"
_STATUS_DESCRIPTIONS = {
    3: (ErrorCode.LINK_LOST, "no controller was found", _CONNECTION_REMEDY),
    5: (ErrorCode.LINK_LOST, "communication failed", _CONNECTION_REMEDY),
    9: (ErrorCode.BAD_PARAMETER, "the locator is not valid", "give one such as usb:sn:MCS2-1 or network:192.168.1.200"),
    11: (ErrorCode.LINK_LOST, "the controller timed out", _CONNECTION_REMEDY),
    12: (ErrorCode.LINK_LOST, "the USB driver failed", "unbind the kernel's serial driver from the controller"),
    503: (ErrorCode.BAD_PARAMETER, "the model is unknown", "set smarpod_model to the number in the stage's data sheet"),
    510: (ErrorCode.DEVICE_ERROR, "the sensors are off", "restart the driver"),
    512: (ErrorCode.DEVICE_ERROR, "the controller is set up for another stage", "check smarpod_model"),
    513: (ErrorCode.DEVICE_ERROR, "a sensor is missing", "check the positioners' cables"),
    514: (ErrorCode.MOVE_FAILED, "the move was stopped", "repeat the request"),
    515: (ErrorCode.DEVICE_BUSY, "it is busy", "retry later"),
    550: (ErrorCode.NOT_HOMED, "it is not homed", "clear the space around it and call smarpod/home"),
    551: (ErrorCode.UNREACHABLE, "the pose is out of reach", "mount the probe closer to perpendicular"),
    552: (ErrorCode.MOVE_FAILED, "the hand control overrode the move", "release it"),
    553: (ErrorCode.MOVE_FAILED, "it reached an end stop", "check that nothing blocks it, and lower speed_mm_s"),
    555: (ErrorCode.DEVICE_ERROR, "it could not find its reference marks", "check that nothing blocks it"),
    10006: (ErrorCode.LINK_LOST, "it has too many connections", "close other programs that use it"),
    10100: (ErrorCode.BAD_PARAMETER, "it has no such unit", "check ecm_unit"),
    10101: (ErrorCode.BAD_PARAMETER, "that unit is not active", "check ecm_unit"),
}


class UnknownCommandError(PclenavError):
    """The ECM's firmware lacks the command."""


def make_device_error(request: str, status: int) -> PclenavError:
    code, description, remedy = _STATUS_DESCRIPTIONS.get(
        status, (ErrorCode.DEVICE_ERROR, "it failed", "see the vendor's list of codes")
    )
    error_type = UnknownCommandError if status == _UNKNOWN_COMMAND_STATUS else PclenavError
    return error_type(code, f"The SmarPod rejected {request} with status {status}: {description}; {remedy}.")
