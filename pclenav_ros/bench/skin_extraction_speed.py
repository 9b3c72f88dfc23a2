"""Skin extraction time, against scikit-image's marching cubes followed by selection of the largest component."""

import resource
import time

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from pclenav_ros.anatomy.skin_extraction import extract_skin
from pclenav_ros.anatomy.volume import Volume

_KB_PER_MB = 1000


def run_skin_extraction_benchmark(volume: Volume) -> dict[str, float]:
    """Time both methods. pclenav runs first, so that the process's peak memory is not the baseline's."""
    from skimage.measure import marching_cubes

    start_s = time.perf_counter()
    threshold = extract_skin(volume).threshold
    pclenav_s = time.perf_counter() - start_s
    peak_mb = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / _KB_PER_MB

    start_s = time.perf_counter()
    vertices, triangles, _, _ = marching_cubes(volume.voxels, threshold)
    _select_largest_component(triangles, len(vertices))
    baseline_s = time.perf_counter() - start_s
    return {
        "pclenav_s": pclenav_s,
        "scikit_image_s": baseline_s,
        "ratio": pclenav_s / baseline_s,
        "pclenav_peak_mb": peak_mb,
    }


def _select_largest_component(triangles: np.ndarray, vertex_count: int) -> np.ndarray:
    edges = triangles.ravel(), np.roll(triangles, 1, axis=1).ravel()
    labels = connected_components(sparse.coo_array((np.ones(triangles.size, bool), edges), 2 * (vertex_count,)))[1]
    return triangles[labels[triangles[:, 0]] == np.argmax(np.bincount(labels))]
