"""Small versioned JSON files: a commissioning record, calibrations, and the state of an unfinished sweep."""

import json
from pathlib import Path

from pclenav_ros.config import StoredRecord
from pclenav_ros.documents import parse_json
from pclenav_ros.errors import ErrorCode, PclenavError
from pclenav_ros.files import check_version, read_text, write_atomically


def write_record(path: Path, record: StoredRecord, replace: bool) -> None:
    content = {"kind": record.record_type, "version": record.record_version, **record.model_dump(mode="json")}
    with write_atomically(path, replace) as temporary_path:
        temporary_path.write_text(json.dumps(content, indent=2) + "\n")


def read_record[T: StoredRecord](path: Path, *record_classes: type[T]) -> T:
    """Read a record of one of `record_classes`, in its current or an earlier version."""
    classes_by_type = {record_class.record_type: record_class for record_class in record_classes}
    try:
        content = parse_json(read_text(path, limit_mb=1))
        record_class = classes_by_type[content.pop("kind")]
        version = content.pop("version")
        check_version(path, version, record_class.record_version)
    except ValueError as error:
        raise PclenavError(ErrorCode.FILE_UNREADABLE, f"{path} is damaged, or is not a JSON record: {error}.") from None
    except (KeyError, TypeError, AttributeError):
        raise PclenavError(
            ErrorCode.FILE_UNREADABLE, f"{path} is not a {' or '.join(classes_by_type)} record, or it is damaged."
        ) from None
    try:
        return record_class.parse(record_class.migrate_content(content, version))
    except PclenavError as error:
        raise PclenavError(ErrorCode.FILE_UNREADABLE, f"{path} is damaged: {error.message}") from None
