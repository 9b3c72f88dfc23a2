"""Message types without ROS: the standard ones, pclenav's, and those that a bag or a sourced workspace defines."""

import os
from pathlib import Path
from typing import Any

import numpy as np
from rosbags.interfaces import Nodetype
from rosbags.typesys import Stores, TypesysError, get_types_from_idl, get_types_from_msg, get_typestore

from pclenav_ros.errors import ErrorCode, PclenavError
from pclenav_ros.paths import get_share_directory

_DTYPES = {"bool": "?", "byte": "u1", "char": "u1"}
_IDL_SEPARATOR = "=" * 80 + "\nIDL: "


class MessageTypeStore:
    def __init__(self) -> None:
        self._store = get_typestore(Stores.ROS2_JAZZY)

    def register_type(self, type_name: str, definition: str = "") -> None:
        """Register an unknown type and its nested types, from `definition` or else from its .msg file."""
        if type_name in self._store.types:
            return
        try:
            if definition.startswith(_IDL_SEPARATOR):
                parts = [part.partition("\n")[2] for part in definition.split(_IDL_SEPARATOR)[1:]]
                definitions = {name: fields for part in parts for name, fields in get_types_from_idl(part).items()}
            else:
                definitions = get_types_from_msg(definition or _find_msg_file(type_name).read_text(), type_name)
            self._store.register(
                {name: fields for name, fields in definitions.items() if name not in self._store.types}
            )
        except TypesysError:
            raise PclenavError(ErrorCode.BAD_BAG, f"The definition of {type_name} cannot be parsed.") from None
        for _, fields in definitions.values():
            for _, (node, detail) in fields:
                inner = detail[0] if node in (Nodetype.ARRAY, Nodetype.SEQUENCE) else (node, detail)
                if inner[0] is Nodetype.NAME:
                    self.register_type(str(inner[1]))

    def get_definition(self, type_name: str) -> str:
        self.register_type(type_name)
        return self._store.generate_msgdef(type_name, ros_version=2)[0]

    def deserialize_message(self, type_name: str, data: bytes) -> Any:
        return self._store.deserialize_cdr(data, type_name)

    def serialize_message(self, message: Any) -> bytes:
        return bytes(self._store.serialize_cdr(message, message.__msgtype__))

    def make_message(self, type_name: str, /, **fields: Any) -> Any:
        """Create a message. As in rclpy, an omitted field is zero or empty."""
        self.register_type(type_name)
        values = {
            name: self._make_field_value(field_type, fields.get(name))
            for name, field_type in self._store.fielddefs[type_name][1]
        }
        return self._store.types[type_name](**values)

    def _make_field_value(self, field_type: Any, value: Any) -> Any:
        node, detail = field_type
        if node in (Nodetype.ARRAY, Nodetype.SEQUENCE):
            (inner, base), length = detail
            if value is None:
                value = [self._make_field_value(detail[0], None)] * length if node is Nodetype.ARRAY else []
            is_number = inner is Nodetype.BASE and base[0] != "string"
            return np.asarray(value, _DTYPES.get(base[0], base[0])) if is_number else value
        if value is not None:
            return value
        return self.make_message(detail) if node is Nodetype.NAME else "" if detail[0] == "string" else 0


def _find_msg_file(type_name: str) -> Path:
    package = type_name.split("/")[0]
    name = type_name.split("/")[-1]
    prefixes = os.environ.get("AMENT_PREFIX_PATH", "").split(os.pathsep)
    directories = (
        [get_share_directory()] if package == "pclenav" else [Path(prefix, "share", package) for prefix in prefixes]
    )
    for directory in directories:
        if (path := directory / "msg" / f"{name}.msg").is_file():
            return path
    raise PclenavError(
        ErrorCode.BAD_BAG, f"No definition of {type_name} was found; source the workspace that builds it."
    )
