"""JSON and YAML parsing with limits, so that no later code overflows its stack or a float."""

import json
from collections.abc import Callable
from typing import Any

MAX_DEPTH = 64
MAX_INTEGER_BITS = 128
_MAX_ALIASED_VALUES = 100_000
_DEPTH_ERROR = f"values are nested more than {MAX_DEPTH} levels deep"


def parse_json(text: str | bytes) -> Any:
    """Parse a JSON document. Raises ValueError if it is malformed or exceeds a limit."""
    return _parse_with_limits(json.loads, text)


def parse_yaml(text: str) -> Any:
    """Parse a YAML document. Raises ValueError if it is malformed or exceeds a limit."""
    import yaml

    try:
        return _parse_with_limits(yaml.safe_load, text)
    except yaml.MarkedYAMLError as error:
        location = f"line {error.problem_mark.line + 1}: " if error.problem_mark else ""
        raise ValueError(f"{location}{error.problem}") from None
    except (yaml.YAMLError, LookupError, AttributeError, OverflowError):  # PyYAML's constructors raise the last three
        raise ValueError("a character or a tagged value is invalid") from None


def _parse_with_limits(parse: Callable[[Any], Any], text: str | bytes) -> Any:
    try:
        document = parse(text)
    except RecursionError:
        raise ValueError(_DEPTH_ERROR) from None
    remaining_count = len(text) + _MAX_ALIASED_VALUES  # only YAML aliases give more values than characters
    stack: list[tuple[Any, int]] = [([document], 0)]
    while stack:
        container, depth = stack.pop()
        remaining_count -= len(container)
        if depth > MAX_DEPTH:
            raise ValueError(_DEPTH_ERROR)
        if remaining_count < 0:
            raise ValueError(f"aliases expand to more than {_MAX_ALIASED_VALUES} values")
        for value in container.values() if isinstance(container, dict) else container:
            if isinstance(value, dict | list | tuple):
                stack.append((value, depth + 1))
            elif isinstance(value, int) and value.bit_length() > MAX_INTEGER_BITS:
                raise ValueError(f"an integer has more than {MAX_INTEGER_BITS} bits")
    return document
