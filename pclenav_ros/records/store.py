"""The procedure store: a directory for each procedure, and a copy of each case that was used."""

import re
import secrets
import shutil
import time
from pathlib import Path

from pclenav_ros.errors import ErrorCode, PclenavError
from pclenav_ros.files import (
    check_input,
    compute_file_sha256,
    write_atomically,
)
from pclenav_ros.formats.archive import MAX_ARCHIVE_MB
from pclenav_ros.paths import get_records_directory, get_shipped_case_path

NAVIGATION_LOG = "navigation.jsonl"
PROBE_LOG = "probe.jsonl"
INDEX_FILE = "index.txt"  # a line with the procedure's name each time one of its logs is opened
_PROCEDURE_NAME = re.compile(r"\d{8}-\d{6}-[0-9a-f]{4}")


def generate_procedure_name() -> str:
    return f"{time.strftime('%Y%m%d-%H%M%S', time.gmtime())}-{secrets.token_hex(2)}"


def get_procedure_directory(name: str) -> Path:
    if not _PROCEDURE_NAME.fullmatch(name):
        raise PclenavError(ErrorCode.BAD_MESSAGE, f"{name!r} is not the name of a procedure.")
    return get_records_directory() / name


def list_logs_newest_first(*names: str) -> list[Path]:
    """Return the logs with these file names, the most recently opened procedure first.

    Procedures that the index does not list follow, by modification time.
    """
    index_path = get_records_directory() / INDEX_FILE
    procedures = index_path.read_text(errors="replace").split() if index_path.is_file() else []
    ranks = {procedure: rank for rank, procedure in enumerate(procedures)}
    logs = [log for name in names for log in get_records_directory().glob(f"*/{name}")]
    return sorted(logs, key=lambda log: (ranks.get(log.parent.name, -1), log.stat().st_mtime_ns), reverse=True)


def find_procedure_directory(directory: Path | None) -> Path:
    """Resolve a procedure's path or its name in the store. For None, return the most recently opened procedure."""
    if directory is None:
        if not (logs := list_logs_newest_first(NAVIGATION_LOG, PROBE_LOG)):
            raise PclenavError(ErrorCode.FILE_MISSING, f"{get_records_directory()} contains no procedure.")
        return logs[0].parent
    for candidate in (directory, get_records_directory() / directory):
        if (candidate / NAVIGATION_LOG).is_file() or (candidate / PROBE_LOG).is_file():
            return candidate.absolute()
    raise PclenavError(
        ErrorCode.FILE_MISSING,
        f"{directory} contains no procedure logs; procedures are stored in {get_records_directory()}.",
    )


def store_case(path: Path) -> str:
    """Copy a case into the store and return its SHA-256, which replaces a file name that may identify the patient."""
    check_input(path, MAX_ARCHIVE_MB)
    sha256 = compute_file_sha256(path)
    stored_path = _get_case_path(sha256)
    if not stored_path.exists():
        make_private_directory(get_records_directory())
        make_private_directory(stored_path.parent)
        with write_atomically(stored_path, replace=True, private=True) as temporary_path:
            shutil.copyfile(path, temporary_path)
    return sha256


def find_case(sha256: str, requested_path: Path | None = None) -> Path:
    """Return the case with this hash: `requested_path` if set, or else a stored or the shipped case."""
    for path in [requested_path] if requested_path else [_get_case_path(sha256), get_shipped_case_path()]:
        if requested_path:
            check_input(path, MAX_ARCHIVE_MB)
        if path.is_file() and compute_file_sha256(path) == sha256:
            return path
    reason = f"{requested_path} has a different one" if requested_path else f"it is not in {get_records_directory()}"
    raise PclenavError(
        ErrorCode.FILE_MISSING, f"The case has the hash {sha256[:12]}, and {reason}; pass that case with --case."
    )


def _get_case_path(sha256: str) -> Path:
    return get_records_directory() / "cases" / f"{re.sub('[^0-9a-f]', '', sha256)}.case"


def make_private_directory(directory: Path) -> None:
    try:
        directory.mkdir(mode=0o700, parents=True, exist_ok=True)
    except OSError as error:
        raise PclenavError(
            ErrorCode.OUTPUT_UNWRITABLE, f"Cannot create {directory}: {error.strerror}; set PCLENAV_RECORDS."
        ) from None
