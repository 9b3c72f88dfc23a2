import numpy as np
from helpers import assert_raises_code
from phantom_skin import assert_matches_phantom_skin

from pclenav_ros.anatomy.outer_surface import extract_outer_surface
from pclenav_ros.anatomy.surface import Mesh
from pclenav_ros.errors import ErrorCode


def test_extract_outer_surface_from_inverted_nested_shells_gives_outer_shell(case):
    vertices = case.skin.mesh.vertices
    triangles = case.skin.mesh.triangles[:, ::-1]
    nested = Mesh(np.vstack([vertices, 0.8 * vertices]), np.vstack([triangles, triangles + len(vertices)]))
    assert_matches_phantom_skin(extract_outer_surface(nested), case)


def test_extract_outer_surface_in_meters_is_rejected(case):
    with assert_raises_code(ErrorCode.WRONG_UNITS, "0.001"):
        extract_outer_surface(Mesh(case.skin.mesh.vertices / 1000, case.skin.mesh.triangles))
