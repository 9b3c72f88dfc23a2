import numpy as np
import pytest
from helpers import assert_raises_code

from pclenav_ros.anatomy.face import FaceModel
from pclenav_ros.anatomy.landmarks import stack_points
from pclenav_ros.anatomy.surface import Mesh, SkinSurface
from pclenav_ros.errors import ErrorCode
from pclenav_ros.registration.case import check_planned_landmarks, check_targets


@pytest.mark.parametrize(
    ("perturb_positions", "code"),
    [
        (lambda positions: positions * [-1, -1, 1], ErrorCode.RAS_FOR_LPS),
        (lambda positions: positions / 1000, ErrorCode.WRONG_UNITS),
        (lambda positions: positions - np.array([0, 12, 0]), ErrorCode.OFF_SKIN),
        (lambda positions: positions[[0, 1, 3, 2]], ErrorCode.MIRRORED),
        (lambda positions: positions[[0, 0, 0, 1]], ErrorCode.COLLINEAR_LANDMARKS),
        (lambda positions: positions[:2], ErrorCode.TOO_FEW_LANDMARKS),
    ],
    ids=["RAS", "meters", "off skin", "swapped canthi", "collinear", "two landmarks"],
)
def test_check_planned_landmarks_with_invalid_positions_raises_specific_code(case, perturb_positions, code):
    with assert_raises_code(code):
        check_planned_landmarks(
            FaceModel(
                case.skin, dict(zip(case.landmarks, perturb_positions(stack_points(case.landmarks)), strict=False))
            )
        )


@pytest.mark.parametrize(
    ("target", "code"),
    [
        ((-150, -200, 10), ErrorCode.OFF_SKIN),
        ((0, -130, 10), ErrorCode.RAS_FOR_LPS),
        ((0, 0.13, 0.01), ErrorCode.WRONG_UNITS),
    ],
)
def test_check_targets_outside_skin_raises_code_of_likely_cause(case, target, code):
    shifted_face = FaceModel(
        SkinSurface(Mesh(case.skin.mesh.vertices + np.array([0, 140, 0]), case.skin.mesh.triangles)), {}
    )
    check_targets(shifted_face, {"tumor": np.array([0, 130, 10.0])})
    with assert_raises_code(code):
        check_targets(shifted_face, {"tumor": np.array(target, float)})
