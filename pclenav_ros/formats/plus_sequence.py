"""PLUS sequence files (.igs.mha, .mhd, .nrrd). Only the tool poses in the header are read."""

import re
from collections import defaultdict
from pathlib import Path

import numpy as np

from pclenav_ros.files import check_input
from pclenav_ros.formats.cells import parse_numbers
from pclenav_ros.formats.pose_samples import PoseSamples, parse_timestamp
from pclenav_ros.geometry.transforms import UNKNOWN_POSE, is_rigid

MAX_SEQUENCE_MB = 100_000  # a sequence may include images


def is_plus_sequence(path: Path) -> bool:
    if path.suffix.lower() not in (".mha", ".mhd", ".nrrd"):
        return False
    check_input(path, MAX_SEQUENCE_MB)
    with path.open("rb") as file:
        return b"Seq_Frame" in file.read(1 << 16)


def read_plus_sequence(path: Path) -> PoseSamples:
    frames: dict[int, dict[str, str]] = defaultdict(dict)
    with path.open("rb") as file:
        is_nrrd = path.suffix.lower() == ".nrrd"  # an empty line ends its header
        while not (line := file.readline(1 << 16)).startswith(b"ElementDataFile") and not (is_nrrd and line.isspace()):
            if not line:
                raise ValueError("its header is truncated")
            if field := re.match(r"Seq_Frame(\d{1,18})_(\w+) *:?= *(.*)", line.decode("latin-1")):
                frames[int(field[1])][field[2]] = field[3].strip()
    samples = defaultdict(list)
    for _, fields in sorted(frames.items()):
        for key in (key for key in fields if key.endswith("Transform")):
            pose = np.reshape(parse_numbers(fields[key].split()), (4, 4))
            is_valid = fields.get(f"{key}Status", "OK") == "OK" and is_rigid(pose)
            samples[key.removesuffix("Transform")].append(
                (parse_timestamp(fields["Timestamp"]), pose if is_valid else UNKNOWN_POSE)
            )
    return samples
