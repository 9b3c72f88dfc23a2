import gzip
import struct
import zlib

import numpy as np
import pytest
import SimpleITK as sitk
from helpers import assert_raises_code, make_phantom_image
from truncation import assert_truncations_are_rejected

from pclenav_ros.errors import ErrorCode
from pclenav_ros.formats.anatomy_input import read_anatomy


def write_blank_volume(path, size):
    """Write the header of a cube of float64 voxels, with only the start of its data, which must not be needed."""
    sitk.WriteImage(sitk.Image([4, 4, 4], sitk.sitkFloat64), path, True)
    data = path.read_bytes()
    if path.suffix == ".gz":
        header = bytearray(gzip.decompress(data))
        struct.pack_into("<3h", header, 42, size, size, size)
        path.write_bytes(zlib.compress(header, wbits=31))
    else:
        path.write_bytes(data.replace(b" 4 4 4\n", b" %d %d %d\n" % (size, size, size)))
    return path


@pytest.mark.parametrize("qform_code", [0, 1])
def test_read_volume_sheared_nifti_keeps_shear(tmp_path, qform_code):
    sitk.WriteImage(sitk.Image(8, 8, 8, sitk.sitkInt16), tmp_path / "a.nii")
    data = bytearray((tmp_path / "a.nii").read_bytes())
    sform = np.array([[1, 0, 0, 5], [0, 1, 0.3, 6], [0, 0, 1, 7]], "<f4")
    data[252:256] = np.array([qform_code, 1], "<i2").tobytes()
    data[280:328] = sform.tobytes()
    (tmp_path / "a.nii").write_bytes(data)
    assert np.allclose(read_anatomy(tmp_path / "a.nii").lps_from_ijk[:3], sform * [[-1], [-1], [1]])


@pytest.mark.parametrize(
    ("name", "data_name", "is_compressed"),
    [
        ("a.mha", "a.mha", False),
        ("a.mha", "a.mha", True),
        ("a.mhd", "a.raw", False),
        ("a.mhd", "a.zraw", True),
        ("a.nrrd", "a.nrrd", True),
        ("a.nhdr", "a.raw", False),
        ("a.nhdr", "a.raw.gz", True),
    ],
)
def test_read_volume_truncated_file_is_rejected(tmp_path, name, data_name, is_compressed):
    sitk.WriteImage(make_phantom_image(6.0), tmp_path / name, is_compressed)
    assert_truncations_are_rejected(tmp_path / name, tmp_path / data_name)


@pytest.mark.parametrize("name", ["a.nii.gz", "a.nrrd", "a.mha"])
def test_read_volume_over_decompressed_limit_is_rejected_from_header(tmp_path, name):
    with assert_raises_code(ErrorCode.TOO_LARGE, "4,742 MB"):
        read_anatomy(write_blank_volume(tmp_path / name, 840))


@pytest.mark.parametrize("name", ["a.nii.gz", "a.nrrd", "a.mha"])
def test_read_volume_large_blank_file_is_rejected_from_header(tmp_path, name):
    with assert_raises_code(ErrorCode.FILE_UNREADABLE, "blank"):
        read_anatomy(write_blank_volume(tmp_path / name, 700))
