import numpy as np
import pytest
import trimesh
from helpers import assert_raises_code, parse_json_lines
from truncation import assert_truncations_are_rejected
from vtkmodules.vtkFiltersSources import vtkSphereSource
from vtkmodules.vtkIOLegacy import vtkPolyDataWriter
from vtkmodules.vtkIOXML import vtkXMLPolyDataWriter

from pclenav_ros.anatomy.surface import SkinSurface
from pclenav_ros.errors import ErrorCode
from pclenav_ros.formats.anatomy_input import read_anatomy
from pclenav_ros.geometry.transforms import transform_points


@pytest.mark.parametrize(
    ("name", "vertices", "bounds"),
    [
        ("slicer/models/G4NT_wing_lps.stl", 74, [(-2, -2.5, -2), (2, -0.5, 9)]),
        ("slicer/models/MobileCTPlane_lps.obj", None, [(-120.67, -99.88, -10.71), (-0.12, -0.12, 10.71)]),
        ("tracker/pelvis_phantom/pelvis_cropped_decimated.vtk", 47_831, None),
    ],
)
def test_read_mesh_real_file_has_known_size(shared, name, vertices, bounds):
    positions = read_anatomy(shared / "data" / name).vertices
    assert vertices in (None, len(positions), len(np.unique(positions, axis=0)))
    assert bounds is None or np.allclose([positions.min(0), positions.max(0)], bounds, atol=0.01)


@pytest.mark.parametrize("name", ["NeedleModel_ras.vtk", "sphere_ras.vtk"])
def test_read_mesh_real_ras_file_negates_x_and_y(shared, name):
    path = shared / "data/slicer/models" / name
    header, _, body = path.read_bytes().partition(b" float\n")
    value_count = 3 * int(header.split()[-1])
    if b"BINARY" in header:
        stored_ras = np.frombuffer(body, ">f4", value_count).reshape(-1, 3)
    else:
        stored_ras = np.array(body.split()[:value_count], float).reshape(-1, 3)
    assert np.allclose(read_anatomy(path).vertices, stored_ras * [-1, -1, 1], atol=1e-6)


def test_register_real_pelvis_matches_published_fit_and_rejects_trace(shared, pclenav, tmp_path):
    directory = shared / "data/tracker/pelvis_phantom"
    mesh = directory / "pelvis_cropped_decimated.vtk"
    planned = directory / "pelvis_cropped_ct_fiducial_markers.txt"
    assert pclenav("prepare", mesh, "--landmarks", planned, "--epochs", 1, "--out", "case").returncode == 0
    measured, trace = (np.loadtxt(directory / f"Tracker_{name}.txt") for name in ("Fiducial_Markers", "Surface_Scan"))
    rows = zip([*"1234", *["trace"] * len(trace)], np.vstack([measured, trace]), strict=True)
    (tmp_path / "a.csv").write_text("name,x,y,z\n" + "".join(f"{name},{x},{y},{z}\n" for name, (x, y, z) in rows))
    (result,) = parse_json_lines(pclenav("register", "case", "a.csv", "--json"))
    point_based_transform = np.array(result["stages"][0]["image_from_patient"])
    distances_mm = (
        SkinSurface(read_anatomy(mesh))
        .find_closest_points(transform_points(np.array(result["image_from_patient"]), trace))
        .signed_distances
    )
    percentiles_mm = np.percentile(np.abs(distances_mm), [50, 95]).round(2)
    print(f"trace, median and 95th percentile: {percentiles_mm}; {result['reason']}")
    assert np.allclose(point_based_transform, np.loadtxt(directory / "Tracker_to_pelvis_cropped.txt"), atol=0.01)
    assert result["reason"].startswith("trace_off_skin")


def test_read_mesh_vtk_applies_space_tag_and_rejects_truncation(tmp_path):
    text = "# vtk DataFile Version 4.2\nSPACE=RAS\nASCII\nDATASET POLYDATA\n"
    text += "POINTS 4 float\n1 2 3 4 2 3 4 5 3 1 5 3\nPOLYGONS 1 5\n4 0 1 2 3\n"
    (tmp_path / "a.vtk").write_text(text)
    mesh = read_anatomy(tmp_path / "a.vtk")
    assert mesh.vertices[0].tolist() == [-1, -2, 3]
    assert len(mesh.triangles) == 2
    (tmp_path / "a.vtk").write_text(text[:-5])
    with assert_raises_code(ErrorCode.FILE_UNREADABLE):
        read_anatomy(tmp_path / "a.vtk")


@pytest.mark.parametrize("at_line_end", [False, True])
@pytest.mark.parametrize("layout", ["plain", "normals", "shuffled"])
def test_read_mesh_truncated_obj_is_rejected(tmp_path, case, rng, layout, at_line_end):
    mesh = case.skin.mesh.cluster_vertices(5.0)
    triangles = rng.permutation(mesh.triangles) if layout == "shuffled" else mesh.triangles
    if layout != "shuffled":
        triangles = triangles[np.argsort(mesh.vertices[triangles[:, 0], 2])]
    trimesh.Trimesh(mesh.vertices, triangles).export(tmp_path / "a.obj", include_normals=layout == "normals")
    assert_truncations_are_rejected(tmp_path / "a.obj", at_line_end=at_line_end)


def test_read_mesh_obj_with_fewer_faces_than_declared_is_rejected(tmp_path):
    (tmp_path / "a.obj").write_text("# Faces: 2\nv 0 0 0\nv 1 0 0\nv 0 1 0\nf 1 2 3\n")
    with assert_raises_code(ErrorCode.FILE_UNREADABLE, "1 of the 2 faces"):
        read_anatomy(tmp_path / "a.obj")


@pytest.mark.parametrize(
    "faces", ["f 1 2 3 4", "f 1 2 3\r\nf 1 3 4\r\n", "f -4 -3 -2\nf -4 -2 -1\n", "vt 0 0\nf 1/1 2/1 3/1 4/1\n# end"]
)
def test_read_mesh_complete_obj_returns_all_triangles(tmp_path, faces):
    (tmp_path / "a.obj").write_text("v 0 0 0\nv 1 0 0\nv 1 1 0\nv 0 1 0\n" + faces)
    assert len(read_anatomy(tmp_path / "a.obj").triangles) == 2


@pytest.mark.parametrize(
    ("name", "mode"),
    [
        ("a.vtk", "SetFileTypeToASCII"),
        ("a.vtk", "SetFileTypeToBinary"),
        ("a.vtp", "SetDataModeToAscii"),
        ("a.vtp", "SetDataModeToAppended"),
    ],
)
def test_read_mesh_truncated_vtk_is_rejected(tmp_path, name, mode):
    sphere = vtkSphereSource(theta_resolution=40, phi_resolution=40, generate_normals=False)
    writer = vtkPolyDataWriter() if name == "a.vtk" else vtkXMLPolyDataWriter()
    writer.SetInputConnection(sphere.GetOutputPort())
    writer.SetFileName(str(tmp_path / name))
    getattr(writer, mode)()
    writer.Write()
    assert_truncations_are_rejected(tmp_path / name)
