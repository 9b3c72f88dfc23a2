"""Area scans of simulated tissue, against the ground truth."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from pclenav_ros.bench.loops import LOOP_TIMEOUT_S
from pclenav_ros.bench.scans import GAP_TOLERANCE_UM
from pclenav_ros.bench.simulated_labs import BenchmarkSetup, generate_sites
from pclenav_ros.control.config import ControllerConfig
from pclenav_ros.control.rig_response import RigResponse
from pclenav_ros.control.scanning.coverage import CoverageMap
from pclenav_ros.control.scanning.request import ScanRequest
from pclenav_ros.control.states import ControllerState
from pclenav_ros.errors import PclenavError
from pclenav_ros.geometry.transforms import Array
from pclenav_ros.progress import ProgressCallback, ignore_progress
from pclenav_ros.robot.probe_geometry import ProbeMount
from pclenav_ros.robot.safety_monitor import SafetyConfig
from pclenav_ros.sim.probe.closed_loop import ClosedLoopSimulator
from pclenav_ros.tilt.estimate import TiltEstimate
from pclenav_ros.tilt.metrics import WORKING_RANGE_DEG

SCAN_LIMITS = SafetyConfig(max_excursion_um=2500, max_depth_um=500, max_tip_mm_s=2.5, max_step_um=100, max_turn_deg_s=8)
STAGE_SPEED_MM_S = 5.0
START_TILT_DEG = (0.0, 3.0)
_SCAN_TIMEOUT_S = 600.0
_CELLS_PER_RADIUS = 24


@dataclass(frozen=True)
class AreaResult:
    error_code: str
    covered_fraction: float = 0.0  # by valid frames whose true tilt and gap are in range
    reported_fraction: float = 0.0  # the controller's own estimate of that
    area_mm2_per_min: float = 0.0
    indentation_um: float = 0.0  # the largest during the scan
    check_count: int = 0


def run_area_scan(
    simulator: ClosedLoopSimulator,
    mount: ProbeMount,
    response: RigResponse,
    config: ControllerConfig,
    request: ScanRequest,
) -> AreaResult:
    """Align the probe, and then scan. The rate counts from the request, and includes checks and revisits."""
    runner = simulator.arm_controller(mount, response, config)
    working_gap_um = config.override_response(response).working_gap_um
    size_um = 1000 * np.array([request.width_mm, request.height_mm])
    coverage = CoverageMap(size_um, response.radius_um, _CELLS_PER_RADIUS)
    estimate_at = simulator.estimate_at

    def record_frame(pose: Array) -> TiltEstimate | None:
        estimate = estimate_at(pose)
        truth = simulator.truth
        is_in_range = truth.tilt_deg <= WORKING_RANGE_DEG and abs(truth.gap_um - working_gap_um) <= GAP_TOLERANCE_UM
        if estimate and estimate.valid and is_in_range:
            coverage.add_frame(np.subtract(truth.shift_um, center_um))
        return estimate

    check_count = 0
    try:
        while not simulator.run_cycle(runner).is_resting and simulator.now_s < LOOP_TIMEOUT_S:
            pass
        center_um = simulator.truth.shift_um
        simulator.estimate_at = record_frame
        simulator.min_gap_um = math.inf
        runner.start_scan(request, simulator.now_s)
        state = ControllerState.SCANNING
        while (progress := runner.controller.scan_progress) and progress.is_active:
            previous_state = state
            state = simulator.run_cycle(runner).state
            check_count += state is ControllerState.CHECKING and previous_state is not state
            if simulator.now_s > _SCAN_TIMEOUT_S:
                runner.cancel_motion(simulator.now_s)
    except PclenavError as error:
        return AreaResult(error.code.value, coverage.covered_fraction, indentation_um=max(0.0, -simulator.min_gap_um))
    assert progress is not None
    return AreaResult(
        error_code=progress.error.code.value if progress.error else "",
        covered_fraction=coverage.covered_fraction,
        reported_fraction=progress.covered_fraction,
        area_mm2_per_min=60
        * coverage.covered_fraction
        * request.width_mm
        * request.height_mm
        / max(progress.seconds, 1e-3),
        indentation_um=max(0.0, -simulator.min_gap_um),
        check_count=check_count,
    )


def run_area_benchmark(
    setup: BenchmarkSetup,
    request: ScanRequest,
    waveforms: Sequence[Path],
    scan_count: int,
    config: ControllerConfig,
    on_progress: ProgressCallback = ignore_progress,
) -> dict[str, object]:
    """Run each scan on another site, with the `waveforms` used cyclically."""
    results = []
    fields_um = []
    for index, (lab, record, site_index) in enumerate(generate_sites(setup, scan_count, on_progress)):
        if not site_index:
            fields_um.append(round(2 * record.response.radius_um) if record.response else None)
        if record.fault:
            results.append(AreaResult("not_commissioned"))
        else:
            waveform = waveforms[index % len(waveforms)] if waveforms else None
            simulator = lab.create_simulator(
                site_index, SCAN_LIMITS, STAGE_SPEED_MM_S, start_tilt_deg=START_TILT_DEG, waveform=waveform
            )
            results.append(run_area_scan(simulator, *record.get_calibration(), config, request))
    return {"usable_fields_um": fields_um, **summarize_areas(results)}


def summarize_areas(results: Sequence[AreaResult]) -> dict[str, object]:
    return {
        "scans": len(results),
        "covered": float(np.mean([result.covered_fraction for result in results])),
        "worst_covered": min(result.covered_fraction for result in results),
        "reported_covered": float(np.mean([result.reported_fraction for result in results])),
        "median_mm2_per_min": float(np.median([result.area_mm2_per_min for result in results])),
        "slowest_mm2_per_min": min(result.area_mm2_per_min for result in results),
        "mean_checks": float(np.mean([result.check_count for result in results])),
        "worst_indentation_um": max(result.indentation_um for result in results),
        "stopped_by": dict(Counter(result.error_code for result in results if result.error_code)),
    }
