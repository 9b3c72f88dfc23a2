"""The case and the procedure as markers for RViz and Foxglove, all in the image frame."""

import numpy as np
from builtin_interfaces.msg import Duration
from geometry_msgs.msg import Vector3
from pclenav.msg import NavigatedTip, Proximity, Registration
from std_msgs.msg import ColorRGBA, Header
from visualization_msgs.msg import Marker, MarkerArray

from pclenav_ros.anatomy.face import FaceModel
from pclenav_ros.anatomy.landmarks import PointsByName, stack_points
from pclenav_ros.errors import ErrorCode
from pclenav_ros.geometry.transforms import Array, transform_points
from pclenav_ros.geometry.units import MM_PER_M
from pclenav_ros.messages.decode import decode_image_from_patient_mm, decode_points_mm, decode_vector
from pclenav_ros.messages.proximity_text import format_proximity
from pclenav_ros.navigation.procedure import ProcedureState
from pclenav_ros.registration.case import Case
from pclenav_ros.registration.verification import suggest_verification_stroke
from pclenav_ros.ros.convert import message_factory

_SKIN_CELL_MM = 3.5
_MAX_STRUCTURE_TRIANGLES = 60_000  # of all structures together, after simplification
_SHAFT_LENGTH_MM = 100.0
_LINE_WIDTH_MM = 1.0
_MAX_LABELS = 50
_LABEL_OFFSET_MM = np.array([0, -6, 5])
_TIP_LIFETIME = Duration(nanosec=300_000_000)  # so that a lost tip disappears
_SIZES_MM = {
    "landmarks": 4.0,
    "targets": 5.0,
    "touched": 3.0,
    "trace": 1.5,
    "guidance": 1.0,
    "verification": 1.0,
    "names": 4.0,
}
_COLORS = {
    "skin": (0.89, 0.8, 0.73, 0.7),
    "landmarks": (0.9, 0.2, 0.2, 1.0),
    "touched": (1.0, 0.6, 0.1, 1.0),
    "trace": (0.1, 0.45, 0.95, 1.0),
    "guidance": (0.8, 0.3, 0.9, 1.0),
    "targets": (0.1, 0.8, 0.3, 1.0),
    "verification": (0.2, 0.9, 0.9, 1.0),
    "structures": (1.0, 1.0, 1.0, 0.8),
    "trajectories": (0.1, 0.8, 0.3, 1.0),
    "tool": (0.8, 0.8, 0.8, 0.9),
    "warning": (1.0, 0.1, 0.1, 1.0),
    "names": (1.0, 1.0, 1.0, 1.0),
    "tip": (1.0, 0.9, 0.1, 0.9),
}


def make_skin_marker(face: FaceModel, frame_id: str) -> Marker:
    mesh = face.skin.mesh.cluster_vertices(_SKIN_CELL_MM)
    points = message_factory.make_points(mesh.vertices[mesh.triangles])
    return _make_marker(frame_id, "skin", Marker.TRIANGLE_LIST, MM_PER_M, points=points)  # a scale of 1


def make_procedure_markers(face: FaceModel, targets: PointsByName, registration: Registration) -> MarkerArray:
    """Return markers of the planned and the captured points, which replace all earlier markers."""
    frame_id = registration.image_frame
    point_sets_mm = {"landmarks": stack_points(face.landmarks), "targets": stack_points(targets)}
    image_from_patient = decode_image_from_patient_mm(registration)
    if image_from_patient is not None:
        point_sets_mm["touched"] = transform_points(image_from_patient, decode_points_mm(registration.landmarks))
        point_sets_mm["trace"] = transform_points(image_from_patient, decode_points_mm(registration.trace))
    if registration.state != ProcedureState.NAVIGATE:
        point_sets_mm["guidance"] = decode_points_mm(registration.guidance_points)
    if registration.state == ProcedureState.CHECK or registration.reason.startswith(ErrorCode.CHECK_NEEDED):
        point_sets_mm["verification"] = suggest_verification_stroke(face)
    markers = [Marker(header=Header(frame_id=frame_id), action=Marker.DELETEALL)]
    for namespace, positions_mm in point_sets_mm.items():
        if points := message_factory.make_points(positions_mm):
            markers.append(_make_marker(frame_id, namespace, Marker.SPHERE_LIST, _SIZES_MM[namespace], points=points))
    for index, (name, position_mm) in enumerate([*face.landmarks.items(), *targets.items()][:_MAX_LABELS]):
        label_mm = position_mm + _LABEL_OFFSET_MM
        markers.append(
            _make_marker(frame_id, "names", Marker.TEXT_VIEW_FACING, _SIZES_MM["names"], label_mm, text=name, id=index)
        )
    return MarkerArray(markers=markers)


def make_plan_markers(case: Case, frame_id: str) -> MarkerArray:
    """Return markers of the structures and the trajectories, which replace those of an earlier case."""
    markers = [Marker(header=Header(frame_id=frame_id), action=Marker.DELETEALL)]
    for index, structure in enumerate(case.structures.values()):
        mesh = structure.mesh
        max_triangle_count = _MAX_STRUCTURE_TRIANGLES // len(case.structures)
        if len(mesh.triangles) > max_triangle_count:
            area_mm2 = np.linalg.norm(mesh.compute_area_normals(), axis=1).sum()
            mesh = mesh.cluster_vertices(float(np.sqrt(3 * area_mm2 / max_triangle_count)))
        points = message_factory.make_points(mesh.vertices[mesh.triangles])
        marker = _make_marker(frame_id, "structures", Marker.TRIANGLE_LIST, MM_PER_M, points=points, id=index)
        marker.color.r, marker.color.g, marker.color.b = map(float, structure.color)
        markers.append(marker)
    if points := message_factory.make_points([(line.entry_mm, line.target_mm) for line in case.trajectories.values()]):
        markers.append(_make_marker(frame_id, "trajectories", Marker.LINE_LIST, _LINE_WIDTH_MM, points=points))
    return MarkerArray(markers=markers)


def make_tool_markers(proximity: Proximity) -> MarkerArray:
    """Return a tool's bound, shaft, line to the nearest structure and distances as text; all red in a warning."""
    frame_id = proximity.header.frame_id
    style = "warning" if proximity.warning else "tool"
    tip_mm, closest_mm = decode_points_mm([proximity.position, proximity.closest_point])
    ends_mm = (tip_mm - _SHAFT_LENGTH_MM * decode_vector(proximity.direction), closest_mm)
    points = message_factory.make_points([(tip_mm, end_mm) for end_mm in ends_mm if np.isfinite(end_mm).all()])
    text = format_proximity(proximity).replace("; ", "\n")
    markers = [
        _make_marker(frame_id, style, Marker.SPHERE, 2 * proximity.error_bound * MM_PER_M, tip_mm),
        _make_marker(
            frame_id, style, Marker.TEXT_VIEW_FACING, _SIZES_MM["names"], tip_mm + 3 * _LABEL_OFFSET_MM, text=text
        ),
        *([_make_marker(frame_id, style, Marker.LINE_LIST, _LINE_WIDTH_MM, points=points)] if points else []),
    ]
    for index, marker in enumerate(markers):
        marker.ns = proximity.tool
        marker.id = index
        marker.lifetime = _TIP_LIFETIME
    return MarkerArray(markers=markers)


def make_tip_marker(tip: NavigatedTip) -> Marker:
    """Return a sphere whose radius is the error bound."""
    position_mm = decode_points_mm([tip.position])[0]
    diameter_mm = 2 * tip.error_bound * MM_PER_M
    return _make_marker(tip.header.frame_id, "tip", Marker.SPHERE, diameter_mm, position_mm, lifetime=_TIP_LIFETIME)


def _make_marker(
    frame_id: str, namespace: str, marker_type: int, size_mm: float, position_mm: Array | None = None, **fields: object
) -> Marker:
    marker = Marker(header=Header(frame_id=frame_id), ns=namespace, type=marker_type, **fields)
    marker.scale = Vector3(**dict.fromkeys("xyz", size_mm / MM_PER_M))
    marker.color = ColorRGBA(**dict(zip("rgba", _COLORS[namespace], strict=True)))
    if position_mm is not None:
        marker.pose.position = message_factory.make_point(position_mm / MM_PER_M)
    return marker
