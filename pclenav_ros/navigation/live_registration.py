"""Register a live capture, whose trace may include travel above the skin. Lengths are millimeters."""

from contextlib import suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
from scipy import ndimage

from pclenav_ros.anatomy.face import FaceModel
from pclenav_ros.errors import PclenavError
from pclenav_ros.geometry.transforms import Array, transform_points
from pclenav_ros.registration.capture import Capture
from pclenav_ros.registration.icp import run_coarse_icp
from pclenav_ros.registration.icp_problem import IcpProblem, downsample_trace
from pclenav_ros.registration.point_based import match_landmarks_by_name
from pclenav_ros.registration.result import AcceptanceCriteria, RegistrationResult

if TYPE_CHECKING:
    from pclenav_ros.registration.case import Case

MIN_TRAVEL_HEIGHT_MM = 5.0  # a run of points that rises this high is removed; ICP treats lower runs as outliers

_LIFT_OFF_HEIGHT_MM = 0.5
_MAX_INITIAL_DISTANCE_MM = 12.0  # of a point on the skin, under the landmark-only fit
_MAX_SIGNED_DISTANCE_MM = 30.0  # a point further away may lie beyond the mesh's border, where the sign is undefined
_MIN_ICP_POINTS = 10


@dataclass(frozen=True)
class LiveRegistration:
    registration: RegistrationResult
    trace: Array  # (N, 3) points that the fit used, in the patient's frame
    off_surface_count: int


def register_live_capture(case: "Case", capture: Capture, criteria: AcceptanceCriteria) -> LiveRegistration:
    """Remove the off-surface points from the trace, and register the rest."""
    from pclenav_ros.registration.pipeline import register  # imports torch, which only the worker process needs

    trace = capture.trace
    with suppress(PclenavError, np.linalg.LinAlgError):  # `register` reports the cause
        trace = trace[_find_surface_points(case.face, capture)]
    registration = register(case, Capture(capture.landmarks, trace), criteria, guidance=True)
    return LiveRegistration(registration, downsample_trace(trace), len(capture.trace) - len(trace))


def _find_surface_points(face: FaceModel, capture: Capture) -> Array:
    """Return a mask of the trace without travel. It includes points below the skin, which are evidence of an error."""
    pairs = match_landmarks_by_name(face.landmarks, capture)
    trace = capture.trace
    if not len(trace):
        return np.zeros(0, bool)
    image_from_patient = pairs.image_from_patient
    heights_mm = face.skin.find_closest_points(transform_points(image_from_patient, trace)).signed_distances
    is_on_surface = np.abs(heights_mm) < _MAX_INITIAL_DISTANCE_MM
    for threshold_mm in (MIN_TRAVEL_HEIGHT_MM, _LIFT_OFF_HEIGHT_MM):
        if is_on_surface.sum() < _MIN_ICP_POINTS:
            break
        problem = IcpProblem.from_points(face.skin, pairs.planned, pairs.measured, trace[is_on_surface])
        image_from_patient = run_coarse_icp(problem, image_from_patient)
        heights_mm = face.skin.find_closest_points(transform_points(image_from_patient, trace)).signed_distances
        is_on_surface = ~_find_travel_points(heights_mm, threshold_mm)
    return ~_find_travel_points(heights_mm, _LIFT_OFF_HEIGHT_MM)


def _find_travel_points(heights_mm: Array, threshold_mm: float) -> Array:
    """Return a mask of the runs of consecutive points above `threshold_mm` that reach MIN_TRAVEL_HEIGHT_MM."""
    heights_mm = np.where(heights_mm < -_MAX_SIGNED_DISTANCE_MM, -heights_mm, heights_mm)
    run_labels = ndimage.label(heights_mm > threshold_mm)[0]
    return np.isin(run_labels, run_labels[heights_mm > MIN_TRAVEL_HEIGHT_MM])
