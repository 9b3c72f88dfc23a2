"""Generated fluorescent tissue: gray images in 0..1, with about one texel for each fiber core."""

from collections.abc import Callable

import cv2
import numpy as np
from numpy.random import Generator

from pclenav_ros.geometry.transforms import Array


def sample_log_uniform(rng: Generator, low: float, high: float) -> float:
    return float(np.exp(rng.uniform(np.log(low), np.log(high))))


def generate_smooth_noise(rng: Generator, size: int, wavelength: float) -> Array:
    """Return a square random field of about unit variance, with features of about `wavelength` texels."""
    knot_count = max(2, round(size / wavelength) + 1)
    coarse = rng.standard_normal((knot_count, knot_count), dtype=np.float32)
    return cv2.resize(coarse, (size, size), interpolation=cv2.INTER_CUBIC)


def _generate_stroma(rng: Generator, size: int) -> Array:
    """Return structure at every scale, with a power-law spectrum."""
    slope = rng.uniform(-0.2, 0.6)
    field = np.sum([generate_smooth_noise(rng, size, w) * w**slope for w in (1.3, 2.5, 5, 10, 20, 40)], axis=0)
    field /= field.std()
    return np.exp(-2 * np.abs(field)) if rng.random() < 0.25 else np.exp(rng.uniform(0.3, 0.8) * field)


def _generate_voronoi_cells(rng: Generator, size: int, spacing: float) -> tuple[Array, Array, Array]:
    """Return three images of Voronoi cells: the distance to the seed, that to the wall, and a random intensity."""
    axis = np.arange(0, size + spacing, spacing)
    seeds = np.stack(np.meshgrid(axis, axis), -1).reshape(-1, 2)
    seeds = (seeds + rng.normal(0, rng.uniform(0.15, 0.6) * spacing, seeds.shape)).astype(int) % size
    unseeded = np.ones((size, size), np.uint8)
    unseeded[seeds[:, 0], seeds[:, 1]] = 0
    seed_distance, labels = cv2.distanceTransformWithLabels(unseeded, cv2.DIST_L2, 5, labelType=cv2.DIST_LABEL_PIXEL)
    interior = (labels == np.roll(labels, 1, 0)) & (labels == np.roll(labels, 1, 1))
    wall_distance = cv2.distanceTransform(interior.astype(np.uint8), cv2.DIST_L2, 3)
    return (
        seed_distance,
        wall_distance,
        rng.random(int(labels.max()) + 1, dtype=np.float32)[labels.astype(np.int32, copy=False)],
    )


def _generate_epithelium(rng: Generator, size: int) -> Array:
    """Return a sheet of cells with stained or unstained walls and nuclei, some of them missing."""
    spacing = sample_log_uniform(rng, 6, 55)
    seed_distance, wall_distance, intensity = _generate_voronoi_cells(rng, size, spacing)
    walls = np.exp(
        -wall_distance / sample_log_uniform(rng, 0.6, 4)
        + rng.uniform(0, 0.6) * generate_smooth_noise(rng, size, spacing)
    )
    nuclei = np.exp(-((seed_distance / (spacing * rng.uniform(0.12, 0.35))) ** 4))
    sheet = 0.4 + rng.uniform(-0.4, 1.2) * walls + rng.uniform(-0.4, 1.0) * nuclei
    is_present = intensity > rng.choice([0, rng.uniform(0, 0.7)])
    return sheet.clip(0) * (1 + sample_log_uniform(rng, 0.1, 3) * intensity ** rng.uniform(1, 6)) * is_present


def _generate_glands(rng: Generator, size: int) -> Array:
    """Return crypts: each a dark lumen in a ring of cells."""
    spacing = sample_log_uniform(rng, 30, 110)
    seed_distance, wall_distance, _ = _generate_voronoi_cells(rng, size, spacing)
    relative_radius = seed_distance / (seed_distance + wall_distance + 1)
    ring = np.exp(-(((relative_radius - rng.uniform(0.4, 0.8)) / rng.uniform(0.1, 0.35)) ** 2))
    return (rng.uniform(0.1, 0.8) + ring) * (
        0.3 + _normalize_intensity(_generate_cell_bodies(rng, size, rng.uniform(1.5, 4), 0.5))
    )


def _generate_cell_bodies(
    rng: Generator, size: int, radius: float | None = None, coverage: float | None = None
) -> Array:
    """Return scattered cell bodies, filled or outlined."""
    radius = radius or sample_log_uniform(rng, 2, 24)
    coverage = coverage or sample_log_uniform(rng, 0.15, 2.5)
    outline_gain = rng.choice([0, rng.uniform(0.2, 1.2)])
    intensity_sigma = rng.uniform(0.15, 0.6)
    image = np.zeros((size, size), np.float32)
    for x, y, major, minor, rotation in rng.random((min(4000, int(coverage * size**2 / (3 * radius**2))), 5)):
        shape = ((x * size, y * size), (radius * (1.2 + 1.6 * major), radius * (1.2 + minor)), rotation * 180)
        intensity = rng.lognormal(0, intensity_sigma)
        cv2.ellipse(image, shape, intensity, -1)
        if outline_gain:
            cv2.ellipse(image, shape, intensity * (1 + outline_gain), 1 + int(radius / 7))
    return image


def _generate_dead_leaves(rng: Generator, size: int) -> Array:
    """Return the dead-leaves model: overlapping ellipses of all sizes, with the statistics of natural images."""
    min_radius = sample_log_uniform(rng, 1.5, 5)
    max_radius = sample_log_uniform(rng, 15, 80)
    samples = rng.random((min(5000, int(size**2 / min_radius**2 / 4)), 6))
    radii = (
        min_radius**-2 + samples[:, 0] * (max_radius**-2 - min_radius**-2)
    ) ** -0.5  # density falls with the radius cubed
    image = generate_smooth_noise(rng, size, max_radius) * 0.2 + 0.4
    for radius, (_, x, y, length, rotation, intensity) in zip(radii, samples, strict=True):
        cv2.ellipse(
            image, ((x * size, y * size), (2 * radius, 2 * radius * (1 + 2 * length**3)), rotation * 180), intensity, -1
        )
    return image


def _generate_fibers(rng: Generator, size: int) -> Array:
    """Return crossing fibers, as in collagen, muscle, vessels or lens paper."""
    width = sample_log_uniform(rng, 1, 10)
    heading = rng.uniform(0, np.pi)
    heading_stddev = sample_log_uniform(rng, 0.3, 4)
    image: Array = np.zeros((size, size), np.float32)
    for _ in range(3):
        layer = np.zeros((size, size), np.uint8)
        for _ in range(int(sample_log_uniform(rng, 0.15, 0.8) * size / width**0.8 / 2) + 1):
            rotation = heading + rng.normal(0, heading_stddev) + np.cumsum(rng.normal(0, 0.15, 24))
            path = np.cumsum(np.c_[np.cos(rotation), np.sin(rotation)], 0) * size / 30
            path += rng.uniform(0, size, 2) - path.mean(0)
            thickness = max(1, round(width * rng.uniform(0.4, 1.5)))
            cv2.polylines(layer, [path.astype(np.int32)], False, rng.uniform(60, 255), thickness, cv2.LINE_AA)
        image = cv2.GaussianBlur(image, (0, 0), rng.uniform(0.3, 1.5)) + layer
    return image


_StructureGenerator = Callable[[Generator, int], Array]
_STRUCTURE_GENERATORS: tuple[_StructureGenerator, ...] = (
    _generate_stroma,
    _generate_glands,
    _generate_fibers,
    _generate_dead_leaves,
    *2 * (_generate_epithelium, _generate_cell_bodies),
)


def _normalize_intensity(image: Array) -> Array:
    low, high = np.percentile(image[::4, ::4], [0.5, 99.7])
    return ((image - low) / max(high - low, 1e-6)).clip(0, 1).astype(np.float32)


def generate_tissue(rng: Generator, size: int = 448) -> Array:
    """Return a texture of one or two structure types, with warping, grain and uneven staining."""
    first, second = (_STRUCTURE_GENERATORS[index] for index in rng.integers(len(_STRUCTURE_GENERATORS), size=2))
    image = _normalize_intensity(first(rng, size))
    if rng.random() < 0.4:
        image = _normalize_intensity(image + rng.uniform(0.2, 1) * _normalize_intensity(second(rng, size)))
    if rng.random() < 0.15:
        image = 1 - image
    if rng.random() < 0.35:  # cells grow in colonies, with background between them
        image = image * (generate_smooth_noise(rng, size, sample_log_uniform(rng, 30, 110)) > rng.uniform(-1.2, 0.1))

    rows, columns = np.indices((size, size), dtype=np.float32)
    wavelength = sample_log_uniform(rng, 8, 40)
    warp_maps = [
        axis + rng.uniform(0, 0.15) * wavelength * generate_smooth_noise(rng, size, wavelength)
        for axis in (columns, rows)
    ]
    image = cv2.remap(image, warp_maps[0], warp_maps[1], cv2.INTER_LINEAR, borderMode=cv2.BORDER_REFLECT)

    image = (image + rng.uniform(0, 0.15)) * np.exp(
        sample_log_uniform(rng, 0.02, 0.35) * generate_smooth_noise(rng, size, rng.uniform(1.5, 5))
        + sample_log_uniform(rng, 0.03, 0.4) * generate_smooth_noise(rng, size, sample_log_uniform(rng, 20, 150))
    )
    # Tissue has depth, so some of it is blurred even under a perpendicular probe.
    blur_sigma = sample_log_uniform(rng, 0.3, 2.2)
    sharp, blurred = (cv2.GaussianBlur(image, (0, 0), blur_sigma * factor) for factor in (1, rng.uniform(1, 2.2)))
    image = sharp + (blurred - sharp) * generate_smooth_noise(rng, size, sample_log_uniform(rng, 20, 100)).clip(0, 1)
    image = _normalize_intensity(image + sample_log_uniform(rng, 0.002, 0.04) * generate_smooth_noise(rng, size, 1))
    return image ** np.float32(sample_log_uniform(rng, 0.65, 1.5))
