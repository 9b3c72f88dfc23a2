"""The simulated system in one process, on a simulated clock: the nodes' logic and messages, without ROS."""

import math
from collections.abc import Callable
from typing import Any

from pclenav_ros.commissioning.record import CommissioningRecord
from pclenav_ros.config import Config
from pclenav_ros.control.config import ControllerConfig
from pclenav_ros.control.rig_response import RigResponse
from pclenav_ros.control.scanning.request import ScanRequest
from pclenav_ros.errors import PclenavError
from pclenav_ros.formats.tilt_model import TiltModel
from pclenav_ros.geometry.transforms import Array, scale_translation
from pclenav_ros.geometry.units import M_PER_MM, M_PER_UM, NS_PER_S
from pclenav_ros.messages.encode import MessageFactory
from pclenav_ros.messages.journal import encode_journal, encode_settings
from pclenav_ros.messages.navigation_loop import NavigationLoop
from pclenav_ros.messages.topics import (
    IMAGE_TOPIC,
    JOURNAL_TOPIC,
    MEASURED_POSE_TOPIC,
    PATIENT_TRUTH_TOPIC,
    PROBE_TRUTH_TOPIC,
    SERVO_TOPIC,
    SETTINGS_TOPIC,
    TILT_TOPIC,
)
from pclenav_ros.navigation.commands import execute_command, execute_dwell_command
from pclenav_ros.navigation.config import NavigationConfig
from pclenav_ros.navigation.navigator import Navigator
from pclenav_ros.navigation.status import NavigationStatus
from pclenav_ros.progress import ProgressCallback
from pclenav_ros.registration.case import Case
from pclenav_ros.sim.patient.surgeon import SimulatedSurgeon, SurgeonConfig
from pclenav_ros.sim.probe.closed_loop import MOUNT, ClosedLoopSimulator
from pclenav_ros.sim.probe.scene import Rig, Scene
from pclenav_ros.tilt.estimate import TiltEstimate

START_S = 1000.0  # a stamp of zero would indicate a lost tool
_MAX_PENDING_ENTRIES = 40
_SCAN_TIMEOUT_S = 120.0

type PublishFunction = Callable[[str, Any, int], None]  # takes a topic, a message, and the time in nanoseconds


class _OfflineNode:
    """The clock, the journal and the publishing of one simulated node."""

    def __init__(self, name: str, message_factory: MessageFactory, publish: PublishFunction) -> None:
        self._name = name
        self._message_factory = message_factory
        self._publish = publish
        self._journal_entries: list[list[Any]] = []
        self.now_s = START_S

    @property
    def _now_ns(self) -> int:
        return round(self.now_s * NS_PER_S)

    def flush(self) -> None:
        """Publish the pending journal entries."""
        if self._journal_entries:
            self._publish_text(JOURNAL_TOPIC, encode_journal(self._name, self._journal_entries))
            self._journal_entries.clear()

    def _make_header(self, frame_id: str) -> Any:
        return self._message_factory.make_header(frame_id, self._now_ns)

    def _publish_message(self, topic: str, message: Any) -> None:
        self._publish(topic, message, self._now_ns)

    def _publish_pose(self, topic: str, pose_m: Array, frame_id: str) -> Any:
        message = self._message_factory.make_pose(pose_m, self._make_header(frame_id))
        self._publish_message(topic, message)
        return message

    def _publish_text(self, topic: str, text: str) -> None:
        self._publish_message(topic, self._message_factory.make_message("std_msgs/msg/String", data=text))

    def _publish_settings(self, node_name: str, config: Config, **file_hashes: str) -> None:
        self._publish_text(SETTINGS_TOPIC, encode_settings(node_name, config, {}, **file_hashes))


class OfflineProbeSystem(_OfflineNode):
    """The microscope, the estimator, the controller and the stage.

    `camera(image, header)` returns the image's message, and the image as a subscriber would decode it.
    """

    def __init__(
        self,
        model: TiltModel,
        scene: Scene,
        texture: Array | None,
        message_factory: MessageFactory,
        publish: PublishFunction,
        record: CommissioningRecord | None = None,
    ) -> None:
        super().__init__("pivot_controller", message_factory, publish)
        self._estimate_tilt = model.estimator.estimate_tilt
        self._simulator = ClosedLoopSimulator(Rig(MOUNT, scene, texture), self._estimate_tilt)
        self._simulator.now_s = self.now_s
        self._simulator.estimate_at = self._acquire_estimate
        self.camera: Callable[[Array, Any], tuple[Any, Array]] = self._encode_raw_image
        self.status = "measuring"
        self._max_drift_um = 0.0
        self._publish_settings("tilt_estimator", Config(), model=model.sha256)
        self._publish_settings("pivot_controller", ControllerConfig())
        mount, self.response = record.get_calibration() if record else (MOUNT, RigResponse())
        self._controller = self._simulator.arm_controller(
            mount, self.response, ControllerConfig(), self._journal_entries.append
        )

    def run_cycle(self) -> None:
        """Run one control cycle. After an error `now_s` is infinite, so that no further cycle is due."""
        try:
            output = self._simulator.run_cycle(self._controller)
        except PclenavError as error:
            self.status = f"disarmed: {error}"
            self.flush()
            self.now_s = math.inf
            return
        self.now_s = self._simulator.now_s
        self.status = output.state.value
        self._max_drift_um = max(self._max_drift_um, math.hypot(*self._simulator.truth.shift_um))
        self._publish_pose(MEASURED_POSE_TOPIC, self._simulator.pose, "sim_smarpod_base")
        self._publish_pose(SERVO_TOPIC, output.setpoint, "sim_smarpod_base")
        if len(self._journal_entries) > _MAX_PENDING_ENTRIES:
            self.flush()

    def scan_area(self, request: ScanRequest, on_progress: ProgressCallback) -> None:
        """Run cycles until the scan has ended or the controller has disarmed."""
        self._controller.start_scan(request, self.now_s)
        end_s = self.now_s + _SCAN_TIMEOUT_S
        while self.now_s < end_s and (progress := self._controller.controller.scan_progress) and progress.is_active:
            on_progress(min(progress.path_fraction, 0.99), f"{progress.covered_fraction:.0%} covered")
            self.run_cycle()

    def _encode_raw_image(self, image: Array, header: Any) -> tuple[Any, Array]:
        return self._message_factory.make_image(image, header), image

    def _acquire_estimate(self, pose: Array) -> TiltEstimate:
        """Render the image at `pose`, estimate its tilt, and publish both with the ground truth."""
        self.now_s = self._simulator.now_s
        header = self._make_header("pcle_optical")
        truth = self._simulator.truth
        image_message, image = self.camera(self._simulator.rig.render_image(pose), header)
        estimate = self._estimate_tilt(image)
        truth_message = self._message_factory.make_message(
            "pclenav/msg/SimTruth",
            header=header,
            tilt=math.radians(truth.tilt_deg),
            gap=truth.gap_um * M_PER_UM,
            tip_drift_max=self._max_drift_um * M_PER_UM,
        )
        self._publish_message(IMAGE_TOPIC, image_message)
        self._publish_message(TILT_TOPIC, self._message_factory.make_tilt_error(estimate, header))
        self._publish_message(PROBE_TRUTH_TOPIC, truth_message)
        return estimate


class OfflineNavigationSystem(_OfflineNode):
    """The surgeon, the tracker and the navigator."""

    def __init__(
        self,
        case: Case,
        case_sha256: str,
        surgeon_config: SurgeonConfig,
        message_factory: MessageFactory,
        publish: PublishFunction,
    ) -> None:
        super().__init__("navigation", message_factory, publish)
        self._case_sha256 = case_sha256
        self._config = NavigationConfig(pointer_tip_mm=surgeon_config.pointer_tip_mm)
        self._loop = NavigationLoop(self._config, message_factory, self._publish_message)
        self.surgeon = SimulatedSurgeon(case.face, case.targets, surgeon_config)
        self.navigator = Navigator(case, self._config)
        self._publish_settings("navigation", self._config, case=case_sha256)
        self._journal_entries.append(["start", self.now_s, case_sha256, ""])
        true_pose_m = scale_translation(self.surgeon.tracker.image_from_patient, M_PER_MM)
        self._publish_pose(PATIENT_TRUTH_TOPIC, true_pose_m, self._config.image_frame)
        self._solve_and_publish()

    def run_cycle(self) -> None:
        """Simulate one tracker sample of each tool, and execute the surgeon's commands."""
        procedure = self.navigator.procedure
        revision = procedure.revision
        poses_mm = self.surgeon.simulate_sample()
        self.now_s = START_S + self.surgeon.time_s
        for topic, pose_mm in zip((self._config.pointer, self._config.reference), poses_mm, strict=True):
            message = self._publish_pose(topic, scale_translation(pose_mm, M_PER_MM), "sim_tracker")
            self._loop.process_tracker_message(self.navigator, topic, message, self.now_s)
        has_changed = bool(self.surgeon.commands) or (revision != procedure.revision and not procedure.is_tracing)
        has_changed |= execute_dwell_command(self.navigator, self.now_s, self._journal_entries.append)
        while self.surgeon.commands:
            command = self.surgeon.commands.pop(0)
            try:
                execute_command(self.navigator, command, "", self.now_s, self._journal_entries.append)
            except PclenavError as error:
                procedure.last_error = error
        if has_changed:
            self._solve_and_publish()

    def _solve_and_publish(self) -> None:
        self.navigator.procedure.solve_registration()
        status = NavigationStatus.from_navigator(self.navigator)
        self.surgeon.registration_message = self._loop.publish_registration(
            status, self._now_ns, case_sha256=self._case_sha256
        )
        self.surgeon.is_verifying = self.navigator.procedure.recording is not None
        self._loop.publish_image_frame(status, self._now_ns)
        self.flush()
