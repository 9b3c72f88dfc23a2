"""The procedure's commands, as sent by a service, the pedal or a replay."""

import math
from collections.abc import Callable
from typing import Any

from pclenav_ros.errors import ErrorCode, PclenavError
from pclenav_ros.geometry.transforms import Array, transform_points
from pclenav_ros.navigation.captures import Event
from pclenav_ros.navigation.navigator import Navigator
from pclenav_ros.navigation.status import format_instruction
from pclenav_ros.navigation.tools import make_calibration_event
from pclenav_ros.tracking.dwell_detector import DwellDetector

type EntryRecorder = Callable[[list[Any]], None]  # receives the journal entries that a replay needs

# Each command, and whether it takes a name.
COMMANDS = {
    **dict.fromkeys(("capture_landmark", "undo", "check", "select_tool", "measure_target"), True),
    **dict.fromkeys(("start_trace", "stop_trace", "clear_trace", "accept", "reset"), False),
    **dict.fromkeys(("start_check", "stop_check", "undo_measurement"), False),
    **dict.fromkeys(("start_tip_calibration", "finish_tip_calibration"), False),
}
SERVICES = {**COMMANDS, "resume": False, "load_case": True, "update_case": True}  # these need the procedure store
COMMANDS_THAT_NEED_FIT = ("check", "start_check", "stop_check", "accept")

_STATE_CHANGING_ERRORS = (ErrorCode.CHECK_FAILED, ErrorCode.BAD_CALIBRATION)
_MAX_TIP_CHANGE_MM = 1.0  # by a new calibration; a larger one puts the points that the tool captured in doubt


def execute_command(
    navigator: Navigator, command: str, name: str, now_s: float, record_entry: EntryRecorder = lambda _: None
) -> str:
    """Execute one of COMMANDS, and return the response's message. It is recorded if it changed the state.

    An entry holds the stamp of the last sample of the tool that is selected afterwards.
    """
    was_recording = navigator.procedure.recording is not None
    try:
        message = _dispatch_command(navigator, command, name, now_s)
    except PclenavError as error:
        if error.code in _STATE_CHANGING_ERRORS or (was_recording and command == "stop_check"):
            record_entry(["command", now_s, navigator.stamp_ns, command, name, error.code.value])
        raise
    record_entry(["command", now_s, navigator.stamp_ns, command, name, "done"])
    return message


def execute_dwell_command(navigator: Navigator, now_s: float, record_entry: EntryRecorder) -> bool:
    """Execute the command that a dwell has asked for, and return whether there was one. An error goes to the status."""
    command = navigator.dwell_command
    navigator.dwell_command = ""
    if command:
        try:
            execute_command(navigator, command, "", now_s, record_entry)
        except PclenavError as error:
            navigator.procedure.last_error = error
    return bool(command)


def resume_procedure(
    navigator: Navigator, events: list[Event], now_s: float, record_entry: EntryRecorder = lambda _: None
) -> None:
    """Continue with the captures, the live calibrations and the selected tool in an earlier run's `events`."""
    stamp_ns = navigator.stamp_ns
    navigator.procedure.restore_captures(events)
    for event in events:
        navigator.tools.apply_event(event)
    navigator.dwell_detector = DwellDetector()
    navigator.recoverable_session = ""
    record_entry(["resume", now_s, stamp_ns, events])


def apply_tool_event(navigator: Navigator, event: Event) -> None:
    """Store and apply a calibration or a selection. Neither changes the captures or the registration."""
    navigator.procedure.save_event(event)
    navigator.tools.apply_event(event)
    navigator.latest_tips.pop(event["tool"], None)
    navigator.dwell_detector = DwellDetector()


def _dispatch_command(navigator: Navigator, command: str, name: str, now_s: float) -> str:
    if navigator.recoverable_session and command != "reset":  # an accidental pedal press must not supersede them
        raise PclenavError(
            ErrorCode.WRONG_STEP, f"An earlier run left {navigator.recoverable_session}; resume or reset first."
        )
    navigator.dwell_command = ""
    if command in COMMANDS_THAT_NEED_FIT:
        return _dispatch_verification_command(navigator, command, name, now_s)
    if command in ("select_tool", "start_tip_calibration", "finish_tip_calibration"):
        return _dispatch_tool_command(navigator, command, name)
    procedure = navigator.procedure
    prefix = ""
    match command:
        case "capture_landmark":
            prefix = f"captured {procedure.capture_landmark(name, _capture_tip(navigator, now_s))}; "
        case "undo":
            prefix = f"dropped {procedure.undo_capture(name)}; "
            navigator.dwell_detector.block_current_position()
        case "start_trace":
            _check_tool_ready(navigator, now_s)
            procedure.start_trace()
            return "tracing"
        case "stop_trace":
            procedure.stop_trace()
        case "clear_trace" | "reset":
            procedure.apply_edit({"event": command})
            navigator.tools.cancel_calibration()
            navigator.recoverable_session = ""
            navigator.dwell_detector.block_current_position()
        case "measure_target":
            return _measure_target(navigator, name, now_s)
        case "undo_measurement":
            return f"dropped the last touch of {navigator.study.undo_touch()}"
    captures = procedure.captures
    counts = f"landmarks {len(captures.landmarks)}, strokes {len(captures.strokes)}, points {captures.point_count}"
    return prefix + counts


def _dispatch_verification_command(navigator: Navigator, command: str, name: str, now_s: float) -> str:
    procedure = navigator.procedure
    match command:
        case "start_check":
            _check_tool_ready(navigator, now_s)
            procedure.start_verification(now_s)
            return format_instruction(navigator)
        case "stop_check":
            outcome = procedure.finish_verification(now_s)
            return f"passed, with a residual of {outcome.residual_mm:.1f} mm; {_format_bound(navigator)}"
        case "check" if procedure.recording:
            procedure.recording.touches_mm.append(_capture_tip(navigator, now_s))
            return f"touches {len(procedure.recording.touches_mm)}"
        case "check":
            outcome = procedure.check_point(name, _capture_tip(navigator, now_s), now_s)
            text = f"{outcome.error_mm:.1f} mm from the planned position"
            return f"passed, {text}" if procedure.config.single_point_check else f"{text}; only a stroke verifies"
    if navigator.frame_conflict:
        raise navigator.frame_conflict
    procedure.accept_registration()
    frames = f"{navigator.config.parent_frame} -> {navigator.config.image_frame}"
    return f"accepted, with {_format_bound(navigator)}; {frames} is on /tf"


def _dispatch_tool_command(navigator: Navigator, command: str, name: str) -> str:
    tools = navigator.tools
    if command == "finish_tip_calibration":
        return _finish_calibration(navigator)
    if navigator.procedure.is_tracing or navigator.procedure.recording:
        raise PclenavError(ErrorCode.WRONG_STEP, "A stroke is in progress; end it first.")
    if command == "start_tip_calibration":
        tools.start_calibration()
        navigator.latest_tips.pop(tools.selected, None)
        return format_instruction(navigator)
    apply_tool_event(navigator, {"event": "select_tool", "tool": tools.resolve_name(name or tools.selected)})
    tools.cancel_calibration()
    return f"selected {tools.selected}"


def _finish_calibration(navigator: Navigator) -> str:
    tool = navigator.tools.selected
    previous = navigator.tools.calibrations[tool]
    tip = navigator.tools.finish_calibration()
    apply_tool_event(navigator, make_calibration_event(tool, tip))
    if previous and (change_mm := math.dist(previous.tip_mm, tip.tip_mm)) > _MAX_TIP_CHANGE_MM:
        navigator.procedure.request_verification(
            f"The calibration moved the tip of {tool!r} by {change_mm:.1f} mm (tolerance {_MAX_TIP_CHANGE_MM:g} mm); "
            "verify the accuracy with it."
        )
    coordinates = ", ".join(f"{value:.2f}" for value in tip.tip_mm)
    return (
        f"the tip is at [{coordinates}] mm, within {tip.stddev_mm:.2f} mm; residual {tip.rms_mm:.2f} mm. "
        f"{tip.describe_direction()}"
    )


def _measure_target(navigator: Navigator, name: str, now_s: float) -> str:
    registration = navigator.procedure.accepted_registration
    if not (registration and registration.uncertainty) or registration.image_from_patient is None:
        raise PclenavError(ErrorCode.WRONG_STEP, "Targets are measured while navigating; accept a registration first.")
    tool = navigator.tools.selected
    tip_in_patient_mm = _capture_tip(navigator, now_s)
    tip_in_image_mm = transform_points(registration.image_from_patient, tip_in_patient_mm)
    bound_mm = navigator.compute_bound_mm(tool, tip_in_patient_mm, tip_in_image_mm)
    measurement = navigator.study.add_touch(name, tool, tip_in_image_mm, bound_mm, registration.uncertainty)
    return f"{measurement.name}: error {measurement.tre_mm:.2f} mm, predicted bound {bound_mm:.2f} mm"


def _check_tool_ready(navigator: Navigator, now_s: float) -> None:
    if navigator.tools.is_calibrating:
        raise PclenavError(
            ErrorCode.WRONG_STEP, "A tip calibration is in progress; finish it, or cancel it with select_tool."
        )
    navigator.check_tracking(now_s)


def _capture_tip(navigator: Navigator, now_s: float) -> Array:
    _check_tool_ready(navigator, now_s)
    return navigator.dwell_detector.capture_position()


def _format_bound(navigator: Navigator) -> str:
    registration = navigator.procedure.valid_registration
    assert registration
    return f"an error bound of {max(registration.error_bound_mm.values()):.2f} mm at the worst target"
