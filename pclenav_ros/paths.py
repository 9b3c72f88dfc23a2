"""The paths of the shipped models and configuration, of the procedure store and of the cache."""

import os
from pathlib import Path

from pclenav_ros.errors import ErrorCode, PclenavError

RECORDS_VARIABLE = "PCLENAV_RECORDS"
CACHE_VARIABLE = "PCLENAV_CACHE"


def get_share_directory() -> Path:
    """Return the directory with `models` and `config`: the checkout, or `share/pclenav` in the install prefix."""
    package = Path(__file__).resolve().parent
    if (package.parent / "package.xml").is_file():
        return package.parent
    for prefix in package.parents:
        if (prefix / "share" / "pclenav" / "package.xml").is_file():
            return prefix / "share" / "pclenav"
    raise PclenavError(ErrorCode.FILE_MISSING, f"No parent of {package} contains share/pclenav; reinstall pclenav.")


def get_shipped_tilt_model_path() -> Path:
    return get_share_directory() / "models" / "ffvit_field.safetensors"


def get_shipped_refiner_path() -> Path:
    return get_share_directory() / "models" / "refiner.safetensors"


def get_shipped_case_path() -> Path:
    """Return the path of the synthetic head's case."""
    return get_share_directory() / "models" / "phantom.case"


def get_records_directory() -> Path:
    return Path(os.environ.get(RECORDS_VARIABLE) or "~/pclenav-records").expanduser().absolute()


def get_cache_directory() -> Path:
    """Return the directory of files that pclenav can compute again."""
    default_directory = Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache", "pclenav")
    return Path(os.environ.get(CACHE_VARIABLE) or default_directory).expanduser()
