"""The JSON messages that make a bag replayable: each node's settings, and its journal of input events."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from pclenav_ros import __version__
from pclenav_ros.config import Config
from pclenav_ros.documents import parse_json
from pclenav_ros.errors import ErrorCode, PclenavError
from pclenav_ros.files import check_version

VERSION = 1


def encode_settings(node: str, config: Config, topics: Mapping[str, str], **file_hashes: str) -> str:
    """Return a node's settings as JSON. `topics` maps its input names to their names after remapping.

    Path parameters are omitted, because a file name may identify a patient; `file_hashes` identify the files.
    """
    path_parameters = {name for name, value in config if isinstance(value, Path)}
    values = config.model_dump(mode="json", exclude=path_parameters, exclude_none=True)
    return _encode_json(node, pclenav=__version__, settings=values, topics=dict(topics), sha256=file_hashes)


def encode_journal(node: str, entries: list[list[Any]]) -> str:
    return _encode_json(node, entries=entries)


def decode_json_message(message: Any, bag_path: Path) -> dict[str, Any]:
    """Parse a String message from the settings topic or the journal topic."""
    try:
        content: dict[str, Any] = parse_json(message.data)
        check_version(bag_path, content["version"], VERSION)
    except (ValueError, KeyError, TypeError, AttributeError):
        raise PclenavError(
            ErrorCode.BAD_BAG, f"{bag_path} has a settings or journal message that is not in pclenav's format."
        ) from None
    return content


def _encode_json(node: str, **content: Any) -> str:
    return json.dumps({"version": VERSION, "node": node, **content}, separators=(",", ":"))
