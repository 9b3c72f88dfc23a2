"""The storage files of a ROS 2 bag: their order, their completeness, and rosbag2's Zstandard compression."""

import re
import shutil
from itertools import pairwise
from pathlib import Path

import zstandard

from pclenav_ros.documents import parse_yaml
from pclenav_ros.errors import ErrorCode, PclenavError
from pclenav_ros.files import check_input, read_text

MAX_BAG_MB = 2_000_000
_MAX_METADATA_MB = 10
_STORAGE_NAME = re.compile(r".*\.(?:mcap|db3)(?:\.zstd?)?", re.IGNORECASE)
_SPLIT_STEMS = (
    re.compile(r"(?P<index>\d+)_(?P<name>.*)_\d{4}_\d\d_\d\d-\d\d_\d\d_\d\d"),  # since ROS 2 Lyrical
    re.compile(r"(?P<name>.*)_(?P<index>\d+)"),
)


def is_storage_file(path: Path) -> bool:
    return _STORAGE_NAME.fullmatch(path.name) is not None


def is_bag(path: Path) -> bool:
    files = list(path.iterdir()) if path.is_dir() else [path]
    return any(map(is_storage_file, files))


def is_compressed(file: Path) -> bool:
    return file.suffix.lower() in (".zstd", ".zst")


def list_storage_files(path: Path) -> list[Path]:
    """Return the files of a bag directory in recording order, or the one file that `path` names."""
    if not path.is_dir():
        check_input(path, MAX_BAG_MB)
        return [path]
    files = {file for file in path.iterdir() if is_storage_file(file)}
    # A crash during compression leaves the original beside a partial copy.
    files -= {file for file in files if is_compressed(file) and file.with_suffix("") in files}
    splits = sorted((*_parse_split_name(file), file) for file in files)
    if len({name for name, _, _ in splits}) != 1 or len({index for _, index, _ in splits}) != len(splits):
        raise PclenavError(
            ErrorCode.BAD_BAG, f"{path} contains {len(files)} .mcap or .db3 files that are not one bag; name one."
        )
    for (_, index, file), (_, next_index, _) in pairwise(splits):
        if next_index != index + 1:
            raise PclenavError(
                ErrorCode.BAD_BAG, f"{path} lacks split {index + 1}, after {file.name}; copy it, or name one file."
            )
    if len(splits) < (listed_count := _count_listed_files(path / "metadata.yaml")):
        raise PclenavError(
            ErrorCode.BAD_BAG,
            f"{path} has {len(splits)} of the {listed_count} files in its metadata.yaml; copy all, or name one file.",
        )
    return [file for _, _, file in splits]


def _parse_split_name(file: Path) -> tuple[str, int]:
    """Return the bag's name and the split's index."""
    stem = (file.with_suffix("") if is_compressed(file) else file).stem
    match = next(filter(None, (pattern.fullmatch(stem) for pattern in _SPLIT_STEMS)), None)
    return (match["name"], int(match["index"])) if match else (stem, 0)


def _count_listed_files(metadata_path: Path) -> int:
    """Return 0 if the metadata is missing or corrupt, as after a crash; the storage files need none."""
    try:
        metadata = parse_yaml(read_text(metadata_path, _MAX_METADATA_MB))
        return len(metadata["rosbag2_bagfile_information"]["relative_file_paths"])
    except (PclenavError, ValueError, KeyError, TypeError):
        return 0


def decompress_file(file: Path, output_directory: Path) -> Path:
    """Write the decompressed copy of a storage file, and return its path."""
    output_path = output_directory / file.stem
    try:
        with file.open("rb") as source, output_path.open("wb") as output:
            shutil.copyfileobj(zstandard.ZstdDecompressor().stream_reader(source, read_across_frames=True), output)
    except zstandard.ZstdError:
        raise PclenavError(
            ErrorCode.BAD_BAG, f"{file} is not Zstandard data, or it is corrupt; copy it again."
        ) from None
    except OSError as error:
        raise PclenavError(
            ErrorCode.OUTPUT_UNWRITABLE,
            f"Cannot decompress {file} into {output_directory}: {error.strerror}; set TMPDIR to another directory.",
        ) from None
    return output_path


def decompress_message(data: bytes, max_bytes: int) -> bytes:
    """Undo per-message compression, if any. Uncompressed CDR starts with a zero byte, and Zstandard never does."""
    if bytes(data[: len(zstandard.FRAME_HEADER)]) != zstandard.FRAME_HEADER:
        return data
    if zstandard.frame_content_size(data) > max_bytes:
        raise ValueError(f"a message decompresses to more than {max_bytes} bytes")
    return zstandard.decompress(data, max_output_size=max_bytes)
