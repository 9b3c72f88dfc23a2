import numpy as np
import pytest
import SimpleITK as sitk
from helpers import assert_raises_code
from phantom_skin import assert_matches_phantom_skin, compute_distances_mm
from scipy import ndimage

from pclenav_ros.anatomy.landmark_detection import detect_landmarks
from pclenav_ros.anatomy.landmarks import stack_points
from pclenav_ros.anatomy.skin_extraction import extract_skin, extract_skin_at_threshold
from pclenav_ros.anatomy.surface import SkinSurface
from pclenav_ros.anatomy.volume import Volume
from pclenav_ros.errors import ErrorCode
from pclenav_ros.formats.anatomy_input import read_anatomy
from pclenav_ros.formats.points import read_landmarks
from pclenav_ros.sim.patient.head import make_phantom_volume

SPACING_MM = 2.0
PHANTOM = make_phantom_volume(SPACING_MM)
# The front of the head above the chin, which keeps the tests short.
HU = PHANTOM.voxels[15:85, :62]
LPS_FROM_IJK = PHANTOM.lps_from_ijk @ [[1, 0, 0, 0], [0, 1, 0, 0], [0, 0, 1, 15], [0, 0, 0, 1]]
Z, Y, X = SPACING_MM * np.indices(HU.shape) + LPS_FROM_IJK[2::-1, 3, None, None, None]
IS_HEAD = HU > -500
HEIGHT_MM = ndimage.distance_transform_edt(~IS_HEAD, sampling=SPACING_MM)
DEPTH_MM = ndimage.distance_transform_edt(IS_HEAD, sampling=SPACING_MM)
SHARP_HU = np.where(HU < 0, -500 + 500 * np.tanh(3 * np.arctanh((HU / 500 + 1).clip(-0.999, 0.999))), HU)


def make_volume(voxels):
    return Volume(voxels.astype(np.float32), LPS_FROM_IJK)


def measure_face_error_mm(mesh, case):
    """Return the 95th percentile of the distance from the true face to `mesh`."""
    vertices = case.skin.mesh.vertices
    face = vertices[np.linalg.norm(vertices - case.landmarks["nasion"], axis=1) < 55]
    return np.percentile(compute_distances_mm(SkinSurface(mesh), face), 95)


def add_layer(gap_mm, value_hu, region=True):
    is_layer = (gap_mm < HEIGHT_MM) & (gap_mm + 4 >= HEIGHT_MM) & region
    return make_volume(np.where(is_layer, value_hu, SHARP_HU))


@pytest.mark.parametrize(
    ("gap_mm", "region"), [(4, True), (10, True), (4, (X % 8 > 2) | (Z % 8 > 2))], ids=["near", "far", "perforated"]
)
def test_extract_skin_under_detached_mask_gives_skin(case, gap_mm, region):
    assert measure_face_error_mm(extract_skin(add_layer(gap_mm, 100, region)).mesh, case) < 0.5


@pytest.mark.parametrize(
    ("gap_mm", "value_hu"),
    [(3 + 5 * np.sin(X / 20), 100), (0, -400), (0, 300)],
    ids=["partly touching", "low density", "dense"],
)
def test_extract_skin_under_touching_mask_is_rejected(gap_mm, value_hu):
    with assert_raises_code(ErrorCode.NO_SKIN, "mask"):
        extract_skin(add_layer(gap_mm, value_hu))


def test_extract_skin_with_touching_head_rest_keeps_face(case):
    assert measure_face_error_mm(extract_skin(add_layer(3 + 5 * np.sin(Z / 20), 200, Y > -25)).mesh, case) < 0.5


@pytest.mark.parametrize(
    "labels", [(0, 1, 2, 3), (0, 5, 4, 1), (50, 51, 40, 12), (0, 1, 1000, 1 + X // 30 % 6 + 6 * (Z // 30 % 6))]
)
def test_extract_skin_from_label_map_gives_background_boundary(case, labels):
    voxels = np.select([~IS_HEAD, DEPTH_MM < 7, DEPTH_MM < 14], labels[:3], labels[3])
    assert measure_face_error_mm(extract_skin(make_volume(voxels)).mesh, case) < 1


@pytest.mark.parametrize("structure", ["brain", "skull"])
def test_extract_skin_from_label_map_without_skin_is_rejected(structure):
    is_orbit = np.hypot(np.abs(X) - 30, Z + 7) < 16
    voxels = (HU > 300) & ~(is_orbit & (Y < -30)) if structure == "skull" else DEPTH_MM > 25
    with assert_raises_code(ErrorCode.NO_SKIN, "label map"):
        extract_skin(make_volume(voxels))


@pytest.mark.parametrize(
    "voxels",
    [
        0.6 * (HU + 1000) - 1000,
        1.7 * (HU + 1000) - 1000,
        HU - 400,
        (HU + 1000) * np.exp(-(Y + 50) / 150) - 1000,
        np.where(np.hypot(X, Y + 10) > 128, -1000, 0.6 * HU),
        np.where(np.hypot(X, Y + 10) > 128, -3024, HU),
    ],
    ids=["low gain", "high gain", "offset", "shading", "padding of -1000", "padding of -3024"],
)
def test_extract_skin_from_cone_beam_values_gives_skin(case, voxels):
    assert measure_face_error_mm(extract_skin(make_volume(voxels)).mesh, case) < 0.6  # the phantom's edge is 8 mm wide


def test_extract_skin_from_noisy_ct_keeps_hounsfield_threshold(rng):
    assert extract_skin(make_volume(HU + rng.normal(0, 120, HU.shape))).threshold == -500


def simulate_mr(gain, noise_sigma, rng):
    """Return a magnitude image with a dark skull, in which soft tissue is 100 before the bias field `gain`."""
    signal = gain * np.where(HU > 300, 15, (HU.clip(max=0) + 1000) / 10)
    return make_volume(np.hypot(signal + rng.normal(0, noise_sigma, HU.shape), rng.normal(0, noise_sigma, HU.shape)))


@pytest.mark.parametrize(
    "gain",
    [np.exp((Y + 20) / 80), np.exp(X / 70), 1 - 0.7 * np.exp(-(X**2 + (Y + 90) ** 2 + Z**2) / 60**2)],
    ids=["posterior coil", "lateral coil", "dark face"],
)
def test_extract_skin_from_mr_with_bias_field_gives_skin(case, rng, gain):
    assert measure_face_error_mm(extract_skin(simulate_mr(gain, 1, rng)).mesh, case) < 1


def test_extract_skin_from_mr_with_face_in_the_noise_is_rejected(rng):
    with assert_raises_code(ErrorCode.NO_SKIN, "noise"):
        extract_skin(simulate_mr(np.exp((Y + 20) / 30), 6, rng))


def test_extract_skin_from_rescaled_values_gives_skin(case):
    volume = make_phantom_volume(3.0)
    scaled = Volume((volume.voxels + 1000) / 3000, volume.lps_from_ijk)
    assert_matches_phantom_skin(extract_skin(scaled).mesh, case)


def test_extract_skin_from_padded_ct_without_intercept_finds_threshold():
    volume = make_phantom_volume(3.0)
    volume.voxels[:] += 1024
    volume.voxels[:, :6, :6] = volume.voxels[:, -6:, -6:] = -2000
    assert 450 < extract_skin(volume).threshold < 600


def test_extract_skin_at_threshold_with_cavities_and_holder_excludes_them(case):
    volume = make_phantom_volume(2.0)
    volume.voxels[40:60, 30:50, 35:50] = -1000  # a sinus
    volume.voxels[:30, 55:65, 38:46] = -1000  # an airway that the end of the scan cuts open
    volume.voxels[:, -2:, :] = 200  # a board behind the head
    assert_matches_phantom_skin(extract_skin_at_threshold(volume, -500), case)


@pytest.mark.parametrize("threshold", [-2000, 3000, np.nan])
def test_extract_skin_at_threshold_outside_value_range_is_rejected(threshold):
    with assert_raises_code(ErrorCode.NO_SKIN, "--threshold"):
        extract_skin_at_threshold(make_phantom_volume(4.0), threshold)


@pytest.mark.parametrize("is_touching", [False, True])
def test_extract_skin_at_threshold_with_slab_removes_slab_and_keeps_face(case, is_touching):
    volume = make_phantom_volume(2.0)
    volume.voxels[:, 113 if is_touching else 115 :][:, :2] = 300
    mesh = extract_skin_at_threshold(volume, -500)
    assert compute_distances_mm(SkinSurface(mesh), np.vstack(list(case.face.regions.values()))).max() < 0.01
    assert compute_distances_mm(case.skin, mesh.vertices).max() < (16 if is_touching else 1)


def test_extract_skin_at_threshold_from_high_resolution_volume_keeps_skin_position(case):
    volume = make_phantom_volume(2.0)
    upsampled = Volume(
        ndimage.zoom(volume.voxels, (1, 4, 4), order=1, grid_mode=True, mode="nearest"),
        volume.lps_from_ijk @ [[0.25, 0, 0, -0.375], [0, 0.25, 0, -0.375], [0, 0, 1, 0], [0, 0, 0, 1]],
    )
    mesh = extract_skin_at_threshold(upsampled, -500)
    assert np.percentile(compute_distances_mm(case.skin, mesh.vertices), 95) < 0.15


@pytest.mark.parametrize(("name", "limit_mm"), [("cranium_ct", 0.4), ("adult_ct", 1.0), ("adult_mr", 1.0)])
def test_extract_skin_from_real_heads_gives_face_and_landmarks(shared, tmp_path, name, limit_mm):
    directory = shared / "data/heads" / name
    sitk.WriteImage(sitk.DICOMOrient(sitk.ReadImage(directory / "scan.nii.gz"), "SRA"), tmp_path / "scan.mha")
    expected_landmarks = read_landmarks(directory / "landmarks.csv")
    vertices = read_anatomy(directory / "skin.ply").vertices
    expected_face = vertices[np.linalg.norm(vertices - expected_landmarks["nasion"], axis=1) < 75]

    skin = SkinSurface(extract_skin(read_anatomy(tmp_path / "scan.mha")).mesh)

    skin_error_mm = np.percentile(compute_distances_mm(skin, expected_face), 90)
    landmark_errors_mm = np.linalg.norm(stack_points(detect_landmarks(skin)) - stack_points(expected_landmarks), axis=1)
    print(f"skin {skin_error_mm:.2f} mm at the 90th percentile; worst landmark {landmark_errors_mm.max():.1f} mm")
    assert skin_error_mm < limit_mm
    assert landmark_errors_mm.max() < 8


def test_extract_skin_at_threshold_from_mirrored_grid_has_outward_normals(case):
    mirror = np.diag([-1.0, 1, 1, 1])
    mirror[0, 3] = PHANTOM.voxels.shape[2] - 1
    mirrored = Volume(PHANTOM.voxels[..., ::-1], PHANTOM.lps_from_ijk @ mirror)
    assert_matches_phantom_skin(extract_skin_at_threshold(mirrored, -500), case)


def test_extract_skin_at_threshold_equal_to_voxel_values_has_no_degenerate_triangle():
    voxels = (250 * np.rint(PHANTOM.voxels / 250)).astype(np.int16)
    mesh = extract_skin_at_threshold(Volume(voxels, PHANTOM.lps_from_ijk), -500)
    assert np.linalg.norm(mesh.compute_area_normals(), axis=1).min() > 0
