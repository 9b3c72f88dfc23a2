import numpy as np
import pytest
from helpers import assert_raises_code

from pclenav_ros.errors import ErrorCode
from pclenav_ros.formats import tilt_model
from pclenav_ros.formats.archive import read_archive, write_archive
from pclenav_ros.paths import get_shipped_case_path, get_shipped_tilt_model_path
from pclenav_ros.sim.probe.datasets import generate_site_images
from pclenav_ros.tilt.models.config import PRESETS
from pclenav_ros.tilt.models.factory import build_network
from pclenav_ros.tilt.output_calibration import OutputCalibration


def test_shipped_model_provenance_states_simulation_only(model):
    assert "Simulation only" in model.provenance["description"]


@pytest.mark.parametrize(
    "corrupt_model",
    [
        lambda header, arrays: header["calibration"].update(tilt_scale=2.0),
        lambda header, arrays: header["design"].update(depth=5),
        lambda header, arrays: header["design"].update(without="blur"),
        lambda header, arrays: arrays.pop("weights/to_gap.bias"),
        lambda header, arrays: arrays.update({"weights/to_gap.bias": np.zeros(2, np.float16)}),
        lambda header, arrays: arrays.update({"weights/position.weight": -arrays["weights/position.weight"]}),
        lambda header, arrays: arrays.update({"weights/to_gap.bias": np.nan * arrays["weights/to_gap.bias"]}),
    ],
)
def test_read_tilt_model_mismatched_weights_raises(tmp_path, corrupt_model):
    header, arrays = read_archive(get_shipped_tilt_model_path(), tilt_model.KIND, tilt_model.VERSION)
    corrupt_model(header, arrays)
    write_archive(tmp_path / "model", tilt_model.KIND, tilt_model.VERSION, header, arrays, replace=False)
    with assert_raises_code(ErrorCode.MODEL_MISMATCH):
        tilt_model.read_tilt_model(tmp_path / "model")


def test_read_tilt_model_version_1_reproduces_stored_tilt(tmp_path):
    image = next(generate_site_images(0, 0, 1))[0]
    design = PRESETS["compact"].design
    path = tmp_path / "model"
    tilt_model.write_tilt_model(path, build_network(design), OutputCalibration(), {}, image, replace=False)
    header, arrays = read_archive(path, tilt_model.KIND, tilt_model.VERSION)
    crop_keys = {"height", "width", "mirrored_columns", "diagonal_fill"}
    version_1_header = {
        "architecture": design.model_dump(exclude=crop_keys),
        "preprocessing": design.model_dump(include=crop_keys),
    }
    write_archive(
        path, tilt_model.KIND, 1, {**version_1_header, "provenance": {}, "check": header["check"]}, arrays, replace=True
    )
    estimate = tilt_model.read_tilt_model(path).estimator.estimate_tilt(image)
    assert estimate.tilt_deg == pytest.approx(header["check"]["tilt_deg"], abs=0.01)
    assert np.isnan([estimate.gap_um, *estimate.stddev]).all()


def test_read_tilt_model_missing_corrupt_foreign_or_newer_file_raises(tmp_path):
    path = tmp_path / "model"
    model_bytes = get_shipped_tilt_model_path().read_bytes()
    with assert_raises_code(ErrorCode.FILE_MISSING):
        tilt_model.read_tilt_model(path)
    for content in (
        b"",
        model_bytes[:-9],
        model_bytes[:-1] + bytes([model_bytes[-1] ^ 1]),
        get_shipped_case_path().read_bytes(),
    ):
        path.write_bytes(content)
        with assert_raises_code(ErrorCode.FILE_UNREADABLE):
            tilt_model.read_tilt_model(path)
    write_archive(path, tilt_model.KIND, tilt_model.VERSION + 1, {}, {"a": np.zeros(1)}, replace=True)
    with assert_raises_code(ErrorCode.NEWER_FORMAT):
        tilt_model.read_tilt_model(path)
