"""The filter on an ideal blur, with a probe that follows the tissue late and oscillates."""

import numpy as np
import pytest

from pclenav_ros.control.following.defocus_filter import DefocusFilter
from pclenav_ros.control.following.site_observer import SiteObservation

DEPTH_OF_FOCUS_UM = 40
KNEE_UM = 5
TIMES_S = np.arange(200) / 12


def compute_breathing_um(time_s):
    return 100 * np.sin(time_s) ** 4


def run_filter(rng, slope, coupling, near_gap_um):
    """Return the filter, and each frame's true and estimated gap."""
    surfaces_um = compute_breathing_um(TIMES_S) + 4 * np.sin(9 * TIMES_S)
    tips_um = compute_breathing_um(TIMES_S - 0.05) - near_gap_um - 20 * (1 + np.cos(4.8 * TIMES_S))
    blurs = slope * np.maximum(surfaces_um - tips_um, KNEE_UM) / DEPTH_OF_FOCUS_UM + rng.normal(0, 0.01, len(TIMES_S))
    laterals_um = np.outer(compute_breathing_um(TIMES_S), coupling) + rng.normal(0, 0.2, (len(TIMES_S), 2))
    defocus_filter = DefocusFilter(DEPTH_OF_FOCUS_UM)
    for time_s, tip_um, lateral_um, blur in zip(TIMES_S, tips_um, laterals_um, blurs - blurs[0], strict=True):
        defocus_filter.update_state(time_s, tip_um, lateral_um, 0.0, SiteObservation(np.zeros(2), blur, 0.01), True)
    return defocus_filter, surfaces_um - tips_um, defocus_filter.compute_surface_history()[1] - tips_um


@pytest.mark.parametrize("slope", [0.2, 0.45, 0.9])
def test_defocus_filter_finds_slope_and_contact_and_tracks_indentation(rng, slope):
    defocus_filter, gaps_um, estimates_um = run_filter(rng, slope, (0.12, -0.16), near_gap_um=-12)
    assert defocus_filter.has_found_contact
    assert defocus_filter.slope == pytest.approx(slope, rel=0.2)
    errors_um = (estimates_um - gaps_um)[100:]
    assert np.abs(errors_um[gaps_um[100:] > KNEE_UM]).mean() < 3
    assert np.abs(errors_um[gaps_um[100:] < 0]).mean() < 4


def test_defocus_filter_without_contact_underestimates_the_gap(rng):
    defocus_filter, gaps_um, estimates_um = run_filter(rng, 0.45, (0.12, -0.16), near_gap_um=35)
    assert not defocus_filter.has_found_contact
    assert np.all(estimates_um[20:] < gaps_um[20:])
