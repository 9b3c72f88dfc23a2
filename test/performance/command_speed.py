"""Time each offline command on a small and a large input: ./run python test/performance/command_speed.py SHARED_DATA

SHARED_DATA is the directory of the public recordings. Each line gives the second of two runs, with its start-up.
"""

import os
import shlex
import subprocess
import sys
import tempfile
import time
from multiprocessing import get_context
from pathlib import Path

from replay_speed import record_bag

ROOT = Path(__file__).resolve().parents[2]
COMMANDS = """
--help
inspect {files}/capture.csv
inspect {ct}/scan.nii.gz
skin {data}/heads/adult_mr/scan.nii.gz --out a.ply --force
skin {data}/heads/adult_ct/scan.nii.gz --out a.ply --force
prepare {root}/models/phantom.case --out a.case --force
prepare {ct}/scan.nii.gz --landmarks {ct}/landmarks.csv --out a.case --force
phantom --out a.case --force
register {root}/models/phantom.case {files}/capture.csv
register {root}/models/phantom.case {captures}
tilt estimate {files}/dataset/0_0.png
tilt estimate {data}/pcle/raw/bundle_sweep.mp4
tilt evaluate {files}/dataset --out a.png --force
mosaic {root}/test/data/demo.mcap --out a.ome.tif --force
mosaic {data}/pcle/raw/bundle_sweep.mp4 --out a.ome.tif --force
replay {root}/test/data/demo.mcap
replay 20s.mcap
export {files}/procedure --out a.csv --force
export 20s.mcap --out a.csv --force
report {files}/procedure --out a.html --force
"""
CAPTURE_COUNT = 100


def measure_command(arguments, directory):
    """Return the wall time and the processor time in seconds, the peak memory in MB, and the exit status."""
    start_s = time.perf_counter()
    command = [sys.executable, "-m", "pclenav_ros", *arguments]
    process = subprocess.Popen(command, cwd=directory, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    processor_s = usage.ru_utime + usage.ru_stime
    return time.perf_counter() - start_s, processor_s, usage.ru_maxrss / 1000, os.waitstatus_to_exitcode(status)


if __name__ == "__main__":
    data_directory = Path(sys.argv[1]).absolute()
    paths = {"root": ROOT, "files": ROOT / "test/compatibility/data", "data": data_directory}
    paths["ct"] = data_directory / "heads/cranium_ct"
    values = {name: shlex.quote(str(path)) for name, path in paths.items()}
    values["captures"] = f"{values['files']}/capture.csv " * CAPTURE_COUNT
    with tempfile.TemporaryDirectory() as directory:
        recording = get_context("spawn").Process(target=record_bag, args=(Path(directory, "20s.mcap"), 20.0))
        recording.start()
        recording.join()
        for line in COMMANDS.strip().splitlines():
            _, result = (measure_command(shlex.split(line.format(**values)), directory) for _ in range(2))
            print("{:5.1f} s, {:5.1f} s of CPU, {:4.0f} MB, status {}:".format(*result), line, flush=True)
