"""A labeled data set as a network's inputs, split by site."""

import hashlib
import logging
import tempfile
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np
import torch

from pclenav_ros.errors import ErrorCode, PclenavError
from pclenav_ros.formats.images import read_image
from pclenav_ros.formats.tilt_dataset import Label
from pclenav_ros.geometry.transforms import Array
from pclenav_ros.microscopy.field_detection import preprocess_image
from pclenav_ros.progress import ProgressCallback
from pclenav_ros.tilt.models.base import TiltNetwork

_MAX_VALIDATION_SITES = 500

_logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class SiteSplit:
    validation_fraction: float = 0.1
    min_site_count: int = 1  # on each side


@dataclass(frozen=True)
class TiltDataset:
    inputs: Array  # the network's input for each frame, in a temporary file
    labels: Array  # (frames, 3): tilt x and y in degrees and gap in um; the gap, and one of the tilts, may be NaN
    sites: Array  # each frame's site name
    training_indices: Array
    validation_indices: Array  # from sites that `training_indices` lacks

    def compute_sha256(self) -> str:
        digest = hashlib.sha256(self.inputs.data)
        digest.update(self.labels.tobytes() + self.validation_indices.tobytes())
        return digest.hexdigest()


def load_dataset(
    labels: list[Label], network: TiltNetwork, split: SiteSplit, seed: int, on_progress: ProgressCallback
) -> TiltDataset:
    """Read the labeled frames and split the valid ones by site. Raises BAD_DATASET if there are too few sites."""
    with tempfile.TemporaryFile() as backing_file:
        inputs = np.memmap(backing_file, np.uint8, "w+", shape=(len(labels), *network.input_shape))

    def load_frame(index: int) -> bool:
        frame = read_image(labels[index].file)
        try:
            inputs[index] = network.preprocess_image(*preprocess_image(frame))
        except PclenavError as error:
            if error.code is ErrorCode.BAD_FRAME:
                raise PclenavError(error.code, f"{labels[index].file}: {error.message}") from None
            return False
        return True

    is_valid = np.zeros(len(labels), bool)
    pool = ThreadPoolExecutor(torch.get_num_threads())
    try:
        for index, is_loaded in enumerate(pool.map(load_frame, range(len(labels)))):
            is_valid[index] = is_loaded
            on_progress((index + 1) / len(labels), "reading frames")
    finally:
        pool.shutdown(cancel_futures=True)
    if not is_valid.all():
        _logger.warning("Skipped %d of %d frames as blank, saturated or without a field.", sum(~is_valid), len(labels))

    sites = np.array([label.site for label in labels])
    is_held_out = np.isin(sites, _choose_validation_sites(np.unique(sites[is_valid]), split, seed))
    return TiltDataset(
        inputs=np.asarray(inputs),
        labels=np.array([label.target for label in labels], np.float32),
        sites=sites,
        training_indices=np.flatnonzero(is_valid & ~is_held_out),
        validation_indices=np.flatnonzero(is_valid & is_held_out),
    )


def _choose_validation_sites(sites: Array, split: SiteSplit, seed: int) -> Array:
    if len(sites) < 2 * split.min_site_count:
        raise PclenavError(
            ErrorCode.BAD_DATASET,
            f"Valid frames come from {len(sites)} site(s); give at least {2 * split.min_site_count}, "
            f"of which {split.min_site_count} will be held out.",
        )
    count = min(_MAX_VALIDATION_SITES, max(split.min_site_count, round(split.validation_fraction * len(sites))))
    return np.random.default_rng(seed).permutation(sites)[:count]
