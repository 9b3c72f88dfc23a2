"""Transform tracker samples into the frame of the patient's reference marker. Lengths are millimeters."""

import math
from collections import deque
from collections.abc import Iterable

from pclenav_ros.errors import ErrorCode, PclenavError
from pclenav_ros.geometry.pose_buffer import PoseBuffer
from pclenav_ros.geometry.transforms import Array, invert_transform
from pclenav_ros.geometry.units import MS_PER_S
from pclenav_ros.tracking.config import POINTER, PROBE, REFERENCE, TIP, SampleValidationConfig
from pclenav_ros.tracking.sample_validation import TIME_JUMP_S, TRACKING_TIMEOUT_S, SampleValidator, TrackerSample

PAIRING_TOLERANCE_S = 0.025  # between a sample and the nearest sample of another tool

_CAMERA_FRAME_TOLERANCE_S = 0.002  # between the tools of one camera frame, if the driver stamps each on arrival
_MAX_INTERPOLATION_SPAN_S = 0.11
_BUFFER_CAPACITY = 512


class ReferenceSynchronizer:
    """Validates each sample and pairs it by stamp with the reference's pose, so that the head may move."""

    def __init__(self, config: SampleValidationConfig, use_reference: bool, more_tools: Iterable[str] = ()) -> None:
        self._use_reference = use_reference
        self.validators = {
            tool: SampleValidator(tool, config) for tool in (POINTER, TIP, REFERENCE, PROBE, *more_tools)
        }
        self._reference_buffer = PoseBuffer(_BUFFER_CAPACITY)  # holds reference_from_tracker
        self._pending_samples: deque[TrackerSample] = deque(maxlen=_BUFFER_CAPACITY)
        self._output_stamps_s: dict[str, float] = {}  # the last of each tool

    def on_sample(self, sample: TrackerSample, now_s: float) -> list[TrackerSample]:
        """Add a sample of any tool, and return the samples that can now be given in the reference's frame."""
        validator = self.validators[sample.tool]
        previous = validator.latest_sample
        valid_sample = validator.validate_sample(sample, now_s)
        if valid_sample is None:
            return []
        if previous and valid_sample.stamp_s <= previous.stamp_s - TIME_JUMP_S:
            self._discard_after(valid_sample.stamp_s + TIME_JUMP_S)
        if sample.tool == REFERENCE:
            self._reference_buffer.add_pose(valid_sample.stamp_s, invert_transform(sample.pose), sample.frame_id)
        else:
            self._pending_samples.append(valid_sample)
        return self._transform_pending_samples()

    def check_tool_tracked(self, tool: str, now_s: float) -> None:
        """Raise the cause unless the current pose of `tool` is known in the reference's frame."""
        self.validators[tool].check_visibility(now_s)
        sample = self.validators[tool].latest_sample
        if sample is None or not self.needs_reference(sample):
            return
        self.validators[REFERENCE].check_visibility(now_s)
        reference = self.validators[REFERENCE].latest_sample
        if reference and reference.frame_id != sample.frame_id:
            raise PclenavError(
                ErrorCode.WRONG_FRAME,
                f"The {tool} has frame_id {sample.frame_id!r} and the reference {reference.frame_id!r}; "
                "publish both in one frame.",
            )
        if abs(now_s - self._output_stamps_s.get(tool, -math.inf)) > TRACKING_TIMEOUT_S:
            raise PclenavError(
                ErrorCode.TOOL_LOST,
                f"No {tool} sample of the last {TRACKING_TIMEOUT_S} s has a reference sample within "
                f"{PAIRING_TOLERANCE_S * MS_PER_S:.0f} ms; keep both in view, and stamp both on one clock.",
            )

    def needs_reference(self, sample: TrackerSample | None) -> bool:
        return self._use_reference and not (sample and sample.in_reference_frame)

    def _discard_after(self, stamp_s: float) -> None:
        self._reference_buffer.discard_after(stamp_s)
        earlier_samples = (sample for sample in self._pending_samples if sample.stamp_s < stamp_s)
        self._pending_samples = deque(earlier_samples, _BUFFER_CAPACITY)

    def _transform_pending_samples(self) -> list[TrackerSample]:
        outputs = []
        while self._pending_samples and not self._is_reference_pending(self._pending_samples[0]):
            sample = self._pending_samples.popleft()
            pose = self._transform_to_reference(sample) if self.needs_reference(sample) else sample.pose
            if pose is not None:
                outputs.append(TrackerSample(sample.tool, pose, "", sample.stamp_ns, in_reference_frame=True))
                self._output_stamps_s[sample.tool] = sample.stamp_s
        return outputs

    def _is_reference_pending(self, sample: TrackerSample) -> bool:
        """Return whether the reference sample of the same camera frame may still arrive.

        A reference sample that is nearer to the tool's previous sample belongs to the previous camera frame. Using it
        would make the result depend on the order of arrival.
        """
        reference_s = self._reference_buffer.latest_stamp_s
        lead_s = sample.stamp_s - reference_s
        is_previous_frame = abs(self._output_stamps_s.get(sample.tool, -math.inf) - reference_s) < lead_s
        return self.needs_reference(sample) and (lead_s > _CAMERA_FRAME_TOLERANCE_S or is_previous_frame)

    def _transform_to_reference(self, sample: TrackerSample) -> Array | None:
        """Use the reference's pose of the same camera frame, or else an interpolated one, or else the nearest."""
        buffer = self._reference_buffer
        reference_from_tracker = buffer.find_nearest_pose(sample.stamp_s, _CAMERA_FRAME_TOLERANCE_S, sample.frame_id)
        if reference_from_tracker is None:
            nearest = buffer.find_nearest_pose(sample.stamp_s, PAIRING_TOLERANCE_S, sample.frame_id)
            if nearest is None:
                return None
            interpolated = buffer.interpolate_pose(sample.stamp_s, _MAX_INTERPOLATION_SPAN_S, sample.frame_id)
            reference_from_tracker = nearest if interpolated is None else interpolated
        return reference_from_tracker @ sample.pose
