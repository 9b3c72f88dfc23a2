"""Place each frame of a video in a mosaic as it arrives, by registering it to a keyframe."""

import math
from collections import deque
from dataclasses import dataclass

import cv2
import numpy as np

from pclenav_ros.errors import ErrorCode, PclenavError
from pclenav_ros.geometry.transforms import Array
from pclenav_ros.microscopy.field_content import check_focus
from pclenav_ros.microscopy.field_of_view import make_fov_image
from pclenav_ros.mosaic.keyframes import MAX_KEYFRAMES, Keyframe, KeyframeMap
from pclenav_ros.mosaic.matching import MAX_SHIFT_PX, Match, Texture, match_textures
from pclenav_ros.mosaic.segments import Edge, SegmentJoiner
from pclenav_ros.mosaic.texture import TEXTURE_SIDE, extract_detail

# Lengths are in pixels of the texture.
_KEYFRAME_SPACING_PX = 0.18 * TEXTURE_SIDE
_MAX_KEYFRAMES_AT_SITE = 3
_SHARPER_CONTRAST_RATIO = 1.25  # a frame with this much more contrast than its keyframe becomes one
_STEP_STDDEV_PX = 0.04 * TEXTURE_SIDE  # of the predicted position, beside the part that grows with the step
_MAX_SEARCH_RADIUS_PX = 2.5 * TEXTURE_SIDE
_MAX_EXTRAPOLATED_FRAMES = 5


@dataclass(frozen=True, eq=False)
class Placement:
    """Lengths are in pixels of the placed image. With an `error`, the frame has no position."""

    frame_index: int
    position_px: Array | None = None  # of the field's center over the tissue, toward the right and the bottom
    segment: int = -1  # changes when tracking restarts on unknown tissue, and when two segments are joined
    stddev_px: float = math.nan  # relative to the keyframe, along the least certain direction
    correlation: float = math.nan
    keyframe_index: int = -1  # of the frame that `keyframe_offset_px` is measured from
    keyframe_offset_px: Array | None = None
    error: PclenavError | None = None


@dataclass(eq=False)
class _Frame:
    index: int
    image: Array
    detail: Array
    texture: Texture
    prior_px: Array | None
    position_px: Array  # predicted, until the frame is matched
    stddev_px: float  # of the prediction
    reference: Keyframe | None = None  # its own keyframe, or else the one that `match` is with
    match: Match | None = None

    @property
    def contrast(self) -> float:
        return cv2.norm(self.detail) / TEXTURE_SIDE


class FramePlacer:
    """Tracks the field's position over the tissue. The first frame is at (0, 0). The result is deterministic.

    After frames that match nothing, tracking resumes at a known keyframe, or else in a new segment that starts at the
    predicted position. With `is_recording`, keyframes keep their images, and `edges` lists the matches between them.
    """

    def __init__(self, max_keyframes: int = MAX_KEYFRAMES, is_recording: bool = False) -> None:
        self.map = KeyframeMap(max_keyframes)
        self.edges: deque[Edge] = deque(maxlen=None if is_recording else 0)
        self.joiner = SegmentJoiner(self.map, self.edges.append)
        self._is_recording = is_recording
        self._frame_count = 0
        self._segment_count = 0
        self._placed: _Frame | None = None  # the latest frame with a position
        self._unplaced: _Frame | None = None  # the latest frame, if it has none
        self._velocity_px = np.zeros(2)  # for each frame

    def skip_frame(self, error: PclenavError) -> Placement:
        """Count a frame that the caller has rejected, so that the prediction allows for the time that it took."""
        self._frame_count += 1
        return Placement(self._frame_count - 1, error=error)

    def place_frame(self, fov_image: Array, prior_px: Array | None = None) -> Placement:
        """Place a square gray image that the round field fills, of the same side for every frame.

        `prior_px` is the position that the robot reports, in the image's pixels and axes and with any origin. It
        selects the keyframe and decides between ambiguous shifts, and never enters the position.
        """
        scale = len(fov_image) / TEXTURE_SIDE
        has_prior = prior_px is not None and np.isfinite(prior_px).all()
        frame = self._make_frame(fov_image, np.divide(prior_px, scale) if has_prior else None)
        try:
            self._locate_frame(frame)
        except PclenavError as error:
            self._unplaced = frame
            return Placement(frame.index, error=error.with_traceback(None))
        self._placed = frame
        self._unplaced = None
        assert frame.reference is not None
        return Placement(
            frame.index,
            scale * frame.position_px,
            frame.reference.segment,
            scale * math.sqrt(frame.match.covariance.trace()) if frame.match else 0.0,
            frame.match.correlation if frame.match else 1.0,
            frame.reference.frame_index,
            scale * (frame.position_px - frame.reference.position_px),
        )

    def keep_last_frame(self) -> None:
        """Make the latest placed frame a keyframe, so that a mosaic reaches the end of the path."""
        frame = self._placed
        if frame and frame.reference and math.dist(frame.position_px, frame.reference.position_px) > _STEP_STDDEV_PX:
            self._add_keyframe(frame, frame.reference.segment)

    def _make_frame(self, image: Array, prior_px: Array | None) -> _Frame:
        index = self._frame_count
        self._frame_count += 1
        position_px = np.zeros(2)
        stddev_px = _STEP_STDDEV_PX
        if previous := self._placed:
            frame_count = index - previous.index
            if prior_px is not None and previous.prior_px is not None:
                step_px = prior_px - previous.prior_px
                stddev_px += 0.3 * math.hypot(*step_px)  # the tissue sticks to the probe, and slips
            else:
                step_px = self._velocity_px * min(frame_count, _MAX_EXTRAPOLATED_FRAMES)
                stddev_px = stddev_px * frame_count + 0.5 * math.hypot(*step_px)
            position_px = previous.position_px + step_px
        detail = extract_detail(image)
        texture = Texture(self.map.pattern.remove_from(detail))
        return _Frame(index, image.copy(), detail, texture, prior_px, position_px, stddev_px)

    def _locate_frame(self, frame: _Frame) -> None:
        """Set the frame's position and reference, or raise NO_FOCUS or NO_OVERLAP."""
        previous = self._placed
        if previous and self._track_frame(frame, previous):
            self._velocity_px = (frame.position_px - previous.position_px) / (frame.index - previous.index)
        else:
            # Frames without tissue match each other by their fixed pattern, so they must not start a segment.
            check_focus(make_fov_image(frame.image))
            if previous is None:
                self._start_segment(frame)
                return
            self._restart_tracking(frame)
        self._update_keyframes(frame)

    def _track_frame(self, frame: _Frame, previous: _Frame) -> bool:
        """Try the nearest keyframe, then the previous frame, then two other keyframes."""
        assert previous.reference is not None
        radius_px = min(MAX_SHIFT_PX + 2 * frame.stddev_px, _MAX_SEARCH_RADIUS_PX)
        keyframes = self.map.find_nearest(frame.position_px, radius_px, previous.reference.segment)
        if keyframes and self._match_keyframe(frame, keyframes[0]):
            return True
        is_tried = bool(keyframes) and keyframes[0].frame_index == previous.index
        if not is_tried and self._match_frame(frame, previous):
            return True
        return any(self._match_keyframe(frame, keyframe) for keyframe in _select_candidates(keyframes[1:], frame.index))

    def _restart_tracking(self, frame: _Frame) -> None:
        if self._unplaced is None or not self._match_frame(frame, self._unplaced):
            raise PclenavError(
                ErrorCode.NO_OVERLAP,
                "The frame matches no earlier one: it is blurred, shows no texture, or has moved by more than "
                f"{MAX_SHIFT_PX / TEXTURE_SIDE:.0%} of the field. Move more slowly, with the probe in focus.",
            )
        assert frame.match is not None
        self._velocity_px = frame.match.shift_px / (frame.index - self._unplaced.index)

    def _match_keyframe(self, frame: _Frame, keyframe: Keyframe) -> bool:
        expected_px = frame.position_px - keyframe.position_px
        if match := match_textures(self.map.get_texture(keyframe), frame.texture, expected_px, frame.stddev_px):
            _attach_frame(frame, keyframe, match)
        return match is not None

    def _match_frame(self, frame: _Frame, earlier: _Frame) -> bool:
        """Match `frame` to an `earlier` one, which then becomes a keyframe: the first of a segment if unplaced."""
        expected_px = frame.position_px - earlier.position_px
        match = match_textures(earlier.texture, frame.texture, expected_px, frame.stddev_px)
        if match is None or (earlier.reference is None and not match.is_conclusive):
            return False
        if earlier.reference is None:
            self._start_segment(earlier)
        elif earlier.reference.frame_index != earlier.index:
            self._add_keyframe(earlier, earlier.reference.segment)
        assert earlier.reference is not None
        _attach_frame(frame, earlier.reference, match)
        return True

    def _start_segment(self, frame: _Frame) -> None:
        self._add_keyframe(frame, self._segment_count)
        self._segment_count += 1

    def _update_keyframes(self, frame: _Frame) -> None:
        reference = frame.reference
        assert reference is not None
        is_at_site = bool(self.map.find_nearest(frame.position_px, _KEYFRAME_SPACING_PX, reference.segment))
        if not is_at_site:
            # The reference and not the frame: a pattern with the keyframe's own tissue would bias small shifts.
            self.map.pattern.add_detail(reference.detail.astype(np.float32))
            self._add_keyframe(frame, reference.segment)
        elif frame.contrast > _SHARPER_CONTRAST_RATIO * reference.contrast:
            if math.dist(frame.position_px, reference.position_px) < _KEYFRAME_SPACING_PX / 3:
                self.map.remove_keyframe(reference)
            self._add_keyframe(frame, reference.segment)
        if self._segment_count > 1 and frame.reference is not reference:
            assert frame.reference is not None
            others = self.map.find_nearest(frame.position_px, TEXTURE_SIDE, reference.segment, is_other=True)
            self.joiner.join_segments(frame.reference, _select_candidates(others, frame.index))
            frame.position_px = frame.reference.position_px

    def _add_keyframe(self, frame: _Frame, segment: int) -> None:
        neighbors = self.map.find_nearest(frame.position_px, _KEYFRAME_SPACING_PX, segment)
        if len(neighbors) >= _MAX_KEYFRAMES_AT_SITE:
            self.map.remove_keyframe(min(neighbors, key=lambda keyframe: keyframe.frame_index))
        if frame.reference and frame.match:
            self.edges.append(Edge(frame.reference.frame_index, frame.index, frame.match))
        frame.reference = Keyframe(
            frame.index, segment, frame.position_px, frame.detail.astype(np.float16), frame.contrast
        )
        if self._is_recording:
            frame.reference.image = frame.image
        self.map.add_keyframe(frame.reference, frame.texture)


def _attach_frame(frame: _Frame, keyframe: Keyframe, match: Match) -> None:
    frame.reference = keyframe
    frame.match = match
    frame.position_px = keyframe.position_px + match.shift_px


def _select_candidates(keyframes: list[Keyframe], frame_index: int) -> list[Keyframe]:
    """Return the first keyframe and one of the others, in rotation, which bounds the time for one frame."""
    others = keyframes[1:]
    return [keyframes[0], others[frame_index % len(others)]] if others else keyframes
