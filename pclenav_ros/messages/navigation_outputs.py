"""Encode the navigator's tools, proximity, verification and target errors as messages in meters."""

import math
from typing import Any

import numpy as np

from pclenav_ros.geometry.transforms import Array, transform_points
from pclenav_ros.geometry.units import M_PER_MM, NS_PER_S
from pclenav_ros.messages.encode import MessageFactory
from pclenav_ros.messages.topics import get_tool_tip_topic
from pclenav_ros.navigation.navigator import NavigatedTip, Navigator

_UNKNOWN_VECTOR = (math.nan, math.nan, math.nan)
_SUGGESTED_POINT_STEP = 4  # the stroke's points are 1 mm apart
_MAX_VERIFICATION_POINTS = 100


def make_proximity(factory: MessageFactory, tip: NavigatedTip, tip_message: Any) -> Any:
    """Return a Proximity that shares its header and position with `tip_message`, the NavigatedTip of `tip`."""
    structures = tip.structures
    trajectories = tip.trajectories
    nearest = min(structures, key=lambda item: item.distance_mm - item.margin_mm, default=None)
    warnings = [item.is_warning for item in structures]
    return factory.make_message(
        "pclenav/msg/Proximity",
        header=tip_message.header,
        tool=tip.tool,
        position=tip_message.position,
        direction=factory.make_vector(_UNKNOWN_VECTOR if tip.direction is None else tip.direction.tolist()),
        error_bound=tip_message.error_bound,
        warning=any(warnings),
        structure_names=[item.name for item in structures],
        distances=[item.distance_mm * M_PER_MM for item in structures],
        margins=[item.margin_mm * M_PER_MM for item in structures],
        warnings=warnings,
        closest_point=factory.make_point(
            [value * M_PER_MM for value in nearest.closest_point_mm] if nearest else _UNKNOWN_VECTOR
        ),
        trajectory_names=[item.name for item in trajectories],
        lateral_distances=[item.lateral_distance_mm * M_PER_MM for item in trajectories],
        angles=[item.angle_rad for item in trajectories],
        remaining_depths=[item.remaining_depth_mm * M_PER_MM for item in trajectories],
    )


def make_tools(factory: MessageFactory, navigator: Navigator, tip_frames: dict[str, str], stamp_ns: int) -> Any:
    tools = navigator.tools
    entries = [
        factory.make_message(
            "pclenav/msg/Tool",
            name=name,
            tip_topic=get_tool_tip_topic(name),
            tip_frame=tip_frames.get(name, ""),
            calibrated=calibration is not None,
            tip=factory.make_point(M_PER_MM * np.array(calibration.tip_mm if calibration else _UNKNOWN_VECTOR)),
            tip_stddev=calibration.stddev_mm * M_PER_MM if calibration else math.nan,
            direction=factory.make_vector((calibration and calibration.direction) or _UNKNOWN_VECTOR),
        )
        for name, calibration in tools.calibrations.items()
    ]
    return factory.make_message(
        "pclenav/msg/Tools",
        header=factory.make_header("", stamp_ns),
        tools=entries,
        selected=tools.selected,
        calibrating=tools.selected if tools.is_calibrating else "",
    )


def make_verification(factory: MessageFactory, navigator: Navigator, stamp_ns: int, points: tuple[Any, Any]) -> Any:
    """Return a Verification. `points` is the result of `make_verification_points`, which takes far longer."""
    procedure = navigator.procedure
    outcome = procedure.verification
    passed = outcome is not None and outcome.error is None
    error = procedure.last_error if procedure.last_error and "check" in procedure.last_error.code else None
    return factory.make_message(
        "pclenav/msg/Verification",
        header=factory.make_header(navigator.config.image_frame, stamp_ns),
        recording=procedure.recording is not None,
        suggested_points=points[0],
        points=points[1],
        passed=passed,
        age=max(0.0, stamp_ns / NS_PER_S - outcome.time_s) if outcome and passed else math.nan,
        residual=outcome.residual_mm * M_PER_MM if outcome else math.nan,
        requested=procedure.verification_request is not None,
        reason=str(error or procedure.verification_request or (outcome and outcome.error) or ""),
    )


def make_verification_points(factory: MessageFactory, navigator: Navigator) -> tuple[Any, Any]:
    """Return the Points of the suggested stroke, and those of the current or the last verification."""
    procedure = navigator.procedure
    source = procedure.recording or procedure.verification
    registration = procedure.valid_registration
    points_mm: Array = np.empty((0, 3))
    if source and registration and registration.image_from_patient is not None:
        points_mm = transform_points(registration.image_from_patient, source.points_mm)
    return (
        factory.make_points(procedure.suggested_stroke_mm[::_SUGGESTED_POINT_STEP]),
        factory.make_points(points_mm[:: 1 + len(points_mm) // _MAX_VERIFICATION_POINTS]),
    )


def make_target_errors(factory: MessageFactory, navigator: Navigator, stamp_ns: int) -> Any:
    touches = navigator.study.touches
    measurements = [touch.measurement for touch in touches]
    lengths = M_PER_MM * np.array([measurement.tre_mm for measurement in measurements] or [math.nan])
    return factory.make_message(
        "pclenav/msg/TargetErrors",
        header=factory.make_header(navigator.config.image_frame, stamp_ns),
        target_names=[measurement.name for measurement in measurements],
        tool_names=[touch.tool for touch in touches],
        errors=[factory.make_vector(measurement.error_mm * M_PER_MM) for measurement in measurements],
        error_bounds=[measurement.touch_bound_mm * M_PER_MM for measurement in measurements],
        mean=float(lengths.mean()),
        rms=math.sqrt(np.mean(lengths**2)),
        maximum=float(lengths.max()),
    )
