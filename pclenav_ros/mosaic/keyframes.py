"""The frames that later frames are registered to, indexed by position. Lengths are in pixels of the texture."""

from dataclasses import dataclass

import numpy as np

from pclenav_ros.geometry.transforms import Array
from pclenav_ros.mosaic.matching import Texture
from pclenav_ros.mosaic.texture import FixedPattern

MAX_KEYFRAMES = 8192  # 150 MB; a raster scan has about 8 for each square of the field's diameter
_TEXTURE_CACHE_SIZE = 8


@dataclass(eq=False)
class Keyframe:
    frame_index: int
    segment: int  # positions are comparable within one segment only
    position_px: Array
    detail: Array  # float16, with the fixed pattern
    contrast: float  # RMS of the detail, which falls with defocus
    image: Array | None = None  # as given to the placer, if it keeps images


class KeyframeMap:
    """Holds the newest `capacity` keyframes, and the fixed pattern that their textures are corrected with."""

    def __init__(self, capacity: int = MAX_KEYFRAMES) -> None:
        self.pattern = FixedPattern()
        self.keyframes: list[Keyframe] = []
        self.capacity = capacity
        self._positions_px = np.empty(0, complex)  # x + iy of each keyframe
        self._segments = np.empty(0, int)
        self._textures: dict[Keyframe, Texture] = {}

    def add_keyframe(self, keyframe: Keyframe, texture: Texture) -> None:
        if len(self.keyframes) >= self.capacity:
            self.remove_keyframe(self.keyframes[0])
        self.keyframes.append(keyframe)
        self._positions_px = np.concatenate([self._positions_px, [complex(*keyframe.position_px)]])
        self._segments = np.concatenate([self._segments, [keyframe.segment]])
        self._cache_texture(keyframe, texture)

    def remove_keyframe(self, keyframe: Keyframe) -> None:
        index = self.keyframes.index(keyframe)
        del self.keyframes[index]
        self._positions_px = np.delete(self._positions_px, index)
        self._segments = np.delete(self._segments, index)

    def get_texture(self, keyframe: Keyframe) -> Texture:
        texture = self._textures.pop(keyframe, None) or self.make_texture(keyframe)
        self._cache_texture(keyframe, texture)
        return texture

    def make_texture(self, keyframe: Keyframe) -> Texture:
        """Return the keyframe's texture with the current estimate of the fixed pattern removed."""
        return Texture(self.pattern.remove_from(keyframe.detail.astype(np.float32)))

    def find_nearest(
        self, position_px: Array, radius_px: float, segment: int, is_other: bool = False
    ) -> list[Keyframe]:
        """Return the keyframes of `segment`, or with `is_other` those of all others, in order of distance."""
        distances_px = np.abs(self._positions_px - complex(*position_px.tolist()))
        (indices,) = ((distances_px <= radius_px) & ((self._segments == segment) != is_other)).nonzero()
        return [self.keyframes[index] for index in indices[distances_px[indices].argsort(kind="stable")].tolist()]

    def join_segments(self, reference: Keyframe, keyframe: Keyframe, shift_px: Array) -> None:
        """Move the newer of the two keyframes' segments into the older, with `keyframe` `shift_px` from `reference`."""
        correction_px = reference.position_px + shift_px - keyframe.position_px
        if keyframe.segment < reference.segment:
            correction_px = -correction_px
        older_segment, newer_segment = sorted((reference.segment, keyframe.segment))
        for index in np.flatnonzero(self._segments == newer_segment):
            moved = self.keyframes[index]
            moved.segment = older_segment
            moved.position_px = moved.position_px + correction_px
            self._positions_px[index] = complex(*moved.position_px)
            self._segments[index] = older_segment

    def _cache_texture(self, keyframe: Keyframe, texture: Texture) -> None:
        self._textures[keyframe] = texture
        if len(self._textures) > _TEXTURE_CACHE_SIZE:
            del self._textures[next(iter(self._textures))]
