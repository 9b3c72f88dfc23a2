"""Loop closure and global alignment of the keyframes. Lengths are in pixels of the texture."""

import math
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph
from scipy.sparse.linalg import spsolve

from pclenav_ros.geometry.transforms import Array
from pclenav_ros.mosaic.keyframes import Keyframe, KeyframeMap
from pclenav_ros.mosaic.matching import MAX_SHIFT_PX, Match, Texture, match_textures, refine_match
from pclenav_ros.mosaic.placer import FramePlacer
from pclenav_ros.mosaic.segments import Edge
from pclenav_ros.mosaic.texture import TEXTURE_SIDE

_MAX_LOOP_DISTANCE_PX = 0.72 * TEXTURE_SIDE
_SECTOR_COUNT = 6  # a keyframe is matched to its nearest earlier neighbor in each direction
_MIN_LOOP_CORRELATION = 0.6
_DRIFT_STDDEV_PX = 3.0
_JOIN_RADIUS_PX = 1.5 * TEXTURE_SIDE
_JOIN_CANDIDATE_COUNT = 4
_REWEIGHTING_COUNT = 5
_OUTLIER_SCALE = 4.0  # in standard deviations of a match; tissue deforms, which its covariance leaves out
_TEXTURE_CACHE_SIZE = 128


def align_keyframes(placer: FramePlacer) -> dict[int, tuple[int, Array]]:
    """Return the connected component and the position of every frame that has been a keyframe, by its index."""
    placer.keep_last_frame()
    _join_remaining_segments(placer)
    edges = {edge[:2]: edge for edge in [*placer.edges, *_match_neighbors(placer.map)]}
    indices = {keyframe.frame_index for keyframe in placer.map.keyframes}.union(*edges)
    return solve_pose_graph(sorted(indices), list(edges.values()))


def solve_pose_graph(frame_indices: Sequence[int], edges: Sequence[Edge]) -> dict[int, tuple[int, Array]]:
    """Fit positions to the edges' shifts by sparse, iteratively reweighted least squares with a Cauchy loss.

    The first frame of each connected component is at (0, 0).
    """
    node_count = len(frame_indices)
    if not edges:
        return {index: (node, np.zeros(2)) for node, index in enumerate(frame_indices)}
    nodes = np.searchsorted(frame_indices, [edge[:2] for edge in edges])
    rows = np.arange(len(edges)).repeat(2)
    incidence = sparse.csr_array((np.tile([-1.0, 1.0], len(edges)), (rows, nodes.ravel())), (len(edges), node_count))
    components = csgraph.connected_components(incidence.T @ incidence, directed=False)[1]
    is_anchor = np.isin(np.arange(node_count), np.unique(components, return_index=True)[1])
    anchor_term = sparse.diags(is_anchor.repeat(2).astype(float))
    design = sparse.kron(incidence, np.eye(2), "csr")
    shifts_px = np.array([edge.match.shift_px for edge in edges])
    informations = np.linalg.inv([edge.match.covariance for edge in edges])
    weights = np.ones(len(edges))
    for _ in range(_REWEIGHTING_COUNT):
        blocks = (informations * weights[:, None, None], np.arange(len(edges)), np.arange(len(edges) + 1))
        weighted = design.T @ sparse.bsr_array(blocks)
        positions_px = spsolve((weighted @ design + anchor_term).tocsc(), weighted @ shifts_px.ravel()).reshape(-1, 2)
        residuals_px = incidence @ positions_px - shifts_px
        weights = 1 / (1 + np.einsum("ni,nij,nj->n", residuals_px, informations, residuals_px) / _OUTLIER_SCALE**2)
    return dict(zip(frame_indices, zip(components.tolist(), positions_px, strict=True), strict=True))


def _join_remaining_segments(placer: FramePlacer) -> None:
    """Search more widely than there was time for during placement, and with the final fixed pattern."""
    keyframes = placer.map.keyframes
    sizes = Counter(keyframe.segment for keyframe in keyframes)
    for keyframe in keyframes:
        if keyframe.segment != sizes.most_common(1)[0][0]:
            others = placer.map.find_nearest(keyframe.position_px, _JOIN_RADIUS_PX, keyframe.segment, is_other=True)
            if placer.joiner.join_segments(keyframe, others[: 2 * _JOIN_CANDIDATE_COUNT : 2]):
                sizes = Counter(keyframe.segment for keyframe in keyframes)


def _match_neighbors(keyframe_map: KeyframeMap) -> Iterator[Edge]:
    get_texture = lru_cache(_TEXTURE_CACHE_SIZE)(keyframe_map.make_texture)
    for keyframe in keyframe_map.keyframes:
        neighbors = keyframe_map.find_nearest(keyframe.position_px, _MAX_LOOP_DISTANCE_PX, keyframe.segment)
        for neighbor in _select_earlier_neighbors(keyframe, neighbors):
            expected_px = keyframe.position_px - neighbor.position_px
            if match := _match_near_shift(get_texture(neighbor), get_texture(keyframe), expected_px):
                yield Edge(neighbor.frame_index, keyframe.frame_index, match)


def _select_earlier_neighbors(keyframe: Keyframe, neighbors: Iterable[Keyframe]) -> Iterable[Keyframe]:
    by_sector: dict[int, Keyframe] = {}
    for neighbor in neighbors:
        if neighbor.frame_index < keyframe.frame_index:
            x_px, y_px = neighbor.position_px - keyframe.position_px
            by_sector.setdefault(round(math.atan2(y_px, x_px) / math.tau * _SECTOR_COUNT) % _SECTOR_COUNT, neighbor)
    return by_sector.values()


def _match_near_shift(reference: Texture, texture: Texture, expected_px: Array) -> Match | None:
    """Refine the expected shift, which needs little overlap. If the drift is too large for that, search."""
    match = refine_match(reference, texture, expected_px, _MIN_LOOP_CORRELATION)
    if match or math.hypot(*expected_px) > MAX_SHIFT_PX:
        return match
    match = match_textures(reference, texture, expected_px, _DRIFT_STDDEV_PX)
    is_near = match is not None and math.dist(match.shift_px, expected_px) < 4 * _DRIFT_STDDEV_PX
    return match if match and is_near and (match.is_conclusive or match.correlation >= _MIN_LOOP_CORRELATION) else None
