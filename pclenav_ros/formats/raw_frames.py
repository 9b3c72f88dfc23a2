"""Video frames with their field of view, for procedures that store them and need no tilt model."""

from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from pclenav_ros.errors import PclenavError
from pclenav_ros.files import write_atomically
from pclenav_ros.formats.images import encode_png
from pclenav_ros.geometry.transforms import Array
from pclenav_ros.microscopy.field_detection import VideoGeometry, check_field, crop_invalid_field, track_geometry
from pclenav_ros.microscopy.field_of_view import crop_field_of_view, to_gray
from pclenav_ros.microscopy.masking import FieldMasker
from pclenav_ros.tilt.estimate import TiltEstimate


@dataclass(frozen=True)
class RawFrame(TiltEstimate):
    """Its tilt and gap are unknown."""

    gray_image: Array = field(default_factory=lambda: np.empty(0))


class RawFrameReader:
    """Reads the frames of one video."""

    def __init__(self) -> None:
        self._geometry: VideoGeometry | None = None

    def read_frame(self, video_frame: Array) -> TiltEstimate:
        try:
            gray_image = to_gray(video_frame)
        except PclenavError as error:
            return TiltEstimate(error=error)
        self._geometry = geometry = track_geometry(gray_image, self._geometry)
        filtered = geometry.filter_image(gray_image)
        try:
            check_field(filtered, geometry)
        except PclenavError as error:
            fov_image = crop_invalid_field(filtered, geometry, error)
            return RawFrame(fov_image=fov_image, error=error, gray_image=gray_image)
        return RawFrame(fov_image=crop_field_of_view(filtered, geometry.field), gray_image=gray_image)


def write_raw_frame(path: Path, frame: TiltEstimate, masker: FieldMasker) -> None:
    """Store the field of view of a frame from RawFrameReader as a PNG file."""
    assert isinstance(frame, RawFrame)
    with write_atomically(path, replace=False) as temporary_path:
        temporary_path.write_bytes(encode_png(masker.mask_image(frame.gray_image)))
