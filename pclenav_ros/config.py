"""The base classes of parameter groups and of stored JSON records."""

import difflib
import math
from collections.abc import Mapping
from typing import Annotated, Any, ClassVar, Self

from pydantic import AfterValidator, BaseModel, ConfigDict, ValidationError

from pclenav_ros.errors import ErrorCode, PclenavError


class Config(BaseModel):
    """An immutable group of finite, bounded values. Each field's name includes its unit."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, protected_namespaces=())

    @classmethod
    def parse(cls, values: Mapping[str, Any]) -> Self:
        """Validate user-supplied `values`. Raises BAD_PARAMETER with all validation errors in one message.

        A dotted name, as ROS gives a nested parameter, sets an item of a nested group.
        """
        try:
            return cls.model_validate(_nest_values(values))
        except ValidationError as error:
            message = " ".join(cls._format_error(details) for details in error.errors())
            raise PclenavError(ErrorCode.BAD_PARAMETER, message) from None

    @classmethod
    def _format_error(cls, details: Mapping[str, Any]) -> str:
        name = ".".join(map(str, details["loc"]))
        if details["type"] == "extra_forbidden":
            similar_names = difflib.get_close_matches(name, list(cls.model_fields), 1)
            remedy = (
                f"did you mean '{similar_names[0]}'?"
                if similar_names
                else f"the parameters are {', '.join(cls.model_fields)}."
            )
            return f"'{name}' is not a parameter; {remedy}"
        if details["type"] == "missing":
            return f"'{name}' has no default and must be set."
        reason = details["msg"].removeprefix("Value error, ")
        return f"'{name}' is {details['input']!r}: {reason}." if name else f"{reason}."


def _nest_values(values: Mapping[str, Any]) -> dict[str, Any]:
    """Return {"a": {"b": 1}} for {"a.b": 1}. A name stays dotted if its prefix has a value of its own."""
    groups: dict[str, dict[str, Any]] = {}
    plain_values = {}
    for name, value in values.items():
        prefix, _, suffix = str(name).partition(".")
        if suffix and prefix not in values:
            groups.setdefault(prefix, {})[suffix] = value
        else:
            plain_values[name] = value
    return plain_values | {prefix: _nest_values(group) for prefix, group in groups.items()}


class StoredRecord(Config):
    """A Config that is stored as a JSON file, whose `kind` and `version` keys hold the two class variables."""

    record_type: ClassVar[str]
    record_version: ClassVar[int] = 1

    @classmethod
    def migrate_content(cls, content: dict[str, Any], version: int) -> dict[str, Any]:
        """Return the fields of the current version for the `content` of a file of `version`."""
        return content


Vector = tuple[float, float, float]


def _normalize_direction(vector: Vector) -> Vector:
    if not 0 < (length := math.hypot(*vector)) < math.inf:
        raise ValueError("a direction must not be zero")
    x, y, z = vector
    return vector if math.isclose(length, 1) else (x / length, y / length, z / length)


Direction = Annotated[Vector, AfterValidator(_normalize_direction)]  # of any length, and stored as a unit vector
