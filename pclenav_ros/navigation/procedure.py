"""The registration procedure as a state machine. Positions are millimeters in the patient's frame."""

from collections.abc import Callable
from dataclasses import replace
from enum import StrEnum

from pclenav_ros.anatomy.landmarks import MIN_LANDMARKS, stack_points
from pclenav_ros.errors import ErrorCode, PclenavError
from pclenav_ros.geometry.transforms import Array, transform_points
from pclenav_ros.navigation.capture_editor import CaptureEditor
from pclenav_ros.navigation.captures import Event
from pclenav_ros.navigation.config import ProcedureConfig
from pclenav_ros.navigation.live_registration import LiveRegistration, register_live_capture
from pclenav_ros.navigation.verification import (
    MAX_RECORDING_S,
    CheckPoints,
    VerificationOutcome,
    VerificationRecording,
)
from pclenav_ros.registration.case import Case
from pclenav_ros.registration.result import RegistrationResult
from pclenav_ros.registration.verification import suggest_verification_stroke, verify_registration


class ProcedureState(StrEnum):
    LANDMARKS = "landmarks"
    TRACE = "trace"
    CHECK = "check"
    ACCEPT = "accept"
    NAVIGATE = "navigate"


class Procedure(CaptureEditor):
    """Adds the solution, its verification and its acceptance to the captures.

    While `is_solved` is false, the caller must call `solve_registration`, or solve elsewhere and call `on_solved`.
    """

    def __init__(self, case: Case, config: ProcedureConfig, save_event: Callable[[Event], None]) -> None:
        super().__init__(case.landmarks, save_event)
        self.case = case
        self.config = config
        self.check_points = CheckPoints(case, config)
        self.suggested_stroke_mm = suggest_verification_stroke(case.face)  # in the image frame
        self.recording: VerificationRecording | None = None  # of a verification in progress
        self.verification: VerificationOutcome | None = None  # the last one of the current captures
        self.verification_request: PclenavError | None = None  # why the accepted registration should be verified
        self._solution: LiveRegistration | None = None  # lags behind `captures` during a stroke
        self._solved_revision = 0
        self._verified_solution: LiveRegistration | None = None  # with the bounds that the verification has widened
        self._is_accepted = False

    @property
    def solution(self) -> LiveRegistration | None:
        """The latest fit, unless the captures were edited since."""
        is_current = self._solved_revision >= self.edited_revision
        return self._verified_solution or (self._solution if is_current else None)

    @property
    def is_solved(self) -> bool:
        return self._solved_revision == self.revision

    @property
    def valid_registration(self) -> RegistrationResult | None:
        """The registration of all current captures, if it meets the acceptance criteria."""
        solution = self.solution
        return solution.registration if solution and self.is_solved and solution.registration.accepted else None

    @property
    def accepted_registration(self) -> RegistrationResult | None:
        """The valid registration, once the user has verified and accepted it."""
        return self._verified_solution.registration if self._is_accepted and self._verified_solution else None

    @property
    def state(self) -> ProcedureState:
        if self._verified_solution:
            return ProcedureState.NAVIGATE if self._is_accepted else ProcedureState.ACCEPT
        if self.is_tracing:
            return ProcedureState.TRACE
        if self.missing_landmarks:
            return ProcedureState.LANDMARKS
        return ProcedureState.CHECK if self.valid_registration else ProcedureState.TRACE

    def on_tip(self, position_mm: Array, stamp_s: float) -> None:
        """Add the selected tool's tip to the trace or to the verification, if one is in progress."""
        self.add_trace_point(position_mm)
        if self.recording and abs(stamp_s - self.recording.start_s) > MAX_RECORDING_S:
            self.recording = None
            self.last_error = PclenavError(
                ErrorCode.CHECK_INSUFFICIENT,
                f"The verification was not ended within {MAX_RECORDING_S:g} s, so it is discarded; repeat it.",
            )
        elif self.recording:
            self.recording.add_tip(position_mm)

    def solve_registration(self) -> None:
        """Register the current captures in the calling thread, unless that is done already."""
        if not self.is_solved:
            self.on_solved(self.revision, register_live_capture(self.case, self.captures.to_capture(), self.config))

    def on_solved(self, revision: int, solution: LiveRegistration) -> None:
        """Store the solution of the captures at `revision`, unless they were edited since."""
        if revision < self.edited_revision:
            return
        self._solution = solution
        self._solved_revision = revision
        if self.is_solved and not self.is_tracing and len(self.captures.landmarks) >= MIN_LANDMARKS:
            summary = _summarize_registration(solution.registration)
            self.save_event({"event": "fit", **summary, "in_air": solution.off_surface_count})

    def start_verification(self, now_s: float) -> None:
        """Begin to record the tip, and discard any recording in progress."""
        self._require_fit()
        self.recording = VerificationRecording(now_s)
        self.last_error = None

    def finish_verification(self, now_s: float) -> VerificationOutcome:
        """Test the recorded points against the fit. A failure withdraws the acceptance; too few points do not."""
        recording = self.recording
        if recording is None:
            raise PclenavError(ErrorCode.WRONG_STEP, "No verification is in progress; call start_check.")
        self.recording = None
        result = verify_registration(self.case, self._require_fit().registration, recording.points_mm, self.config)
        if result.error and result.error.code is ErrorCode.CHECK_INSUFFICIENT:
            self.last_error = result.error
            raise result.error
        assert result.verification
        statistics = result.verification.displacement_mm, result.verification.residual_mm
        outcome = VerificationOutcome(now_s, result.error, *statistics, recording.points_mm)
        return self._apply_outcome(outcome, "touches" if recording.touches_mm else "stroke", result)

    def check_point(self, name: str, position_mm: Array, now_s: float) -> VerificationOutcome:
        """Compare the tip with a named point. A failure withdraws the acceptance.

        One point cannot exclude a rotation, so a pass counts as a verification only with `single_point_check`.
        """
        name = self.check_points.resolve_name(name or self.check_points.default_name)
        registration = self._require_fit().registration
        assert registration.image_from_patient is not None
        comparison = self.check_points.compare_tip(name, transform_points(registration.image_from_patient, position_mm))
        outcome = VerificationOutcome(now_s, *comparison, position_mm[None])
        if outcome.error or self.config.single_point_check:
            return self._apply_outcome(outcome, name, self.valid_registration or registration)
        self.save_event({"event": "spot_check", "name": name, "miss_mm": outcome.error_mm})
        return outcome

    def request_verification(self, reason: str) -> None:
        """Ask the surgeon to verify the accepted registration, which stays in use meanwhile."""
        if self._is_accepted and not self.verification_request:
            self.verification_request = PclenavError(ErrorCode.CHECK_NEEDED, reason)
            self.save_event({"event": "check_request", "reason": reason})

    def accept_registration(self) -> RegistrationResult:
        self._require_fit()
        if not self._verified_solution:
            steps = "call check" if self.config.single_point_check else "call start_check, draw it, and call stop_check"
            raise PclenavError(ErrorCode.WRONG_STEP, f"No verification has passed; {steps}.")
        self.save_event({"event": "accept", **_summarize_registration(self._verified_solution.registration)})
        self._is_accepted = True
        return self._verified_solution.registration

    def replace_case(self, case: Case, case_sha256: str) -> None:
        """Continue with an edited plan on the same anatomy. A verified registration is kept, with new bounds."""
        if not case.has_same_anatomy(self.case):
            raise PclenavError(
                ErrorCode.WRONG_STEP,
                "That case has another skin or other landmarks, so it needs a new registration; use load_case.",
            )
        check_points = CheckPoints(case, self.config)
        verified = self._verified_solution and _evaluate_bounds(self._verified_solution, case)
        bounds_mm = verified.registration.error_bound_mm if verified else {}
        for name, bound_mm in bounds_mm.items():
            if not bound_mm <= self.config.max_bound_mm:
                raise PclenavError(
                    ErrorCode.BOUND_TOO_LARGE,
                    f"The error bound at {name!r} would be {bound_mm:.1f} mm (max_bound_mm is "
                    f"{self.config.max_bound_mm:g}); remove that target, or trace more before this update.",
                )
        self.save_event({"event": "case", "case_sha256": case_sha256, "error_bound_mm": bounds_mm})
        self.case = case
        self.check_points = check_points
        if verified and self._solution:
            self._verified_solution = verified
            self._solution = _evaluate_bounds(self._solution, case)
        elif self.revision:
            self.recording = None
            self.revision += 1
            self.edited_revision = self.revision

    def _on_captures_changing(self) -> None:
        self._withdraw_acceptance()
        self.recording = None
        self.verification = None

    def _apply_outcome(
        self, outcome: VerificationOutcome, name: str, result: RegistrationResult
    ) -> VerificationOutcome:
        if outcome.error:
            self._withdraw_acceptance()  # first, so that a failure to save cannot leave the registration on /tf
            self.verification = outcome
        self.last_error = outcome.error
        self.save_event(outcome.to_event(name, result))
        if outcome.error:
            raise outcome.error
        self.verification = outcome
        self.verification_request = None
        self._verified_solution = replace(self._require_fit(), registration=result)
        return outcome

    def _withdraw_acceptance(self) -> None:
        self._verified_solution = None
        self._is_accepted = False
        self.verification_request = None

    def _require_fit(self) -> LiveRegistration:
        """Return the valid fit of the current captures, without any widening, or raise why there is none."""
        if self.is_tracing:
            raise PclenavError(ErrorCode.WRONG_STEP, "A stroke is in progress; end it first.")
        if not self.is_solved:
            raise PclenavError(ErrorCode.WRONG_STEP, "The registration is still being solved; try again in a moment.")
        if self._solution is None:
            raise PclenavError(ErrorCode.WRONG_STEP, "Nothing is captured; touch the landmarks first.")
        if error := self._solution.registration.error:
            raise error
        return self._solution


def _evaluate_bounds(solution: LiveRegistration, case: Case) -> LiveRegistration:
    """Return `solution` with its error bounds at the targets of `case`."""
    registration = solution.registration
    assert registration.uncertainty
    bounds_mm = dict(
        zip(case.targets, registration.uncertainty.bound_mm(stack_points(case.targets)).tolist(), strict=True)
    )
    return replace(solution, registration=replace(registration, error_bound_mm=bounds_mm))


def _summarize_registration(registration: RegistrationResult) -> Event:
    transform = registration.image_from_patient
    return {
        "image_from_patient": None if transform is None else transform.tolist(),
        "error_bound_mm": registration.error_bound_mm,
        "landmark_residual_mm": registration.landmark_residual_mm,
        "reason": str(registration.error or ""),
    }
