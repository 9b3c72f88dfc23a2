import numpy as np
import pytest
from control_loop import TYPICAL_FIELD

from pclenav_ros.control.check import fit_frames
from pclenav_ros.control.check_frame import CheckFrame
from pclenav_ros.control.rig_response import RigResponse
from pclenav_ros.microscopy.field_of_view import crop_field_of_view
from pclenav_ros.sim.probe.optics import TYPICAL_OPTICS, Microscope, Specimen
from pclenav_ros.sim.probe.tissue import generate_tissue
from pclenav_ros.tilt.estimate import TiltEstimate


def fit_levels(seed, tilt_deg, gaps_um):
    """Fit levels on tissue that is three times brighter at one edge of the field of view than at the other."""
    rng = np.random.default_rng(seed)
    microscope = Microscope(TYPICAL_OPTICS, rng)
    specimen = Specimen(generate_tissue(rng) * np.exp(np.linspace(0, 2.4, 448)), TYPICAL_OPTICS, rng)
    frames = []
    for gap_um in gaps_um:
        for dither_deg in (0.0, 1.0):
            offset = np.array([dither_deg, 0, gap_um - gaps_um[0]])
            image = microscope.render_image(specimen, np.tan(np.radians(tilt_deg + offset[:2])), gap_um)
            estimate = TiltEstimate(fov_image=crop_field_of_view(image, TYPICAL_FIELD))
            frames.append(CheckFrame(estimate, offset, frames[-1] if frames else None))
    return fit_frames(frames, RigResponse())


def test_fit_plane_on_unevenly_stained_tissue_finds_the_tilt_within_its_interval(rng):
    tilts_deg = rng.normal(0, 1.5, (12, 2))
    fits = [fit_levels(seed, tilt_deg, (24, 16, 8, 0)) for seed, tilt_deg in enumerate(tilts_deg)]
    errors_deg = np.linalg.norm([fit.tilt_deg for fit in fits] - tilts_deg, axis=1)
    assert errors_deg.mean() < 0.3
    assert np.mean(errors_deg < 2.45 * np.array([fit.tilt_stddev_deg for fit in fits])) > 0.8


def test_fit_plane_gives_a_falloff_that_vanishes_in_contact():
    falloffs, _ = fit_levels(1, np.array([2.0, -1.0]), (24, 16, 8, 0)).interpolate_falloffs(np.array([0, -25]))
    assert falloffs[0] > 0.5
    assert falloffs[1] == pytest.approx(0, abs=0.15)


def test_fit_plane_with_one_level_reports_an_unknown_tilt():
    assert fit_levels(1, np.array([1.0, 0.0]), (25,)).tilt_stddev_deg > 0.8
