"""The frames of a directory, a video or a bag, with the robot's positions and the tilts that go with them."""

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pclenav_ros.documents import parse_json
from pclenav_ros.errors import ErrorCode, PclenavError
from pclenav_ros.formats.mosaic_files import is_mosaic_file
from pclenav_ros.formats.recordings import list_recordings, open_recording
from pclenav_ros.formats.robot_positions import RobotPositions
from pclenav_ros.geometry.pose_buffer import PoseBuffer
from pclenav_ros.geometry.transforms import Array
from pclenav_ros.geometry.units import M_PER_UM
from pclenav_ros.messages import topics
from pclenav_ros.messages.bag_reader import BagReader
from pclenav_ros.messages.decode import decode_image_message, decode_pose, decode_tilt_error, stamp_to_seconds
from pclenav_ros.microscopy.duplicate_frames import is_same_image, replace_duplicates_with_none
from pclenav_ros.mosaic.result import FrameRecord
from pclenav_ros.mosaic.robot_prior import POSE_TOLERANCE_S, TipOdometer
from pclenav_ros.robot.probe_geometry import ProbeTip

_MAX_POSE_COUNT = 1 << 22
_IMAGE_TOPICS = [topics.IMAGE_TOPIC, topics.COMPRESSED_IMAGE_TOPIC]


@dataclass(frozen=True, eq=False)
class InputFrame:
    record: FrameRecord
    image: Array | PclenavError | None  # an error if it cannot be decoded, and None if it repeats the previous frame
    robot_um: Array | None = None


def read_file_frames(path: Path, positions: RobotPositions | None = None) -> Iterator[InputFrame]:
    """Yield the frames of a recording, or of a directory's files in natural order (2.png before 10.png).

    An unreadable file in a directory counts as one frame with an error.
    """
    files = list_recordings(path)
    if path.is_dir():
        files = [file for file in files if not (file.name.startswith(".") or is_mosaic_file(file))]
    sequence_index = 0
    has_position = False
    for file in sorted(files, key=_get_natural_key):
        file_name = str(file)
        for frame_index, image in enumerate(_read_images(file, is_optional=path.is_dir())):
            robot_um = positions.find_position_um(file, frame_index, sequence_index) if positions else None
            has_position |= robot_um is not None
            sequence_index += 1
            yield InputFrame(FrameRecord(file_name, frame_index), image, robot_um)
    if positions and not has_position:
        raise PclenavError(
            ErrorCode.BAD_TABLE, f"No row of {positions.path} names a frame of {path}; check its 'file' or 'frame'."
        )


def _read_images(file: Path, is_optional: bool) -> Iterator[Array | PclenavError | None]:
    try:
        yield from replace_duplicates_with_none(*open_recording(file))
    except PclenavError as error:
        if not is_optional:
            raise
        yield PclenavError(error.code, error.message.replace(str(file), "The file"))


def _get_natural_key(file: Path) -> list[Any]:
    return [int(part) if index % 2 else part for index, part in enumerate(re.split(r"([0-9]+)", file.name.casefold()))]


class BagFrames:
    """The images on `image_topic` of a bag. Without that, on pcle/image_raw or else on the only image topic."""

    def __init__(self, path: Path, image_topic: str | None = None) -> None:
        self._bag = BagReader(path)
        self._image_topic = self._find_image_topic(image_topic)
        self._namespace = self._image_topic.rpartition(topics.IMAGE_TOPIC)[0]
        self._tilts = {
            stamp_to_seconds(message.header.stamp): decode_tilt_error(message).prediction
            for message in self._read_messages(topics.TILT_TOPIC)
        }

    @property
    def has_tilts(self) -> bool:
        return bool(self._tilts)

    @property
    def is_truncated(self) -> bool:
        return self._bag.is_truncated

    def read_field_radius_um(self) -> float | None:
        """Return the commissioned radius of the field, if the controller published exactly one."""
        radii_m = {state.field_radius for state in self._read_messages(topics.CONTROLLER_STATE_TOPIC)}
        radii_um = [radius_m / M_PER_UM for radius_m in radii_m if radius_m > 0]
        return radii_um[0] if len(radii_um) == 1 else None

    def read_frames(self, positions: RobotPositions | None = None) -> Iterator[InputFrame]:
        """Yield each image. `positions`, by frame index, take the place of the bag's measured poses."""
        odometer = self._create_odometer()
        poses = PoseBuffer(_MAX_POSE_COUNT)
        for message in self._read_messages(topics.MEASURED_POSE_TOPIC) if odometer else ():
            poses.add_pose(stamp_to_seconds(message.header.stamp), decode_pose(message.pose))
        file_name = str(self._bag.path)
        previous_pixels = None
        for index, bag_record in enumerate(self._bag.read_records([self._image_topic])):
            message = self._bag.decode_record(bag_record)
            record = FrameRecord(file_name, index, stamp_to_seconds(message.header.stamp))
            if record.stamp_s in self._tilts:
                record.set_tilt(self._tilts[record.stamp_s])
            if positions:
                robot_um = positions.find_position_um(self._bag.path, index, index)
            else:
                pose = poses.find_nearest_pose(record.stamp_s, POSE_TOLERANCE_S)
                robot_um = odometer.update_position_um(pose) if odometer else None
            try:
                pixels = decode_image_message(message)
            except PclenavError as error:
                previous_pixels = None
                yield InputFrame(record, error)
                continue
            yield InputFrame(record, None if is_same_image(pixels, previous_pixels) else pixels, robot_um)
            previous_pixels = pixels

    def _find_image_topic(self, requested: str | None) -> str:
        available = [topic for topic, type_name in self._bag.topics.items() if type_name in topics.IMAGE_TYPES]
        for name in [requested, f"{requested}/compressed"] if requested else _IMAGE_TOPICS:
            matches = [topic for topic in available if topic.endswith(f"/{name.lstrip('/')}")]
            if len(matches) == 1 or name in matches:
                return name if name in matches else matches[0]
        if len(available) == 1 and not requested:
            return available[0]
        raise PclenavError(
            ErrorCode.BAD_BAG,
            f"{self._bag.path} has no unique image topic {requested or topics.IMAGE_TOPIC}. "
            + (f"Select one of {', '.join(available)} with --image-topic." if available else "It has no images."),
        )

    def _read_messages(self, name: str) -> Iterator[Any]:
        """Yield the messages on the topic `name` in the images' namespace, or else on the only one in any."""
        matches = [topic for topic in self._bag.topics if topic.endswith(f"/{name}")]
        matches = [topic for topic in matches if topic == self._namespace + name] or matches
        if len(matches) == 1 and self._bag.topics[matches[0]] == topics.TOPIC_TYPES[name]:
            yield from map(self._bag.decode_record, self._bag.read_records(matches))

    def _create_odometer(self) -> TipOdometer | None:
        for status in self._read_messages(topics.OPERATING_STATE_TOPIC):
            with suppress(KeyError, TypeError, ValueError, PclenavError):  # another driver's status lacks the settings
                settings = parse_json({item.key: item.value for item in status.values}["settings"])
                return TipOdometer(ProbeTip.parse({name: settings[name] for name in ProbeTip.model_fields}))
        return None
