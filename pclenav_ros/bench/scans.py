"""Scans of simulated rigs across a dome and over flat tissue, against the ground truth."""

import math
from collections import Counter
from dataclasses import dataclass

import numpy as np

from pclenav_ros.bench.loops import LOOP_TIMEOUT_S
from pclenav_ros.bench.simulated_labs import BenchmarkSetup, SimulatedLab, generate_sites
from pclenav_ros.control.config import ControllerConfig
from pclenav_ros.control.rig_response import RigResponse
from pclenav_ros.control.runner import ControllerRunner
from pclenav_ros.errors import PclenavError
from pclenav_ros.geometry.transforms import normalize_vectors, transform_points
from pclenav_ros.progress import ProgressCallback, ignore_progress
from pclenav_ros.robot.probe_geometry import ProbeMount
from pclenav_ros.robot.safety_monitor import SafetyConfig
from pclenav_ros.sim.probe.closed_loop import MOUNT, ClosedLoopSimulator
from pclenav_ros.tilt.metrics import WORKING_RANGE_DEG

_DOME_RADIUS_MM = 15.0
_SCAN_LENGTH_MM = 3.0
GAP_TOLERANCE_UM = 35.0
_SCAN_TIMEOUT_S = 60.0
_FLAT_SCAN_LENGTH_MM = 0.4
_FLAT_START_TILT_DEG = (0.0, 3.0)


@dataclass(frozen=True)
class ScanResult:
    in_range_fraction: float  # of the whole length, reached or not, with both tilt and gap in range
    speed_mm_s: float
    error_code: str


def create_dome_simulator(lab: SimulatedLab, site_index: int) -> ClosedLoopSimulator:
    """Return a simulator whose upright probe is on the dome's flank, half a scan from the apex."""
    flank_deg = math.degrees(math.asin(_SCAN_LENGTH_MM / 2 / _DOME_RADIUS_MM))
    limits = SafetyConfig(max_excursion_um=4000)
    return lab.create_simulator(
        site_index, limits, start_tilt_deg=(flank_deg, flank_deg), dome_radius_mm=_DOME_RADIUS_MM
    )


def run_scan(
    simulator: ClosedLoopSimulator, mount: ProbeMount, response: RigResponse, config: ControllerConfig
) -> ScanResult:
    """Align the probe, then send it across the apex."""
    runner = simulator.arm_controller(mount, response, config)
    working_gap_um = config.override_response(response).working_gap_um
    direction = normalize_vectors(simulator.rig.tissue_axes[2] * [1, 1, 0])
    reached_mm = 0.0
    in_range_mm = 0.0
    start_s = math.inf
    error_code = ""
    try:
        _run_until_resting(simulator, runner)
        runner.set_goal(MOUNT.tip_m + direction * _SCAN_LENGTH_MM / 1000, simulator.now_s)
        start_s = simulator.now_s
        while reached_mm < _SCAN_LENGTH_MM - 0.002 and simulator.now_s < start_s + _SCAN_TIMEOUT_S:
            simulator.run_cycle(runner)
            truth = simulator.truth
            position_mm = 1000 * (transform_points(simulator.pose, MOUNT.tip_m) - MOUNT.tip_m) @ direction
            if truth.tilt_deg <= WORKING_RANGE_DEG and abs(truth.gap_um - working_gap_um) <= GAP_TOLERANCE_UM:
                in_range_mm += max(0.0, position_mm - reached_mm)
            reached_mm = max(reached_mm, position_mm)
    except PclenavError as error:
        error_code = error.code.value
    speed_mm_s = reached_mm / (simulator.now_s - start_s) if reached_mm else 0.0
    return ScanResult(in_range_mm / _SCAN_LENGTH_MM, speed_mm_s, error_code)


def run_flat_scan(
    simulator: ClosedLoopSimulator, mount: ProbeMount, response: RigResponse, config: ControllerConfig
) -> tuple[float, float, float]:
    """Return the true tilt in degrees before a short scan, its mean during the scan, and the tilt after it."""
    runner = simulator.arm_controller(mount, response, config)
    _run_until_resting(simulator, runner)
    initial_tilt_deg = simulator.truth.tilt_deg
    runner.set_goal(MOUNT.tip_m + np.array([_FLAT_SCAN_LENGTH_MM / 1000, 0, 0]), simulator.now_s)
    tilts_deg = _run_until_resting(simulator, runner)
    return initial_tilt_deg, float(np.mean(tilts_deg)), tilts_deg[-1]


def _run_until_resting(simulator: ClosedLoopSimulator, runner: ControllerRunner) -> list[float]:
    """Return the true tilt in degrees after each cycle."""
    deadline_s = simulator.now_s + LOOP_TIMEOUT_S
    tilts_deg = []
    is_resting = False
    while not is_resting and simulator.now_s < deadline_s:
        is_resting = simulator.run_cycle(runner).is_resting
        tilts_deg.append(simulator.truth.tilt_deg)
    return tilts_deg


def run_scan_benchmark(
    setup: BenchmarkSetup, scan_count: int, config: ControllerConfig, on_progress: ProgressCallback = ignore_progress
) -> dict[str, object]:
    results = []
    flat_tilts_deg = []
    flat_error_codes: Counter[str] = Counter()
    for lab, record, site_index in generate_sites(setup, scan_count, on_progress):
        if record.fault:
            results.append(ScanResult(0.0, 0.0, "not_commissioned"))
        else:
            calibration = record.get_calibration()
            results.append(run_scan(create_dome_simulator(lab, site_index), *calibration, config))
            try:
                flat_simulator = lab.create_simulator(site_index, start_tilt_deg=_FLAT_START_TILT_DEG)
                flat_tilts_deg.append(run_flat_scan(flat_simulator, *calibration, config))
            except PclenavError as error:
                flat_error_codes[error.code.value] += 1
    return {
        "scans": len(results),
        "within_range": float(np.mean([result.in_range_fraction for result in results])),
        "worst_within_range": min(result.in_range_fraction for result in results),
        "median_mm_s": float(np.median([result.speed_mm_s for result in results])),
        "slowest_mm_s": min(result.speed_mm_s for result in results),
        "stopped_by": dict(Counter(result.error_code for result in results if result.error_code)),
        "flat_tilt_before_during_after_deg": np.mean(flat_tilts_deg, 0).round(2).tolist() if flat_tilts_deg else [],
        "flat_stopped_by": dict(flat_error_codes),
    }
