"""Run `pclenav bench --scan` on scans resampled to the size of a high-resolution CT.

Usage: ./run python test/performance/skin_speed.py SCAN...
"""

import subprocess
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import SimpleITK as sitk

SIZE = (512, 512, 400)
REPEAT_COUNT = 5


def resample_scan(input_path, output_path):
    image = sitk.ReadImage(input_path, sitk.sitkFloat32)
    spacing = (np.array(image.GetSize()) - 1) * image.GetSpacing() / SIZE
    resampled = sitk.Resample(
        image, SIZE, sitk.Transform(), sitk.sitkLinear, image.GetOrigin(), spacing.tolist(), image.GetDirection()
    )
    sitk.WriteImage(resampled, output_path)


if __name__ == "__main__":
    for scan_path in sys.argv[1:]:
        with tempfile.TemporaryDirectory() as directory:
            resampled_path = Path(directory) / "resampled.nii"
            with ProcessPoolExecutor(1) as pool:  # otherwise the benchmark would inherit this process's peak memory
                pool.submit(resample_scan, scan_path, resampled_path).result()
            for _ in range(REPEAT_COUNT):
                subprocess.run(["pclenav", "bench", "--scan", resampled_path, "--json"], check=True)
