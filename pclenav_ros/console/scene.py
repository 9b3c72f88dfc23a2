"""One patient's anatomy as the viewer shows it: its description for the page, and its rendered images."""

import itertools
from functools import partial
from typing import Any

import cv2
import numpy as np

from pclenav_ros.anatomy.intensity_volume import make_intensity_volume
from pclenav_ros.anatomy.structures import Structure, StructuresByName
from pclenav_ros.anatomy.volume import Volume
from pclenav_ros.errors import ErrorCode, PclenavError
from pclenav_ros.formats.anatomy_input import AnatomyInput
from pclenav_ros.formats.case import read_intensity_volume
from pclenav_ros.geometry.transforms import Array
from pclenav_ros.geometry.uncertainty import PoseUncertainty
from pclenav_ros.visualization.skin import RAY_ORIGIN_DISTANCE_MM, OrthographicCamera, StructureRenderer, render_skin
from pclenav_ros.visualization.slices import apply_window, draw_outline, sample_slice

type Window = tuple[float, float]  # the level and the width

_CT_WINDOWS_HU: dict[str, Window] = {"Sinus": (200, 2000), "Bone": (700, 2500), "Soft tissue": (40, 400)}
_SAMPLE_STRIDE = 3
_JPEG_OPTIONS = (cv2.IMWRITE_JPEG_QUALITY, 92)
_BOUND_CELL_MM = 2.0  # the error bound is evaluated once in each cube of this size
# The color map of the page's legend. It runs from blue to red, which color-blind users can distinguish.
_LEGEND_BOUNDS_MM = (1.0, 2.0, 3.0, 4.0)
_LEGEND_RGB = np.array([(90, 170, 255), (215, 235, 240), (255, 200, 90), (240, 80, 60)])
_scene_ids = itertools.count(1)


class Scene:
    def __init__(self, anatomy: AnatomyInput) -> None:
        """Load the intensities, which takes up to a few seconds."""
        self.anatomy = anatomy
        own_volume = _load_own_intensities(anatomy)
        self._volume = own_volume or anatomy.display_volume
        self._min_value = float(self._volume.voxels.min()) if self._volume else 0.0
        self._structure_renderer: tuple[StructuresByName, StructureRenderer] | None = None
        is_ct = bool(own_volume and anatomy.scan_properties and anatomy.scan_properties.modality == "CT")
        vertices_mm = anatomy.mesh.vertices
        camera = OrthographicCamera.from_face(anatomy.face)
        self.description: dict[str, Any] = {
            "id": next(_scene_ids),
            "bounds_mm": [vertices_mm.min(0).tolist(), vertices_mm.max(0).tolist()],
            "step_mm": float(np.clip(self._volume.spacing.min(), 0.25, 1)) if self._volume else 1.0,
            "windows": _CT_WINDOWS_HU if is_ct else _make_percentile_windows(self._volume),
            "face_camera": {
                "center_mm": camera.center_mm.tolist(),
                "axes": camera.axes.tolist(),
                "half_extent_mm": camera.half_extent_mm,
            },
        }

    def render_slice_jpeg(
        self, camera: OrthographicCamera, size_px: tuple[int, int], window: Window, structures: StructuresByName
    ) -> bytes:
        """Render the intensities, or the skin's outline for a case without a volume, and the structures' outlines."""
        if self._volume:
            image = apply_window(sample_slice(self._volume, camera, size_px, self._min_value), *window)
        else:
            image = np.zeros(size_px[::-1], np.uint8)
            draw_outline(image, self.anatomy.mesh, camera, (255,))
        if structures:
            image = cv2.cvtColor(image, cv2.COLOR_GRAY2BGR)
        for structure in structures.values():
            draw_outline(image, structure.mesh, camera, _get_bgr_color(structure))
        return cv2.imencode(".jpg", image, _JPEG_OPTIONS)[1].tobytes()

    def render_skin_jpeg(
        self,
        camera: OrthographicCamera,
        size_px: tuple[int, int],
        structures: StructuresByName,
        uncertainty: PoseUncertainty | None,
    ) -> bytes:
        """Render the skin, colored by the error bound if `uncertainty` is set, and the structures."""
        compute_colors = partial(_compute_bound_colors, uncertainty) if uncertainty else None
        image = render_skin(self.anatomy.skin, camera, size_px, compute_colors)
        if structures:
            if not (self._structure_renderer and self._structure_renderer[0] is structures):
                self._structure_renderer = structures, StructureRenderer(list(structures.values()))
            self._structure_renderer[1].draw_structures(image, camera)
        return cv2.imencode(".jpg", cv2.cvtColor(image, cv2.COLOR_RGBA2BGR), _JPEG_OPTIONS)[1].tobytes()

    def find_skin_position(self, position_mm: Array, toward_viewer: Array) -> Array:
        """Return the visible skin position on the line of sight through `position_mm`."""
        ray_origin_mm = position_mm + RAY_ORIGIN_DISTANCE_MM * toward_viewer
        hits_mm, _ = self.anatomy.skin.find_ray_intersections(ray_origin_mm[None], -toward_viewer)
        if not len(hits_mm):
            raise PclenavError(ErrorCode.OFF_SKIN, "That point is outside the head; select one on the skin.")
        return hits_mm[0]


def _load_own_intensities(anatomy: AnatomyInput) -> Volume | None:
    if anatomy.scan and anatomy.display_volume:
        return make_intensity_volume(anatomy.scan, anatomy.display_volume)
    return read_intensity_volume(anatomy.path) if anatomy.case else None


def _make_percentile_windows(volume: Volume | None) -> dict[str, Window]:
    """Return windows for intensities that are not Hounsfield units."""
    if volume is None:
        return {}
    values = volume.voxels[::_SAMPLE_STRIDE, ::_SAMPLE_STRIDE, ::_SAMPLE_STRIDE].astype(float)
    foreground = values[values > values.min()] if np.ptp(values) else values
    ranges = {
        "Full range": np.array([values.min(), np.percentile(foreground, 99.9)]),
        "Contrast": np.percentile(foreground, [10, 95]),
    }
    return {name: (float(low + high) / 2, float(high - low) or 1.0) for name, (low, high) in ranges.items()}


def _get_bgr_color(structure: Structure) -> tuple[float, ...]:
    return tuple(255 * channel for channel in reversed(structure.color))


def _compute_bound_colors(uncertainty: PoseUncertainty, positions_mm: Array) -> Array:
    cell_keys = np.rint(positions_mm / _BOUND_CELL_MM).astype(np.int64) @ [1, 1 << 20, 1 << 40]
    _, first_indices, cell_indices = np.unique(cell_keys, return_index=True, return_inverse=True)
    bounds_mm = uncertainty.bound_mm(positions_mm[first_indices])
    cell_colors = np.column_stack([np.interp(bounds_mm, _LEGEND_BOUNDS_MM, channel) for channel in _LEGEND_RGB.T])
    return cell_colors[cell_indices]
