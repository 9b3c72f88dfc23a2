"""A snapshot of a navigator for messages and displays, with the instruction for the surgeon."""

import math
from dataclasses import dataclass
from typing import Self

from pclenav_ros.anatomy.landmarks import PointsByName
from pclenav_ros.errors import PclenavError
from pclenav_ros.geometry.transforms import Array
from pclenav_ros.names import format_display_name
from pclenav_ros.navigation.live_registration import LiveRegistration
from pclenav_ros.navigation.navigator import Navigator
from pclenav_ros.navigation.procedure import Procedure, ProcedureState


@dataclass(frozen=True)
class NavigationStatus:
    patient_frame: str
    image_frame: str
    state: ProcedureState
    instruction: str
    error: PclenavError | None
    next_point: str  # the landmark to capture, or else the default point of `check`
    is_tracing: bool
    is_calibrating: bool
    is_resumable: bool
    landmarks_mm: PointsByName  # as captured, in the patient's frame
    stroke_count: int
    verification_error_mm: float  # NaN if the current captures have had no verification
    solution: LiveRegistration | None
    accepted_image_from_patient: Array | None

    @classmethod
    def from_navigator(cls, navigator: Navigator) -> Self:
        procedure = navigator.procedure
        accepted = procedure.accepted_registration
        return cls(
            patient_frame=navigator.config.parent_frame,
            image_frame=navigator.config.image_frame,
            state=procedure.state,
            instruction=format_instruction(navigator),
            error=navigator.frame_conflict
            or procedure.last_error
            or procedure.verification_request
            or _get_registration_error(procedure),
            next_point=_get_next_point(procedure),
            is_tracing=procedure.is_tracing,
            is_calibrating=navigator.tools.is_calibrating,
            is_resumable=bool(navigator.recoverable_session),
            landmarks_mm=dict(procedure.captures.landmarks),
            stroke_count=len(procedure.captures.strokes),
            verification_error_mm=procedure.verification.error_mm if procedure.verification else math.nan,
            solution=procedure.solution,
            accepted_image_from_patient=accepted.image_from_patient if accepted else None,
        )


def format_instruction(navigator: Navigator) -> str:
    """Return the surgeon's next step."""
    tool = format_display_name(navigator.tools.selected)
    if navigator.tools.is_calibrating:
        return (
            f"Keep the tip in a divot and swing the {tool} in wide circles. Then roll it about its shaft, "
            "and finish the calibration."
        )
    if session := navigator.recoverable_session:
        return f"An earlier run left {session}. Resume them if the marker has not moved; otherwise reset."
    if navigator.needs_calibration:
        return f"Calibrate the {tool}'s tip."
    procedure = navigator.procedure
    point = format_display_name(_get_next_point(procedure))
    if procedure.recording:
        return "Draw the verification stroke on the skin, and then end the verification."
    match procedure.state:
        case ProcedureState.LANDMARKS:
            return f"Rest the tip on the patient's {point}."
        case ProcedureState.TRACE:
            return _format_trace_instruction(procedure)
        case ProcedureState.CHECK if procedure.config.single_point_check:
            return f"Rest the tip on the patient's {point} and check. Tracing more would lower the bound."
        case ProcedureState.CHECK:
            return (
                "Rest the tip at the start of the verification stroke, and verify. Tracing more would lower the bound."
            )
        case ProcedureState.ACCEPT:
            return "The verification passed. Accept to begin navigating."
        case ProcedureState.NAVIGATE if procedure.verification_request:
            return "Verify the accuracy now."
        case ProcedureState.NAVIGATE:
            return "Navigating. Verify again whenever the marker may have moved."


def _format_trace_instruction(procedure: Procedure) -> str:
    registration = procedure.solution.registration if procedure.solution else None
    if registration and registration.accepted:
        return "The bound is within its limit. Stop tracing, or go on to lower it."
    if registration and registration.guidance:
        return f"Trace the {format_display_name(registration.guidance.region)}."
    if _get_registration_error(procedure):
        return "The fit is rejected. Undo or redo a capture."
    return "Trace the forehead, the nose and the orbits."


def _get_next_point(procedure: Procedure) -> str:
    is_capturing = procedure.state is ProcedureState.LANDMARKS
    return procedure.missing_landmarks[0] if is_capturing else procedure.check_points.default_name


def _get_registration_error(procedure: Procedure) -> PclenavError | None:
    """Return why the registration is rejected. An insufficient trace is an error only after a stroke has ended."""
    if not procedure.solution or procedure.state is not ProcedureState.TRACE:
        return None
    registration = procedure.solution.registration
    is_trace_unfinished = procedure.is_tracing or not procedure.captures.strokes
    return None if registration.guidance and is_trace_unfinished else registration.error
