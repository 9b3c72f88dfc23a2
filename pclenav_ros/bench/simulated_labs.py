"""Simulated rigs for the probe's benchmarks, each with a randomly mounted camera and an error of the tip."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from pclenav_ros.commissioning.record import CommissioningRecord
from pclenav_ros.errors import ErrorCode, PclenavError
from pclenav_ros.geometry.transforms import Array
from pclenav_ros.progress import ProgressCallback
from pclenav_ros.robot.probe_geometry import ProbeMount
from pclenav_ros.robot.safety_monitor import SafetyConfig
from pclenav_ros.robot.smarpod.interface import SIMULATED_RIG
from pclenav_ros.sim.probe.closed_loop import MOUNT, ClosedLoopSimulator
from pclenav_ros.sim.probe.scene import Rig, Scene
from pclenav_ros.tilt.estimator import Estimator

LOOPS_PER_PROBE = 5
_MAX_TIP_ERROR_MM = 0.08  # on each axis
_COMMISSIONING_TILT_DEG = (0.0, 3.0)
_SITES_PER_PROBE = 100
_FIRST_COMMISSIONING_SITE = 50
_INPUT_ERROR_CODES = (ErrorCode.BAD_PARAMETER, ErrorCode.FILE_MISSING, ErrorCode.FILE_UNREADABLE, ErrorCode.BAD_FRAME)


@dataclass(frozen=True)
class BenchmarkSetup:
    estimator: Estimator
    scene: Scene  # its seed selects the probes and the sites
    textures: Sequence[Array] = ()  # used cyclically; empty for generated tissue


class SimulatedLab:
    """One probe of a benchmark. The robot is configured with MOUNT, which differs from `true_mount`."""

    def __init__(self, setup: BenchmarkSetup, probe_index: int) -> None:
        self._setup = setup
        self._probe_index = probe_index
        self._probe_seed = setup.scene.seed * 100_000 + probe_index
        rng = np.random.default_rng([self._probe_seed, 2])
        camera_angle_rad = rng.uniform(0, 2 * np.pi)
        self.tip_error_mm = rng.uniform(-_MAX_TIP_ERROR_MM, _MAX_TIP_ERROR_MM, 3)
        self.true_mount = ProbeMount(
            tip_mm=tuple(MOUNT.tip_mm + self.tip_error_mm),
            probe_axis=MOUNT.probe_axis,
            image_right=(math.cos(camera_angle_rad), math.sin(camera_angle_rad), 0),
            image_mirrored=bool(rng.random() < 0.5),
        )

    def create_simulator(
        self, site_index: int, limits: SafetyConfig | None = None, stage_speed_mm_s: float = 3.0, **scene_changes: Any
    ) -> ClosedLoopSimulator:
        textures = self._setup.textures
        texture = textures[(5 * self._probe_index + site_index) % len(textures)] if len(textures) else None
        seeds = {"probe_seed": self._probe_seed, "seed": self._probe_seed * _SITES_PER_PROBE + site_index}
        scene = self._setup.scene.model_copy(update=seeds | scene_changes)
        return ClosedLoopSimulator(
            Rig(self.true_mount, scene, texture),
            self._setup.estimator.fork().estimate_tilt,
            MOUNT,
            limits,
            stage_speed_mm_s,
        )

    def commission_rig(self, attempt_index: int = 0) -> CommissioningRecord:
        """Commission on a still site that no loop uses."""
        site_index = _FIRST_COMMISSIONING_SITE + (self._probe_index + attempt_index) % _FIRST_COMMISSIONING_SITE
        simulator = self.create_simulator(
            site_index, start_tilt_deg=_COMMISSIONING_TILT_DEG, breathing_um=0.0, drag_um=0.0, dome_radius_mm=None
        )
        try:
            return simulator.commission_rig()
        except PclenavError as error:
            if error.code in _INPUT_ERROR_CODES:
                raise
            return CommissioningRecord(rig=SIMULATED_RIG, model_sha256="", fault=str(error))

    def commission_with_retries(self, max_attempt_count: int = 3) -> list[CommissioningRecord]:
        """Return the record of each attempt, on another site each time, up to the first that passes."""
        records = [self.commission_rig()]
        while records[-1].fault and len(records) < max_attempt_count:
            records.append(self.commission_rig(len(records)))
        return records


def generate_sites(
    setup: BenchmarkSetup, run_count: int, on_progress: ProgressCallback
) -> Iterator[tuple[SimulatedLab, CommissioningRecord, int]]:
    """Yield each run's lab, its last commissioning record and a site index. A probe serves LOOPS_PER_PROBE runs."""
    for index in range(run_count):
        probe_index, site_index = divmod(index, LOOPS_PER_PROBE)
        if not site_index:
            lab = SimulatedLab(setup, probe_index)
            record = lab.commission_with_retries()[-1]
        yield lab, record, site_index
        on_progress((index + 1) / run_count, "")
