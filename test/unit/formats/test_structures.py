import gzip
import json

import numpy as np
import pytest
import SimpleITK as sitk
from helpers import assert_raises_code, write_points
from numpy.testing import assert_allclose
from shapes import make_sphere

from pclenav_ros.errors import ErrorCode
from pclenav_ros.formats.meshes import write_mesh
from pclenav_ros.formats.structures import read_structures
from pclenav_ros.formats.trajectories import read_trajectories


def make_layers():
    layers = np.zeros((2, 10, 12, 14), np.uint8)
    layers[0, 1:4, 1:4, 1:4] = 1
    layers[0, 5:8, 5:8, 9:12] = 2
    layers[1, 1:6, 1:6, 1:6] = 1
    return layers


def write_segmentation(path, layers, fields):
    """Write an NRRD file in RAS as Slicer does, with a leading list axis if there are several layers."""
    is_layered = len(layers) > 1
    lines = [
        "NRRD0004",
        "type: unsigned char",
        f"dimension: {3 + is_layered}",
        "space: right-anterior-superior",
        f"sizes: {f'{len(layers)} ' * is_layered}14 12 10",
        f"space directions: {'none ' * is_layered}(2,0,0) (0,1,0) (0,0,1)",
        f"kinds: {'list ' * is_layered}domain domain domain",
        "encoding: gzip",
        "space origin: (10,20,30)",
        *(f"{key}:={value}" for key, value in fields.items()),
    ]
    path.write_bytes("\n".join([*lines, "", ""]).encode() + gzip.compress(np.moveaxis(layers, 0, -1).tobytes()))
    return path


def describe_segments(*segments):
    keys = "Name", "Layer", "LabelValue"
    return {
        f"Segment{number}_{key}": value
        for number, segment in enumerate(segments)
        for key, value in zip(keys, segment, strict=False)
    }


def get_centers_mm(structures):
    return {name: structure.mesh.vertices.mean(0).round(1).tolist() for name, structure in structures.items()}


def test_read_structures_overlapping_segments_keep_names_positions_and_color(tmp_path):
    fields = describe_segments(("Artère", 0, 1), ("optic nerve", 0, 2), ("tumor", 1, 1), ("empty", 1, 7))
    path = write_segmentation(tmp_path / "a.seg.nrrd", make_layers(), {**fields, "Segment2_Color": "1 0.5 0"})
    structures = read_structures([path])
    expected_mm = {"Artère": [-14, -22, 32], "optic nerve": [-30, -26, 36], "tumor": [-16, -23, 33]}
    assert get_centers_mm(structures) == expected_mm
    assert structures["tumor"].color == (1, 0.5, 0)


def test_read_structures_segmentation_without_label_values_uses_one_layer_each(tmp_path):
    path = write_segmentation(tmp_path / "a.seg.nrrd", make_layers()[::-1], describe_segments(["tumor"], ["rest"]))
    assert get_centers_mm(read_structures([path]))["tumor"] == [-16, -23, 33]


def test_read_structures_label_maps_and_mesh_are_named_after_their_files(tmp_path):
    for name, layer in zip(["labels.nii.gz", "tumor.mha"], make_layers(), strict=True):
        sitk.WriteImage(sitk.GetImageFromArray(layer), tmp_path / name)
    write_mesh(tmp_path / "eye.ply", make_sphere((1, 2, 3), 5), replace=False)
    expected_mm = {"eye": [1, 2, 3], "labels_1": [2, 2, 2], "labels_2": [10, 6, 6], "tumor": [3, 3, 3]}
    assert get_centers_mm(read_structures(sorted(tmp_path.iterdir()))) == expected_mm


@pytest.mark.parametrize(
    ("voxels", "code"),
    [
        (np.zeros((5, 5, 5), np.uint8), ErrorCode.FILE_UNREADABLE),
        (np.full((5, 5, 5), 0.3), ErrorCode.FILE_UNREADABLE),
        (np.arange(125, dtype=np.int16).reshape(5, 5, 5), ErrorCode.TOO_LARGE),
    ],
)
def test_read_structures_volume_that_is_no_label_map_is_rejected(tmp_path, voxels, code):
    sitk.WriteImage(sitk.GetImageFromArray(voxels), tmp_path / "a.nrrd")
    with assert_raises_code(code):
        read_structures([tmp_path / "a.nrrd"])


def test_read_structures_equal_names_are_rejected(tmp_path):
    fields = describe_segments(("Optic nerve", 0, 1), ("optic_nerve", 0, 2))
    with assert_raises_code(ErrorCode.DUPLICATE_NAME):
        read_structures([write_segmentation(tmp_path / "a.seg.nrrd", make_layers()[:1], fields)])


def write_lines(path, *lines):
    markups = [
        {
            "type": "Line",
            "coordinateSystem": "RAS",
            "controlPoints": [{"label": label, "position": [index, 2, 3]} for index, label in enumerate(labels)],
            **({"name": name} if name else {}),
        }
        for name, *labels in lines
    ]
    path.write_text(json.dumps({"markups": markups}))
    return path


def test_read_trajectories_slicer_lines_are_named_and_directed(tmp_path):
    lines = ("Biopsy", "L-1", "L-2"), ("", "left-1", "left-2"), ("", "Target", "Entry")
    trajectories = read_trajectories([write_lines(tmp_path / "drill.mrk.json", *lines)])
    assert list(trajectories) == ["Biopsy", "left", "drill"]
    assert_allclose(trajectories["left"].target_mm, [-1, -2, 3])
    assert_allclose(trajectories["drill"].entry_mm, [-1, -2, 3])


def test_read_trajectories_table_pairs_points_by_name(tmp_path):
    points = {"a target": (0, 0, 9), "b entry": (1, 1, 1), "a entry": (0, 0, 1), "b target": (5, 1, 1)}
    trajectories = read_trajectories([write_points(tmp_path / "lines.csv", points)])
    assert {name: line.direction.tolist() for name, line in trajectories.items()} == {"a": [0, 0, 1], "b": [1, 0, 0]}


def test_read_trajectories_line_with_one_point_is_rejected(tmp_path):
    with assert_raises_code(ErrorCode.BAD_TABLE, "1 defined points"):
        read_trajectories([write_lines(tmp_path / "a.mrk.json", ("a", "a-1"))])
