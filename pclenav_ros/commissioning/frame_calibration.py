"""The single-frame model's gains and standard deviations on one rig, against the surveyed tissue planes."""

import math
from collections.abc import Sequence

import numpy as np

from pclenav_ros.commissioning.site_survey import SiteSurvey
from pclenav_ros.control.rig_response import RigResponse
from pclenav_ros.errors import ErrorCode, PclenavError
from pclenav_ros.geometry.transforms import Array
from pclenav_ros.tilt.estimate import TiltEstimate
from pclenav_ros.tilt.output_calibration import Z_90

_MIN_GAIN = 0.08
_MAX_GAIN = 8.0
_MAX_MISALIGNMENT_DEG = 40.0
_MAX_TILT_RESIDUAL_DEG = 1.5
_MAX_GAP_RESIDUAL = 0.3  # depths of focus
_MIN_VALID_FRACTION = 0.5
_REMEDY = "Train a model on this rig with `pclenav tilt adapt`."


def calibrate_single_frames(surveys: Sequence[SiteSurvey], response: RigResponse) -> RigResponse:
    """Return `response` with the model's gains. Raises COMMISSIONING_FAILED if the model does not follow the moves."""
    near_sites = [_SiteSamples(survey, survey.near_frames) for survey in surveys]
    valid_fraction = sum(len(site.truths) for site in near_sites) / sum(len(survey.near_frames) for survey in surveys)
    if valid_fraction < _MIN_VALID_FRACTION:
        raise PclenavError(
            ErrorCode.COMMISSIONING_FAILED,
            f"Only {valid_fraction:.0%} of the frames at the working gap are valid (minimum "
            f"{_MIN_VALID_FRACTION:.0%}). Use a sample with more stain and detail.",
        )
    near_sites = [site for site in near_sites if len(site.truths)]
    response = response.model_copy(update={"tilt_gain": _fit_tilt_gain(near_sites), "gap_gain": None})
    truths = np.vstack([site.truths for site in near_sites])
    estimates = np.vstack([site.estimates for site in near_sites])
    all_sites = [_SiteSamples(survey, survey.near_frames + survey.far_frames) for survey in surveys]
    if gap_gain := _fit_gap_gain([site for site in all_sites if len(site.truths)], response):
        gap_offset_um = float(np.mean(estimates[:, 2] - gap_gain * truths[:, 2]))
        response = response.model_copy(update={"gap_gain": gap_gain, "gap_offset_um": gap_offset_um})

    calibrated = np.array([response.calibrate_estimate(frame) for site in near_sites for frame in site.frames])
    normalized_errors = np.nan_to_num(np.abs(calibrated[:, 0] - truths) / calibrated[:, 1])
    # A few neighboring sites can show that the model's intervals are too narrow, but not that they are too wide.
    tilt_spread = max(1.0, float(np.quantile(normalized_errors[:, :2], 0.9)) / Z_90)
    gap_spread = max(1.0, float(np.quantile(normalized_errors[:, 2], 0.9)) / Z_90)
    return response.model_copy(update={"tilt_spread": tilt_spread, "gap_spread": gap_spread})


class _SiteSamples:
    """The valid frames of one site. The changes from the site's mean do not contain its bias."""

    def __init__(self, survey: SiteSurvey, posed_frames: Sequence[tuple[Array, TiltEstimate]]) -> None:
        valid = [(pose, frame) for pose, frame in posed_frames if frame.valid]
        self.frames = [frame for _, frame in valid]
        self.truths = np.array([survey.site.plane.predict_observation(pose) for pose, _ in valid]).reshape(-1, 3)
        self.estimates = np.array([frame.prediction for frame in self.frames]).reshape(-1, 3)


def _compute_changes(sites: Sequence[_SiteSamples]) -> tuple[Array, Array]:
    true_changes = np.vstack([site.truths - site.truths.mean(0) for site in sites])
    estimated_changes = np.vstack([site.estimates - site.estimates.mean(0) for site in sites])
    return true_changes, estimated_changes


def _fit_tilt_gain(sites: Sequence[_SiteSamples]) -> float:
    true_changes, estimated_changes = (changes[:, :2] @ [1, 1j] for changes in _compute_changes(sites))
    complex_gain = np.vdot(true_changes, estimated_changes) / max(np.vdot(true_changes, true_changes).real, 1e-9)
    gain = float(complex_gain.real)
    misalignment_deg = abs(float(np.angle(complex_gain, deg=True)))
    residual_deg = math.sqrt(np.mean(np.abs(estimated_changes - gain * true_changes) ** 2) / 2) / max(abs(gain), 1e-9)
    is_accurate = misalignment_deg <= _MAX_MISALIGNMENT_DEG and residual_deg <= _MAX_TILT_RESIDUAL_DEG
    if not (_MIN_GAIN <= gain <= _MAX_GAIN and is_accurate):
        raise PclenavError(
            ErrorCode.COMMISSIONING_FAILED,
            f"The estimated tilt does not follow the rotations: the gain is {gain:.2f} (limits {_MIN_GAIN:g} to "
            f"{_MAX_GAIN:g}), the misalignment {misalignment_deg:.0f} deg (maximum {_MAX_MISALIGNMENT_DEG:g}), and "
            f"the RMS residual {residual_deg:.1f} deg (maximum {_MAX_TILT_RESIDUAL_DEG:g}). {_REMEDY}",
        )
    return gain


def _fit_gap_gain(sites: Sequence[_SiteSamples], response: RigResponse) -> float | None:
    """Return None if the estimated gap follows the retractions too weakly to be used; checks then hold the gap."""
    true_changes, estimated_changes = (changes[:, 2] for changes in _compute_changes(sites))
    gain = float(true_changes @ estimated_changes / max(true_changes @ true_changes, 1e-9))
    residual_um = math.sqrt(np.mean((estimated_changes - gain * true_changes) ** 2)) / max(abs(gain), 1e-9)
    if not (_MIN_GAIN <= abs(gain) <= _MAX_GAIN and residual_um <= _MAX_GAP_RESIDUAL * response.depth_of_focus_um):
        return None
    if gain < 0:
        raise PclenavError(
            ErrorCode.COMMISSIONING_FAILED,
            f"The estimated gap does not follow the retractions: it falls, with a gain of {gain:.2f}. {_REMEDY}",
        )
    return gain
