"""Measure the processor time and the peak memory of a mosaic, for a scan and for two with ten times its frames.

Usage: ./run python test/performance/mosaic_scaling.py MICROSCOPE.py TEXTURE

One of the two covers ten times the area, and the other the same area ten times more slowly.
"""

import json
import resource
import runpy
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import cv2
import numpy as np
import tifffile  # noqa: F401 - the writer imports it lazily, which is not to be timed

from pclenav_ros.formats.mosaic_files import MosaicPaths, write_mosaic_files
from pclenav_ros.mosaic.builder import MosaicBuilder

SEED = 200
LINE_SPACING_FIELDS = 0.6
SCANS = {  # frames in a line, lines, and the step in field diameters
    "base": (30, 5, 0.12),
    "ten times the area": (100, 15, 0.12),
    "ten times slower": (300, 5, 0.012),
}


def make_raster(frame_count, line_count, step_fields):
    """Return a serpentine path in field diameters, in which each line ends with its move to the next."""
    turn_count = round(LINE_SPACING_FIELDS / step_fields)
    steps = []
    for line in range(line_count):
        steps += [((-1) ** line, 0)] * (frame_count - turn_count) + [(0, 1)] * turn_count
    return step_fields * np.cumsum(steps, axis=0)


def measure_scan(microscope_path, texture_path, scan):
    """Time the placement, the alignment, the blending and the writing, and not the rendering of the frames."""
    cv2.setNumThreads(1)
    texture = cv2.imread(texture_path, cv2.IMREAD_GRAYSCALE)
    microscope = runpy.run_path(microscope_path)["create_microscope"](SEED, SEED, texture)
    builder = MosaicBuilder()
    seconds = 0.0
    for position_fields in make_raster(*scan):
        image = microscope.render(np.zeros(2), microscope.depth_of_focus_um / 3, position_fields * microscope.field_um)
        start_s = time.process_time()
        builder.add_frame(image)
        seconds += time.process_time() - start_s
    start_s = time.process_time()
    result = builder.finish_mosaics()
    with tempfile.TemporaryDirectory() as directory:
        write_mosaic_files(MosaicPaths.from_image_path(Path(directory, "scan.ome.tif")), result, replace=False)
    return {
        "frames": len(result.frames),
        "placed": result.mosaics[0].frame_count,
        "megapixels": round(result.mosaics[0].image.size / 1e6, 1),
        "seconds": round(seconds + time.process_time() - start_s, 2),
        "peak_mb": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1000,
    }


if __name__ == "__main__":
    for name, scan in SCANS.items():
        with ProcessPoolExecutor(1) as pool:  # a process for each, since peak memory cannot be reset
            print(json.dumps({"scan": name, **pool.submit(measure_scan, *sys.argv[1:], scan).result()}), flush=True)
