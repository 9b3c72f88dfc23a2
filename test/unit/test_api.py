"""The examples of docs/python.md, and the validation of arguments."""

import re
import shutil
import subprocess
import sys
from pathlib import Path

import cv2
import numpy as np
import pytest
import SimpleITK as sitk
from bags import DEMO_BAG
from helpers import assert_raises_code

import pclenav_ros as pn
from pclenav_ros.errors import ErrorCode
from pclenav_ros.formats.points import read_capture, write_points
from pclenav_ros.geometry.transforms import make_transform
from pclenav_ros.sim.patient.head import make_phantom_volume
from pclenav_ros.sim.probe.closed_loop import MOUNT
from pclenav_ros.sim.probe.scene import Rig, Scene

ROOT = Path(__file__).resolve().parents[2]
CAPTURE_PATH = ROOT / "test/compatibility/data/capture.csv"
EXAMPLES = dict(re.findall(r"^## (.*)\n\n```python\n([^`]*)```", (ROOT / "docs/python.md").read_text(), re.MULTILINE))
STEP_UM = 40.0
FRAME_COUNT = 16


@pytest.fixture
def run_example(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run_example(title):
        variables = {}
        exec(EXAMPLES[title], variables)
        return variables

    return run_example


@pytest.fixture(scope="module")
def rig():
    return Rig(MOUNT, Scene(seed=1, start_tilt_deg=(0, 0), start_gap_um=10))


@pytest.fixture(scope="module")
def frames_directory(rig, tmp_path_factory):
    directory = tmp_path_factory.mktemp("frames")
    for index in range(FRAME_COUNT):
        pose = make_transform(translation=(index * STEP_UM * 1e-6, 0, 0))
        cv2.imwrite(str(directory / f"{index:02}.png"), rig.render_image(pose, index / 12))
    return directory


def test_import_loads_no_library_and_lists_the_interface():
    program = "import sys, pclenav_ros; print('numpy' in sys.modules, 'register' in dir(pclenav_ros))"
    assert subprocess.check_output([sys.executable, "-c", program], text=True).split() == ["False", "True"]
    assert all(getattr(pn, name).__doc__ for name in pn.__all__)


def test_example_estimate_tilt_gives_simulated_tilt(run_example, frames_directory):
    Path("frames").symlink_to(frames_directory)
    estimates = run_example("Estimate tilt")["estimates"]
    assert len(estimates) == FRAME_COUNT
    assert np.mean([estimate.tilt_deg for estimate in estimates], axis=0) == pytest.approx([0, 0], abs=1.5)


def test_example_read_bag_reproduces_recorded_tilt(run_example):
    Path("run.mcap").symlink_to(DEMO_BAG)
    variables = run_example("Read a bag")
    recorded = variables["recorded_tilts"][0]
    assert variables["estimate"].tilt_deg == pytest.approx(np.degrees([recorded.tilt_x, recorded.tilt_y]), abs=0.05)
    assert len(variables["tips"]) == len(list(variables["bag"].read_messages("navigation/tip"))) > 0


def test_example_prepare_and_register_agrees_with_shipped_case(run_example, case):
    volume = make_phantom_volume(2.0)
    image = sitk.GetImageFromArray(volume.voxels)
    image.SetSpacing((2.0, 2.0, 2.0))
    image.SetOrigin(volume.lps_from_ijk[:3, 3].tolist())
    sitk.WriteImage(image, "ct.nii.gz")
    write_points(Path("landmarks.csv"), case.landmarks)
    shutil.copy(CAPTURE_PATH, "capture.csv")
    result = run_example("Prepare and register")["result"]
    capture = read_capture(CAPTURE_PATH)
    expected = pn.register(
        case, {name.upper(): list(point) for name, point in capture.landmarks.items()}, capture.trace
    )
    assert result.accepted
    assert expected.accepted
    np.testing.assert_allclose(result.image_from_patient, expected.image_from_patient, atol=0.5)


def test_example_build_mosaic_places_frames_along_the_motion(run_example, frames_directory):
    Path("frames").symlink_to(frames_directory)
    variables = run_example("Build a mosaic")
    steps_px = np.diff(variables["positions_px"], axis=0)
    assert steps_px[:, 0] == pytest.approx(steps_px[:, 0].mean(), rel=0.1)
    assert variables["pixels"].shape[1] > 1.5 * variables["pixels"].shape[0]
    assert Path("site.ome.tif").is_file()


@pytest.mark.slow
def test_example_simulated_loop_aligns(run_example):
    run = run_example("Run the simulated loop")["run"]
    assert run.error is None
    assert run.states[-1] == "aligned"
    assert run.tilt_deg[0] == pytest.approx(6, abs=0.01)
    assert run.tilt_deg[-1] < 1.5
    assert run.time_s[-1] == pytest.approx(10)


@pytest.mark.parametrize(
    ("call", "code"),
    [
        (lambda case: pn.estimate_tilts(np.zeros((128, 128), np.uint8)), ErrorCode.BAD_FRAME),
        (lambda case: pn.build_mosaic([np.zeros((128, 128))], positions_um=[1, 2]), ErrorCode.BAD_PARAMETER),
        (lambda case: pn.read_bag(DEMO_BAG).read_messages("missing"), ErrorCode.BAD_BAG),
        (lambda case: pn.register(case, case.landmarks, np.zeros((3, 50))), ErrorCode.BAD_PARAMETER),
        (lambda case: pn.register(case, {"nasion": (0, 0, np.nan)}), ErrorCode.NOT_FINITE),
        (lambda case: pn.register(case, {"nasion": (0, 0, 0), "Nasion": (0, 0, 1)}), ErrorCode.DUPLICATE_NAME),
        (lambda case: pn.simulate_alignment(scene={"sed": 1}), ErrorCode.BAD_PARAMETER),
    ],
)
def test_api_with_invalid_argument_raises(case, call, code):
    with assert_raises_code(code):
        call(case)
