import numpy as np
import pydicom
import pydicom.fileset
import pytest
from dicom_series import (
    TILTED_DIRECTIONS,
    UNIFORM_OFFSETS_MM,
    assert_skin_is_sphere,
    generate_sphere_slices,
    save_slices,
)
from helpers import assert_raises_code
from pydicom.uid import RLELossless

from pclenav_ros.errors import ErrorCode
from pclenav_ros.formats.anatomy_input import read_anatomy


def make_multi_frame(slices):
    first = slices[0]
    first.set_pixel_data(np.array([dataset.pixel_array for dataset in slices]), "MONOCHROME2", 12)
    return first


@pytest.mark.parametrize(
    "layout",
    [
        {},
        {"offsets_mm": np.delete(UNIFORM_OFFSETS_MM, 20)},
        {"offsets_mm": np.r_[np.arange(-60, 0, 3.0), np.arange(-2, 60, 1.3)]},
        {"directions": np.array([[-1.0, 0, 0], [0, 1, 0]]), "offsets_mm": UNIFORM_OFFSETS_MM[::-1]},
        {"directions": np.array([[0.0, 1, 0], [0, 0, -1]]), "table_direction": (1, 0, 0)},
        {"origin_drift_mm": 3.0},
    ],
    ids=["tilted", "one missing", "uneven", "feet first", "sagittal", "drifting origin"],
)
def test_read_dicom_with_any_slice_layout_gives_sphere(tmp_path, rng, layout):
    assert_skin_is_sphere(read_anatomy(save_slices(tmp_path, generate_sphere_slices(**layout), rng)))


def test_read_dicom_with_unrelated_duplicate_and_compressed_files_gives_sphere(tmp_path, rng):
    slices = list(generate_sphere_slices())
    (localizer,) = generate_sphere_slices([1.0])
    localizer.ImageType = ["ORIGINAL", "PRIMARY", "LOCALIZER"]
    localizer.SeriesInstanceUID = slices[0].SeriesInstanceUID
    for dataset in slices[::2]:
        dataset.compress(RLELossless)
    save_slices(tmp_path, [*slices, localizer, *slices[:9]], rng)
    (tmp_path / "viewer.exe").write_bytes(rng.bytes(5000))
    (tmp_path / "empty").touch()
    assert_skin_is_sphere(read_anatomy(tmp_path))


def test_read_dicom_enhanced_file_uses_per_frame_positions(tmp_path):
    def make_functional_group(**sequences):
        item = pydicom.Dataset()
        for name, values in sequences.items():
            setattr(item, name, [pydicom.Dataset()])
            item[name][0].update(values)
        return item

    first, *_ = slices = list(generate_sphere_slices())[::-1]
    first.PerFrameFunctionalGroupsSequence = [
        make_functional_group(PlanePositionSequence={"ImagePositionPatient": item.ImagePositionPatient})
        for item in slices
    ]
    first.SharedFunctionalGroupsSequence = [
        make_functional_group(PixelValueTransformationSequence={"RescaleIntercept": -1024})
    ]
    first.set_pixel_data(np.array([item.pixel_array for item in slices]), "MONOCHROME2", 12)
    del first.ImagePositionPatient, first.RescaleIntercept
    first.save_as(tmp_path / "a.dcm", enforce_file_format=True)
    assert_skin_is_sphere(read_anatomy(tmp_path / "a.dcm"))


@pytest.mark.parametrize(
    ("offsets_mm", "cause"),
    [
        (np.delete(UNIFORM_OFFSETS_MM, [20, 21]), "distort"),
        (UNIFORM_OFFSETS_MM[::5], "distort"),
        (np.r_[UNIFORM_OFFSETS_MM, UNIFORM_OFFSETS_MM], "phases"),
        (UNIFORM_OFFSETS_MM[:2], "2 slices"),
    ],
)
def test_read_dicom_with_invalid_slice_spacing_raises_bad_series(tmp_path, rng, offsets_mm, cause):
    with assert_raises_code(ErrorCode.BAD_SERIES, cause):
        read_anatomy(save_slices(tmp_path, generate_sphere_slices(offsets_mm), rng))


def test_read_dicom_rejects_truncated_or_oversized_slices(tmp_path, rng):
    file = next((save_slices(tmp_path / "truncated", generate_sphere_slices(), rng) / "Doe").iterdir())
    file.write_bytes(file.read_bytes()[:-500])
    with assert_raises_code(ErrorCode.FILE_UNREADABLE, "truncated"):
        read_anatomy(tmp_path / "truncated")
    oversized_slices = list(generate_sphere_slices())
    for dataset in oversized_slices:
        dataset.Rows = dataset.Columns = 20_000
    with assert_raises_code(ErrorCode.TOO_LARGE):
        read_anatomy(save_slices(tmp_path / "huge", oversized_slices, rng))


@pytest.mark.parametrize("spacing_mm", [2, -2])
def test_read_dicom_multi_frame_with_one_position_gives_sphere(tmp_path, rng, spacing_mm):
    dataset = make_multi_frame(
        list(generate_sphere_slices(UNIFORM_OFFSETS_MM * spacing_mm / 2, table_direction=np.cross(*TILTED_DIRECTIONS)))
    )
    dataset.SpacingBetweenSlices = spacing_mm
    assert_skin_is_sphere(read_anatomy(save_slices(tmp_path, [dataset], rng)))


def test_read_dicom_multi_frame_without_spacing_raises_bad_series(tmp_path, rng):
    with assert_raises_code(ErrorCode.BAD_SERIES, "61 frames .* SpacingBetweenSlices"):
        read_anatomy(save_slices(tmp_path, [make_multi_frame(list(generate_sphere_slices()))], rng))


def test_read_dicom_with_dicomdir_path_reads_file_set(tmp_path):
    file_set = pydicom.fileset.FileSet()
    for number, dataset in enumerate(generate_sphere_slices(UNIFORM_OFFSETS_MM[:5])):
        dataset.update({"StudyDate": "20270101", "StudyTime": "1200", "StudyID": "1", "StudyInstanceUID": "1.2.3"})
        dataset.InstanceNumber = number
        file_set.add(dataset)
    file_set.write(tmp_path)
    assert read_anatomy(tmp_path / "DICOMDIR").voxels.shape == (5, 64, 80)


def test_read_dicom_deflated_over_size_limit_raises_too_large(tmp_path, rng, monkeypatch):
    slices = list(generate_sphere_slices(UNIFORM_OFFSETS_MM[:5]))
    for dataset in slices:
        dataset.file_meta.TransferSyntaxUID = pydicom.uid.DeflatedExplicitVRLittleEndian
    assert len(read_anatomy(save_slices(tmp_path, slices, rng)).voxels) == 5
    monkeypatch.setattr("pclenav_ros.anatomy.volume.MAX_VOLUME_MB", 0.005)
    with assert_raises_code(ErrorCode.TOO_LARGE, "deflated"):
        read_anatomy(tmp_path)
