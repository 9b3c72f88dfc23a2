import numpy as np
import open3d as o3d
import pytest
import SimpleITK as sitk
import trimesh
from helpers import assert_raises_code, make_phantom_image
from phantom_skin import assert_matches_phantom_skin

from pclenav_ros.anatomy.outer_surface import extract_outer_surface
from pclenav_ros.anatomy.skin_extraction import extract_skin
from pclenav_ros.errors import ErrorCode
from pclenav_ros.formats.anatomy_input import read_anatomy, read_anatomy_input


@pytest.fixture(scope="module")
def image():
    return sitk.Cast(make_phantom_image(3.0), sitk.sitkInt16)


@pytest.mark.parametrize(
    ("name", "axes"), [("a.nii.gz", "LPS"), ("a.nii", "RAS"), ("a.nrrd", "SLA"), ("a.nrrd", "RPS")]
)
def test_read_anatomy_in_any_axis_order_gives_same_skin(tmp_path, image, case, name, axes):
    sitk.WriteImage(sitk.DICOMOrient(image, axes), tmp_path / name)
    volume = read_anatomy(tmp_path / name)
    assert_matches_phantom_skin(extract_skin(volume).mesh, case)


@pytest.mark.parametrize("suffix", [".ply", ".stl", ".obj"])
def test_read_anatomy_in_each_mesh_format_gives_same_skin(tmp_path, case, suffix):
    mesh = case.skin.mesh.to_open3d()
    o3d.io.write_triangle_mesh(str(tmp_path / f"skin{suffix}"), mesh.compute_triangle_normals())
    assert_matches_phantom_skin(extract_outer_surface(read_anatomy(tmp_path / f"skin{suffix}")), case)


def test_read_anatomy_mesh_tagged_ras_is_converted_to_lps(tmp_path):
    (tmp_path / "a.obj").write_text("# 3D Slicer output. SPACE=RAS\nv 1 2 3\nv 4 5 6\nv 7 9 8\nf 1 2 3\n")
    assert sorted(read_anatomy(tmp_path / "a.obj").vertices.tolist()) == [[-7, -9, 8], [-4, -5, 6], [-1, -2, 3]]


@pytest.mark.parametrize("name", ["a.nii", "a.nii.gz", "a.nrrd"])
def test_read_anatomy_truncated_volume_is_rejected(tmp_path, image, name):
    sitk.WriteImage(image, tmp_path / name)
    content = (tmp_path / name).read_bytes()
    (tmp_path / name).write_bytes(content[: len(content) * 2 // 3])
    with assert_raises_code(ErrorCode.FILE_UNREADABLE):
        read_anatomy(tmp_path / name)


@pytest.mark.parametrize("name", ["a.nii.gz", "a.nrrd"])
def test_read_anatomy_volume_with_nan_is_rejected(tmp_path, image, name):
    corrupted = sitk.Cast(image, sitk.sitkFloat32)
    corrupted[3, 4, 5] = np.nan
    sitk.WriteImage(corrupted, tmp_path / name)
    with assert_raises_code(ErrorCode.NOT_FINITE):
        read_anatomy(tmp_path / name)


@pytest.mark.parametrize(("name", "as_text"), [("a.ply", False), ("a.ply", True), ("a.stl", False)])
def test_read_anatomy_truncated_mesh_is_rejected(tmp_path, name, as_text):
    sphere = o3d.geometry.TriangleMesh.create_sphere(80).compute_triangle_normals()
    o3d.io.write_triangle_mesh(str(tmp_path / name), sphere, write_ascii=as_text)
    content = (tmp_path / name).read_bytes()
    (tmp_path / name).write_bytes(content[: len(content) * 9 // 10])
    with assert_raises_code(ErrorCode.FILE_UNREADABLE):
        read_anatomy(tmp_path / name)


def test_read_anatomy_ascii_stl_truncated_after_facet_is_rejected(tmp_path):
    content = trimesh.creation.icosphere(3, 80).export(file_type="stl_ascii")
    (tmp_path / "a.stl").write_text(content[: content.index("facet normal", len(content) // 2)])
    with assert_raises_code(ErrorCode.FILE_UNREADABLE):
        read_anatomy(tmp_path / "a.stl")


@pytest.mark.parametrize("name", ["a.nii.gz", "a.nrrd", "a.ply", "a.stl", "a.obj", "a.txt"])
def test_read_anatomy_invalid_content_is_rejected_without_decoder_output(tmp_path, capfd, name):
    (tmp_path / name).write_text("PatientName Doe\n" * 40)
    with assert_raises_code(ErrorCode.FILE_UNREADABLE):
        read_anatomy(tmp_path / name)
    assert tuple(capfd.readouterr()) == ("", "")


def test_read_anatomy_input_with_automatic_threshold_has_no_requested_threshold(tmp_path):
    sitk.WriteImage(make_phantom_image(4.0), tmp_path / "a.nrrd")
    assert read_anatomy_input(tmp_path / "a.nrrd").requested_threshold is None
    assert read_anatomy_input(tmp_path / "a.nrrd", threshold=-400).requested_threshold == -400
