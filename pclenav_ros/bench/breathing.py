"""Closed loops on simulated breathing tissue, against the ground truth."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from pclenav_ros.bench.loops import START_TILT_DEG
from pclenav_ros.bench.simulated_labs import BenchmarkSetup, generate_sites
from pclenav_ros.control.config import ControllerConfig
from pclenav_ros.control.rig_response import RigResponse
from pclenav_ros.errors import PclenavError
from pclenav_ros.progress import ProgressCallback, ignore_progress
from pclenav_ros.robot.probe_geometry import ProbeMount
from pclenav_ros.robot.safety_monitor import SafetyConfig
from pclenav_ros.sim.probe.closed_loop import CYCLE_PERIOD_S, ClosedLoopSimulator
from pclenav_ros.tilt.metrics import WORKING_RANGE_DEG

_DURATION_S = 60.0
_SETTLING_S = 20.0
_CYCLES_PER_SAMPLE = 2
_MAX_RMS_ERROR_UM = 10.0
_MAX_INDENTATION_UM = 15.0
_MIN_TILT_FRACTION = 0.95


@dataclass(frozen=True)
class BreathingResult:
    """All but `early_indentation_um` are of the time after settling, and NaN if the arming ended."""

    outcome: str  # the final state, or the code of the error that ended the arming
    early_indentation_um: float = math.nan
    rms_error_um: float = math.nan  # of the gap, from the working gap
    indentation_um: float = math.nan
    tilt_fraction: float = math.nan  # of the time, within the working range


def make_breathing_limits(breathing_um: float) -> SafetyConfig:
    """Return the default limits, with room for motion of twice `breathing_um` in either direction."""
    defaults = SafetyConfig()
    return SafetyConfig(
        max_depth_um=defaults.max_depth_um + 2 * breathing_um,
        max_excursion_um=max(defaults.max_excursion_um, 300 + 3 * breathing_um),
    )


def run_breathing_loop(
    simulator: ClosedLoopSimulator, mount: ProbeMount, response: RigResponse, config: ControllerConfig
) -> BreathingResult:
    runner = simulator.arm_controller(mount, response, config)
    samples = []
    try:
        for _ in range(round(_DURATION_S / CYCLE_PERIOD_S / _CYCLES_PER_SAMPLE)):
            for _ in range(_CYCLES_PER_SAMPLE):
                state = simulator.run_cycle(runner).state
            truth = simulator.truth
            samples.append((truth.gap_um, truth.tilt_deg))
    except PclenavError as error:
        return BreathingResult(error.code.value, max(0.0, -simulator.min_gap_um))
    early, late = np.split(np.array(samples), [round(len(samples) * _SETTLING_S / _DURATION_S)])
    gaps_um, tilts_deg = late.T
    return BreathingResult(
        outcome=state.value,
        early_indentation_um=max(0.0, -float(early[:, 0].min())),
        rms_error_um=math.sqrt(np.mean((gaps_um - config.override_response(response).working_gap_um) ** 2)),
        indentation_um=max(0.0, -float(gaps_um.min())),
        tilt_fraction=float(np.mean(tilts_deg <= WORKING_RANGE_DEG)),
    )


def run_breathing_benchmark(
    setup: BenchmarkSetup,
    waveforms: Sequence[Path],
    loop_count: int,
    config: ControllerConfig,
    on_progress: ProgressCallback = ignore_progress,
) -> dict[str, object]:
    """Run each loop on another site, with the `waveforms` used cyclically."""
    results = []
    limits = make_breathing_limits(setup.scene.breathing_um)
    for index, (lab, record, site_index) in enumerate(generate_sites(setup, loop_count, on_progress)):
        if record.fault:
            results.append(BreathingResult("not_commissioned"))
        else:
            waveform = waveforms[index % len(waveforms)] if waveforms else None
            simulator = lab.create_simulator(site_index, limits, start_tilt_deg=START_TILT_DEG, waveform=waveform)
            results.append(run_breathing_loop(simulator, *record.get_calibration(), config))
    return summarize_breathing(results)


def summarize_breathing(results: Sequence[BreathingResult]) -> dict[str, object]:
    armed = [result for result in results if math.isfinite(result.rms_error_um)]
    summary: dict[str, object] = {
        "loops": len(results),
        "stayed_armed": len(armed) / len(results),
        "outcomes": dict(Counter(result.outcome for result in results)),
    }
    if not armed:
        return summary
    errors_um = np.array([result.rms_error_um for result in armed])
    indentations_um = np.array([result.indentation_um for result in armed])
    tilt_fractions = np.array([result.tilt_fraction for result in armed])
    is_good = (errors_um <= _MAX_RMS_ERROR_UM) & (indentations_um <= _MAX_INDENTATION_UM)
    early_indentations_um = [result.early_indentation_um for result in results]
    return summary | {
        "gap_rms_um": math.sqrt(np.mean(errors_um**2)),
        "median_gap_rms_um": float(np.median(errors_um)),
        "worst_gap_rms_um": float(errors_um.max()),
        "tilt_within_range": float(tilt_fractions.mean()),
        "worst_indentation_um": float(indentations_um.max()),
        "loops_over_15_um": int(np.sum(indentations_um > _MAX_INDENTATION_UM)),
        "loops_within_every_limit": int(np.sum(is_good & (tilt_fractions >= _MIN_TILT_FRACTION))),
        "median_early_indentation_um": float(np.nanmedian(early_indentations_um)),
        "worst_early_indentation_um": float(np.nanmax(early_indentations_um)),
    }
