"""Detect duplicate video frames, as from a frozen video or a doubled frame rate."""

import math
from collections import deque
from collections.abc import Iterable, Iterator
from itertools import chain, repeat

import cv2
import numpy as np

from pclenav_ros.errors import ErrorCode, PclenavError
from pclenav_ros.geometry.transforms import Array

# In lossy video, a duplicate's mean absolute difference from the previous frame is under both of these.
_MAX_DUPLICATE_GRAY_LEVELS = 2.0
_MAX_DUPLICATE_RATIO = 0.5  # relative to the differences of the neighboring frames


def is_same_image(image_a: Array | None, image_b: Array | None) -> bool:
    """Return whether both images exist and are identical. Live images always differ by their noise."""
    return image_a is not None and image_b is not None and np.array_equal(image_a, image_b)


def make_frozen_video_error() -> PclenavError:
    return PclenavError(ErrorCode.FRAMES_FROZEN, "Consecutive frames are identical. Check that the video is live.")


def drop_duplicate_frames(frames: Iterable[Array], lossy: bool) -> Iterator[tuple[int, Array]]:
    """Yield the index and the pixels of each frame that differs from the previous one."""
    return (
        (index, frame) for index, frame in enumerate(replace_duplicates_with_none(frames, lossy)) if frame is not None
    )


def replace_duplicates_with_none(frames: Iterable[Array], lossy: bool) -> Iterator[Array | None]:
    """Yield each frame, or None if it repeats the previous one, with two frames of delay.

    A `lossy` codec changes a duplicate slightly, but far less than the distinct frames on both sides of it differ.
    """
    differences: deque[float] = deque([math.inf] * 2, maxlen=5)  # centered on the frame at `index`
    pending_frames: deque[Array] = deque()
    previous = np.empty(0)
    for index, frame in enumerate(chain(frames, repeat(None, 2)), -2):
        if frame is None or frame.shape != previous.shape or frame.dtype != previous.dtype:
            differences.append(math.inf)
        else:
            differences.append(cv2.norm(frame, previous, cv2.NORM_L1) / frame.size)
        if frame is not None:
            pending_frames.append(frame)
            previous = frame
        if index >= 0:
            candidate = pending_frames.popleft()
            neighbor_difference = min(max(differences[0], differences[1]), max(differences[3], differences[4]))
            threshold = min(_MAX_DUPLICATE_GRAY_LEVELS, _MAX_DUPLICATE_RATIO * neighbor_difference) if lossy else 0
            yield candidate if differences[2] > threshold else None
