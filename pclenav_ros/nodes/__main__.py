"""Run one node: python -m pclenav_ros.nodes NAME [--ros-args ...]"""

import importlib
import os
import sys
import threading

from pclenav_ros.bringup.processes import PARENT_VARIABLE
from pclenav_ros.bringup.signals import handle_stop_signals
from pclenav_ros.errors import PclenavError
from pclenav_ros.startup import reduce_import_time
from pclenav_ros.threads import use_one_thread

EXECUTABLES = {  # module name: node class
    "tilt_estimator": "TiltEstimator",
    "pivot_controller": "PivotControllerNode",
    "smarpod_driver": "SmarPodDriver",
    "frame_source": "FrameSource",
    "navigation": "Navigation",
    "igtl_tracker": "IgtlTracker",
    "viewers": "Viewers",
    "logbook": "Logbook",
    "mosaicker": "Mosaicker",
    "recorder": "Recorder",
    "bag_player": "BagPlayer",
    "sim_smarpod": "SimSmarPod",
    "sim_microscope": "SimMicroscope",
    "sim_surgeon": "SimSurgeon",
}
# These have deadlines and no large messages, and shared memory lets a killed subscriber block its publishers.
_UDP_ONLY_EXECUTABLES = ("smarpod_driver", "sim_smarpod", "pivot_controller", "navigation")


def main(executable: str, arguments: list[str]) -> int:
    use_one_thread()
    with handle_stop_signals() as stop_event:
        return _run_node(executable, arguments, stop_event)


def _run_node(executable: str, arguments: list[str], stop_event: threading.Event) -> int:
    try:
        reduce_import_time()
        from pclenav_ros.ros.node import create_node_context

        node_type = getattr(importlib.import_module(f"pclenav_ros.nodes.{executable}"), EXECUTABLES[executable])
    except ImportError as error:
        print(f"{executable}: {sys.executable} cannot import the node ({error}); see docs/install.md.", file=sys.stderr)
        return 1

    try:
        with create_node_context(node_type, arguments, executable not in _UDP_ONLY_EXECUTABLES) as (_, executor):
            parent_pid = os.environ.get(PARENT_VARIABLE)
            while not stop_event.is_set() and parent_pid in (None, str(os.getppid())):
                executor.spin_once(timeout_sec=0.1)
    except PclenavError as error:
        print(f"{executable}: {error}", file=sys.stderr)
        return 2
    return 0


if __name__ == "__main__":
    if len(sys.argv) < 2 or sys.argv[1] not in EXECUTABLES:
        sys.exit(f"Usage: python -m pclenav_ros.nodes NAME, where NAME is one of: {', '.join(EXECUTABLES)}")
    sys.exit(main(sys.argv[1], sys.argv))
