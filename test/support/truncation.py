"""An assertion that truncated copies of a mesh or a volume are rejected."""

from helpers import assert_raises_code

from pclenav_ros.errors import ErrorCode
from pclenav_ros.formats.anatomy_input import read_anatomy

KEPT_FRACTIONS = (0.3, 0.55, 0.8, 0.95)


def assert_truncations_are_rejected(path, data_path=None, at_line_end=False):
    data_path = data_path or path
    data = data_path.read_bytes()
    read_anatomy(path)
    for fraction in KEPT_FRACTIONS:
        length = int(fraction * len(data))
        data_path.write_bytes(data[: data.rindex(b"\n", 0, length) + 1 if at_line_end else length])
        with assert_raises_code(ErrorCode.FILE_UNREADABLE):
            read_anatomy(path)
