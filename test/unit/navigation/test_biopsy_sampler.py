from dataclasses import replace

import numpy as np
import pytest
from helpers import assert_raises_code
from screens import NAME_REGION, make_screen

from pclenav_ros.errors import ErrorCode, PclenavError
from pclenav_ros.geometry.transforms import make_transform
from pclenav_ros.geometry.uncertainty import PoseUncertainty
from pclenav_ros.navigation.biopsy import BiopsyLocalizer
from pclenav_ros.navigation.biopsy_sampler import BiopsySampler, RegistrationStatus, VideoFrame
from pclenav_ros.tilt.estimate import TiltEstimate
from pclenav_ros.tracking.config import SampleValidationConfig, TrackerNoiseConfig
from pclenav_ros.tracking.frame_conflicts import FrameUpdate
from pclenav_ros.tracking.pivot_calibration import TipCalibration
from pclenav_ros.tracking.transform_tree import TransformEdge

NAVIGATING = RegistrationStatus(
    "p", "patient", "image", False, np.eye(4), PoseUncertainty(np.zeros(3), 1e-6 * np.eye(6))
)
NOW_S = 100.0


def add_video_frame(sampler, image, stamp_s):
    sampler.on_video_frame(VideoFrame(round(stamp_s * 1e9), "", image.tobytes(), lambda: image), stamp_s)


def add_transforms(sampler, first_sequence_number=1, frames=("image", "marker")):
    """Publish `frames` at 50 Hz up to NOW_S."""
    for index in range(12):
        stamp_s = NOW_S - 0.02 * (11 - index)
        stamp_ns = round(stamp_s * 1e9)
        poses = {"image": np.eye(4), "marker": make_transform(None, [10, 20, 30])}
        edges = {frame: TransformEdge("patient", poses[frame], stamp_ns) for frame in frames}
        updates = [FrameUpdate(frame, "patient", stamp_ns, None, first_sequence_number + index) for frame in frames]
        sampler.on_tf(edges, updates, stamp_s, stamp_s)


@pytest.fixture
def sampler():
    localizer = BiopsyLocalizer(TipCalibration(tip_mm=(0, 0, 90), stddev_mm=0.3), TrackerNoiseConfig())
    sampler = BiopsySampler(localizer, SampleValidationConfig(trust_frozen=True), "marker", NAVIGATING)
    add_transforms(sampler)
    add_video_frame(sampler, make_screen(), NOW_S - 0.05)
    return sampler


def test_take_biopsy_selects_newest_frame_with_tilt(sampler):
    sampler.on_tilt(round((NOW_S - 0.05) * 1e9), TiltEstimate(np.array([1.0, 2.0, 3.0])))
    add_video_frame(sampler, make_screen(255), NOW_S)
    sample = sampler.take_biopsy(NOW_S, NOW_S)
    assert sample.video_frame.stamp_ns / 1e9 == pytest.approx(NOW_S - 0.05)
    assert sample.tilt.gap_um == 3.0
    assert np.allclose(sample.position.position_mm, [10, 20, 120])


@pytest.mark.parametrize("field_value", [255, 0])
def test_take_biopsy_without_tissue_omits_name(sampler, field_value):
    add_video_frame(sampler, make_screen(field_value), NOW_S)
    image = sampler.take_biopsy(NOW_S, NOW_S).image
    assert not image[NAME_REGION].any()
    assert image[230, 190] == field_value


def test_take_biopsy_before_resume_raises_wrong_step(sampler):
    sampler.on_registration(RegistrationStatus("q", "patient", is_resumable=True))
    with assert_raises_code(ErrorCode.WRONG_STEP, "resume"):
        sampler.take_biopsy(NOW_S, NOW_S)


def test_take_biopsy_after_new_procedure_ignores_earlier_poses(sampler):
    sampler.on_registration(replace(NAVIGATING, procedure="q"))
    add_transforms(sampler, 100, ["image"])
    assert sampler.take_biopsy(NOW_S, NOW_S).position.code is ErrorCode.TOOL_LOST


def test_take_biopsy_with_second_marker_publisher_has_no_position(sampler):
    add_transforms(sampler, frames=["marker"])
    assert "'marker' has a second publisher" in sampler.take_biopsy(NOW_S, NOW_S).position.message


def test_take_biopsy_with_conflict_in_navigation_node_has_no_position(sampler):
    sampler.on_registration(replace(NAVIGATING, error=PclenavError(ErrorCode.WRONG_FRAME, "")))
    assert sampler.take_biopsy(NOW_S, NOW_S).position.code is ErrorCode.WRONG_FRAME
