"""Arrays with a versioned JSON header in one safetensors file: the container of models and cases.

Opening such a file runs no code, and a checksum over the header and the arrays detects corruption.
"""

import hashlib
import json
from collections.abc import Collection
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from pclenav_ros.documents import parse_json
from pclenav_ros.errors import ErrorCode, PclenavError
from pclenav_ros.files import check_input, check_version, write_atomically
from pclenav_ros.geometry.transforms import Array

MAX_ARCHIVE_MB = 2000

_DEFERRED_KEY = "deferred_sha256"


def write_archive(
    path: Path,
    archive_type: str,
    version: int,
    header: dict[str, Any],
    arrays: dict[str, Array],
    replace: bool,
    private: bool = False,
    deferred_names: Collection[str] = (),
) -> None:
    """Write `arrays`. Each one in `deferred_names` gets its own checksum, so that a reader can skip it."""
    arrays = {name: np.array(array, order="C") for name, array in arrays.items()}
    deferred = {name: _compute_checksum("", {name: arrays[name]}) for name in deferred_names if name in arrays}
    header_json = json.dumps({**header, _DEFERRED_KEY: deferred} if deferred else header)
    metadata = {
        "kind": archive_type,
        "version": str(version),
        "header": header_json,
        "sha256": _compute_checksum(header_json, {name: arrays[name] for name in arrays.keys() - deferred.keys()}),
    }
    with write_atomically(path, replace, private) as temporary_path:
        temporary_path.write_bytes(save(arrays, metadata))


def read_archive(
    path: Path, archive_type: str, max_version: int, include_deferred: bool = False
) -> tuple[dict[str, Any], dict[str, Array]]:
    """Return the header and the arrays of a file of type `archive_type`, in format `max_version` or older."""
    check_input(path, MAX_ARCHIVE_MB)
    try:
        with safe_open(str(path), "numpy") as file:
            metadata = file.metadata() or {}
            if metadata.get("kind") != archive_type:
                raise PclenavError(ErrorCode.FILE_UNREADABLE, f"{path} is not a {archive_type}.")
            check_version(path, int(metadata["version"]), max_version)
            header = parse_json(metadata["header"])
            deferred = header.pop(_DEFERRED_KEY, {})
            arrays = {name: file.get_tensor(name) for name in file.keys() if name not in deferred}  # noqa: SIM118
            is_intact = _compute_checksum(metadata["header"], arrays) == metadata["sha256"]
            for name, checksum in deferred.items() if include_deferred else ():
                arrays[name] = file.get_tensor(name)
                is_intact &= _compute_checksum("", {name: arrays[name]}) == checksum
    except (SafetensorError, KeyError, ValueError, TypeError, AttributeError):
        raise PclenavError(
            ErrorCode.FILE_UNREADABLE, f"{path} is not a {archive_type}, or it is truncated; copy it again."
        ) from None
    if not is_intact:
        raise PclenavError(ErrorCode.FILE_UNREADABLE, f"{path} fails its checksum; copy it again.")
    return header, arrays


def _compute_checksum(header: str, arrays: dict[str, Array]) -> str:
    digest = hashlib.sha256(header.encode())
    for name, array in sorted(arrays.items()):
        digest.update(f"{name}{array.dtype.str}{array.shape}".encode())
        digest.update(array.tobytes())
    return digest.hexdigest()
