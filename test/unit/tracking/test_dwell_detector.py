import numpy as np
from plus_phantom import PHANTOM_LANDMARKS_MM, detect_stylus_dwells
from scipy.spatial.transform import Rotation

from pclenav_ros.geometry.transforms import (
    compute_rotation_angle,
    fit_rigid_transform,
    make_transform,
)

# From PLUS's phantom registration test.
BASELINE_ROTATION = [
    [-0.00479115, 0.00329566, -0.999983],
    [-0.0127965, 0.999912, 0.00335674],
    [0.999907, 0.0128124, -0.00474856],
]
BASELINE = make_transform(Rotation.from_matrix(BASELINE_ROTATION), [22.7064, -39.7536, 25.6504])


def test_detect_dwell_real_stylus_recording_finds_eight_landmarks(shared):
    dwells_mm = detect_stylus_dwells(shared)
    assert len(dwells_mm) == 8
    transform = fit_rigid_transform(PHANTOM_LANDMARKS_MM, np.array(dwells_mm))
    error_mm = np.linalg.norm(transform[:3, 3] - BASELINE[:3, 3])
    error_deg = np.degrees(compute_rotation_angle(transform, BASELINE))
    print(f"{error_mm:.2f} mm and {error_deg:.2f} deg from the baseline")
    assert error_mm < 0.5
    assert error_deg < 0.5
