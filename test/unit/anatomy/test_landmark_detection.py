import numpy as np
import pytest
import trimesh
from helpers import assert_raises_code
from scipy.spatial.transform import Rotation

from pclenav_ros.anatomy.landmark_detection import detect_landmarks
from pclenav_ros.anatomy.landmarks import stack_points
from pclenav_ros.anatomy.outer_surface import extract_outer_surface
from pclenav_ros.anatomy.surface import Mesh, SkinSurface
from pclenav_ros.errors import ErrorCode
from pclenav_ros.formats.anatomy_input import read_anatomy
from pclenav_ros.formats.points import read_landmarks


def add_tube(case, path_mm, radius_mm, pitch_deg):
    """Return the pitched skin with a tube along `path_mm`, which is relative to the nose tip, and the pitched tip."""
    tip = case.landmarks["nose_tip"]
    points = tip + path_mm
    cylinders = [trimesh.creation.cylinder(radius_mm, segment=points[i : i + 2]) for i in range(len(points) - 1)]
    mesh = trimesh.util.concatenate([trimesh.Trimesh(case.skin.mesh.vertices, case.skin.mesh.triangles), *cylinders])
    pitch = Rotation.from_euler("x", pitch_deg, degrees=True)
    return SkinSurface(Mesh(pitch.apply(np.array(mesh.vertices)), np.array(mesh.faces))), pitch.apply(tip)


@pytest.mark.parametrize(
    ("path_mm", "radius_mm", "pitch_deg"),
    [
        ([(0, 40, -30), (0, -20, -50)], 5.5, 20),
        ([(0, 30, -35), (0, -30, -60)], 12, 0),
        ([(8, 12, -8), (12, -15, -40)], 4, 0),
    ],
    ids=["oral tube", "breathing hose", "nasal tube"],
)
def test_detect_landmarks_beside_tube_finds_nose_tip(case, path_mm, radius_mm, pitch_deg):
    skin, expected_tip = add_tube(case, path_mm, radius_mm, pitch_deg)
    assert np.linalg.norm(detect_landmarks(skin)["nose_tip"] - expected_tip) < 5


@pytest.mark.parametrize("pitch_deg", [-20, 0])
def test_detect_landmarks_with_tube_over_nose_is_rejected(case, pitch_deg):
    skin, _ = add_tube(case, [(0, 30, -35), (0, -25, -35), (0, -20, 90)], 6, pitch_deg)
    with assert_raises_code(ErrorCode.NO_SKIN, "tube"):
        detect_landmarks(skin)


@pytest.mark.parametrize("scale", [0.85, 1.0, 1.15])
def test_detect_landmarks_on_scaled_real_face_is_within_8_mm(shared, scale):
    mesh = read_anatomy(shared / "data/heads/ict/skin.ply")
    expected = scale * stack_points(read_landmarks(shared / "data/heads/ict/landmarks.csv"))
    detected = detect_landmarks(SkinSurface(extract_outer_surface(Mesh(scale * mesh.vertices, mesh.triangles))))
    max_error_mm = np.linalg.norm(stack_points(detected) - expected, axis=1).max()
    print(f"worst landmark {max_error_mm:.1f} mm")
    assert max_error_mm < 8


def test_detect_landmarks_on_rotated_head_is_within_8_mm(case):
    rotation = Rotation.from_euler("xyz", [8, 6, 12], degrees=True)
    detected = detect_landmarks(SkinSurface(Mesh(rotation.apply(case.skin.mesh.vertices), case.skin.mesh.triangles)))
    assert np.linalg.norm(stack_points(detected) - rotation.apply(stack_points(case.landmarks)), axis=1).max() < 8


def test_detect_landmarks_on_head_facing_backward_is_rejected(case):
    with assert_raises_code(ErrorCode.NO_SKIN):
        detect_landmarks(SkinSurface(Mesh(case.skin.mesh.vertices * [-1, -1, 1], case.skin.mesh.triangles)))
