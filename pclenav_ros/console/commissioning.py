"""Commissioning as a job for a worker process, which has its own ROS context and control loop."""

import time
from typing import Any

from pclenav_ros.commissioning.procedure import commission_rig
from pclenav_ros.control.config import ControllerConfig
from pclenav_ros.formats.json_record import write_record
from pclenav_ros.paths import get_records_directory
from pclenav_ros.progress import ProgressCallback
from pclenav_ros.records.store import make_private_directory

_SETTLE_S = 0.1  # the default of `pclenav commission`


def commission_and_save(namespace: str, on_progress: ProgressCallback) -> dict[str, Any]:
    """Commission the rig, and return the record's fields with its `path` in the records directory."""
    from pclenav_ros.ros.live_robot import connect_to_robot

    make_private_directory(get_records_directory())
    path = get_records_directory() / f"commissioning-{time.strftime('%Y%m%d-%H%M%S', time.gmtime())}.json"
    with connect_to_robot(namespace, ControllerConfig.parse({"settle_s": _SETTLE_S})) as robot:
        state = robot.wait_for_robot()
        on_progress(0, "connected")  # raises BrokenPipeError, before any motion, if the console has exited
        with robot.open_session() as session:
            record = commission_rig(session, state.rig, robot.model_sha256, on_progress)
    write_record(path, record, replace=False)
    return {"path": str(path), **record.model_dump(mode="json")}
