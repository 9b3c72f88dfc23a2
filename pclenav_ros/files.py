"""Validation of input and output paths, text decoding and atomic writes."""

import hashlib
import itertools
import math
import os
import shutil
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from pclenav_ros.errors import ErrorCode, PclenavError
from pclenav_ros.geometry.units import BYTES_PER_MB

# A few accented letters cannot identify one of many legacy code pages, so only one is a candidate.
_TEXT_ENCODINGS = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252")


def check_input(path: Path, limit_mb: int) -> None:
    """Raise unless `path` is a readable file of at most `limit_mb`."""
    if not path.exists():
        raise PclenavError(ErrorCode.FILE_MISSING, f"{path} does not exist.")
    if not path.is_file() or not os.access(path, os.R_OK):
        raise PclenavError(ErrorCode.FILE_UNREADABLE, f"{path} is not a readable file.")
    if (size_mb := path.stat().st_size / BYTES_PER_MB) > limit_mb:
        raise PclenavError(ErrorCode.TOO_LARGE, f"{path} has {size_mb:.0f} MB; the limit is {limit_mb} MB.")


def read_text(path: Path, limit_mb: int) -> str:
    """Decode a file in one of _TEXT_ENCODINGS. Line ends are not translated."""
    check_input(path, limit_mb)
    data = path.read_bytes()
    if data.isascii() and b"\0" not in data:  # loading the detector takes longer than reading most files
        return data.decode()
    import chardet

    encoding = chardet.detect(data, max_bytes=len(data) + 1, include_encodings=_TEXT_ENCODINGS)["encoding"]
    try:
        return data.decode(encoding or "utf-8")
    except UnicodeDecodeError:
        raise PclenavError(
            ErrorCode.FILE_UNREADABLE, f"{path} is not UTF-8, UTF-16 or Windows-1252 text; save it as UTF-8."
        ) from None


def compute_file_sha256(path: Path) -> str:
    return hashlib.sha256(path.read_bytes()).hexdigest()


def replace_nan_with_none(value: Any) -> Any:
    """Replace NaN and infinity, which JSON cannot represent, with None in nested dicts and lists."""
    if isinstance(value, dict):
        return {key: replace_nan_with_none(item) for key, item in value.items()}
    if isinstance(value, list):
        return [replace_nan_with_none(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value


def check_version(path: Path, version: int, max_version: int) -> None:
    if version > max_version:
        raise PclenavError(
            ErrorCode.NEWER_FORMAT,
            f"{path} has format version {version}, and this pclenav reads up to {max_version}; upgrade it.",
        )


def check_output(path: Path, replace: bool) -> None:
    """Raise if `write_atomically` would reject `path`. Call this before a long computation."""
    if path.is_dir():
        raise PclenavError(ErrorCode.OUTPUT_EXISTS, f"{path} is an existing directory; choose another name.")
    if os.path.lexists(path) and not replace:
        raise PclenavError(
            ErrorCode.OUTPUT_EXISTS, f"{path} exists; choose another name, or pass --force to replace a file."
        )
    directory = next(parent for parent in path.absolute().parents if parent.exists())
    if not directory.is_dir() or not os.access(directory, os.W_OK):
        raise PclenavError(ErrorCode.OUTPUT_UNWRITABLE, f"{directory} is not a writable directory.")


def find_unused_path(requested_path: Path | None, default_path: str | Path, replace: bool) -> Path:
    """Validate and return `requested_path`, or else the first unused one of default.png, default-2.png and so on."""
    default_path = Path(default_path)
    numbered_paths = (default_path.with_stem(f"{default_path.stem}-{number}") for number in itertools.count(2))
    path = requested_path or next(path for path in itertools.chain([default_path], numbered_paths) if not path.exists())
    if path.suffix.lower() != default_path.suffix:
        raise PclenavError(ErrorCode.OUTPUT_UNWRITABLE, f"The output path {path} must end in {default_path.suffix}.")
    check_output(path, replace)
    return path


def open_private(path: str, flags: int) -> int:
    """Open a file as the `opener` of `open`. A new file is readable by its owner only."""
    return os.open(path, flags, 0o600)


@contextmanager
def write_atomically(path: Path, replace: bool, private: bool = False) -> Iterator[Path]:
    """Yield a temporary path for a file or directory, which is renamed to `path` only if the block succeeds.

    A `private` output is accessible to its owner only.
    """
    check_output(path, replace)
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        temporary_directory = Path(tempfile.mkdtemp(prefix=".pclenav-", dir=path.parent))
        try:
            temporary_path = temporary_directory / path.name
            yield temporary_path
            descriptor = os.open(temporary_path, os.O_RDONLY)
            if private:
                os.fchmod(descriptor, os.fstat(descriptor).st_mode & 0o700)
            os.fsync(descriptor)
            os.close(descriptor)
            check_output(path, replace)  # another process may have created `path` during the block
            os.replace(temporary_path, path)
        finally:
            shutil.rmtree(temporary_directory, ignore_errors=True)
    except OSError as error:
        raise PclenavError(ErrorCode.OUTPUT_UNWRITABLE, f"Cannot write {path}: {error.strerror or error}.") from None


@contextmanager
def suppress_native_output() -> Iterator[None]:
    """Discard file descriptors 1 and 2 during the block: a native decoder may print patient data from a header."""
    sys.stdout.flush()
    sys.stderr.flush()
    original_descriptors = {descriptor: os.dup(descriptor) for descriptor in (1, 2)}
    try:
        with open(os.devnull, "w") as sink:
            for descriptor in original_descriptors:
                os.dup2(sink.fileno(), descriptor)
        yield
    finally:
        sys.stdout.flush()
        sys.stderr.flush()
        for descriptor, original in original_descriptors.items():
            os.dup2(original, descriptor)
            os.close(original)
