"""Run the procedure on tracker samples, and compute each tool's navigated tip. Lengths are millimeters."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from pclenav_ros.anatomy.landmarks import stack_points
from pclenav_ros.errors import ErrorCode, PclenavError
from pclenav_ros.geometry.transforms import Array, transform_points
from pclenav_ros.navigation.captures import Event
from pclenav_ros.navigation.config import NavigationConfig
from pclenav_ros.navigation.procedure import Procedure, ProcedureState
from pclenav_ros.navigation.proximity import ProximityMonitor, StructureDistance, TrajectoryDeviation
from pclenav_ros.navigation.skin_monitor import SkinMonitor
from pclenav_ros.navigation.target_study import TargetStudy
from pclenav_ros.navigation.tools import ToolSet
from pclenav_ros.registration.case import Case
from pclenav_ros.timestamps import MAX_CLOCK_SKEW_S
from pclenav_ros.tracking.config import POINTER, PROBE, REFERENCE, TIP, get_navigated_tool
from pclenav_ros.tracking.dwell_detector import DwellDetector, TipSample
from pclenav_ros.tracking.sample_validation import TRACKING_TIMEOUT_S, TrackerSample
from pclenav_ros.tracking.synchronizer import ReferenceSynchronizer

DWELL_RADIUS_MM = 12.0  # around the two ends of the suggested verification stroke


@dataclass(frozen=True)
class NavigatedTip:
    tool: str
    stamp_ns: int
    position_mm: Array  # in the image frame
    direction: Array | None  # of the shaft toward the tip, in the image frame
    bound_mm: float  # 95 % error bound
    target_distances_mm: Array
    structures: list[StructureDistance]
    trajectories: list[TrajectoryDeviation]
    patient_from_marker: Array


class Navigator:
    """Receives the samples. `navigation.commands` applies commands to it, and `navigation.status` describes it."""

    def __init__(
        self, case: Case, config: NavigationConfig, save_event: Callable[[Event], None] = lambda _: None
    ) -> None:
        self.config = config
        self.procedure = Procedure(case, config, save_event)
        self.tools = ToolSet(config)
        self.study = TargetStudy(self.procedure)
        self.recoverable_session = ""  # describes an earlier run's captures; while set, only resume and reset work
        self.frame_conflict: PclenavError | None = None  # while set, no tip is captured or navigated
        self.stamps_ns = dict.fromkeys(self.tools.calibrations, 0)  # of each tool's last processed sample
        self.latest_tips: dict[str, NavigatedTip] = {}  # by tool
        self.dwell_detector = DwellDetector()  # of the selected tool
        self.dwell_command = ""  # that a dwell has asked for; the caller executes it, so that it is journaled
        self._synchronizer = ReferenceSynchronizer(config, config.use_reference, config.tools)
        self._suspected_opening_mm: Array | None = None
        self._build_monitors(case)

    @property
    def stamp_ns(self) -> int:
        """The stamp of the selected tool's last processed sample."""
        return self.stamps_ns[self.tools.selected]

    @property
    def needs_calibration(self) -> bool:
        """Whether the selected tool's marker is tracked, and its tip is unknown."""
        tool = self.tools.selected
        has_marker_pose = self._synchronizer.validators[tool].latest_sample is not None
        return self.tools.calibrations[tool] is None and self._get_input(tool) == tool and has_marker_pose

    def replace_case(self, case: Case, case_sha256: str) -> None:
        """Continue with an edited plan on the same anatomy, like `Procedure.replace_case`."""
        self.procedure.replace_case(case, case_sha256)
        openings_mm = self._skin_monitor.openings_mm
        self._build_monitors(case)
        self._skin_monitor.openings_mm = openings_mm

    def on_sample(self, sample: TrackerSample, now_s: float) -> list[NavigatedTip | TrackerSample]:
        """Return the navigated tips, and the probe's poses in the patient's frame, that `sample` makes available."""
        outputs = (self.process_sample(synchronized, now_s) for synchronized in self.synchronize_sample(sample, now_s))
        return [output for output in outputs if output is not None]

    def synchronize_sample(self, sample: TrackerSample, now_s: float) -> list[TrackerSample]:
        """Run the first stage of `on_sample`. A replay inserts the recorded commands between the two stages."""
        validator = self._synchronizer.validators[self.tools.selected]
        previous = validator.latest_sample
        synchronized_samples = self._synchronizer.on_sample(sample, now_s)
        if validator.latest_sample and validator.latest_sample is not previous:
            self.tools.add_pivot_pose(validator.latest_sample.pose)  # so the reference need not be in view
        return synchronized_samples

    def process_sample(self, sample: TrackerSample, now_s: float) -> NavigatedTip | TrackerSample | None:
        """Run the second stage of `on_sample`, on a sample in the patient's frame."""
        if sample.tool == PROBE:
            return sample
        tool = get_navigated_tool(sample.tool)
        if sample.tool != self._get_input(tool):
            return None
        self.stamps_ns[tool] = sample.stamp_ns
        is_selected = tool == self.tools.selected
        calibration = self.tools.calibrations[tool]
        if (
            self.frame_conflict
            or (is_selected and self.tools.is_calibrating)
            or not (calibration or sample.tool == TIP)
        ):
            return None
        position_mm = transform_points(sample.pose, np.array(calibration.tip_mm) if calibration else np.zeros(3))
        if is_selected:
            self._update_procedure(TipSample(position_mm, sample.stamp_s, sample.pose if calibration else None))
        is_current = -MAX_CLOCK_SKEW_S <= now_s - sample.stamp_s <= TRACKING_TIMEOUT_S
        if not (is_current and self.procedure.accepted_registration):
            return None
        self.latest_tips[tool] = self._compute_navigated_tip(tool, sample, position_mm)
        return self.latest_tips[tool]

    def list_current_tips(self, now_s: float) -> list[NavigatedTip]:
        """Return the newest tip of each tool that is being navigated."""
        if self.frame_conflict or not self.procedure.accepted_registration:
            self.latest_tips.clear()
        return [tip for tip in self.latest_tips.values() if abs(now_s - tip.stamp_ns / 1e9) <= TRACKING_TIMEOUT_S]

    def monitor_skin(self, now_s: float) -> None:
        """Request a verification if a tip lies under intact skin. Call it about 20 times a second."""
        procedure = self.procedure
        if self._suspected_opening_mm is not None and not procedure.verification_request:
            if procedure.accepted_registration:  # the verification has passed, so the skin is open there
                self._skin_monitor.openings_mm.append(self._suspected_opening_mm)
            self._suspected_opening_mm = None
        for tip in self.list_current_tips(now_s):
            passage = self._skin_monitor.detect_passage(tip.tool, tip.position_mm, tip.bound_mm, tip.stamp_ns / 1e9)
            if passage and not procedure.verification_request:
                self._suspected_opening_mm, depth_mm = passage
                procedure.request_verification(
                    f"The tip of {tip.tool!r} is {depth_mm:.1f} mm under intact skin (error bound {tip.bound_mm:.1f} "
                    "mm), so the reference marker may have moved; verify the accuracy."
                )

    def check_tracking(self, now_s: float) -> None:
        """Raise the cause unless the current position of the selected tool's tip is known."""
        if self.frame_conflict:
            raise self.frame_conflict
        if self.needs_calibration:
            raise PclenavError(
                ErrorCode.NOT_CALIBRATED,
                f"The tracker gives the {self.tools.selected}'s marker, but its tip is not calibrated; "
                "set tip_calibration, or call start_tip_calibration.",
            )
        self._synchronizer.check_tool_tracked(self._get_input(self.tools.selected), now_s)

    def get_tool_visibility(self, now_s: float) -> dict[str, tuple[bool, int]]:
        """Return for each configured marker whether it is visible, and its number of lost samples."""
        validators = self._synchronizer.validators
        selected_sample = validators[self._get_input(self.tools.selected)].latest_sample
        visibility = {}
        for tool in self.config.marker_names:
            if tool == REFERENCE and not self._synchronizer.needs_reference(selected_sample):
                continue
            validator = validators[self._get_input(tool)]
            try:
                validator.check_visibility(now_s)
                visibility[tool] = True, validator.lost_count
            except PclenavError:
                visibility[tool] = False, validator.lost_count
        return visibility

    def compute_bound_mm(self, tool: str, tip_in_patient_mm: Array, tip_in_image_mm: Array) -> float:
        """Return the 95 % error bound of a tool's tip under the accepted registration."""
        registration = self.procedure.accepted_registration
        assert registration
        assert registration.uncertainty
        calibration = self.tools.calibrations[tool]
        lever_arms_mm = [np.array(calibration.tip_mm) if calibration else np.zeros(3)]
        if self.config.use_reference:
            lever_arms_mm.append(tip_in_patient_mm)
        variance_mm2 = self.config.compute_point_variance_mm2(*lever_arms_mm)
        if calibration:
            variance_mm2 += calibration.stddev_mm**2
        return registration.uncertainty.compute_point_bound_mm(tip_in_image_mm, variance_mm2)

    def _build_monitors(self, case: Case) -> None:
        self._targets_mm = stack_points(case.targets)
        self._proximity_monitor = ProximityMonitor(case.structures, case.trajectories)
        self._skin_monitor = SkinMonitor(case.face, case.trajectories)

    def _get_input(self, tool: str) -> str:
        """Return TIP for a pointer without a calibration whose driver publishes the tip itself, or else `tool`."""
        if tool != POINTER or self.tools.calibrations[POINTER]:
            return tool
        validator = self._synchronizer.validators[TIP]
        return TIP if validator.latest_sample or validator.lost_count else POINTER

    def _update_procedure(self, tip: TipSample) -> None:
        procedure = self.procedure
        self.dwell_detector.add_sample(tip)
        procedure.on_tip(tip.position_mm, tip.stamp_s)
        if not self.config.hands_free or self.recoverable_session:
            return
        if procedure.state is ProcedureState.LANDMARKS:
            dwell_position_mm = self.dwell_detector.detect_dwell()
            if dwell_position_mm is not None:
                procedure.on_dwell(dwell_position_mm)
        elif (command := self._find_dwell_command(tip.position_mm)) and self.dwell_detector.detect_dwell() is not None:
            self.dwell_command = command

    def _find_dwell_command(self, position_mm: Array) -> str:
        """Return the command for a dwell at this position: a verification starts and ends at its stroke's ends."""
        procedure = self.procedure
        if procedure.recording:
            command = "" if procedure.recording.touches_mm else "stop_check"
        else:
            is_due = procedure.state is ProcedureState.CHECK or procedure.verification_request
            command = "start_check" if is_due and not self.config.single_point_check else ""
        registration = procedure.valid_registration if command else None
        if not (registration and registration.image_from_patient is not None and len(procedure.suggested_stroke_mm)):
            return ""
        end_mm = procedure.suggested_stroke_mm[-1 if procedure.recording else 0]
        is_near = math.dist(transform_points(registration.image_from_patient, position_mm), end_mm) <= DWELL_RADIUS_MM
        return command if is_near else ""

    def _compute_navigated_tip(self, tool: str, sample: TrackerSample, tip_in_patient_mm: Array) -> NavigatedTip:
        registration = self.procedure.accepted_registration
        image_from_patient = registration.image_from_patient if registration else None
        assert image_from_patient is not None
        position_mm = transform_points(image_from_patient, tip_in_patient_mm)
        calibration = self.tools.calibrations[tool]
        direction = None
        if calibration and calibration.direction:
            direction = image_from_patient[:3, :3] @ (sample.pose[:3, :3] @ calibration.direction)
        bound_mm = self.compute_bound_mm(tool, tip_in_patient_mm, position_mm)
        offsets_mm = self._targets_mm - position_mm
        return NavigatedTip(
            tool,
            sample.stamp_ns,
            position_mm,
            direction,
            bound_mm,
            np.sqrt((offsets_mm * offsets_mm).sum(1)),
            self._proximity_monitor.measure_structures(tool, position_mm, bound_mm),
            self._proximity_monitor.measure_trajectories(position_mm, direction),
            sample.pose,
        )
