"""Synthetic replay data for fine-tuning: generated tissue under a simulated copy of a lab's probe, and under others.

Trained on a few tissue types, a network overfits their appearance along with the probe's optics. With many types under
the same optics and poses, only the optics remain to be learned. Images from the simulator's whole range preserve the
pre-trained behavior in other conditions, such as large gaps.
"""

import itertools
import math
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import cache

import numpy as np
import torch
from numpy.random import Generator

from pclenav_ros.geometry.transforms import Array
from pclenav_ros.microscopy.field_detection import track_geometry
from pclenav_ros.microscopy.field_of_view import FieldOfView, crop_field_of_view
from pclenav_ros.progress import ProgressCallback
from pclenav_ros.sim.probe.datasets import generate_site_images
from pclenav_ros.sim.probe.optics import TYPICAL_OPTICS, Microscope, Optics, Specimen
from pclenav_ros.sim.probe.tissue import generate_tissue
from pclenav_ros.tilt.models.field_vit import HALF_PLANE, LocalSpectra
from pclenav_ros.tilt.output_calibration import OutputCalibration
from pclenav_ros.training.tilt_dataset import TiltDataset
from pclenav_ros.training.tilt_trainer import subsample_indices

# Each parameter's minimum and maximum. They are fitted as logarithms, scaled to -1..1.
_RANGES = {
    "cores_across": (110, 215),
    "falloff": (0.6, 1.3),
    "blur_growth": (0.7, 2.5),
    "haze": (0.03, 0.6),
    "vignette": (0.005, 0.3),
    "photons": (200, 5000),
    "core_gain_stddev": (0.005, 0.07),
    "gamma": (0.75, 1.2),
    "half_signal_um": (0.7, 3.0),  # in median gaps
    "field_um": (0.5, 1.6),  # in units of what the network's tilt scale suggests
}
_FRAME_SIZE = 320
_FRAMES_PER_SITE = 24
_WIDE_SITE_PERIOD = 6  # every sixth site comes from the simulator's whole range

_FIT_ROUND_COUNT = 2
_FIT_FRACTION = 0.2  # of the frames and of the time, for each round
_FIT_SAMPLE_SIZE = 600  # of the lab's frames
_MIN_FIT_PROBES = 60
_FRAMES_PER_PROBE = 16
_TISSUES_PER_PROBE = 4
_RIDGE_PENALTY = 0.03
_PRIOR_STDDEV = 0.6
_SAMPLING_STDDEV = 0.6  # as a fraction of the fit's residual standard deviation


class SyntheticDataGenerator:
    """Generates frames for the training sites of `dataset`, whose units `calibration` converts to the network's."""

    def __init__(self, dataset: TiltDataset, calibration: OutputCalibration, seed: int) -> None:
        self._dataset = dataset
        self._calibration = calibration
        self._seed = seed
        self._labels = _fill_missing_tilts(dataset.labels[dataset.training_indices])
        gaps_um = np.abs(self._labels[np.isfinite(self._labels[:, 2]), 2])
        self._median_gap_um = max(5.0, float(np.median(gaps_um))) if len(gaps_um) else 25.0
        self._mean = np.zeros(len(_RANGES))
        self._stddev = np.full(len(_RANGES), _PRIOR_STDDEV)

    def generate_frames(self, count: int, deadline_s: float, on_progress: ProgressCallback) -> tuple[Array, Array]:
        """Return about `count` images with labels in the network's units, or fewer at the monotonic `deadline_s`."""
        round_duration_s = _FIT_FRACTION * (deadline_s - time.monotonic())
        probe_count = int(count * _FIT_FRACTION / _FRAMES_PER_PROBE)
        for round_index in range(_FIT_ROUND_COUNT if probe_count >= _MIN_FIT_PROBES else 0):
            on_progress(round_index * _FIT_FRACTION, "fitting the simulator to the probe")
            if not self._fit_optics(probe_count, round_index, time.monotonic() + round_duration_s):
                break

        site_count = math.ceil(max(1, count) / _FRAMES_PER_SITE)
        fov_images = np.empty((site_count * _FRAMES_PER_SITE, *self._dataset.inputs.shape[1:]), np.uint8)
        labels = np.empty((len(fov_images), 3), np.float32)
        frame_count = 0
        for site_images, site_labels in _map_until(self._generate_site, site_count, deadline_s):
            fov_images[frame_count : frame_count + _FRAMES_PER_SITE] = site_images
            labels[frame_count : frame_count + _FRAMES_PER_SITE] = site_labels
            frame_count += _FRAMES_PER_SITE
            on_progress(
                np.interp(frame_count, [0, len(fov_images)], [_FIT_ROUND_COUNT * _FIT_FRACTION, 1]), "simulating"
            )
        return fov_images[:frame_count], labels[:frame_count]

    def _fit_optics(self, probe_count: int, round_index: int, deadline_s: float) -> bool:
        """Regress the optics on the statistics of simulated probes. Return False if too few met `deadline_s`."""

        @cache
        def get_tissue(index: int) -> Array:
            return generate_tissue(np.random.default_rng([self._seed, round_index + 1, index]))

        def simulate_probe(index: int) -> tuple[Array, Array]:
            rng = np.random.default_rng([self._seed, round_index + 1, index, 1])
            parameters = rng.normal(self._mean, self._stddev).clip(-1.2, 1.2)
            tissue_indices = rng.integers(max(_MIN_FIT_PROBES, index) // 2, size=_TISSUES_PER_PROBE)
            tissues = [get_tissue(tissue_index) for tissue_index in tissue_indices.tolist()]
            return parameters, _compute_statistics(*self._render_frames(parameters, tissues, _FRAMES_PER_PROBE, rng))

        probes = list(_map_until(simulate_probe, probe_count, deadline_s))
        if len(probes) < _MIN_FIT_PROBES:
            return False
        parameters, statistics = map(np.array, zip(*probes, strict=True))
        indices = subsample_indices(self._dataset.training_indices, _FIT_SAMPLE_SIZE)
        measured_statistics = _compute_statistics(
            self._dataset.inputs[indices], _fill_missing_tilts(self._dataset.labels[indices])
        )
        design_matrix, query = (
            (values - statistics.mean(0)) / (statistics.std(0) + 1e-6) for values in (statistics, measured_statistics)
        )
        solver = np.linalg.solve(
            design_matrix.T @ design_matrix + _RIDGE_PENALTY * len(probes) * np.eye(design_matrix.shape[1]),
            design_matrix.T,
        )
        targets = parameters - parameters.mean(0)
        coefficients = solver @ targets
        leave_one_out_residuals = (targets - design_matrix @ coefficients) / (1 - np.diag(design_matrix @ solver))[
            :, None
        ]
        self._mean = (parameters.mean(0) + query.clip(-3, 3) @ coefficients).clip(-1, 1)
        self._stddev = np.minimum(leave_one_out_residuals.std(0), self._stddev)
        return True

    def _generate_site(self, site_index: int) -> tuple[Array, Array]:
        if site_index % _WIDE_SITE_PERIOD == 1:
            return _generate_wide_site(self._seed, site_index)
        rng = np.random.default_rng([self._seed, 0, site_index])
        parameters = rng.normal(self._mean, _SAMPLING_STDDEV * self._stddev)
        fov_images, labels = self._render_frames(parameters, [generate_tissue(rng)], _FRAMES_PER_SITE, rng)
        return fov_images, self._calibration.invert_labels(labels)

    def _make_optics(self, parameters: Array) -> Optics:
        """Return the probe for `parameters`, which are scaled as `_RANGES` describes."""
        low, high = np.log(list(_RANGES.values())).T
        fractions = (np.clip(parameters, -1.2, 1.2) + 1) / 2
        values = dict(zip(_RANGES, np.exp(low + fractions * (high - low)).tolist(), strict=True))
        values["cores_across"] = round(values["cores_across"])
        values["half_signal_um"] *= self._median_gap_um
        depth_ratio = values["half_signal_um"] / TYPICAL_OPTICS.half_signal_um
        values["field_um"] *= TYPICAL_OPTICS.field_um * depth_ratio / self._calibration.tilt_scale
        return replace(TYPICAL_OPTICS, **values, image_side=_FRAME_SIZE, fill_fraction=1.0)

    def _render_frames(
        self, parameters: Array, tissues: list[Array], count: int, rng: Generator
    ) -> tuple[Array, Array]:
        """Return `count` field images at poses drawn from the lab's labels, and those labels."""
        optics = self._make_optics(parameters)
        microscope = Microscope(optics, rng)
        field = FieldOfView(*3 * [_FRAME_SIZE / 2])
        labels = self._labels[rng.integers(len(self._labels), size=count)]
        fov_images = []
        for tissue, (*tilt_deg, gap_um) in zip(itertools.cycle(tissues), labels):
            gap_um = gap_um if np.isfinite(gap_um) else rng.uniform(0.5, 1.5) * self._median_gap_um
            image = microscope.render_image(Specimen(tissue, optics, rng), np.tan(np.radians(tilt_deg)), gap_um)
            fov_images.append(crop_field_of_view(image, field))
        return np.array(fov_images), labels


def _generate_wide_site(seed: int, site_index: int) -> tuple[Array, Array]:
    """Return field images from the simulator's whole range, with labels for the typical probe."""
    fov_images = []
    labels = []
    geometry = None
    for image, tilt_deg, gap_um in generate_site_images(seed, site_index, _FRAMES_PER_SITE, is_wide=True):
        geometry = track_geometry(image, geometry)
        fov_images.append(crop_field_of_view(geometry.filter_image(image), geometry.field))
        labels.append([*tilt_deg, gap_um])
    return np.array(fov_images), np.array(labels)


def _map_until[T](function: Callable[[int], T], count: int, deadline_s: float) -> Iterator[T]:
    """Yield `function(index)` for `count` indices, in parallel. Stop after the first result past `deadline_s`."""
    pool = ThreadPoolExecutor(torch.get_num_threads())
    try:
        for result in pool.map(function, range(count)):
            yield result
            if time.monotonic() >= deadline_s:
                return
    finally:
        pool.shutdown(cancel_futures=True)


def _fill_missing_tilts(labels: Array) -> Array:
    """Return `labels` with 0 for a missing tilt, since a sweep about one axis has nearly zero tilt on the other."""
    return np.c_[np.nan_to_num(labels[:, :2]), labels[:, 2]]


@torch.inference_mode()
def _compute_statistics(fov_images: Array, labels: Array) -> Array:
    """Return the level of each frequency band and of the brightness, and their variation over the field."""
    images = torch.from_numpy(fov_images[:, None].astype(np.float32))
    cells = LocalSpectra()(images / images.mean((2, 3), keepdim=True)).numpy()
    axis = (np.arange(cells.shape[-1]) + 0.5) * 2 / cells.shape[-1] - 1
    x, y = np.meshgrid(axis, axis)
    is_inside = np.hypot(x, y) < 0.9
    rings = np.append(np.digitize(np.hypot(*np.transpose(HALF_PLANE)), [1.5, 2.5, 3.1, 3.7]), 5)
    bands = np.stack([cells[:, rings == ring].mean(1)[:, is_inside] for ring in range(6)], -1).reshape(-1, 6)

    rms_tilt = np.sqrt(np.mean(labels[:, :2] ** 2)) + 1e-6
    gap_offset = (labels[:, :1] * x[is_inside] + labels[:, 1:2] * y[is_inside]).ravel()
    radius_squared = np.tile(x[is_inside] ** 2 + y[is_inside] ** 2, len(fov_images))
    curvature = (gap_offset / rms_tilt) ** 2
    field_coefficients = np.linalg.lstsq(
        np.c_[
            np.ones(len(radius_squared)),
            gap_offset,
            radius_squared - radius_squared.mean(),
            curvature - curvature.mean(),
        ],
        bands,
        rcond=None,
    )[0]
    # Shot noise, the cores' pattern and haze each give another relation between the finest band and the brightness.
    brightness_coefficients = np.linalg.lstsq(
        np.c_[np.ones(len(radius_squared)), bands[:, 5], gap_offset], bands[:, :5], rcond=None
    )[0]
    return np.concatenate(
        [field_coefficients.ravel(), brightness_coefficients[1:].ravel(), np.quantile(bands, 0.05, axis=0)]
    )
