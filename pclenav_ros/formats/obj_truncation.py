"""Detection of a truncated OBJ file. The format has no counts and no end marker, so the evidence is indirect."""

import re
from pathlib import Path

import numpy as np

from pclenav_ros.errors import ErrorCode, PclenavError

_MAX_UNUSED_VERTEX_FRACTION = 0.01
_MAX_BOUNDARY_EDGE_FRACTION = 0.1
_MIN_FACES_FOR_BOUNDARY_CHECK = 2000
_DECLARED_FACE_COUNT = re.compile(rb"^# *(?:Faces|number of triangles): *(\d+)", re.MULTILINE)  # MeshLab, Open3D


def check_obj_complete(path: Path) -> None:
    """Raise FILE_UNREADABLE if the file's contents show that it lacks some of its faces."""
    if evidence := _find_truncation_evidence(path.read_bytes().replace(b"\\\n", b" ")):
        raise PclenavError(
            ErrorCode.FILE_UNREADABLE,
            f"{path} appears to be truncated: {evidence}. Copy it again; if it is complete, export it as PLY or STL.",
        )


def _find_truncation_evidence(data: bytes) -> str | None:
    faces = re.findall(rb"^[ \t]*f([ \t][^\n#]*)", data, re.MULTILINE)
    if (declared := _DECLARED_FACE_COUNT.search(data, 0, 2048)) and len(faces) < int(declared[1]):
        return f"it has {len(faces):,} of the {int(declared[1]):,} faces that its header declares"
    last_line = data[data.rfind(b"\n") + 1 :].split()
    if last_line and (last_line[0] == b"v" or (last_line[0] == b"f" and len(last_line) < 4)):
        return "it ends inside a vertex or a face"

    polylines = re.findall(rb"^[ \t]*[lp]([ \t][^\n#]*)", data, re.MULTILINE)
    indices = np.array(re.sub(rb"/\S*", b"", b"".join(faces + polylines)).split(), np.int64)
    if not indices.size or indices.min() < 0:  # relative indices: each face follows its own vertices
        return None
    vertex_count = len(re.findall(rb"^[ \t]*v[ \t]", data, re.MULTILINE))
    unused_count = vertex_count - len(np.unique(indices))
    if unused_count > (0 if last_line else _MAX_UNUSED_VERTEX_FRACTION * vertex_count):
        return f"{unused_count:,} of its {vertex_count:,} vertices belong to no face"

    # If the faces are in no spatial order, truncation leaves every vertex in use, and holes throughout the surface.
    if len(indices) == 3 * len(faces) and len(faces) > max(vertex_count, _MIN_FACES_FOR_BOUNDARY_CHECK):
        triangles = indices.reshape(-1, 3)
        neighbors = np.roll(triangles, 1, axis=1)
        edges = np.minimum(triangles, neighbors) * (vertex_count + 1) + np.maximum(triangles, neighbors)
        boundary_fraction = np.mean(np.unique(edges, return_counts=True)[1] == 1)
        if boundary_fraction > _MAX_BOUNDARY_EDGE_FRACTION:
            return f"{boundary_fraction:.0%} of its edges border a hole"
    return None
