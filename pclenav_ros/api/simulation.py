"""The probe's closed loop on a simulated rig and a simulated clock."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from pclenav_ros.api import PathLike
from pclenav_ros.control.config import ControllerConfig
from pclenav_ros.errors import ErrorCode, PclenavError
from pclenav_ros.formats.tilt_model import read_tilt_model
from pclenav_ros.geometry.transforms import Array
from pclenav_ros.sim.probe.closed_loop import CYCLE_PERIOD_S, MOUNT, ClosedLoopSimulator
from pclenav_ros.sim.probe.scene import Rig, Scene

_MAX_DURATION_S = 3600.0
_COMMISSIONING_SCENE = {"start_tilt_deg": (0.0, 3.0)}
_PROBE_PARAMETERS = {"any_optics", "microscope", "video_delay_s"}  # those of the scene that commissioning measures


@dataclass(frozen=True)
class AlignmentRun:
    """The ground truth and the controller's state, with one element for each control cycle."""

    time_s: Array
    tilt_deg: Array  # between the probe's axis and the tissue's normal
    gap_um: Array
    states: list[str]  # as on pivot_controller/state
    error: PclenavError | None  # the reason why the controller disarmed before the end, if it did


def simulate_alignment(
    duration_s: float = 10.0,
    *,
    scene: Mapping[str, Any] | None = None,
    controller: Mapping[str, Any] | None = None,
    model: PathLike | None = None,
) -> AlignmentRun:
    """Commission a simulated probe on one site, then arm the controller on another for `duration_s`.

    `scene` and `controller` hold parameters of the nodes sim_microscope and pivot_controller. The same arguments give
    the same result. Raises PclenavError if commissioning fails.
    """
    if not 0 < duration_s <= _MAX_DURATION_S:
        raise PclenavError(ErrorCode.BAD_PARAMETER, f"duration_s is {duration_s}; pass 0 to {_MAX_DURATION_S:g} s.")
    config = ControllerConfig.parse(controller or {})
    site = Scene.parse(scene or {})
    estimator = read_tilt_model(None if model is None else Path(model)).estimator
    seeds = {"seed": site.seed + 1, "probe_seed": site.seed if site.probe_seed is None else site.probe_seed}
    commissioning_site = Scene.parse(site.model_dump(include=_PROBE_PARAMETERS) | seeds | _COMMISSIONING_SCENE)
    record = ClosedLoopSimulator(Rig(MOUNT, commissioning_site), estimator.fork().estimate_tilt).commission_rig()

    simulator = ClosedLoopSimulator(Rig(MOUNT, site), estimator.fork().estimate_tilt)
    runner = simulator.arm_controller(*record.get_calibration(), config)
    samples = []
    states = []
    error = None
    try:
        for _ in range(max(1, round(duration_s / CYCLE_PERIOD_S))):
            states.append(simulator.run_cycle(runner).state.value)
            truth = simulator.truth
            samples.append((simulator.now_s, truth.tilt_deg, truth.gap_um))
    except PclenavError as controller_error:
        error = controller_error
    time_s, tilt_deg, gap_um = np.reshape(samples, (-1, 3)).T
    return AlignmentRun(time_s, tilt_deg, gap_um, states, error)
