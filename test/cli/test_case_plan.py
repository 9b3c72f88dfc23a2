import numpy as np
import pytest
import SimpleITK as sitk
from helpers import assert_raises_code, make_phantom_image, parse_json_lines, write_points
from numpy.testing import assert_allclose
from shapes import make_sphere

from pclenav_ros.anatomy.structures import PlannedTrajectory, Structure
from pclenav_ros.errors import ErrorCode
from pclenav_ros.formats.case import edit_case, read_case, read_intensity_volume
from pclenav_ros.formats.meshes import write_mesh
from pclenav_ros.geometry.transforms import transform_points
from pclenav_ros.paths import get_shipped_case_path


def test_prepare_stores_plan_and_intensities_and_inspect_gives_distances(pclenav, tmp_path, case):
    image = make_phantom_image()
    image[:3, :3, :] = 3000  # text that is burned into a corner
    sitk.WriteImage(image, tmp_path / "scan.nrrd")
    write_points(tmp_path / "landmarks.csv", case.landmarks)
    write_points(tmp_path / "path.csv", {"entry": (0, -90, 10), "target": (0, -20, -10)})
    write_mesh(tmp_path / "tumor.ply", make_sphere((0, -20, -10), 8), replace=False)
    write_mesh(tmp_path / "Left carotid.ply", make_sphere((15, -20, -10), 3), replace=False)
    plan_options = "--structures", "tumor.ply", "Left carotid.ply", "--trajectories", "path.csv", "--name", "Trial 4"
    margin_options = "--margin-mm", "left_carotid=5", "--margin-mm", 1
    result = pclenav(
        "prepare", "scan.nrrd", "--landmarks", "landmarks.csv", *plan_options, *margin_options, "--out", "a"
    )
    assert result.returncode == 0

    records = parse_json_lines(pclenav("inspect", "a", "--at", 2, -20, -10, "--json"))
    assert records[-1]["distance_mm"] == pytest.approx({"tumor": -6, "Left carotid": 10}, abs=0.03)
    assert records[-2] == {"case": "Trial 4", "modality": "CT", "voxel_size_mm": [2, 2, 2]}
    volume = read_intensity_volume(tmp_path / "a")
    indices = np.argwhere(volume.voxels > -500)[::997]
    positions_mm = transform_points(volume.lps_from_ijk, indices[:, ::-1].astype(float)).tolist()
    expected_values = [image[image.TransformPhysicalPointToIndex(position)] for position in positions_mm]
    assert_allclose(volume.voxels[tuple(indices.T)], expected_values)
    assert volume.voxels.max() < 3000

    assert pclenav("prepare", "a", "--targets", "path.csv", "--out", "b").returncode == 0
    edited = read_case(tmp_path / "b")
    assert edited.has_same_anatomy(read_case(tmp_path / "a"))
    assert {name: item.margin_mm for name, item in edited.structures.items()} == {"tumor": 1, "Left carotid": 5}
    assert_allclose(edited.trajectories["path"].entry_mm, (0, -90, 10))
    assert np.array_equal(read_intensity_volume(tmp_path / "b").voxels, volume.voxels)

    content = (tmp_path / "b").read_bytes()
    index = content.index(volume.voxels[len(volume.voxels) // 2].tobytes())
    (tmp_path / "b").write_bytes(content[:index] + b"\1\1" + content[index + 2 :])
    with assert_raises_code(ErrorCode.FILE_UNREADABLE, "checksum"):
        read_intensity_volume(tmp_path / "b")


def test_edit_case_replaces_only_given_parts(tmp_path, case):
    edit_case(get_shipped_case_path(), tmp_path / "a", structures={"eye": Structure(make_sphere((30, -60, 0), 10))})
    edit_case(tmp_path / "a", tmp_path / "b", targets={"sella": np.array([0.0, -20, -10])})
    edited = read_case(tmp_path / "b")
    assert edited.has_same_anatomy(case)
    assert [*edited.structures, *edited.targets] == ["eye", "sella"]


@pytest.mark.parametrize(
    ("edits", "code"),
    [
        ({"structures": {"a": Structure(make_sphere((0, 0, 0), 0.01))}}, ErrorCode.WRONG_UNITS),
        ({"structures": {"a": Structure(make_sphere((0, 0, 900), 5))}}, ErrorCode.OFF_SKIN),
        ({"structures": {"a": Structure(make_sphere((0, 0, 0), 5), np.nan)}}, ErrorCode.BAD_PARAMETER),
        ({"trajectories": {"a": PlannedTrajectory(np.ones(3), np.ones(3))}}, ErrorCode.BAD_PARAMETER),
        ({"targets": {"Planum 60": np.zeros(3), "planum_60": np.ones(3)}}, ErrorCode.DUPLICATE_NAME),
    ],
)
def test_edit_case_with_invalid_plan_writes_nothing(tmp_path, edits, code):
    with assert_raises_code(code):
        edit_case(get_shipped_case_path(), tmp_path / "a", **edits)
    assert not (tmp_path / "a").exists()
