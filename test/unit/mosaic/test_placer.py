import numpy as np
import pytest
from mosaic_scenes import Bundle, compute_max_error_px, make_path, make_raster

from pclenav_ros.errors import ErrorCode
from pclenav_ros.mosaic.placer import FramePlacer


def place_path(placer, bundle, path_px, **options):
    return [placer.place_frame(bundle.render_field(position_px, **options)) for position_px in path_px]


def get_positions_px(placements):
    return np.array([placement.position_px for placement in placements])


@pytest.mark.parametrize("step_px", [7.3, 23.3, 70.7])
def test_placer_on_raster_is_accurate_to_fraction_of_pixel(step_px):
    path_px = make_raster(step_px=step_px)
    positions_px = get_positions_px(place_path(FramePlacer(), Bundle(), path_px))
    assert np.array_equal(positions_px[0], [0, 0])
    assert compute_max_error_px(positions_px, path_px) < 0.8


def test_placer_with_oscillating_probe_and_focus_neither_drifts_nor_grows():
    placer = FramePlacer()
    bundle = Bundle()
    phases = np.arange(300) / 4
    path_px = np.c_[60 * np.sin(phases), 20 * np.sin(0.7 * phases)]
    placements = [
        placer.place_frame(bundle.render_field(position_px, blur_px=2 + 1.9 * np.cos(0.3 * phase)))
        for position_px, phase in zip(path_px, phases, strict=True)
    ]
    assert compute_max_error_px(get_positions_px(placements), path_px) < 1
    assert len(placer.map.keyframes) < 20


def test_placer_with_fixed_pattern_stronger_than_tissue_follows_tissue():
    path_px = make_path([(0, 0), (400, 60)])
    placements = place_path(FramePlacer(), Bundle(pattern_stddev=0.45), path_px, blur_px=2)
    assert compute_max_error_px(get_positions_px(placements), path_px) < 2


def test_placer_on_unrelated_frames_places_none(rng):
    placer = FramePlacer()
    bundle = Bundle()
    place_path(placer, bundle, make_path([(0, 0), (300, 0)]))
    grid_px = [(x, y) for x in range(-630, 640, 210) for y in range(-630, 640, 210)]
    placements = place_path(placer, bundle, rng.permutation(grid_px), tissue_seed=1)
    assert [placement.position_px for placement in placements] == [None] * len(grid_px)
    assert {placement.error.code for placement in placements} == {ErrorCode.NO_OVERLAP}


def test_placer_after_lost_frames_resumes_on_known_tissue():
    placer = FramePlacer()
    bundle = Bundle()
    place_path(placer, bundle, make_path([(0, 0), (400, 0)]))
    assert all(placement.error for placement in place_path(placer, bundle, [(0, 0)] * 6, blur_px=60))
    placement = place_path(placer, bundle, [(330.5, 20)] * 4)[-1]
    assert placement.segment == 0
    assert placement.position_px == pytest.approx([330.5, 20], abs=0.5)


def test_placer_after_jump_starts_segment_and_joins_it_at_overlap():
    placer = FramePlacer()
    bundle = Bundle()
    place_path(placer, bundle, make_path([(0, 0), (300, 0)]))
    path_px = make_path([(300, 300), (250, 20)])
    placements = place_path(placer, bundle, path_px)
    assert placements[0].error.code is ErrorCode.NO_OVERLAP
    assert placements[1].segment == 1
    placements += place_path(placer, bundle, make_path([(250, 20), (250, -100), (0, -100)]))
    placement = place_path(placer, bundle, [(0, -100)])[0]
    assert placement.segment == 0
    assert placement.position_px == pytest.approx([0, -100], abs=1)


def test_placer_with_prior_finds_distant_keyframe_at_once():
    placer = FramePlacer()
    bundle = Bundle()
    for position_px in [*make_path([(-600, 0), (600, 0)]), np.array([-500.0, 30])]:
        placement = placer.place_frame(bundle.render_field(position_px), position_px + 1000)
    assert placement.position_px == pytest.approx([100, 30], abs=0.5)


@pytest.mark.parametrize("wrong_step_px", [(0, 0), (-23.3, 0), (np.nan, np.nan)])
def test_placer_with_wrong_prior_gives_image_position(wrong_step_px):
    placer = FramePlacer()
    bundle = Bundle()
    path_px = make_path([(0, 0), (300, 0)])
    placements = [
        placer.place_frame(bundle.render_field(position_px), index * np.array(wrong_step_px))
        for index, position_px in enumerate(path_px)
    ]
    assert compute_max_error_px(get_positions_px(placements), path_px) < 0.8


def test_placer_at_capacity_forgets_oldest_keyframes_and_keeps_tracking():
    placer = FramePlacer(max_keyframes=4)
    path_px = make_raster()
    assert compute_max_error_px(get_positions_px(place_path(placer, Bundle(), path_px)), path_px) < 0.8
    assert len(placer.map.keyframes) == 4


def test_placer_on_empty_frames_after_strong_tissue_places_none():
    placer = FramePlacer()
    bundle = Bundle(pattern_stddev=0.01)
    place_path(placer, bundle, make_path([(0, 0), (400, 0)]))
    placements = place_path(placer, bundle, make_path([(400, 0), (600, 0)]), blur_px=60)
    assert [placement.segment for placement in placements].count(0) == 0
