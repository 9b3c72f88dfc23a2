"""The check on moving tissue: the gap oscillates, and the frames of each cycle are averaged into levels of gap.

Each cycle advances a few micrometers beyond the position of the sharpest frames so far. The probe therefore approaches
only while the images become sharper, and ends in light contact, which calibrates the gap. Every second cycle is made
at a dithered orientation, as every second frame of a check on still tissue is.
"""

import math
from collections import defaultdict
from dataclasses import dataclass
from itertools import chain

import numpy as np

from pclenav_ros.control.check import CheckResult, FalloffProfile, fit_frames
from pclenav_ros.control.check_frame import CheckFrame
from pclenav_ros.control.rig_response import RigResponse
from pclenav_ros.control.tissue_plane import TissuePlane
from pclenav_ros.geometry.transforms import Array
from pclenav_ros.robot.probe_geometry import ProbeMount
from pclenav_ros.tilt.estimate import TiltEstimate

CYCLE_S = 1.3
# One cycle retracts quickly and approaches slowly, so that a viewer's automatic contrast does not saturate in contact.
_CYCLE_FRACTIONS = (0.0, 0.15, 0.25, 0.8, 1.0)
_RETRACTION_FRACTIONS = (0.0, 1.0, 1.0, 0.0, 0.0)
_NEAR_GAP_RANGE_UM = (-13.0, -5.0)
_NEAR_GAP_STEP_UM = 4.0  # after a fit in which the nearest level still responded to the gap
_MAX_UNPLANNED_INDENTATION_UM = 16.0
_WITHDRAWAL_S = 0.3
_FAR_GAP = 0.7  # depths of focus
_CYCLES_PER_FIT = 4
_LEVEL_COUNT = 5
_MAX_LATERAL_ERROR = 0.04  # radii of the field
# The frames' gaps are estimates. Their errors do not show in a fit's residuals, and make its gain uncertain.
_GAP_ERROR_STDDEV_UM = 2.0  # at the edge of the field
_RELATIVE_TILT_STDDEV = 0.3


@dataclass(frozen=True, eq=False)
class DitherFrame:
    fov_image: Array
    time_s: float
    pose: Array
    tip_um: float  # along the axis, as the tracker has it

    def compute_gap_um(self, times_s: Array, surfaces_um: Array) -> float:
        """`surfaces_um` locate the tissue at `times_s`."""
        return float(np.interp(self.time_s, times_s, surfaces_um)) - self.tip_um


@dataclass(frozen=True, eq=False)
class DitherRequest:
    cycles: list[list[tuple[Array, Array]]]  # of each frame: its image, and its tilt offsets and gap
    response: RigResponse


class DitherCheck:
    def __init__(self, mount: ProbeMount, response: RigResponse, dither_deg: Array, start_s: float) -> None:
        self._mount = mount
        self._response = response
        self._dither_deg = dither_deg
        self._near_gap_um = _NEAR_GAP_RANGE_UM[1]
        self._cycles: defaultdict[int, list[DitherFrame]] = defaultdict(list)
        self._withdrawal_end_s = -math.inf
        self.start_s = start_s

    def compute_dither(self, time_s: float) -> Array:
        """Return the tilt in degrees, relative to the best estimate, and the gap in micrometers to have at `time_s`."""
        cycle_index, fraction = divmod((time_s - self.start_s) / CYCLE_S, 1)
        is_withdrawing = time_s < self._withdrawal_end_s
        retraction = 1.0 if is_withdrawing else np.interp(fraction, _CYCLE_FRACTIONS, _RETRACTION_FRACTIONS)
        gap_um = self._near_gap_um + retraction * (_FAR_GAP * self._response.depth_of_focus_um - self._near_gap_um)
        return np.append(self._dither_deg * (cycle_index % 2), gap_um)

    def add_frame(self, frame: DitherFrame, lateral_error_um: float) -> None:
        cycle_index = int((frame.time_s - self.start_s) / CYCLE_S)
        if cycle_index > 0 and lateral_error_um <= _MAX_LATERAL_ERROR * self._response.radius_um:
            self._cycles[cycle_index].append(frame)
        self._cycles.pop(cycle_index - _CYCLES_PER_FIT - 1, None)

    def on_gap(self, gap_um: float, now_s: float) -> None:
        """Retract at once from an unplanned indentation, since contact hides how fast the tissue approaches."""
        if gap_um < self._near_gap_um - _MAX_UNPLANNED_INDENTATION_UM:
            self._withdrawal_end_s = now_s + _WITHDRAWAL_S

    def on_result(self, result: CheckResult) -> None:
        if math.isnan(result.observation[2]) and math.isfinite(result.stddev[0]):
            self._near_gap_um = max(self._near_gap_um - _NEAR_GAP_STEP_UM, _NEAR_GAP_RANGE_UM[0])

    def make_request(self, pose: Array, times_s: Array, surfaces_um: Array) -> DitherRequest | None:
        """Return the newest cycles with tilts relative to `pose`. `surfaces_um` locate the tissue at `times_s`."""
        plane = TissuePlane.from_observation(self._mount, pose, np.zeros(3))

        def compute_offset(frame: DitherFrame) -> Array:
            return np.append(plane.predict_observation(frame.pose)[:2], frame.compute_gap_um(times_s, surfaces_um))

        cycles = [frames for frames in self._cycles.values() if len(frames) >= _LEVEL_COUNT][-_CYCLES_PER_FIT:]
        posed_cycles = [[(frame.fov_image, compute_offset(frame)) for frame in frames] for frames in cycles]
        return DitherRequest(posed_cycles, self._response) if len(cycles) > 1 else None


def evaluate_dither_check(request: DitherRequest) -> CheckResult:
    """Return the tilt, with an infinite standard deviation if it is unknown. The gap is 0, or NaN without contact."""
    frames = _average_levels(request.cycles)
    fit = fit_frames(frames, request.response)
    profile = FalloffProfile(fit, frames)
    mean_tilt_deg = math.hypot(*(fit.tilt_deg + np.mean([frame.offset[:2] for frame in frames], 0)))
    gap_error_deg = math.degrees(_GAP_ERROR_STDDEV_UM / request.response.radius_um)
    stddev_deg = math.hypot(fit.tilt_stddev_deg, gap_error_deg, _RELATIVE_TILT_STDDEV * mean_tilt_deg)
    observation = np.append(fit.tilt_deg, 0.0 if profile.has_contact else math.nan)
    return CheckResult(observation, np.full(3, stddev_deg if profile.responds_to_gap else math.inf), 0.0)


def _average_levels(cycles: list[list[tuple[Array, Array]]]) -> list[CheckFrame]:
    """Return one frame for each level of each cycle, ordered so that neighbors differ in either the gap or the tilt."""
    levels_by_cycle = []
    for cycle in cycles:
        images, offsets = map(np.array, zip(*cycle, strict=True))
        levels = np.array_split(np.argsort(-offsets[:, 2]), _LEVEL_COUNT)
        levels_by_cycle.append([(images[level].mean(0), offsets[level].mean(0)) for level in levels])
    rows = [row[::-1] if index % 2 else row for index, row in enumerate(zip(*levels_by_cycle, strict=True))]
    frames: list[CheckFrame] = []
    for image, offset in chain(*rows):
        frames.append(CheckFrame(TiltEstimate(fov_image=image), offset, frames[-1] if frames else None))
    return frames
