"""What the follower has learned about one site of moving tissue, as a scan needs it."""

from collections import deque
from dataclasses import dataclass

from pclenav_ros.control.following.defocus_filter import MotionPrior
from pclenav_ros.control.following.dither_check import DitherFrame
from pclenav_ros.geometry.transforms import Array

STAGE_LATENCY_S = 0.015  # from a setpoint to the stage's arrival
MIN_FRAME_PERIOD_S = 0.045  # a faster video is subsampled, since the frames' errors are correlated
_CHECK_FRAME_COUNT = 100
_RESTING_FRAME_COUNT = 12
_SWEEP_GAPS = (0.2, 1.0)  # depths of focus

type GapSample = tuple[Array, float]  # a pcle/field image, and its gap in micrometers


@dataclass(frozen=True, eq=False)
class SiteMotion:
    amplitude_um: float  # peak to peak
    prior: MotionPrior
    times_s: Array
    offsets_um: Array  # of the surface from its mean position, away from the probe
    sweep: list[GapSample]  # at several gaps, clear of the tissue
    resting_samples: list[GapSample]  # the newest that are clear of the tissue


class SiteSamples:
    """Collects the images of a SiteMotion."""

    def __init__(self, depth_of_focus_um: float) -> None:
        self._min_gap_um, self._max_gap_um = (gap * depth_of_focus_um for gap in _SWEEP_GAPS)
        self._check_frames: deque[DitherFrame] = deque(maxlen=_CHECK_FRAME_COUNT)
        self.sweep: list[GapSample] = []
        self._resting_samples: deque[GapSample] = deque(maxlen=_RESTING_FRAME_COUNT)

    @property
    def has_resting_samples(self) -> bool:
        return len(self._resting_samples) == _RESTING_FRAME_COUNT

    def add_check_frame(self, frame: DitherFrame) -> None:
        self._check_frames.append(frame)
        self._resting_samples.clear()

    def end_check(self, times_s: Array, surfaces_um: Array) -> None:
        """Assign the gaps, which are calibrated only now."""
        samples = [(frame.fov_image, frame.compute_gap_um(times_s, surfaces_um)) for frame in self._check_frames]
        self.sweep = [sample for sample in samples if self._min_gap_um < sample[1] < self._max_gap_um]
        self._check_frames.clear()

    def add_resting_frame(self, fov_image: Array, gap_um: float) -> None:
        self._resting_samples.append((fov_image, gap_um))

    def get_resting_samples(self) -> list[GapSample]:
        """Return those that are clear of the tissue, or else the sweep."""
        return [sample for sample in self._resting_samples if sample[1] > self._min_gap_um] or self.sweep
