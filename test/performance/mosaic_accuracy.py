"""Compare mosaics with PyFibreBundle's on simulated scans, in position error and in processor time.

Usage: ./run python test/performance/mosaic_accuracy.py MOSAIC_TRIALS.py FIRST_PROBE_SEED TEXTURE...

MOSAIC_TRIALS.py renders the scans and runs the baseline. Each texture is scanned as a raster and as a spiral, each with
the next probe seed. The baseline needs `pip install --no-deps pyfibrebundle`.
"""

import json
import runpy
import sys
import tempfile
import time
from itertools import product
from pathlib import Path

import cv2
import numpy as np

from pclenav_ros.mosaic.builder import MosaicBuilder

REPEAT_COUNT = 3  # pclenav and the baseline alternate, and the shortest time of each counts


def place_frames(frame_paths):
    """Return the builder and its seconds for each frame, from the whole video frame to the stored keyframe."""
    builder = MosaicBuilder()
    seconds = 0.0
    for path in frame_paths:
        image = cv2.imread(str(path), cv2.IMREAD_GRAYSCALE)
        start_s = time.process_time()
        builder.add_frame(image)
        seconds += time.process_time() - start_s
    return builder, seconds / len(frame_paths)


def score_trial(trials, directory):
    truth = json.loads((directory / "truth.json").read_text())
    frame_paths = [directory / "frames" / name for name in truth["positions_um"]]
    true_um = np.array(list(truth["positions_um"].values()))
    times_s = []
    for _ in range(REPEAT_COUNT):
        baseline_px, baseline_s = trials["run_peer"](frame_paths, truth["circle_px"])
        builder, place_s = place_frames(frame_paths)
        times_s.append((place_s, baseline_s))
    start_s = time.process_time()
    records = builder.finish_mosaics().frames
    finish_s = time.process_time() - start_s
    is_placed = np.array([record.mosaic_index == 0 for record in records])
    positions_px = np.array([(record.x_px, record.y_px) for record in records])
    error_um = trials["compute_rms_error_um"](positions_px[is_placed], true_um[is_placed])
    baseline_error_um = trials["compute_rms_error_um"](baseline_px, true_um)
    place_s, baseline_s = np.min(times_s, axis=0)
    return {
        "placed_fraction": is_placed.mean(),
        "error_um": error_um,
        "baseline_error_um": baseline_error_um,
        "error_ratio": error_um / baseline_error_um,
        "place_ms": 1000 * place_s,
        "baseline_ms": 1000 * baseline_s,
        "time_ratio": place_s / baseline_s,
        "finish_s": finish_s,
    }


def print_scores(label, scores):
    print(json.dumps({"trial": label, **{name: round(float(value), 3) for name, value in scores.items()}}), flush=True)


def main(trials_path, first_seed, *texture_paths):
    cv2.setNumThreads(1)
    trials = runpy.run_path(trials_path)
    microscope_path = Path(trials_path).with_name("volumetric_microscope.py")
    rows = []
    for seed, (texture, pattern) in enumerate(product(map(Path, texture_paths), ("raster", "spiral")), int(first_seed)):
        with tempfile.TemporaryDirectory() as directory:
            trials["make_trial"](Path(directory), texture, pattern, seed, microscope_path)
            rows.append(score_trial(trials, Path(directory)))
        print_scores(f"{texture.stem} {pattern} {seed}", rows[-1])
    for reduce in (np.min, np.median, np.max):
        print_scores(reduce.__name__, {name: reduce([row[name] for row in rows]) for name in rows[0]})


if __name__ == "__main__":
    main(*sys.argv[1:])
