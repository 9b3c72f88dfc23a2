"""A bag or a procedure as one table, with a row for each video frame and sample. docs/python.md has the columns."""

from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from pclenav_ros.errors import ErrorCode, PclenavError
from pclenav_ros.formats.csv_output import write_csv
from pclenav_ros.geometry.transforms import Array, extract_rotation
from pclenav_ros.geometry.units import MM_PER_M
from pclenav_ros.messages import topics
from pclenav_ros.messages.bag_files import is_bag
from pclenav_ros.messages.bag_reader import BagReader
from pclenav_ros.messages.decode import decode_tilt_error, decode_vector, stamp_to_nanoseconds, stamp_to_seconds
from pclenav_ros.messages.journal import decode_json_message
from pclenav_ros.messages.tracker_inputs import POSE_TYPE_SUFFIXES, decode_poses
from pclenav_ros.navigation.captures import Event
from pclenav_ros.records.biopsies import read_biopsies
from pclenav_ros.records.event_log import read_events
from pclenav_ros.records.navigation_log import read_navigation_events
from pclenav_ros.records.store import NAVIGATION_LOG, PROBE_LOG, find_procedure_directory

type Row = dict[str, Any]  # by column; a row omits the columns that do not apply to its kind

_POSITION_COLUMNS = ("x_mm", "y_mm", "z_mm")
_QUATERNION_COLUMNS = ("qx", "qy", "qz", "qw")
_TILT_COLUMNS = ("tilt_x_deg", "tilt_y_deg", "gap_um")
COLUMNS = (
    *("time_s", "kind", "source", "name", "index", "frame_id", "valid"),
    *(*_POSITION_COLUMNS, *_QUATERNION_COLUMNS, "error_bound_mm", "distance_mm"),
    *(*_TILT_COLUMNS, "tilt_x_stddev_deg", "tilt_y_stddev_deg", "gap_stddev_um", "reason"),
)
_TILT_TYPE = topics.TOPIC_TYPES[topics.TILT_TOPIC]
_SAMPLE_TYPE_SUFFIXES = (
    *POSE_TYPE_SUFFIXES,
    "/PointStamped",
    "pclenav/msg/NavigatedTip",
    "pclenav/msg/Proximity",
    "pclenav/msg/Biopsy",
)
_DERIVED_IMAGE_TOPICS = (topics.FIELD_TOPIC, "mosaicker/preview/compressed")
_OMITTED_EVENT_TYPES = ("run", "rig", "tip", "fit", "stroke_end")


class ExportSummary(NamedTuple):
    path: Path  # of the bag or the procedure
    row_counts: dict[str, int]  # by kind
    is_truncated: bool


def export_samples(path: Path | None, output_path: Path, replace: bool) -> ExportSummary:
    """Write the table of a bag, or of a procedure as `find_procedure_directory` resolves it."""
    bag = None
    is_procedure = path is None or any((path / name).is_file() for name in (NAVIGATION_LOG, PROBE_LOG))
    if path and not is_procedure and (path.is_file() or is_bag(path)):
        bag = BagReader(path)
        rows = read_bag_samples(bag)
    else:
        path = find_procedure_directory(path)
        rows = iter(read_procedure_samples(path))
    counts: Counter[str] = Counter()

    def count_rows() -> Iterator[Row]:
        for row in rows:
            counts[row["kind"]] += 1
            yield row
        if not counts:
            raise PclenavError(ErrorCode.WRONG_STEP, f"{path} has no frames and no samples, so no file was written.")

    write_csv(output_path, COLUMNS, count_rows(), replace)
    return ExportSummary(path, dict(counts), bool(bag and bag.is_truncated))


def read_bag_samples(bag: BagReader) -> Iterator[Row]:
    """Yield the rows in the order of recording. A frame's row holds the recorded tilt that has its stamp."""
    tilt_topics = [topic for topic, type_name in bag.topics.items() if type_name == _TILT_TYPE]
    image_topics = [
        topic
        for topic, type_name in bag.topics.items()
        if type_name in topics.IMAGE_TYPES and not topic.endswith(_DERIVED_IMAGE_TOPICS)
    ]
    settings = _read_settings(bag)
    tilt_topic_by_image_topic = _match_tilt_topics(bag, settings)
    tilts = {
        (record.topic, stamp_to_nanoseconds(message.header.stamp)): message
        for record in bag.read_records(set(tilt_topic_by_image_topic.values()))
        for message in [bag.decode_record(record)]
    }
    frame_keys = {
        (tilt_topic_by_image_topic[record.topic], stamp_to_nanoseconds(bag.decode_record(record).header.stamp))
        for record in bag.read_records(tilt_topic_by_image_topic)
    }
    millimeter_topics = {
        topic for node in settings if node["settings"].get("tracker_unit") == "mm" for topic in node["topics"].values()
    }
    sample_topics = [topic for topic, type_name in bag.topics.items() if type_name.endswith(_SAMPLE_TYPE_SUFFIXES)]
    frame_counts: Counter[str] = Counter()
    for record in bag.read_records([*image_topics, *tilt_topics, *sample_topics]):
        message = bag.decode_record(record)
        if record.topic in image_topics:
            tilt = tilts.get(
                (tilt_topic_by_image_topic.get(record.topic, ""), stamp_to_nanoseconds(message.header.stamp))
            )
            tilt_values = decode_tilt_error(tilt).to_dict() if tilt else {}
            rows = [{**_make_row("frame", message.header), "index": frame_counts[record.topic], **tilt_values}]
            frame_counts[record.topic] += 1
        elif record.topic in tilt_topics:
            is_in_frame_row = (record.topic, stamp_to_nanoseconds(message.header.stamp)) in frame_keys
            rows = [] if is_in_frame_row else [_make_row("tilt", message.header) | decode_tilt_error(message).to_dict()]
        else:
            rows = _convert_sample(bag.topics[record.topic], message, record.topic in millimeter_topics)
        for row in rows:
            yield {**row, "source": record.topic}


def _read_settings(bag: BagReader) -> list[dict[str, Any]]:
    settings_topics = [topic for topic in bag.topics if topic.endswith(f"/{topics.SETTINGS_TOPIC}")]
    return [
        decode_json_message(bag.decode_record(record), bag.path)
        | {"namespace": record.topic.removesuffix(topics.SETTINGS_TOPIC)}
        for record in bag.read_records(settings_topics)
    ]


def _match_tilt_topics(bag: BagReader, settings: list[dict[str, Any]]) -> dict[str, str]:
    """Return the tilt topic of each image topic: by the estimator's recorded remapping, or else by namespace."""
    namespaces = {
        topic: topic.rpartition(topics.IMAGE_TOPIC)[0]
        for topic in bag.topics
        if topic.endswith((topics.IMAGE_TOPIC, topics.COMPRESSED_IMAGE_TOPIC))
    }
    for node in settings:
        if node["node"] == "tilt_estimator":
            namespaces |= dict.fromkeys(node["topics"].values(), node["namespace"])
    return {
        topic: namespace + topics.TILT_TOPIC
        for topic, namespace in namespaces.items()
        if bag.topics.get(topic) in topics.IMAGE_TYPES and bag.topics.get(namespace + topics.TILT_TOPIC) == _TILT_TYPE
    }


def _convert_sample(type_name: str, message: Any, is_in_millimeters: bool) -> list[Row]:
    mm_per_unit = 1.0 if is_in_millimeters else MM_PER_M
    match type_name.rpartition("/")[2]:
        case "PointStamped":
            return [_make_row("point", message.header) | _describe_position(mm_per_unit * decode_vector(message.point))]
        case "NavigatedTip":
            return [_make_row("tip", message.header) | _describe_bounded_position(message)]
        case "Proximity":
            row = _make_row("distance", message.header) | _describe_bounded_position(message)
            return [
                {**row, "name": f"{message.tool}: {name}", "distance_mm": MM_PER_M * float(distance_m)}
                for name, distance_m in zip(message.structure_names, message.distances, strict=False)
            ]
        case "Biopsy":
            row = {"time_s": stamp_to_seconds(message.tilt.header.stamp), "kind": "biopsy", "index": message.number}
            row |= decode_tilt_error(message.tilt).to_dict() | _describe_bounded_position(message)
            return [{**row, "name": message.label, "reason": message.reason}]
    poses = decode_poses(message)
    headers = (
        [item.header for item in message.transforms]
        if hasattr(message, "transforms")
        else [message.header] * len(poses)
    )
    return [
        {**_make_row("pose", header), "name": name, **_describe_pose(pose, mm_per_unit)}
        for header, (name, _, pose) in zip(headers, poses, strict=True)
    ]


def _make_row(kind: str, header: Any) -> Row:
    return {"time_s": stamp_to_seconds(header.stamp), "kind": kind, "frame_id": header.frame_id}


def _describe_position(position_mm: Array | Sequence[float]) -> Row:
    coordinates = np.array(position_mm, float)
    return {
        **dict(zip(_POSITION_COLUMNS, coordinates.tolist(), strict=True)),
        "valid": bool(np.isfinite(coordinates).all()),
    }


def _describe_bounded_position(message: Any) -> Row:
    return _describe_position(MM_PER_M * decode_vector(message.position)) | {
        "error_bound_mm": MM_PER_M * message.error_bound
    }


def _describe_pose(pose: Array, mm_per_unit: float) -> Row:
    row = _describe_position(mm_per_unit * pose[:3, 3])
    if row["valid"]:
        row |= zip(_QUATERNION_COLUMNS, extract_rotation(pose).as_quat(canonical=True).tolist(), strict=True)
    return row


def read_procedure_samples(directory: Path) -> list[Row]:
    """Return the rows of a procedure's logs, in the order of their times."""
    probe_events = [event for event in read_events(directory / PROBE_LOG) if event["event"] != "biopsy"]
    logs = {NAVIGATION_LOG: read_navigation_events(directory), PROBE_LOG: probe_events + read_biopsies(directory)}
    try:
        rows = [
            {"time_s": event["time_s"], "kind": event["event"], "source": log_name, **values}
            for log_name, events in logs.items()
            for event in events
            if event["event"] not in _OMITTED_EVENT_TYPES
            for values in _convert_event(event)
        ]
        return sorted(rows, key=lambda row: row["time_s"])
    except (KeyError, TypeError, ValueError):
        raise PclenavError(ErrorCode.FILE_UNREADABLE, f"The logs in {directory} are damaged.") from None


def _convert_event(event: Event) -> list[Row]:
    if event["event"] == "tilt":
        return [{**dict(zip(_TILT_COLUMNS, event["answer"], strict=True)), "valid": True}]
    if event["event"] == "biopsy":
        row = {**event["tilt"], "name": event["label"], "index": event["number"], "reason": event["reason"]}
        if not event["position_mm"]:
            return [{**row, "valid": False}]
        row |= {**_describe_position(event["position_mm"]), "frame_id": "patient_image"}
        if event["unverified"]:
            return [{**row, "valid": False, "reason": f"unverified: {event['unverified']}"}]
        return [{**row, "error_bound_mm": event["error_bound_mm"]}]
    row = {
        "name": event.get("name", event.get("node")),
        "index": event.get("number"),
        "valid": event.get("passed"),
        "distance_mm": event.get("miss_mm"),
        "reason": event.get("text", event.get("reason")),
    }
    positions_mm = [event["place_mm"]] if "place_mm" in event else event.get("points_mm", [])
    return [{**row, **_describe_position(point), "frame_id": "patient_reference"} for point in positions_mm] or [row]
