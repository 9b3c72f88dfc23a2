"""Normalization and matching of user-supplied landmark and tool names."""

import re
import unicodedata
from collections.abc import Iterable

STANDARD_LANDMARKS = ("nasion", "nose_tip", "left_canthus", "right_canthus")


def normalize_name(text: str) -> str:
    """Return `text` in lower case with underscores: 'Nose Tip' and 'nose-tip' give 'nose_tip'."""
    return re.sub(r"[\s_-]+", "_", unicodedata.normalize("NFKC", text).strip().casefold())


def match_name(text: str, known_names: Iterable[str]) -> str:
    """Return the known name that differs from `text` only in case or separators, or else the normalized `text`."""
    normalized = normalize_name(text)
    names = list(known_names)
    matches = (name for name in names if normalize_name(name).replace("_", "") == normalized.replace("_", ""))
    return normalized if normalized in names else next(matches, normalized)


def find_name(text: str, known_names: Iterable[str]) -> str:
    """Return the known name that is closest to `text` and differs at most in case or separators, or else ""."""
    names = list(known_names)
    equal_names = (name for name in names if normalize_name(name) == normalize_name(text))
    name = text if text in names else next(equal_names, match_name(text, names))
    return name if name in names else ""


def format_display_name(name: str) -> str:
    return name.replace("_", " ")
