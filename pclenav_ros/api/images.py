"""Tilt estimates and mosaics from pCLE images."""

import os
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from pclenav_ros.api import PathLike
from pclenav_ros.errors import ErrorCode, PclenavError
from pclenav_ros.formats.frame_inputs import list_frame_sources, read_video_frames
from pclenav_ros.formats.mosaic_files import MosaicPaths, write_mosaic_files
from pclenav_ros.formats.mosaic_input import BagFrames, read_file_frames
from pclenav_ros.formats.tilt_model import read_tilt_model
from pclenav_ros.geometry.transforms import Array
from pclenav_ros.messages.bag_files import is_bag
from pclenav_ros.mosaic import builder
from pclenav_ros.mosaic.result import MosaicResult
from pclenav_ros.tilt.estimate import TiltEstimate


def estimate_tilt(image: ArrayLike, *, model: PathLike | None = None) -> TiltEstimate:
    """Estimate the tilt and the gap in one gray or BGR `image` of 8 or 16 bits.

    An unusable image gives an estimate whose `valid` is false. This loads `model`, by default the shipped one, at each
    call; `estimate_tilts` loads it once.
    """
    return estimate_tilts([image], model=model)[0]


def estimate_tilts(
    source: PathLike | Iterable[ArrayLike], *, model: PathLike | None = None, image_topic: str | None = None
) -> list[TiltEstimate]:
    """Estimate each of a video's images, or each distinct frame of a file, a directory or a bag."""
    tilt_model = read_tilt_model(None if model is None else Path(model))
    if not isinstance(source, str | os.PathLike):
        return [tilt_model.estimator.estimate_tilt(image) for image in _convert_images(source)]
    estimates = []
    for path in list_frame_sources(Path(source)):
        estimator = tilt_model.estimator.fork()
        for _, image, _ in read_video_frames(path, image_topic):
            estimates.append(
                TiltEstimate(error=image) if isinstance(image, PclenavError) else estimator.estimate_tilt(image)
            )
    return estimates


def build_mosaic(
    source: PathLike | Iterable[ArrayLike],
    *,
    positions_um: ArrayLike | None = None,
    pixel_size_um: float | None = None,
    image_topic: str | None = None,
) -> MosaicResult:
    """Stitch a sequence of images, or the distinct frames of a video, a directory or a bag.

    `positions_um`, (N, 2), are the robot's positions at a sequence of images. A bag supplies its own.
    """
    if pixel_size_um is not None and not 0 < pixel_size_um < np.inf:
        raise PclenavError(ErrorCode.BAD_PARAMETER, f"pixel_size_um is {pixel_size_um}; pass a positive number.")
    if not isinstance(source, str | os.PathLike):
        images = list(_convert_images(source))
        positions = None if positions_um is None else np.asarray(positions_um, float)
        if positions is not None and not (positions.shape == (len(images), 2) and np.isfinite(positions).all()):
            raise PclenavError(
                ErrorCode.BAD_PARAMETER,
                f"positions_um has the shape {positions.shape}; pass finite values of shape ({len(images)}, 2).",
            )
        return builder.build_mosaic(images, positions, pixel_size_um)
    if positions_um is not None:
        raise PclenavError(ErrorCode.BAD_PARAMETER, "positions_um needs a sequence of images as source, not a path.")
    bag = BagFrames(Path(source), image_topic) if is_bag(Path(source)) else None
    mosaic_builder = builder.MosaicBuilder()
    for frame in bag.read_frames() if bag else read_file_frames(Path(source)):
        if isinstance(frame.image, PclenavError):
            mosaic_builder.skip_frame(frame.record, frame.image)
        elif frame.image is not None:
            mosaic_builder.add_frame(frame.image, frame.record, frame.robot_um)
    return mosaic_builder.finish_mosaics(
        builder.MosaicScale(pixel_size_um, bag.read_field_radius_um() if bag else None)
    )


def write_mosaic(result: MosaicResult, output_path: PathLike, *, replace: bool = False) -> None:
    """Write NAME.ome.tif, with its preview and its table of frames, as `pclenav mosaic` does."""
    write_mosaic_files(MosaicPaths.from_image_path(Path(output_path)), result, replace)


def _convert_images(images: Iterable[ArrayLike]) -> Iterator[Array]:
    for image in map(np.asarray, images):
        if image.ndim not in (2, 3):
            raise PclenavError(
                ErrorCode.BAD_FRAME, f"An image has the shape {image.shape}; pass (H, W) or (H, W, C) arrays."
            )
        yield image
