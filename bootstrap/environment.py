"""Build the environment for ./run, using only the standard library.

    environment.py missing-packages       print the Debian packages that this machine lacks
    environment.py build STATE            create the virtual environment and the messages in the directory STATE
    environment.py add-extra STATE NAME   install an extra of setup.py into that environment

A step writes its marker file only after it succeeds, so an interrupted step restarts from an empty directory.
"""

import ast
import ctypes
import hashlib
import importlib.util
import os
import platform
import re
import shlex
import shutil
import subprocess
import sys
import sysconfig
import time
from collections.abc import Callable, Sequence
from pathlib import Path

BOOTSTRAP_DIRECTORY = Path(__file__).resolve().parent
ROOT = BOOTSTRAP_DIRECTORY.parent
PYTHON_NAME = f"python{sys.version_info.major}.{sys.version_info.minor}"
INTERFACE_DIRECTORIES = ("msg", "srv", "action")
PACKAGE_PATHS = (
    *("package.xml", "CMakeLists.txt", "config", "launch", "models", "scripts", "pclenav_ros"),
    *INTERFACE_DIRECTORIES,
)
PROGRAM_PACKAGES = {"g++": "g++", "make": "make", "cmake": "cmake"}
# Shared libraries that Open3D and the ROS 2 wheels link to but do not bundle, with their Debian packages.
LIBRARY_PACKAGES = {
    "libusb-1.0.so.0": "libusb-1.0-0",
    "libGL.so.1": "libgl1",
    "libEGL.so.1": "libegl1",
    "libX11.so.6": "libx11-6",
    "libidn2.so.0": "libidn2-0",
    "libudev.so.1": "libudev1",
}
EXTRA_NAMES = ("train", "vtk", "bench", "lint", "dev")
COLCON_PACKAGES = ("colcon-cmake", "colcon-ros", "colcon-recursive-crawl", "colcon-parallel-executor")
# Importing these checks the installation, and byte-compiles only the small part of the libraries that pclenav uses.
WARM_UP_MODULES = "cv2, open3d, scipy.optimize, scipy.spatial, matplotlib.figure, pclenav_ros.cli.main"
UV_OPTIONS_BY_PIP_KEY = {
    "index-url": "--index-url",
    "extra-index-url": "--extra-index-url",
    "find-links": "--find-links",
}


def convert_pip_config(listing: str) -> list[str]:
    """Return uv's options for the package sources in the output of `pip config list`, which uv does not read."""
    settings = dict(line.split("=", 1) for line in listing.splitlines() if "=" in line)
    options = ["--index-strategy", "unsafe-best-match"]  # as pip does, take the best version of all sources
    for key, option in UV_OPTIONS_BY_PIP_KEY.items():
        values = [settings.get(f"{section}.{key}") for section in (":env:", "install", "global")]
        options += [f"{option}={source}" for source in ast.literal_eval(next(filter(None, values), "''")).split()]
    return options


def find_missing_packages() -> list[str]:
    missing = [package for program, package in PROGRAM_PACKAGES.items() if not shutil.which(program)]
    for library, package in LIBRARY_PACKAGES.items():
        try:
            ctypes.CDLL(library)
        except OSError:
            missing.append(package)
    if not importlib.util.find_spec("ensurepip"):
        missing.append(f"{PYTHON_NAME}-venv")
    if not Path(sysconfig.get_path("include"), "Python.h").exists():
        missing.append(f"{PYTHON_NAME}-dev")
    return missing


class CommandError(Exception):
    """A setup command exited with a nonzero status. The message holds the end of its output."""


class EnvironmentBuilder:
    def __init__(self, state_directory: Path) -> None:
        self.state_directory = state_directory
        self.venv = state_directory / "venv"
        self.install_directory = state_directory / "install"
        self.python = self.venv / "bin" / "python"
        self.extra_installer = state_directory / "install-extra"
        self.log_path = state_directory / "setup.log"
        self.uses_ros_wheels = state_directory.name == "wheels" and platform.machine() == "x86_64"
        self.has_ros = self.uses_ros_wheels or state_directory.name != "wheels"

    def build_environment(self) -> None:
        self.log_path.write_text("")
        requirement_files = [ROOT / "setup.py", *sorted(BOOTSTRAP_DIRECTORY.glob("*.txt"))]
        self._run_step("1/2 Python libraries", self.venv, requirement_files, self._install_libraries)
        if self.has_ros:
            interfaces = sorted(path for directory in INTERFACE_DIRECTORIES for path in ROOT.glob(f"{directory}/*"))
            inputs = [*requirement_files, *interfaces, ROOT / "package.xml", ROOT / "CMakeLists.txt"]
            inputs += [BOOTSTRAP_DIRECTORY / "python_messages.cmake", *sorted(ROOT.glob("scripts/*"))]
            self._run_step("2/2 ROS 2 messages", self.install_directory, inputs, self._build_messages)
        else:
            print("run: the ROS 2 wheels are for x86-64 only. Source a ROS 2 to run the nodes; all else works.")
        self._write_extra_installer()
        (self.state_directory / "environment.sh").write_text(self._format_activation_script())

    def add_extra(self, name: str) -> None:
        if name not in EXTRA_NAMES:
            sys.exit(f"run: '{name}' is not an extra; the extras are {', '.join(EXTRA_NAMES)}.")
        marker = self.venv / f"extra-{name}"
        if not marker.exists():  # another process may have installed it while this one waited for the lock
            print(f"run: installing the extra '{name}'", flush=True)
            self._install_requirements(f"{ROOT}[{name}]")
            marker.touch()

    def _write_extra_installer(self) -> None:
        command = ["flock", self.state_directory / "lock", sys.executable, __file__, "add-extra", self.state_directory]
        self.extra_installer.write_text(
            f'#!/bin/sh\n[ -e {shlex.quote(str(self.venv))}/extra-"$1" ] || exec {shlex.join(map(str, command))} "$1"\n'
        )
        self.extra_installer.chmod(0o755)

    def _run_step(self, title: str, output_directory: Path, inputs: Sequence[Path], action: Callable[[], None]) -> None:
        """Run `action` unless `inputs` are unchanged since it last succeeded.

        `output_directory` is deleted first, unless it was completed for this checkout and this interpreter.
        """
        build_id = f"{ROOT} {sys.version}\n"
        digest = hashlib.sha256(b"".join(map(Path.read_bytes, [Path(__file__), *inputs])))
        marker = output_directory / "done"
        marker_text = marker.read_text() if marker.exists() and self.python.exists() else ""
        if marker_text == build_id + digest.hexdigest():
            return
        print(f"run: {title}", flush=True)
        marker.unlink(missing_ok=True)
        if not marker_text.startswith(build_id):
            shutil.rmtree(output_directory, ignore_errors=True)
        action()
        marker.write_text(build_id + digest.hexdigest())

    def _install_libraries(self) -> None:
        for marker in self.venv.glob("extra-*"):
            marker.unlink()
        # A sourced ROS 2 keeps some of its Python dependencies among the system's packages.
        venv_options = ["--system-site-packages"] if self.state_directory.name != "wheels" else []
        self._run_command(sys.executable, "-m", "venv", *venv_options, self.venv)
        self._install_requirements(str(ROOT))
        if self.uses_ros_wheels:
            self._patch_wheel_include_paths()
        for tool in ("pytest", "mypy", "ruff"):  # pip leaves these out when the system has them
            if not (script := self.venv / "bin" / tool).exists():
                script.write_text(f'#!/bin/sh\nexec {shlex.quote(str(self.python))} -m {tool} "$@"\n')
                script.chmod(0o755)
        self._run_command(self.python, "-c", f"import {WARM_UP_MODULES}")

    def _install_requirements(self, project: str) -> None:
        """Install `project`, which is this checkout's path with any extra, and the tools that build the messages."""
        arguments: list[str | Path] = ["--constraint", BOOTSTRAP_DIRECTORY / "constraints.txt", "--editable", project]
        arguments += COLCON_PACKAGES
        if self.uses_ros_wheels:
            arguments += ["ninja", "--requirement", BOOTSTRAP_DIRECTORY / "jazzy-wheels.txt"]
        elif self.has_ros:  # its bindings are compiled against the NumPy that came with it
            version = self._run_command(sys.executable, "-c", "import numpy; print(numpy.__version__)").split()[-1]
            arguments.append(f"numpy=={version.split('.')[0]}.*")
        pip = [self.python, "-m", "pip"]
        if self.state_directory.name == "wheels":  # uv is several times faster, but ignores the system's packages
            try:
                if not (uv := self.venv / "bin" / "uv").exists():
                    self._run_command(*pip, "install", "uv")
                sources = convert_pip_config(subprocess.getoutput(shlex.join(map(str, [*pip, "config", "list"]))))
                self._run_command(uv, "pip", "install", "--python", self.python, *sources, *arguments)
            except CommandError:  # pip may have a proxy or a certificate that uv lacks
                print("run:   uv failed; installing with pip", flush=True)
            else:
                return
        self._run_command(*pip, "install", "--no-compile", *arguments)

    def _patch_wheel_include_paths(self) -> None:
        """Replace the build machine's Python and NumPy include paths in the wheels' CMake files."""
        numpy_headers = self._run_command(self.python, "-c", "import numpy; print(numpy.get_include())").strip()
        python_headers = sysconfig.get_path("include")
        for file in self.venv.glob("share/*/cmake/*.cmake"):
            text = file.read_text()
            if "/opt/python/" in text:
                text = re.sub(r'/opt/python/[^;"\s]*/numpy/_?core/include', lambda _: numpy_headers, text)
                file.write_text(re.sub(r'/opt/python/[^;"\s/]*/include/python[\d.]+', lambda _: python_headers, text))

    def _build_messages(self) -> None:
        build_directory = self.state_directory / "build"
        for directory in (build_directory, self.install_directory):
            shutil.rmtree(directory, ignore_errors=True)
        # CMake cannot export an include directory that lies inside the source directory, as our NumPy's would.
        source = build_directory / "source"
        source.mkdir(parents=True)
        for name in PACKAGE_PATHS:
            (source / name).symlink_to(ROOT / name)
        packages = [source, BOOTSTRAP_DIRECTORY / "tf2_msgs"] if self.uses_ros_wheels else [source]
        prefixes = (
            {"AMENT_PREFIX_PATH": str(self.venv), "CMAKE_PREFIX_PATH": str(self.venv)} if self.uses_ros_wheels else {}
        )
        python_only_options = ["-GNinja", f"-DCMAKE_PROJECT_INCLUDE={BOOTSTRAP_DIRECTORY / 'python_messages.cmake'}"]
        self._run_command(
            *(self.python, "-m", "colcon", "--log-base", build_directory / "log", "build", "--paths", *packages),
            *("--build-base", build_directory, "--install-base", self.install_directory),
            "--merge-install",
            *("--cmake-args", "-DBUILD_TESTING=OFF", f"-DPython3_EXECUTABLE={self.python}"),
            *(python_only_options if self.uses_ros_wheels else []),
            PATH=f"{self.venv / 'bin'}{os.pathsep}{os.environ['PATH']}",
            **prefixes,
        )
        self._link_installed_directories()

    def _link_installed_directories(self) -> None:
        """Link any directory that CMake copied, so that edits and new files need no rebuild."""
        share_directories = [self.install_directory / "share/pclenav" / name for name in PACKAGE_PATHS]
        for installed in [*self.install_directory.glob("**/*-packages/pclenav_ros"), *share_directories]:
            if installed.is_dir() and not installed.is_symlink() and installed.name not in INTERFACE_DIRECTORIES:
                shutil.rmtree(installed)
                installed.symlink_to(ROOT / installed.name)

    def _format_activation_script(self) -> str:
        paths = {"PATH": [self.venv / "bin"]}
        if self.has_ros:
            prefixes = [self.install_directory, self.venv] if self.uses_ros_wheels else [self.install_directory]
            paths["AMENT_PREFIX_PATH"] = paths["CMAKE_PREFIX_PATH"] = prefixes
            paths["LD_LIBRARY_PATH"] = [self.install_directory / "lib"]
            paths["PYTHONPATH"] = [package.parent for package in self.install_directory.glob("**/*-packages/pclenav")]
        lines = [f"export VIRTUAL_ENV={shlex.quote(str(self.venv))}"]
        lines.append(f"export PCLENAV_EXTRA_INSTALLER={shlex.quote(str(self.extra_installer))}")
        lines.append("unset PYTHONDONTWRITEBYTECODE")  # setup leaves byte-compilation to the first import
        for name, directories in paths.items():
            lines.append(f'export {name}={shlex.quote(":".join(map(str, directories)))}"${{{name}:+:${name}}}"')
        return "\n".join(lines) + "\n"

    def _run_command(self, *command: object, **variables: str) -> str:
        """Run `command` and return its output, which is also logged. Print the last line every 5 s."""
        # The wheels set their library path once per process tree; remove an inherited flag so that they set it.
        removed_names = ("_ROS_WHEELS_BOOTSTRAP_COMPLETE", "PYTHONDONTWRITEBYTECODE")
        environment = {key: value for key, value in os.environ.items() if key not in removed_names}
        log_offset = self.log_path.stat().st_size
        start_s = time.monotonic()

        def read_output() -> str:
            return self.log_path.read_bytes()[log_offset:].decode(errors="replace")

        with self.log_path.open("a") as log:
            process = subprocess.Popen(
                list(map(str, command)), stdout=log, stderr=log, env=environment | variables, cwd=self.state_directory
            )
        try:
            while process.returncode is None:
                try:
                    process.wait(timeout=5)
                except subprocess.TimeoutExpired:
                    last_line = (read_output().strip().splitlines() or [""])[-1].strip()
                    print(f"run:   {time.monotonic() - start_s:3.0f} s  {last_line[:70]}", flush=True)
        finally:
            process.terminate()
            process.wait()
        if process.returncode:
            raise CommandError(
                "\n".join(
                    [*read_output().splitlines()[-20:], f"run: setup failed; the full output is in {self.log_path}"]
                )
            )
        return read_output()


if __name__ == "__main__":
    try:
        if sys.argv[1] == "missing-packages":
            print(*find_missing_packages())
        elif sys.argv[1] == "add-extra":
            EnvironmentBuilder(Path(sys.argv[2])).add_extra(sys.argv[3])
        else:
            EnvironmentBuilder(Path(sys.argv[2])).build_environment()
    except CommandError as error:
        sys.exit(str(error))
    except KeyboardInterrupt:
        print("run: setup interrupted. Run the same command to resume.")
        sys.exit(130)
