"""The registration methods that the benchmark compares: pclenav, its ablations, Open3D and small_gicp."""

import importlib.util
from collections.abc import Callable
from functools import partial

import numpy as np
import open3d as o3d

from pclenav_ros.geometry.transforms import Array
from pclenav_ros.registration.capture import Capture
from pclenav_ros.registration.case import Case
from pclenav_ros.registration.icp import run_icp
from pclenav_ros.registration.icp_problem import IcpProblem
from pclenav_ros.registration.pipeline import register, run_coarse_stages
from pclenav_ros.registration.point_based import match_landmarks_by_name

type RegistrationMethod = Callable[[Capture], Array | None]  # returns image_from_patient

POINT_TO_POINT_NAME = "Open3D point-to-point"
POINT_TO_PLANE_NAME = "Open3D robust point-to-plane"
EARLY_STOP_NAME = "Open3D point-to-point, 5 iterations"
SMALL_GICP_NAME = "small_gicp point-to-plane"
PCLENAV_NAME = "pclenav"

_MAX_CORRESPONDENCE_DISTANCE_MM = 15.0
_MAX_ITERATIONS = 50
_EARLY_STOP_ITERATIONS = 5
_FINAL_CORRESPONDENCE_DISTANCE_MM = 2.0
_open3d_registration = o3d.pipelines.registration


def make_registration_methods(case: Case, include_early_stop: bool = False) -> dict[str, RegistrationMethod]:
    mesh = case.skin.mesh
    skin_cloud = _make_point_cloud(mesh.vertices)
    skin_cloud.normals = o3d.utility.Vector3dVector(mesh.compute_incidence_matrix() @ mesh.compute_area_normals())
    skin_cloud.normalize_normals()
    point_to_point = [_open3d_registration.TransformationEstimationPointToPoint()]
    losses = _open3d_registration.HuberLoss(1), _open3d_registration.TukeyLoss(2)
    point_to_plane = [_open3d_registration.TransformationEstimationPointToPlane(loss) for loss in losses]

    def make_problem(capture: Capture) -> IcpProblem:
        pairs = match_landmarks_by_name(case.landmarks, capture)
        return IcpProblem.from_points(case.skin, pairs.planned, pairs.measured, capture.trace)

    def fit_landmarks(capture: Capture) -> Array:
        return match_landmarks_by_name(case.landmarks, capture).image_from_patient

    def fit_with_network(capture: Capture) -> Array:
        pairs = match_landmarks_by_name(case.landmarks, capture)
        return run_coarse_stages(case, pairs, make_problem(capture))[-1].image_from_patient

    def fit_without_network(capture: Capture) -> Array:
        return run_icp(make_problem(capture), fit_landmarks(capture)).image_from_patient

    def run_open3d_icp(
        fit_initial_pose: Callable[[Capture], Array], estimators: list[object], iteration_count: int, capture: Capture
    ) -> Array:
        pose = fit_initial_pose(capture)
        cloud = _make_point_cloud(np.vstack([*capture.landmarks.values(), capture.trace]))
        for estimator in estimators:
            criteria = _open3d_registration.ICPConvergenceCriteria(max_iteration=iteration_count)
            pose = _open3d_registration.registration_icp(
                cloud, skin_cloud, _MAX_CORRESPONDENCE_DISTANCE_MM, pose, estimator, criteria
            ).transformation
        return pose

    methods: dict[str, RegistrationMethod] = {"landmarks only": fit_landmarks, "landmarks + network": fit_with_network}
    iteration_counts = {EARLY_STOP_NAME: _EARLY_STOP_ITERATIONS} if include_early_stop else {}
    for name, iteration_count in {**iteration_counts, POINT_TO_POINT_NAME: _MAX_ITERATIONS}.items():
        methods[name] = partial(run_open3d_icp, fit_landmarks, point_to_point, iteration_count)
        methods[f"network + {name}"] = partial(run_open3d_icp, fit_with_network, point_to_point, iteration_count)
    methods[POINT_TO_PLANE_NAME] = partial(run_open3d_icp, fit_landmarks, point_to_plane, _MAX_ITERATIONS)
    if importlib.util.find_spec("small_gicp"):  # from the extra 'bench'
        methods[SMALL_GICP_NAME] = _make_small_gicp_method(mesh.vertices, fit_landmarks)
    methods[f"{PCLENAV_NAME} without the network"] = fit_without_network
    methods[PCLENAV_NAME] = lambda capture: register(case, capture).image_from_patient
    return methods


def _make_small_gicp_method(vertices: Array, fit_initial_pose: Callable[[Capture], Array]) -> RegistrationMethod:
    """Return two passes of point-to-plane ICP on one thread. The skin's tree and normals are built in advance."""
    import small_gicp

    skin_cloud = small_gicp.PointCloud(vertices)
    tree = small_gicp.KdTree(skin_cloud)
    small_gicp.estimate_normals(skin_cloud, tree)

    def run_small_gicp(capture: Capture) -> Array:
        pose = fit_initial_pose(capture)
        cloud = small_gicp.PointCloud(np.vstack([*capture.landmarks.values(), capture.trace]))
        for distance_mm in (_MAX_CORRESPONDENCE_DISTANCE_MM, _FINAL_CORRESPONDENCE_DISTANCE_MM):
            pose = small_gicp.align(
                skin_cloud, cloud, tree, pose, registration_type="PLANE_ICP", max_correspondence_distance=distance_mm
            ).T_target_source
        return pose

    return run_small_gicp


def _make_point_cloud(points: Array) -> o3d.geometry.PointCloud:
    return o3d.geometry.PointCloud(o3d.utility.Vector3dVector(points))
