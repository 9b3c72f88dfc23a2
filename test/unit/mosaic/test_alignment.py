import numpy as np
import pytest
from mosaic_scenes import Bundle, make_raster

from pclenav_ros.mosaic.alignment import align_keyframes, solve_pose_graph
from pclenav_ros.mosaic.matching import Match
from pclenav_ros.mosaic.placer import FramePlacer
from pclenav_ros.mosaic.segments import Edge


def make_edge(reference_index, frame_index, shift_px, stddev_px=0.1):
    return Edge(reference_index, frame_index, Match(np.array(shift_px, float), stddev_px**2 * np.eye(2), 0.9))


def test_pose_graph_distributes_loop_error_and_separates_components():
    edges = [make_edge(0, 2, (10, 0)), make_edge(2, 4, (10, 0)), make_edge(0, 4, (20.3, 0)), make_edge(7, 9, (0, 5))]
    nodes = solve_pose_graph([0, 2, 4, 7, 9, 11], edges)
    assert [component for component, _ in nodes.values()] == [0, 0, 0, 1, 1, 2]
    assert nodes[2][1] == pytest.approx([10.1, 0])
    assert nodes[4][1] == pytest.approx([20.2, 0])
    assert nodes[9][1] == pytest.approx([0, 5])


def test_pose_graph_with_false_match_ignores_it():
    edges = [make_edge(index, index + step, (10 * step, 0)) for step in (1, 2) for index in range(8 - step)]
    nodes = solve_pose_graph(range(8), [*edges, make_edge(1, 6, (50, 9))])
    assert np.array([position for _, position in nodes.values()]) == pytest.approx(
        np.c_[10 * np.arange(8), np.zeros(8)], abs=0.1
    )


def test_alignment_with_wrong_link_in_chain_corrects_it_by_loop_closure():
    placer = FramePlacer(is_recording=True)
    bundle = Bundle()
    path_px = make_raster()
    for position_px in path_px:
        placer.place_frame(bundle.render_field(position_px))
    edge = placer.edges[8]
    placer.edges[8] = make_edge(*edge[:2], edge.match.shift_px + 2)
    for keyframe in placer.map.keyframes[9:]:
        keyframe.position_px = keyframe.position_px + 2
    for index, (_, position_px) in align_keyframes(placer).items():
        assert 2 * position_px == pytest.approx(path_px[index] - path_px[0], abs=0.8)
