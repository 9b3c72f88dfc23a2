"""The driver's state as a DriverState, and as the DiagnosticStatus of smarpod/operating_state."""

from diagnostic_msgs.msg import DiagnosticStatus, KeyValue
from pclenav.msg import DriverState
from rclpy.parameter import Parameter, parameter_value_to_python
from std_msgs.msg import Header

from pclenav_ros.geometry.units import M_PER_UM, UM_PER_M
from pclenav_ros.messages.decode import decode_error
from pclenav_ros.messages.encode import get_error_fields
from pclenav_ros.robot.config import RobotConfig, RobotState
from pclenav_ros.robot.driver import DriverStatus, OperatingState


def encode_driver_state(state: RobotState, header: Header) -> DriverState:
    values = state.settings.model_dump(mode="json", include=set(RobotConfig.model_fields))
    return DriverState(
        header=header,
        state=state.status.state.value,
        is_homed=state.status.is_homed,
        is_busy=state.status.is_busy,
        used_depth=float(state.status.used_depth_um * M_PER_UM),
        session_id=state.session_id,
        rig=state.rig,
        parameters=[Parameter(name, value=value).to_parameter_msg() for name, value in values.items()],
        **get_error_fields(state.status.fault),
    )


def decode_driver_state(message: DriverState) -> RobotState | None:
    """Return the state in `message`, or None if its state or its parameters are invalid."""
    try:
        values = {parameter.name: parameter_value_to_python(parameter.value) for parameter in message.parameters}
        config = RobotConfig.model_validate(values)
        status = DriverStatus(
            state=OperatingState(message.state),
            is_homed=message.is_homed,
            is_busy=message.is_busy,
            fault=decode_error(message),
            used_depth_um=min(message.used_depth * UM_PER_M, config.max_depth_um),  # despite rounding
        )
        return RobotState(status, message.rig, config, message.session_id)
    except ValueError:
        return None


def encode_operating_state(state: RobotState) -> DiagnosticStatus:
    values = {
        "is_homed": str(state.status.is_homed).lower(),
        "is_busy": str(state.status.is_busy).lower(),
        "cause": str(state.status.fault or ""),
        "used_depth_um": str(state.status.used_depth_um),
        "arming": str(state.session_id),
        "settings": state.settings.model_dump_json(include=set(RobotConfig.model_fields)),
    }
    return DiagnosticStatus(
        level=DiagnosticStatus.ERROR if state.status.fault else DiagnosticStatus.OK,
        name="smarpod",
        message=state.status.state.value,
        hardware_id=state.rig,
        values=[KeyValue(key=key, value=value) for key, value in values.items()],
    )
