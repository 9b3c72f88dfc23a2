"""The face's coordinate frame, and a stroke to trace in each of its regions. Lengths are in millimeters."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from pclenav_ros.anatomy.landmarks import PointsByName, stack_points
from pclenav_ros.anatomy.surface import SkinSurface
from pclenav_ros.geometry.polylines import resample_polyline
from pclenav_ros.geometry.transforms import Array, normalize_vectors

FACE_RADIUS_MM = 65.0  # around the nasion

_CIRCLE_RADIUS_MM = 20.0
_MIN_STROKE_POINTS = 50
_MAX_STROKE_DEPTH_MM = 70.0  # behind the origin; a deeper hit went through an opening to the back of the head

# Vertices in the frontal view, as (left, up) from the nasion. They stay on skin that lies on bone.
_MIDLINE_POLYLINES = {
    "lower forehead": [(-45, 17), (0, 15), (45, 17), (44, 29), (0, 28), (-44, 29)],
    "upper forehead": [(-41, 40), (0, 41), (41, 40), (33, 52), (0, 54), (-33, 52)],
    "nose": [(-15, -28), (-9, -8), (0, 2), (9, -8), (15, -28), (0, -34), (0, -4)],
}
_LEFT_POLYLINES = {
    "orbit": [(12, 7), (32, 13), (51, 7), (55, -12), (42, -25), (20, -23)],
    "cheek": [(21, -31), (38, -31), (58, -23), (55, -38), (40, -43), (26, -42)],
    "temple": [(30, 56), (49, 38), (58, 12), (60, -14), (52, -40)],
}
REGION_POLYLINES = {
    **_MIDLINE_POLYLINES,
    **{f"left {name}": vertices for name, vertices in _LEFT_POLYLINES.items()},
    **{f"right {name}": [(-left, up) for left, up in vertices] for name, vertices in _LEFT_POLYLINES.items()},
}


@dataclass(frozen=True)
class FaceModel:
    """A skin surface with its planned landmarks, in image coordinates."""

    skin: SkinSurface
    landmarks: PointsByName

    @property
    def has_standard_landmarks(self) -> bool:
        """Whether the landmarks define the position of the face and its left side."""
        return {"nasion", "left_canthus", "right_canthus"} <= set(self.landmarks)

    @property
    def origin(self) -> Array:
        return self.landmarks["nasion"] if self.has_standard_landmarks else stack_points(self.landmarks).mean(0)

    @cached_property
    def axes(self) -> Array:
        """Unit vectors in rows: toward the patient's left, up, and out of the face."""
        mesh = self.skin.mesh
        distances = np.linalg.norm(mesh.compute_centroids() - self.origin, axis=1)
        outward = normalize_vectors(mesh.compute_area_normals()[distances < distances.min() + FACE_RADIUS_MM].sum(0))
        if self.has_standard_landmarks:
            left = normalize_vectors(self.landmarks["left_canthus"] - self.landmarks["right_canthus"])
        else:
            left = np.eye(3)[0 if abs(outward[0]) < 0.9 else 1]
        up = normalize_vectors(np.cross(outward, left))
        return np.array([left, up, np.cross(left, up)])

    @cached_property
    def regions(self) -> dict[str, Array]:
        """An (N, 3) stroke for each region that the mesh covers; without standard landmarks, around each landmark."""
        if self.has_standard_landmarks:
            strokes = {
                name: self.project_polyline(np.array(vertices, float)) for name, vertices in REGION_POLYLINES.items()
            }
        else:
            strokes = {f"skin around {name}": self._project_circle(center) for name, center in self.landmarks.items()}
        return {name: stroke for name, stroke in strokes.items() if len(stroke) >= _MIN_STROKE_POINTS}

    def project_polyline(self, vertices: Array) -> Array:
        """Project (N, 2) `vertices` of the frontal view onto the skin. Return points about 1 mm apart."""
        outward = self.axes[2]
        ray_origins = self.origin + resample_polyline(vertices, spacing=0.5) @ self.axes[:2] + 200 * outward
        positions, _ = self.skin.find_ray_intersections(ray_origins, -outward)
        positions = positions[(self.origin - positions) @ outward < _MAX_STROKE_DEPTH_MM]
        if len(positions) < 2:
            return positions
        return self.skin.find_closest_points(resample_polyline(positions, spacing=1.0)).positions

    def _project_circle(self, center: Array) -> Array:
        """Project a circle in the tangent plane at `center` onto the skin."""
        tangents = np.linalg.svd(self.skin.find_closest_points(center[None]).normals)[2][1:]
        angles = np.linspace(0, 2 * np.pi, 120)
        circle = center + _CIRCLE_RADIUS_MM * np.c_[np.cos(angles), np.sin(angles)] @ tangents
        return self.skin.find_closest_points(circle).positions
