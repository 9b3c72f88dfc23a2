import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from pclenav_ros.geometry.transforms import make_transform, normalize_vectors
from pclenav_ros.tracking.pivot_calibration import calibrate_tip

SHAFT = normalize_vectors(np.array([0.2, -0.1, -1.0]))
TIP_MM = 170 * SHAFT + [25, 10, 0]  # the marker is beside the shaft
LATERAL_AXES = np.linalg.svd(SHAFT[None])[2][1:]
PHASES = np.linspace(0, 4 * np.pi, 400)[:, None]


def calibrate_motion(rng, *rotation_vectors):
    """Calibrate from rotations about the tip, with a hand's wobble of 0.5 degrees and a tracker's noise."""
    rotation_vectors = np.vstack(rotation_vectors)
    rotations = Rotation.from_rotvec(rotation_vectors + rng.normal(0, np.radians(0.5), rotation_vectors.shape))
    positions_mm = [0, 0, 1500] - rotations.apply(TIP_MM) + rng.normal(0, 0.2, rotation_vectors.shape)
    return calibrate_tip(np.array([make_transform(*pose) for pose in zip(rotations, positions_mm, strict=True)]))


CONE = 0.5 * np.hstack([np.cos(PHASES), np.sin(PHASES)]) @ LATERAL_AXES


def test_calibrate_tip_with_roll_finds_shaft_beside_marker(rng):
    calibration = calibrate_motion(rng, CONE, np.radians(45) * np.sin(PHASES[:150]) * SHAFT)
    assert np.degrees(np.arccos(SHAFT @ calibration.direction)) < 1


@pytest.mark.parametrize(
    "motion",
    [
        pytest.param([CONE], id="cone"),
        pytest.param([0.8 * np.sin(PHASES) * axis for axis in LATERAL_AXES], id="two_swings"),
        pytest.param([CONE, np.radians(15) * np.sin(PHASES) * SHAFT], id="small_roll"),
        pytest.param([CONE, *(np.sin(PHASES) * (SHAFT + k * LATERAL_AXES[0]) for k in (0, 0.3))], id="two_axes"),
    ],
)
def test_calibrate_tip_without_clear_roll_gives_no_direction(rng, motion):
    assert calibrate_motion(rng, *motion).direction is None
