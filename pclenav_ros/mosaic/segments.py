"""Join segments: groups of keyframes that were tracked apart, before and after a loss."""

import math
from collections import deque
from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np

from pclenav_ros.geometry.transforms import Array
from pclenav_ros.mosaic.keyframes import Keyframe, KeyframeMap
from pclenav_ros.mosaic.matching import Match, match_textures

_MAX_DISAGREEMENT_PX = 1.5
_MAX_PROPOSALS = 16


class Edge(NamedTuple):
    """The match of the frame `frame_index` to the frame `reference_index`."""

    reference_index: int
    frame_index: int
    match: Match


class _Proposal(NamedTuple):
    edge: Edge
    segments: tuple[int, int]
    correction_px: Array  # moves the frame's segment to the coordinates of the reference's


class SegmentJoiner:
    """Joins two segments at a conclusive match, or at two matches of different frames that agree."""

    def __init__(self, keyframe_map: KeyframeMap, on_edge: Callable[[Edge], None]) -> None:
        self._map = keyframe_map
        self._on_edge = on_edge
        self._proposals: deque[_Proposal] = deque(maxlen=_MAX_PROPOSALS)

    def join_segments(self, keyframe: Keyframe, candidates: Iterable[Keyframe]) -> bool:
        """Match `keyframe` to `candidates` of other segments, and return whether one has joined its segment."""
        for other in candidates:
            match = match_textures(self._map.get_texture(other), self._map.get_texture(keyframe), np.zeros(2), math.inf)
            if match is None:
                continue
            proposal = _Proposal(
                Edge(other.frame_index, keyframe.frame_index, match),
                (other.segment, keyframe.segment),
                other.position_px + match.shift_px - keyframe.position_px,
            )
            if match.is_conclusive or any(_is_confirmed(proposal, earlier) for earlier in self._proposals):
                self._on_edge(proposal.edge)
                self._map.join_segments(other, keyframe, match.shift_px)
                self._proposals.clear()
                return True
            self._proposals.append(proposal)
        return False


def _is_confirmed(proposal: _Proposal, earlier: _Proposal) -> bool:
    return (
        proposal.segments == earlier.segments
        and proposal.edge.frame_index != earlier.edge.frame_index
        and proposal.edge.reference_index != earlier.edge.reference_index
        and math.dist(proposal.correction_px, earlier.correction_px) < _MAX_DISAGREEMENT_PX
    )
