import tarfile

import numpy as np
import pydicom
import pydicom.fileset
import pytest
from dicom_series import (
    UNIFORM_OFFSETS_MM,
    generate_sphere_slices,
    save_slices,
)
from helpers import assert_raises_code, parse_json_lines

from pclenav_ros.anatomy.skin_extraction import extract_skin
from pclenav_ros.anatomy.surface import SkinSurface
from pclenav_ros.errors import ErrorCode
from pclenav_ros.formats.anatomy_input import read_anatomy
from pclenav_ros.formats.dicom import list_series, read_pixels
from pclenav_ros.formats.points import read_points


def extract_archive(shared, tmp_path, name):
    with tarfile.open(shared / f"data/dicom/{name}.tar.xz") as archive:
        for member in (member for member in archive if member.isfile()):
            (tmp_path / member.name.replace("/", "_")).write_bytes(archive.extractfile(member).read())
    return tmp_path


def test_commands_with_several_series_list_them_without_patient_identifiers(pclenav, tmp_path, rng):
    save_slices(
        tmp_path / "study", [*generate_sphere_slices(), *generate_sphere_slices(UNIFORM_OFFSETS_MM[:30], number=7)], rng
    )
    (tmp_path / "l.csv").write_text("name,x,y,z\na,45,-10,20\nb,5,-50,20\nc,5,-10,60\n")
    skin_result = pclenav("skin", "study", "--out", "skin.ply")
    assert skin_result.returncode == 2
    assert "3 (CT, 61 slices" in skin_result.stderr
    assert "7 (CT, 30 slices" in skin_result.stderr
    prepare_result = pclenav(
        "prepare", "study", "--series", 3, "--landmarks", "l.csv", "--out", "a.case", "--epochs", 1, "--json"
    )
    files = [(tmp_path / parse_json_lines(prepare_result)[0][key]).read_bytes() for key in ("case", "picture")]
    assert not any(
        word in item
        for item in [
            *files,
            *(text.encode() for text in (skin_result.stderr, prepare_result.stderr, prepare_result.stdout)),
        ]
        for word in (b"Doe^", b"Doe1", b"of Doe", b"Doe/")
    )


def test_read_dicom_real_tilted_series_matches_reference_skin(shared, tmp_path):
    volume = read_anatomy(extract_archive(shared, tmp_path, "ge_tilt_variable_spacing"))
    points = np.array(
        [position for _, position in read_points(shared / "data/dicom/ge_tilt_variable_spacing.skin.csv")]
    )
    error_mm = np.percentile(
        np.abs(SkinSurface(extract_skin(volume).mesh).find_closest_points(points).signed_distances), 90
    )
    print(f"{error_mm:.2f} mm at the 90th percentile")
    assert error_mm < 0.5


def test_read_dicom_real_mixed_directory_finds_two_series(shared, tmp_path):
    with assert_raises_code(ErrorCode.SEVERAL_SERIES, "201 .* 301 "):
        read_anatomy(extract_archive(shared, tmp_path, "philips_tilt_mixed"))
    for number, first, last_z in (("201", (-123.5, -15.64, 764.85), 782.35), ("301", (-104, 6.63, 680.49), 697.99)):
        affine = read_anatomy(tmp_path, number).lps_from_ijk
        assert np.allclose(
            (affine @ [[0, 0], [0, 0], [0, 7], [1, 1]]).T[:, :3], [first, (*first[:2], last_z)], atol=0.01
        )


@pytest.mark.parametrize("name", ["eCT_Supplemental.dcm", "nema-ct1_jpll.dcm"])
def test_read_pixels_real_enhanced_or_compressed_file_matches_pydicom(shared, name):
    path = shared / "data/dicom" / name
    (series,) = list_series(path).values()
    stored = pydicom.dcmread(path).pixel_array
    assert stored.sum() in (199_249_408, 40_028_413)
    expected = stored.ravel() + series.slices[0].intercept
    assert np.array_equal(read_pixels(series).ravel().clip(-1024), expected.clip(-1024))
    with assert_raises_code(ErrorCode.BAD_SERIES, "complete directory"):
        read_anatomy(path)
