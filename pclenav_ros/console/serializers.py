"""The conversion of each ROS message for the page. Positions are LPS millimeters."""

from typing import Any

import numpy as np

from pclenav_ros.geometry.transforms import transform_points
from pclenav_ros.geometry.units import MM_PER_M
from pclenav_ros.messages.decode import decode_image_from_patient_mm, decode_points_mm, decode_tilt_error, decode_vector

type Fields = dict[str, Any]


def serialize_tilt(message: Any) -> Fields:
    return decode_tilt_error(message).to_dict()


def serialize_tip(message: Any) -> Fields:
    return {"position_mm": decode_points_mm([message.position])[0].tolist(), "bound_mm": MM_PER_M * message.error_bound}


def serialize_proximity(message: Any) -> Fields:
    structures = zip(message.structure_names, _convert_to_mm(message.distances), message.warnings, strict=True)
    trajectories = zip(
        message.trajectory_names,
        _convert_to_mm(message.lateral_distances),
        np.degrees(message.angles).tolist(),
        _convert_to_mm(message.remaining_depths),
        strict=True,
    )
    return {
        **serialize_tip(message),
        "tool": message.tool,
        "direction": decode_vector(message.direction).tolist(),
        "structures": [
            {"name": name, "distance_mm": distance_mm, "is_warning": bool(is_warning)}
            for name, distance_mm, is_warning in structures
        ],
        "trajectories": [
            {"name": name, "lateral_mm": lateral_mm, "angle_deg": angle_deg, "remaining_mm": remaining_mm}
            for name, lateral_mm, angle_deg, remaining_mm in trajectories
        ],
    }


def serialize_tracking(message: Any) -> Fields:
    tools = zip(message.tools, message.visible, message.lost_samples, strict=True)
    return {"tools": list(tools), "reason": message.reason}


def serialize_tools(message: Any) -> Fields:
    return {"names": [tool.name for tool in message.tools], "selected": message.selected}


def serialize_verification(message: Any) -> Fields:
    return {
        **_copy_fields(message, "recording", "passed", "requested", "reason"),
        "age_s": message.age,
        "residual_mm": MM_PER_M * message.residual,
        "suggested_mm": _serialize_path(message.suggested_points),
        "points_mm": _serialize_path(message.points),
    }


def serialize_target_errors(message: Any) -> Fields:
    errors_mm = np.linalg.norm(decode_points_mm(message.errors).reshape(-1, 3), axis=1)
    return {"names": list(message.target_names), "errors_mm": errors_mm.tolist(), "rms_mm": MM_PER_M * message.rms}


def serialize_driver_state(message: Any) -> Fields:
    return _copy_fields(message, "state", "rig", "is_homed", "is_busy", "message")


def serialize_controller_state(message: Any) -> Fields:
    fields = _copy_fields(message, "state", "action", "code", "message")
    return {**fields, "field_radius_mm": MM_PER_M * message.field_radius}


def serialize_mosaic(message: Any) -> Fields:
    return _copy_fields(message, "state", "scan_count", "number", "frame_count", "placed_count", "message")


def serialize_registration(message: Any) -> Fields:
    image_from_patient = decode_image_from_patient_mm(message)
    trace_mm = []
    if image_from_patient is not None:
        trace_mm = transform_points(image_from_patient, decode_points_mm(message.trace)).round(1).tolist()
    return {
        **_copy_fields(message, "state", "instruction", "reason", "next_point", "strokes"),
        **_copy_fields(message, "tracing", "calibrating", "resumable"),
        "landmark_names": list(message.landmark_names),
        "residuals_mm": _convert_to_mm(message.landmark_residuals),
        "bounds_mm": _convert_to_mm(message.error_bounds),
        "trace_mm": trace_mm,
        "guidance_mm": _serialize_path(message.guidance_points),
    }


def _copy_fields(message: Any, *names: str) -> Fields:
    return {name: getattr(message, name) for name in names}


def _convert_to_mm(lengths_m: Any) -> list[float]:
    return [MM_PER_M * length_m for length_m in lengths_m]


def _serialize_path(points: Any) -> list[list[float]]:
    return decode_points_mm(points).round(1).tolist()
