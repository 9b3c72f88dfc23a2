import imagecodecs
import numpy as np
import pydicom
import pydicom.fileset
import pytest
from dicom_series import (
    UNIFORM_OFFSETS_MM,
    assert_skin_is_sphere,
    generate_sphere_slices,
    save_slices,
)
from pydicom.encaps import encapsulate

from pclenav_ros.formats.anatomy_input import read_anatomy


@pytest.mark.parametrize(("value", "range_limit"), [(4095, None), (3000, 3500), (63536, None)])
def test_read_dicom_with_pixel_padding_converts_it_to_air(tmp_path, rng, value, range_limit):
    slices = list(generate_sphere_slices())
    for dataset in slices:
        pixels = dataset.pixel_array.copy()
        pixels[:8] = pixels[-8:] = pixels[:, :10] = pixels[:, -10:] = value + 100 * bool(range_limit)
        dataset.set_pixel_data(pixels, "MONOCHROME2", 16)
        dataset.add_new("PixelPaddingValue", "US", value)
        dataset.add_new("PixelPaddingRangeLimit", "US", range_limit)
    volume = read_anatomy(save_slices(tmp_path, slices, rng))
    assert volume.voxels.max() <= 0
    assert_skin_is_sphere(volume)


@pytest.mark.parametrize("is_inverted", [True, False])
def test_read_dicom_monochrome1_gives_sphere(tmp_path, rng, is_inverted):
    slices = list(generate_sphere_slices())
    for dataset in slices:
        dataset.set_pixel_data(4095 - dataset.pixel_array if is_inverted else dataset.pixel_array, "MONOCHROME1", 12)
    volume = read_anatomy(save_slices(tmp_path, slices, rng))
    assert volume.voxels[30, 30, 40] - volume.voxels[0, 0, 0] == pytest.approx(1000, abs=2)
    assert_skin_is_sphere(volume)


def test_read_dicom_with_values_over_int16_does_not_clip(tmp_path, rng):
    slices = list(generate_sphere_slices())
    for dataset in slices:
        dataset.set_pixel_data(dataset.pixel_array * 60, "MONOCHROME2", 16)
    assert_skin_is_sphere(read_anatomy(save_slices(tmp_path, slices, rng)))


@pytest.mark.parametrize(
    ("transfer_syntax", "is_signed", "tolerance"),
    [
        (pydicom.uid.JPEGExtended12Bit, False, 3),
        (pydicom.uid.HTJ2KLossless, False, 0),
        (pydicom.uid.HTJ2KLosslessRPCL, True, 0),
        (pydicom.uid.HTJ2K, True, 0),
    ],
)
def test_read_dicom_compressed_series_returns_original_values(tmp_path, rng, transfer_syntax, is_signed, tolerance):
    slices = list(generate_sphere_slices(UNIFORM_OFFSETS_MM[28:33]))
    expected = np.array([dataset.pixel_array for dataset in slices], np.int16) - 1024
    for dataset, values in zip(slices, expected, strict=True):
        if is_signed:
            dataset.set_pixel_data(values, "MONOCHROME2", 16)
            dataset.RescaleIntercept = 0
        if transfer_syntax == pydicom.uid.JPEGExtended12Bit:
            encoded = imagecodecs.jpeg8_encode(dataset.pixel_array, level=100, bitspersample=12)
        else:
            encoded = imagecodecs.htj2k_encode(dataset.pixel_array, reversible=True)
        dataset.PixelData = encapsulate([bytes(encoded)])
        dataset["PixelData"].VR = "OB"
        dataset.file_meta.TransferSyntaxUID = transfer_syntax
    assert np.abs(read_anatomy(save_slices(tmp_path, slices, rng)).voxels - expected).max() <= tolerance
