"""Run the pclenav command in a process that is forked from a server with the large libraries preloaded."""

import multiprocessing
import os
import runpy
import subprocess
import sys
import tempfile
from pathlib import Path

_FORK_CONTEXT = multiprocessing.get_context("forkserver")
_FORK_CONTEXT.set_forkserver_preload(["open3d", "scipy.stats", "SimpleITK", "matplotlib.figure", "trimesh"])


def run_command(working_directory, *arguments):
    arguments = list(map(str, arguments))
    with tempfile.TemporaryDirectory() as temporary_directory:
        output_paths = Path(temporary_directory, "stdout"), Path(temporary_directory, "stderr")
        process = _FORK_CONTEXT.Process(
            target=_run_main, args=(working_directory, dict(os.environ), output_paths, arguments)
        )
        process.start()
        process.join(300)
        process.kill()
        process.join()
        return subprocess.CompletedProcess(arguments, process.exitcode, *(path.read_text() for path in output_paths))


def _run_main(working_directory, environment, output_paths, arguments):
    for descriptor, path in enumerate(output_paths, 1):
        os.dup2(os.open(path, os.O_WRONLY | os.O_CREAT), descriptor)
    os.chdir(working_directory)
    os.environ.clear()
    os.environ.update(environment)
    sys.argv[1:] = arguments
    runpy.run_module("pclenav_ros", run_name="__main__")
