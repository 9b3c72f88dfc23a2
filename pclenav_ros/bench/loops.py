"""Closed-loop alignment of simulated rigs that were commissioned on another site, against the ground truth."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from pclenav_ros.bench.simulated_labs import LOOPS_PER_PROBE, BenchmarkSetup, SimulatedLab
from pclenav_ros.commissioning.record import CommissioningRecord
from pclenav_ros.control.config import ControllerConfig
from pclenav_ros.control.rig_response import RigResponse
from pclenav_ros.control.states import ControllerState
from pclenav_ros.errors import PclenavError
from pclenav_ros.progress import ProgressCallback, ignore_progress
from pclenav_ros.robot.probe_geometry import ProbeMount
from pclenav_ros.sim.probe.closed_loop import ClosedLoopSimulator
from pclenav_ros.tilt.metrics import WORKING_RANGE_DEG
from pclenav_ros.tilt.output_calibration import Z_90

START_TILT_DEG = (5.0, 10.0)
LOOP_TIMEOUT_S = 20.0
_REST_DURATION_S = 2.0  # longer than the controller ignores single frames after a check


@dataclass(frozen=True)
class LoopResult:
    tilt_deg: float
    indentation_um: float  # the largest, at the center of the probe
    outcome: str  # the final state, or the code of the error that ended the arming
    seconds: float = math.inf  # from arming to the start of the final rest
    drift_um: float = 0.0
    gap_error_um: float = math.nan  # from the working gap
    gap_score: float = math.nan  # error of the controller's gap estimate, in its standard deviations
    frame_gap_score: float = math.nan  # the same for one calibrated frame


def run_loop(
    simulator: ClosedLoopSimulator, mount: ProbeMount, response: RigResponse, config: ControllerConfig
) -> LoopResult:
    """Arm the controller, and run until it has rested for some time."""
    runner = simulator.arm_controller(mount, response, config)
    start_s = simulator.now_s
    rest_start_s = math.inf
    drift_um = 0.0
    try:
        while simulator.now_s < (
            start_s + LOOP_TIMEOUT_S if rest_start_s == math.inf else rest_start_s + _REST_DURATION_S
        ):
            output = simulator.run_cycle(runner)
            if not output.is_resting:
                rest_start_s = math.inf
                drift_um = max(drift_um, math.hypot(*simulator.truth.shift_um))
            elif rest_start_s == math.inf:
                rest_start_s = simulator.now_s
    except PclenavError as error:
        return LoopResult(
            simulator.truth.tilt_deg, max(0.0, -simulator.min_gap_um), error.code.value, drift_um=drift_um
        )

    truth = simulator.truth
    estimate, stddev = runner.controller.get_estimate()
    frame = simulator.estimate_at(simulator.pose)
    assert frame is not None
    frame_estimate, frame_stddev = response.calibrate_estimate(frame)
    return LoopResult(
        tilt_deg=truth.tilt_deg,
        indentation_um=max(0.0, -simulator.min_gap_um),
        outcome=output.state.value if output.is_resting else "timeout",
        seconds=rest_start_s - start_s,
        drift_um=drift_um,
        gap_error_um=abs(truth.gap_um - config.override_response(response).working_gap_um),
        gap_score=(estimate[2] - truth.gap_um) / stddev[2],
        frame_gap_score=(frame_estimate[2] - truth.gap_um) / frame_stddev[2],
    )


def run_probe_loops(
    lab: SimulatedLab, record: CommissioningRecord, loop_count: int, config: ControllerConfig
) -> list[LoopResult]:
    """Run each loop on another site. If `record` is of a failed commissioning, every loop counts as failed."""
    results = []
    for site_index in range(loop_count):
        simulator = lab.create_simulator(site_index, start_tilt_deg=START_TILT_DEG)
        if record.fault:
            results.append(LoopResult(simulator.truth.tilt_deg, 0.0, "not_commissioned"))
        else:
            results.append(run_loop(simulator, *record.get_calibration(), config))
    return results


def run_loop_benchmark(
    setup: BenchmarkSetup, loop_count: int, config: ControllerConfig, on_progress: ProgressCallback = ignore_progress
) -> dict[str, object]:
    attempts: list[list[CommissioningRecord]] = []
    results: list[LoopResult] = []
    while len(results) < loop_count:
        lab = SimulatedLab(setup, len(attempts))
        attempts.append(lab.commission_with_retries())
        results += run_probe_loops(lab, attempts[-1][-1], min(LOOPS_PER_PROBE, loop_count - len(results)), config)
        on_progress(len(results) / loop_count, "")
    return {
        "probes": len(attempts),
        "commissioned_first_try": sum(not records[0].fault for records in attempts),
        "longest_commissioning_s": max(record.seconds or 0.0 for records in attempts for record in records),
        **summarize_loops(results),
    }


def summarize_loops(results: Sequence[LoopResult]) -> dict[str, object]:
    tilts_deg = np.array([result.tilt_deg for result in results])
    is_aligned = np.array([result.outcome == ControllerState.ALIGNED for result in results])
    is_within_range = tilts_deg <= WORKING_RANGE_DEG
    return {
        "loops": len(results),
        "final_tilt_deg": float(tilts_deg.mean()),
        "worst_tilt_deg": float(tilts_deg.max()),
        "within_range": float(is_within_range.mean()),
        "aligned_within_range": float(np.mean(is_aligned & is_within_range)),
        "aligned_outside_range": float(np.mean(is_aligned & ~is_within_range)),
        "median_s": float(np.median([result.seconds for result in results])),
        "gap_error_um": _average_finite([result.gap_error_um for result in results]),
        "gap_interval_covers": _compute_coverage([result.gap_score for result in results]),
        "frame_gap_interval_covers": _compute_coverage([result.frame_gap_score for result in results]),
        "worst_indentation_um": max(result.indentation_um for result in results),
        "worst_drift_um": max(result.drift_um for result in results),
        "stopped_by": dict(Counter(result.outcome for result in results if result.outcome != ControllerState.ALIGNED)),
    }


def _average_finite(values: Sequence[float]) -> float:
    finite_values = [value for value in values if math.isfinite(value)]
    return float(np.mean(finite_values)) if finite_values else math.nan


def _compute_coverage(scores: Sequence[float]) -> float:
    return _average_finite([float(abs(score) <= Z_90) for score in scores if math.isfinite(score)])
