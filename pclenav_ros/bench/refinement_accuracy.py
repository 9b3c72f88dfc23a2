"""Accuracy of the refinement network alone, cross-validated on simulated landmarks as in Lee, Choi and Mun (2024)."""

from typing import Any

import numpy as np
from scipy.spatial.transform import Rotation

from pclenav_ros.anatomy.landmarks import stack_points
from pclenav_ros.geometry.transforms import Array
from pclenav_ros.progress import ProgressCallback
from pclenav_ros.registration.case import Case
from pclenav_ros.registration.refinement.landmark_sampling import LandmarkSampler
from pclenav_ros.training.refinement import REFINER_PRESETS, evaluate_refiner, fit_refiner

POSE_PARAMETER_NAMES = ("rx_deg", "ry_deg", "rz_deg", "tx_mm", "ty_mm", "tz_mm")
_FOLD_COUNT = 5


def cross_validate_refiner(case: Case, seed: int, on_progress: ProgressCallback) -> dict[str, Any]:
    """Return the compact preset's error in each pose parameter, and the TRE before and after the network.

    Rotations are about the landmarks' centroid, and the axes are the image's.
    """
    config = REFINER_PRESETS["compact"]
    rng = np.random.default_rng(seed)
    landmarks = stack_points(case.landmarks)
    targets = stack_points(case.targets)
    sampler = LandmarkSampler(case.skin, landmarks, rng)
    dataset = sampler.sample_landmarks(config.set_count, rng)
    fold_indices = np.arange(config.set_count) % _FOLD_COUNT
    rmses = []
    r2_scores = []
    tres_mm = []
    for fold in range(_FOLD_COUNT):
        on_progress(fold / _FOLD_COUNT, f"fold {fold + 1} of {_FOLD_COUNT}")
        validation, training = np.split(np.flatnonzero(fold_indices != fold), [config.set_count // 10])
        refiner = fit_refiner(case.skin, sampler, dataset[training], dataset[validation], targets, config, seed)
        test_set = dataset[np.flatnonzero(fold_indices == fold)]
        expected = _compute_pose_parameters(test_set.true_from_fitted, landmarks.mean(0))
        predicted = _compute_pose_parameters(refiner.predict_corrections(test_set.fitted), landmarks.mean(0))
        mean_squared_errors = np.mean((predicted - expected) ** 2, axis=0)
        rmses.append(np.sqrt(mean_squared_errors))
        r2_scores.append(1 - mean_squared_errors / expected.var(0))
        metrics = evaluate_refiner(refiner, test_set, targets)
        tres_mm.append((metrics.svd_mm, metrics.network_mm))
    on_progress(1, "")

    statistics = {"rmse": np.mean(rmses, 0), "rmse_sd": np.std(rmses, 0, ddof=1), "r2": np.mean(r2_scores, 0)}
    record = {
        name: dict(zip(POSE_PARAMETER_NAMES, values.tolist(), strict=True)) for name, values in statistics.items()
    }
    svd_mm, network_mm = np.mean(tres_mm, 0).tolist()
    return {**record, "svd_mm": svd_mm, "network_mm": network_mm}


def _compute_pose_parameters(transforms: Array, center: Array) -> Array:
    """Return the Euler angles in degrees and the displacement of `center` for (K, 4, 4) `transforms`, as (K, 6)."""
    angles_deg = Rotation.from_matrix(transforms[:, :3, :3]).as_euler("xyz", degrees=True)
    return np.hstack([angles_deg, transforms[:, :3, :3] @ center + transforms[:, :3, 3] - center])
