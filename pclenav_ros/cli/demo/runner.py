"""Run the demo as separate ROS 2 nodes, or offline in this process."""

import math
import os
import signal
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pclenav_ros.bringup.node_specs import make_companion_specs, make_recorder_specs, make_simulation_specs
from pclenav_ros.bringup.processes import start_nodes, use_private_domain
from pclenav_ros.cli.demo.observer import DemoObserver
from pclenav_ros.cli.demo.scan import scan_offline, scan_with_ros
from pclenav_ros.cli.output import print_message, show_progress
from pclenav_ros.errors import PclenavError
from pclenav_ros.formats.json_record import write_record
from pclenav_ros.messages.topics import IMAGE_TOPIC, LATCHED_TOPICS, TOPIC_TYPES
from pclenav_ros.paths import RECORDS_VARIABLE, get_share_directory, get_shipped_case_path
from pclenav_ros.records.store import store_case

if TYPE_CHECKING:
    from pclenav_ros.commissioning.record import CommissioningRecord

_EXPECTED_DURATION_S = 25.0  # scales the progress bar
_TIMEOUT_S = 120.0
_PROBE_TIMEOUT_S = 20.0  # after the registration, if the probe is still moving
_MIN_NAVIGATION_S = 0.5  # so that a bag contains messages from after the acceptance
_POLL_PERIOD_S = 0.2


@dataclass(frozen=True)
class DemoConfig:
    """The demo's options. A path of None selects the built-in default, or no bag."""

    case_path: Path | None
    texture_path: Path | None
    model_path: Path | None
    microscope_path: Path | None
    bag_path: Path | None
    seed: int

    @property
    def effective_case_path(self) -> Path:
        return self.case_path or get_shipped_case_path()


def run_with_console(config: DemoConfig) -> None:
    from pclenav_ros.console.server import serve_console

    printed_messages: set[str] = set()

    def print_node_failure() -> None:
        """The console outlives a node, so that it can name it and still stop the robot."""
        try:
            check_nodes_running()
        except PclenavError as error:
            if str(error) not in printed_messages:
                printed_messages.add(str(error))
                print_message(str(error))

    with _start_demo_nodes(config, "logbook") as check_nodes_running:
        serve_console(on_poll=print_node_failure)


def run_with_ros(config: DemoConfig) -> DemoObserver:
    from pclenav_ros.ros.client import PublisherInfo, open_ros_client

    observer = DemoObserver()
    with _start_demo_nodes(config) as check_nodes_running, open_ros_client("demo") as ros:
        for topic, callback in observer.callbacks_by_topic.items():
            publisher = PublisherInfo(TOPIC_TYPES[topic], is_reliable=False, is_latched=topic in LATCHED_TOPICS)
            ros.subscribe_topic(topic, TOPIC_TYPES[topic], callback, 1 if topic == IMAGE_TOPIC else 50, publisher)

        def receive_messages() -> float:
            deadline_s = time.monotonic() + _POLL_PERIOD_S
            while time.monotonic() < deadline_s:
                ros.spin_once(0.1)
            check_nodes_running()
            return time.monotonic()

        _run_until_finished(observer, receive_messages)
        observer.record_scan(lambda: scan_with_ros(ros))
    return observer


def run_offline(config: DemoConfig) -> DemoObserver:
    from pclenav_ros.files import compute_file_sha256
    from pclenav_ros.formats.case import read_case
    from pclenav_ros.formats.images import read_texture
    from pclenav_ros.formats.ros_parameters import read_parameters
    from pclenav_ros.formats.tilt_model import read_tilt_model
    from pclenav_ros.messages.bag_writer import BagWriter
    from pclenav_ros.messages.encode import MessageFactory
    from pclenav_ros.messages.typestore import MessageTypeStore
    from pclenav_ros.sim.offline_system import OfflineNavigationSystem, OfflineProbeSystem
    from pclenav_ros.sim.patient.surgeon import SurgeonConfig
    from pclenav_ros.sim.probe.scene import Scene

    observer = DemoObserver()
    model = read_tilt_model(config.model_path)
    case = read_case(config.effective_case_path)
    if config.case_path and config.bag_path:  # a replay finds the case by its hash
        case_sha256 = store_case(config.case_path)
    else:
        case_sha256 = compute_file_sha256(config.effective_case_path)
    surgeon_parameters = read_parameters([get_share_directory() / "config" / "sim.yaml"], "sim_surgeon")
    surgeon_config = SurgeonConfig.parse({**surgeon_parameters, "seed": config.seed})
    with ExitStack() as stack:
        bag = stack.enter_context(closing(BagWriter(config.bag_path))) if config.bag_path else None
        factory = MessageFactory((bag.types if bag else MessageTypeStore()).make_message)

        def publish_message(topic: str, message: Any, time_ns: int) -> None:
            if callback := observer.callbacks_by_topic.get(topic):
                callback(message)
            if bag:
                bag.write(f"/{topic.lstrip('/')}", message, time_ns, topic in LATCHED_TOPICS)

        texture = read_texture(config.texture_path) if config.texture_path else None
        scene = Scene(seed=config.seed, microscope=config.microscope_path)
        probe = OfflineProbeSystem(model, scene, texture, factory, publish_message, _commission_microscope(config))
        navigation = OfflineNavigationSystem(case, case_sha256, surgeon_config, factory, publish_message)

        def advance_simulation() -> float:
            end_s = navigation.now_s + _POLL_PERIOD_S
            while navigation.now_s < end_s:
                (probe if probe.now_s < navigation.now_s else navigation).run_cycle()
            observer.node_statuses.update(pivot_controller=probe.status, sim_surgeon=navigation.surgeon.status)
            observer.node_states = {node: text.partition(":")[0] for node, text in observer.node_statuses.items()}
            return navigation.now_s

        _run_until_finished(observer, advance_simulation)
        observer.record_scan(lambda: scan_offline(probe, observer.callbacks_by_topic))
        probe.flush()
    return observer


def _commission_microscope(config: DemoConfig) -> "CommissioningRecord | None":
    """Commission a user's microscope model on another site. The built-in one needs no record."""
    if config.microscope_path is None:
        return None
    from pclenav_ros.formats.images import read_texture
    from pclenav_ros.formats.tilt_model import read_tilt_model
    from pclenav_ros.sim.probe.closed_loop import commission_microscope

    texture = read_texture(config.texture_path) if config.texture_path else None
    model = read_tilt_model(config.model_path)
    with show_progress("Commissioning") as on_progress:
        record = commission_microscope(
            config.microscope_path, config.seed, texture, model.estimator.estimate_tilt, on_progress
        )
    record.get_calibration()  # raises if commissioning failed
    return record.model_copy(update={"model_sha256": model.sha256})


@contextmanager
def _start_demo_nodes(config: DemoConfig, *extra_executables: str) -> Iterator[Callable[[], None]]:
    """Start the nodes in a private DDS domain, and yield a function that raises an error if one has exited.

    Records are temporary, unless `extra_executables` or the replay of a bag with the user's case needs them.
    """
    record = _commission_microscope(config)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with use_private_domain(), tempfile.TemporaryDirectory(prefix="pclenav-") as temporary_directory:
        record_path = None
        if record:
            record_path = Path(temporary_directory, "commissioning.json")
            write_record(record_path, record, replace=False)
        specs = make_simulation_specs(
            config.case_path,
            config.texture_path,
            config.model_path,
            config.seed,
            microscope=config.microscope_path,
            commissioning=record_path,
        )
        specs = [
            *make_recorder_specs(config.bag_path),
            *specs,
            *make_companion_specs(specs[0], "mosaicker", *extra_executables),
        ]
        if not (extra_executables or (config.bag_path and config.case_path)):
            os.environ[RECORDS_VARIABLE] = temporary_directory
        with start_nodes(specs) as nodes:

            def check_nodes_running() -> None:
                for node in nodes:
                    node.check_running()

            yield check_nodes_running


def _run_until_finished(observer: DemoObserver, advance_time: Callable[[], float]) -> None:
    """Call `advance_time`, which returns the time in seconds, until both pipelines have finished or timed out."""
    start_s = advance_time()
    now_s = start_s
    deadline_s = start_s + _TIMEOUT_S
    registered_s = math.inf
    with show_progress("Demo", log_every_s=3) as on_progress:
        while now_s < deadline_s and not observer.has_surgeon_aborted:
            now_s = advance_time()
            on_progress(min(0.95, (now_s - start_s) / _EXPECTED_DURATION_S), observer.describe_progress())
            if observer.is_registered:
                registered_s = min(registered_s, now_s)
                deadline_s = min(deadline_s, registered_s + _PROBE_TIMEOUT_S)
                if observer.is_probe_stationary and now_s - registered_s >= _MIN_NAVIGATION_S:
                    on_progress(1, observer.describe_progress())
                    return
