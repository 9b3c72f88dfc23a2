"""The CSV export of OptiTrack Motive, with quaternions."""

from collections import defaultdict

from pclenav_ros.formats.cells import parse_numbers
from pclenav_ros.formats.coordinate_systems import MM_PER_UNIT
from pclenav_ros.formats.pose_samples import PoseSamples, parse_timestamp
from pclenav_ros.formats.space_tags import TagProperty, parse_value
from pclenav_ros.geometry.transforms import from_quaternion, scale_translation


def parse_motive_export(table: list[list[str]]) -> PoseSamples:
    """Parse the rigid bodies. Rows of type, name and quantity precede the row of axes; a lost body has empty cells."""
    metadata = {key.casefold(): value.casefold() for key, value in zip(table[0][::2], table[0][1::2], strict=False)}
    if metadata["rotation type"] != "quaternion":
        raise ValueError("its rotations are not quaternions")
    axis_row = next(index for index, row in enumerate([*table[:20], ["frame"]]) if row[0].casefold() == "frame")
    columns: dict[str, dict[str, int]] = defaultdict(dict)
    for index, (column_type, name, quantity, axis) in enumerate(
        zip(table[1], table[2], table[axis_row - 1], table[axis_row], strict=False)
    ):
        if column_type.casefold() == "rigid body":
            columns[name][f"{quantity} {axis}".casefold()] = index
    if (unit := parse_value(TagProperty.UNIT, metadata["length units"])) is None:
        raise ValueError(f"its length unit is {metadata['length units']!r}")
    keys = [*(f"rotation {axis}" for axis in "xyzw"), *(f"position {axis}" for axis in "xyz")]
    samples = defaultdict(list)
    for name, indices in columns.items():
        pose_indices = [indices[key] for key in keys]
        for row in table[axis_row + 1 :]:
            if len(row) <= max(indices.values()):
                raise ValueError("a row is truncated")
            values = parse_numbers([row[index] or "nan" for index in pose_indices])
            pose_mm = scale_translation(from_quaternion(values[:4], values[4:]), MM_PER_UNIT[unit])
            samples[name].append((parse_timestamp(row[1]), pose_mm))
    return samples
