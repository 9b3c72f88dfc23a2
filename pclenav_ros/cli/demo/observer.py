"""Collect the demo's results from its messages, with or without ROS. Transforms and points are in millimeters."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from pclenav_ros.anatomy.landmarks import PointsByName, stack_points
from pclenav_ros.cli.demo.scan import DemoMosaic
from pclenav_ros.errors import ErrorCode, PclenavError
from pclenav_ros.geometry.transforms import Array, invert_transform, scale_translation, transform_points
from pclenav_ros.geometry.units import MM_PER_M, UM_PER_M
from pclenav_ros.messages import topics
from pclenav_ros.messages.decode import (
    decode_image_message,
    decode_points_mm,
    decode_pose,
    decode_transform,
    stamp_to_seconds,
)


class DemoObserver:
    def __init__(self) -> None:
        self.first_image: Array | None = None
        self.last_image: Array | None = None
        self.true_tilts: list[tuple[float, float]] = []  # time in seconds, tilt in degrees
        self.estimated_tilts: list[tuple[float, float]] = []
        self.node_statuses: dict[str, str] = {}  # for display
        self.node_states: dict[str, str] = {}
        self.captured_points_mm: dict[str, Array] = {}  # the trace and the landmarks, in the patient frame
        self.image_from_patient: Array | None = None  # from /tf
        self._true_image_from_patient: Array | None = None
        self._error_bounds_mm: list[float] = []  # empty until a registration is accepted
        self._tip_drift_um = 0.0
        self.is_scanning = False  # from then on, the alignment's results stay as they are
        self.mosaic: DemoMosaic | PclenavError | None = None
        self.callbacks_by_topic: dict[str, Callable[[Any], None]] = {
            topics.IMAGE_TOPIC: self._on_image,
            topics.TILT_TOPIC: self._on_tilt,
            topics.PROBE_TRUTH_TOPIC: self._on_probe_truth,
            topics.PATIENT_TRUTH_TOPIC: self._on_patient_truth,
            topics.REGISTRATION_TOPIC: self._on_registration,
            topics.TF_TOPIC: self._on_tf,
            topics.NODE_STATUS_TOPIC: self._on_node_status,
        }

    @property
    def is_registered(self) -> bool:
        return self.image_from_patient is not None and bool(self._error_bounds_mm)

    @property
    def is_probe_stationary(self) -> bool:
        return self.node_states.get("pivot_controller") in ("aligned", "unverified", "disarmed")

    @property
    def has_surgeon_aborted(self) -> bool:
        return self.node_states.get("sim_surgeon") == "gave up"

    def describe_progress(self) -> str:
        if not self.true_tilts:
            return "starting the nodes"
        surgeon_status = self.node_statuses.get("sim_surgeon", "starting")
        return f"probe at {self.true_tilts[-1][1]:.1f} deg; surgeon {surgeon_status}"

    def compute_metrics(self, targets: PointsByName) -> dict[str, float]:
        """Return the results against the ground truth, under their --json keys. Raises DEMO_FAILED if unregistered."""
        if self.image_from_patient is None or self._true_image_from_patient is None:
            raise PclenavError(ErrorCode.DEMO_FAILED, f"No transform arrived on /tf ({self.describe_progress()})")
        targets_mm = stack_points(targets)
        estimated_from_true = self.image_from_patient @ invert_transform(self._true_image_from_patient)
        errors_mm = np.linalg.norm(transform_points(estimated_from_true, targets_mm) - targets_mm, axis=1)
        return {
            "start_tilt_deg": self.true_tilts[0][1],
            "final_tilt_deg": self.true_tilts[-1][1],
            "tip_drift_um": self._tip_drift_um,
            "tre_mm": float(errors_mm.mean()),
            "error_bound_mm": float(np.mean(self._error_bounds_mm)),
        }

    def record_scan(self, run_scan: Callable[[], DemoMosaic]) -> None:
        """Keep the result or the error of `run_scan`, if the demo has got far enough for a scan."""
        if self.is_registered and self.node_states.get("pivot_controller") in ("aligned", "unverified"):
            self.is_scanning = True
            try:
                self.mosaic = run_scan()
            except PclenavError as error:
                self.mosaic = error

    def _on_image(self, message: Any) -> None:
        if self.is_scanning:
            return
        self.last_image = decode_image_message(message)
        if self.first_image is None:
            self.first_image = self.last_image

    def _on_tilt(self, message: Any) -> None:
        if self.is_scanning:
            return
        tilt_rad = math.atan(math.hypot(math.tan(message.tilt_x), math.tan(message.tilt_y)))
        self.estimated_tilts.append((stamp_to_seconds(message.header.stamp), math.degrees(tilt_rad)))

    def _on_probe_truth(self, message: Any) -> None:
        if self.is_scanning:
            return
        self.true_tilts.append((stamp_to_seconds(message.header.stamp), math.degrees(message.tilt)))
        self._tip_drift_um = message.tip_drift_max * UM_PER_M

    def _on_patient_truth(self, message: Any) -> None:
        self._true_image_from_patient = scale_translation(decode_pose(message.pose), MM_PER_M)

    def _on_registration(self, message: Any) -> None:
        if message.state == "navigate":
            self._error_bounds_mm = [MM_PER_M * bound for bound in message.error_bounds]
            self.captured_points_mm["trace"] = decode_points_mm(message.trace)
            self.captured_points_mm["landmarks"] = decode_points_mm(message.landmarks)

    def _on_tf(self, message: Any) -> None:
        for stamped in message.transforms:
            if (stamped.header.frame_id, stamped.child_frame_id) == ("patient_reference", "patient_image"):
                patient_from_image = scale_translation(decode_transform(stamped.transform), MM_PER_M)
                self.image_from_patient = invert_transform(patient_from_image)

    def _on_node_status(self, status: Any) -> None:
        if self.is_scanning:
            return
        self.node_states[status.node] = status.state
        self.node_statuses[status.node] = status.text
