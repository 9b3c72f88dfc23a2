"""Render the report of a procedure as one self-contained HTML page."""

import base64
import time
from contextlib import suppress
from itertools import chain
from pathlib import Path
from typing import Any

import jinja2
import numpy as np
from matplotlib.figure import Figure

from pclenav_ros import __version__
from pclenav_ros.anatomy.face import FaceModel
from pclenav_ros.errors import ErrorCode, PclenavError
from pclenav_ros.formats.case import read_face
from pclenav_ros.geometry.transforms import transform_points
from pclenav_ros.navigation.captures import Captures, Event
from pclenav_ros.navigation.history import (
    WITHDRAWAL,
    compute_elapsed_times_s,
    find_current_acceptance,
    find_last_bounds,
    mark_unverified_biopsies,
)
from pclenav_ros.navigation.target_study import list_target_touches
from pclenav_ros.records.biopsies import get_biopsy_image_path
from pclenav_ros.records.event_log import read_events
from pclenav_ros.records.mosaics import get_mosaic_paths, read_mosaic_summary
from pclenav_ros.records.navigation_log import read_navigation_events
from pclenav_ros.records.store import PROBE_LOG, find_case
from pclenav_ros.registration.accuracy_study import compute_study_statistics
from pclenav_ros.tilt.metrics import WORKING_RANGE_DEG
from pclenav_ros.visualization.face_diagram import make_face_diagram
from pclenav_ros.visualization.plots import encode_figure_png

_MAX_TRACE_DISTANCE_MM = 3.0  # trace points farther from the skin are not drawn
_STEP_EVENTS = (
    *("check", "spot_check", "check_request", "accept", "reset", "resume", WITHDRAWAL),
    *("select_tool", "tool_calibration", "case"),
)


def render_report_html(directory: Path) -> str:
    """Return the report of the procedure in `directory`. Raises FILE_UNREADABLE if its logs are incomplete."""
    try:
        return _render_page(directory, read_navigation_events(directory), read_events(directory / PROBE_LOG))
    except (KeyError, IndexError, TypeError, ValueError, jinja2.UndefinedError):
        raise PclenavError(ErrorCode.FILE_UNREADABLE, f"The logs in {directory} are empty or damaged.") from None


def _render_page(directory: Path, navigation_events: list[Event], probe_events: list[Event]) -> str:
    events = [*navigation_events, *probe_events]  # only "run" events occur in both logs
    for event, elapsed_s in zip(events, chain(*compute_elapsed_times_s(navigation_events, probe_events)), strict=True):
        event["elapsed_s"] = elapsed_s

    def select_events(*event_types: str) -> list[Event]:
        return [event for event in events if event["event"] in event_types]

    acceptances = select_events("accept")
    biopsies = mark_unverified_biopsies(navigation_events, probe_events)
    mosaics = mark_unverified_biopsies(navigation_events, probe_events, "mosaic")
    case_hashes = sorted({run["setup"]["case_sha256"] for run in select_events("run") if "setup" in run})
    touches = list_target_touches(navigation_events)
    face_diagram = None
    if acceptances:
        with suppress(PclenavError):  # the directory may have been copied without its case
            accept_index = max(index for index, event in enumerate(navigation_events) if event["event"] == "accept")
            face_diagram = _make_diagram(
                read_face(find_case(case_hashes[0]))[0], navigation_events[: accept_index + 1], [*biopsies, *mosaics]
            )
    for biopsy in biopsies:
        image_path = get_biopsy_image_path(directory, biopsy["number"])
        biopsy["image"] = _encode_data_url(image_path.read_bytes()) if image_path.is_file() else None
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, "."), autoescape=True, undefined=jinja2.StrictUndefined
    )
    environment.filters["encode_data_url"] = _encode_data_url
    environment.filters["format_time"] = lambda time_s: time.strftime("%H:%M:%S", time.gmtime(time_s))
    environment.filters["format_number"] = lambda value, decimals=1: (
        "unknown" if value is None or np.isnan(value) else f"{value:.{decimals}f}"
    )
    return environment.get_template("report.html").render(
        name=directory.name,
        start_time=time.strftime(
            "%Y-%m-%d %H:%M", time.gmtime(min(events, key=lambda event: event["elapsed_s"])["time_s"])
        ),
        duration_min=max(event["elapsed_s"] for event in events) / 60,
        simulated=any(event["simulated"] for event in select_events("rig")),
        replayed=any(run.get("setup", {}).get("replay") for run in select_events("run")),
        acceptance=acceptances[-1] if acceptances else None,
        bounds_mm=find_last_bounds(navigation_events),
        is_current=find_current_acceptance(navigation_events) is not None,
        last_fit=next(reversed(select_events("fit")), None),
        steps=select_events(*_STEP_EVENTS),
        touches=touches,
        statistics=compute_study_statistics([touch.measurement for touch in touches]) if touches else None,
        face=face_diagram,
        tilt_image=_render_tilt_image(select_events("tilt"), biopsies),
        faults=select_events("fault"),
        startup_messages=select_events("startup"),
        biopsies=biopsies,
        mosaics=[_add_mosaic_files(directory, mosaic) for mosaic in mosaics],
        versions={
            "pclenav, during the procedure": sorted({run["pclenav"] for run in select_events("run")}),
            "pclenav, for this report": [__version__],
            "Case, SHA-256": [*case_hashes, *(event["case_sha256"] for event in select_events("case"))],
            "Tilt model, SHA-256": sorted({event["model_sha256"] for event in select_events("rig")} - {""}),
        },
    )


def _add_mosaic_files(directory: Path, mosaic: Event) -> Event:
    paths = get_mosaic_paths(directory, mosaic["number"])
    image = _encode_data_url(paths.preview.read_bytes()) if paths.preview.is_file() else None
    summary = read_mosaic_summary(directory, mosaic["number"])
    return {**mosaic, "file": paths.image.name, "image": image, "summary": summary}


def _make_diagram(face: FaceModel, events_until_acceptance: list[Event], records: list[Event]) -> dict[str, Any]:
    image_from_patient = np.array(events_until_acceptance[-1]["image_from_patient"])
    trace = transform_points(image_from_patient, Captures.from_events(events_until_acceptance).to_capture().trace)
    trace = (
        trace[np.abs(face.skin.find_closest_points(trace).signed_distances) < _MAX_TRACE_DISTANCE_MM]
        if len(trace)
        else trace
    )
    return make_face_diagram(face, trace, [record for record in records if record["position_mm"]])


def _render_tilt_image(tilt_events: list[Event], biopsies: list[Event]) -> str | None:
    if not tilt_events:
        return None
    minutes = np.array([event["elapsed_s"] for event in tilt_events]) / 60
    x_deg, y_deg, gap_um = np.array([event["answer"] for event in tilt_events], float).T
    figure = Figure(figsize=(9, 4), layout="constrained")
    tilt_axes, gap_axes = figure.subplots(2, 1, sharex=True, height_ratios=(2, 1))
    tilt_axes.axhspan(0, WORKING_RANGE_DEG, color="tab:green", alpha=0.15, label="working range")
    tilt_axes.plot(minutes, np.hypot(x_deg, y_deg), ".", markersize=3, label="estimate")
    for index, biopsy in enumerate(biopsies):
        tilt_axes.axvline(biopsy["elapsed_s"] / 60, color="tab:red", linewidth=0.7, label=None if index else "biopsy")
    tilt_axes.set(ylabel="tilt (°)", ylim=(0, None))
    tilt_axes.legend(loc="upper right")
    gap_axes.plot(minutes, gap_um, ".", markersize=3)
    gap_axes.set(xlabel="minutes", ylabel="gap (µm)")
    return _encode_data_url(encode_figure_png(figure))


def _encode_data_url(png: bytes) -> str:
    return f"data:image/png;base64,{base64.b64encode(png).decode()}"
