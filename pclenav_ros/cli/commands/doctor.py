"""pclenav doctor."""

import importlib
import os
import sys
from pathlib import Path
from typing import Annotated

import typer

from pclenav_ros.cli.options import ImageTopicOption, JsonOption, NamespaceOption, TrackerOption
from pclenav_ros.cli.output import print_result
from pclenav_ros.errors import PclenavError
from pclenav_ros.extras import MODULES_BY_EXTRA, find_missing_modules
from pclenav_ros.messages.topics import IMAGE_TOPIC
from pclenav_ros.paths import RECORDS_VARIABLE, get_records_directory
from pclenav_ros.ros.findings import Finding

_LIBRARIES = "aiohttp cv2 fastcrc gdcm matplotlib mcap open3d pydicom rosbags SimpleITK trimesh"


def run_doctor(
    namespace: NamespaceOption = "",
    image_topic: ImageTopicOption = IMAGE_TOPIC,
    tracker: TrackerOption = "",
    pointer: Annotated[str, typer.Option(help="The pointer's topic, frame or id. Default: the preset's.")] = "",
    reference: Annotated[str, typer.Option(help="The topic, frame or id of the marker on the patient.")] = "",
    probe: Annotated[str, typer.Option(help="The topic, frame or id of a marker on the probe or robot base.")] = "",
    params_file: Annotated[Path | None, typer.Option(help="The navigation node's parameter file.")] = None,
    duration_s: Annotated[float, typer.Option("--seconds", min=0.5, max=60, help="How long to receive.")] = 2.0,
    as_json: JsonOption = False,
) -> None:
    """Check the environment, and the topics with their QoS and rates. Exits with 1 if anything needs fixing."""
    from pclenav_ros.bringup.node_specs import get_tool_parameters, get_tracker_preset_files
    from pclenav_ros.bringup.processes import find_missing_ros_package

    parameter_files = [*get_tracker_preset_files(tracker), *filter(None, [params_file])]
    findings = [*_check_libraries(), *_check_extras(), _check_shipped_model(), _check_records_directory()]
    if package := find_missing_ros_package():
        text = f"{package} cannot be imported, so no node can run; ./run provides it."
        findings.append(Finding("note", "ROS 2", text))
    else:
        from pclenav_ros.ros.topic_checks import check_topics

        tools = get_tool_parameters(tracker, pointer=pointer, reference=reference, probe=probe)
        findings += check_topics(namespace, image_topic, parameter_files, tools, duration_s)
    for finding in findings:
        print_result(as_json, finding._asdict(), f"{finding.verdict.upper():4}  {finding.subject}: {finding.text}")
    if any(finding.verdict == "fix" for finding in findings):
        raise typer.Exit(1)


def _check_libraries() -> list[Finding]:
    failures = []
    for name in _LIBRARIES.split():
        try:
            importlib.import_module(name)
        except (ImportError, OSError) as error:
            text = f"{sys.executable} cannot import it ({error}); docs/install.md lists its requirements."
            failures.append(Finding("fix", name, text))
    return failures or [Finding("ok", "libraries", f"all import under {sys.executable}")]


def _check_extras() -> list[Finding]:
    if not (missing_extras := list(filter(find_missing_modules, MODULES_BY_EXTRA))):
        return []
    return [Finding("note", "extras", f"not installed: {', '.join(missing_extras)}; docs/install.md lists their uses.")]


def _check_shipped_model() -> Finding:
    try:
        from pclenav_ros.formats.tilt_model import read_tilt_model

        return Finding("ok", "shipped model", f"{read_tilt_model().sha256[:12]} reproduces its stored prediction")
    except (ImportError, PclenavError) as error:
        return Finding("fix", "shipped model", str(error))


def _check_records_directory() -> Finding:
    directory = get_records_directory()
    existing_path = next(path for path in (directory, *directory.parents) if path.exists())
    if existing_path.is_dir() and os.access(existing_path, os.W_OK):
        return Finding("ok", "records", str(directory))
    return Finding("fix", "records", f"{existing_path} is not a writable directory; set {RECORDS_VARIABLE} to one.")
