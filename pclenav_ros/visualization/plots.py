"""Plots of the face with points on it, and PNG output of figures."""

import io
from collections.abc import Mapping
from pathlib import Path

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from pclenav_ros.anatomy.face import FaceModel
from pclenav_ros.anatomy.landmarks import PointsByName, stack_points
from pclenav_ros.files import write_atomically
from pclenav_ros.geometry.transforms import Array
from pclenav_ros.visualization.skin import OrthographicCamera, render_skin

_FACE_SIZE_PX = (400, 400)


def plot_face(
    axes: Axes, face: FaceModel, named_points: PointsByName, point_sets: Mapping[str, Array], yaw_deg: float = 0.0
) -> None:
    """Draw the skin, each of `named_points` with its name, and each (N, 3) array of `point_sets` with a legend."""
    camera = OrthographicCamera.from_face(face, yaw_deg)
    axes.imshow(render_skin(face.skin, camera, _FACE_SIZE_PX), extent=(-1, 1, -1, 1))
    for label, points_mm in point_sets.items():
        axes.plot(*camera.project_points(points_mm).T, ".", markersize=4 if len(points_mm) > 32 else 11, label=label)
    view_points = camera.project_points(stack_points(named_points))
    axes.plot(*view_points.T, "o", color="tab:red")
    for name, view_point in zip(named_points, view_points, strict=True):
        axes.annotate(name, view_point, (0, 5), textcoords="offset points", ha="center", fontsize=8, parse_math=False)
    for label, x in zip(camera.side_labels, (0.02, 0.95), strict=True):
        axes.text(x, 0.5, label, transform=axes.transAxes, weight="bold")
    if point_sets:
        axes.legend(loc="lower center", ncols=len(point_sets))
    axes.set_axis_off()


def save_landmark_figure(path: Path, face: FaceModel, title: str, replace: bool) -> None:
    """Save three views of the face with its landmarks."""
    figure = Figure(figsize=(13, 4.8), layout="constrained")
    for axes, yaw_deg in zip(figure.subplots(1, 3), (-45, 0, 45), strict=True):
        plot_face(axes, face, face.landmarks, {}, yaw_deg)
    figure.suptitle(title)
    save_figure(path, figure, replace)


def save_figure(path: Path, figure: Figure, replace: bool) -> None:
    """Write a PNG file that only its owner can read, since a figure may show a face."""
    with write_atomically(path, replace, private=True) as temporary_path:
        temporary_path.write_bytes(encode_figure_png(figure))


def encode_figure_png(figure: Figure) -> bytes:
    buffer = io.BytesIO()
    figure.savefig(buffer, dpi=100, format="png")
    return buffer.getvalue()
