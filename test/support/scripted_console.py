"""The real console server in a thread, with scripted nodes and a stored procedure."""

import asyncio
import socket
import threading
from contextlib import contextmanager
from types import SimpleNamespace

import numpy as np
from logged_procedure import LoggedProcedure
from scripted_nodes import ScriptedNodes
from shapes import make_sphere

from pclenav_ros.anatomy.structures import PlannedTrajectory, Structure
from pclenav_ros.console.planning import PlanEditor
from pclenav_ros.console.server import ConsoleServer
from pclenav_ros.messages.topics import IMAGE_TOPIC
from pclenav_ros.mosaic.result import Mosaic, MosaicResult, PixelSizeSource
from pclenav_ros.navigation.biopsy import BiopsyPosition
from pclenav_ros.records.biopsies import save_biopsy
from pclenav_ros.records.mosaics import log_mosaic_start, save_mosaic
from pclenav_ros.records.store import store_case
from pclenav_ros.tilt.estimate import TiltEstimate
from pclenav_ros.training.case_preparation import prepare_case

TARGETS_MM = {"Planum 60": np.array([0.0, -20, 10]), "sella": np.array([0.0, -10, -5])}
BIOPSY_POSITIONS_MM = [np.array([-30.0, -60, 20]), np.array([-26.0, -60, 20])]
MOSAIC_POSITION_MM = np.array([35.0, -60, -30])
LONG_LABEL = "<b>" + 132 * "W"


def store_planned_case(path, anatomy, landmarks):
    """Prepare a case with TARGETS_MM, a structure and a trajectory, and return its hash."""
    parts = anatomy.load_case_parts(landmarks) | {
        "structures": {"carotid": Structure(make_sphere([20, -30, 0], 8, 12), color=(1.0, 0.2, 0.2))},
        "trajectories": {"approach": PlannedTrajectory(np.array([0.0, -90, -18]), np.array([0.0, -15, 9]))},
        "name": "Phantom 4",
    }
    prepare_case(path, anatomy.mesh, landmarks, TARGETS_MM, anatomy.display_volume, **parts)
    return store_case(path)


def store_procedure(case_sha256):
    """Store two adjacent biopsies and a mosaic, and return the procedure's directory."""
    procedure = LoggedProcedure(case_sha256)
    procedure.save_acceptance()
    image = np.random.default_rng(0).integers(1, 255, (500, 1000), np.uint8)
    for label, position_mm in zip(("septum", LONG_LABEL), BIOPSY_POSITIONS_MM, strict=True):
        save_biopsy(procedure.probe_log, label, image[:, :500], 0.0, TiltEstimate(), BiopsyPosition(position_mm, 1.8))
    number = log_mosaic_start(procedure.probe_log, BiopsyPosition(MOSAIC_POSITION_MM, 1.8))
    save_mosaic(procedure.directory, number, MosaicResult([Mosaic(image, 9, 2.0, PixelSizeSource.GIVEN)]), None)
    return procedure.directory


@contextmanager
def serve_scripted_console(case_sha256):
    """Yield the `url`, the `nodes`, the `editor`, and the event `is_running`. While that is clear, the server hangs."""
    nodes = ScriptedNodes(case_sha256, store_procedure(case_sha256).name)
    editor = PlanEditor()
    stop_event = threading.Event()
    is_running = threading.Event()
    is_running.set()
    server = ConsoleServer(nodes, IMAGE_TOPIC, editor, stop_event)
    with socket.create_server(("127.0.0.1", 0)) as listener:
        url = f"http://127.0.0.1:{listener.getsockname()[1]}/#{server.token}"
        thread = threading.Thread(target=asyncio.run, args=[server.serve_until_stopped(listener, is_running.wait)])
        thread.start()
        try:
            yield SimpleNamespace(url=url, nodes=nodes, editor=editor, is_running=is_running)
        finally:
            stop_event.set()
            is_running.set()
            thread.join()
