"""The layout of the report's face diagram: two views of the skin, with a column of labels between them.

The report draws it as SVG, so the browser renders each label with a font for its script.
"""

from collections.abc import Sequence
from typing import Any

import cv2
import numpy as np

from pclenav_ros.anatomy.face import FaceModel
from pclenav_ros.geometry.transforms import Array
from pclenav_ros.visualization.skin import OrthographicCamera, render_skin

_VIEW_SIDE_PX = 360
_COLUMN_WIDTH_PX = 240
_ROW_HEIGHT_PX = 24
_RENDERED_SIDE_PX = 540
_YAWS_DEG = (0, 90)


def _spread_rows(preferred_px: Array, height_px: float) -> Array:
    """Return centers near the ascending `preferred_px` that are a row apart and inside `height_px`."""
    offsets_px = _ROW_HEIGHT_PX * np.arange(len(preferred_px))
    slack_px = preferred_px - offsets_px  # rows do not overlap if this is nondecreasing
    balanced_px = (np.maximum.accumulate(slack_px) + np.minimum.accumulate(slack_px[::-1])[::-1]) / 2
    return offsets_px + balanced_px.clip(_ROW_HEIGHT_PX / 2, height_px - _ROW_HEIGHT_PX * (len(preferred_px) - 0.5))


def make_face_diagram(face: FaceModel, trace_mm: Array, pins: Sequence[dict[str, Any]]) -> dict[str, Any]:
    """Return the values of report_face.html. Each of `pins` has a `position_mm`, and gains its `points` and `row_y`."""
    height_px = max(_VIEW_SIDE_PX, _ROW_HEIGHT_PX * len(pins))
    positions_mm = np.array([pin["position_mm"] for pin in pins]).reshape(-1, 3)
    views = []
    pin_points_px = []
    for index, yaw_deg in enumerate(_YAWS_DEG):
        camera = OrthographicCamera.from_face(face, yaw_deg)
        center_px = np.array([_VIEW_SIDE_PX / 2 + index * (_VIEW_SIDE_PX + _COLUMN_WIDTH_PX), height_px / 2])
        trace_px, pins_px = (
            center_px + camera.project_points(points_mm) * [1, -1] * _VIEW_SIDE_PX / 2
            for points_mm in (trace_mm, positions_mm)
        )
        image = cv2.cvtColor(render_skin(face.skin, camera, (_RENDERED_SIDE_PX,) * 2), cv2.COLOR_RGBA2BGRA)
        pin_points_px.append(pins_px.round(1))
        views.append(
            {
                "corner": (center_px - _VIEW_SIDE_PX / 2).tolist(),
                "png": cv2.imencode(".png", image)[1].tobytes(),
                "trace": trace_px.round(1).tolist(),
                "side_labels": camera.side_labels,
            }
        )
    order = np.argsort(pin_points_px[0][:, 1], kind="stable")
    rows_px = _spread_rows(pin_points_px[0][order, 1], height_px).round(1)
    return {
        "view_side": _VIEW_SIDE_PX,
        "column_width": _COLUMN_WIDTH_PX,
        "row_height": _ROW_HEIGHT_PX,
        "height": height_px,
        "views": views,
        "pins": [
            {**pins[index], "points": [points[index].tolist() for points in pin_points_px], "row_y": float(row_px)}
            for index, row_px in zip(order, rows_px, strict=True)
        ],
    }
