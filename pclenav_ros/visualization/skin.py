"""Render the skin by casting parallel rays, which needs neither a GPU nor a display."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.spatial.transform import Rotation

from pclenav_ros.anatomy.face import FaceModel
from pclenav_ros.anatomy.structures import Structure
from pclenav_ros.anatomy.surface import Mesh, SkinSurface, to_open3d_tensor
from pclenav_ros.geometry.transforms import Array, normalize_vectors

RAY_ORIGIN_DISTANCE_MM = 1000.0  # from the camera's plane toward the viewer
_FRONTAL_AXES_LPS = np.array([[1.0, 0, 0], [0, 0, 1], [0, -1, 0]])
_SKIN_RGB = np.array([226.0, 214, 202])
_STRUCTURE_OPACITY = 0.75
_LIGHT_DIRECTION = normalize_vectors(np.array([0.3, 0.4, 1]))  # in camera axes


@dataclass(frozen=True)
class OrthographicCamera:
    center_mm: Array
    axes: Array  # (3, 3) in LPS. Rows: image right, image up, toward the viewer
    half_extent_mm: float  # half of the image's width

    @classmethod
    def from_face(cls, face: FaceModel, yaw_deg: float = 0.0, pitch_deg: float = 0.0) -> Self:
        """Return a frontal view, with the patient's left at image right. A positive `yaw_deg` orbits to that side."""
        if face.has_standard_landmarks:
            axes = face.axes
            center_mm = face.origin - 50 * axes[2]
            half_extent_mm = 110.0
        else:
            vertices = face.skin.mesh.vertices
            axes = _FRONTAL_AXES_LPS
            center_mm = (vertices.min(0) + vertices.max(0)) / 2
            half_extent_mm = 0.55 * float(np.ptp(vertices, axis=0).max())
        orbit = Rotation.from_euler("YX", [yaw_deg, -pitch_deg], degrees=True).as_matrix()
        return cls(center_mm, orbit.T @ axes, half_extent_mm)

    def project_points(self, points_mm: Array) -> Array:
        """Return the (N, 2) view coordinates of `points_mm`: right and up, from -1 to 1 across the image."""
        return (np.reshape(points_mm, (-1, 3)) - self.center_mm) @ self.axes[:2].T / self.half_extent_mm

    @property
    def side_labels(self) -> tuple[str, str]:
        """The anatomical directions at the image's left and right edges."""
        axis = int(np.argmax(np.abs(self.axes[0])))
        negative, positive = ("RL", "AP", "IS")[axis]
        return (negative, positive) if self.axes[0, axis] > 0 else (positive, negative)


def make_ray_origins(camera: OrthographicCamera, size_px: tuple[int, int]) -> Array:
    """Return the (N, 3) origin of each pixel's ray, top row first. `size_px` is (width, height)."""
    right, down = np.meshgrid(*((np.arange(count) + 0.5 - count / 2) * 2 / size_px[0] for count in size_px))
    origins = camera.center_mm + camera.half_extent_mm * np.c_[right.ravel(), -down.ravel()] @ camera.axes[:2]
    return origins + RAY_ORIGIN_DISTANCE_MM * camera.axes[2]


def render_skin(
    skin: SkinSurface,
    camera: OrthographicCamera,
    size_px: tuple[int, int],
    compute_colors: Callable[[Array], Array] | None = None,
) -> Array:
    """Return an RGBA image of (width, height). `compute_colors` maps (N, 3) positions to (N, 3) RGB values."""
    hits, is_hit = skin.cast_rays(make_ray_origins(camera, size_px), -camera.axes[2])
    image = np.zeros((len(is_hit), 4), np.uint8)
    if len(hits.positions):
        colors = compute_colors(hits.positions) if compute_colors else _SKIN_RGB
        image[is_hit, :3] = _compute_brightness(hits.normals, camera) * colors
        image[is_hit, 3] = 255
    return image.reshape(size_px[1], size_px[0], 4)


class StructureRenderer:
    """Draws structures as if the skin were translucent. `structures` must not be empty."""

    def __init__(self, structures: Sequence[Structure]) -> None:
        vertex_offsets = np.cumsum([0, *(len(structure.mesh.vertices) for structure in structures)])
        triangles = [item.mesh.triangles + offset for item, offset in zip(structures, vertex_offsets, strict=False)]
        mesh = Mesh(np.vstack([structure.mesh.vertices for structure in structures]), np.vstack(triangles))
        self._scene = mesh.build_raycasting_scene()
        self._triangle_ends = np.cumsum(list(map(len, triangles)))
        self._colors = 255 * np.array([structure.color for structure in structures])

    def draw_structures(self, image: Array, camera: OrthographicCamera) -> None:
        """Blend the structures into an `image` from `render_skin`."""
        origins = make_ray_origins(camera, (image.shape[1], image.shape[0]))
        rays = np.hstack([origins, np.broadcast_to(-camera.axes[2], origins.shape)])
        result = self._scene.cast_rays(to_open3d_tensor(rays), nthreads=1)
        is_hit = np.isfinite(result["t_hit"].numpy())
        colors = self._colors[np.searchsorted(self._triangle_ends, result["primitive_ids"].numpy()[is_hit], "right")]
        shaded = _compute_brightness(result["primitive_normals"].numpy()[is_hit], camera) * colors
        pixels = image.reshape(-1, 4)
        pixels[is_hit, :3] = _STRUCTURE_OPACITY * shaded + (1 - _STRUCTURE_OPACITY) * pixels[is_hit, :3]
        pixels[is_hit, 3] = 255


def _compute_brightness(normals: Array, camera: OrthographicCamera) -> Array:
    return 0.25 + 0.75 * np.abs(normals @ (_LIGHT_DIRECTION @ camera.axes))[:, None]
