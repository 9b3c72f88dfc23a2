"""A procedure that is written directly to the store."""

import json

import numpy as np
from patient_fixture import TIP_MM

from pclenav_ros.navigation.biopsy import BiopsyPosition
from pclenav_ros.navigation.config import NavigationConfig
from pclenav_ros.records.biopsies import read_biopsies, save_biopsy
from pclenav_ros.records.event_log import EventLog
from pclenav_ros.records.recovery import SessionRecovery
from pclenav_ros.records.store import PROBE_LOG, get_procedure_directory
from pclenav_ros.tilt.estimate import TiltEstimate

CONFIG = NavigationConfig(pointer_tip_mm=TIP_MM)
LANDMARK = {"event": "landmark", "name": "nasion", "place_mm": [0.0, 0.0, 0.0]}


class LoggedProcedure:
    """Writes the events of a procedure without solving a registration."""

    def __init__(self, case_sha256="abc", **rig):
        self.recovery = SessionRecovery(case_sha256, CONFIG, False, **rig)
        self.directory = get_procedure_directory(self.recovery.procedure_name)
        self.probe_log = EventLog(self.directory / PROBE_LOG, {})
        self.recovery.save_event(LANDMARK)

    def save_verification(self, passed):
        distance_mm = 1.0 if passed else 9.0
        self.recovery.save_event(
            {"event": "check", "name": "nasion", "miss_mm": distance_mm, "height_mm": 0, "passed": passed}
        )

    def save_acceptance(self, x_mm=0.0):
        transform = np.eye(4)
        transform[0, 3] = x_mm
        self.save_verification(True)
        summary = {"error_bound_mm": {}, "landmark_residual_mm": {}, "reason": ""}
        self.recovery.save_event({"event": "accept", "image_from_patient": transform.tolist(), **summary})

    def save_biopsy(self):
        image = np.zeros((128, 128), np.uint8)
        save_biopsy(self.probe_log, "", image, 0.0, TiltEstimate(), BiopsyPosition(np.array([1.0, 2.0, 3.0]), 1.8))

    def list_unverified(self):
        return [biopsy["number"] for biopsy in read_biopsies(self.directory) if biopsy["unverified"]]

    def remove_ordering_keys(self):
        """Reduce the logs to the keys that version 0.1.0 wrote."""
        for path in self.directory.glob("*.jsonl"):
            events = [json.loads(line) for line in path.read_text().splitlines()]
            for event in events:
                for key in ("steady_s", "navigation_event_count", "rig"):
                    event.pop(key, None)
            path.write_text("".join(f"{json.dumps(event)}\n" for event in events))
