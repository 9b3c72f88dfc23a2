import pytest
from helpers import assert_raises_code

from pclenav_ros.bench.loops import run_loop_benchmark
from pclenav_ros.bench.scans import create_dome_simulator, run_scan
from pclenav_ros.bench.simulated_labs import BenchmarkSetup, SimulatedLab
from pclenav_ros.control.config import ControllerConfig
from pclenav_ros.control.rig_response import RigResponse
from pclenav_ros.errors import ErrorCode
from pclenav_ros.formats.images import read_texture
from pclenav_ros.sim.probe.closed_loop import MOUNT
from pclenav_ros.sim.probe.scene import Rig, Scene

WRAPPED_MICROSCOPE = """
import numpy as np
from pclenav_ros.sim.probe.optics import Microscope, Optics, Specimen

class Wrapper:
    def __init__(self, probe_seed, site_seed, texture):
        rng = np.random.default_rng(probe_seed)
        optics = Optics.sample_probe(rng)
        self.depth_of_focus_um = optics.half_signal_um
        self.microscope = Microscope(optics, rng)
        self.specimen = Specimen(texture, optics, np.random.default_rng(site_seed))

    def render(self, tilt_deg, gap_um, shift_um):
        return self.microscope.render_image(self.specimen, np.tan(np.radians(tilt_deg)), gap_um, tuple(shift_um))

create_microscope = Wrapper
"""


def assert_loops_converge(setup, max_mean_tilt_deg):
    results = run_loop_benchmark(setup, 4, ControllerConfig())
    assert results["commissioned_first_try"] == 1
    assert results["aligned_within_range"] == 1
    assert results["final_tilt_deg"] < max_mean_tilt_deg
    assert results["median_s"] < 8
    assert results["worst_indentation_um"] < 15


@pytest.mark.slow
def test_loop_benchmark_with_a_microscope_file_commissions_and_aligns(model, tmp_path):
    (tmp_path / "microscope.py").write_text(WRAPPED_MICROSCOPE)
    assert_loops_converge(BenchmarkSetup(model.estimator, Scene(seed=1, microscope=tmp_path / "microscope.py")), 0.5)


@pytest.mark.slow
def test_loop_benchmark_with_the_independent_microscope_commissions_and_aligns(model, shared):
    textures = [read_texture(path) for path in sorted((shared / "data/pcle/textures").glob("*.png"))]
    scene = Scene(seed=1, microscope=shared / "acceptance/volumetric_microscope.py", video_delay_s=0.05)
    assert_loops_converge(BenchmarkSetup(model.estimator, scene, textures), 0.7)


def test_scan_across_a_dome_stays_in_range(model):
    lab = SimulatedLab(BenchmarkSetup(model.estimator, Scene(seed=1)), 0)
    result = run_scan(create_dome_simulator(lab, 0), lab.true_mount, RigResponse(), ControllerConfig())
    assert result.in_range_fraction > 0.95
    assert result.speed_mm_s > 0.07


@pytest.mark.parametrize(
    ("source", "code", "message"),
    [
        (None, ErrorCode.FILE_MISSING, "does not exist"),
        ("import", ErrorCode.FILE_UNREADABLE, "SyntaxError"),
        ("value = 1", ErrorCode.FILE_UNREADABLE, "does not define create_microscope"),
        ("def create_microscope(): pass", ErrorCode.BAD_PARAMETER, "TypeError"),
        ("def create_microscope(*_): pass", ErrorCode.BAD_PARAMETER, "render"),
    ],
)
def test_rig_with_an_invalid_microscope_file_names_the_cause(tmp_path, source, code, message):
    path = tmp_path / "microscope.py"
    if source:
        path.write_text(source)
    with assert_raises_code(code, message):
        Rig(MOUNT, Scene(microscope=path))
