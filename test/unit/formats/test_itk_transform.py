import numpy as np
import pytest
import SimpleITK as sitk
from helpers import write_points

from pclenav_ros.anatomy.landmarks import stack_points
from pclenav_ros.formats.itk_transform import read_tfm
from pclenav_ros.geometry.transforms import transform_points
from pclenav_ros.paths import get_shipped_case_path
from pclenav_ros.sim.patient.pointer_errors import POINTER_ERROR_PRESETS
from pclenav_ros.sim.patient.trials import RegistrationTrial


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("affine", (10, 4.7046, 34.5666)),
        ("rotation", (10, 2.3205, 35.9808)),
        ("LinearTransform_t", (21.228, 26.1817, 24.8285)),
    ],
)
def test_read_tfm_real_file_maps_known_point(shared, name, expected):
    assert np.allclose(
        transform_points(read_tfm(shared / f"data/slicer/transforms/{name}.tfm"), np.array([10, 20, 30])),
        expected,
        atol=1e-3,
    )


def test_write_tfm_stores_inverse_of_image_from_patient(pclenav, tmp_path, case, rng):
    trial = RegistrationTrial(case.face, POINTER_ERROR_PRESETS["phantom"], "entire_face", rng)
    write_points(tmp_path / "a.csv", trial.capture.landmarks, trial.capture.trace)
    assert pclenav("register", get_shipped_case_path(), "a.csv", "--tfm", "a.tfm").returncode == 0
    # Slicer transforms a node by the inverse of the stored transform.
    to_parent = sitk.ReadTransform(str(tmp_path / "a.tfm")).GetInverse()
    targets = stack_points(case.targets)
    in_patient = transform_points(np.linalg.inv(trial.image_from_patient), targets)
    assert np.abs([to_parent.TransformPoint(position) for position in in_patient.tolist()] - targets).max() < 1.5
