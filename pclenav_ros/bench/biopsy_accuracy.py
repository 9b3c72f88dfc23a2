"""Biopsy position error in simulation: register, calibrate the robot's base, move the head, and locate the probe."""

from types import SimpleNamespace

import numpy as np
from numpy.random import Generator
from scipy.spatial.transform import Rotation

from pclenav_ros.errors import ErrorCode, PclenavError
from pclenav_ros.geometry.transforms import Array, invert_transform, make_transform, transform_points
from pclenav_ros.geometry.units import MM_PER_M
from pclenav_ros.messages.encode import MessageFactory
from pclenav_ros.navigation.biopsy import BiopsyLocalizer
from pclenav_ros.registration.case import Case
from pclenav_ros.sim.offline_system import OfflineNavigationSystem
from pclenav_ros.sim.patient.surgeon import SurgeonConfig
from pclenav_ros.sim.patient.tracker import SimulatedTracker, sample_rotation
from pclenav_ros.sim.probe.closed_loop import MOUNT
from pclenav_ros.tracking.config import TrackerNoiseConfig
from pclenav_ros.tracking.hand_eye_calibration import BaseCalibration, calibrate_base

BIOPSY_COUNT = 20  # in each procedure
_MAX_BIOPSY_DEPTH_MM = 60
_CALIBRATION_POSE_COUNT = 100
_PLATFORM_ROTATION_RANGE_DEG = 8.0
_PLATFORM_TRANSLATION_RANGE_MM = 5.0
_SAMPLE_OFFSETS_S = np.arange(-0.2, 0.05, 1 / 30)  # of the tracker's samples from a biopsy


def simulate_biopsies(case: Case, seed: int) -> Array | None:
    """Return the (BIOPSY_COUNT, 2) errors and bounds in millimeters, or None if the registration was rejected.

    For each biopsy the robot's base has a new pose, which puts the tip on the face or up to 60 mm behind it.
    """
    system = _simulate_registration(case, seed)
    if system is None:
        return None
    registration = system.navigator.procedure.accepted_registration
    assert registration is not None
    assert registration.image_from_patient is not None
    assert registration.uncertainty is not None

    rng = np.random.default_rng([seed, 1])
    tracker = system.surgeon.tracker
    marker_from_base = make_transform(sample_rotation(rng), rng.uniform(-80, 80, 3))
    localizer = BiopsyLocalizer(_simulate_base_calibration(tracker, marker_from_base, rng), TrackerNoiseConfig())
    skin_points = np.vstack(list(case.face.regions.values()))
    results = []
    for stamp_s in system.surgeon.time_s + 10 + np.arange(BIOPSY_COUNT):
        true_position = rng.choice(skin_points) - rng.uniform(0, _MAX_BIOPSY_DEPTH_MM) * case.face.axes[2]
        tip_in_base = transform_points(_sample_platform_pose(rng), MOUNT.tip_m * MM_PER_M)
        tip_in_tracker = transform_points(tracker.compute_tracker_from_image(stamp_s), true_position)
        base_rotation = sample_rotation(rng)
        tracker_from_base = make_transform(base_rotation, tip_in_tracker - base_rotation.apply(tip_in_base))
        for sample_s in stamp_s + _SAMPLE_OFFSETS_S:
            reference_pose = tracker.add_jitter(
                tracker.compute_tracker_from_image(sample_s) @ tracker.image_from_patient
            )
            marker_pose = tracker.add_jitter(tracker_from_base @ invert_transform(marker_from_base))
            localizer.marker_poses.add_pose(sample_s, invert_transform(reference_pose) @ marker_pose)
            localizer.robot_tips.add_pose(sample_s, tip_in_base)
        estimate = localizer.locate_tip(stamp_s, registration.image_from_patient, registration.uncertainty)
        results.append((np.linalg.norm(estimate.position_mm - true_position), estimate.bound_mm))
    return np.array(results)


def summarize_biopsies(procedures: list[Array | None]) -> dict[str, float]:
    """Return the metrics over several results of `simulate_biopsies`."""
    completed = [procedure for procedure in procedures if procedure is not None]
    if not completed:
        raise PclenavError(
            ErrorCode.DEMO_FAILED, f"The registration was rejected in all {len(procedures)} simulated procedures."
        )
    errors_mm, bounds_mm = np.moveaxis(np.array(completed), 2, 0)
    return {
        "procedures": len(completed),
        "refused": len(procedures) - len(completed),
        "mean_error_mm": float(errors_mm.mean()),
        "worst_mean_error_mm": float(errors_mm.mean(1).max()),
        "mean_bound_mm": float(bounds_mm.mean()),
        "within_bound": float(np.mean(errors_mm <= bounds_mm)),
        "least_within_bound": int((errors_mm <= bounds_mm).sum(1).min()),
    }


def _simulate_registration(case: Case, seed: int) -> OfflineNavigationSystem | None:
    """Run the procedure until its registration is accepted. Return None if the simulated surgeon aborts it."""
    message_factory = MessageFactory(lambda _, /, **fields: SimpleNamespace(**fields))
    config = SurgeonConfig(pointer_tip_mm=(-12, 0, 160), seed=seed)
    system = OfflineNavigationSystem(case, "", config, message_factory, lambda *_: None)
    while system.surgeon.status != "finished":
        if system.surgeon.status.startswith("gave up"):
            return None
        system.run_cycle()
    return system


def _sample_platform_pose(rng: Generator) -> Array:
    rotation_vector_deg = rng.uniform(-_PLATFORM_ROTATION_RANGE_DEG, _PLATFORM_ROTATION_RANGE_DEG, 3)
    translation_mm = rng.uniform(-_PLATFORM_TRANSLATION_RANGE_MM, _PLATFORM_TRANSLATION_RANGE_MM, 3)
    return make_transform(Rotation.from_rotvec(rotation_vector_deg, degrees=True), translation_mm)


def _simulate_base_calibration(tracker: SimulatedTracker, marker_from_base: Array, rng: Generator) -> BaseCalibration:
    platform_from_tool = make_transform(sample_rotation(rng), rng.uniform(-40, 40, 3))
    platform_poses = np.array([_sample_platform_pose(rng) for _ in range(_CALIBRATION_POSE_COUNT)])
    marker_from_tool = []
    for base_from_platform in platform_poses:
        tool_pose = tracker.add_jitter(marker_from_base @ base_from_platform @ platform_from_tool)
        marker_from_tool.append(invert_transform(tracker.add_jitter(np.eye(4))) @ tool_pose)
    return calibrate_base(platform_poses, np.array(marker_from_tool))
