import numpy as np
import pytest
from helpers import assert_raises_code

from pclenav_ros.commissioning.frame_calibration import calibrate_single_frames
from pclenav_ros.commissioning.site_survey import AlignedSite, SiteSurvey
from pclenav_ros.control.rig_response import RigResponse
from pclenav_ros.control.tissue_plane import TissuePlane
from pclenav_ros.errors import ErrorCode
from pclenav_ros.sim.probe.closed_loop import MOUNT
from pclenav_ros.tilt.estimate import TiltEstimate

PLANE = TissuePlane.from_observation(MOUNT, np.eye(4), np.array([0, 0, 16]))
NEAR_OBSERVATIONS = 2 * [(1.5, 0, 16), (0, 1.5, 16), (-1.5, 0, 16), (0, -1.5, 16)]
STDDEV = np.array([0.3, 0.3, 3])


def calibrate_model(predict):
    """Calibrate on three sites a model that is given as a function of the true observation and the site's index."""

    def make_frames(observations, site_index):
        return [
            (PLANE.compute_pose(np.eye(4), observation), TiltEstimate(predict(observation, site_index), STDDEV))
            for observation in np.array(observations, float)
        ]

    site = AlignedSite(PLANE, np.eye(4), is_verified=True)
    surveys = [
        SiteSurvey(site, make_frames(NEAR_OBSERVATIONS, index), make_frames([(0, 0, 37)], index)) for index in range(3)
    ]
    return calibrate_single_frames(surveys, RigResponse())


def test_calibrate_single_frames_recovers_the_gains_and_the_offset():
    response = calibrate_model(lambda truth, _: truth * [0.5, 0.5, 2] + [0, 0, 7])
    assert response.tilt_gain == pytest.approx(0.5, rel=0.01)
    assert response.gap_gain == pytest.approx(2, rel=0.01)
    assert response.gap_offset_um == pytest.approx(7, abs=0.1)
    assert response.tilt_spread == 1


def test_calibrate_single_frames_with_a_bias_at_each_site_passes_with_wider_intervals():
    response = calibrate_model(lambda truth, site_index: truth + (site_index - 1) * np.array([2, 2, 20]))
    assert response.tilt_gain == pytest.approx(1, rel=0.01)
    assert response.tilt_spread == pytest.approx(2 / 0.3 / 1.645, rel=0.02)
    assert response.gap_spread > 3


@pytest.mark.parametrize("gap_factor", [np.nan, 0.0])
def test_calibrate_single_frames_without_a_usable_gap_passes_without_a_gap_gain(gap_factor):
    assert calibrate_model(lambda truth, _: truth * [1, 1, gap_factor]).gap_gain is None


@pytest.mark.hazard
@pytest.mark.parametrize(
    ("predict", "message"),
    [
        (lambda truth, rng: rng.normal(0, 3, 3), "tilt does not follow"),
        (lambda truth, rng: rng.normal(2, 0.01, 3), "tilt does not follow"),
        (lambda truth, rng: truth * [-1, -1, 1], "tilt does not follow"),
        (lambda truth, rng: truth * [1, -1, 1], "tilt does not follow"),
        (lambda truth, rng: truth * [1, 1, -1], "gap does not follow"),
    ],
    ids=["noise", "constant", "reversed", "one axis reversed", "gap reversed"],
)
def test_calibrate_single_frames_with_a_model_that_ignores_the_moves_fails(rng, predict, message):
    with assert_raises_code(ErrorCode.COMMISSIONING_FAILED, message):
        calibrate_model(lambda truth, _: predict(truth, rng))
