"""Trace guidance: the region whose stroke would most reduce the largest error bound."""

from dataclasses import dataclass, replace

import numpy as np

from pclenav_ros.anatomy.face import FaceModel
from pclenav_ros.geometry.polylines import compute_arc_lengths, subsample_points
from pclenav_ros.geometry.transforms import Array
from pclenav_ros.geometry.uncertainty import PoseUncertainty, compute_distance_jacobian
from pclenav_ros.registration.error_model import SurfaceSamples, compute_pose_uncertainty
from pclenav_ros.registration.icp import PoseEvidence
from pclenav_ros.registration.least_squares import LeastSquaresSolution
from pclenav_ros.registration.plane_grid import get_plane_grid
from pclenav_ros.registration.systematic_errors import estimate_systematic_errors

GUIDANCE_POINT_COUNT = 50


@dataclass(frozen=True)
class Guidance:
    region: str
    points: Array  # (GUIDANCE_POINT_COUNT, 3) on the skin, in image coordinates and in tracing order
    expected_bound_mm: float  # the largest at any target, after these points are traced


def suggest_next_region(face: FaceModel, targets: Array, evidence: PoseEvidence) -> Guidance | None:
    """Return the best region for the (N, 3) `targets`, or None if the mesh covers no region."""
    strokes = {region: subsample_points(stroke, GUIDANCE_POINT_COUNT) for region, stroke in face.regions.items()}
    if not strokes:
        return None
    # The stroke's residuals are unknown. They affect only the odds of sag and drift, so all are set to zero.
    evidence = replace(evidence, system=replace(evidence.system, residuals=0 * evidence.system.residuals))
    predictions = {region: _add_stroke(face, evidence, points) for region, points in strokes.items()}
    uncertainties = {
        region: compute_pose_uncertainty(evidence.center, solution.covariance, evidence.variances, evidence.skin_error)
        for region, (_, solution) in predictions.items()
    }
    region = min(uncertainties, key=lambda name: uncertainties[name].bound_mm(targets).max())
    _, systematic_covariance = estimate_systematic_errors(face, *predictions[region])
    expected = PoseUncertainty(evidence.center, uncertainties[region].covariance + systematic_covariance)
    return Guidance(region, strokes[region], float(expected.bound_mm(targets).max()))


def _add_stroke(face: FaceModel, evidence: PoseEvidence, points: Array) -> tuple[SurfaceSamples, LeastSquaresSolution]:
    """Return all samples and the solution after a stroke along `points`."""
    normals = get_plane_grid(face.skin).find_closest_points(points).normals
    stroke = SurfaceSamples(points, normals, compute_arc_lengths(points))
    jacobian = compute_distance_jacobian(points - evidence.center, normals)
    zeros = np.zeros(len(points))
    return evidence.samples.append_stroke(stroke), evidence.solve_with_stroke(stroke, jacobian, zeros, zeros, zeros[:0])
