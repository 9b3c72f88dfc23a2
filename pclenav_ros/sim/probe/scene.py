"""The simulated probe on its platform above tilted tissue: the ground truth, and the images that it gives."""

import math
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from pydantic import Field
from scipy.spatial.transform import Rotation

from pclenav_ros.geometry.transforms import Array, transform_points
from pclenav_ros.robot.probe_geometry import ProbeMount
from pclenav_ros.sim.probe.external_microscope import ExternalMicroscope
from pclenav_ros.sim.probe.optics import TYPICAL_OPTICS, Microscope, Optics, Specimen
from pclenav_ros.sim.probe.tissue import generate_tissue
from pclenav_ros.sim.probe.tissue_motion import MotionScene, TissueMotion

_START_GAP_RANGE = (0.4, 1.0)  # depths of focus


class Scene(MotionScene):
    seed: int = Field(0, ge=0, description="Seed of the imaging site, the initial gap and the initial tilt.")
    probe_seed: int | None = Field(None, ge=0, description="Seed of the probe's cores and optics. Unset: `seed`.")
    any_optics: bool = Field(False, description="Draw random optics instead of using the typical probe's.")
    microscope: Path | None = Field(None, description="A Python file with another microscope model.")
    start_tilt_deg: tuple[float, float] = Field((5.0, 9.0), description="Minimum and maximum of the initial tilt.")
    start_gap_um: float | None = Field(None, ge=-200, le=2000, description="Unset: 0.4 to 1 depths of focus.")
    drag_um: float = Field(0.0, ge=0, le=500, description="How far the probe drags the tissue before it slips.")
    dome_radius_mm: float | None = Field(None, ge=2, description="Radius of curvature of the tissue. Unset: flat.")
    video_delay_s: float = Field(0.0, ge=0, le=1, description="Time from an exposure to the stamp of its image.")


@dataclass(frozen=True)
class ProbeTruth:
    slope: Array  # growth of the gap per unit length toward the image's right and bottom
    gap_um: float  # at the center of the field of view
    shift_um: tuple[float, float]  # of the tip along the tissue, from its initial position
    roll_rad: float  # of the image relative to the tissue

    @property
    def tilt_deg(self) -> float:
        """The angle between the probe's axis and the tissue's normal."""
        return float(np.degrees(np.arctan(np.hypot(*self.slope))))


class Rig:
    def __init__(self, mount: ProbeMount, scene: Scene, texture: Array | None = None) -> None:
        self.scene = scene
        self._tip_m = mount.tip_m
        self._probe_axes = mount.axes
        rng = np.random.default_rng(scene.seed)
        probe_seed = scene.seed if scene.probe_seed is None else scene.probe_seed

        right, down, forward = mount.axes
        azimuth_rad = rng.uniform(0, 2 * np.pi)
        tilt_rad = np.radians(rng.uniform(min(scene.start_tilt_deg), max(scene.start_tilt_deg)))
        rotation = Rotation.from_rotvec(tilt_rad * (np.cos(azimuth_rad) * right + np.sin(azimuth_rad) * down))
        self.tissue_axes = rotation.apply(mount.axes)  # two tangents at the initial position, and the inward normal
        relative_gap = rng.uniform(*_START_GAP_RANGE)
        self._motion = TissueMotion(scene, scene.seed, direction=int(rng.choice([1, -1])))
        self._drag_um = np.zeros(2)
        self._last_shift_um = (0.0, 0.0)

        texture = generate_tissue(rng) if texture is None else texture
        self._microscope: ExternalMicroscope | _BuiltInMicroscope
        if scene.microscope:
            self._microscope = ExternalMicroscope(scene.microscope, probe_seed, scene.seed, texture)
        else:
            self._microscope = _BuiltInMicroscope(scene.any_optics, probe_seed, rng, texture)
        self.depth_of_focus_um = self._microscope.depth_of_focus_um
        gap_um = relative_gap * self.depth_of_focus_um if scene.start_gap_um is None else scene.start_gap_um
        self._tissue_point = mount.tip_m + forward * gap_um * 1e-6

    def compute_truth(self, base_from_platform: Array, time_s: float = 0.0) -> ProbeTruth:
        """Return the probe's pose relative to the tissue, `time_s` after the start of the scene."""
        tip = transform_points(base_from_platform, self._tip_m)
        normal = self.tissue_axes[2]
        displacement_um = self._motion.compute_displacement_um(time_s)
        point = self._tissue_point + displacement_um @ self.tissue_axes * 1e-6
        if radius_mm := self.scene.dome_radius_mm:  # use the dome's tangent plane under the tip
            center = point + normal * radius_mm / 1000
            normal = (center - tip) / np.linalg.norm(center - tip)
            point = center - normal * radius_mm / 1000
        axes = self._probe_axes @ base_from_platform[:3, :3].T
        normal_right, normal_down, normal_forward = axes @ normal
        shift_x, shift_y = self.tissue_axes[:2] @ (tip - self._tip_m) * 1e6 - displacement_um[:2] - self._drag_um
        return ProbeTruth(
            slope=-np.array([normal_right, normal_down]) / normal_forward,
            gap_um=float((point - tip) @ normal / normal_forward * 1e6),
            shift_um=(float(shift_x), float(shift_y)),
            roll_rad=math.atan2(axes[0] @ self.tissue_axes[1], axes[0] @ self.tissue_axes[0]),
        )

    def render_image(self, base_from_platform: Array, time_s: float = 0.0) -> Array:
        if self.scene.drag_um:  # the tissue sticks to the probe until it is drag_um from its rest position
            self._drag_um += np.subtract(self.compute_truth(base_from_platform, time_s).shift_um, self._last_shift_um)
            self._drag_um *= min(1.0, self.scene.drag_um / max(math.hypot(*self._drag_um), 1e-9))
        truth = self.compute_truth(base_from_platform, time_s)
        self._last_shift_um = truth.shift_um
        if isinstance(self._microscope, ExternalMicroscope):
            return self._microscope.render_image(truth.slope, truth.gap_um, truth.shift_um)
        return self._microscope.render_image(truth, 1000 * (self.scene.dome_radius_mm or np.inf))


class _BuiltInMicroscope:
    def __init__(self, any_optics: bool, probe_seed: int, site_rng: np.random.Generator, texture: Array) -> None:
        probe_rng = np.random.default_rng([probe_seed, 1])
        optics = Optics.sample_probe(probe_rng) if any_optics else TYPICAL_OPTICS
        self.depth_of_focus_um = optics.half_signal_um
        self._microscope = Microscope(optics, probe_rng)
        self._specimen = Specimen(texture, optics, site_rng)

    def render_image(self, truth: ProbeTruth, dome_radius_um: float) -> Array:
        return self._microscope.render_image(
            self._specimen, truth.slope, truth.gap_um, truth.shift_um, truth.roll_rad, dome_radius_um
        )
