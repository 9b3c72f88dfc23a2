"""Collects the paper's sweep at one manually aligned site. An interrupted run can be resumed."""

import logging
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import ClassVar

from pclenav_ros.commissioning.camera_calibration import calibrate_camera
from pclenav_ros.commissioning.session import OpenSession
from pclenav_ros.config import StoredRecord
from pclenav_ros.control.rig_response import RigResponse
from pclenav_ros.errors import ErrorCode, PclenavError
from pclenav_ros.formats.json_record import read_record, write_record
from pclenav_ros.formats.raw_frames import write_raw_frame
from pclenav_ros.formats.tilt_dataset import Label
from pclenav_ros.microscopy.masking import FieldMasker
from pclenav_ros.progress import ProgressCallback
from pclenav_ros.robot.probe_geometry import ProbeMount, ProbeTip
from pclenav_ros.robot.smarpod.interface import Pose
from pclenav_ros.training.collection.dataset_directory import DatasetDirectory
from pclenav_ros.training.collection.tilt_sweep import Waypoint, plan_sweep

_logger = logging.getLogger(__name__)


class SweepRecord(StoredRecord):
    """The site that is being collected. Its labels are added to labels.csv once it is complete."""

    record_type: ClassVar[str] = "pclenav sweep"

    site: str
    rig: str
    mount: ProbeMount
    square: Pose  # at which the probe is perpendicular
    max_deg: float
    gap_um: float


class ManualCollection:
    def __init__(self, directory: Path, resume: bool) -> None:
        self._record_path = directory / "unfinished.json"
        if self._record_path.exists() and not resume:
            raise PclenavError(
                ErrorCode.OUTPUT_EXISTS,
                f"A site is unfinished. Pass --resume, or delete {self._record_path} if the sample has moved.",
            )
        self._dataset = DatasetDirectory(directory)
        self._record = read_record(self._record_path, SweepRecord) if resume else None

    def collect_site(
        self,
        open_session: OpenSession,
        rig: str,
        probe: ProbeTip,
        max_tilt_deg: float,
        gap_um: float,
        on_progress: ProgressCallback,
    ) -> tuple[str, int]:
        """Return the site's name and its frame count."""
        record = self._record
        if record and (record.rig != rig or not record.mount.is_same_probe(probe)):
            raise PclenavError(
                ErrorCode.CHECKPOINT_MISMATCH, f"{self._record_path} is for another rig or another tip_mm."
            )
        with open_session() as session:  # the labels are in the image's axes, and need frames without delay
            start_pose = session.setpoint
            camera = calibrate_camera(session, probe)
        if record is None:
            record = SweepRecord(
                site=self._dataset.find_unused_site_name(),
                rig=rig,
                mount=camera.mount,
                square=Pose.from_transform(start_pose),
                max_deg=max_tilt_deg,
                gap_um=gap_um,
            )
            write_record(self._record_path, record, replace=False)

        waypoints = plan_sweep(record.mount, record.square.to_transform(), min(max_tilt_deg, record.max_deg))
        response = RigResponse(video_delay_s=camera.video_delay_s)
        try:
            while unreachable := self._acquire_waypoints(open_session, record, response, waypoints, on_progress):
                _logger.warning("The stage cannot reach %s deg, so that segment ends before it.", unreachable.name)
                index = waypoints.index(unreachable)
                waypoints[index:] = [each for each in waypoints[index:] if each.segment != unreachable.segment]
        except (PclenavError, KeyboardInterrupt):
            _logger.warning("The frames so far are kept. Leave the sample in place, and add --resume to continue.")
            raise
        if record.site not in self._dataset.site_names:
            self._dataset.add_site(
                Label(self._get_path(record, each), record.site, (*each.tilt_deg, record.gap_um + each.retraction_um))
                for each in waypoints
            )
        self._record_path.unlink()
        return record.site, len(waypoints)

    def _acquire_waypoints(
        self,
        open_session: OpenSession,
        record: SweepRecord,
        response: RigResponse,
        waypoints: list[Waypoint],
        on_progress: ProgressCallback,
    ) -> Waypoint | None:
        """Store a frame for each waypoint that has none. Returns the first one that is unreachable, if any."""
        aligned_pose = record.square.to_transform()
        with open_session() as session:  # a separate arming, since the limits count from arming
            session.move_to(aligned_pose)
        waypoint = None
        writes = []
        masker = FieldMasker()
        try:
            with ThreadPoolExecutor(1) as writer, open_session() as session:
                session.apply_calibration(record.mount, response)
                for done_count, waypoint in enumerate(waypoints, 1):
                    path = self._get_path(record, waypoint)
                    if not path.exists():
                        frame = session.acquire_frames(waypoint.pose, frame_count=1)[0]
                        writes.append(writer.submit(write_raw_frame, path, frame, masker))
                    on_progress(done_count / len(waypoints), "")
                waypoint = None
                session.move_to(aligned_pose)
        except PclenavError as error:
            if error.code is not ErrorCode.UNREACHABLE or waypoint is None:
                raise
        for write in writes:
            write.result()
        return waypoint

    def _get_path(self, record: SweepRecord, waypoint: Waypoint) -> Path:
        return self._dataset.path / record.site / f"{waypoint.name}.png"
