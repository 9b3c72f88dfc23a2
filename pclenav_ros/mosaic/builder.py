"""Build mosaics from the frames of a video: the one path for a live scan, a file and a bag."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from itertools import repeat

import numpy as np

from pclenav_ros.errors import ErrorCode, PclenavError
from pclenav_ros.geometry.transforms import Array
from pclenav_ros.microscopy.field_detection import VideoGeometry, check_field, track_geometry
from pclenav_ros.microscopy.field_of_view import FieldOfView, crop_inside_boundary, to_gray
from pclenav_ros.mosaic.alignment import align_keyframes
from pclenav_ros.mosaic.blending import MAX_MOSAIC_PIXELS, blend_images, blend_preview, select_field_side
from pclenav_ros.mosaic.placer import FramePlacer, Placement
from pclenav_ros.mosaic.result import FrameRecord, Mosaic, MosaicResult, PixelSizeSource
from pclenav_ros.mosaic.robot_prior import RobotPrior
from pclenav_ros.mosaic.texture import TEXTURE_SIDE

MAX_MOSAIC_COUNT = 20
MIN_PIXEL_SIZE_UM = 0.01
MAX_PIXEL_SIZE_UM = 100.0

_FIELD_CHECK_PERIOD = 30  # frames; in between, a frame that matches tissue has a valid field
_MAX_FIELD_OFFSET = 0.05  # in field radii
_MIN_EXTRA_EXTENT_FIELDS = 0.25  # any mosaic but the largest must extend this far beyond one field
_MAX_VIEW_COUNT = 16
_PREVIEW_PIXELS = 640 * 640


@dataclass(frozen=True)
class MosaicScale:
    """What is known of the pixel size before the robot's motion is compared with the image's."""

    pixel_size_um: float | None = None  # of a frame
    field_radius_um: float | None = None  # of pcle/field, as commissioning measures it

    def __post_init__(self) -> None:
        if self.pixel_size_um is not None and not MIN_PIXEL_SIZE_UM <= self.pixel_size_um <= MAX_PIXEL_SIZE_UM:
            raise PclenavError(
                ErrorCode.BAD_PARAMETER,
                f"The pixel size is {self.pixel_size_um:g} um; give {MIN_PIXEL_SIZE_UM:g} to {MAX_PIXEL_SIZE_UM:g}.",
            )


@dataclass(eq=False)
class _View:
    """The frames that have one size, type and field of view. Only those can be registered to each other."""

    shape_and_type: tuple[tuple[int, ...], np.dtype]
    field_of_view: FieldOfView
    side: int
    prior: RobotPrior
    placer: FramePlacer = field(default_factory=lambda: FramePlacer(is_recording=True))
    # For each of the placer's frames: its record, and its keyframe's index and the offset from it.
    entries: list[tuple[FrameRecord, int, complex]] = field(default_factory=list)

    def is_matching(self, gray: Array, other: FieldOfView) -> bool:
        own = self.field_of_view
        offset_px = max(abs(other.x - own.x), abs(other.y - own.y), abs(other.radius - own.radius))
        return (gray.shape, gray.dtype) == self.shape_and_type and offset_px <= _MAX_FIELD_OFFSET * own.radius


@dataclass(eq=False)
class _Group:
    """The frames of one connected component. Positions are in the frames' pixels."""

    view: _View
    images: list[Array] = field(default_factory=list)
    image_positions_px: list[Array] = field(default_factory=list)
    frames: list[tuple[FrameRecord, Array]] = field(default_factory=list)

    @property
    def extent_fields(self) -> float:
        return math.hypot(*np.ptp(self.image_positions_px, axis=0)) / self.view.side


class MosaicBuilder:
    """Keeps the images of keyframes only, so its memory follows the imaged area."""

    def __init__(self) -> None:
        self.frames: list[FrameRecord] = []
        self.placed_count = 0
        self._views: list[_View] = []
        self._view: _View | None = None  # of the latest frame with a valid field
        self._geometry: VideoGeometry | None = None
        self._unchecked_count = _FIELD_CHECK_PERIOD  # frames since the field was last checked

    def add_frame(self, image: Array, record: FrameRecord | None = None, robot_um: Array | None = None) -> Placement:
        """Place a whole video frame, gray or color. `finish_mosaics` completes its `record`.

        `robot_um` is the robot's lateral (x, y) position, with any origin and orientation.
        """
        record = record or FrameRecord(frame=len(self.frames))
        try:
            view, geometry, gray = self._prepare_frame(to_gray(image))
        except PclenavError as error:
            return self.skip_frame(record, error)
        placement = view.placer.place_frame(
            _crop_square(gray, view.field_of_view), view.prior.convert_position(robot_um)
        )
        if placement.error and self._unchecked_count:
            try:
                check_field(gray, geometry)
            except PclenavError as error:  # the more specific cause
                placement = replace(placement, error=error)
        view.prior.add_placement(robot_um, placement)
        self.placed_count += placement.error is None
        return self._record_placement(view, record, placement)

    def skip_frame(self, record: FrameRecord, error: PclenavError) -> Placement:
        """Record a frame that cannot be used."""
        placement = self._view.placer.skip_frame(error) if self._view else Placement(-1, error=error)
        return self._record_placement(self._view, record, placement)

    def render_preview(self) -> Array | None:
        """Return a small 8-bit image of the largest segment as placed so far, or None if there is none."""
        keyframes = self._view.placer.map.keyframes if self._view else []
        if not keyframes:
            return None
        segment = Counter(keyframe.segment for keyframe in keyframes).most_common(1)[0][0]
        keyframes = [keyframe for keyframe in keyframes if keyframe.segment == segment]
        positions_fields = np.array([keyframe.position_px for keyframe in keyframes]) / TEXTURE_SIDE
        images = [keyframe.image for keyframe in keyframes if keyframe.image is not None]
        return blend_preview(images, positions_fields - positions_fields.min(0), _PREVIEW_PIXELS)

    def finish_mosaics(self, scale: MosaicScale | None = None) -> MosaicResult:
        """Align globally and blend. Raises NO_OVERLAP, with the frames' most frequent error, if no two frames match."""
        groups = [group for view in self._views for group in _group_frames(view)]
        groups.sort(key=lambda group: (len(group.frames) > 1, len(group.images), len(group.frames)), reverse=True)
        mosaics: list[Mosaic] = []
        for group in groups:
            is_large = len(mosaics) < MAX_MOSAIC_COUNT and group.extent_fields >= _MIN_EXTRA_EXTENT_FIELDS
            if len(group.frames) > 1 and (is_large or not mosaics):
                mosaics.append(_blend_group(group, len(mosaics), scale or MosaicScale()))
                continue
            message = f"The frame is in a group of {len(group.frames)}, which shares no tissue with a mosaic."
            for record, _ in group.frames:
                record.reason = str(PclenavError(ErrorCode.NO_OVERLAP, message))
        if not mosaics:
            raise PclenavError(
                ErrorCode.NO_OVERLAP,
                f"No two of the {len(self.frames)} distinct frames match, so there is no mosaic. "
                + summarize_reasons(self.frames),
            )
        return MosaicResult(mosaics, self.frames)

    def _prepare_frame(self, gray: Array) -> tuple[_View, VideoGeometry, Array]:
        """Return the frame's view, its geometry, and its pixels without the core lattice."""
        view = self._view
        geometry = self._geometry
        if view and geometry and self._unchecked_count < _FIELD_CHECK_PERIOD and view.is_matching(gray, geometry.field):
            self._unchecked_count += 1
            gray = geometry.filter_image(gray)
        else:
            geometry = self._geometry = track_geometry(gray, geometry)
            gray = geometry.filter_image(gray)
            check_field(gray, geometry)
            view = self._view = self._select_view(gray, geometry.field)
            self._unchecked_count = 0
        if len(view.placer.map.keyframes) >= view.placer.map.capacity - 3:  # a frame can add two, and finishing one
            raise PclenavError(
                ErrorCode.TOO_LARGE, f"The mosaic has its {view.placer.map.capacity} keyframes; split the recording."
            )
        return view, geometry, gray

    def _select_view(self, gray: Array, field_of_view: FieldOfView) -> _View:
        for view in self._views:
            if view.is_matching(gray, field_of_view):
                return view
        if len(self._views) >= _MAX_VIEW_COUNT:
            raise PclenavError(
                ErrorCode.BAD_FRAME,
                f"The frames have over {_MAX_VIEW_COUNT} different sizes or fields of view; give those of one probe.",
            )
        side = len(_crop_square(gray, field_of_view))
        self._views.append(_View((gray.shape, gray.dtype), field_of_view, side, RobotPrior(side)))
        return self._views[-1]

    def _record_placement(self, view: _View | None, record: FrameRecord, placement: Placement) -> Placement:
        self.frames.append(record)
        record.correlation = placement.correlation
        if placement.error:
            record.reason = str(placement.error)
            self._unchecked_count = _FIELD_CHECK_PERIOD
        if view:
            offset_px = 0j if placement.keyframe_offset_px is None else complex(*placement.keyframe_offset_px)
            view.entries.append((record, placement.keyframe_index, offset_px))
        return placement


def build_mosaic(
    images: Iterable[Array], robot_positions_um: Iterable[Array] | None = None, pixel_size_um: float | None = None
) -> MosaicResult:
    """Build mosaics from whole video frames in order, with the robot's (x, y) position for each if there is one."""
    scale = MosaicScale(pixel_size_um)
    builder = MosaicBuilder()
    positions_um = repeat(None) if robot_positions_um is None else robot_positions_um
    for image, robot_um in zip(images, positions_um, strict=robot_positions_um is not None):
        builder.add_frame(image, robot_um=robot_um)
    return builder.finish_mosaics(scale)


def summarize_reasons(records: Iterable[FrameRecord]) -> str:
    """Return the number of frames with each error code, and the first message of the most frequent one."""
    reasons = [record.reason for record in records if record.reason]
    counts = Counter(reason.partition(":")[0] for reason in reasons).most_common()
    if not counts:
        return ""
    example = next(reason for reason in reasons if reason.startswith(f"{counts[0][0]}:"))
    return f"Left out: {', '.join(f'{count} {code}' for code, count in counts)}. First {example}"


def _crop_square(gray: Array, field_of_view: FieldOfView) -> Array:
    square = crop_inside_boundary(gray, field_of_view)
    side = min(square.shape) // 2 * 2  # an even side is halved faster
    return square[:side, :side]


def _group_frames(view: _View) -> Iterator[_Group]:
    nodes = align_keyframes(view.placer)
    scale = view.side / TEXTURE_SIDE
    groups: dict[int, _Group] = defaultdict(lambda: _Group(view))
    for keyframe in view.placer.map.keyframes:
        assert keyframe.image is not None
        component, position_px = nodes[keyframe.frame_index]
        groups[component].images.append(keyframe.image)
        groups[component].image_positions_px.append(scale * position_px)
    for index, (record, keyframe_index, offset_px) in enumerate(view.entries):
        if index in nodes:  # a later frame may have made it a keyframe
            keyframe_index = index
            offset_px = 0j
        if keyframe_index in nodes:
            component, position_px = nodes[keyframe_index]
            groups[component].frames.append((record, scale * position_px + (offset_px.real, offset_px.imag)))
    return (group for group in groups.values() if group.images)


def _blend_group(group: _Group, mosaic_index: int, scale: MosaicScale) -> Mosaic:
    side = group.view.side
    origin_px = np.min(group.image_positions_px, axis=0)
    corners_fields = (group.image_positions_px - origin_px) / side
    blended_side = select_field_side(corners_fields, side, MAX_MOSAIC_PIXELS)
    for record, position_px in group.frames:
        record.x_px, record.y_px = (position_px - origin_px + (side - 1) / 2).tolist()
        record.mosaic_index = mosaic_index
        record.reason = ""
    image = blend_images(group.images, corners_fields, blended_side)
    pixel_size_um, source = _select_pixel_size(group.view, scale)
    binning = side / blended_side
    return Mosaic(image, len(group.frames), pixel_size_um and pixel_size_um * binning, source, binning)


def _select_pixel_size(view: _View, scale: MosaicScale) -> tuple[float | None, PixelSizeSource]:
    if scale.pixel_size_um:
        return scale.pixel_size_um, PixelSizeSource.GIVEN
    if scale.field_radius_um:
        return 2 * scale.field_radius_um / view.side, PixelSizeSource.COMMISSIONING
    pixel_size_um = view.prior.estimate_pixel_size_um()
    return pixel_size_um, PixelSizeSource.ROBOT_MOTION if pixel_size_um else PixelSizeSource.UNKNOWN
