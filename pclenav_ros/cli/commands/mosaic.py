"""pclenav mosaic: stitch recorded frames. Libraries are imported lazily, so that --help is fast."""

from __future__ import annotations

import math
import time
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from pclenav_ros.cli.options import ForceOption, JsonOption, ModelOption
from pclenav_ros.cli.output import print_message, print_result
from pclenav_ros.errors import ErrorCode, PclenavError

if TYPE_CHECKING:
    from pclenav_ros.formats.mosaic_files import MosaicPaths
    from pclenav_ros.formats.mosaic_input import InputFrame
    from pclenav_ros.mosaic.builder import MosaicBuilder
    from pclenav_ros.mosaic.result import FrameRecord, MosaicResult
    from pclenav_ros.tilt.estimate import EstimateFunction

MosaicOutputOption = Annotated[
    Path, typer.Option("--out", help="NAME.ome.tif. NAME.preview.png and NAME.frames.csv are written next to it.")
]
_PROGRESS_PERIOD_S = 10.0


def run_mosaic(
    input_path: Annotated[Path, typer.Argument(metavar="INPUT", help="A directory of frames, a video or a bag.")],
    output_path: MosaicOutputOption,
    positions: Annotated[
        Path | None, typer.Option(metavar="CSV", help="The robot's position at each frame: file or frame, x_um, y_um.")
    ] = None,
    pixel_size_um: Annotated[
        float | None, typer.Option(help="The frames' pixel size. Default: from the robot's data, or else unknown.")
    ] = None,
    image_topic: Annotated[str | None, typer.Option(help="A bag's image topic. Default: pcle/image_raw.")] = None,
    model: ModelOption = None,
    has_tilt: Annotated[
        bool, typer.Option("--tilt/--no-tilt", help="Estimate each frame's tilt and gap, unless a bag has them.")
    ] = True,
    force: ForceOption = False,
    as_json: JsonOption = False,
) -> None:
    """Stitch pCLE frames into a pyramidal OME-TIFF. A frame that cannot be placed is reported and left out."""
    from pclenav_ros.formats.mosaic_files import MosaicPaths, write_mosaic_files
    from pclenav_ros.formats.mosaic_input import BagFrames, read_file_frames
    from pclenav_ros.formats.robot_positions import read_robot_positions
    from pclenav_ros.messages.bag_files import is_bag
    from pclenav_ros.mosaic.builder import MosaicBuilder, MosaicScale

    scale = MosaicScale(pixel_size_um)
    paths = MosaicPaths.from_image_path(output_path)
    paths.check_writable(force)
    if input_path.resolve() in [path.resolve() for path in paths]:
        raise PclenavError(ErrorCode.OUTPUT_EXISTS, f"{input_path} is the input; choose another name for --out.")
    robot_positions = read_robot_positions(positions) if positions else None
    if is_bag(input_path):
        bag = BagFrames(input_path, image_topic)
        frames = bag.read_frames(robot_positions)
        scale = replace(scale, field_radius_um=bag.read_field_radius_um())
        has_tilt = has_tilt and (model is not None or not bag.has_tilts)
        if bag.is_truncated:
            print_message(f"{input_path} is truncated; it is read up to its last complete chunk.")
    else:
        frames = read_file_frames(input_path, robot_positions)
    builder = MosaicBuilder()
    records = _place_frames(builder, frames, _load_estimator(model) if has_tilt else None)
    result = builder.finish_mosaics(scale)
    result = replace(result, frames=[_complete_duplicate(*pair) for pair in records])
    write_mosaic_files(paths, result, force)
    _print_mosaics(result, paths, as_json)


def _load_estimator(model: Path | None) -> EstimateFunction:
    from pclenav_ros.formats.tilt_model import read_tilt_model

    return read_tilt_model(model).estimator.estimate_tilt


def _place_frames(
    builder: MosaicBuilder, frames: Iterable[InputFrame], estimate_tilt: EstimateFunction | None
) -> list[tuple[FrameRecord, FrameRecord]]:
    """Return each frame's record with that of the frame whose pixels it has: its own, unless it is a duplicate."""
    records: list[tuple[FrameRecord, FrameRecord]] = []
    next_progress_s = time.monotonic() + _PROGRESS_PERIOD_S
    for frame in frames:
        if isinstance(frame.image, PclenavError):
            builder.skip_frame(frame.record, frame.image)
        elif frame.image is not None:
            builder.add_frame(frame.image, frame.record, frame.robot_um)
            if estimate_tilt:
                frame.record.set_tilt(estimate_tilt(frame.image).prediction)
        records.append((frame.record, builder.frames[-1]))
        if time.monotonic() >= next_progress_s:  # a video's length is unknown, so there is no progress bar
            next_progress_s += _PROGRESS_PERIOD_S
            print_message(f"Placed {builder.placed_count} of {len(builder.frames)} distinct frames.")
    return records


def _complete_duplicate(record: FrameRecord, original: FrameRecord) -> FrameRecord:
    return record if record is original else replace(original, frame=record.frame, stamp_s=record.stamp_s)


def _print_mosaics(result: MosaicResult, paths: MosaicPaths, as_json: bool) -> None:
    from pclenav_ros.formats.mosaic_files import describe_frame
    from pclenav_ros.mosaic.builder import summarize_reasons

    for record in result.frames if as_json else ():
        values = describe_frame(record, result.mosaics)
        if record.mosaic_index:  # its coordinates are not comparable with those of the first mosaic
            values |= dict.fromkeys(("x_px", "y_px", "x_um", "y_um"))
            values["reason"] = f"no_overlap: The frame is in mosaic {record.mosaic_index}, and not in the first."
        print_result(as_json, values, "")
    lines = [f"Wrote {paths.image}, {paths.preview.name} and {paths.table.name}."]
    for index, mosaic in enumerate(result.mosaics):
        height, width = mosaic.image.shape
        frame_count = sum(record.mosaic_index == index for record in result.frames)
        line = f"Mosaic {index}: {frame_count} of {len(result.frames)} frames, {width} x {height} pixels"
        if not math.isnan(mosaic.area_mm2):
            line += f" of {mosaic.pixel_size_um:.3f} um ({mosaic.pixel_size_source}), {mosaic.area_mm2:.2f} mm2"
        lines.append(f"{line}.")
    if len(result.mosaics) > 1:
        lines.append("The mosaics share no tissue that could be matched; each is a series of the OME-TIFF.")
    if result.mosaics[0].pixel_size_um is None:
        lines.append("The pixel size is unknown, and none is written; pass --pixel-size-um.")
    lines += filter(None, [summarize_reasons(result.frames)])
    (print_message if as_json else print)("\n".join(lines))
