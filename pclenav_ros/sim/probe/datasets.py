"""Labeled images for training, from generated tissue under many probes."""

import os
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import numpy as np
from numpy.random import Generator

from pclenav_ros.files import write_atomically
from pclenav_ros.formats.images import encode_png
from pclenav_ros.formats.tilt_dataset import Label, append_labels
from pclenav_ros.geometry.transforms import Array
from pclenav_ros.progress import ProgressCallback, ignore_progress
from pclenav_ros.sim.probe.optics import TYPICAL_OPTICS, Microscope, Optics, Specimen
from pclenav_ros.sim.probe.tissue import generate_tissue

_IMAGES_PER_PROBE = 8
_FAR_FRACTION = 0.06


def generate_site_images(
    seed: int, site: int, count: int, is_wide: bool = False
) -> Iterator[tuple[Array, Array, float]]:
    """Yield `count` images of one piece of tissue, each with its tilt in degrees and its gap in micrometers.

    With `is_wide`, probes come from `Optics.sample_probe`, and gaps reach ten depths of focus. Otherwise probes come
    from `Optics.sample_basic_probe`. Every probe has the typical one's visible field and depth of focus. An image shows
    neither, since they only scale the tilt and the gap, so varying them would only add noise to the labels.
    """
    rng = np.random.default_rng([seed, site])
    texture = generate_tissue(rng)
    for index in range(count):
        if index % _IMAGES_PER_PROBE == 0:
            optics = _normalize_optics(Optics.sample_probe(rng) if is_wide else Optics.sample_basic_probe(rng))
            microscope = Microscope(optics, rng)
        tilt_deg = _sample_tilt_deg(rng)
        is_far = is_wide and rng.random() < _FAR_FRACTION
        gap_um = (rng.uniform(3.5, 10) if is_far else _sample_relative_gap(rng)) * optics.half_signal_um
        specimen = Specimen(texture, optics, rng)
        yield microscope.render_image(specimen, np.tan(np.radians(tilt_deg)), gap_um), tilt_deg, gap_um


def write_simulated_dataset(
    output_directory: Path,
    site_count: int,
    images_per_site: int,
    seed: int,
    on_progress: ProgressCallback = ignore_progress,
) -> None:
    """Create `output_directory` with PNG images from the simulator's whole range, and their labels.csv."""

    def write_site(site: int) -> list[Label]:
        site_labels = []
        samples = generate_site_images(seed, site, images_per_site, is_wide=True)
        for index, (image, tilt_deg, gap_um) in enumerate(samples):
            path = directory / f"site{site:05}_{index:03}.png"
            path.write_bytes(encode_png(image))
            site_labels.append(Label(path, str(site), (tilt_deg[0], tilt_deg[1], round(gap_um, 1))))
        return site_labels

    with write_atomically(output_directory, replace=False) as directory:
        directory.mkdir()
        labels = []
        pool = ThreadPoolExecutor(os.cpu_count())
        try:
            for completed_count, site_labels in enumerate(pool.map(write_site, range(site_count)), 1):
                labels += site_labels
                on_progress(completed_count / site_count, "")
        finally:
            pool.shutdown(cancel_futures=True)
        append_labels(directory, labels)


def _normalize_optics(optics: Optics) -> Optics:
    """Give `optics` the typical scale. Remove the contrast's lag, since successive images are unrelated."""
    return replace(
        optics,
        field_um=TYPICAL_OPTICS.field_um / optics.viewer.visible_fraction,
        half_signal_um=TYPICAL_OPTICS.half_signal_um,
        viewer=replace(optics.viewer, contrast_rate=float(optics.viewer.contrast_rate > 0)),
    )


def _sample_tilt_deg(rng: Generator) -> Array:
    """Return mostly small tilts: the loop operates there, and they represent probes with a larger depth of focus."""
    max_tilt_deg = rng.choice([2.5, 6.0, 11.0], p=[0.3, 0.45, 0.25])
    return rng.uniform(-max_tilt_deg, max_tilt_deg, 2)


def _sample_relative_gap(rng: Generator) -> float:
    """Return a gap in depths of focus: mostly in the working range, sometimes in contact or out of focus."""
    low, high = rng.choice([(-0.5, 0.15), (0.15, 1.5), (1.5, 3.5)], p=[0.06, 0.85, 0.09])
    return rng.uniform(low, high)
