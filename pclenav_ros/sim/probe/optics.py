"""A confocal fiber-bundle microscope. Lengths are in micrometers.

Each core of a hexagonal bundle illuminates one spot and collects from it. With defocus the spot widens along the
beam's cone, and the core, which acts as a pinhole, collects less. Both depend on the gap under that core, so the image
of a tilted probe is sharp and bright on one side only. Thick tissue is a sum of layers.
"""

from dataclasses import dataclass, field, replace
from functools import cached_property

import cv2
import numpy as np
from numpy.random import Generator

from pclenav_ros.geometry.transforms import Array
from pclenav_ros.sim.probe.tissue import generate_smooth_noise, sample_log_uniform
from pclenav_ros.sim.probe.viewer import Viewer, ViewerConfig

_GRID_SIDE = 240  # texels across the field, on which tissue is blurred
_BLUR_LEVEL_COUNT = 7
_MIN_BLUR_SIGMA = 0.6  # texels; each level is _BLUR_RATIO times the last
_BLUR_RATIO = 1.6
_LAYER_DEPTHS = np.array([0.0, 0.4, 1.0])  # as fractions of `Optics.thickness`
_LAYER_WEIGHTS = np.array([0.4, 0.35, 0.25])
_READ_NOISE = 2.0  # photons


@dataclass(frozen=True)
class Optics:
    field_um: float  # diameter of the field of view
    cores_across: int
    half_signal_um: float  # gap at which the mean signal, without haze, is half of that in contact
    falloff: float  # 1 for a thin layer under a Gaussian beam; less for a thick or scattering one
    blur_growth: float  # radius of the blur at a defocus of one axial half-width, in core pitches
    haze: float  # scattered light, as a fraction of the mean signal in focus
    vignette: float  # fraction of the light lost at the boundary
    photons: float  # per core, from the brightest tissue in focus
    core_gain_stddev: float  # after the microscope's calibration
    blemish_count: int
    gamma: float  # of the viewer
    image_side: int  # in pixels
    fill_fraction: float  # the field's diameter as a fraction of `image_side`
    # The next two are in axial half-widths: the defocus at which a thin layer's signal halves.
    thickness: float = 0.0  # depth of the deepest layer of tissue that contributes
    focus_distance: float = 0.0  # from the face to the focal plane
    is_line_scan: bool = False  # a slit in place of a pinhole: defocused light spreads along the image's rows
    grain_sigma: float = 0.0  # correlation length of the noise, in core pitches
    edge_noise: float = 0.0  # additional noise at the left and right edges, as a fraction of that at the center
    banding: float = 0.0  # standard deviation of the gain of the scan lines
    viewer: ViewerConfig = field(default_factory=ViewerConfig)

    @classmethod
    def sample_probe(cls, rng: Generator) -> "Optics":
        """Draw a probe, its scanner and its viewer from the whole range that the simulator models."""
        optics = cls.sample_basic_probe(rng)
        viewer = ViewerConfig.sample_config(rng)
        is_line_scan = rng.random() < 0.25
        optics = replace(
            optics,
            thickness=rng.uniform(0.4, 2.5) if rng.random() < 0.6 else 0.0,
            focus_distance=rng.uniform(0.1, 0.9) if rng.random() < 0.4 else 0.0,
            is_line_scan=is_line_scan,
            falloff=rng.uniform(0.45, 0.65) if is_line_scan else optics.falloff,  # a slit's signal falls as 1 / defocus
            grain_sigma=rng.uniform(0.35, 0.7) if rng.random() < 0.35 else 0.0,
            edge_noise=0.0 if is_line_scan else rng.uniform(0, 0.8),
            banding=sample_log_uniform(rng, 0.001, 0.015),
            viewer=viewer,
        )
        if viewer.is_raw:  # the camera resolves the cores, and nothing calibrates their gains
            image_side = round(optics.cores_across * rng.uniform(3.3, 4.5))
            return replace(optics, image_side=image_side, core_gain_stddev=rng.uniform(0.03, 0.12))
        return replace(optics, image_side=512) if viewer.crop_aspect else optics

    @classmethod
    def sample_basic_probe(cls, rng: Generator) -> "Optics":
        """Draw a point-scanning probe on thin tissue, focused at its face, with a round and uncompressed image."""
        field_um = sample_log_uniform(rng, 240, 600)
        return cls(
            field_um=field_um,
            cores_across=int(rng.integers(110, 215)),
            half_signal_um=field_um / sample_log_uniform(rng, 7, 28),
            falloff=rng.uniform(0.6, 1.3),
            blur_growth=sample_log_uniform(rng, 0.7, 2.5),
            haze=sample_log_uniform(rng, 0.03, 0.5),
            vignette=rng.uniform(0, 0.55) ** 2,
            photons=sample_log_uniform(rng, 200, 5000),
            core_gain_stddev=sample_log_uniform(rng, 0.005, 0.07),
            blemish_count=int(rng.integers(0, 7)),
            gamma=sample_log_uniform(rng, 0.75, 1.2),
            image_side=int(rng.choice([256, 288, 320, 352, 384, 512])),
            fill_fraction=rng.uniform(0.92, 1.0),
        )

    @cached_property
    def layers(self) -> list[tuple[float, float]]:
        """Each layer's defocus in contact, in axial half-widths, and its fraction of the dye."""
        if not self.thickness:
            return [(-self.focus_distance, 1.0)]
        defocus = self.thickness * _LAYER_DEPTHS - self.focus_distance
        return list(zip(defocus.tolist(), _LAYER_WEIGHTS.tolist(), strict=True))

    @cached_property
    def axial_half_width_um(self) -> float:
        """The defocus at which a thin layer's signal halves, such that the tissue's halves at `half_signal_um`."""
        if not (self.thickness or self.focus_distance):
            return self.half_signal_um
        gaps = np.linspace(0, 12, 2401)
        signals = self.compute_signal(gaps)
        return self.half_signal_um / float(gaps[np.argmax(signals <= signals[0] / 2)])

    def compute_signal(self, gaps: Array) -> Array:
        """Return the mean signal at `gaps`, in axial half-widths, relative to a thin layer in focus."""
        return np.sum([weight * self.compute_collection(gaps + offset) for offset, weight in self.layers], axis=0)

    def compute_collection(self, defocus: Array) -> Array:
        """Return the fraction of a thin layer's light that a core collects at `defocus`, in axial half-widths."""
        return (1 + (2 ** (1 / self.falloff) - 1) * defocus**2) ** -self.falloff


# A 600 um probe of about 30,000 cores with an optical section of 70 um. The other values are mid-range.
TYPICAL_OPTICS = Optics(
    field_um=600,
    cores_across=185,
    half_signal_um=35,
    falloff=1.0,
    blur_growth=1.3,
    haze=0.12,
    vignette=0.1,
    photons=1000,
    core_gain_stddev=0.02,
    blemish_count=3,
    gamma=1.0,
    image_side=512,
    fill_fraction=0.98,
)


class Specimen:
    """A texture on a surface with relief, at a random position, rotation and scale."""

    def __init__(self, texture: Array, optics: Optics, rng: Generator) -> None:
        self._texture = texture.astype(np.float32) / max(float(texture.max()), 1e-6)
        self._um_per_texel = optics.field_um / sample_log_uniform(rng, 150, 260)
        self._rotation_rad = rng.uniform(0, 2 * np.pi)
        margin = np.minimum(0.55 * optics.field_um / self._um_per_texel, np.array(texture.shape[::-1]) / 2)
        self._center = rng.uniform(margin, texture.shape[::-1] - margin)
        self._field_um = optics.field_um
        self.relief_um = (
            optics.half_signal_um
            * sample_log_uniform(rng, 0.01, 0.1)
            * generate_smooth_noise(rng, _GRID_SIDE, sample_log_uniform(rng, 12, 50))
        )
        self.stiffness = rng.uniform(0, 0.4)  # the fraction of an indentation that still causes defocus
        # A deeper layer is the surface's structure blended with the texture at another position and rotation.
        self._layer_poses = [(self._center, self._rotation_rad)]
        self._layer_similarity = rng.uniform(0.3, 0.9) if optics.thickness else 1.0
        for _ in optics.layers[1:]:
            self._layer_poses.append((rng.uniform(0, texture.shape[::-1]), rng.uniform(0, 2 * np.pi)))

    def sample_layers(self, shift_um: tuple[float, float], roll_rad: float) -> list[Array]:
        """Return the fluorescence of each layer under the field, translated by `shift_um` and rolled by `roll_rad`."""
        layers = [self._sample_texture(*pose, shift_um, roll_rad) for pose in self._layer_poses]
        for index in range(1, len(layers)):
            layers[index] += np.float32(self._layer_similarity) * (layers[index - 1] - layers[index])
        return layers

    def _sample_texture(
        self, origin: Array, rotation_rad: float, shift_um: tuple[float, float], roll_rad: float
    ) -> Array:
        texels_from_um = _make_rotation_matrix(rotation_rad) / self._um_per_texel
        center = origin + texels_from_um @ shift_um
        linear = texels_from_um @ _make_rotation_matrix(roll_rad) * self._field_um / _GRID_SIDE
        warp = np.c_[linear, center - linear @ np.full(2, (_GRID_SIDE - 1) / 2)]
        flags = cv2.INTER_CUBIC | cv2.WARP_INVERSE_MAP
        return cv2.warpAffine(
            self._texture, warp, (_GRID_SIDE, _GRID_SIDE), flags=flags, borderMode=cv2.BORDER_REFLECT
        ).clip(0)


class Microscope:
    """One probe, whose cores and blemishes are the same in every image."""

    def __init__(self, optics: Optics, rng: Generator) -> None:
        self.optics = optics
        self._rng = rng
        self._lattice_side = int(optics.cores_across * 1.17) + 4  # a rhombus of cores that covers the round field
        lattice_angles_rad = rng.uniform(0, np.pi) + np.array([0, np.pi / 3])
        field_from_lattice = np.array([np.cos(lattice_angles_rad), np.sin(lattice_angles_rad)]) / optics.cores_across
        self._grid_from_lattice = self._make_lattice_warp(field_from_lattice * _GRID_SIDE, _GRID_SIDE)
        image_from_lattice = self._make_lattice_warp(
            field_from_lattice * optics.image_side * optics.fill_fraction, optics.image_side
        )
        self._viewer = Viewer(optics.viewer, image_from_lattice, optics.image_side, optics.fill_fraction, optics.gamma)

        self._axis = np.linspace(-0.5, 0.5, _GRID_SIDE, dtype=np.float32)
        radius_squared = 4 * (self._axis**2 + self._axis[:, None] ** 2)
        self._is_in_field = self._sample_at_cores(radius_squared) < 1
        self._gain = self._sample_at_cores(1 - optics.vignette * radius_squared) * self._sample_core_gains()
        self._noise_gain = self._sample_at_cores(np.tile(1 + optics.edge_noise * 4 * self._axis**2, (_GRID_SIDE, 1)))
        self._peak_signal = float(optics.compute_signal(np.linspace(0, optics.focus_distance, 20)).max())

    def render_image(
        self,
        specimen: Specimen,
        slope: Array,
        gap_um: float,
        shift_um: tuple[float, float] = (0.0, 0.0),
        roll_rad: float = 0.0,
        dome_radius_um: float = np.inf,
    ) -> Array:
        """Return an 8-bit image. `slope` is the gradient of the gap toward the image's right and bottom."""
        optics = self.optics
        offsets_um = self._axis * np.float32(optics.field_um)
        right, down = (
            offsets_um * np.float32(component) + offsets_um**2 / np.float32(2 * dome_radius_um) for component in slope
        )
        gap = np.float32(gap_um) + right + down[:, None] + specimen.relief_um
        separation = np.maximum(gap, -np.float32(specimen.stiffness) * gap) / optics.axial_half_width_um

        # A small uniform background models free dye.
        layers = [layer + np.float32(0.03) for layer in specimen.sample_layers(shift_um, roll_rad)]
        light = np.full_like(separation, optics.haze * layers[0].mean())
        for layer, (offset, weight) in zip(layers, optics.layers, strict=True):
            light += weight / self._peak_signal * self._render_layer(layer, separation + offset)
        if optics.banding:
            light *= 1 + optics.banding * self._rng.standard_normal((_GRID_SIDE, 1), np.float32)

        photons = self._sample_at_cores(light) * self._gain * optics.photons
        counts = photons + np.sqrt(photons + _READ_NOISE**2) * self._sample_noise()
        return self._viewer.render_image(counts, self._is_in_field, fixed_white=optics.photons * (1 + optics.haze / 2))

    def _render_layer(self, layer: Array, defocus: Array) -> Array:
        """Return the light that the cores collect from `layer`, at a `defocus` in axial half-widths."""
        optics = self.optics
        pitch = _GRID_SIDE / optics.cores_across
        blurred = _apply_varying_blur(layer, pitch * np.sqrt(0.3**2 + (optics.blur_growth * defocus) ** 2))
        collection = optics.compute_collection(defocus)
        if optics.is_line_scan:  # the slit accepts defocused light from along the line
            along_line = cv2.GaussianBlur(blurred, (0, 1), 3 * pitch * optics.blur_growth)
            blurred += 0.6 * (1 - collection) * (along_line - blurred)
        return blurred * collection

    def _sample_noise(self) -> Array:
        """Return noise for each core, of unit variance at the center of the field."""
        noise: Array = self._rng.standard_normal((self._lattice_side, self._lattice_side), np.float32)
        if self.optics.grain_sigma:
            noise = cv2.GaussianBlur(noise, (0, 0), self.optics.grain_sigma)
            noise = noise / noise.std()
        return noise * self._noise_gain if self.optics.edge_noise else noise

    def _make_lattice_warp(self, linear: Array, size: int) -> Array:
        """Return the (2, 3) affine map that centers the core lattice in an image with a side of `size`."""
        return np.c_[linear, (size - 1) / 2 - linear @ np.full(2, (self._lattice_side - 1) / 2)]

    def _sample_at_cores(self, image: Array) -> Array:
        flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        size = (self._lattice_side, self._lattice_side)
        return cv2.warpAffine(image, self._grid_from_lattice, size, flags=flags, borderMode=cv2.BORDER_REPLICATE)

    def _sample_core_gains(self) -> Array:
        rng, side = self._rng, self._lattice_side
        gain = 1 + self.optics.core_gain_stddev * rng.standard_normal((side, side), np.float32)
        gain[rng.random((side, side)) < sample_log_uniform(rng, 1e-5, 1e-3)] = 0.1  # broken cores
        for _ in range(self.optics.blemish_count):  # dirt and scratches on the face
            start = rng.uniform(0.15, 0.85, 2) * side
            end = start + rng.normal(0, sample_log_uniform(rng, 1, 12), 2)
            cv2.line(
                gain,
                start.astype(int).tolist(),
                end.astype(int).tolist(),
                rng.uniform(0.1, 0.7),
                int(rng.integers(1, 6)),
            )
        return gain


def _make_rotation_matrix(angle_rad: float) -> Array:
    return np.array([[np.cos(angle_rad), -np.sin(angle_rad)], [np.sin(angle_rad), np.cos(angle_rad)]])


def _apply_varying_blur(image: Array, sigmas: Array) -> Array:
    """Return `image` with a Gaussian blur of `sigmas` at each pixel, interpolated between fixed levels."""
    levels = (1 + np.log(sigmas / _MIN_BLUR_SIGMA) / np.float32(np.log(_BLUR_RATIO))).clip(0, _BLUR_LEVEL_COUNT)
    result = image.copy()
    previous_image = image
    previous_sigma = 0.0
    for index in range(int(np.ceil(levels.max()))):
        sigma = _MIN_BLUR_SIGMA * _BLUR_RATIO**index
        blurred = cv2.GaussianBlur(previous_image, (0, 0), np.sqrt(sigma**2 - previous_sigma**2))
        result += (blurred - previous_image) * (levels - index).clip(0, 1)
        previous_image = blurred
        previous_sigma = sigma
    return result
